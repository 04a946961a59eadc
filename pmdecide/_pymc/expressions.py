"""Questions about PyTensor expressions, and their alignment with the dimensions of the model in context."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pmdecide._messages import listed

type Tensor = TensorVariable

type TensorLike = TensorVariable | ArrayLike
"""An expression, or fixed numbers."""

# PyTensor's mode for running a graph as it is, where compiling would take longer than running.
UNCOMPILED = "FAST_COMPILE"


def is_random(variable: Variable) -> bool:
    """Whether it is itself a distribution, as opposed to a constant or a function of distributions."""
    return (
        isinstance(variable, TensorVariable)
        and variable.owner is not None
        and isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable)
    )


def is_free_standing(variable: Variable) -> bool:
    """Whether it is a distribution that the model has not taken in yet."""
    return is_random(variable) and variable not in pm.modelcontext(None).basic_RVs


def value_of(expression: Tensor) -> np.ndarray:
    """The expression's value, found without compiling."""
    return expression.eval(mode=UNCOMPILED)


def shape_of(dims: Sequence[str]) -> tuple[int, ...]:
    """The lengths of the model's dimensions `dims`."""
    coords = pm.modelcontext(None).coords
    return tuple(len(coords[dim]) for dim in dims)


def model_classes() -> pd.Index:
    """The classes of the model in context, in its order."""
    return pd.Index(list(pm.modelcontext(None).coords["class"]))


def aligned(value: TensorLike, dims: Sequence[str], what: str) -> Tensor:
    """`value` with an axis for each of `dims`, of length one where it does not vary.

    A variable with named dimensions is matched by their names, and anything else is broadcast from the
    right. `what` names the value in errors.
    """
    tensor = pt.as_tensor(value)
    own_dims = pm.modelcontext(None).root.named_vars_to_dims.get(tensor.name)
    if own_dims and set(own_dims) <= set(dims):
        new_axis = "x"
        tensor = tensor.dimshuffle([own_dims.index(dim) if dim in own_dims else new_axis for dim in dims])

    shape = tuple(value_of(tensor.shape).tolist())
    full_shape = shape_of(dims)
    if not _broadcasts_to(shape, full_shape):
        raise ValueError(
            f"{what} has shape {shape}, but must fit {full_shape}, for the dimensions ({listed(dims)})."
        )
    if shape:
        tensor = pt.specify_shape(tensor, shape)  # PyTensor broadcasts only axes known to be of length one
    return pt.atleast_Nd(tensor, n=len(dims))


def _broadcasts_to(shape: tuple[int, ...], full_shape: tuple[int, ...]) -> bool:
    if len(shape) > len(full_shape):
        return False
    last_axes = zip(reversed(shape), reversed(full_shape), strict=False)
    return all(length in (1, full_length) for length, full_length in last_axes)
