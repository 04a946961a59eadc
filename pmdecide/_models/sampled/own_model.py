"""The class-conditional likelihood inside a model of the user's own, and the way back to a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import compile as compile_graph

from pmdecide._data.coordinates import coordinate
from pmdecide._data.dataset import summarise_data
from pmdecide._data.grouped import Grouped
from pmdecide._data.levels import positions
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import CovarianceType, Floats, Ints
from pmdecide._math.parameters import Parameters
from pmdecide._messages import listed, quoted
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PartialPrior
from pmdecide._models.gaussian.statistics import gather_statistics
from pmdecide._models.named import Gaussian, StudentT
from pmdecide._models.proportions import Proportions, default_prevalence, level_proportions
from pmdecide._models.sampled.model import SampledModel, flat_draws
from pmdecide._models.sampled.nuts import read_trace
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.sampling import Sampling
from pmdecide._pymc.entries import aligned
from pmdecide._pymc.likelihood import ClassConditionalLikelihood, Counted, observe_features
from pmdecide._pymc.ops import Tensor


def table_coords(table: Grouped) -> dict[str, Any]:
    features = coordinate(table.training.schema.numeric)
    if not len(features):
        raise ValueError("The table has no numeric feature. Use `fit`, which takes text columns alone.")
    coords = {"class": coordinate(table.training.classes), "feature": features, "feature_bis": features}
    return coords if table.by is None else coords | {str(table.by): coordinate(table.levels)}


def _places(dim: str, labels: Any, spare: bool = False) -> Ints:
    """Where the model's coordinate has each of `labels`. Only if `spare` may it have others too."""
    own = pm.modelcontext(None).coords.get(dim) or ()
    found = positions(labels, own)
    if (found < 0).any() or (len(own) > len(found) and not spare):
        raise ValueError(
            f"The model's coordinate {dim!r} has {listed(own) or 'no labels'}, but the data has {listed(labels)}. "
            "Start from `pm.Model(coords=pmd.coords(data, target))`."
        )
    return found.astype(int)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Parameters for L groups of K classes: `mean` `(L K, d)`, and `spread` `(L K, d)` or `(L K, d, d)`."""

    mean: Tensor
    spread: Tensor
    structure: CovarianceType

    @classmethod
    def of(cls, by: Any, mean: Any, sd: Any, covariance: Any, chol: Any) -> "Shapes":
        if sum(one is not None for one in (sd, covariance, chol)) != 1:
            raise ValueError("Give exactly one of `sd` (independent features), `covariance` and `chol`.")
        coords = pm.modelcontext(None).coords
        dims = (*[str(by)] * (by is not None), "class", "feature")
        shape = tuple(len(coords[dim]) for dim in dims)
        mean = pt.broadcast_to(aligned(mean, dims, "`mean`"), shape).reshape((np.prod(shape[:-1]), shape[-1]))
        if sd is not None:
            sd = aligned(sd, dims, "`sd`")
            structure: CovarianceType = "spherical" if sd.type.shape[-2:] == (1, 1) else "diagonal"
            return cls(mean, pt.broadcast_to(sd, shape).reshape(mean.type.shape), structure)
        what, given = ("`covariance`", covariance) if chol is None else ("`chol`", chol)
        given = aligned(given, (*dims, "feature_bis"), what)
        if given.type.shape[-2:] != (shape[-1], shape[-1]):
            raise ValueError(
                f"{what} must hold {shape[-1]} × {shape[-1]} matrices; for independent features, give `sd`."
            )
        spread = pt.broadcast_to(given if chol is None else given @ given.mT, (*shape, shape[-1]))
        structure = "shared" if given.type.shape[-3] == 1 else "full"
        return cls(mean, spread.reshape((*mean.type.shape, shape[-1])), structure)


@dataclass(frozen=True, eq=False)
class _Observed:
    """What the likelihood remembers for `fit_from_draws`: `classes` and `features` are places in the model."""

    table: Grouped
    classes: Ints
    features: Ints
    groups: Ints
    shapes: Shapes
    prevalence: Tensor
    tails: Tensor


def _shares(prevalence: Any, by: Any) -> Tensor:
    """`(L, K)`."""
    coords, dims = pm.modelcontext(None).coords, (*[str(by)] * (by is not None), "class")
    if isinstance(prevalence, dict | pd.Series):
        prevalence = pd.Series(prevalence).to_numpy(float)[
            np.argsort(_places("class", list(prevalence.keys())))
        ]
    shape = tuple(len(coords[dim]) for dim in dims)
    return pt.atleast_2d(pt.broadcast_to(aligned(prevalence, dims, "`prevalence`"), shape))


def _groups(by: Any, labels: Any) -> Ints:
    return np.zeros(len(labels), int) if by is None else _places(str(by), labels, spare=True)


def check_coords(table: Grouped) -> None:
    for dim, labels in table_coords(table).items():
        _places(dim, labels, spare=dim == str(table.by))


def observe(name: str, table: Grouped, shapes: Shapes, prevalence: Any, tails: Any) -> Tensor:
    training, model = table.training, pm.modelcontext(None)
    classes = _places("class", coordinate(training.classes))
    features = _places("feature", coordinate(training.schema.numeric))
    batch, groups = training.batch(), _groups(table.by, coordinate(table.levels))[table.codes]
    cells = groups * len(classes) + classes[batch.labels]
    x = np.ascontiguousarray(batch.block.numbers[np.argsort(features)].T)
    shares = None if prevalence is None else _shares(prevalence, table.by)
    tails = None if tails is None else aligned(tails, (), "`nu`")
    model.add_coord(f"{name}_row", coordinate(training.rows.index))
    counted = [] if shares is None else [Counted(shares, cells)]
    data, dims = ClassConditionalLikelihood(x, cells, cells, batch.row_weights), (f"{name}_row", "feature")
    variable = observe_features(name, data, shapes.mean, shapes.spread, tails, counted, dims)
    variable.tag.pmdecide = _Observed(table, classes, features, groups, shapes, shares, tails)
    return variable


def probabilities(new: Any, by: Any, shapes: Shapes, prevalence: Any, tails: Any) -> Tensor:
    """`(n, K)`."""
    coords = pm.modelcontext(None).coords
    rows, n_classes = Schema(tuple(coords["feature"]), {}).read(new), len(coords["class"])
    if by is not None and by not in rows.frame:  # type: ignore[operator]
        raise ValueError(f"The data lacks the column {quoted(by)}.")
    groups = _groups(by, rows.index if by is None else rows.frame[by].tolist())  # type: ignore[index]
    cells = (groups[:, None] * n_classes + np.arange(n_classes)).ravel()
    data = ClassConditionalLikelihood(
        np.repeat(rows.block().numbers.T, n_classes, axis=0), cells, cells, np.ones(len(cells))
    )
    scores = data.row_log_densities(shapes.mean, shapes.spread, tails).reshape((len(rows), n_classes))
    return pt.special.softmax(scores + pt.log(_shares(prevalence, by))[groups], axis=1)


def model_classes() -> pd.Index:
    return pd.Index(list(pm.modelcontext(None).coords["class"]))


def _evaluated(model: pm.Model, posterior: xr.Dataset, wanted: list[Tensor]) -> list[Floats]:
    """Each of `wanted` under every draw, `(S, ...)`."""
    if absent := [variable.name for variable in model.free_RVs if variable.name not in posterior]:
        raise ValueError(
            f"The posterior lacks {listed(absent)}. Give the draws that `pm.sample` made of this model."
        )
    posterior = posterior.sel(
        {dim: list(own) for dim, own in model.coords.items() if own and dim in posterior.dims}
    )
    function = compile_graph(model.free_RVs, wanted, mode="FAST_COMPILE", on_unused_input="ignore")
    values = [
        function(*draw) for draw in zip(*(flat_draws(posterior[v.name]) for v in model.free_RVs), strict=True)
    ]
    return [np.array(one, float) for one in zip(*values, strict=True)]


def fit_from_draws(tree: xr.DataTree, model: pm.Model | None, group: Any) -> FittedModel:
    model = pm.modelcontext(model)
    found = [variable.tag.pmdecide for variable in model.observed_RVs if hasattr(variable.tag, "pmdecide")]
    if len(found) != 1:
        raise ValueError(f"The model must hold one `class_conditional(...)`, but it holds {len(found)}.")
    own: _Observed = found[0]
    by, place = own.table.by, 0
    if by is None and group is not None:
        raise ValueError("`group` picks a level of the column `by`, but this model's likelihood has no `by`.")
    if by is not None and (place := int(positions([group], model.coords[str(by)])[0])) < 0:
        raise ValueError(
            f"Each {quoted(by)} has its own fit: give `group=`, one of {listed(model.coords[str(by)])}."
        )
    structure, cells = own.shapes.structure, place * len(own.classes) + own.classes
    spread = own.shapes.spread[cells[:1] if structure in ("shared", "spherical") else cells][:, own.features]
    wanted = {
        "mean": own.shapes.mean[cells][:, own.features],
        "spread": spread if spread.ndim == 2 else spread[:, :, own.features],
        "tails": own.tails,
        "prevalence": None if own.prevalence is None else own.prevalence[place][own.classes],
    }
    wanted = {name: tensor for name, tensor in wanted.items() if tensor is not None}
    posterior = tree["posterior"].to_dataset()
    drawn = dict(zip(wanted, _evaluated(model, posterior, list(wanted.values())), strict=True))
    factor = drawn["spread"] if spread.ndim == 2 else np.linalg.cholesky(drawn["spread"])
    title = "your own model" + f", for {by} {quoted(group)}" * (by is not None)
    written = PyMCPrior(title, model)
    rows = np.flatnonzero(own.groups == place)
    # A group with no rows of its own is described by the other groups' rows.
    dataset = own.table.training.take(rows) if len(rows) else own.table.training
    summary = summarise_data(dataset)
    factors = Design.of_varying_columns(dataset.schema, summary).factors
    design = replace(Design.of_all_columns(dataset.schema), factors=factors)
    statistics, _ = gather_statistics(MemberSpec(structure, design, PartialPrior()), dataset)
    priors = [
        variable.str_repr() if hasattr(variable, "str_repr") else variable.name for variable in model.free_RVs
    ]
    sampled = SampledModel(
        classes=dataset.classes,
        design=design,
        prevalence=Proportions.drawn(drawn["prevalence"].T)
        if "prevalence" in drawn
        else default_prevalence(summary),
        levels=level_proportions(summary, factors),
        covariance_type=structure,
        statistics=statistics,
        parameters=Parameters(drawn["mean"], factor, drawn.get("tails")),
        trace=read_trace(tree, model),
        prior_lines=tuple(priors),
        written=written,
    )
    spec = (Gaussian if own.tails is None else StudentT)(structure, prior=written)
    fitted = FittedModel(spec, sampled, Sampling(*sampled.trace.shape), summary, dataset)
    if len(rows):
        return fitted
    note = "This group has no training rows: its fit comes from the others', which the counts above are of."
    return replace(fitted.without_rows(), notes=(note,))
