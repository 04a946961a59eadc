"""An average of members is one model: its probabilities, draws, tree, check and PyMC model all describe it."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import COSTS, averaged, fish, with_gaps
from pymc.model.transform.conditioning import remove_value_transforms
from pymc_helpers import REWRITTEN, UNCOMPILED, relearned
from scipy import optimize, stats

import pmdecide as pmd
from pmdecide._math.stacking import _stacking_weights, stack
from pmdecide._models.gaussian.priors import PooledPrior

RARE = pd.Series({"malignant": 0.01, "benign": 0.99})


@pytest.fixture(scope="module")
def cancer():
    data = pmd.datasets.breast_cancer()
    return data[::2], data[1::2], pmd.fit(data[::2], "diagnosis", draws=250, random_seed=1)


@pytest.fixture(scope="module")
def skewed():
    """Two unlike members, on a table with a skewed column and a text column."""
    train = fish(sizes={"pike": 60, "bream": 30, "carp": 90})
    train = train.assign(x1=1000 * np.exp(train["x1"] / 8), lake=["n", "s", "s"] * 60)
    fit = pmd.fit(train, "kind", pmd.Gaussian(), draws=500, chains=2, random_seed=3)
    logged = pmd.fit(train, "kind", pmd.Gaussian("diagonal", transform={"x1": "log"}))
    members = [logged._fitted.model, relearned(fit, prior=PooledPrior(0.3, 2.0), nu=6.0)._fitted.model]
    return train, averaged(fit, members, [0.7, 0.3])


def test_each_draw_is_the_blend_of_the_members_draws_under_its_own_weights(cancer):
    _, test, fit = cancer
    weights = fit.idata.posterior["weight"]
    trained = fit.prevalence
    each = [member.probability_draws(test, trained) for member in fit.members]
    blend = sum(weights.isel(member=m, drop=True) * draws for m, draws in enumerate(each))
    np.testing.assert_allclose(
        fit.probability_draws(test, trained), blend.transpose(*each[0].dims), atol=1e-9
    )
    expected = [member.weight for member in fit.members]
    assert (abs(weights.mean(("chain", "draw")) - expected) < 4 * az.mcse(weights)).all()
    assert (weights.std(("chain", "draw")) > 0.02).all()


def test_draws_change_the_prevalence_after_averaging_as_probabilities_do(cancer):
    _, test, fit = cancer
    moved = fit.probability_draws(test, fit.prevalence) * (RARE / fit.prevalence)[fit.classes].to_numpy()
    np.testing.assert_allclose(fit.probability_draws(test, RARE), moved / moved.sum("class"), atol=1e-9)


def test_the_interval_of_the_promised_cost_is_centred_on_it(cancer):
    _, test, fit = cancer
    loss = {"treat": {"benign": 1, "malignant": 0}, "wait": {"benign": 0, "malignant": 8}}
    decisions = fit.decide(test, loss)
    costs = pd.DataFrame(loss).T.loc[decisions.actions, fit.classes].to_numpy()
    totals = (fit.probability_draws(test) * costs).sum(("row", "class"))
    assert 0.1 < (totals < decisions.table["risk"].sum()).mean() < 0.9


def test_averaging_copies_of_a_model_does_not_narrow_its_draws():
    train = fish()
    fit = pmd.fit(train, "kind", pmd.Gaussian(), draws=100, random_seed=1)
    copies = averaged(fit, [fit._fitted.model] * 3, [0.5, 0.3, 0.2])
    np.testing.assert_allclose(copies.probability_draws(train), fit.probability_draws(train), atol=1e-9)


def test_the_tree_is_in_the_features_own_units(cancer):
    train, _, fit = cancer
    by_class = train.groupby("diagnosis")
    posterior = fit.idata.posterior
    mean, sd = (posterior[name].mean(("chain", "draw")).to_pandas() for name in ("mean", "sd"))
    errors = abs(mean - by_class.mean()) / by_class.std()
    assert errors.max(axis=None) < 0.35 and errors.median(axis=None) < 0.05
    assert np.abs(np.log(sd / by_class.std())).median(axis=None) < 0.15
    named_by_feature = [name for name, variable in posterior.items() if "feature" in variable.dims]
    assert named_by_feature == ["mean", "sd"]
    summary = az.summary(fit.idata, var_names=["mean", "weight"], kind="stats", round_to="none")
    assert summary.at["mean[benign, mean_area]", "mean"] == pytest.approx(mean.at["benign", "mean_area"])
    assert summary.at["weight[0]", "mean"] == pytest.approx(fit.members[0].weight, abs=0.03)


def test_moments_in_the_tree_are_those_of_a_log_normal(skewed):
    _, fit = skewed
    alone = (
        averaged(fit, [fit._fitted.model.members[0]], [1.0])
        .idata.posterior.to_dataset()
        .sel({"class": "carp"})
    )
    location, scale = (alone[f"member0::{name}"].isel(member0_axis=1) for name in ("mean", "sd"))
    exact = stats.lognorm(scale, scale=np.exp(location))
    np.testing.assert_allclose(alone["mean"].sel(feature="x1"), exact.mean(), rtol=0.01)
    np.testing.assert_allclose(alone["sd"].sel(feature="x1").mean(), exact.std().mean(), rtol=0.05)


def test_a_heavy_tailed_member_has_nu_and_a_transformed_one_says_its_scales(skewed):
    _, fit = skewed
    logged, heavy = fit.members
    assert (heavy.idata.posterior["nu"] == 6).all() and (fit.idata.posterior["member1::nu"] == 6).all()
    assert logged.idata.posterior["scale"].values.tolist() == ["the data's units", "log", "the data's units"]


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_posterior_predictive_draws_are_in_the_features_own_units(skewed):
    train, fit = skewed
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The following trace variables")
        tree = pm.sample_posterior_predictive(
            fit.idata, model=fit.model, random_seed=0, progressbar=False, **UNCOMPILED
        )
    np.testing.assert_array_equal(tree.observed_data["features"], train[["x0", "x1", "x2"]])
    carp = tree.posterior_predictive["features"].sel(row=train.index[train["kind"] == "carp"])
    own = fit.idata.posterior.to_dataset().sel({"class": "carp"}).mean(("chain", "draw"))
    assert (abs(carp.mean(("chain", "draw", "row")) - own["mean"]) < 0.03 * own["sd"]).all()
    np.testing.assert_allclose(carp.std(("chain", "draw", "row")), own["sd"], rtol=0.04)


def test_the_model_has_the_trees_variables_and_each_members_posterior(skewed):
    _, fit = skewed
    posterior = fit.idata.posterior
    for name, values in posterior.items():
        assert tuple(fit.model.named_vars_to_dims.get(name) or ()) == values.dims[2:]

    def log_densities(one):
        """Of the first two draws."""
        model = remove_value_transforms(one.model)
        log_density = model.compile_logp(mode=REWRITTEN)
        names = [variable.name for variable in model.free_RVs]
        return np.array(
            [log_density({name: one.idata.posterior[name].values[0, s] for name in names}) for s in (0, 1)]
        )

    # Each member's model counts the classes and the levels, which the whole counts once.
    train = skewed[0]
    prevalence, levels = (posterior[name].values[0, :2] for name in ("prevalence", "p_lake"))
    counted = np.log(prevalence) @ train["kind"].value_counts()[fit.classes]
    counted += (np.log(levels) * pd.crosstab(train["kind"], train["lake"]).to_numpy()).sum(axis=(1, 2))
    weights = stats.dirichlet([35, 15]).logpdf(posterior["weight"].values[0, :2].T)
    expected = sum(map(log_densities, fit.members)) - counted + weights
    assert np.diff(log_densities(fit)) == pytest.approx(np.diff(expected))

    model = remove_value_transforms(fit.model)
    moments = model.compile_fn(
        model.replace_rvs_by_values([model["mean"], model["sd"]]),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode=REWRITTEN,
    )
    mean, sd = moments({variable.name: posterior[variable.name].values[0, 0] for variable in model.free_RVs})
    np.testing.assert_allclose([mean, sd], [posterior[name][0, 0] for name in ("mean", "sd")], rtol=1e-4)


def test_arviz_scores_whole_rows_in_the_datas_units(skewed):
    _, fit = skewed
    scores = []
    for one in (fit, fit.members[1]):
        tree = pm.compute_log_likelihood(one.idata.copy(), model=one.model, progressbar=False, **UNCOMPILED)
        scores.append(tree.log_likelihood["features"].mean())
    assert scores[0] == pytest.approx(scores[1], abs=0.5)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_an_average_on_text_alone_has_a_model():
    rng = np.random.default_rng(0)
    one, two = rng.choice(["u", "v"], (2, 200))
    table = pd.DataFrame({"one": one, "two": two, "kind": (one == two) ^ (rng.random(200) < 0.1)})
    fit = pmd.fit(table, "kind", draws=20)
    tree = pm.sample_posterior_predictive(fit.idata, model=fit.model, progressbar=False, **UNCOMPILED)
    assert tree.posterior_predictive["labels"].mean() == pytest.approx(table["kind"].mean(), abs=0.05)


def test_check_examines_the_chains_of_a_lighter_member():
    train = fish(sizes={"pike": 300, "bream": 200, "carp": 400})
    train.iloc[9:, 0] = np.nan
    exact = pmd.fit(train, "kind", pmd.Gaussian("diagonal"))
    slow = pmd.fit(train, "kind", pmd.Gaussian("shared"))
    check = averaged(exact, [exact._fitted.model, slow._fitted.model], [0.6, 0.4]).check()
    assert exact.check().table.at["convergence", "ok"] and not check.ok
    assert "1 of the 2 members, with 40% of the weight" in check.table.at["convergence", "seen"]


def test_left_out_costs_are_the_blends():
    """On so many rows, choosing cannot flatter."""
    train = with_gaps(fish(sizes={"pike": 200, "bream": 100, "carp": 300}), 0.03)
    fit = pmd.fit(train.assign(x0=np.exp(train["x0"] / 2)), "kind", draws=10)
    blend = sum(member.weight * member.decide_left_out(COSTS).probabilities for member in fit.members)
    assert len(fit.members) > 1
    np.testing.assert_allclose(fit.decide_left_out(COSTS).probabilities, blend, atol=0.003)


@pytest.mark.parametrize("seed", range(3))
def test_stacking_weights_maximise_their_objective(seed):
    rng = np.random.default_rng(seed)
    of_label = rng.beta(2, 1 + rng.random((4, 1)), (4, 60))
    row_weights, prior = rng.choice([0.5, 1, 3], 60), rng.dirichlet(np.ones(4))

    def objective(weights):
        return 3 * stats.entropy(weights, prior) - row_weights @ np.log(weights @ of_label)

    sums_to_one = optimize.LinearConstraint(np.ones(4), 1, 1)
    best = optimize.minimize(objective, prior, bounds=[(1e-9, 1)] * 4, constraints=sums_to_one, tol=1e-10)
    np.testing.assert_allclose(_stacking_weights(of_label, row_weights, prior), best.x, atol=5e-3)


def test_stacking_finds_a_true_mixture_and_merges_copies():
    rng = np.random.default_rng(0)
    one, two, useless = rng.beta(0.3, 0.3, (3, 4000)).clip(0.01, 0.99)
    labels = (rng.random(4000) < 0.7 * one + 0.3 * two).astype(int)
    probabilities = np.array([[1 - p, p] for p in (useless, two, one, one)], np.float32)
    pool = stack(probabilities, np.full((2, 4000), np.log(0.5)), labels, np.ones(4000), np.ones(4))
    assert pool.candidates[0] in (2, 3) and pool.candidates[1:].tolist() == [1]
    error = np.sqrt(0.7 * 0.3 / (pool.concentration + 1))
    assert 0.005 < error < 0.03 and abs(pool.weights[0] - 0.7) < 4 * error
