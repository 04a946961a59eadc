"""The entries of a prior written with PyMC's distributions, brought into the model in context."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from numbers import Real
from typing import Protocol, TypeGuard

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable, ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable

from pmdecide._data.by_feature import read_vector
from pmdecide._data.labels import in_class_order
from pmdecide._data.levels import positions
from pmdecide._math.arrays import Ints
from pmdecide._messages import listed, numbers
from pmdecide._pymc.expressions import Tensor, aligned, is_free_standing, is_random, shape_of, value_of
from pmdecide._types import ByLabel, Label

# The distributions among the inputs of these are their components, and not hyperpriors.
_WITH_COMPONENTS = (pm.Mixture.rv_type, pm.Censored.rv_type)

_LAST_PARAMETER_IS_SCALE = ("Gamma", "Exponential")  # PyMC turns the rate that users give into a scale


class _ExtrasPrior(Protocol):
    """A `Prior` of pymc-extras, which is recognised without importing that package."""

    dims: tuple[str, ...]

    def create_variable(self, name: str) -> Tensor: ...


def _is_extras_prior(entry: object) -> TypeGuard[_ExtrasPrior]:
    return hasattr(entry, "create_variable")


@dataclass
class Entries:
    """Reads the entries of one written prior into one model.

    Attributes:
        prior: The entries as the user gave them, by the parameter's name.
        classes: The model's classes.
        features: The table's numeric columns.
        used: The positions among `features` of those that the model has.
        lines: The priors that have been read, as text, a line each.
    """

    prior: Mapping[str, object]
    classes: pd.Index
    features: Sequence[Label]
    used: Ints
    lines: list[str] = field(default_factory=list)
    # A hyperprior that several entries share is copied once, so that it stays one variable.
    _copies: dict[Variable, Variable] = field(default_factory=dict)

    def read(self, entry: object, name: str, dims: tuple[str, ...]) -> Tensor:
        """The prior on `name`, over `dims`: a free-standing distribution, or else an expression.

        Its hyperpriors are added to the model, and its description to `lines`.
        """
        model = pm.modelcontext(None)
        earlier = set(model.free_RVs)
        prior = self._read(entry, name, dims)
        added = [variable for variable in model.free_RVs if variable not in earlier]
        self.lines += [f"{variable.name} ~ {_distribution_text(variable)}" for variable in added]
        if not is_random(prior):
            self.lines.append(f"{name} = {_text(prior)}")
        elif prior not in added:
            self.lines.append(f"{name} ~ {_distribution_text(prior)}")
        return prior

    def _read(self, entry: object, name: str, dims: tuple[str, ...]) -> Tensor:
        if _is_extras_prior(entry):
            extras_prior = deepcopy(entry)
            extras_prior.dims = dims
            return extras_prior.create_variable(name)
        if isinstance(entry, Mapping | pd.Series):
            return self._read_by_label(entry, name, dims)
        if callable(entry) and not isinstance(entry, type):
            entry = entry()
        if not isinstance(entry, Variable | Real | np.ndarray):
            raise TypeError(
                f"The prior on {name!r} must be a distribution such as `pm.Normal.dist(0, 10)`, a mapping of "
                f"them by class or feature, or a function that returns one; it is {entry!r}."
            )
        prior = self._copy_into_model(pt.as_tensor(entry), name, is_parameter=False)
        return _expanded(prior, name, dims)

    def _copy_into_model(self, variable: Variable, name: str, is_parameter: bool) -> Variable:
        """A copy in which the distributions among the parameters are variables of the model.

        The user's own graph is left as it is, so that it can serve in another fit.
        """
        model = pm.modelcontext(None)
        if variable.owner is None or model.named_vars.get(variable.name) is variable:
            return variable

        if variable not in self._copies:
            node = variable.owner
            inputs = []
            for parent in node.inputs:
                is_component = isinstance(node.op, _WITH_COMPONENTS) and parent.name is None
                inputs.append(self._copy_into_model(parent, name, is_parameter=not is_component))
            self._copies[variable] = node.clone_with_new_inputs(inputs).outputs[variable.index]

        copy = self._copies[variable]
        if is_parameter and is_free_standing(copy):
            model.register_rv(copy, variable.name or _next_hyperprior_name(name))
        return copy

    def _read_by_label(self, entry: ByLabel[object], name: str, dims: tuple[str, ...]) -> Tensor:
        """A prior that is given for each class or for each feature."""
        dim, part_entries = self._in_model_order(entry, name, dims)
        part_dims = tuple(other for other in dims if other != dim)
        parts = [self._read(part, f"{name}_{i}", part_dims) for i, part in enumerate(part_entries)]
        axis = dims.index(dim)
        if _are_one_family(parts):
            # As one variable, the parts can be given whitened coordinates.
            return _stack_distributions(parts, axis, shape_of(dims))

        for i, part in enumerate(parts):
            if is_free_standing(part):
                parts[i] = add_part(part, f"{name}_{i}", part_dims)
        return pt.stack(parts, axis)

    def _in_model_order(
        self, entry: ByLabel[object], name: str, dims: tuple[str, ...]
    ) -> tuple[str, list[object]]:
        """The dimension that the keys of `entry` label, and its values in the order of that dimension."""
        keys = [key for key, _ in entry.items()]
        if not dims:
            raise ValueError(
                f"The prior on {name!r} is for one number here, so it cannot vary by {listed(keys)}."
            )
        if self._are_classes(keys, dims):
            return "class", in_class_order(entry, self.classes, f"The prior on {name!r}")
        values = [value for _, value in entry.items()]
        position_by_key = {key: position for position, key in enumerate(keys)}
        order = read_vector(position_by_key, self.features, name).astype(int)
        return "feature", [values[position] for position in order[self.used]]

    def _are_classes(self, keys: Sequence[Label], dims: tuple[str, ...]) -> bool:
        """Whether `keys` are meant as classes. Those that could be either are taken for features."""
        if "feature" not in dims:
            return True
        if "class" not in dims:
            return False
        all_are_features = (positions(keys, self.features) >= 0).all()
        any_is_class = (positions(keys, self.classes) >= 0).any()
        return bool(any_is_class and not all_are_features)


def add_part(prior: Tensor, name: str, dims: tuple[str, ...]) -> Tensor:
    """Add a variable from which a parameter is put together.

    Over features alone it gets a dimension of its own, or `az.summary` could mislabel those over classes too.
    """
    model = pm.modelcontext(None)
    if dims == ("feature",):
        dims = (f"{name}_feature",)
        model.add_coord(dims[0], model.coords["feature"])
    return model.register_rv(prior, name, dims=dims or None)


def _next_hyperprior_name(name: str) -> str:
    prefix = f"{name}_hyper"
    taken = [other for other in pm.modelcontext(None).named_vars if other.startswith(prefix)]
    return f"{prefix}{len(taken) + 1}"


def _expanded(prior: Tensor, name: str, dims: tuple[str, ...]) -> Tensor:
    """`prior` over all of `dims`. A distribution is repeated independently, and an expression is broadcast."""
    what = f"The prior on {name!r}"
    shape = shape_of(dims)
    with_all_axes = aligned(prior, dims, what)  # also refuses a distribution of the wrong shape
    if is_free_standing(prior):
        n_batch_axes = len(shape) - prior.owner.op.ndim_supp
        return change_dist_size(prior, shape[:n_batch_axes])
    if prior.name != name:
        return pt.broadcast_to(with_all_axes.astype(float), shape)
    if tuple(pm.modelcontext(None).named_vars_to_dims.get(name, ())) != dims:
        raise ValueError(f"{what} makes a variable of that name, so give it `dims={dims}`.")
    return prior


def _are_one_family(parts: Sequence[Tensor]) -> bool:
    """Whether all are free-standing univariate distributions that differ only in their parameters."""
    if not all(is_free_standing(part) for part in parts):
        return False
    family = parts[0].owner.op
    is_univariate = isinstance(family, RandomVariable) and family.ndim_supp == 0
    return is_univariate and all(part.owner.op == family for part in parts)


def _stack_distributions(parts: Sequence[Tensor], axis: int, shape: tuple[int, ...]) -> Tensor:
    """One distribution of `shape`, whose slices along `axis` are `parts`, which are of one family."""
    family = parts[0].owner.op
    part_shape = shape[:axis] + shape[axis + 1 :]
    parameters_by_part = [family.dist_params(part.owner) for part in parts]
    parameters = []
    for values in zip(*parameters_by_part, strict=True):
        slices = [pt.broadcast_to(value, part_shape) for value in values]
        parameters.append(pt.stack(slices, axis))
    _, stacked = family(*parameters, size=shape, rng=pt.random.shared_rng(seed=None), return_next_rng=True)
    return stacked


def _distribution_text(distribution: Tensor) -> str:
    """Its family and parameters, as in "Normal(0, 10)"."""
    op = distribution.owner.op
    family = op._print_name[0]
    parameters = [_text(parameter) for parameter in op.dist_params(distribution.owner)]
    if family in _LAST_PARAMETER_IS_SCALE:
        parameters[-1] = f"scale={parameters[-1]}"
    return f"{family}({', '.join(parameters)})"


def _text(expression: Tensor) -> str:
    """Its name, its distribution, its numbers, or else "f(…)" of the variables that it depends on."""
    if expression.name is not None:
        return expression.name
    if is_random(expression):
        return _distribution_text(expression)
    upstream = ancestors([expression], blockers=pm.modelcontext(None).basic_RVs)
    names = sorted({variable.name or "" for variable in upstream if is_random(variable)})
    if not names:
        return numbers(value_of(expression))
    if isinstance(expression.owner.op, DimShuffle):
        return _text(expression.owner.inputs[0])
    return f"f({', '.join(names)})"
