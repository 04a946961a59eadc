"""For how long the Gibbs sampler runs from a mixture's modes, and whether that was long enough."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np
import xarray as xr

from pmdecide._math.blocks import progress
from pmdecide._math.noise import Noise
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._math.reassignments import Reassignments, draw_components, gibbs_partitions
from pmdecide._models.convergence import GIBBS_LIMITS, convergence_troubles
from pmdecide._models.mixture.prior import ComponentPrior
from pmdecide._models.sampling import Sampling

_CHAINS = 4  # at least, over all modes
_USUAL_DRAWS = 4000  # a fit with more draws than this gets longer chains too
# Work is counted in multiplications. The budget of all chains together is about a second.
_WORK = 2e9
_CALL_OVERHEAD = 2e5  # of each class in a sweep
_ROW_OVERHEAD = 12  # in features
_LEAST_SWEEPS = 40  # for each chain; fewer would understate the doubt
_MOST_SWEEPS = 250
_WARM_UP_SHARE = 0.2  # the chains start at a mode, so they need little
_KEPT_NUMBERS = 2**19  # of all chains together, 4 MB
_LEAST_KEPT = 8  # sweeps of each chain; so many in all fix the spread of the moves to about an eighth
_MOST_KEPT = 64
_EXAMINED_DRAWS = 64  # of each chain; with fewer, R-hat would pass its limit by chance


def _chains_per_mode(n_modes: int) -> int:
    return ceil(_CHAINS / n_modes)


@dataclass(frozen=True, eq=False)
class GibbsSampler:
    """Chains on these `rows` from each of their `modes`. Their seeds are part of the method."""

    prior: ComponentPrior
    modes: Sequence[Partition]
    rows: MixtureRows
    sampling: Sampling

    @property
    def is_needed(self) -> bool:
        """Whether the rows hide anything."""
        has_gaps = self.rows.correlated and bool(np.isnan(self.rows.x).any())
        return has_gaps or bool(self.modes[0].n_components.max() > 1)

    def run(self) -> tuple[Reassignments, ...]:
        """The moves about each mode."""
        n_each = _chains_per_mode(len(self.modes))
        n_chains = n_each * len(self.modes)
        sweeps = self._sweeps(n_chains)
        room = _KEPT_NUMBERS // (n_chains * self.prior.posterior(self.modes[0]).scale.size)
        n_kept = int(np.clip(room, _LEAST_KEPT, min(_MOST_KEPT, sweeps)))
        moves = []
        label = self.sampling.progress_label("Sampling")
        for number, mode in enumerate(progress(self.modes, len(self.modes), label)):
            prior = self.prior.resolve(mode)
            kept = []
            for chain in range(n_each):
                endless = gibbs_partitions(prior, mode, self.rows, Noise(number, chain))
                after_warm_up = islice(endless, int(_WARM_UP_SHARE * sweeps), None, sweeps // n_kept)
                kept += [partition.aligned_with(mode) for partition in islice(after_warm_up, n_kept)]
            moves.append(Reassignments.of(kept, mode, prior, Noise(number, n_each)))
        return tuple(moves)

    def _sweeps(self, n_chains: int) -> int:
        """For each chain."""
        n_components = self.modes[0].n_components
        width = len(self.rows.x) + _ROW_OVERHEAD
        per_pair = width**2 if self.rows.correlated else width * _ROW_OVERHEAD
        n_pairs = (n_components[self.rows.labels] + 1).sum()
        work = n_pairs * per_pair + (len(n_components) + 2) * _CALL_OVERHEAD
        lengthening = max(1.0, self.sampling.size / _USUAL_DRAWS)
        return int(lengthening * np.clip(_WORK / (n_chains * work), _LEAST_SWEEPS, _MOST_SWEEPS))


def gibbs_troubles(
    prior: ComponentPrior, modes: Sequence[Partition], moves: Sequence[Reassignments]
) -> tuple[str, ...]:
    """Signs that the chains have not mixed, in what no labelling of the components can change.

    That is each class's mean and standard deviation, measured from the chain's own mode. Where components
    only piece a shape together, the chains wander along it and never agree on the pieces. The draws hold
    what they differ by.
    """
    n_each = _chains_per_mode(len(modes))
    n_draws = n_each * _EXAMINED_DRAWS
    by_mode = []
    for number, (mode, own_moves) in enumerate(zip(modes, moves, strict=True)):
        in_order = np.arange(n_draws) * len(own_moves) // n_draws
        draws = draw_components(prior.posterior(mode), mode, own_moves, in_order, Noise(number))
        by_mode.append([moment - moment.mean(axis=0) for moment in draws.of_classes(mode.classes)])
    shape = len(modes) * n_each, _EXAMINED_DRAWS, -1
    means, sds = zip(*by_mode, strict=True)
    dims = ("chain", "draw", "entry")
    variables = {"mean": (dims, np.reshape(means, shape)), "sd": (dims, np.reshape(sds, shape))}
    return convergence_troubles(xr.Dataset(variables), limits=GIBBS_LIMITS)
