"""The kinds of model, by the names that saved files know them by."""

from collections.abc import Callable

import pandas as pd

from pmdecide._data.schema import Schema
from pmdecide._models.base import ClassModel, ModelSpec
from pmdecide._models.stored import Group

_MODELS: dict[str, type[ClassModel]] = {}
_SPECS: dict[str, type[ModelSpec]] = {}


def register[T: type[ClassModel] | type[ModelSpec]](kind: str) -> Callable[[T], T]:
    """A decorator that names a kind of model or of spec. Once released, the name never changes."""

    def decorate(cls: T) -> T:
        cls.kind = kind
        if issubclass(cls, ClassModel):
            _MODELS[kind] = cls
        else:
            _SPECS[kind] = cls
        return cls

    return decorate


def model_from_stored(group: Group, schema: Schema, classes: pd.Index) -> ClassModel:
    return _MODELS[group.setting("kind", str)].from_stored(group, schema, classes)


def spec_class(kind: str) -> type[ModelSpec]:
    return _SPECS[kind]
