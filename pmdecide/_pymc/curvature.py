"""A kernel's second derivatives as one PyTensor operation.

As a graph, they would take minutes to compile.
"""

from collections.abc import Callable, Sequence

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_njit, register_funcify_and_cache_key

from pmdecide._math.arrays import Floats
from pmdecide._math.second_derivatives import Gradients, derivatives_along
from pmdecide._pymc.expressions import Tensor


class HessianProduct(Op):
    """The derivatives of a kernel's `gradients`, which are for its arguments at the positions `variables`.

    The inputs are the kernel's `n_arguments`, and then a direction for each of the first few.
    """

    __props__ = ("gradients", "n_arguments", "variables")

    def __init__(self, gradients: Gradients, n_arguments: int, variables: Sequence[int]) -> None:
        self.gradients = gradients
        self.n_arguments = n_arguments
        self.variables = tuple(variables)

    def make_node(self, *inputs: Tensor) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        outputs = [
            pt.tensor(dtype="float64", shape=tensors[position].type.shape) for position in self.variables
        ]
        return Apply(self, tensors, outputs)

    def evaluate(self, inputs: Sequence[np.ndarray]) -> tuple[Floats, ...]:
        return tuple(
            derivatives_along(self.gradients, inputs[: self.n_arguments], inputs[self.n_arguments :])
        )

    def perform(
        self, node: Apply, inputs: Sequence[np.ndarray], outputs: list[list[np.ndarray | None]]
    ) -> None:
        for cell, value in zip(outputs, self.evaluate(inputs), strict=True):
            cell[0] = value


@register_funcify_and_cache_key(HessianProduct)
def _call_from_numba(op: HessianProduct, node: Apply, **_: object) -> tuple[Callable[..., object], None]:
    """Compiled graphs hand this step back to Python, and so have no key in the cache."""
    result_type = numba.types.Tuple([get_numba_type(output.type) for output in node.outputs])
    evaluate = op.evaluate

    @numba_njit
    def call(*inputs: np.ndarray) -> object:
        with numba.objmode(results=result_type):
            results = evaluate(inputs)
        return results

    return call, None
