"""`fit.model` against SciPy, and against the draws that need no PyMC."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import STRUCTURES, covariances, fish, with_gaps
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_helpers import REWRITTEN, UNCOMPILED, awkward, discrepancies, relearned
from scipy import stats
from scipy.special import logsumexp, softmax

import pmdecide as pmd
from pmdecide._math.joint_draws import joint_density
from pmdecide._math.parameters import Parameters
from pmdecide._models.gaussian.priors import PooledPrior

SIZES = {"pike": 25, "bream": 18, "carp": 40}
PRIOR = pmd.ConjugatePrior(
    mean=[1e-6, 1e9, 9], mean_strength=0.3, scale=[2e-14, 5e12, 9], dof=4.6, class_counts=2.5
)


def first_draw(fit):
    return fit.idata.posterior.isel(chain=[0], draw=[0])


def rows_by_scipy(fit, train, tails=None):
    """Each row's log density under the first draw."""
    draw = first_draw(fit)
    mean, covariance, point = draw["mean"].values[0, 0], covariances(draw)[0], draw.to_dataset().squeeze()
    found = []
    for _, row in train.iterrows():
        k, x = fit.classes.index(row["kind"]), row[["x0", "x1", "x2"]].to_numpy(float)
        seen, total = ~np.isnan(x), np.log(point["prevalence"].values[k])
        if seen.any():
            unit = np.sqrt(np.diagonal(covariance[k]))[seen]
            shape = covariance[k][np.ix_(seen, seen)] / np.outer(unit, unit)
            density = (
                stats.multivariate_t(None, shape, tails) if tails else stats.multivariate_normal(None, shape)
            )
            total += density.logpdf((x - mean[k])[seen] / unit) - np.log(unit).sum()
        if pd.notna(row["lake"]):
            total += np.log(point["p_lake"].sel(lake_level=row["lake"]).values[k])
        found.append(total)
    return np.array(found)


def prior_by_scipy(fit):
    member, draw = fit._fitted.model, first_draw(fit)
    prior = member.spec.resolved_prior(member.statistics.data_scale)
    point = draw.to_dataset().squeeze()
    total = stats.dirichlet([2.5] * 3).logpdf(point["prevalence"].values)
    total += sum(stats.dirichlet([1] * 3).logpdf(shares) for shares in point["p_lake"].values)
    for k, covariance in enumerate(covariances(draw)[0]):
        unit = np.sqrt(np.diagonal(covariance))
        units = np.outer(unit, unit)
        normal = stats.multivariate_normal(None, covariance / units / prior.strength[k, 0])
        total += normal.logpdf((point["mean"].values[k] - prior.mean[k]) / unit) - np.log(unit).sum()
        if "covariance" in point and k < len(prior.scale):
            wishart = stats.invwishart(prior.dof[k, 0], prior.scale[k] / units)
            total += wishart.logpdf(covariance / units) - 4 * np.log(unit).sum()
    if "covariance" not in point:
        sd = point["sd"].values
        total += (stats.invgamma(prior.dof / 2, scale=prior.scale / 2).logpdf(sd**2) + np.log(2 * sd)).sum()
    return total


@pytest.mark.parametrize(
    ("structure", "changes"),
    [
        *((structure, {}) for structure in STRUCTURES),
        ("full", {"prior": PooledPrior(0.3, 2.5), "nu": 4.5}),
    ],
)
def test_log_density_equals_scipy(structure, changes):
    train = awkward()
    weights = np.random.default_rng(0).choice([0.4, 1.0, 3.0], len(train))
    fit = pmd.fit(
        train, "kind", pmd.Gaussian(structure, prior=PRIOR), weights=weights, draws=5, random_seed=0
    )
    fit = relearned(fit, **changes)
    model = remove_value_transforms(fit.model)
    point = {variable.name: first_draw(fit)[variable.name].values[0, 0] for variable in model.free_RVs}
    rows = weights * rows_by_scipy(fit, train, changes.get("nu"))
    total = model.compile_logp(model.basic_RVs, mode=REWRITTEN)(point)
    np.testing.assert_allclose(total, prior_by_scipy(fit) + rows.sum())
    pointwise = model.compile_logp(model.observed_RVs, sum=False, mode=REWRITTEN)(point)
    np.testing.assert_allclose(pointwise[0], rows)
    for name, values in fit.idata.posterior.items():
        assert tuple(fit.model.named_vars_to_dims.get(name, ())) == values.dims[2:]


