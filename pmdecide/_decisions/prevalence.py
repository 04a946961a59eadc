"""The prevalence that decisions assume: stated, uncertain or estimated; and rows that contradict it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from pmdecide._data.labels import by_class, read_prevalence
from pmdecide._data.levels import positions
from pmdecide._decisions.predictions import Predictions
from pmdecide._decisions.uncertain import DRAWS, is_uncertain, paired, read_uncertain
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.mixing import fitted_shares, reweighted, share_draws
from pmdecide._messages import listed, quoted

_FALSE_ALARMS, _LEAST_ROWS, _LEAST_SHIFT = 1e-4, 20, 0.02
_MOST_CREDITED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class TargetPrevalence:
    """`shares` `(K,)` is None for the trained prevalence; `draws` `(K, C)` is None unless it is uncertain."""

    source: Literal["in training", "stated", "estimated from these rows"] = "in training"
    shares: Floats | None = None
    draws: Floats | None = None

    @classmethod
    def read(cls, predictions: Predictions, prevalence: Any, counts: Any = None) -> Self:
        classes = predictions.classes
        if counts is not None:
            if prevalence is not None:
                raise ValueError("Give `prevalence` or `prevalence_counts`, not both.")
            alpha = 1 + _read_counts(counts, classes)
            return cls("stated", alpha / alpha.sum(), dirichlet_draws(alpha, DRAWS, np.random.default_rng(0)))
        if prevalence is None:
            return cls()
        if isinstance(prevalence, str):
            if prevalence != "estimate":
                raise ValueError(f"prevalence is {quoted(prevalence)}. Give shares by class, or 'estimate'.")
            return cls.estimated(predictions)
        prevalence = _keyed(prevalence)
        if isinstance(prevalence, Mapping) and any(map(is_uncertain, prevalence.values())):
            return cls("stated", *_read_draws(prevalence, classes))
        try:
            return cls("stated", read_prevalence(prevalence, classes))
        except ValueError as error:
            if "sums to" in str(error):
                error.add_note("Counts may be given as they are, in `prevalence_counts=`.")
            raise

    @classmethod
    def estimated(cls, predictions: Predictions) -> Self:
        n_classes, n = len(predictions.classes), len(predictions.index)
        shares, covariance = fitted_shares(predictions.probabilities(np.full(n_classes, 1 / n_classes)))
        size = predictions.shape[0] * predictions.shape[1]
        if size > 1 and n:
            # Other parameters would give other expected counts, and the estimate would follow them.
            rows = some_rows(n, n_classes)
            counts = sum(
                predictions.probability_draws(rows[part], shares, joint=True).sum(axis=1, dtype=float)
                for part in slices(len(rows), rows_per_block(n_classes * size, 2**21, least=4))
            )
            covariance = covariance + covariance @ np.cov(counts * (n / len(rows))) @ covariance
        draws = share_draws(shares, covariance, DRAWS, np.random.default_rng(0))
        return cls("estimated from these rows", shares, draws)


def some_rows(n: int, n_classes: int) -> Ints:
    """All rows, or enough at random to show how a mean over them moves with the parameters."""
    most = min(max(20_000 // n_classes, 200), 2000)
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))


def _read_counts(counts: Any, classes: pd.Index) -> Floats:
    entries = by_class(counts, classes, "prevalence_counts")
    numbers = pd.to_numeric(pd.Series(entries, dtype=object), errors="coerce").to_numpy(float)
    for k in np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0)))[:1]:
        raise ValueError(f"The count of {quoted(classes[k])} is {quoted(entries[k])}. Give zero or more.")
    if 0 < numbers.sum() < 1.02 and numbers.max() < 1:
        raise ValueError("prevalence_counts holds shares. Give the counts, or pass them as `prevalence=`.")
    return numbers


def _keyed(prevalence: Any) -> Any:
    """A table of draws as a mapping by class."""
    if isinstance(prevalence, pd.DataFrame | Mapping):
        return {
            label: own.to_numpy() if isinstance(own, pd.Series) else own for label, own in prevalence.items()
        }
    if isinstance(prevalence, xr.DataArray):
        for dim in {*prevalence.dims} & {*prevalence.indexes} - {"chain", "draw", "sample"}:
            parts = zip(prevalence.indexes[dim], prevalence.transpose(dim, ...), strict=True)
            return {label: part if part.ndim else part.item() for label, part in parts}
    return prevalence


def _read_draws(prevalence: Mapping[Any, Any], classes: pd.Index) -> tuple[Floats, Floats]:
    """Mean and draws. One class may be left out, and takes what remains."""
    found = read_uncertain(
        {f"The prevalence of {quoted(label)}": entry for label, entry in prevalence.items()}
    )
    size = max(len(entry.draws) for entry in found)
    # Each class's mean goes first, so that it is checked and completed along with its draws.
    given = {
        label: np.append(e.mean, paired(e.draws, size)) for label, e in zip(prevalence, found, strict=True)
    }
    absent = np.setdiff1d(np.arange(len(classes)), positions(given, classes))
    if len(absent) == 1:
        given[classes[absent[0]]] = 1 - np.sum(list(given.values()), axis=0)
    shares = np.array(by_class(given, classes, "prevalence"))
    if (negative := shares.min(axis=1) < -1e-9).any():
        raise ValueError(
            f"The prevalence of {listed(classes[negative])} is negative in some draws. Give shares from 0 to 1."
        )
    if np.abs(shares.sum(axis=0) - 1).max() > 0.02:
        raise ValueError(
            f"The prevalence of {listed(classes)} does not sum to 1 in every draw. Leave one class out, and it "
            "takes what remains."
        )
    shares = shares.clip(0) / shares.clip(0).sum(axis=0)
    return shares[:, 0], shares[:, 1:]


class Mix(NamedTuple):
    """Rows' mean class probabilities; their variance as a share of the most possible; the number of rows."""

    mean: Floats
    dispersion: Floats | float
    size: float

    @classmethod
    def of(cls, probabilities: Floats, weights: Floats | None = None) -> "Mix":
        weights = np.ones(probabilities.shape[1]) if weights is None else weights
        mean = probabilities @ weights / weights.sum()
        squares = np.einsum("kn,kn,n->k", probabilities, probabilities, weights) / weights.sum()
        dispersion = (squares - mean**2) / np.maximum(mean * (1 - mean), 1e-12)
        return cls(mean, dispersion, float(weights.sum() ** 2 / (weights @ weights)))

    def differs(self, other: "Mix") -> Any:
        """For each class, by a quasi-binomial likelihood ratio test, and by enough to matter."""
        size = min(self.size, _MOST_CREDITED_ROWS)
        pooled = (size * self.mean + other.size * other.mean) / (size + other.size)
        deviance = sum(
            2 * n * (special.rel_entr(mean, pooled) + special.rel_entr(1 - mean, 1 - pooled))
            for n, mean in ((size, self.mean), (other.size, other.mean))
        )
        limit = special.chdtri(1, _FALSE_ALARMS / len(pooled)) * np.maximum(self.dispersion, other.dispersion)
        return (deviance > limit) & (np.abs(self.mean - other.mean) >= _LEAST_SHIFT)


