"""A fit's leading member as a `pm.Model`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from pmdecide._math.conjugate import NormalWishart
from pmdecide._models.description import conjugate_lines
from pmdecide._models.fitted import FittedModel
from pmdecide._models.heavy_tails import tame_statistics
from pmdecide._models.held_out import training_rows
from pmdecide._models.member import MemberSpec, Statistics
from pmdecide._models.specs import Gaussian, PyMCPrior, StudentT
from pmdecide._models.tree import coordinate, coordinates, level_names
from pmdecide._pymc.conjugate import conjugate_mean, conjugate_spread
from pmdecide._pymc.entries import Entries
from pmdecide._pymc.likelihood import ClassConditionalLikelihood, Counted, observe_features, observe_labels
from pmdecide._pymc.ops import Tensor
from pmdecide._pymc.written import written_mean, written_prevalence, written_spread, written_tails


def _written(fitted: FittedModel) -> Any:
    """What the user wrote in PyMC's terms: a mapping of priors, or a whole model."""
    prior = fitted.model.prior if isinstance(fitted.model, Gaussian) else None
    if isinstance(prior, PyMCPrior) and prior.original is None:
        raise ValueError(
            "This fit was pickled or saved, which keeps priors written in PyMC as text only. It predicts and "
            "decides as before; for its PyMC model, fit it again."
        )
    return prior.original if isinstance(prior, PyMCPrior) else {}


def pymc_model(fitted: FittedModel) -> pm.Model:
    written = _written(fitted)
    return build_model(fitted)[0] if isinstance(written, Mapping) else written


def build_model(fitted: FittedModel) -> tuple[pm.Model, list[str]]:
    """The model, and its priors on everything but categorical features, a line each."""
    training, member = training_rows(fitted, "A PyMC model"), fitted.lead
    design, batch = member.design, training.batch()
    labels, weights = batch.labels.astype(int), batch.row_weights
    entries = Entries(_written(fitted), fitted.classes, fitted.schema.numeric, design.numeric)
    with pm.Model(coords=coordinates(fitted) | {"row": coordinate(training.rows.index)}, model=None) as model:
        if "prevalence" in entries.prior:
            counted = [Counted(written_prevalence(entries), labels)]
        else:
            counted = [
                Counted(pm.Dirichlet("prevalence", fitted.prevalence.prior_counts, dims="class"), labels)
            ]
        for (name, dim), column, levels in zip(
            level_names(fitted), design.factors, member.levels, strict=True
        ):
            codes, shares = (
                batch.block.codes[column],
                pm.Dirichlet(name, levels.prior_counts, dims=("class", dim)),
            )
            counted.append(Counted(shares, np.where(codes >= 0, labels * levels.mean.shape[1] + codes, -1)))
        if not design.size:
            observe_labels("labels", counted, weights, "row")
            return model, entries.lines
        x = np.ascontiguousarray(design.matrix(batch.block).T)
        statistics, tails = member.statistics, member.recipe.tails
        if isinstance(fitted.model, StudentT):
            entries.prior = {"nu": pm.Gamma.dist(2.0, 0.1), **entries.prior}
            statistics, tails = tame_statistics(member.recipe, training), written_tails(entries)
        assert statistics is not None
        mean, spread = _mean_and_spread(entries, member.recipe, statistics)
        data = ClassConditionalLikelihood(
            x, labels, labels * (member.recipe.structure in ("full", "diagonal")), weights
        )
        observe_features("features", data, mean, spread, tails, counted, ("row", "feature"))
    return model, entries.lines


def _mean_and_spread(entries: Entries, recipe: MemberSpec, statistics: Statistics) -> tuple[Tensor, Tensor]:
    """Each as written, or else conjugate."""
    prior, guide, structure = statistics.prior(recipe), statistics.posterior(recipe), recipe.structure
    guide = guide.thinned(statistics.lost) if isinstance(guide, NormalWishart) else guide
    spread_line, mean_line = conjugate_lines(prior)
    if "sd" in entries.prior or "correlation" in entries.prior:
        spread = written_spread(entries, guide, structure, np.sqrt(statistics.reference.spread))
    else:
        spread = conjugate_spread(prior, guide, structure)
        entries.lines.append(spread_line)
    if "mean" in entries.prior:
        return written_mean(entries, spread, guide), spread
    entries.lines.append(mean_line)
    return conjugate_mean(spread, prior, guide), spread
