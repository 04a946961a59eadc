"""Log densities by row whose sum has a cheaper formula, such as one from sufficient statistics.

Samplers ask only for the sum, and so never touch the rows; ArviZ still gets a value for each row.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.ops import OutputCells


def with_sum(by_row: Tensor, total: Tensor) -> Tensor:
    """The vector `by_row`, marked so that a compiled graph computes `total` in place of its sum."""
    return _WithSum()(by_row, total)


class _WithSum(Op):
    """Its first input, a vector, whose sum is known to be the second."""

    __props__ = ()

    def make_node(self, by_row: Tensor, total: Tensor) -> Apply:
        return Apply(self, [by_row, total], [by_row.type()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: OutputCells) -> None:
        by_row, _ = inputs
        outputs[0][0] = by_row.copy()

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Variable]
    ) -> list[Variable]:
        return [cotangents[0], disconnected_type()]


@register_canonicalize
@node_rewriter([Sum])
def use_known_sum(fgraph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    """Replace the sum of a marked vector by its known total."""
    summed = node.inputs[0].owner
    is_marked = summed is not None and isinstance(summed.op, _WithSum)
    if not is_marked or node.outputs[0].ndim:
        return None
    _, total = summed.inputs
    return [total]


@register_specialize
@node_rewriter([_WithSum])
def forget_known_sum(fgraph: FunctionGraph, node: Apply) -> list[Tensor]:
    """At a later stage of rewriting, remove the marks that are left."""
    by_row, _ = node.inputs
    return [by_row]
