"""Saving and loading."""

import json
import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Final

import numpy as np
import xarray as xr

from pmdecide._data.screening import anonymous
from pmdecide._decisions.usual_mix import training_mix
from pmdecide._diagnostics.findings import examine
from pmdecide._files import replacing
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import training_rows
from pmdecide._models.sampled import SampledPosterior
from pmdecide._models.tree import posterior_tree
from pmdecide._storage.codec import Reader, Writer

FORMAT = 1
_ENGINE: Final = "h5netcdf"
_MOST_SHOWN_NUMBERS = 12_000_000


def _to_store(fitted: FittedModel, with_rows: bool) -> FittedModel:
    """Without the rows, a fit keeps what they said: its envelope, its check and its usual mix of classes."""
    if with_rows:
        training = training_rows(fitted, "`training_rows=True`")
        numbers = replace(training.rows, fences=None).block().numbers
        return replace(
            fitted.without_rows(), training=replace(training, rows=replace(training.rows, numbers=numbers))
        )
    bare = replace(fitted.without_rows(), notes=tuple(map(anonymous, fitted.notes)))
    if fitted.training is None:
        return bare
    check = {
        topic: (verdict.anonymous or verdict.seen, verdict.remedy)
        for topic, verdict in examine(fitted).items()
    }
    return replace(bare, stored_check=check, stored_mix=tuple(training_mix(fitted)))


def _arviz_groups(fitted: FittedModel) -> dict[str, xr.Dataset]:
    """A sampler's draws are needed. Others are there only for ArviZ, so they leave out what is large."""
    if isinstance(posterior := fitted.lead.posterior, SampledPosterior):
        groups = {"posterior": posterior.variables, "sample_stats": posterior.sample_stats}
        return {name: group for name, group in groups.items() if group}
    small = fitted.drawn_numbers(fitted.lead, fitted.sampling.size) <= _MOST_SHOWN_NUMBERS
    return {"posterior": posterior_tree(fitted, covariance=False, features=small)["posterior"].to_dataset()}


def save(fitted: FittedModel, path: str | os.PathLike[str], with_rows: bool) -> None:
    groups = _arviz_groups(fitted)
    write = Writer({id(group): name for name, group in groups.items()})
    text = json.dumps(write(_to_store(fitted, with_rows)), allow_nan=False, separators=(",", ":"))
    own = xr.Dataset(
        {
            "description": ("byte", np.frombuffer(text.encode(), np.uint8)),
            "numbers": ("number", np.concatenate(write.arrays)),
        }
    )
    tree = xr.DataTree.from_dict({**groups, "pmdecide": own})
    tree.attrs = {"pmdecide_format": FORMAT, "pmdecide_version": version("pmdecide")}
    checksums = {
        f"/{name}": {
            key: {"fletcher32": True}
            for key, values in group.items()
            if values.size and values.dtype.kind in "iuf"
        }
        for name, group in (groups | {"pmdecide": own}).items()
    }
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine=_ENGINE, encoding=checksums)


def load(path: str | os.PathLike[str]) -> FittedModel:
    shown = repr(os.fspath(path))
    with Path(path).expanduser().open("rb") as file:
        try:
            tree = xr.load_datatree(file, engine=_ENGINE)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{shown} is not a readable netCDF file: it is truncated, damaged or of another kind ({error}). "
                "Copy it again, or save the fit anew with `fit.save`."
            ) from error
    if "pmdecide_format" not in tree.attrs:
        raise ValueError(
            f"{shown} was not saved by pmdecide. If it holds an ArviZ tree, open it with `az.from_netcdf`."
        )
    if tree.attrs["pmdecide_format"] != FORMAT:
        raise ValueError(
            f"{shown} has format version {tree.attrs['pmdecide_format']}, from a newer pmdecide "
            f"({tree.attrs.get('pmdecide_version')}); this one reads version {FORMAT}. Upgrade pmdecide."
        )
    try:
        groups = {name: child.to_dataset() for name, child in tree.children.items()}
        description = json.loads(groups["pmdecide"]["description"].to_numpy().tobytes())
        return Reader(groups["pmdecide"]["numbers"].to_numpy(), groups)(description)
    except (KeyError, ValueError, TypeError) as error:
        raise ValueError(
            f"{shown} lacks part of a saved fit, or was edited ({error!r}). Save the fit anew."
        ) from error
