"""Priors in PyMC's own distributions, heavy tails, and the choice of sampler."""

import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from unittest import mock

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import COSTS, STRUCTURES, covariances, fish, with_gaps
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_helpers import REWRITTEN, UNCOMPILED
from scipy import special, stats

import pmdecide as pmd
from pmdecide._models.sampled import nuts
from pmdecide._models.sampled.robust_prior import with_robust_prior


def unsampled(model, train=None):
    """The PyMC model that `fit` would sample."""
    with (
        mock.patch.object(nuts, "_sample", side_effect=InterruptedError) as sample,
        suppress(InterruptedError),
    ):
        pmd.fit(fish() if train is None else train, "kind", model, sampler="nuts")
    return sample.call_args.args[0]


def prior_draws(model, names):
    return pm.draw([model[name] for name in names], 1500, random_seed=0, mode=REWRITTEN)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_student_t_with_written_priors_equals_scipy(structure):
    train, rng = with_gaps(fish(), 0.15), np.random.default_rng(0)
    prior = {
        "mean": pm.Laplace.dist(9, 5),
        "sd": pm.HalfNormal.dist(3),
        "prevalence": pm.Dirichlet.dist([2.0] * 3),
    }
    correlated = structure in ("shared", "full")
    prior |= {"correlation": pm.LKJCorr.dist(n=3, eta=2.5)} if correlated else {}
    model = remove_value_transforms(unsampled(pmd.StudentT(structure, prior=prior), train))
    draw = pmd.fit(train, "kind", pmd.Gaussian(structure), draws=1, chains=1, random_seed=0).idata.posterior
    point = {name: values.values[0, 0] for name, values in draw.items()} | {"nu": rng.uniform(3, 6)}
    distinct = slice(1) if structure == "shared" else ...
    expected = stats.laplace(9, 5).logpdf(point["mean"]).sum()
    expected += stats.halfnorm(0, 3).logpdf(point["sd"][distinct]).sum()
    expected += stats.dirichlet([2] * 3).logpdf(point["prevalence"]) + stats.gamma(2, scale=10).logpdf(
        point["nu"]
    )
    for covariance in point["covariance"][distinct] if correlated else ():
        sd = np.sqrt(np.diagonal(covariance))
        # For d = 3, LKJ's constant is a product of beta functions (Lewandowski, Kurowicka and Joe, 2009).
        expected += (
            1.5 * np.linalg.slogdet(covariance / np.outer(sd, sd))[1] - 3 * np.log(sd).sum() - 3 * np.log(2)
        )
        expected -= 2 * special.betaln(0.5, 3.0) + special.betaln(0.5, 2.5)
    for (_, row), k in zip(train.iterrows(), pd.factorize(train["kind"], sort=True)[0], strict=True):
        x = row.drop("kind").to_numpy(float)
        seen, expected = ~np.isnan(x), expected + np.log(point["prevalence"][k])
        if seen.any():
            shape = covariances(draw)[0, k][np.ix_(seen, seen)]
            expected += stats.multivariate_t(point["mean"][k, seen], shape, point["nu"]).logpdf(x[seen])
    found = model.compile_logp(mode=REWRITTEN)(
        {variable.name: point[variable.name] for variable in model.free_RVs}
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("sd", [pm.Gamma.dist(9, 3), pm.Uniform.dist(2, 4)])
def test_lkj_prior_draws_have_their_margins(sd):
    model = unsampled(pmd.Gaussian("shared", prior={"sd": sd, "correlation": 3}))
    covariance, sd = (draws[:, 0] for draws in prior_draws(model, ["covariance", "sd"]))
    assert sd.mean() == pytest.approx(3, abs=0.06)
    for i, j in [(0, 1), (1, 2)]:
        correlation = covariance[:, i, j] / sd[:, i] / sd[:, j]
        assert stats.kstest(correlation, stats.beta(3.5, 3.5, -1, 2).cdf).pvalue > 0.001


def test_priors_are_matched_by_label():
    prior = {
        "mean": {
            "pike": pm.Normal.dist(3, 0.01),
            "carp": pm.Normal.dist(2, 0.01),
            "bream": pm.Normal.dist(1, 0.01),
        },
        "sd": {"x2": pm.Gamma.dist(9000, 300), "x0": pm.Uniform.dist(9.9, 10.1), "x1": 20.0},
        "prevalence": {"pike": 5000, "bream": 2000, "carp": 3000},
    }
    model = unsampled(pmd.Gaussian("diagonal", prior=prior))
    mean, sd, prevalence = (one.mean(axis=0) for one in prior_draws(model, prior))
    np.testing.assert_allclose(mean, [[1] * 3, [2] * 3, [3] * 3], atol=0.01)
    np.testing.assert_allclose(sd, [[10, 20, 30]] * 3, rtol=0.01)
    np.testing.assert_allclose(prevalence, [0.2, 0.3, 0.5], atol=0.01)


@dataclass
class ExtrasPrior:
    """The two members by which a `Prior` of pymc-extras is known."""

    dims: tuple = ()

    def create_variable(self, name):
        return pm.Normal(name, pm.Normal("centre", 0, 3, dims="feature"), 1, dims=self.dims)


@pytest.mark.parametrize(
    "mean",
    [
        pm.Normal.dist(pm.Normal.dist(0, 3, shape=3), 1),
        lambda: pm.Normal.dist(pm.Normal("centre", 0, 3, dims="feature"), 1),
        lambda: pm.Normal("centre", 0, 3, dims="feature") + pm.Normal("offset", dims=("class", "feature")),
        ExtrasPrior(),
    ],
)
def test_hierarchical_priors_tie_the_classes_together(mean):
    model = unsampled(pmd.Gaussian("shared", prior={"mean": mean}))
    (draws,) = prior_draws(model, ["mean"])
    assert np.corrcoef(draws[:, 0, 0], draws[:, 1, 0])[0, 1] == pytest.approx(0.9, abs=0.03)
    assert abs(np.corrcoef(draws[:, 0, 0], draws[:, 0, 1])[0, 1]) < 0.1
    assert np.isfinite(model.compile_logp(mode=REWRITTEN)(model.initial_point()))


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"sd": pm.Normal.dist(1, 0.1)}, "negative"),
        ({"mean": pm.Normal.dist([0, 1], 1)}, r"shape \(2,\)"),
        ({"mean": {"pike": pm.Normal.dist()}}, "lacks the class"),
        ({"mean": {"x0": pm.Normal.dist()}}, "lacks the feature"),
        ({"mean": "wide"}, "must be a distribution"),
        ({"mean": pm.Normal}, r"\.dist"),
        ({"correlation": pm.LKJCorr.dist(n=4, eta=2)}, "n=3"),
        ({"prevalence": pm.Beta.dist(1, 1)}, "sum to one"),
        ({"nu": 4}, "no prior on 'nu'"),
        (pm.Normal.dist(), "mapping"),
    ],
)
def test_bad_priors_are_refused(prior, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmd.fit(fish(), "kind", pmd.Gaussian(prior=prior))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (pmd.StudentT(), {"sampler": "exact"}, "not conjugate"),
        (pmd.Gaussian(), {"sampler": "nutpie"}, "nuts_sampler"),
        (None, {"sampler": "nuts"}, "Name a model"),
        (pmd.Gaussian(), {"random_state": 1}, "no argument 'random_state'"),
    ],
)
def test_bad_sampler_choices_are_refused(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmd.fit(fish(), "kind", model, **options)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_fit_that_did_not_converge_says_so_and_options_pass_through(structure, monkeypatch):
    def sample(draws, model, **options):
        assert options["nuts_sampler"] == "numpyro" and options["target_accept"] == 0.99
        values = pm.draw(model.unobserved_RVs, draws, random_seed=0, mode=REWRITTEN)
        posterior = {v.name: own[None] for v, own in zip(model.unobserved_RVs, values, strict=True)}
        dims = {name: list(own) for name, own in model.named_vars_to_dims.items()}
        return az.from_dict(
            {"posterior": posterior}, dims=dims, coords={k: list(v) for k, v in model.coords.items()}
        )

    monkeypatch.setattr(pm, "sample", sample)
    train, model = fish(), pmd.StudentT(structure, transform="power", calibrate=True)
    with pytest.warns(pmd.DataWarning, match="only 30 draws"):
        fit = pmd.fit(train, "kind", model, draws=30, nuts_sampler="numpyro", target_accept=0.99)
    with pytest.warns(pmd.DataWarning, match="did not converge"):
        assert fit.decide(train, COSTS).table["risk"].notna().all()
    assert fit.check().findings[0].startswith("Convergence") and "Not converged" in repr(fit)


def test_default_prior_of_student_t_ignores_outliers_and_suits_many_features():
    def scale(train):
        plain = pmd.fit(train, "kind", pmd.Gaussian())._fitted
        prior = with_robust_prior(plain.model.spec, plain.dataset).resolved_prior(
            plain.model.statistics.data_scale
        )
        return prior.scale[0] / prior.dof[0]

    clean = fish(d=30, sizes={"pike": 400})
    clean["kind"] = np.resize(["pike", "carp"], 400)
    dirty = clean.copy()
    dirty.iloc[:40, :30] *= 50
    precision = np.linalg.inv(clean.drop(columns="kind").cov())
    for train in (clean, dirty):
        np.testing.assert_allclose(np.trace(scale(train) @ precision), 30, rtol=0.25)


def test_priors_in_the_datas_units_do_not_go_with_a_fitted_transform():
    with pytest.raises(ValueError, match="log scale"):
        pmd.Gaussian(prior={"sd": pm.HalfNormal.dist()}, transform="power")


@pytest.fixture(scope="module")
def robust():
    """One real run of NUTS: outliers, missing cells, a text column, weights, and written priors."""
    table = fish(sizes={"pike": 260, "bream": 230, "carp": 280})
    table["lake"] = np.random.default_rng(0).choice(["north", "south"], len(table))
    new = table.groupby("kind").head(200)
    clean = with_gaps(table.drop(new.index), 0.04)
    dirty = clean.copy()
    dirty.iloc[:14, :3] += np.random.default_rng(1).normal(0, 40, (14, 3))
    prior = {
        "sd": lambda: pm.HalfNormal.dist(pm.HalfNormal("spread", 5)),
        "prevalence": pm.Dirichlet.dist([2.0] * 3),
    }
    weights = np.resize([1.0, 1.0, 0.5, 2.0], len(dirty))
    options = {"weights": weights, "random_seed": 0, "progressbar": False}
    fit = pmd.fit(dirty, "kind", pmd.StudentT(prior=prior), chains=2, cores=1, **options)
    return fit, *(pmd.fit(train, "kind", pmd.Gaussian(), **options) for train in (clean, dirty)), new


def test_student_t_shrugs_off_outliers(robust):
    *fits, new = robust
    truth = pd.get_dummies(new["kind"]).to_numpy()
    heavy, clean, dirty = (-np.log(fit.predict_proba(new).to_numpy()[truth]).mean() for fit in fits)
    assert heavy < clean + 0.05 and dirty > clean + 0.3
    assert fits[0].idata.posterior["nu"].mean() < 4
    assert fits[0].check().table.loc[["convergence", "influence", "skill"], "ok"].all()


def test_sampled_probabilities_are_the_weighted_average_over_draws(robust):
    fit, *_, new = robust
    posterior, row = fit.idata.posterior, new.iloc[[0]].assign(x1=np.nan, lake=None)
    mean, covariance = (
        posterior["mean"].values.reshape(-1, 3, 3)[..., ::2],
        covariances(posterior)[..., ::2, ::2],
    )
    nu, x = posterior["nu"].values.ravel(), row[["x0", "x2"]].to_numpy()[0]
    densities = [
        [stats.multivariate_t(mean[s, k], covariance[s, k], nu[s]).pdf(x) for k in range(3)]
        for s in range(2000)
    ]
    joint = (np.array(densities) * posterior["prevalence"].values.reshape(-1, 3)).mean(axis=0)
    np.testing.assert_allclose(fit.predict_proba(row).iloc[0], joint / joint.sum(), atol=0.002)


def test_action_that_hangs_on_the_draws_is_flagged(robust):
    fit, *_, new = robust
    p = fit.predict_proba(new)["pike"]
    row = (p - 0.5).abs().idxmin()
    loss = {"keep": {"pike": 1, "bream": 0, "carp": 0}, "ask": dict.fromkeys(fit.classes, p[row] + 1e-5)}
    flagged = fit.decide(new, loss).table["flag"].str.contains("Monte Carlo")
    assert flagged[row] and flagged.mean() < 0.05


def test_sampled_fit_is_at_home_in_arviz(robust):
    fit, _, dirty, _ = robust
    assert az.compare({"gaussian": dirty.loo(), "heavy": fit.loo()}).index[0] == "heavy"
    assert len(fit.decide_left_out(COSTS)) == fit.loo().pareto_k.size == 170
    tree, options = fit.idata.copy(), {"model": fit.model, "progressbar": False, **UNCOMPILED}
    pm.stats.compute_log_prior(tree, **options)
    pm.compute_log_likelihood(tree, **options)
    assert az.psense_summary(tree, var_names=["nu"])["likelihood"].item() > 0.02
    after = pm.sample_posterior_predictive(tree.isel(draw=slice(50)), random_seed=0, **options)
    replicated, observed = after.posterior_predictive["features"], after.observed_data["features"]
    np.testing.assert_allclose(replicated.median(("chain", "draw", "row")), observed.median("row"), atol=0.6)
    assert "sd ~ HalfNormal(0, spread)" in repr(fit) and "diverging" in tree.sample_stats


def test_fit_with_written_priors_is_saved_whole(robust, tmp_path):
    fit, *_, new = robust
    fit.save(tmp_path / "fit.nc")
    loaded = pmd.load(tmp_path / "fit.nc")
    assert loaded.decide(new[:50], COSTS).table.equals(fit.decide(new[:50], COSTS).table)
    assert loaded.idata.equals(fit.idata) and "HalfNormal" in repr(loaded)
    with pytest.raises(TypeError, match="NUTS cannot be updated"):
        loaded.update(new, "kind")


def test_pickled_fit_decides_without_pymc(robust, tmp_path):
    fit, *_, new = robust
    (tmp_path / "fit").write_bytes(pickle.dumps((fit, new, fit.decide(new, COSTS).table, COSTS)))
    script = (
        "import pickle, sys; fit, new, table, costs = pickle.load(open(sys.argv[1], 'rb'));"
        "assert fit.decide(new, costs).table.equals(table) and 'HalfNormal' in repr(fit);"
        "assert 'pytensor' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "fit"], check=True)
    with pytest.raises(ValueError, match="text only"):
        _ = pickle.loads(pickle.dumps(fit)).model
