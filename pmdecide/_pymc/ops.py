"""The compiled kernels of the likelihood and of the transforms, as PyTensor operations with gradients.

A cotangent is the gradient of the log posterior for one of an operation's outputs; `pullback` turns the
cotangents into gradients for the inputs. Every input is copied before a kernel sees it: copies are all
writable and in C order, so that one compiled version of the kernel serves every graph.

A cotangent for one of the gradients asks for a second derivative. The Hessian is symmetric, so the answer
is the gradients' derivative along that cotangent.
"""

import inspect
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from pmdecide._math import kernels, likelihood, second_derivatives, whitening
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._math.likelihood import Terms, log_kernels
from pmdecide._pymc.curvature import HessianProduct
from pmdecide._pymc.expressions import Tensor, TensorLike

type OutputCells = list[list[np.ndarray | None]]
"""Where `Op.perform` puts its results: a list of one item for each output."""

type _Kernel = Callable[..., tuple[Floats, ...]]
type _Shape = tuple[int | None, ...]

_NU_OF_NORMAL = 0.0  # how `log_kernels` is told that the density is normal


def unnormalised_log_density(
    terms: Terms, mean: TensorLike, covariance: Tensor, nu: TensorLike | None = None
) -> tuple[Tensor, Tensor]:
    """The sum of the terms' log densities less their constants, and each one's `(R,)`.

    `mean` is `(M, d)` and `covariance` `(G, d, d)`. The density is Student-t, or normal if `nu` is None.
    """
    parameters = [mean, covariance, _NU_OF_NORMAL if nu is None else nu]
    as_doubles = [pt.cast(pt.as_tensor(parameter), "float64") for parameter in parameters]
    total, by_term, *_ = _LogKernels()(*as_doubles, *terms)
    return total, by_term


def bartlett_covariance(z: Tensor, upper: Floats, pivots: Floats) -> Tensor:
    """The covariances `(G, d, d)` at the free coordinates `z`; see `whitening.bartlett_covariance`."""
    no_cotangent = np.empty((0, 0, 0))
    covariance, _ = _BartlettCovariance()(z, upper, pivots, no_cotangent)
    return covariance


def coloured(covariance: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """L z `(K, d)` and log det L `(K,)`, where L is the Cholesky factor of `covariance` `(G, d, d)`."""
    no_cotangents = [np.empty((0, 0)), np.empty(0)]
    rows, log_determinants, *_ = _Coloured()(covariance, z, *no_cotangents)
    return rows, log_determinants


def _is_connected(cotangent: Variable) -> bool:
    """Whether the output that has this cotangent affects what is being differentiated."""
    return not isinstance(cotangent.type, DisconnectedType)


def _or_zeros(cotangents: Sequence[Variable], outputs: Sequence[Tensor]) -> list[Tensor]:
    """The cotangents, with zeros for the outputs that affect nothing."""
    pairs = zip(cotangents, outputs, strict=True)
    return [cotangent if _is_connected(cotangent) else pt.zeros_like(output) for cotangent, output in pairs]


def _cache_key(module: ModuleType) -> int:
    """A checksum of all the source that goes into compiling a kernel of `module`, with the compiler's flags."""
    shared_sources = sorted(Path(inspect.getfile(kernels)).parent.glob("*.py"))
    sources = [Path(__file__), Path(inspect.getfile(module)), *shared_sources]
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


class _LogKernels(Op):
    """`log_kernels` as one node, however many patterns of missing cells there are.

    Its inputs are the parameters (mean, covariance and nu), and then the fields of `Terms`. Its outputs
    are the sum of the log densities, each term's, and the sum's gradient for each parameter.
    """

    __props__ = ()
    n_parameters = 3
    n_variables = 5  # in a gradient, the terms' two multipliers may depend on the parameters too

    def make_node(self, *inputs: TensorLike) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        mean, covariance, _, counts, *_ = tensors
        outputs = [pt.dscalar(), counts.type(), mean.type(), covariance.type(), pt.dscalar()]
        return Apply(self, tensors, outputs)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: OutputCells) -> None:
        mean, covariance, nu, *terms = (array.copy() for array in inputs)
        by_term, *gradients = log_kernels(mean, covariance, float(nu), *terms)
        for cell, value in zip(outputs, [by_term.sum(), by_term, *gradients], strict=True):
            cell[0] = np.asarray(value)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        is_variable = [position < self.n_variables for position in range(len(node.inputs))]
        return [[connected] * len(node.outputs) for connected in is_variable]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Variable]
    ) -> list[Variable]:
        _, _, *gradient_cotangents = cotangents
        if any(map(_is_connected, gradient_cotangents)):
            gradients = self._through_all_outputs(inputs, outputs, cotangents)
        else:
            gradients = self._through_densities(inputs, outputs, cotangents)
            multipliers = range(self.n_parameters, self.n_variables)
            gradients += [grad_not_implemented(self, position, inputs[position]) for position in multipliers]
        return [*gradients, *(disconnected_type() for _ in inputs[self.n_variables :])]

    def _through_densities(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Variable]
    ) -> list[Tensor]:
        """The parameters' gradients by way of the first two outputs."""
        total_cotangent, term_cotangent, *_ = cotangents
        if not _is_connected(term_cotangent):
            _, _, *total_gradients = outputs
            return [total_cotangent * gradient for gradient in total_gradients]
        # A term is linear in its two multipliers, so a weighted sum of terms is the sum of other terms.
        factor = term_cotangent + total_cotangent if _is_connected(total_cotangent) else term_cotangent
        mean, covariance, nu, counts, weights, *rows = inputs
        _, _, *gradients = self(mean, covariance, nu, counts * factor, weights * factor, *rows)
        return gradients

    def _through_all_outputs(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Variable]
    ) -> list[Tensor]:
        """The gradients for the parameters and the multipliers."""
        product = HessianProduct(
            second_derivatives.log_kernels_gradients, len(inputs), range(self.n_variables)
        )
        gradients = product(*inputs, *_or_zeros(cotangents[2:], outputs[2:]))
        # Only a node with fixed multipliers has its densities used.
        if any(map(_is_connected, cotangents[:2])):
            for position, gradient in enumerate(self._through_densities(inputs, outputs, cotangents)):
                gradients[position] += gradient
        return gradients


