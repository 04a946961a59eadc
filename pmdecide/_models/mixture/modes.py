"""The modes of a mixture's posterior: found on a bounded sample, and then refined on all the rows.

A mixture's posterior has many modes, between which no sampler travels. So EM starts from several places,
and the model is the average of the good modes that it finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Self

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary, LabelledBlock
from pmdecide._data.ordering import sorted_sample
from pmdecide._math.arrays import TINY, Floats
from pmdecide._math.completion import largest_change
from pmdecide._math.moments import Moments, rows_by_class
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.mixture.concealing import blurred
from pmdecide._models.mixture.em import Climber
from pmdecide._models.mixture.member_spec import MixtureSpec

# The sample keeps choosing to a few seconds, and has some hundred rows for each of many components.
_SAMPLED_CELLS = 120_000
_LEAST_SAMPLED_ROWS = 3000
_MOST_SAMPLED_ROWS = 12_000

_STANDARD_ERRORS_BEHIND = 3.0  # a mode that is nearer to the best may be behind by chance
_LEAST_WON = 0.5  # of what a mode loses to the best on some rows, it must win back on others
_LARGEST_GAIN = 1.0  # in nats, for one row; a component that is narrow about tied values would win far more
_SAME_LOG_DENSITY = 0.05  # two modes are one if the rows' log densities differ by less, as a root mean square
_EFFORT_ON_ALL_ROWS = Effort(8, 5e-3)  # the sample's answer is near, and passes are slow


def sample_to_climb_on(source: DataSource, summary: DataSummary) -> Dataset:
    """A bounded sample that does not depend on the order of the rows."""
    n_features = max(len(source.schema.features), 1)
    most = int(np.clip(_SAMPLED_CELLS // n_features, _LEAST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    return source.sample(most) if len(source) <= most else sorted_sample(source, summary, most)


def find_modes(spec: MixtureSpec, rows: MixtureRows, start: Partition | None = None) -> tuple[Partition, ...]:
    """The distinct good modes, the best first, with their components in matching order.

    The first start cuts the components of `start`, or else the whole classes. The others come from k-means.
    """
    climber = Climber(rows, len(spec.n_components), spec.prior)
    n_components = climber.affordable(spec.n_components)
    if start is None or (start.n_components > n_components).any():
        start = climber.whole_classes()
    found = [climber.climbed(climber.grown(start, n_components), spec.effort)]
    if n_components.max() > 1:
        found += [climber.from_k_means(n_components, seed, spec.effort) for seed in range(1, spec.n_starts)]
    best, *others = _good_modes(found, climber)
    best = best.largest_first()
    others = [blurred(other, rows, spec.prior, seed) for seed, other in enumerate(others)]
    return (best, *(other.aligned_with(best) for other in others))


def _good_modes(found: list[Partition], climber: Climber) -> list[Partition]:
    """Classes hardly affect each other, so each takes its own best mode, and its own good ones in turn."""
    if len(found) == 1:
        return found
    rows = climber.rows
    log_densities = np.array([rows.log_density(mode.classes, climber.prior.guess(mode)) for mode in found])
    sizes = np.array([mode.n_components for mode in found])
    ranked = [[0] for _ in range(climber.n_classes)]
    for k, own in rows_by_class(rows.labels, climber.n_classes):
        is_full = sizes[:, k] == sizes[:, k].max()
        ranked[k] = _good_among(np.flatnonzero(is_full).tolist(), log_densities[:, own], rows.weights[own])
    n_modes = max(map(len, ranked))
    return [Partition.by_class([found[good[j % len(good)]] for good in ranked]) for j in range(n_modes)]


def _good_among(modes: list[int], log_densities: Floats, weights: Floats) -> list[int]:
    """Those of `modes` that are new and not far behind, best first, by one class's `log_densities` `(M, n)`."""
    shares = weights / (weights.sum() + TINY)
    best, *others = sorted(modes, key=lambda mode: -round(float(log_densities[mode] @ shares), 6))
    good = [best]
    for mode in others:
        distances = np.sqrt((log_densities[good] - log_densities[mode]) ** 2 @ shares)
        if min(distances) > _SAME_LOG_DENSITY and not _is_dominated(
            log_densities[mode] - log_densities[best], shares
        ):
            good.append(mode)
    return good


def _is_dominated(gains: Floats, shares: Floats) -> bool:
    """Whether a mode with these `gains` over the best is clearly worse, and makes up for it on few rows.

    It has then missed a cluster that is plainly there. Where the components only approximate a shape, each
    mode is better somewhere, and their average is better than any.
    """
    bounded = shares * gains.clip(-_LARGEST_GAIN, _LARGEST_GAIN)
    won = bounded[bounded > 0].sum()
    lost = -bounded[bounded < 0].sum()
    return bool(won < _LEAST_WON * lost and lost - won > _STANDARD_ERRORS_BEHIND * np.linalg.norm(bounded))


@dataclass(frozen=True)
class _MomentsByMode:
    moments: tuple[Moments, ...]

    def __add__(self, other: Self) -> Self:
        return type(self)(tuple(map(add, self.moments, other.moments)))


def refined(
    spec: MixtureSpec,
    modes: Sequence[Partition],
    source: DataSource,
    progress_label: str | None,
    keep_their_rows: bool = False,
) -> tuple[Partition, ...]:
    """EM from `modes` on all rows of `source`; and, if they `keep_their_rows`, on their own moments too."""
    earlier = _MomentsByMode(tuple(mode.moments for mode in modes))
    for _ in range(min(spec.effort.iterations, _EFFORT_ON_ALL_ROWS.iterations)):
        total = _one_pass(spec, modes, source, progress_label)
        if keep_their_rows:
            total = earlier + total
        changes = [largest_change(mode.moments, new) for mode, new in zip(modes, total.moments, strict=True)]
        modes = [replace(mode, moments=new) for mode, new in zip(modes, total.moments, strict=True)]
        if max(changes) < max(spec.effort.tolerance, _EFFORT_ON_ALL_ROWS.tolerance):
            break
    return tuple(modes)


def _one_pass(
    spec: MixtureSpec, modes: Sequence[Partition], source: DataSource, progress_label: str | None
) -> _MomentsByMode:
    classes = modes[0].classes
    guesses = [spec.prior.guess(mode) for mode in modes]

    def moments_of(labelled: LabelledBlock) -> _MomentsByMode:
        rows = spec.rows(labelled)
        return _MomentsByMode(tuple(rows.moments(classes, guess) for guess in guesses))

    return source.total(moments_of, progress_label)
