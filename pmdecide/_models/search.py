"""The search for good candidates, over a lattice of designs, tails, pooling and shrinkage."""

from collections.abc import Callable
from typing import NamedTuple

from pmdecide._math.blocks import in_parallel, progress
from pmdecide._math.calibration import Calibrated
from pmdecide._models.design import Design
from pmdecide._models.member import MemberSpec
from pmdecide._models.priors import PooledPrior
from pmdecide._models.trial import Setting, Trial

BORROWS = (0.0, 0.02, 0.1, 0.3, 1.0)
SHRINKS = (0.03, 0.3, 2.0, 8.0, 30.0, 150.0, 1000.0)
TAILS = 6.0
_CELLS_WORTH_THREADS = 2e6
_SEEDS = [(4, 1), (4, 5), (1, 1), (2, 3), (1, 5)]
_PROMISING, _STEPS = 8.0, 20  # how far behind the best log score a candidate may be; how many are explored


class _Point(NamedTuple):
    """A candidate, by its places among the designs, `BORROWS` and `SHRINKS`."""

    design: int
    heavy: bool
    borrow: int
    shrink: int


class Candidate(NamedTuple):
    recipe: MemberSpec
    setting: Setting
    result: Calibrated

    @property
    def score(self) -> float:
        return self.result.score


class Search:
    """Best first over the lattice: the neighbours of promising candidates are scored next."""

    def __init__(self, trial: Trial, designs: list[Design]) -> None:
        self._trial, self._designs = trial, designs
        self._settings: dict[tuple[int, bool], Setting] = {}
        self.scored: dict[_Point, Candidate] = {}

    def _each[T](self, work: Callable[[_Point], T], points: list[_Point]) -> list[T]:
        """On small tables, threads would only wait for Python."""
        trial, d = self._trial, self._designs[-1].size
        cells = d * (len(trial.scored) * len(trial.learned.classes) * (1 + d / 100) + 4 * len(trial.learned))
        return list(in_parallel(work, points) if cells > _CELLS_WORTH_THREADS else map(work, points))

    def _recipe(self, point: _Point) -> MemberSpec:
        borrow, tails = BORROWS[point.borrow], TAILS if point.heavy else None
        prior = PooledPrior(borrow, SHRINKS[point.shrink])
        return MemberSpec("shared" if borrow == 1 else "full", self._designs[point.design], prior, tails)

    def _prepare(self, points: list[_Point]) -> None:
        """Each point's prior fills in the hidden values for all candidates of its design and tails."""

        def setting(point: _Point) -> Setting:
            return self._trial.setting(self._recipe(point), self._settings.get((point.design, False)))

        self._settings |= zip([point[:2] for point in points], self._each(setting, points), strict=True)

    def _score(self, points: list[_Point], start: float = 1.0) -> None:
        def candidate(point: _Point) -> Candidate:
            recipe, setting = self._recipe(point), self._settings[point[:2]]
            return Candidate(recipe, setting, self._trial.score(recipe, setting, start))

        points = [point for point in dict.fromkeys(points) if point not in self.scored]
        self.scored |= zip(points, self._each(candidate, points), strict=True)

    def _best(self, points: list[_Point]) -> _Point:
        return max(points, key=lambda point: round(self.scored[point].score, 3))

    def _neighbours(self, point: _Point) -> list[_Point]:
        near = [
            point._replace(borrow=b) for b in (point.borrow - 1, point.borrow + 1) if 0 <= b < len(BORROWS)
        ]
        near += [
            point._replace(shrink=s) for s in (point.shrink - 1, point.shrink + 1) if 0 <= s < len(SHRINKS)
        ]
        return near + [point._replace(design=design, heavy=heavy) for design, heavy in self._settings]

    def run(self, label: str | None) -> None:
        designs = [j for j, design in enumerate(self._designs) if design.size]
        self._prepare([_Point(j, False, 3, 2) for j in designs])
        self._score([_Point(j, False, *seed) for j in designs for seed in _SEEDS])
        leaders = [self._best([point for point in self.scored if point.design == j]) for j in designs]
        heavy = [point._replace(heavy=True) for point in leaders if len(self._designs[point.design].numeric)]
        self._prepare(heavy)
        self._score(heavy)
        expanded: set[_Point] = set()
        for _ in progress(range(_STEPS), _STEPS, label):
            least = max(candidate.score for candidate in self.scored.values()) - _PROMISING
            waiting = [
                p for p, candidate in self.scored.items() if p not in expanded and candidate.score > least
            ]
            if not waiting:
                break
            expanded.add(point := self._best(waiting))
            self._score(self._neighbours(point), self.scored[point].result.temper)

    def follow_density(self) -> None:
        """Climb to the plain Gaussian that explains the features best, and score its rivals."""
        plain = [point for point in self.scored if point[:2] == (0, False)]
        visited = set()
        while plain and (point := max(plain, key=lambda p: self.scored[p].result.density)) not in visited:
            visited.add(point)
            near = [other for other in self._neighbours(point) if other[:2] == (0, False)]
            self._score(near, self.scored[point].result.temper)
            plain += near
        if plain:
            self._score([other for other in self._neighbours(point) if other.design <= 1])