@register_funcify_default_op_cache_key(_LogKernels)
def _compile_log_kernels(op: _LogKernels, **_: object) -> tuple[_Kernel, int]:
    @numba_njit
    def call(
        mean: Floats,
        covariance: Floats,
        nu: Floats,
        counts: Floats,
        weights: Floats,
        x: Floats,
        owner: Ints,
        starts: Ints,
        group: Ints,
        seen: Bools,
    ) -> tuple[Floats, ...]:
        by_term, mean_gradient, covariance_gradient, nu_gradient = log_kernels(
            mean.copy(),
            covariance.copy(),
            nu.item(),
            counts.copy(),
            weights.copy(),
            x.copy(),
            owner.copy(),
            starts.copy(),
            group.copy(),
            seen.copy(),
        )
        return np.asarray(by_term.sum()), by_term, mean_gradient, covariance_gradient, np.asarray(nu_gradient)

    return call, _cache_key(likelihood)


class _WhiteningOp(Op):
    """A `kernel` of `whitening`, which is both a map and its pullback.

    The map has `n_results` results, and gradients for as many arguments, which come first. The kernel's
    four inputs are the map's arguments and then a cotangent for each result; its outputs are the results
    and then the gradients. A node serves for one or the other. `curvature` differentiates the gradients.
    """

    __props__ = ()
    kernel: _Kernel
    curvature: HessianProduct
    n_results: int

    def output_shapes(self, inputs: Sequence[Tensor]) -> list[_Shape]:
        raise NotImplementedError

    def make_node(self, *inputs: TensorLike) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        return Apply(self, tensors, [pt.tensor(shape=shape) for shape in self.output_shapes(tensors)])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: OutputCells) -> None:
        values = self.kernel(*(array.copy() for array in inputs))
        for cell, value in zip(outputs, values, strict=True):
            cell[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        n = self.n_results
        variables = self.curvature.variables
        return [[position < n] * n + [position in variables] * n for position in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Variable]
    ) -> list[Variable]:
        n = self.n_results
        if any(map(_is_connected, cotangents[n:])):
            products = self.curvature(*inputs, *_or_zeros(cotangents[n:], outputs[n:]))
            by_position = dict(zip(self.curvature.variables, products, strict=True))
            return [by_position.get(position, disconnected_type()) for position in range(len(inputs))]
        result_cotangents = [
            cotangent if _is_connected(cotangent) else np.zeros(result.type.shape)
            for result, cotangent in zip(outputs[:n], cotangents[:n], strict=True)
        ]
        arguments = inputs[:-n]
        gradients = self(*arguments, *result_cotangents)[n:]
        return [*gradients, *(disconnected_type() for _ in inputs[n:])]


class _BartlettCovariance(_WhiteningOp):
    kernel = staticmethod(whitening.bartlett_covariance)
    curvature = HessianProduct(second_derivatives.bartlett_gradients, n_arguments=4, variables=(0, 3))
    n_results = 1

    def output_shapes(self, inputs: Sequence[Tensor]) -> list[_Shape]:
        z, upper, *_ = inputs
        return [upper.type.shape, z.type.shape]


class _Coloured(_WhiteningOp):
    kernel = staticmethod(whitening.coloured)
    curvature = HessianProduct(second_derivatives.coloured_gradients, n_arguments=4, variables=range(4))
    n_results = 2

    def output_shapes(self, inputs: Sequence[Tensor]) -> list[_Shape]:
        covariance, z, *_ = inputs
        n_classes, _ = z.type.shape
        return [z.type.shape, (n_classes,), covariance.type.shape, z.type.shape]


@register_funcify_default_op_cache_key(_WhiteningOp)
def _compile_whitening(op: _WhiteningOp, **_: object) -> tuple[_Kernel, int]:
    kernel = op.kernel

    @numba_njit
    def call(first: Floats, second: Floats, third: Floats, fourth: Floats) -> tuple[Floats, ...]:
        return kernel(first.copy(), second.copy(), third.copy(), fourth.copy())

    return call, _cache_key(whitening)
