"""The check of whether the features lie within each class as the model says.

Each cell is turned into its percentile under the model. If the model is right, those are uniform.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pmdecide._data.dataset import Dataset
from pmdecide._diagnostics.verdict import FALSE_ALARM, Verdict, is_auto
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._math.moments import rows_by_class
from pmdecide._math.parameters import Parameters
from pmdecide._messages import quoted
from pmdecide._models.fitted import FittedModel

_SAMPLE_ROWS = 5000  # more would only find departures too small to matter
_LEAST_ROWS = 15  # of a class, for the tests' approximations to hold
_FEW_VALUES = 10  # no smooth distribution fits so few, and `Auto` is not asked to
_MOST_TIED = 0.25  # nor a column in which one value, such as zero, has this share of the rows

# The least departures that matter.
_LEAST_PERCENTILE_GAP = 0.08
_LEAST_PERCENTILE_GAP_FOR_AUTO = 0.25
_LEAST_GEARY_GAP = 0.07
_LEAST_CORRELATION_GAP = 0.3

# Kolmogorov's bound narrows when the mean, and perhaps the spread, were fitted to these rows (Lilliefors, 1967).
_NARROWING = 0.7
_NARROWING_UNDER_A_SHARED_SPREAD = 0.75
_GEARY_RATIO, _GEARY_SD = np.sqrt(2 / np.pi), 0.21  # of a normal; the latter times the root of the rows
_GEARY_MARGIN = 1.15  # the ratio's distribution is skewed
_CORRELATION_MARGIN = 1.2  # under heavy tails, correlations vary more

_RESHAPE = "Try `transform='power'` or `Auto()`; if the class is really several, try `Mixture()`."
_RESHAPE_FOR_AUTO = "If the class is really several, split it; or bin the column with `pd.qcut`."
_UNPOOL = "Use `Gaussian('full')` or `Auto()`"


class _Misfit(NamedTuple):
    excess: float  # how many times its threshold the departure is
    what: str
    remedy: str


def shape(fitted: FittedModel, dataset: Dataset) -> Verdict:
    """Each feature's distribution, class by class; for a named model also its tails and its correlations."""
    density = fitted.model.density
    columns = fitted.model.numeric_columns
    if not len(columns):
        return Verdict("There are no numeric features to examine.")
    if density is None:
        return Verdict("This model assumes no shape for the classes.")
    shapeless = float(
        fitted.model.member_weights @ [member.density is None for member in fitted.model.members]
    )
    if shapeless > 1 / 2:
        return Verdict(f"Members that assume no shape for the classes have {shapeless:.0%} of the weight.")
    rows = dataset.sample(_SAMPLE_ROWS).labelled_block()
    percentiles = density.percentiles(rows.block, rows.labels)[columns]
    names = [quoted(fitted.schema.numeric[column]) for column in columns]
    level = FALSE_ALARM / (len(fitted.classes) * len(columns))
    misfits = []
    for k, positions in rows_by_class(rows.labels, len(fitted.classes)):
        cells = percentiles[:, positions]
        in_class = _ClassPercentiles(
            np.nan_to_num(cells, nan=0.5), rows.row_weights[positions] * ~np.isnan(cells)
        )
        if is_auto(fitted):
            found = [in_class.rough_misfit(names, level)]
        else:
            has_one_component = np.count_nonzero(fitted.model.component_classes == k) == 1
            found = in_class.misfits(density.outline.parameters, k, names, level, has_one_component)
        misfits += [(misfit, fitted.classes[k]) for misfit in found if misfit.excess > 1]
    if not misfits:
        return Verdict("No class clearly departs from the shape that the model assumes.")
    worst, label = max(misfits, key=lambda pair: pair[0])
    seen = (
        f"The classes do not have the shape that the model assumes. In class {quoted(label)}, {worst.what}."
    )
    return Verdict(seen, worst.remedy)


