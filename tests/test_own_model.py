"""The building blocks for a model of the user's own. Exact draws stand in for a sampler's."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import COSTS, fish, with_gaps
from pymc_helpers import REWRITTEN
from scipy import stats

import pmdecide as pmd

MATRICES = ("class", "feature", "feature_bis")
SHUFFLED = {
    "class": ["pike", "bream", "carp"],
    "feature": ["x2", "x0", "x1"],
    "feature_bis": ["x2", "x0", "x1"],
}


def own_model(train):
    with pm.Model(coords=SHUFFLED) as model:
        parameters = {
            "mean": pm.Flat("mean", dims=("feature", "class")),
            "covariance": pm.Flat("covariance", dims=MATRICES),
            "prevalence": pm.Flat("prevalence", dims="class"),
        }
        pmd.class_conditional("x", train, "kind", **parameters)
    return model, parameters


def as_sampled(exact):
    posterior = exact.idata.posterior.to_dataset().sel(SHUFFLED)
    return xr.DataTree.from_dict(
        {"posterior": posterior.assign(mean=posterior["mean"].transpose(..., "class"))}
    )


def test_draws_become_a_fit_matched_by_label():
    train, new = fish(sizes={"pike": 40, "bream": 30, "carp": 50}), with_gaps(fish().head(30), 0.2)
    exact = pmd.fit(train, "kind", pmd.Gaussian(), random_seed=0)
    model, _ = own_model(train)
    fit = pmd.from_pymc(as_sampled(exact), model)
    assert fit.model is model
    pd.testing.assert_frame_equal(fit.predict_proba(new), exact.predict_proba(new), atol=0.02)
    xr.testing.assert_allclose(fit.probability_draws(new), exact.probability_draws(new), atol=1e-8)
    np.testing.assert_allclose(fit.loo().elpd_i, exact.loo().elpd_i, atol=0.03, rtol=0.05)


@pytest.mark.parametrize("nu", [None, 4.0])
def test_copy_of_a_model_gives_the_same_fit(nu):
    train = fish()
    exact = pmd.fit(train, "kind", pmd.Gaussian("diagonal"), draws=250, random_seed=0)
    with pm.Model(coords=pmd.coords(train, "kind")) as model:
        parameters = {
            "mean": pm.Normal("mean", dims=MATRICES[:2]),
            "sd": pm.HalfNormal("sd", dims=MATRICES[:2]),
            "prevalence": pm.Dirichlet("prevalence", np.ones(3), dims="class"),
        }
        pmd.class_conditional("x", train, "kind", nu=nu, **parameters)
    original, copied = (pmd.from_pymc(exact.idata, own) for own in (model, model.copy()))
    xr.testing.assert_allclose(copied.probability_draws(train[:5]), original.probability_draws(train[:5]))


def test_rows_on_which_importance_sampling_fails_are_not_flattered():
    train = fish(d=20, sizes={"pike": 12, "carp": 40})
    exact = pmd.fit(train, "kind", pmd.Gaussian(), draws=250, random_seed=0)
    with pm.Model(coords=pmd.coords(train, "kind")):
        mean, covariance = pm.Flat("mean", dims=MATRICES[:2]), pm.Flat("covariance", dims=MATRICES)
        pmd.class_conditional("x", train, "kind", mean=mean, covariance=covariance)
        loo = pmd.from_pymc(exact.idata).loo()
    assert loo.warning and loo.elpd == pytest.approx(exact.loo().elpd, rel=0.1)


def test_probabilities_and_risk_as_expressions():
    train, new = fish(), with_gaps(fish(1).head(8), 0.3)
    exact = pmd.fit(train, "kind", pmd.Gaussian(), draws=1, chains=1, random_seed=0)
    model, parameters = own_model(train)
    prevalence = {"carp": 0.1, "pike": 0.7, "bream": 0.2}
    with model:
        risk = pmd.risk(pmd.class_probabilities(new, **parameters | {"prevalence": prevalence}), COSTS)
    point = {name: values.values[0, 0] for name, values in as_sampled(exact).posterior.items()}
    found = risk.eval({model[name]: point[name] for name in ("mean", "covariance")}, mode=REWRITTEN)
    expected = exact.probability_draws(new, prevalence).values[0, 0] @ pd.DataFrame(COSTS).loc[exact.classes]
    np.testing.assert_allclose(found, expected)


@pytest.fixture(scope="module")
def sites():
    train = fish(d=2).assign(site=np.resize(["west", "east"], 73))
    with pm.Model(coords=pmd.coords(train, "kind", by="site") | {"site": ["west", "new", "east"]}) as model:
        mean = pm.Normal("mean", 10, 2, dims=("site", "class", "feature"))
        pmd.class_conditional("x", train, "kind", by="site", mean=mean, sd=pm.HalfNormal("sd", dims="class"))
    rng = np.random.default_rng(0)
    draws = {
        "mean": (
            ("chain", "draw", "site", "class", "feature"),
            rng.normal(10, 1, (3, 3, 2)) + rng.normal(0, 1e-3, (2, 300, 3, 3, 2)),
        ),
        "sd": (("chain", "draw", "class"), rng.normal([1, 2, 3], 1e-3, (2, 300, 3))),
    }
    coords = {dim: list(model.coords[dim]) for dim in ("site", "class", "feature")}
    return train, model, xr.DataTree.from_dict({"posterior": xr.Dataset(draws, coords)})


def test_likelihood_by_site_equals_scipy(sites):
    train, model, tree = sites
    draw = tree.posterior.to_dataset().isel(chain=0, draw=0)
    own = draw.sel(
        {"site": xr.DataArray(train["site"].tolist()), "class": xr.DataArray(train["kind"].tolist())}
    )
    expected = stats.norm(own["mean"], own["sd"].values[:, None]).logpdf(train[["x0", "x1"]]).sum()
    point = {"mean": draw["mean"].values, "sd_log__": np.log(draw["sd"].values)}
    assert model.compile_logp(model.observed_RVs, mode=REWRITTEN)(point) == pytest.approx(expected)


@pytest.mark.parametrize("site", ["east", "new"])
def test_each_site_has_its_own_fit(sites, site):
    train, model, tree = sites
    fit, centre = pmd.from_pymc(tree, model, group=site), tree.posterior.to_dataset().mean(("chain", "draw"))
    even = dict.fromkeys(fit.classes, 1 / 3)
    density = stats.norm(centre["mean"].sel(site=site), centre["sd"].values[:, None])
    joint = density.pdf(train[["x0", "x1"]].to_numpy()[:, None]).prod(axis=-1)
    np.testing.assert_allclose(
        fit.predict_proba(train, even), joint / joint.sum(axis=1, keepdims=True), atol=1e-3
    )
    assert f"site '{site}'" in repr(fit)


def test_mistakes_are_named(sites):
    train, model, tree = sites
    with pytest.raises(ValueError, match="'west', 'new', 'east'"):
        pmd.from_pymc(tree, model)
    with pytest.raises(ValueError, match="holds 0"):
        pmd.from_pymc(tree, pm.Model())
    with pm.Model(), pytest.raises(ValueError, match=r"pmd\.coords"):
        pmd.class_conditional("x", train, "kind", mean=0, sd=1)
    with pm.Model(coords=pmd.coords(train, "kind")):
        with pytest.raises(ValueError, match="exactly one"):
            pmd.class_conditional("x", train, "kind", mean=0)
        with pytest.raises(ValueError, match=r"`mean` has shape \(2, 3\)"):
            pmd.class_conditional("x", train, "kind", mean=np.zeros((2, 3)), sd=1)
