"""When and for how long the Gibbs sampler runs, for correlated features with missing training cells."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._math.blocks import in_parallel, progress
from pmdecide._math.completion import HeldRows, LatentRows, gibbs_sweeps
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.decoys import with_decoys
from pmdecide._math.imputations import Imputations
from pmdecide._math.moments import Moments
from pmdecide._math.noise import Noise
from pmdecide._models.convergence import GIBBS_LIMITS, convergence_troubles
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import Statistics
from pmdecide._models.sampling import Sampling

_CHAINS = 4
_DECOY_STREAM = 1
_USUAL_DRAWS = 1000  # for each chain; a fit with more draws than this gets longer chains too
_EFFECTIVE_DRAWS = 1000  # to aim for in the parameters
_SIMULATION_ERROR = 0.015  # to aim for in the worst row's probability
_LEAST_INDEPENDENT_SWEEPS = 12  # for each chain, to pass for converged
_LEAST_SWEEPS = 25  # for each chain; fewer would misstate the doubt that the missing cells cause
_LEAST_WARM_UP, _WARM_UP_SHARE = 5, 0.1  # the chains start at EM's answer, so they need little
# Work is counted in multiplications. A call from Python costs as much as this many.
_CALL_OVERHEAD = 3e5
_ROW_OVERHEAD = 16  # in features


@dataclass(frozen=True)
class _Budget:
    """For one chain's `work`, and for the numbers kept from all chains: as a rule, and at the very most."""

    work: float
    most_work: float
    numbers: int
    most_numbers: int


_ALONE = _Budget(work=4e9, most_work=np.inf, numbers=2**21, most_numbers=2**24)  # about a second, and 16 MB
_AS_A_MEMBER = _Budget(work=5e7, most_work=1e9, numbers=2**16, most_numbers=2**18)  # up to eight share them

# In simulations, the worst row's probability varies between completions by about the first of these times
# `_missing_information`, and that of EM's predictive is off by up to the second.
_SPREAD_PER_INFORMATION = 9.0
_BIAS_PER_INFORMATION = 3.0
_NEGLIGIBLE_BIAS = 0.04  # too little to be worth slower predictions


@dataclass(frozen=True, eq=False)
class GibbsSampler:
    """Chains that are yet to run. Their seeds are part of the method, so no probability depends on the fit's.

    Completions that differ in only a few rows would give those away, so then each one `needs_decoys`.
    """

    prior: NormalWishart
    start: Moments
    rows: HeldRows
    nu: float | None
    sweeps: int
    threaded: bool
    progress_label: str | None
    needs_decoys: bool = False

    @classmethod
    def plan(
        cls, spec: MemberSpec, statistics: Statistics, rows: HeldRows, sampling: Sampling
    ) -> Self | None:
        """None if no cell is missing, or if even the shortest chains would be past the budget.

        A member's chains are short, so it does without them too where they could not mix.
        """
        if not statistics.missing_counts.any():
            return None
        prior = spec.before_own_rows(statistics.data_scale, statistics.completed)
        assert isinstance(prior, NormalWishart)
        n_classes, d = prior.mean.shape
        n_rows = sum(len(block.labels) for block in rows.blocks)
        overhead = (n_classes + 2) * _CALL_OVERHEAD
        work = overhead + n_rows * (d + _ROW_OVERHEAD) ** 2 + n_classes * d**3
        numbers = _CHAINS * prior.scale.size
        budget = _AS_A_MEMBER if isinstance(spec.prior, PooledPrior) else _ALONE
        if _LEAST_SWEEPS * work > budget.most_work or _LEAST_SWEEPS * numbers > budget.most_numbers:
            return None
        lengthening = max(1.0, sampling.size / (_CHAINS * _USUAL_DRAWS))
        sweeps = lengthening * min(
            budget.work / work, budget.numbers / numbers, _sweeps_needed(spec, statistics)
        )
        sweeps = int(np.clip(sweeps, _LEAST_SWEEPS, budget.most_numbers / numbers))
        if budget is _AS_A_MEMBER and sweeps < _LEAST_INDEPENDENT_SWEEPS * _autocorrelation_time(statistics):
            return None
        threaded = work > 10 * n_classes * _CALL_OVERHEAD  # or else threads would only wait for Python
        return cls(
            prior, statistics.completed, rows, spec.nu, sweeps, threaded, sampling.progress_label("Sampling")
        )

    @cached_property
    def imputations(self) -> Imputations:
        rows = HeldRows(self.rows.complete, (LatentRows.in_fixed_order(self.rows.blocks),))
        warm_up = max(_LEAST_WARM_UP, int(_WARM_UP_SHARE * self.sweeps))
        length = warm_up + self.sweeps

        def run(chain: int) -> list[NormalWishart]:
            sweeps = islice(gibbs_sweeps(self.prior, self.start, rows.gather, self.nu, Noise(chain)), length)
            label = None if chain % 2 else self.progress_label  # two threads would overwrite one bar
            posteriors = list(progress(sweeps, length, label))[warm_up:]
            return with_decoys(posteriors, Noise(chain, _DECOY_STREAM)) if self.needs_decoys else posteriors

        chains = in_parallel(run, range(_CHAINS)) if self.threaded else map(run, range(_CHAINS))
        return Imputations.of([posterior for chain in chains for posterior in chain])