class _ClassPercentiles:
    """One class's `percentiles` `(d, n)`, with `weights` `(d, n)` that are zero for missing cells."""

    def __init__(self, percentiles: Floats, weights: Floats) -> None:
        self._percentiles = percentiles
        self._weights = weights
        totals = weights.sum(axis=1)
        self._shares = weights / np.maximum(totals, TINY)[:, None]
        self._n_rows = totals**2 / np.maximum((weights**2).sum(axis=1), TINY)  # Kish's effective size
        self._examined: Bools = self._n_rows >= _LEAST_ROWS

    def rough_misfit(self, names: list[str], level: float) -> _Misfit:
        """Of the columns that a smooth distribution could fit: not those with few values, nor mostly one."""
        ties = (
            np.unique(cells[weights > 0], return_counts=True)[1]
            for cells, weights in zip(self._percentiles, self._weights, strict=True)
        )
        is_smooth = np.array(
            [len(counts) >= _FEW_VALUES and counts.max() < _MOST_TIED * counts.sum() for counts in ties]
        )
        thresholds = np.maximum(self._chance_gap(level, shared=True), _LEAST_PERCENTILE_GAP_FOR_AUTO)
        return self._distribution(names, np.where(is_smooth, thresholds, np.inf), _RESHAPE_FOR_AUTO)

    def misfits(
        self, typical: Parameters, k: int, names: list[str], level: float, is_elliptical: bool
    ) -> list[_Misfit]:
        """Only if the class `is_elliptical` do its normal scores have the correlations of `typical`."""
        thresholds = np.maximum(self._chance_gap(level, typical.shared), _LEAST_PERCENTILE_GAP)
        remedy = f"{_UNPOOL} for a spread per class. {_RESHAPE}" if typical.shared else _RESHAPE
        misfits = [self._distribution(names, thresholds, remedy), self._tails(names, level)]
        d = len(names)
        if d > 1 and is_elliptical:
            group = 0 if typical.shared else k
            factor = (
                np.eye(d) if typical.independent else typical.factor[0, group] / typical.sd[0, group, :, None]
            )
            misfits.append(self._correlations(factor[:d] @ factor[:d].T, names, level * 2 / (d - 1)))
        return misfits

    def _chance_gap(self, level: float, shared: bool) -> Floats:
        narrowing = _NARROWING_UNDER_A_SHARED_SPREAD if shared else _NARROWING
        return narrowing * np.sqrt(-np.log(level / 2) / (2 * np.maximum(self._n_rows, 1)))

    def _distribution(self, names: list[str], thresholds: Floats, remedy: str) -> _Misfit:
        """Kolmogorov's distance. Equal values count by the middle of their step, which forgives rounding."""
        order = np.argsort(self._percentiles, axis=1)
        percentiles = np.take_along_axis(self._percentiles, order, axis=1)
        shares = np.take_along_axis(self._shares, order, axis=1)
        step_top = np.cumsum(shares, axis=1)
        rises = np.diff(percentiles, axis=1, prepend=-1, append=2) > 0
        step_foot = np.maximum.accumulate(np.where(rises[:, :-1], step_top - shares, 0), axis=1)
        ends_a_step = rises[:, 1:] & (step_top > step_foot)
        gaps = (ends_a_step * np.abs((step_foot + step_top) / 2 - percentiles)).max(axis=1)
        excess = self._examined * gaps / thresholds
        j = excess.argmax()
        what = f"the model's percentiles of {names[j]} are off by up to {100 * gaps[j]:.0f} points"
        return _Misfit(excess[j], what, remedy)

    def _tails(self, names: list[str], level: float) -> _Misfit:
        """Geary's (1935) ratio of the mean absolute deviation to the standard deviation."""
        scores = special.ndtri(self._percentiles.clip(1e-15, 1 - 1e-15))
        scores -= np.vecdot(self._shares, scores)[:, None]
        ratios = np.vecdot(self._shares, np.abs(scores)) / np.sqrt(np.vecdot(self._shares, scores**2) + TINY)
        chance = -_GEARY_MARGIN * special.ndtri(level) * _GEARY_SD / np.sqrt(np.maximum(self._n_rows, 1))
        excess = self._examined * (_GEARY_RATIO - ratios) / np.maximum(chance, _LEAST_GEARY_GAP)
        j = excess.argmax()
        remedy = "Use `StudentT(...)`, a transform, or `Auto()`."
        return _Misfit(excess[j], f"{names[j]} has heavier tails than the model", remedy)

    def _correlations(self, assumed: Floats, names: list[str], level: float) -> _Misfit:
        """Of the normal scores of each pair of features, by Fisher's z."""
        scores = special.ndtri(self._percentiles.clip(1e-4, 1 - 1e-4)) * np.sqrt(self._weights)
        observed = (self._weights > 0).astype(float)
        squares = scores**2 @ observed.T
        correlations = scores @ scores.T / np.sqrt(np.maximum(squares * squares.T, TINY))
        n_pairs = np.minimum(observed @ observed.T, self._n_rows[:, None])
        distances = np.abs(
            np.arctanh(correlations.clip(-0.999, 0.999)) - np.arctanh(assumed.clip(-0.999, 0.999))
        )
        z = distances * np.sqrt(np.maximum(n_pairs - 3, 0))
        unlikely = (n_pairs >= _LEAST_ROWS) & (z > -_CORRELATION_MARGIN * special.ndtri(level / 2))
        excess = np.triu(unlikely * np.abs(correlations - assumed), 1) / _LEAST_CORRELATION_GAP
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        what = (
            f"{names[i]} and {names[j]} have correlation {correlations[i, j]:.2f}, where the model has "
            f"{assumed[i, j]:.2f}"
        )
        return _Misfit(excess[i, j], what, f"{_UNPOOL}.")
