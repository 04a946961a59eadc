"""The default model: its designs, and the average of the candidates that score well."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pmdecide._data.dataset import DataSource, DataSummary
from pmdecide._math.arrays import Floats
from pmdecide._math.averaging import average
from pmdecide._math.blocks import blas_threads
from pmdecide._math.transforms import NormalScores, Transform
from pmdecide._models.design import Design
from pmdecide._models.learning import learn
from pmdecide._models.member import Member, MemberSpec
from pmdecide._models.priors import PooledPrior
from pmdecide._models.recipes import informative_design, refuse_too_wide, transformed
from pmdecide._models.sampling import Sampling
from pmdecide._models.search import Candidate, Search
from pmdecide._models.trial import Trial

INDEPENDENT_SHRINKS = (3.0, 30.0)
MOST_INDICATORS = 150
HEAD_START = 100.0


def _prior_weights(candidates: list[Candidate], plain: Design, trial: Trial) -> Floats:
    """Equal, but for a head start for a plain Gaussian that no transform or heavier tail improves on.

    Labels say little about how right the densities are, and intervals cover only if they are right.
    """
    if len(plain.factors):  # the densities of text as factors and as indicators cannot be compared
        return np.ones(len(candidates))
    density = np.full(len(candidates), -np.inf)
    gains = {id(plain): 0.0}
    for j, (recipe, _, result) in enumerate(candidates):
        design = recipe.design
        if id(design) not in gains and isinstance(design.transform, Transform):
            gains[id(design)] = design.transform.log_gain(trial.untransformed(plain), trial.weights)
        density[j] = result.density + gains.get(id(design), -np.inf)
    gaussian = [
        candidate.recipe.design is plain and candidate.recipe.tails is None for candidate in candidates
    ]
    return 1 + HEAD_START * softmax(density) * gaussian


def _designs(trial: Trial, plain: Design) -> list[Design]:
    """Numbers raw, as powers or as normal scores; text as independent factors or as indicators among the numbers."""
    powered = transformed(plain, "power", trial)
    designs = [plain] if powered.transform is None else [plain, powered]
    if len(plain.numeric):
        designs.append(
            replace(plain, transform=NormalScores.fit(trial.untransformed(plain), trial.batch.row_weights))
        )
    indicators: list[tuple[int, int]] = []
    counts = {column: trial.census.level_counts[column].sum(axis=0) for column in plain.factors.tolist()}
    for column in sorted(counts, key=lambda column: np.count_nonzero(counts[column])):
        # The commonest level is the one without an indicator.
        levels = np.sort(np.argsort(-counts[column], kind="stable")[1 : np.count_nonzero(counts[column])])
        if len(indicators) + len(levels) <= MOST_INDICATORS:
            indicators += [(column, level) for level in levels.tolist()]
    if not indicators:
        return designs
    pairs = np.array(sorted(indicators))
    apart = np.setdiff1d(plain.factors, pairs[:, 0])
    return designs + [replace(design, factors=apart, indicators=pairs) for design in designs]


def _independent_candidates(trial: Trial, design: Design) -> list[Candidate]:
    recipes = [MemberSpec("diagonal", design, PooledPrior(0.0, shrink)) for shrink in INDEPENDENT_SHRINKS]
    setting = trial.setting(recipes[0])
    return [Candidate(recipe, setting, trial.score(recipe, setting)) for recipe in recipes]


def auto_members(
    source: DataSource, census: DataSummary, sampling: Sampling
) -> tuple[tuple[Member, ...], Floats]:
    plain = informative_design(source, census)
    refuse_too_wide(source, plain)
    trial = Trial.on(source, census)
    with blas_threads.borrowed():
        designs = _designs(trial, plain)
        search = Search(trial, designs)
        if designs[-1].size:
            search.run(sampling.label("Fitting"))
        if not len(plain.factors):
            search.follow_density()
        candidates = list(search.scored.values())
        for design in designs:
            candidates += [] if len(design.indicators) else _independent_candidates(trial, design)
        scores = np.array([candidate.score for candidate in candidates])
        probabilities = np.array([candidate.result.probabilities for candidate in candidates])
        chosen, weights, stretches = average(
            scores,
            _prior_weights(candidates, plain, trial),
            probabilities,
            trial.log_prevalence,
            trial.batch.labels,
            trial.weights,
        )
        members = (
            _member(candidates[j], factor, source, trial, sampling)
            for j, factor in zip(chosen, stretches, strict=True)
        )
        return tuple(members), weights


def _member(
    candidate: Candidate, stretch: float, source: DataSource, trial: Trial, sampling: Sampling
) -> Member:
    recipe = replace(
        candidate.recipe,
        temper=float(stretch * candidate.result.temper),
        temper_sd=candidate.result.temper_sd,
    )
    start = candidate.setting.statistics.completed
    # From a large sample's answer, two passes leave far less error than the sampling of rows does.
    iterations = 20 if len(trial.learned) == trial.census.n_rows else 2
    return learn(recipe, source, trial.census, sampling, start=start, iterations=iterations, tolerance=1e-2)