def _missing_share(statistics: Statistics) -> float:
    """The greatest share of a feature's cells that a class lacks."""
    return float((statistics.missing_counts / (statistics.completed.count + 1)).max())


def _autocorrelation_time(statistics: Statistics) -> float:
    """In sweeps. From one to the next, the correlation is about the share of cells that is missing."""
    correlation = _missing_share(statistics)
    return (1 + correlation) / (1 - correlation)


def _sweeps_needed(spec: MemberSpec, statistics: Statistics) -> float:
    """For each chain."""
    posterior = statistics.posterior(spec)
    assert isinstance(posterior, NormalWishart)
    for_draws = _EFFECTIVE_DRAWS * _missing_share(statistics)
    spread = _SPREAD_PER_INFORMATION * _missing_information(statistics, posterior)
    completions = max(for_draws, (spread / _SIMULATION_ERROR) ** 2)
    return min(completions * _autocorrelation_time(statistics) / _CHAINS, _USUAL_DRAWS)


def missing_cells_matter(
    statistics: Statistics, posterior: NormalWishart, inverse_temperature: float
) -> bool:
    """Whether the predictive must be the Gibbs sampler's own, as that of EM would be too far from it."""
    bias = inverse_temperature * _BIAS_PER_INFORMATION * _missing_information(statistics, posterior)
    return bias > _NEGLIGIBLE_BIAS


def _missing_information(statistics: Statistics, posterior: NormalWishart) -> float:
    """The variance between completions of a new row's log density, per feature, in the worst class.

    A parameter that n cells would inform, of which m are missing, varies by 1 / (n − m) − 1 / n. Each
    feature has d such parameters: its mean, and its regressions on the others.
    """
    d = posterior.mean.shape[1]
    missing = statistics.missing_counts

    def added_variance(n_cells: Floats, n_missing: Floats) -> Floats:
        return (1 / np.maximum(n_cells - n_missing, 1.0) - 1 / np.maximum(n_cells, 1.0)).sum(axis=1)

    of_means = added_variance(statistics.completed.count, missing)
    rows_in_covariance = posterior.spare_dof + posterior.pooled(statistics.lost) - 2
    of_regressions = added_variance(rows_in_covariance, posterior.pooled(missing))
    return float((of_means + (d - 1) * of_regressions).max() / d)


def gibbs_troubles(imputations: Imputations) -> tuple[str, ...]:
    """Signs that the chains have not mixed, in each feature's mean and standard deviation."""
    n_draws = _CHAINS * max(_USUAL_DRAWS, len(imputations) // _CHAINS)
    margins = imputations.sample_margins(n_draws, Noise(0))
    variables = {
        name: (("chain", "draw", f"{name}_entry"), values.reshape(_CHAINS, n_draws // _CHAINS, -1))
        for name, values in (("mean", margins.mean), ("sd", margins.sd))
    }
    return convergence_troubles(xr.Dataset(variables), limits=GIBBS_LIMITS)
