"""The prevalence that decisions assume: as in training, stated, uncertain or estimated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from pmdecide._data.frames import as_pandas
from pmdecide._data.labels import in_class_order, read_prevalence
from pmdecide._data.levels import positions
from pmdecide._decisions.constants import (
    DRAW_BLOCK_CELLS,
    LEAST_DRAW_BLOCK_ROWS,
    MOST_SUM_ERROR,
    ROUNDING,
    SEED,
)
from pmdecide._decisions.predictions import Predictions, count_draws
from pmdecide._decisions.uncertain import DRAW_DIMS, DRAWS, is_uncertain, read_uncertain, resized_draws
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.bayes_rule import dirichlet_draws
from pmdecide._math.blocks import rows_per_block, slices
from pmdecide._math.mixing import fitted_shares, share_draws
from pmdecide._messages import listed, quoted
from pmdecide._types import ByLabel, Label, StatedPrevalence

# Added to each class's count: the flat Dirichlet prior, which leaves no class impossible.
_PRIOR_COUNT = 1

# A sample of rows holds about this many probabilities in each draw, which bounds the work of drawing.
_SAMPLE_CELLS = 20_000

# With fewer rows than this, the sample's own noise would hide how a mean moves with the parameters.
_LEAST_SAMPLE_ROWS = 200

# More rows than this hardly change the width of an interval.
_MOST_SAMPLE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class TargetPrevalence:
    """P(class) in the population that is decided on.

    Attributes:
        source: Where it comes from, in words that follow "as".
        shares: The prevalence `(K,)`, or its mean. None stands for the one that the model was trained with.
        draws: Draws `(K, S)` of it; None unless it is uncertain.
    """

    source: Literal["in training", "stated", "estimated from these rows"] = "in training"
    shares: Floats | None = None
    draws: Floats | None = None

    @classmethod
    def read(
        cls,
        predictions: Predictions,
        prevalence: StatedPrevalence | None,
        counts: ByLabel[float] | None = None,
    ) -> Self:
        """Read the user's `prevalence` and `prevalence_counts`, of which at most one may be given."""
        if counts is not None:
            if prevalence is not None:
                raise ValueError("Give `prevalence` or `prevalence_counts`, not both.")
            return cls._from_counts(counts, predictions.classes)
        if prevalence is None:
            return cls()
        if isinstance(prevalence, str):
            if prevalence != "estimate":
                raise ValueError(f"prevalence is {quoted(prevalence)}. Give shares by class, or 'estimate'.")
            return cls.estimated(predictions)
        return cls._from_shares(_keyed_by_class(as_pandas(prevalence)), predictions.classes)

    @classmethod
    def estimated(
        cls, predictions: Predictions, labels: Ints | None = None, counts: Floats | None = None
    ) -> Self:
        """Infer the prevalence from the rows themselves, which count once each or as `counts` `(n,)` say.

        The rows are a mixture of the classes, whose weights are the unknown. The likelihood is that of
        Saerens, Latinne and Decaestecker (2002). The draws also carry the uncertainty of the model.

        `labels` `(n,)` are the classes that are known, and negative elsewhere. Which rows have one may depend on
        their features (Rubin, 1976).
        """
        n_classes = len(predictions.classes)
        # Under equal shares, each row's probabilities are proportional to its likelihoods.
        equal_shares = np.full(n_classes, 1 / n_classes)
        likelihoods = predictions.probabilities(equal_shares)
        in_doubt = np.ones(len(predictions.index)) if counts is None else counts
        if labels is not None:
            likelihoods = np.where(labels >= 0, labels == np.arange(n_classes)[:, None], likelihoods)
            in_doubt = in_doubt * (labels < 0)
        shares, log_covariance = fitted_shares(likelihoods, counts)
        if count_draws(predictions) > 1 and len(predictions.index):
            # Other parameters would give other expected counts, and the estimate would follow them.
            count_covariance = _covariance_of_expected_counts(predictions, shares, in_doubt)
            log_covariance = log_covariance + log_covariance @ count_covariance @ log_covariance
        draws = share_draws(shares, log_covariance, DRAWS, np.random.default_rng(SEED))
        return cls("estimated from these rows", shares, draws)

    @classmethod
    def _from_counts(cls, counts: ByLabel[float], classes: pd.Index) -> Self:
        """The Dirichlet posterior, given how many of each class a sample held."""
        concentration = _PRIOR_COUNT + _read_counts(counts, classes)
        draws = dirichlet_draws(concentration, DRAWS, np.random.default_rng(SEED))
        return cls("stated", concentration / concentration.sum(), draws)

    @classmethod
    def _from_shares(cls, prevalence: StatedPrevalence, classes: pd.Index) -> Self:
        """Shares by class, each of which is a number, draws or a PyMC distribution."""
        if isinstance(prevalence, Mapping) and any(is_uncertain(share) for share in prevalence.values()):
            shares, draws = _read_uncertain_shares(prevalence, classes)
            return cls("stated", shares, draws)
        for_counts = "Counts may be given as they are, in `prevalence_counts=` of `decide`."
        return cls("stated", read_prevalence(prevalence, classes, for_counts=for_counts))


