"""Hessians of the PyMC models against finite differences of their gradients."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from helpers import fish, with_gaps
from pymc.pytensorf import rewrite_pregrad
from pymc_helpers import AS_WRITTEN, awkward, relearned

import pmdecide as pmd
from pmdecide._models.gaussian.priors import PooledPrior
from pmdecide._models.sampled.pymc_model import build_for_nuts

STEP = 1e-4


def assert_curvature_is_right(model):
    """Along a random direction, which takes in every entry of the Hessian."""
    rng = np.random.default_rng(0)
    variables = model.value_vars
    start = model.initial_point()
    point = [
        start[variable.name] + 0.2 * rng.normal(size=start[variable.name].shape) for variable in variables
    ]
    direction = [rng.normal(size=np.shape(values)) for values in point]
    gradients = pt.grad(rewrite_pregrad(model.logp()), variables)
    slope = sum((gradient * along).sum() for gradient, along in zip(gradients, direction, strict=True))
    function = pytensor.function(variables, [*gradients, *pt.grad(slope, variables)], mode=AS_WRITTEN)

    def at(step):
        moved = [values + step * along for values, along in zip(point, direction, strict=True)]
        return np.concatenate([np.ravel(result) for result in function(*moved)]).reshape(2, -1)

    differences = (at(STEP)[0] - at(-STEP)[0]) / (2 * STEP)
    np.testing.assert_allclose(at(0)[1], differences, rtol=1e-4, atol=1e-4)


def test_hessian_of_a_shared_covariance_gives_the_posterior_spread():
    fit = pmd.fit(fish(d=2, sizes={"pike": 300, "carp": 200}), "kind", pmd.Gaussian("shared"), random_seed=0)
    model = fit.model
    hessian = model.compile_d2logp([model["mean"]], mode=AS_WRITTEN, negate_output=False)(
        model.initial_point()
    )
    # The means' coordinates are whitened by the exact posterior, given the covariance.
    np.testing.assert_allclose(hessian, -np.eye(4), atol=1e-8)


def test_pooled_heavy_tails_with_missing_cells_in_wild_units():
    fit = pmd.fit(awkward(), "kind", pmd.Gaussian(), draws=5)
    assert_curvature_is_right(relearned(fit, prior=PooledPrior(0.3, 2.5), nu=4.5).model)


def test_model_that_nuts_samples():
    fitted = pmd.fit(with_gaps(fish(d=2), 0.1), "kind", pmd.Gaussian("shared"), draws=5)._fitted
    parts = fitted.model.spec, fitted.model.statistics, fitted.model.prevalence, (), fitted.dataset
    assert_curvature_is_right(build_for_nuts(*parts, {"sd": pm.HalfNormal.dist(5)}, heavy_tailed=True).model)


def test_auto():
    assert_curvature_is_right(pmd.fit(fish(d=2), "kind", draws=5, random_seed=0).model)


def test_own_model_with_a_term_that_is_not_linear_in_the_densities():
    train = with_gaps(fish(d=2), 0.15)
    with pm.Model(coords=pmd.coords(train, "kind")) as model:
        mean = pm.Normal("mean", 10, 3, dims=("class", "feature"))
        chol = pm.Normal("chol", 3 * np.eye(2), dims=("feature", "feature_bis"))
        pmd.class_conditional("x", train, "kind", mean=mean, chol=chol, nu=4.0)
        shares = pmd.class_probabilities(train[:5], mean=mean, chol=chol, nu=4.0, prevalence=[0.2, 0.5, 0.3])
        pm.Potential("penalty", -10 * (shares[:, 0] ** 2).sum())
    assert_curvature_is_right(model)
