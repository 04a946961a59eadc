"""Checks on how the features lie within each class, under the leading member."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from pmdecide._data.dataset import Dataset
from pmdecide._data.screening import anonymous, names_wild_values
from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.blocks import for_blocks, rows_per_block
from pmdecide._math.conjugate import Conjugate, NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.missing import MissingPattern
from pmdecide._math.moments import by_class
from pmdecide._messages import counted, listed, quoted
from pmdecide._models.fitted import FittedModel

_SAMPLE_ROWS, _LEAST_ROWS, _FEW_VALUES = 5000, 15, 10
# The least effects that matter, for a named model and for `Auto`.
_LEAST_GAP = {False: 0.08, True: 0.25}  # between distribution functions
_LEAST_LEVERAGE = {False: 0.15, True: 0.6}
_LEAST_TAIL_GAP, _LEAST_CORRELATION_GAP = 0.07, 0.3
_NOT_FROM_ROWS = 4  # degrees of freedom: the default prior's three, and one for the mean

type Misfit = tuple[float, str, str]  # how many times its threshold; what; the remedy

_RESHAPE = "Try `transform='power'` or `Auto()`; if the class is really several, split it."
_UNPOOL = "Use `Gaussian('full')` or `Auto()`."


def shape(fitted: FittedModel, training: Dataset) -> Verdict:
    """Each feature's distribution and tails, and each pair's correlation, class by class."""
    member, batch = fitted.lead, training.sample(_SAMPLE_ROWS).batch()
    d = len(member.design.numeric)
    if not d:
        return Verdict("There are no numeric features to examine.")
    typical, x = member.posterior.typical(), member.design.matrix(batch.block)[:d]
    tails = None if typical.tails is None else typical.tails[0]
    level, auto = FALSE_ALARM / (len(fitted.classes) * d), is_auto(fitted)
    names, misfits = [quoted(name) for name in member.design.names], []
    for k, rows in by_class(batch.labels, len(fitted.classes)):
        g, where = k % len(typical.sd[0]), f"In class {quoted(fitted.classes[k])},"
        sd, weights = typical.sd[0, g, :d], batch.row_weights[rows] * ~np.isnan(x[:, rows])
        z = np.nan_to_num((x[:, rows] - typical.mean[0, k, :d, None]) / sd[:, None])
        ranks = special.ndtr(z) if tails is None else special.stdtr(tails, z)
        found = list(_margins(ranks, weights, names, level, auto, pooled=len(typical.sd[0]) == 1))
        if d > 1 and not auto:
            factor = np.eye(d) if typical.independent else typical.factor[0, g, :d, :d] / sd[:, None]
            scores = special.ndtri(ranks.clip(1e-4, 1 - 1e-4))
            found += _correlations(scores, weights, factor @ factor.T, names, level * 2 / (d - 1))
        misfits += [(excess, f"{where} {what}.", remedy) for excess, what, remedy in found if excess > 1]
    if not misfits:
        return Verdict("No class clearly departs from the shape that the model assumes.")
    _, what, remedy = max(misfits)
    return Verdict(f"The classes do not have the shape that the model assumes. {what}", remedy)


def _worth(weights: Floats) -> Floats:
    """How many equal rows these weights are worth, along the last axis."""
    return weights.sum(axis=-1) ** 2 / np.maximum((weights**2).sum(axis=-1), 1e-300)


def _margins(
    ranks: Floats, weights: Floats, names: list[str], level: float, auto: bool, pooled: bool
) -> Iterator[Misfit]:
    """`ranks` `(d, n)` are uniform if the model is right."""
    order = np.argsort(ranks, axis=1)
    ranks, weights = np.take_along_axis(ranks, order, 1), np.take_along_axis(weights, order, 1)
    size, shares = _worth(weights), weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    # Equal values count by the middle of their step, which forgives rounding.
    below, rises = np.cumsum(shares, axis=1), np.diff(ranks, axis=1, prepend=-1, append=2) > 0
    foot = np.maximum.accumulate(np.where(rises[:, :-1], below - shares, 0), axis=1)
    gaps = (rises[:, 1:] * (below > foot) * np.abs((foot + below) / 2 - ranks)).max(axis=1)
    # Kolmogorov's bound, narrowed because the mean, and perhaps the spread, were fitted to these rows.
    chance = (0.75 if pooled else 0.7) * np.sqrt(-np.log(level / 2) / (2 * np.maximum(size, 1)))
    examined = size >= _LEAST_ROWS
    if auto:
        examined &= rises.sum(axis=1) > _FEW_VALUES
    excess = examined * gaps / np.maximum(chance, _LEAST_GAP[auto])
    j = excess.argmax()
    what = f"the model's percentiles of {names[j]} are off by up to {100 * gaps[j]:.0f} points"
    yield (
        excess[j],
        what,
        f"{_UNPOOL[:-1]} for a spread per class. {_RESHAPE}" if pooled and not auto else _RESHAPE,
    )
    # Geary's ratio of mean absolute deviation to standard deviation: 0.80 ± 0.21 / √n for a normal.
    scores = special.ndtri(ranks.clip(1e-15, 1 - 1e-15))
    scores -= np.vecdot(shares, scores)[:, None]
    ratio = np.vecdot(shares, np.abs(scores)) / np.sqrt(np.vecdot(shares, scores**2) + 1e-300)
    chance = -1.15 * special.ndtri(level) * 0.21 / np.sqrt(np.maximum(size, 1))
    excess = (examined & (not auto)) * (np.sqrt(2 / np.pi) - ratio) / np.maximum(chance, _LEAST_TAIL_GAP)
    j = excess.argmax()
    yield (
        excess[j],
        f"{names[j]} has heavier tails than the model",
        "Use `StudentT(...)`, a transform, or `Auto()`.",
    )


def _correlations(
    scores: Floats, weights: Floats, assumed: Floats, names: list[str], level: float
) -> list[Misfit]:
    root, seen = np.sqrt(weights), (weights > 0).astype(float)
    weighted = scores * root
    squares = weighted**2 @ seen.T
    found = weighted @ weighted.T / np.sqrt(np.maximum(squares * squares.T, 1e-300))
    size = np.minimum(seen @ seen.T, _worth(weights)[:, None])
    fisher = np.abs(np.arctanh(found.clip(-0.999, 0.999)) - np.arctanh(assumed.clip(-0.999, 0.999)))
    # The margin is for heavy tails, under which correlations vary more.
    unlikely = (size >= _LEAST_ROWS) & (
        fisher * np.sqrt(np.maximum(size - 3, 0)) > -1.2 * special.ndtri(level / 2)
    )
    excess = np.triu(unlikely * np.abs(found - assumed), 1) / _LEAST_CORRELATION_GAP
    i, j = np.unravel_index(excess.argmax(), excess.shape)
    what = f"{names[i]} and {names[j]} have correlation {found[i, j]:.2f}, where the model has {assumed[i, j]:.2f}"
    return [(excess[i, j], what, _UNPOOL)]


def influence(fitted: FittedModel, training: Dataset) -> Verdict:
    """Rows too far out to be chance, which also hold much of their class's variance in some direction."""
    member = fitted.lead
    wild = [note for note in fitted.notes if names_wild_values(note)]
    rows = np.empty(0, int)
    if member.design.size and member.posterior.typical().tails is None:
        assert member.statistics is not None
        posterior, (leverage, chance) = (
            member.statistics.posterior(member.recipe),
            np.empty((2, len(training))),
        )

        def measure(block: slice) -> None:
            batch = training.batch(block)
            x = member.design.matrix(batch.block)
            x[len(member.design.numeric) :] = np.nan  # a rare level is no outlier
            leverage[block], chance[block] = _leverages(posterior, x, batch.labels)
            leverage[block] *= batch.row_weights

        for_blocks(measure, len(training), rows_per_block(member.design.size))
        rows = np.flatnonzero(
            (chance < FALSE_ALARM / len(training)) & (leverage > _LEAST_LEVERAGE[is_auto(fitted)])
        )
        rows = rows[np.argsort(-leverage[rows])]
    if not len(rows) and not wild:
        return Verdict("No single row sways the fit.")
    if not len(rows):
        return Verdict(wild[0], "They count as missing until they are corrected.", anonymous(wild[0]))
    seen = f"{counted(len(rows), 'influential row')}, far enough out to set much of a class's spread"
    return Verdict(
        " ".join([f"{seen}: {listed(training.rows.index[rows])}.", *wild]),
        "Check for slips and wrong labels; if the rows are real, use `StudentT(...)`.",
        " ".join([f"{seen}.", *map(anonymous, wild)]),
    )