def contradiction(
    probabilities: Floats, trained: Floats, classes: pd.Index, usual: Callable[[], Mix | None] | None = None
) -> str | None:
    """What to say if rows with these `probabilities` clearly do not have the `trained` prevalence.

    A wrong model's probabilities miss the prevalence on any rows, so the rows must also differ from
    `usual()`, the mix that it sees in its own training rows. That is asked for only in case of doubt.
    """
    n = probabilities.shape[1]
    if n < _LEAST_ROWS or np.abs(probabilities.mean(axis=1) - trained).max() < _LEAST_SHIFT:
        return None
    batch = Mix.of(probabilities)
    suspect = batch.differs(Mix(trained, 0.0, 1e9))
    if not suspect.any():
        return None
    reference = Mix(trained, 1.0, min(n, _MOST_CREDITED_ROWS / 2)) if usual is None else usual()
    if reference is None or not (suspect := suspect & batch.differs(reference)).any():
        return None
    shares = fitted_shares(reweighted(probabilities[:, some_rows(n, len(classes))], 1 / trained[:, None]))[0]
    k = np.flatnonzero(suspect)[np.abs(np.log(shares / trained))[suspect].argmax()]
    return (
        f"These rows contradict the training prevalence: about {shares[k]:.0%} of them look like "
        f"{quoted(classes[k])}, against {trained[k]:.0%} in training. State their prevalence with "
        "`prevalence={class: share}`, or pass `prevalence='estimate'`."
    )
