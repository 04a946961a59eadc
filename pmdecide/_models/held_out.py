"""What a model says of each training row when it has not seen that row."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pmdecide._data.dataset import Dataset, DataSummary, LabelledBlock
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import class_probabilities
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.completion import Latent
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.leave_one_out import (
    LeftOut,
    dirichlet_log_probability,
    gamma_log_density,
    log_prevalence,
    wishart_terms,
)
from pmdecide._math.moments import by_class
from pmdecide._models.fitted import FittedModel
from pmdecide._models.learning import summarise
from pmdecide._models.member import Member, MemberSpec, Statistics
from pmdecide._models.priors import LEVEL_COUNT
from pmdecide._models.reweighted import good_pareto_k, reweighted_log_density, reweighted_log_prevalence
from pmdecide._models.sampled import SampledPosterior

# Other rows' gaps are filled with a row's help. Past this share of a column, a downdate would leave
# too much of that help in, so the row is held out of a new fit.
_MISSING_SHARE_FOR_FOLDS = 0.1
_CELLS_PER_ESTIMATE = 100  # with more, no single row's help can matter


def taken_out(batch: LabelledBlock) -> Floats:
    """A row of weight w stands for w rows, of which one leaves."""
    return np.minimum(batch.row_weights, 1.0)


def needs_folds(recipe: MemberSpec, statistics: Statistics) -> bool:
    if not (recipe.correlated and statistics.augmented):
        return False
    if statistics.observed.count.sum() > _CELLS_PER_ESTIMATE * statistics.completed.scatter.size:
        return False
    seen = statistics.observed.count.sum(axis=0) / statistics.completed.count.sum()
    return bool(seen.min() < 1 - _MISSING_SHARE_FOR_FOLDS)


def fold_numbers(training: Dataset, n_folds: int) -> Ints:
    """Stratified folds that follow the rows' ranks, so that no order of rows, columns or labels matters."""
    numbers, codes = training.rows.block()
    key = np.zeros(len(training))
    for column in numbers:
        values, ranks = np.unique(np.nan_to_num(column, nan=np.inf), return_inverse=True)
        key += np.sqrt(ranks + 2.0) * (len(values) > 1)
    for column in codes:
        key += np.cbrt(np.bincount(column + 2)[column + 2])
    folds = np.empty(len(training), int)
    for _, rows in by_class(training.labels, len(training.classes)):
        folds[rows[np.argsort(key[rows].round(6), kind="stable")]] = (
            np.arange(len(rows)) + len(rows)
        ) % n_folds
    return folds


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows, and `statistics` that they are either downdated out of or were never in."""

    statistics: Statistics
    rows: LeftOut

    @classmethod
    def downdated(cls, recipe: MemberSpec, statistics: Statistics, batch: LabelledBlock) -> "HeldOut":
        x, count, mass = recipe.design.matrix(batch.block), taken_out(batch), None
        if recipe.tails is not None:
            assert statistics.last_shape is not None
            latent = Latent(x, batch.labels, batch.row_weights, len(statistics.lost))
            mass = count * latent.scales(statistics.last_shape, recipe.tails) * statistics.scale_ratio
        return cls(statistics, LeftOut.of(x, batch.labels, count, mass))

    @classmethod
    def unseen(cls, recipe: MemberSpec, statistics: Statistics, batch: LabelledBlock) -> "HeldOut":
        return cls(statistics, LeftOut.of(recipe.design.matrix(batch.block), batch.labels, np.zeros(1)))

    def log_density(self, recipe: MemberSpec, posterior: Conjugate | None = None) -> Floats:
        """Of the Gaussian block, `(K, n)`, under any recipe with the same design."""
        posterior = posterior or self.statistics.posterior(recipe)
        if isinstance(posterior, NormalWishart):
            return wishart_terms(posterior, self.rows, recipe.borrow, self.statistics.lost).log_density(
                recipe.tails
            )
        return gamma_log_density(posterior, self.rows)


def factor_log_likelihood(factors: Ints, census: DataSummary, batch: LabelledBlock) -> Floats:
    """Of the categorical factors, `(K, n)`."""
    total, taken = np.zeros((len(census.class_counts), len(batch.labels))), taken_out(batch)
    for column in factors:
        counts = census.level_counts[column] + LEVEL_COUNT
        total += dirichlet_log_probability(counts, batch.block.codes[column], batch.labels, taken)
    return total


def held_out_log_likelihood(
    recipe: MemberSpec, statistics: Statistics, training: Dataset, census: DataSummary, n_folds: int = 20
) -> Floats:
    """log p(row | class, the other rows), untempered, `(K, n)`."""
    out = np.empty((len(training.classes), len(training)))
    downdate = not needs_folds(recipe, statistics)
    posterior = statistics.posterior(recipe)

    def score(rows: slice) -> None:
        batch = training.batch(rows)
        out[:, rows] = factor_log_likelihood(recipe.design.factors, census, batch)
        if downdate:
            out[:, rows] += HeldOut.downdated(recipe, statistics, batch).log_density(recipe, posterior)

    for_blocks(score, len(training), rows_per_block(recipe.design.size + len(out), least=2048))
    if not downdate:
        folds = fold_numbers(training, n_folds if len(training) <= 10_000 else 5)
        for fold in np.unique(folds):
            rest = summarise(recipe, training.take(np.flatnonzero(folds != fold)), tolerance=1e-3)[0]
            rows = np.flatnonzero(folds == fold)
            out[:, rows] += HeldOut.unseen(recipe, rest, training.batch(rows)).log_density(recipe)
    return out


def training_rows(fitted: FittedModel, purpose: str) -> Dataset:
    if fitted.training is None:
        raise ValueError(
            f"{purpose} needs the training rows, and this fit does not hold them. Fits to Dask DataFrames "
            "and large updated fits never do; a saved fit does after `save(path, training_rows=True)`."
        )
    return replace(fitted.training, rows=fitted.training.rows.unchanged())


def _reweighted_log_likelihood(
    member: Member, posterior: SampledPosterior, training: Dataset, census: DataSummary, label: str | None
) -> tuple[Floats, Floats]:
    """As `held_out_log_likelihood`, by importance sampling, with each row's Pareto k.

    Importance sampling flatters the rows on which it fails. Those get the closed form of the
    model's conjugate counterpart instead.
    """
    out, pareto_k = np.empty((len(training.classes), len(training))), np.empty(len(training))
    recipe, drawn, n_draws = member.recipe, posterior.drawn, len(posterior.parameters)

    def score(rows: slice) -> None:
        batch = training.batch(rows)
        x = recipe.design.matrix(batch.block)
        out[:, rows], pareto_k[rows] = reweighted_log_density(drawn, x, batch.labels, taken_out(batch))
        out[:, rows] += factor_log_likelihood(recipe.design.factors, census, batch)

    for_blocks(score, len(training), rows_per_block(len(out) * n_draws, 2**20, least=4), label)
    if (failed := pareto_k > good_pareto_k(n_draws)).any():
        recipe = replace(recipe, tails=drawn.tails if recipe.correlated else None)
        out[:, failed] = held_out_log_likelihood(recipe, summarise(recipe, training)[0], training, census)[
            :, failed
        ]
    return out, pareto_k


class LeaveOneOut(NamedTuple):
    """P(class | row, the other rows) and the prevalence behind it, `(K, n)`; Pareto k where it applies."""

    probabilities: Floats
    prevalence: Floats
    pareto_k: Floats | None


def held_out_predictions(fitted: FittedModel) -> LeaveOneOut:
    """What was chosen from all rows stays fixed: default priors, transforms, calibration, members' weights."""
    training, census, prevalence = training_rows(fitted, "Leaving rows out"), fitted.census, fitted.prevalence
    assert census is not None
    taken = np.ones(len(training)) if training.weights is None else np.minimum(training.weights, 1.0)
    if prevalence.counts is not None:
        log_shares = log_prevalence(prevalence.counts, training.labels, taken)
    else:
        log_shares = reweighted_log_prevalence(fitted.prevalence_draws, training.labels, taken)
    average, pareto_k = np.zeros(log_shares.shape), None
    for weight, member in zip(fitted.weights, fitted.members, strict=True):
        assert member.statistics is not None
        if isinstance(member.posterior, SampledPosterior) and member.posterior.closed_form is None:
            label = fitted.sampling.label("Leaving rows out")
            scores, pareto_k = _reweighted_log_likelihood(member, member.posterior, training, census, label)
        else:
            scores = held_out_log_likelihood(member.recipe, member.statistics, training, census)
        average += weight * class_probabilities(
            member.recipe.temper * scores + log_shares, np.ones(len(scores))
        )
    return LeaveOneOut(average, np.exp(log_shares), pareto_k)


def held_out_probabilities(fitted: FittedModel) -> tuple[Floats, Floats]:
    """P(class | row, the other rows) for every training row, and the prevalence behind it; both `(K, n)`."""
    return held_out_predictions(fitted)[:2]
