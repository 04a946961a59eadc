"""A fit's draws as ArviZ and xarray hold them, with the user's labels."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.features import FeatureTable
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._models.fitted import MOST_DRAWN_NUMBERS, FittedModel
from pmdecide._models.sampled import SampledPosterior


def coordinate(labels: Iterable[Hashable]) -> np.ndarray:
    """Labels as netCDF can hold them: mixed types become text."""
    values = list(labels)
    index = pd.Index(values, tupleize_cols=False)
    return index.to_numpy() if index.dtype.kind in "iufb" else np.array([str(value) for value in values], str)


def level_names(fitted: FittedModel) -> list[tuple[str, str]]:
    """For each of the leading member's categorical factors: its variable, and that one's last dimension."""
    names = list(fitted.schema.categorical)
    safe = [str(names[column]).replace("/", "_").replace("::", "_") for column in fitted.lead.design.factors]
    return [(f"p_{name}", f"{name}_level") for name in safe]


def coordinates(fitted: FittedModel) -> dict[str, np.ndarray]:
    design, levels = fitted.lead.design, list(fitted.schema.categorical.values())
    features = coordinate(design.names)
    coords = {"class": coordinate(fitted.classes), "feature": features, "feature_bis": features}
    for column, (_, dim) in zip(design.factors, level_names(fitted), strict=True):
        coords[dim] = coordinate(levels[column])
    return coords


def spread_dims(structure: CovarianceType) -> tuple[str, ...]:
    """The dimensions of `sd`; a `covariance` has "feature_bis" too."""
    return {"spherical": (), "shared": ("feature",)}.get(structure, ("class", "feature"))


def posterior_tree(fitted: FittedModel, covariance: bool = True, features: bool = True) -> xr.DataTree:
    """The last two arguments leave out the `covariance`, or all that describes numeric `features`."""
    member, sampling = fitted.lead, fitted.sampling
    if isinstance(member.posterior, SampledPosterior):
        groups = {"posterior": member.posterior.variables, "sample_stats": member.posterior.sample_stats}
        return xr.DataTree.from_dict({name: group.copy(deep=True) for name, group in groups.items() if group})
    variables: dict[str, tuple[tuple[str, ...], Any]] = {}
    if member.design.size and features:
        drawn, structure = fitted.parameters, member.recipe.structure
        variables["mean"] = ("class", "feature"), drawn.mean
        dims = spread_dims(structure)
        pick: Any = (slice(None), *[0] * (2 - len(dims)))
        variables["sd"] = dims, drawn.sd[pick]
        if covariance and not drawn.independent:
            variables["covariance"] = (*dims, "feature_bis"), drawn.covariance[pick]
    variables["prevalence"] = ("class",), fitted.prevalence_draws.T
    for (name, dim), draws in zip(
        level_names(fitted), fitted.level_draws(member, sampling.size), strict=True
    ):
        variables[name] = ("class", dim), np.moveaxis(draws, -1, 0)
    used = {dim for dims, _ in variables.values() for dim in dims}
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", *dims), np.array(values).reshape(*sampling.shape, *values.shape[1:]))
            for name, (dims, values) in variables.items()
        },
        {"chain": np.arange(sampling.chains), "draw": np.arange(sampling.draws)}
        | {dim: labels for dim, labels in coordinates(fitted).items() if dim in used},
        {
            "inference_library": "pmdecide",
            "sampler": member.posterior.method,
            "sample_dims": ["chain", "draw"],
        },
    )
    return xr.DataTree(children={"posterior": xr.DataTree(posterior)})


def probability_draws_array(
    fitted: FittedModel, rows: FeatureTable, prevalence: Floats | None
) -> xr.DataArray:
    sampling, n, n_classes = fitted.sampling, len(rows), len(fitted.classes)
    per_row = sampling.size * n_classes
    if n * per_row > MOST_DRAWN_NUMBERS:
        raise MemoryError(
            f"The draws for {n:,} rows would take {n * per_row * 8e-9:.1f} GB; the limit is "
            f"{MOST_DRAWN_NUMBERS * 8e-9:g} GB. Pass at most {MOST_DRAWN_NUMBERS // per_row:,} rows at a time, or "
            "use `decide(...).table`, which summarises any number."
        )
    out, order = np.empty((n_classes, n, sampling.size)), fitted.draw_order()

    def draw(block: slice) -> None:
        out[:, block] = fitted.probability_draws(rows.block(block), prevalence)[:, :, order]

    if n:
        draw(slice(0, 1))  # draws the parameters once, before the threads ask for them
        for_blocks(draw, n, rows_per_block(per_row, 2**20, least=4), sampling.label("Drawing"))
    coords = {
        "chain": np.arange(sampling.chains),
        "draw": np.arange(sampling.draws),
        "row": rows.index.to_flat_index().rename(None),
        "class": pd.Index(fitted.classes.tolist(), tupleize_cols=False).to_numpy(),
    }
    values = out.reshape(n_classes, n, *sampling.shape).transpose(2, 3, 1, 0)
    return xr.DataArray(values, coords, tuple(coords), name="probability")