@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_gradient_is_right_and_touches_no_rows(structure):
    train = with_gaps(fish(sizes={"pike": 2000, "carp": 1500}), 0.1)
    model = pmd.fit(train, "kind", pmd.Gaussian(structure)).model
    function = model.logp_dlogp_function(ravel_inputs=True, mode=REWRITTEN)
    function.set_extra_values({})
    size = sum(values.size for values in model.initial_point().values())
    point = np.random.default_rng(0).normal(size=size)
    slopes = [(function(point + step)[0] - function(point - step)[0]) / 2e-4 for step in 1e-4 * np.eye(size)]
    np.testing.assert_allclose(function(point)[1], slopes, atol=1e-5, rtol=1e-5)
    graph = function._pytensor_function.maker.fgraph
    assert max(np.size(getattr(variable, "data", 0)) for variable in graph.variables) < 200


def nuts(model, draws=1500):
    return pm.sample(
        draws,
        model=model,
        chains=2,
        cores=1,
        tune=300,
        nuts_sampler="nutpie",
        random_seed=1,
        progressbar=False,
    )


@pytest.mark.parametrize(
    ("structure", "changes"), [("spherical", {}), ("diagonal", {}), ("shared", {"nu": 4.5}), ("full", {})]
)
def test_nuts_agrees_with_exact_and_gibbs_draws(structure, changes):
    fit = pmd.fit(awkward(sizes=SIZES), "kind", pmd.Gaussian(structure), random_seed=2)
    fit = relearned(fit, **changes)
    sampled = nuts(fit.model)
    assert not sampled.sample_stats["diverging"].any()
    names = None
    if changes:  # hidden scales are made to average one, which moves the overall spread a little
        names = ["mean", "prevalence", "p_lake"]
        spreads = [tree.posterior["sd"].mean(("chain", "draw")) for tree in (sampled, fit.idata)]
        np.testing.assert_allclose(*spreads, rtol=0.06)
    errors = discrepancies(sampled, fit.idata, names)
    assert errors.max() < 4.5 and np.mean(errors**2) < 2
    # The closed-form predictive is exact for independent features, and approximate beside Gibbs draws.
    rows, factor = awkward(sizes=SIZES, gaps=0), np.linalg.cholesky(covariances(sampled.posterior))
    tails = np.full(len(factor), changes["nu"]) if changes else None
    drawn = Parameters(sampled.posterior["mean"].values.reshape(-1, 3, 3), factor, tails)
    average = logsumexp(joint_density(drawn)(rows[["x0", "x1", "x2"]].to_numpy().T), axis=-1)
    expected = softmax(average.T + np.log(fit.prevalence.to_numpy()), axis=1)
    gaps = np.abs(fit.predict_proba(rows.assign(lake=None)).to_numpy() - expected)
    assert gaps.mean() < (0.01 if structure in ("shared", "full") else 0.003)


