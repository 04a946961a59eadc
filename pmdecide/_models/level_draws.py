"""The log likelihood of rows' levels under each draw, in bounded memory however many levels there are."""

import weakref

import numpy as np

from pmdecide._math.arrays import TINY, Floats, Ints, Precision
from pmdecide._math.categorical import add_level_scores, log_level_table
from pmdecide._models.base import Draws
from pmdecide._models.sampling import Stream

# Of all the tables that are drawn whole. Sums over rows are worth more, as only whole tables suit them exactly.
_MOST_NUMBERS = 4_000_000
_MOST_NUMBERS_FOR_SUMS = 32_000_000

# Levels that were drawn singly are kept for later rows, up to these bounds. Others are drawn again.
_MOST_KEPT_SHARES = 20_000  # of one level in one class
_MOST_KEPT_NUMBERS = 80_000_000  # 320 MB, in single precision


class LevelDraws:
    """Small factors are drawn whole. Of a large one, only the levels that rows hold are drawn.

    Each such level comes from its exact marginal, by a random stream of its own, so a row's draws do not
    depend on the other rows. That leaves out only the slight tie between levels, whose shares sum to one.
    """

    def __init__(self, draws: Draws) -> None:
        self._draws = weakref.proxy(draws)  # which holds this; a cycle would keep large arrays alive
        self._tables: dict[tuple[int, Precision], Floats] = {}
        self._kept: dict[tuple[int, int], Floats] = {}

        n_draws = draws.sampling.size
        sizes = n_draws * np.array([levels.mean.size for levels in draws.model.levels], int)
        smallest_first = np.argsort(sizes, kind="stable")
        self._size_with_smaller = np.empty_like(sizes)
        self._size_with_smaller[smallest_first] = np.cumsum(sizes[smallest_first])
        self._most_kept = min(_MOST_KEPT_SHARES, _MOST_KEPT_NUMBERS // n_draws) // len(draws.model.classes)

    def add_to(self, scores: Floats, codes: Ints, joint: bool, precision: Precision) -> Floats:
        """Add the log likelihood of the factors' `codes` to `scores` `(K, n, S)`, in place, and return them."""
        is_whole = self._size_with_smaller <= (_MOST_NUMBERS_FOR_SUMS if joint else _MOST_NUMBERS)
        for factor, column in enumerate(codes):
            if is_whole[factor]:
                add_level_scores(scores, [self._log_table(factor, precision)], [column])
                continue
            for level in np.unique(column[column >= 0]).tolist():
                scores[:, column == level] += self._log_share(factor, level)[:, None]
        return scores

    def _log_table(self, factor: int, precision: Precision) -> Floats:
        if (factor, precision) not in self._tables:
            table = log_level_table(self._draws.levels(factor))
            self._tables[factor, precision] = table.astype(precision, copy=False)
        return self._tables[factor, precision]

    def _log_share(self, factor: int, level: int) -> Floats:
        """log P(level | class), `(K, S)`."""
        if (factor, level) in self._kept:
            return self._kept[factor, level]
        model = self._draws.model
        sampling = self._draws.sampling
        rng = sampling.rng(Stream.SINGLE_LEVELS, model.design.factors[factor], level)
        shares = model.levels[factor].sample_one(level, sampling.size, rng)
        log_share = np.log(np.maximum(shares, TINY)).astype(np.float32)
        if len(self._kept) < self._most_kept:
            self._kept[factor, level] = log_share
        return log_share
