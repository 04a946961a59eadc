"""What PyTensor and PyMC lack: a compiled likelihood, a shortcut to its sum, and variables made of closures."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from pmdecide._math import likelihood, whitening
from pmdecide._math.likelihood import Terms, log_kernels

type Tensor = Any


def _fresh(array: Any) -> Any:
    """Copies are all writable and in C order, so that one compiled kernel serves every graph."""
    return array.copy()


class _LogKernels(Op):
    """`log_kernels` as one node, however many patterns: the sum, the rows' values, the sum's gradients."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        mean, covariance, tails, count, *rest = map(pt.as_tensor, inputs)
        outputs = [pt.dscalar(), count.type(), mean.type(), covariance.type(), pt.dscalar()]
        return Apply(self, [mean, covariance, tails, count, *rest], outputs)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        values, *gradients = log_kernels(*map(_fresh, inputs[:2]), float(inputs[2]), *map(_fresh, inputs[3:]))
        for output, value in zip(outputs, [values.sum(), values, *gradients], strict=True):
            output[0] = np.asarray(value)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 3] * 5 for position in range(len(node.inputs))]

    def pullback(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Any) -> list[Tensor]:
        of_sum, of_rows, *second = (None if isinstance(c.type, DisconnectedType) else c for c in cotangents)
        if any(cotangent is not None for cotangent in second):
            gradients = [grad_not_implemented(self, i, inputs[i]) for i in range(3)]
        elif of_rows is None:
            gradients = [of_sum * gradient for gradient in outputs[2:]]
        else:
            factor = of_rows if of_sum is None else of_rows + of_sum
            gradients = self(*inputs[:3], inputs[3] * factor, inputs[4] * factor, *inputs[5:])[2:]
        return [*gradients, *(disconnected_type() for _ in inputs[3:])]


@register_funcify_default_op_cache_key(_LogKernels)
def _compile_log_kernels(op: Op, **_: Any) -> tuple[Callable[..., Any], int]:
    @numba_njit
    def call(mean, covariance, tails, count, weight, x, owner, starts, group, seen):  # type: ignore[no-untyped-def]
        values, by_mean, by_covariance, by_tails = log_kernels(
            mean.copy(), covariance.copy(), tails.item(), count.copy(), weight.copy(), x.copy(), owner.copy(),
            starts.copy(), group.copy(), seen.copy(),
        )  # fmt: skip
        return np.asarray(values.sum()), values, by_mean, by_covariance, np.asarray(by_tails)

    return call, zlib.crc32(inspect.getsource(likelihood).encode())


def kernels(terms: Terms, mean: Tensor, covariance: Tensor, tails: Tensor = None) -> tuple[Tensor, Tensor]:
    """The sum of the terms' log densities less their constants, and each one's."""
    parameters = (
        pt.cast(pt.as_tensor(p), "float64") for p in (mean, covariance, 0.0 if tails is None else tails)
    )
    return tuple(_LogKernels()(*parameters, *terms)[:2])


class _Whitening(Op):
    """A kernel of `whitening`, which takes four arrays; output i has the type of input `like[i]`."""

    __props__ = ()
    kernel: Any
    like: tuple[int, ...]

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(one) for one in inputs]
        return Apply(self, tensors, [pt.tensor(shape=self.shape(tensors, i)) for i in self.like])

    def shape(self, inputs: Sequence[Tensor], like: int) -> tuple[int, ...]:
        return inputs[like].type.shape

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for output, value in zip(outputs, self.kernel(*map(_fresh, inputs)), strict=True):
            output[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Half the outputs are values, and depend on as many inputs; the others are their gradients."""
        half = len(self.like) // 2
        return [[i < half and j < half for j in range(2 * half)] for i in range(4)]

    def pullback(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Any) -> list[Tensor]:
        half = len(self.like) // 2
        given = [
            np.zeros(output.type.shape) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs[:half], cotangents, strict=False)
        ]
        return [*self(*inputs[:-half], *given)[half:], *(disconnected_type() for _ in inputs[half:])]


class BartlettCovariance(_Whitening):
    kernel, like = staticmethod(whitening.bartlett_covariance), (1, 0)


class Coloured(_Whitening):
    kernel, like = staticmethod(whitening.coloured), (1, 3, 0, 1)

    def shape(self, inputs: Sequence[Tensor], like: int) -> tuple[int, ...]:
        return inputs[1].type.shape[:1] if like == 3 else inputs[like].type.shape


@register_funcify_default_op_cache_key(_Whitening)
def _compile_whitening(op: _Whitening, **_: Any) -> tuple[Callable[..., Any], int]:
    kernel = op.kernel

    @numba_njit
    def call(a, b, c, d):  # type: ignore[no-untyped-def]
        return kernel(a.copy(), b.copy(), c.copy(), d.copy())

    return call, zlib.crc32(inspect.getsource(whitening).encode())


class _WithSum(Op):
    """Its first input, a vector, whose sum is known to be the second."""

    __props__ = ()

    def make_node(self, rows: Tensor, total: Tensor) -> Apply:
        return Apply(self, [rows, total], [rows.type()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = inputs[0].copy()

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Any) -> list[Tensor]:
        return [cotangents[0], disconnected_type()]


with_sum = _WithSum()


@register_canonicalize
@node_rewriter([Sum])
def use_known_sum(fgraph: Any, node: Apply) -> list[Tensor] | None:
    """Samplers ask only for the sum, and so never touch the rows; ArviZ still gets a value per row."""
    source = node.inputs[0].owner
    if source is not None and isinstance(source.op, _WithSum) and node.outputs[0].ndim == 0:
        return [source.inputs[1]]
    return None


@register_specialize
@node_rewriter([_WithSum])
def forget_known_sum(fgraph: Any, node: Apply) -> list[Tensor]:
    return [node.inputs[0]]


class Closure(SymbolicRandomVariable):
    """A random variable whose log density and starting point are functions that it carries."""

    log_density: Callable[..., Tensor]
    start: Any

    def update(self, node: Apply) -> dict[Tensor, Tensor]:
        return {node.inputs[0]: node.outputs[0]}


def random_variable(
    title: str,
    parameters: Sequence[Tensor],
    draw: Callable[..., tuple[Tensor, Tensor]],
    log_density: Callable[..., Tensor],
    start: Any,
    ndim_supp: int,
) -> Tensor:
    """`draw(rng, *parameters)` gives the next rng and a draw; `log_density` takes `(value, *parameters)`."""
    outer = [pt.random.shared_rng(seed=None), *map(pt.as_tensor, parameters)]
    inner = [variable.type() for variable in outer]
    next_rng, value = draw(*inner)
    op = Closure(inner, [next_rng, pt.specify_shape(value, np.shape(start))], ndim_supp=ndim_supp, name=title)
    op.log_density, op.start, op._print_name = log_density, start, (title, rf"\operatorname{{{title}}}")
    return op(*outer)[1]


@_logprob.register(Closure)
def _closure_log_density(
    op: Closure, values: Sequence[Tensor], rng: Tensor, *parameters: Tensor, **_: Any
) -> Tensor:
    return op.log_density(*values, *parameters)


@_support_point.register(Closure)
def _closure_start(op: Closure, *_: Any) -> Tensor:
    return pt.as_tensor(op.start)


def normals(rng: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    return pt.random.normal(size=shape, rng=rng, return_next_rng=True)


def chi_squares(rng: Tensor, dof: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    return pt.random.gamma(dof / 2, scale=2.0, size=shape, rng=rng, return_next_rng=True)