@pytest.mark.parametrize("structure", ["full", "spherical"])
def test_predictive_draws_are_replicated_features(structure):
    train = fish()
    prior = pmd.ConjugatePrior(mean=[1, 2, 3], mean_strength=2, scale=[20, 40, 60], dof=14.5)
    fit = pmd.fit(train, "kind", pmd.Gaussian(structure, prior=prior), chains=1, random_seed=0)
    before = pm.sample_prior_predictive(1000, model=fit.model, random_seed=0, **UNCOMPILED)
    variance = np.array([20, 40, 60]) / 10.5 if structure == "full" else 40 / 12.5
    features = before.prior_predictive["features"].isel(row=0, chain=0)
    np.testing.assert_allclose(features.mean("draw"), [1, 2, 3], atol=0.35)
    np.testing.assert_allclose(features.var("draw"), variance * 1.5, rtol=0.2)
    after = pm.sample_posterior_predictive(
        fit.idata, model=fit.model, random_seed=0, progressbar=False, **UNCOMPILED
    )
    features = after.posterior_predictive["features"]
    assert features["row"].values.tolist() == train.index.tolist()
    carp = features.sel(row=train.index[train["kind"] == "carp"]).isel(chain=0)
    residuals = (carp - fit.idata.posterior["mean"].sel({"class": "carp"}).isel(chain=0)).values.reshape(
        -1, 3
    )
    expected = covariances(fit.idata.posterior)[:, fit.classes.index("carp")].mean(axis=0)
    np.testing.assert_allclose(residuals.T @ residuals / len(residuals), expected, atol=0.03 * expected.max())


def test_arviz_needs_one_step_for_each_group():
    fit = pmd.fit(awkward(gaps=0), "kind", pmd.Gaussian("shared"), draws=250, random_seed=0)
    tree, options = fit.idata, {"model": fit.model, "progressbar": False, **UNCOMPILED}
    pm.compute_log_likelihood(tree, **options)
    pm.stats.compute_log_prior(tree, **options)
    pm.sample_posterior_predictive(tree, extend_inferencedata=True, **options)
    assert az.loo(tree).n_data_points == 73
    assert az.psense_summary(tree, var_names=["mean"])["prior"].max() < 0.05
    assert az.summary(tree)["r_hat"].astype(float).max() < 1.03
    for plot in (az.plot_trace, az.plot_rank, az.plot_forest):
        plot(tree, var_names=["prevalence"])
    az.plot_ppc_dist(tree, cols=["feature"], num_samples=5)


def test_table_of_text_alone_has_a_model():
    train = awkward()[["lake", "kind"]]
    fit = pmd.fit(train, "kind", pmd.Gaussian(), draws=5)
    tree = pm.compute_log_likelihood(fit.idata, model=fit.model, progressbar=False, **UNCOMPILED)
    lake, kind = train.dropna().iloc[0]
    own = tree.posterior.to_dataset().sel({"class": kind, "lake_level": lake})
    found = tree.log_likelihood["labels"].sel(row=train.dropna().index[0])
    np.testing.assert_allclose(found, np.log(own["prevalence"] * own["p_lake"]))


def test_pooling_is_a_power_of_the_other_classes_likelihood_and_no_part_of_the_prior():
    train = fish().assign(x2=lambda table: table["x2"] + 3 * table["x0"])
    fit = relearned(
        pmd.fit(train, "kind", pmd.Gaussian(), draws=2, random_seed=0), prior=PooledPrior(0.3, 9.0)
    )
    model = remove_value_transforms(fit.model)
    pooling = model.compile_logp([model["pooling"]], mode=REWRITTEN)
    residuals = train.iloc[:, :3] - train.groupby("kind").transform("mean")
    found, expected = [], []
    for draw in (0, 1):
        point = {
            variable.name: fit.idata.posterior[variable.name].values[0, draw] for variable in model.free_RVs
        }
        found.append(pooling(point))
        others = [residuals[train["kind"] != kind] for kind in fit.classes]
        pairs = zip(point["covariance"], others, strict=True)
        expected.append(
            0.3 * sum(stats.multivariate_normal(cov=own).logpdf(rows).sum() for own, rows in pairs)
        )
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=0.01)

    covariance = pm.draw(fit.model["covariance"], 400, random_seed=0, mode=REWRITTEN)
    correlation = covariance[..., 0, 2] / np.sqrt(covariance[..., 0, 0] * covariance[..., 2, 2])
    assert abs(residuals.corr().iloc[0, 2]) > 0.25
    assert abs(correlation.mean()) < 4 * stats.sem(correlation.ravel())
