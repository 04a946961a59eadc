"""One entry of a prior written with PyMC's distributions, brought into the model in context."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable, ancestors
from pytensor.tensor.random.op import RandomVariable

from pmdecide._data.by_feature import read_vector
from pmdecide._data.labels import by_class
from pmdecide._data.levels import positions
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, numbers
from pmdecide._pymc.ops import Tensor

_WITH_COMPONENTS = (pm.Mixture.rv_type, pm.Censored.rv_type)
_LAST_IS_SCALE = ("Gamma", "Exponential")  # PyMC turns the rate that users give into a scale


def is_random(variable: Variable) -> bool:
    return (
        isinstance(variable, pt.TensorVariable)
        and variable.owner is not None
        and isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable)
    )


def is_free_standing(variable: Tensor) -> bool:
    """Whether it is a distribution that no model has taken in yet."""
    return is_random(variable) and variable not in pm.modelcontext(None).basic_RVs


def value_of(expression: Tensor) -> np.ndarray:
    return expression.eval(mode="FAST_COMPILE")


def aligned(value: Any, dims: Sequence[str], what: str) -> Tensor:
    """`value` with an axis for each of `dims`, matched by name where it has named dimensions."""
    model, tensor = pm.modelcontext(None), pt.as_tensor(value)
    own = model.named_vars_to_dims.get(tensor.name)
    if own and set(own) <= set(dims):
        tensor = tensor.dimshuffle([own.index(dim) if dim in own else "x" for dim in dims])
    found, shape = tuple(value_of(tensor.shape).tolist()), tuple(len(model.coords[dim]) for dim in dims)
    if len(found) > len(shape) or any(
        a not in (1, b) for a, b in zip(found[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"{what} has shape {found}, but must fit {shape}, for the dimensions ({listed(dims)})."
        )
    return pt.atleast_Nd(pt.specify_shape(tensor, found) if found else tensor, n=len(dims))


@dataclass
class Entries:
    """`features` are the table's numeric columns, of which the model has those at `used`."""

    prior: Mapping[str, Any]
    classes: pd.Index
    features: Sequence[Hashable]
    used: Ints
    lines: list[str] = field(default_factory=list)
    _copies: dict[Variable, Variable] = field(default_factory=dict)

    def read(self, name: str, dims: tuple[str, ...]) -> Tensor:
        """The prior called `name`, over `dims`: a free-standing distribution, or else an expression."""
        model = pm.modelcontext(None)
        before = set(model.free_RVs)
        found = self._read(self.prior[name], name, dims)
        new = [variable for variable in model.free_RVs if variable not in before]
        self.lines += [f"{variable.name} ~ {_text(variable, whole=True)}" for variable in new]
        if found not in new:
            self.lines.append(f"{name} {'~' if is_random(found) else '='} {_text(found, whole=True)}")
        return found

    def _read(self, entry: Any, name: str, dims: tuple[str, ...]) -> Tensor:
        model, what = pm.modelcontext(None), f"The prior on {name!r}"
        if hasattr(entry, "create_variable"):  # a `Prior` of pymc-extras
            entry = deepcopy(entry)
            entry.dims = dims
            return entry.create_variable(name)
        if isinstance(entry, Mapping | pd.Series):
            return self._by_label(entry, name, dims)
        entry = entry() if callable(entry) and not isinstance(entry, type) else entry
        if not isinstance(entry, Variable | Real | np.ndarray):
            raise TypeError(
                f"{what} must be a distribution such as `pm.Normal.dist(0, 10)`, a mapping of them by class or "
                f"feature, or a function that returns one; it is {entry!r}."
            )
        entry, shape = self._adopted(pt.as_tensor(entry), name), tuple(len(model.coords[dim]) for dim in dims)
        shaped = aligned(entry, dims, what)
        if is_free_standing(entry):
            return change_dist_size(entry, shape[: len(shape) - entry.owner.op.ndim_supp])
        if entry.name == name and tuple(model.named_vars_to_dims.get(name, ())) != dims:
            raise ValueError(f"{what} makes a variable of that name, so give it `dims={dims}`.")
        return entry if entry.name == name else pt.broadcast_to(shaped.astype(float), shape)

    def _adopted(self, variable: Variable, name: str, parameter: bool = False) -> Variable:
        """A copy in which the distributions among the parameters are variables of the model."""
        model = pm.modelcontext(None)
        if variable.owner is None or model.named_vars.get(variable.name) is variable:
            return variable
        if variable not in self._copies:
            node = variable.owner
            components = isinstance(node.op, _WITH_COMPONENTS)
            inputs = [self._adopted(one, name, not (components and one.name is None)) for one in node.inputs]
            self._copies[variable] = node.clone_with_new_inputs(inputs).outputs[variable.index]
        copy = self._copies[variable]
        if parameter and is_free_standing(copy):
            number = 1 + sum(other.startswith(f"{name}_hyper") for other in model.named_vars)
            model.register_rv(copy, variable.name or f"{name}_hyper{number}")
        return copy

    def _by_label(self, entry: Any, name: str, dims: tuple[str, ...]) -> Tensor:
        keys, values = [key for key, _ in entry.items()], [value for _, value in entry.items()]
        if not dims:
            raise ValueError(
                f"The prior on {name!r} is for one number here, so it cannot vary by {listed(keys)}."
            )
        if "feature" not in dims or (
            "class" in dims
            and (positions(keys, self.features) < 0).any()
            and (positions(keys, self.classes) >= 0).any()
        ):
            dim, values = "class", by_class(entry, self.classes, f"The prior on {name!r}")
        else:
            order = read_vector({key: i for i, key in enumerate(keys)}, self.features, name)
            dim, values = "feature", [values[int(i)] for i in order[self.used]]
        rest, axis = tuple(other for other in dims if other != dim), dims.index(dim)
        parts = [self._read(value, f"{name}_{i}", rest) for i, value in enumerate(values)]
        op, model = parts[0].owner.op, pm.modelcontext(None)
        shape = tuple(len(model.coords[other]) for other in rest)
        if (
            isinstance(op, RandomVariable)
            and not op.ndim_supp
            and all(is_free_standing(p) and p.owner.op == op for p in parts)
        ):
            # One family makes one variable, which NUTS can then see in whitened coordinates.
            columns = zip(*(op.dist_params(part.owner) for part in parts), strict=True)
            stacked = [pt.stack([pt.broadcast_to(one, shape) for one in column], axis) for column in columns]
            size = tuple(len(model.coords[other]) for other in dims)
            return op(*stacked, size=size, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]
        named = [
            model.register_rv(part, f"{name}_{i}", dims=rest or None) if is_free_standing(part) else part
            for i, part in enumerate(parts)
        ]
        return pt.stack(named, axis)


def _text(variable: Tensor, whole: bool = False) -> str:
    """A distribution or a parameter as a person would write it."""
    if variable.name is not None and not (whole and is_random(variable)):
        return variable.name
    if is_random(variable):
        op = variable.owner.op
        title, parts = op._print_name[0], [_text(one) for one in op.dist_params(variable.owner)]
        if title in _LAST_IS_SCALE:
            parts[-1] = f"scale={parts[-1]}"
        return f"{title}({', '.join(parts)})"
    blockers = pm.modelcontext(None).basic_RVs
    names = sorted({one.name or "" for one in ancestors([variable], blockers) if is_random(one)})
    if not names:
        return numbers(value_of(variable))
    is_reshaped = isinstance(variable.owner.op, pt.elemwise.DimShuffle)
    return _text(variable.owner.inputs[0]) if is_reshaped else f"f({', '.join(names)})"