def sample_size(n_classes: int) -> int:
    """Enough rows to show how a mean over rows moves with the parameters."""
    return min(max(_SAMPLE_CELLS // n_classes, _LEAST_SAMPLE_ROWS), _MOST_SAMPLE_ROWS)


def some_rows(n_rows: int, most: int) -> Ints:
    """The positions of all rows, or of `most` of them at random. They are the same each time."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(SEED).choice(n_rows, most, replace=False))


def _covariance_of_expected_counts(predictions: Predictions, shares: Floats, weights: Floats) -> Floats:
    """How each class's expected total of the rows' `weights` `(n,)` varies over the model's draws, `(K, K)`."""
    n_classes = len(predictions.classes)
    n_rows = len(predictions.index)
    n_draws = count_draws(predictions)
    sample = some_rows(n_rows, sample_size(n_classes))
    block_size = rows_per_block(n_classes * n_draws, DRAW_BLOCK_CELLS, least=LEAST_DRAW_BLOCK_ROWS)
    counts = np.zeros((n_classes, n_draws))
    for block in slices(len(sample), block_size):
        rows = sample[block]
        counts += weights[rows] @ predictions.probability_draws(rows, shares, joint=True)
    return np.cov(counts * (n_rows / len(sample)))


def _read_counts(counts: ByLabel[float], classes: pd.Index) -> Floats:
    """The user's `prevalence_counts` `(K,)`, in the order of `classes`."""
    entries = in_class_order(counts, classes, "prevalence_counts")
    numbers = pd.to_numeric(pd.Series(entries, dtype=object), errors="coerce").to_numpy(float)
    for label, entry, number in zip(classes, entries, numbers, strict=True):
        if not np.isfinite(number) or number < 0:
            raise ValueError(f"The count of {quoted(label)} is {quoted(entry)}. Give zero or more.")
    look_like_shares = 0 < numbers.sum() < 1 + MOST_SUM_ERROR and numbers.max() < 1
    if look_like_shares:
        raise ValueError("prevalence_counts holds shares. Give the counts, or pass them as `prevalence=`.")
    return numbers


def _keyed_by_class(prevalence: StatedPrevalence) -> StatedPrevalence:
    """A DataFrame or a DataArray as a mapping by class, and Series of draws as arrays. All else is kept."""
    if isinstance(prevalence, pd.DataFrame | Mapping):
        return {
            label: share.to_numpy() if isinstance(share, pd.Series) else share
            for label, share in prevalence.items()
        }
    if not isinstance(prevalence, xr.DataArray):
        return prevalence
    labelled_dims = [dim for dim in prevalence.dims if dim in prevalence.indexes and dim not in DRAW_DIMS]
    if not labelled_dims:
        return prevalence
    class_dim = labelled_dims[0]
    labels = prevalence.indexes[class_dim]
    shares = [share if share.ndim else share.item() for share in prevalence.transpose(class_dim, ...)]
    return dict(zip(labels, shares, strict=True))


def _read_uncertain_shares(prevalence: Mapping[Label, object], classes: pd.Index) -> tuple[Floats, Floats]:
    """The mean `(K,)` and the draws `(K, S)`. One class may be left out, and takes what remains."""
    by_name = {f"The prevalence of {quoted(label)}": share for label, share in prevalence.items()}
    entries = read_uncertain(by_name)
    n_draws = max(len(entry.draws) for entry in entries)

    # Each class's mean goes before its draws, so that it is completed and checked along with them.
    given = {}
    for label, entry in zip(prevalence, entries, strict=True):
        given[label] = np.append(entry.mean, resized_draws(entry.draws, n_draws))
    absent = np.setdiff1d(np.arange(len(classes)), positions(given, classes))
    if len(absent) == 1:
        given[classes[absent[0]]] = 1 - np.sum(list(given.values()), axis=0)

    shares = np.array(in_class_order(given, classes, "prevalence"))
    _check_draws_are_shares(shares, classes)
    shares = shares.clip(0)
    shares /= shares.sum(axis=0)
    return shares[:, 0], shares[:, 1:]


def _check_draws_are_shares(draws: Floats, classes: pd.Index) -> None:
    """Refuse `draws` `(K, S)` that are negative, or that do not sum to one."""
    is_negative = draws.min(axis=1) < -ROUNDING
    if is_negative.any():
        raise ValueError(
            f"The prevalence of {listed(classes[is_negative])} is negative in some draws. Give shares from 0 "
            "to 1."
        )
    if np.abs(draws.sum(axis=0) - 1).max() > MOST_SUM_ERROR:
        raise ValueError(
            f"The prevalence of {listed(classes)} does not sum to 1 in every draw. Leave one class out, and it "
            "takes what remains."
        )
