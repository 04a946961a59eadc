"""Distributions that PyMC lacks, each made of a function that draws and one that gives the log density.

A function that draws takes a symbolic generator `rng`, and returns the generator's next state and the draw.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Variable

from pmdecide._pymc.expressions import Tensor, TensorLike

type Rng = Variable
"""A symbolic random generator."""


def random_variable(
    title: str,
    parameters: Sequence[TensorLike],
    draw: Callable[..., tuple[Rng, Tensor]],
    log_density: Callable[..., Tensor],
    start: np.ndarray,
    ndim_supp: int,
) -> Tensor:
    """A free-standing distribution.

    Args:
        title: Its name where a model is printed.
        parameters: The variables that it depends on.
        draw: Takes `(rng, *parameters)`.
        log_density: Takes `(value, *parameters)`.
        start: Where samplers start. Draws have its shape.
        ndim_supp: How many of a value's last axes `log_density` sums over.
    """
    inputs = [pt.random.shared_rng(seed=None), *map(pt.as_tensor, parameters)]
    placeholders = [variable.type() for variable in inputs]
    next_rng, value = draw(*placeholders)
    value = pt.specify_shape(value, np.shape(start))

    op = _CustomVariable(placeholders, [next_rng, value], ndim_supp=ndim_supp, name=title)
    op.log_density = log_density
    op.start = start
    op._print_name = (title, rf"\operatorname{{{title}}}")
    _, variable = op(*inputs)
    return variable


class _CustomVariable(SymbolicRandomVariable):
    """A random variable that carries its own log density and starting point; and what it was made from."""

    log_density: Callable[..., Tensor]
    start: np.ndarray
    origin: object = None

    def update(self, node: Apply) -> dict[Rng, Rng]:
        """The generator, and the state that it has after a draw."""
        return {node.inputs[0]: node.outputs[0]}


@_logprob.register(_CustomVariable)
def _custom_log_density(
    op: _CustomVariable, values: Sequence[Tensor], rng: Rng, *parameters: Tensor, **_: object
) -> Tensor:
    return op.log_density(*values, *parameters)


@_support_point.register(_CustomVariable)
def _custom_start(op: _CustomVariable, *_: Variable) -> Tensor:
    return pt.as_tensor(op.start)


def draw_normal(rng: Rng, shape: tuple[int, ...]) -> tuple[Rng, Tensor]:
    """Standard normal draws."""
    return pt.random.normal(size=shape, rng=rng, return_next_rng=True)


def draw_chi_square(rng: Rng, dof: Tensor | np.ndarray, shape: tuple[int, ...]) -> tuple[Rng, Tensor]:
    """χ² draws, with degrees of freedom that broadcast to `shape`."""
    return pt.random.gamma(dof / 2, scale=2.0, size=shape, rng=rng, return_next_rng=True)


def draw_bartlett_factor(rng: Rng, dof: Tensor | np.ndarray, shape: tuple[int, ...]) -> tuple[Rng, Tensor]:
    """Lower triangular matrices with normals below a diagonal whose squares are χ²(`dof`) (Bartlett, 1933)."""
    n_features = shape[-1]
    rng, normals = draw_normal(rng, shape)
    rng, chi_squares = draw_chi_square(rng, dof, shape[:-1])
    below_diagonal = normals * np.tri(n_features, k=-1)
    diagonal = pt.sqrt(chi_squares)[..., None] * np.eye(n_features)
    return rng, below_diagonal + diagonal
