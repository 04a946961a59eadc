"""From a PyMC model of the user's own, and its posterior draws, to a fit."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from pmdecide._data.concealing import concealed
from pmdecide._data.dataset import Dataset, DataSummary, summarise_data
from pmdecide._data.levels import positions
from pmdecide._math.parameters import Parameters
from pmdecide._messages import listed, quoted
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PartialPrior, is_shared
from pmdecide._models.gaussian.statistics import gather_statistics
from pmdecide._models.named import Gaussian, StudentT
from pmdecide._models.proportions import Proportions, default_prevalence, level_proportions
from pmdecide._models.sampled.model import SampledModel
from pmdecide._models.sampled.nuts import read_trace
from pmdecide._models.sampled.own_draws import evaluate, posterior_of
from pmdecide._models.sampled.own_model import Observation, observation_in
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.sampling import Sampling
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.geometry import is_correlated
from pmdecide._pymc.parameter_checks import check_drawn_shares
from pmdecide._types import Label

_NO_ROWS_NOTE = (
    "This group has no training rows: its fit comes from the others', which the counts above are of."
)


def fit_from_draws(tree: xr.DataTree, model: pm.Model | None, group: Label | None) -> FittedModel:
    """The fit of one `group`, or of all rows if they are not grouped. `model` defaults to that in context."""
    model = pm.modelcontext(model)
    observation = observation_in(model)
    table = observation.table
    group_position = _group_position(model, table.by, group)
    expressions = _group_parameters(observation, group_position)
    draws = evaluate(expressions, model.root, posterior_of(tree))
    if "prevalence" in draws:
        check_drawn_shares(draws["prevalence"])

    rows = np.flatnonzero(observation.groups == group_position)
    # A group with no rows of its own is described by the other groups' rows.
    dataset = table.training.take(rows) if len(rows) else table.training
    _, summary, _ = concealed(dataset, summarise_data(dataset), adapts=False)
    design = _design(dataset, summary)
    covariance_type = observation.components.covariance_type
    statistics, _ = gather_statistics(MemberSpec(covariance_type, design, PartialPrior()), dataset)

    title = "your own model" if table.by is None else f"your own model, for {table.by} {quoted(group)}"
    written = PyMCPrior(title, model)
    factor = np.linalg.cholesky(draws["covariance"]) if "covariance" in draws else draws["sd"]
    shares = draws.get("prevalence")
    prevalence = default_prevalence(summary) if shares is None else Proportions.drawn(shares.T)
    sampled = SampledModel(
        classes=dataset.classes,
        design=design,
        prevalence=prevalence,
        levels=level_proportions(summary, design.factors),
        covariance_type=covariance_type,
        statistics=statistics.concealing(design.lacked_by_few(summary)),
        parameters=Parameters(draws["mean"], factor, draws.get("nu")),
        trace=read_trace(tree, model.root),
        prior_lines=tuple(_prior_line(variable) for variable in model.root.free_RVs),
        written=written,
    )

    family = Gaussian if observation.nu is None else StudentT
    spec = family(covariance_type, prior=written)
    fitted = FittedModel(spec, sampled, Sampling(*sampled.trace.shape), summary, dataset)
    return fitted if len(rows) else replace(fitted.without_rows(), notes=(_NO_ROWS_NOTE,))


def _group_position(model: pm.Model, by: Label | None, group: Label | None) -> int:
    """Where `group` stands in the model's coordinate `by`; zero if the rows are not grouped."""
    if by is None:
        if group is not None:
            raise ValueError(
                "`group` picks a level of the column `by`, but this model's likelihood has no `by`."
            )
        return 0
    levels = model.coords[str(by)]
    position = int(positions([group], levels)[0])
    if position < 0:
        raise ValueError(f"Each {quoted(by)} has its own fit: give `group=`, one of {listed(levels)}.")
    return position


def _group_parameters(observation: Observation, group_position: int) -> dict[str, Tensor]:
    """One group's `mean`, `sd` or `covariance`, and any `nu` and `prevalence`, in the table's order."""
    components = observation.components
    features = observation.features
    mean_positions = group_position * len(observation.classes) + observation.classes
    spread_positions = mean_positions[:1] if is_shared(components.covariance_type) else mean_positions

    parameters = {"mean": components.mean[mean_positions][:, features]}
    spread = components.spread[spread_positions][:, features]
    if is_correlated(spread):
        parameters["covariance"] = spread[:, :, features]
    else:
        parameters["sd"] = spread
    if observation.nu is not None:
        parameters["nu"] = observation.nu
    if observation.prevalence is not None:
        parameters["prevalence"] = observation.prevalence[group_position][observation.classes]
    return parameters


def _design(dataset: Dataset, summary: DataSummary) -> Design:
    """Every numeric column, since the model has parameters for each; and the categorical ones that vary."""
    varying_factors = Design.of_varying_columns(dataset.schema, summary).factors
    return replace(Design.of_all_columns(dataset.schema), factors=varying_factors)


def _prior_line(variable: Tensor) -> str:
    """PyMC's description of a variable, where it has one."""
    return variable.str_repr() if hasattr(variable, "str_repr") else variable.name