def _leverages(posterior: Conjugate, x: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each row's share of the scatter in its own direction, which is beta-distributed, and the chance of more."""
    residuals = np.ascontiguousarray(x.T - posterior.mean[labels])
    missing, stretch = (
        np.isnan(residuals),
        1 / np.maximum(1 - 1 / np.maximum(posterior.strength[labels], 1), 1e-9),
    )
    groups, sizes = labels % len(posterior.scale), np.maximum((~missing).sum(axis=1), 1)
    if not isinstance(posterior, NormalWishart):
        shares = np.nan_to_num(residuals**2 * stretch / posterior.scale[groups]).clip(max=1)
        chances = special.betaincc(0.5, np.maximum(posterior.dof[groups] - _NOT_FROM_ROWS - 1, 1) / 2, shares)
        return shares.max(axis=1), chances.min(axis=1) * sizes
    scatter, shares = MultivariateT(posterior.mean, posterior.factor), np.empty(len(labels))
    for g, rows in by_class(groups, len(posterior.scale)):
        white, _ = scatter.whiten(
            residuals[rows], g, MissingPattern(missing[rows]) if missing[rows].any() else None
        )
        shares[rows] = np.minimum(np.vecdot(white, white) * stretch[rows, 0], 1)
    return shares, special.betaincc(
        sizes / 2, np.maximum(posterior.spare_dof[groups, 0] - _NOT_FROM_ROWS - sizes, 1) / 2, shares
    )
