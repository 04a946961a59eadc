"""Saving and loading: the format's version, and what to say of a file that cannot be loaded."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from pmdecide._decisions.frozen import FrozenRule
from pmdecide._files import replacing
from pmdecide._models.fitted import FittedModel
from pmdecide._models.stored import Group
from pmdecide._storage import netcdf
from pmdecide._storage.disclosure import refuse_to_give_rows_away
from pmdecide._storage.fit import fit_from_stored, fit_to_stored
from pmdecide._storage.migration import migrated
from pmdecide._storage.policy import policy_from_stored, policy_to_stored
from pmdecide._storage.version_1 import read_version_1

FORMAT = 2

# What follows from a part that is absent, or is not what its name says.
_INCOMPLETE = (ValueError, LookupError, TypeError, AttributeError, AssertionError, FloatingPointError)


def save(
    fitted: FittedModel,
    path: str | os.PathLike[str],
    with_rows: bool,
    allow_few_rows: bool,
    rule: FrozenRule | None = None,
) -> None:
    """A fit, and any frozen `rule` that rests on it."""
    if not (with_rows or allow_few_rows):
        refuse_to_give_rows_away(fitted, may_hold_rows=rule is None)
    header = Group(attributes={"pmdecide_format": FORMAT, "pmdecide_version": version("pmdecide")})
    root = header | fit_to_stored(fitted, with_rows)
    if rule is not None:
        root |= Group(children={"policy": policy_to_stored(rule)})
    with replacing(path) as scratch:
        netcdf.write(root, scratch)


def load(path: str | os.PathLike[str]) -> tuple[FittedModel, FrozenRule | None]:
    shown = repr(os.fspath(path))
    with Path(path).expanduser().open("rb") as stream:
        root = _read(stream, shown)
    with _refusing_incomplete(shown):
        fitted = fit_from_stored(root.without_child("policy"))
        policy = root.children.get("policy")
        return fitted, None if policy is None else policy_from_stored(policy, fitted.classes)


def _read(stream: BinaryIO, shown: str) -> Group:
    """The file's tree, in the current format."""
    with _refusing_unreadable(shown):
        file = h5py.File(stream)
    with file:
        if _format(file, shown) == FORMAT:
            with _refusing_unreadable(shown):
                if not netcdf.is_intact(file, stream):
                    raise ValueError("its checksum does not match its contents")
                return netcdf.read(file)
        with _refusing_unreadable(shown):
            contents = read_version_1(file, stream)
    with _refusing_incomplete(shown):
        return migrated(*contents)


def _format(file: h5py.File, shown: str) -> int:
    """The version of the file's format, which is one that can be read."""
    with _refusing_unreadable(shown):
        attributes = file.attrs
        number = np.asarray(attributes["pmdecide_format"]).item() if "pmdecide_format" in attributes else None
    if not isinstance(number, int) or number < 1:
        raise ValueError(
            f"{shown} was not saved by pmdecide. If it holds an ArviZ tree, open it with `az.from_netcdf`."
        )
    if number > FORMAT:
        with _refusing_unreadable(shown):
            release = np.asarray(attributes.get("pmdecide_version")).astype(str)
        raise ValueError(
            f"{shown} has format version {number}, from a newer pmdecide ({release}); this one reads "
            f"versions up to {FORMAT}. Upgrade pmdecide."
        )
    return number


@contextmanager
def _refusing_unreadable(shown: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # h5py and xarray raise errors of many types for a damaged file
        raise ValueError(
            f"{shown} is not a readable netCDF file: it is truncated, damaged or of another kind ({error}). "
            "Copy it again, or save the fit anew with `fit.save`."
        ) from error


@contextmanager
def _refusing_incomplete(shown: str) -> Iterator[None]:
    try:
        yield
    except _INCOMPLETE as error:
        raise ValueError(
            f"{shown} lacks part of a saved fit, or was edited ({error!r}). Save the fit anew."
        ) from error
