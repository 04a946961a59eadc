"""The stored form of a fit and its parts: a tree of named arrays and settings, as netCDF holds them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from pmdecide._data.coordinates import coordinate

type Json = bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None


class Variable(NamedTuple):
    """An array with a name for each axis."""

    dims: tuple[str, ...]
    values: np.ndarray

    def squeezed(self, *dims: str) -> "Variable":
        """Without those of `dims` that have length one, as "class" has where classes share a covariance."""
        axes = tuple(self.dims.index(dim) for dim in dims if self.values.shape[self.dims.index(dim)] == 1)
        kept = tuple(dim for axis, dim in enumerate(self.dims) if axis not in axes)
        return Variable(kept, self.values.squeeze(axes))


def coordinates(labels: Iterable[Hashable], *dims: str) -> dict[str, Variable]:
    """The variables that put `labels` on each of `dims`. They are for other programs, and are not read back."""
    values = coordinate(labels)
    return {dim: Variable((dim,), values) for dim in dims}


@dataclass(frozen=True, eq=False)
class Group:
    """One node of the tree. The accessors raise KeyError for what is absent and ValueError for what is amiss.

    A variable that is named after its only dimension holds that dimension's labels. A dimension keeps its
    length and its labels in all the groups below, because xarray requires that. `settings` are stored
    together as JSON, and `attributes` one by one, for programs that know nothing of pmdecide.
    """

    settings: Mapping[str, Json] = field(default_factory=dict)
    variables: Mapping[str, Variable] = field(default_factory=dict)
    children: Mapping[str, "Group"] = field(default_factory=dict)
    attributes: Mapping[str, object] = field(default_factory=dict)

    def __or__(self, other: "Group") -> "Group":
        """One group with the contents of both."""
        return Group(
            {**self.settings, **other.settings},
            {**self.variables, **other.variables},
            {**self.children, **other.children},
            {**self.attributes, **other.attributes},
        )

    def without_child(self, name: str) -> Self:
        return replace(self, children={key: child for key, child in self.children.items() if key != name})

    def setting[T](self, name: str, kind: type[T]) -> T:
        value = self.settings[name]
        if not isinstance(value, kind):
            raise ValueError(f"The setting {name!r} is {value!r}, which is no {kind.__name__}.")
        return value

    def optional_setting[T](self, name: str, kind: type[T]) -> T | None:
        """None if the setting is absent or null."""
        return None if self.settings.get(name) is None else self.setting(name, kind)

    def positions(self, name: str) -> np.ndarray:
        """A setting that is a list of whole numbers, as an array."""
        return np.array(self.setting(name, list), int)

    def array(self, name: str, *dims: str) -> np.ndarray:
        """A variable's values over `dims`. Those that were squeezed out come back with length one."""
        variable = self.variables[name]
        if variable.dims != tuple(dim for dim in dims if dim in variable.dims):
            raise ValueError(f"The variable {name!r} has the dimensions {variable.dims}, not {dims}.")
        sizes = dict(zip(variable.dims, variable.values.shape, strict=True))
        return variable.values.reshape([sizes.get(dim, 1) for dim in dims])

    def optional_array(self, name: str, *dims: str) -> np.ndarray | None:
        return self.array(name, *dims) if name in self.variables else None

    @classmethod
    def from_xarray(cls, dataset: xr.Dataset) -> Self:
        """The variables of `dataset`, its coordinates and its attributes."""
        variables = {
            str(name): Variable(tuple(map(str, variable.dims)), variable.to_numpy())
            for name, variable in dataset.variables.items()
        }
        # By the CF conventions, this attribute names the coordinates that are not dimensions.
        auxiliary = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
        return cls(
            variables=variables, attributes=dataset.attrs | ({"coordinates": auxiliary} if auxiliary else {})
        )

    def to_xarray(self) -> xr.Dataset:
        variables = {name: (dims, values) for name, (dims, values) in self.variables.items()}
        attributes = dict(self.attributes)
        auxiliary = str(attributes.pop("coordinates", "")).split()
        return xr.Dataset(variables, attrs=attributes).set_coords(auxiliary)
