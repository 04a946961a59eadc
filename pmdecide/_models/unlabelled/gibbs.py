"""Gibbs sampling of the unlabelled rows' classes with the parameters (Diebolt and Robert, 1994)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import add
from typing import NamedTuple

import numpy as np

from pmdecide._limits import MOST_DRAWN_PARAMETERS, refuse_too_many_draws
from pmdecide._math.arrays import TINY, Bools, Floats
from pmdecide._math.blocks import progress
from pmdecide._math.completion import COMPONENT_COUNT, Guess
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters
from pmdecide._models.sampling import Sampling
from pmdecide._models.unlabelled.em import Evidence, Totals, expectation_under

CHAINS = 4
_USUAL_DRAWS = 4000  # a fit with more draws than this gets longer chains too
# These count the sweeps of one chain.
_LEAST_SWEEPS = 50  # with fewer, chains would seem to disagree by chance
_PILOT_SWEEPS = 100  # which show how slowly a chain moves
_INDEPENDENT_SWEEPS = 60  # to aim for in the slowest direction
_MOST_KEPT = 250  # enough to find the ends of an 89% interval to within 2% of its width
_SWEEPS_FOR_EACH_OF_WARM_UP = 5
_MOST_KEPT_NUMBERS = 2**20  # 8 MB, in all chains
# Work is counted in multiplications, of which about 4e9 take a second.
_WORK_OF_A_CHAIN = 4e9
_WORK_OF_A_TEMPERED_CHAIN = 1e8  # it serves one member among several
_SWEEP_OVERHEAD = 1e6
_CLASS_OVERHEAD = 100  # for each row and class


class Draw(NamedTuple):
    """`parameters`, the shares of the `levels` `(..., K, L)`, and the unlabelled rows' `mix` `(..., K)`."""

    parameters: Parameters
    levels: Floats
    mix: Floats


class Sampled(NamedTuple):
    """Some `draws`, chain after chain; the mean of their `totals`; and the unlabelled rows' `weight` in those."""

    draws: Draw
    totals: Totals
    weight: float


def sample(evidence: Evidence, mode: Totals, power: float, trusted: bool, sampling: Sampling) -> Sampled:
    """Chains that start at the `mode`. Their seeds are part of the method, so no probability depends on the fit's."""
    responsibilities = evidence.expectation(mode).responsibilities
    learns = evidence.unlabelled.are_enough(responsibilities)
    most_kept = _most_kept(evidence)
    chains = [_sweeps(evidence, mode, power, learns, Noise(chain)) for chain in range(CHAINS)]
    lengthening = max(1.0, sampling.size / _USUAL_DRAWS)
    budget = _WORK_OF_A_CHAIN if trusted else _WORK_OF_A_TEMPERED_CHAIN
    affordable = max(budget / _work_of_a_sweep(evidence, power), _LEAST_SWEEPS)
    pilot = islice(chains[0], int(min(_PILOT_SWEEPS, affordable)))
    slowness = _autocorrelation_time(
        np.array([np.append(draw.parameters.mean, draw.mix) for draw, _ in pilot])
    )
    wanted = max(_INDEPENDENT_SWEEPS * slowness, most_kept)
    n_sweeps = int(lengthening * min(wanted, affordable))
    n_kept = min(n_sweeps, most_kept)
    thinning = n_sweeps // n_kept

    draws = []
    sums = []
    for chain in progress(chains, CHAINS, sampling.progress_label("Sampling")):
        warm_up = n_sweeps // _SWEEPS_FOR_EACH_OF_WARM_UP
        total = None
        for draw, totals in islice(chain, warm_up, warm_up + n_kept * thinning, thinning):
            draws.append(draw)
            total = totals if total is None else _together(total, totals)
        assert total is not None
        sums.append(total)
    weight = power * float(responsibilities[learns].sum())
    return Sampled(_stacked(draws), _scaled(reduce(_together, sums), 1 / len(draws)), weight)


