"""How many draws a fit has, and the random streams that its seed fixes."""

from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral

import numpy as np

from pmdecide._limits import MOST_DRAWN_PARAMETERS, refuse_too_many_draws
from pmdecide._math.noise import Noise
from pmdecide._messages import quoted

type Seed = int | np.random.Generator | np.random.RandomState | None


class Stream(IntEnum):
    """Each use of randomness has a stream of its own, so no result depends on what was asked for first."""

    PARAMETERS = 0
    PREVALENCE = 1
    LEVELS = 2
    WEIGHTS = 3
    BOOTSTRAP = 4
    CALIBRATION = 5
    SINGLE_LEVELS = 6
    COEFFICIENTS = 7


@dataclass(frozen=True)
class Sampling:
    chains: int = 1
    draws: int = 1
    seed: int = 0
    progressbar: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.chains, self.draws

    @property
    def size(self) -> int:
        """S, the number of draws in all chains together."""
        return self.chains * self.draws

    def refuse_too_many(self, n_parameters: int, n_features: int, n_classes: int) -> None:
        """Refuse joint draws, of so many numbers each, that would not fit in memory."""
        most_draws = max(1, MOST_DRAWN_PARAMETERS // max(self.chains * n_parameters, 1))
        what = f"{self.size:,} draws for {n_features:,} features and {n_classes:,} classes"
        remedy = f"Fit with `draws={most_draws}` or fewer, or with fewer features or levels."
        refuse_too_many_draws(self.size * n_parameters, MOST_DRAWN_PARAMETERS, what, remedy)

    def rng(self, stream: Stream, *branch: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *branch])

    def noise(self) -> Noise:
        """For the parameters. It is the same for every member of an ensemble."""
        return Noise(self.seed, Stream.PARAMETERS)

    def progress_label(self, text: str) -> str | None:
        """For a progress bar, if they are wanted."""
        return text if self.progressbar else None


def read_sampling(chains: int, draws: int, random_seed: Seed, progressbar: bool) -> Sampling:
    for name, value in (("chains", chains), ("draws", draws)):
        if not isinstance(value, Integral) or int(value) < 1:
            raise ValueError(f"`{name}` must be a whole number of at least 1, not {quoted(value)}.")
    if isinstance(random_seed, int | np.integer):
        seed = int(random_seed)
    else:
        seed = int(np.random.default_rng(random_seed).integers(2**32))
    if seed < 0:
        raise ValueError(f"`random_seed` must not be negative, but it is {seed}.")
    return Sampling(int(chains), int(draws), seed, bool(progressbar))
