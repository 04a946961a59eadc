"""The search for good Gaussian candidates, over a lattice of designs, tails, pooling and shrinkage."""

from collections.abc import Callable
from typing import NamedTuple

from pmdecide._limits import (
    MOST_COVARIANCE_NUMBERS,
    MOST_SEARCHED_NUMBERS,
)
from pmdecide._math.blocks import in_parallel, progress
from pmdecide._math.calibration import CalibratedScore, Calibration
from pmdecide._models.auto.candidate import Finishing
from pmdecide._models.design import Design
from pmdecide._models.gaussian.conjugate import ConjugateModel
from pmdecide._models.gaussian.leave_one_out import LeaveOneOutScorer
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.pattern_calibration import PatternTrial
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.gaussian.statistics import Effort
from pmdecide._models.gaussian.validation import ValidationSample
from pmdecide._models.ladders import beside
from pmdecide._models.pattern_calibration import is_complete

_POOLINGS = (0.0, 0.02, 0.1, 0.3, 1.0)  # from a covariance for each class to one for all
_SHRINKAGES = (0.03, 0.3, 2.0, 8.0, 30.0, 150.0, 1000.0)  # in rows; the last all but removes correlations
_INDEPENDENT_SHRINKAGES = (3.0, 30.0)  # for independent features with variances by class
_NU = 6.0  # heavy enough to discount outliers, and light enough to have a fourth moment

# Pairs of a pooling and a shrinkage: four near the lattice's corners, and one at its middle.
_STARTS = ((1.0, 0.3), (1.0, 150.0), (0.02, 0.3), (0.1, 8.0), (0.02, 150.0))
_COMPLETING_PRIOR = (0.3, 2.0)  # a middling prior, under which missing cells are filled for all candidates
_PROMISING = 8.0  # a candidate further behind the best log score has no neighbour worth trying
_MOST_STEPS = 20  # which keeps the candidates to about a hundred
_COPIES_WITH_FOLDS = 3  # times the memory, where groups or missing cells have each fold fitted by itself
_WORK_WORTH_THREADS = 2e6  # on smaller tables, threads would only wait for Python
# EM starts from the search's answer. Where that came from a large sample, two passes over all rows leave
# far less error than the sampling of rows does.
_EFFORT = Effort(20, 1e-2)
_EFFORT_AFTER_A_SAMPLE = Effort(2, 1e-2)


class _Family(NamedTuple):
    """The candidates that differ only in their priors, and so share a scorer."""

    design: int
    heavy_tailed: bool


class _Point(NamedTuple):
    family: _Family
    pooling: float
    shrinkage: float


class GaussianCandidate(NamedTuple):
    spec: MemberSpec
    scorer: LeaveOneOutScorer
    result: CalibratedScore

    def member(self, finishing: Finishing) -> ConjugateModel:
        model = ConjugateModel.fit(
            self.spec,
            finishing.source,
            finishing.summary,
            finishing.sampling,
            finishing.prevalence,
            self.result.calibration.times(finishing.factor),
            self.scorer.statistics.completed,
            _EFFORT if finishing.validation.is_whole else _EFFORT_AFTER_A_SAMPLE,
        )
        return PatternTrial(finishing.patterns, self.spec, self.scorer).applied_to(model)


def uninformative_candidate(validation: ValidationSample, design: Design) -> GaussianCandidate:
    """The features say nothing: their likelihood has the inverse temperature zero."""
    spec = MemberSpec("diagonal", design, PooledPrior(0.0, _INDEPENDENT_SHRINKAGES[0]))
    scorer = validation.scorer(spec)
    result = validation.score(spec, scorer)._replace(calibration=Calibration(0.0))
    return GaussianCandidate(spec, scorer, result)


