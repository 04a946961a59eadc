"""Simulation-based calibration: parameters drawn from the prior rank uniformly among the draws."""

import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, covariances
from scipy import special, stats

import pmdecide as pmd

CLASSES = pd.CategoricalDtype(["z", "a", "m"])
MEAN, STRENGTH, DOF, COUNTS = np.array([1.0, -2.0]), 2.0, 6.5, np.array([6.0, 3.0, 9.0])
SCALE = np.array([[4.0, 2.0], [2.0, 9.0]])
PRIOR = pmd.ConjugatePrior(
    mean=MEAN,
    mean_strength=STRENGTH,
    scale=SCALE,
    dof=DOF,
    class_counts=dict(zip("zam", COUNTS, strict=True)),
)
DRAWS, SIMULATIONS = 199, 250


def covariances_from_prior(structure, rng):
    if structure == "spherical":
        return np.tile(
            np.eye(2) * stats.invgamma(DOF / 2, scale=np.trace(SCALE) / 4).rvs(random_state=rng), (3, 1, 1)
        )
    if structure == "diagonal":
        return stats.invgamma(DOF / 2, scale=np.diag(SCALE) / 2).rvs((3, 2), rng)[:, :, None] * np.eye(2)
    drawn = stats.invwishart(DOF, SCALE).rvs(3, rng)
    return drawn if structure == "full" else drawn[[0, 0, 0]]


def simulate(structure, rng, missing):
    covariance, prevalence = covariances_from_prior(structure, rng), rng.dirichlet(COUNTS)
    mean = np.array([rng.multivariate_normal(MEAN, one / STRENGTH) for one in covariance])
    y = rng.choice(3, 24, p=prevalence)
    x = mean[y] + np.matvec(np.linalg.cholesky(covariance)[y], rng.normal(size=(24, 2)))
    x[rng.random(x.shape) < missing] = np.nan
    labels = pd.Categorical.from_codes(y, dtype=CLASSES)
    fit = pmd.fit(x, labels, pmd.Gaussian(structure, prior=PRIOR), draws=DRAWS, chains=1, random_seed=rng)
    posterior, point = fit.idata.posterior, np.array([1.5, -1.0])
    density = [stats.multivariate_normal(m, c).logpdf(point) for m, c in zip(mean, covariance, strict=True)]
    truths = [mean[1, 0], mean[2, 1], covariance[0, 1, 1], np.linalg.det(covariance[1]), prevalence[0]]
    truths.append(special.softmax(density + np.log(prevalence))[2])
    drawn_mean, drawn = posterior["mean"].values[0], covariances(posterior)
    draws = [drawn_mean[:, 1, 0], drawn_mean[:, 2, 1], drawn[:, 0, 1, 1], np.linalg.det(drawn[:, 1])]
    draws += [posterior["prevalence"].values[0, :, 0], fit.probability_draws(point[None]).values[0, :, 0, 2]]
    return (np.array(draws) < np.array(truths)[:, None]).sum(axis=1)


@pytest.mark.filterwarnings("ignore:Outliers in the training rows")
@pytest.mark.parametrize(
    ("structure", "missing"), [*((s, 0) for s in STRUCTURES), ("diagonal", 0.3), ("full", 0.3)]
)
def test_ranks_are_uniform_and_intervals_cover(structure, missing, monkeypatch):
    monkeypatch.setattr("pmdecide._models.gaussian.gibbs._USUAL_DRAWS", 60)  # so many fits must be quick
    rng = np.random.default_rng(STRUCTURES.index(structure))
    count = SIMULATIONS // 2 if missing else SIMULATIONS
    ranks = np.array([simulate(structure, rng, missing) for _ in range(count)])
    for column in ranks.T:
        assert stats.chisquare(np.bincount(column // 20, minlength=10)).pvalue > 0.01 / 36
    covered = np.mean((ranks[:, -1] >= 11) & (ranks[:, -1] < 189))
    assert abs(covered - 0.89) < 3.3 * np.sqrt(0.89 * 0.11 / count)
