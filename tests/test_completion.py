"""Rows that hide cells, components or labels, against NUTS, scikit-learn and brute force."""

import numpy as np
import pymc as pm
import pytest
from helpers import covariances, fish, with_gaps
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.mixture import GaussianMixture

import pmdecide as pmd
from pmdecide._math.completion import UNLABELLED, Guess, HeldRows, LatentRows, expectation_maximisation
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.densities import MultivariateT
from pmdecide._math.joint_draws import joint_density
from pmdecide._math.moments import Responsibilities, joint_moments
from pmdecide._math.parameters import Parameters


def test_with_missing_cells_every_row_is_near_nuts():
    complete = fish(seed=2, sizes={"pike": 25, "bream": 12, "carp": 40})
    fit = pmd.fit(with_gaps(complete, 0.25, 2), "kind", pmd.Gaussian("full"), random_seed=2)
    options = {"chains": 2, "cores": 1, "tune": 400, "nuts_sampler": "nutpie", "progressbar": False}
    posterior = pm.sample(10_000, model=fit.model, random_seed=1, **options).posterior
    drawn = Parameters(posterior["mean"].values.reshape(-1, 3, 3), np.linalg.cholesky(covariances(posterior)))
    average = logsumexp(joint_density(drawn)(complete.iloc[:, :3].to_numpy().T), axis=-1)
    expected = softmax(average.T + np.log(fit.prevalence.to_numpy()), axis=1)
    assert np.abs(fit.predict_proba(complete).to_numpy() - expected).max() < 0.05


@pytest.mark.parametrize("nu", [None, 5.0])
def test_a_row_belongs_to_its_classs_components_or_to_any(nu):
    rng = np.random.default_rng(0)
    mean, shares = rng.normal(size=(3, 2)), np.array([0.2, 0.5, 0.3])
    covariance = stats.wishart(5, np.eye(2) / 5).rvs(3, rng)
    x = np.array([[0.1, np.nan, -1.0, 0.4], [0.5, 1.0, np.nan, -0.3]])
    labels, component_classes = np.array([1, UNLABELLED, 1, 0]), np.array([1, 0, 1])
    guess = Guess(MultivariateT(mean, np.linalg.cholesky(covariance)), np.log(shares), nu)
    found = LatentRows(x, labels, np.ones(4), component_classes).responsibilities(guess)
    for row, label, own in zip(x.T, labels, found.T, strict=True):
        seen = ~np.isnan(row)
        margins = [
            (centre[seen], spread[np.ix_(seen, seen)])
            for centre, spread in zip(mean, covariance, strict=True)
        ]
        densities = [stats.multivariate_t(*margin, nu or np.inf).pdf(row[seen]) for margin in margins]
        joint = shares * densities * ((component_classes == label) | (label == UNLABELLED))
        np.testing.assert_allclose(own, joint / joint.sum())


def test_em_on_unlabelled_rows_finds_scikit_learns_mixture():
    x = fish(sizes={"pike": 900, "carp": 600}, separation=2.5).iloc[:, :3].to_numpy()
    expected = GaussianMixture(2, reg_covar=0, tol=1e-9, max_iter=500, random_state=0).fit(x)
    start = joint_moments(x.T, Responsibilities.of_labels(expected.predict(x), None, 2))
    flat = NormalWishart(
        np.zeros((2, 3)), np.full((2, 1), 1e-9), np.tile(1e-9 * np.eye(3), (2, 1, 1)), np.full((2, 1), 2.0)
    )
    nothing = joint_moments(np.empty((3, 0)), Responsibilities.of_labels(np.empty(0, int), None, 2))
    rows = HeldRows(nothing, (LatentRows(x.T, np.full(len(x), UNLABELLED), np.ones(len(x)), np.arange(2)),))
    found = expectation_maximisation(lambda _: flat, start, rows.gather, None, 500, 1e-8).moments
    np.testing.assert_allclose(found.count[:, 0] / len(x), expected.weights_, atol=1e-3)
    np.testing.assert_allclose(found.mean, expected.means_, atol=5e-3)
    np.testing.assert_allclose(found.scatter / found.count[:, :, None], expected.covariances_, atol=2e-2)