def _sweeps(
    evidence: Evidence, totals: Totals, power: float, learns: Bools, noise: Noise
) -> Iterator[tuple[Draw, Totals]]:
    """One endless chain.

    Under a power below one, each sweep takes a new random share of the rows. Giving all rows that weight
    would average most of the doubt about their classes away, where this errs toward too much of it.
    """
    rng = noise.rng
    rows = evidence.unlabelled
    while True:
        parameters = evidence.posterior(totals.moments).sample(1, noise)
        levels = rows.within_factors(rng.standard_gamma(totals.levels) + TINY)
        mix = rng.dirichlet(totals.mix + COMPONENT_COUNT)
        if power < 1:
            rows = evidence.unlabelled.take(np.flatnonzero(rng.random(len(evidence.unlabelled)) < power))
        guess = Guess(parameters.density(), np.log(mix), None)
        classes = _drawn_classes(expectation_under(guess, levels, rows).responsibilities, rng)
        totals = evidence.totals(rows, classes, learns, guess, rng)
        yield Draw(parameters, levels, mix), totals


def _drawn_classes(responsibilities: Floats, rng: np.random.Generator) -> Floats:
    """A one in each column `(K, n)`, by inverting the distribution function."""
    thresholds = rng.random(responsibilities.shape[1])
    drawn = (np.cumsum(responsibilities[:-1], axis=0) < thresholds).sum(axis=0)
    return (drawn == np.arange(len(responsibilities))[:, None]).astype(float)


def _work_of_a_sweep(evidence: Evidence, power: float) -> float:
    rows = evidence.unlabelled
    d = len(rows.x)
    n_matrices = rows.n_classes if evidence.spec.covariance_type == "full" else 1
    for_matrices = (n_matrices + 1) * d**2 if evidence.spec.correlated else 0
    for_a_row = rows.n_classes * (_CLASS_OVERHEAD + d + len(rows.codes)) + for_matrices
    n_held = 0 if evidence.held is None else len(evidence.held.blocks[0].labels)
    return _SWEEP_OVERHEAD + (power * len(rows) + n_held) * for_a_row + d * for_matrices


def _most_kept(evidence: Evidence) -> int:
    """Of one chain's draws."""
    n_numbers = CHAINS * (
        evidence.spec.n_parameters(evidence.unlabelled.n_classes) + evidence.labelled_totals.levels.size
    )
    refuse_too_many_draws(
        _LEAST_SWEEPS * n_numbers,
        MOST_DRAWN_PARAMETERS,
        "The draws of this model with `unlabelled` rows",
        "Use fewer features or levels, or a simpler covariance.",
    )
    return int(np.clip(_MOST_KEPT_NUMBERS // max(n_numbers, 1), _LEAST_SWEEPS, _MOST_KEPT))


def _autocorrelation_time(chain: Floats) -> float:
    """In sweeps, of the slowest column of `chain` `(sweeps, columns)`, taken as autoregressive."""
    steps = (np.diff(chain, axis=0) ** 2).mean(axis=0)
    return float((4 * chain.var(axis=0) / (steps + TINY)).max())


def _together(left: Totals, right: Totals) -> Totals:
    return Totals(*map(add, left, right))


def _scaled(totals: Totals, factor: float) -> Totals:
    moments = totals.moments
    moments = replace(
        moments, count=factor * moments.count, mass=factor * moments.mass, scatter=factor * moments.scatter
    )
    return Totals(moments, factor * totals.levels, factor * totals.mix)


def _stacked(draws: list[Draw]) -> Draw:
    mean = np.concatenate([draw.parameters.mean for draw in draws])
    factor = np.concatenate([draw.parameters.factor for draw in draws])
    levels = np.array([draw.levels for draw in draws])
    return Draw(Parameters(mean, factor), levels, np.array([draw.mix for draw in draws]))