class Search:
    """Best-first search: the neighbours of the most promising candidate are scored next."""

    def __init__(self, validation: ValidationSample, designs: list[Design]) -> None:
        self._validation = validation
        self._designs = designs
        self._scorers: dict[_Family, LeaveOneOutScorer] = {}
        self._scored: dict[_Point, GaussianCandidate] = {}

    def run(self, progress_label: str | None) -> list[GaussianCandidate]:
        """All the candidates that were scored."""
        dataset = self._validation.dataset
        n_numbers = len(dataset.classes) * self._designs[-1].size ** 2
        has_folds = dataset.groups is not None or not is_complete(self._validation.rows.block)
        n_searched = n_numbers * (_COPIES_WITH_FOLDS if has_folds else 1)
        if 0 < n_searched <= MOST_SEARCHED_NUMBERS:
            self._start()
            self._climb(progress_label)
        elif 0 < n_searched <= MOST_COVARIANCE_NUMBERS:
            self._try_shared()
        return [*self._scored.values(), *self._with_independent_features()]

    def _start(self) -> None:
        """A few priors for each design; then heavy tails, under the best of those."""
        normal = [_Family(j, False) for j, design in enumerate(self._designs) if design.size]
        self._add_scorers([_Point(family, *_COMPLETING_PRIOR) for family in normal])
        self._score([_Point(family, *start) for family in normal for start in _STARTS])
        heavy = []
        for family in normal:
            if len(self._designs[family.design].numeric):
                best = self._best([point for point in self._scored if point.family == family])
                heavy.append(best._replace(family=_Family(family.design, True)))
        self._add_scorers(heavy)
        self._score(heavy)

    def _try_shared(self) -> None:
        """Where there is room for one family only: the plain design, with one covariance for all classes."""
        points = [_Point(_Family(0, False), 1.0, rows) for rows in _SHRINKAGES]
        self._add_scorers([_Point(_Family(0, False), 1.0, _COMPLETING_PRIOR[1])])
        for point in points:  # one at a time, since each takes several matrices
            self._score([point])

    def _climb(self, progress_label: str | None) -> None:
        expanded: set[_Point] = set()
        for _ in progress(range(_MOST_STEPS), _MOST_STEPS, progress_label):
            scores = {point: candidate.result.score for point, candidate in self._scored.items()}
            least = max(scores.values()) - _PROMISING
            waiting = [point for point, score in scores.items() if point not in expanded and score > least]
            if not waiting:
                return
            point = self._best(waiting)
            expanded.add(point)
            self._score(self._neighbours(point), near=point)

    def _with_independent_features(self) -> list[GaussianCandidate]:
        candidates = []
        for design in self._designs:
            if len(design.indicators):  # independent indicators would only be a worse model of a factor
                continue
            specs = [
                MemberSpec("diagonal", design, PooledPrior(0.0, rows)) for rows in _INDEPENDENT_SHRINKAGES
            ]
            scorer = self._validation.scorer(specs[0])
            candidates += [
                GaussianCandidate(spec, scorer, self._validation.score(spec, scorer)) for spec in specs
            ]
        return candidates

    def _spec(self, point: _Point) -> MemberSpec:
        prior = PooledPrior(point.pooling, point.shrinkage)
        nu = _NU if point.family.heavy_tailed else None
        return MemberSpec(
            "shared" if point.pooling == 1 else "full", self._designs[point.family.design], prior, nu
        )

    def _allowed(self, point: _Point) -> _Point:
        needs_sharing = self._designs[point.family.design].needs_shared_covariance
        return point._replace(pooling=1.0) if needs_sharing else point

    def _neighbours(self, point: _Point) -> list[_Point]:
        neighbours = [point._replace(pooling=pooling) for pooling in beside(point.pooling, _POOLINGS)]
        neighbours += [point._replace(shrinkage=rows) for rows in beside(point.shrinkage, _SHRINKAGES)]
        return neighbours + [point._replace(family=family) for family in self._scorers]

    def _best(self, points: list[_Point]) -> _Point:
        """Scores are rounded, so that the first of equals wins on every machine."""
        return max(points, key=lambda point: round(self._scored[point].result.score, 3))

    def _add_scorers(self, points: list[_Point]) -> None:
        """Each point's prior fills in the hidden values for its whole family."""

        def scorer(point: _Point) -> LeaveOneOutScorer:
            with_normal_tails = self._scorers.get(_Family(point.family.design, False))
            return self._validation.scorer(self._spec(point), like=with_normal_tails)

        for point, made in zip(points, self._for_each(scorer, points), strict=True):
            self._scorers[point.family] = made

    def _score(self, points: list[_Point], near: _Point | None = None) -> None:
        """Those that are new. Their calibration starts from that of a point `near` them."""
        start = 1.0 if near is None else self._scored[near].result.calibration.inverse_temperature

        def candidate(point: _Point) -> GaussianCandidate:
            spec = self._spec(point)
            scorer = self._scorers[point.family]
            return GaussianCandidate(spec, scorer, self._validation.score(spec, scorer, start))

        new_points = [
            point for point in dict.fromkeys(map(self._allowed, points)) if point not in self._scored
        ]
        for point, scored in zip(new_points, self._for_each(candidate, new_points), strict=True):
            self._scored[point] = scored

    def _for_each[T](self, work: Callable[[_Point], T], points: list[_Point]) -> list[T]:
        dataset = self._validation.dataset
        d = self._designs[-1].size
        scoring = d * (1 + d / 100) * len(self._validation.scored) * len(dataset.classes)
        learning = 4 * d * len(dataset)
        return list(
            in_parallel(work, points) if scoring + learning > _WORK_WORTH_THREADS else map(work, points)
        )
