"""`Mixture`: what it learns, that all its answers come from one posterior, and that it is a full citizen."""

import pickle
import warnings
from dataclasses import replace

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import STRUCTURES, averaged, fish, with_gaps
from matplotlib.figure import Figure
from pymc_helpers import REWRITTEN
from scipy import special, stats

import pmdecide as pmd
from pmdecide._math.completion import UNLABELLED, LatentRows
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._math.moments import Responsibilities, joint_moments
from pmdecide._math.partition import MixtureRows, Partition
from pmdecide._models.mixture import gibbs, modes
from pmdecide._models.mixture.model import FoldFits
from pmdecide._models.mixture.prior import ComponentPrior

# Three sub-types of "well" lie around the one of "ill". The features have unlike units.
CENTRES = np.array([[-4.0, 0.0], [4.0, 0.0], [0.0, 5.0], [0.0, 0.0]])
SHARES = np.array([0.3, 0.18, 0.12, 0.4])
UNITS = np.array([1.0, 100.0])
SIZES = {"well": 3, "ill": 1}
LOSS = {"wait": {"well": 0, "ill": 7}, "treat": {"well": 2, "ill": 0.5}}
PROBES = pd.DataFrame({"a": [-2.2, 2.1, 0.3, 1.9], "b": [10.0, -30.0, 270.0, np.nan]}, index=list("pqrs"))


def patients(n, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(4, n, p=SHARES)
    table = pd.DataFrame((CENTRES[kinds] + rng.normal(size=(n, 2))) * UNITS, columns=["a", "b"])
    return table.assign(state=np.where(kinds < 3, "well", "ill"))


def true_components(rows):
    """P(sub-type | row), `(n, 4)`."""
    cells = stats.norm.logpdf(rows[["a", "b"]].to_numpy()[:, None] / UNITS, CENTRES)
    return special.softmax(np.nansum(cells, axis=2) + np.log(SHARES), axis=1)


def fitted(table, *arguments, weights=None, groups=None, **options):
    model = pmd.Mixture(*arguments, **options)
    return pmd.fit(
        table, "state", model, weights=weights, groups=groups, draws=250, random_seed=1, progressbar=False
    )


@pytest.fixture(scope="module", autouse=True)
def short_chains():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gibbs, "_MOST_SWEEPS", 40)
        yield


@pytest.fixture(scope="module")
def fit():
    return fitted(patients(900))


@pytest.fixture(scope="module", params=STRUCTURES)
def awkward(request):
    """With missing cells, text, weights and a transform."""
    rng = np.random.default_rng(3)
    table = patients(120, 3).assign(ward=rng.choice(["z", "k", "m"], 120), b=lambda rows: rows["b"] + 1000)
    table = with_gaps(table, 0.08, target="state")
    weights = rng.choice([0.5, 1, 2], 120)
    return table, weights, fitted(table, SIZES, request.param, transform={"b": "log"}, weights=weights)


def test_it_learns_the_sub_types(fit):
    assert "1 component in 'ill', 3 in 'well'" in fit.assumptions
    posterior = fit.idata.posterior.sel(component=["well:0", "well:1", "well:2", "ill:0"])
    errors = (posterior["component_mean"] - CENTRES * UNITS) / posterior["component_mean"].std(
        ["chain", "draw"]
    )
    assert abs(errors.mean(["chain", "draw"])).max() < 3.5  # the largest of eight
    weights = posterior["component_weight"].mean(["chain", "draw"])
    np.testing.assert_allclose(weights, [0.5, 0.3, 0.2, 1], atol=0.06)
    assert "'well', component 2: " in str(fit)


@pytest.mark.parametrize("covariance", ["full", "shared"])
@pytest.mark.parametrize("seed", range(3))
def test_gaussian_classes_get_one_component(covariance, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, 300)
    x = (rng.normal(size=(300, 4)) + np.eye(4)[labels]) @ rng.normal(size=(4, 4))
    fit = pmd.fit(x, labels, pmd.Mixture(covariance=covariance))
    assert "1 component in each class" in fit.assumptions
    assert "exact and independent" in str(fit)


def test_a_gap_is_found_among_irrelevant_features():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 8))).add_prefix("noise")
    assert "1 component in 'ill', 3 in 'well'" in fitted(patients(600, 1).join(noise)).assumptions


def test_sub_types_are_found_in_a_wide_table():
    rng = np.random.default_rng(0)
    kinds = np.arange(150) % 3
    x = rng.normal(size=(150, 400)) + 0.7 * rng.normal(size=(3, 400))[kinds]
    fit = fitted(pd.DataFrame(x).assign(state=np.where(kinds, "well", "ill")), None, "diagonal")
    assert "1 component in 'ill', 2 in 'well'" in fit.assumptions


def test_component_proba_is_near_the_truth_and_sums_to_the_classes(fit):
    new = with_gaps(patients(300, 5), 0.1, target="state").rename(index=str)
    found = fit.component_proba(new)
    assert found.columns.tolist() == [("ill", 0), ("well", 0), ("well", 1), ("well", 2)]
    assert found.index.equals(new.index)
    assert np.abs(found[["well", "ill"]].to_numpy() - true_components(new)).mean() < 0.015
    prevalence = {"well": 0.95, "ill": 0.05}
    by_class = fit.component_proba(new, prevalence, unmeasured="b").T.groupby("class").sum().T
    np.testing.assert_allclose(by_class, fit.predict_proba(new, prevalence, unmeasured="b"))
    assert fit.component_proba(new[:0]).shape == (0, 4)


@pytest.mark.parametrize("model", [pmd.Gaussian(), pmd.Auto()])
def test_other_models_have_one_component_a_class(model):
    table = fish()
    fit = pmd.fit(table, "kind", model)
    found = fit.component_proba(table)
    np.testing.assert_allclose(found.xs(0, axis=1, level="component"), fit.predict_proba(table))


def log_terms_by_scipy(draw, x):
    """log weight + log density of each component, over the observed cells of `x`."""
    seen = ~np.isnan(x)
    mean = draw["component_mean"].values
    if "component_covariance" in draw:
        covariance = draw["component_covariance"].values
    else:
        covariance = np.broadcast_to(draw["component_sd"], mean.shape)[..., None] ** 2 * np.eye(len(x))
    terms = np.log(draw["component_weight"].values)
    for c in range(len(mean)) if seen.any() else ():
        terms[c] += stats.multivariate_normal(mean[c, seen], covariance[c][np.ix_(seen, seen)]).logpdf(
            x[seen]
        )
    return terms


def log_joint_by_scipy(draw, row):
    """Of "ill" and "well", for a row of the awkward table, on the scale of the design."""
    terms = log_terms_by_scipy(draw, np.array([row["a"], np.log(row["b"])]))
    joint = np.log(draw["prevalence"].values) + np.array([terms[0], special.logsumexp(terms[1:])])
    if pd.notna(row["ward"]):
        joint += np.log(draw["p_ward"].sel({draw["p_ward"].dims[1]: row["ward"]}).values)
    return joint


def test_probability_draws_are_those_of_the_tree(awkward):
    table, _, fit = awkward
    draw = fit.idata.posterior.to_dataset().isel(chain=2, draw=17)
    expected = [special.softmax(log_joint_by_scipy(draw, row)) for _, row in table[:30].iterrows()]
    np.testing.assert_allclose(fit.probability_draws(table[:30])[2, 17], expected, atol=1e-9)


def test_the_predictive_is_the_average_over_the_draws(awkward):
    table, _, fit = awkward
    average = fit.likelihood(table, draws=True).mean(["chain", "draw"]).to_pandas() * fit.prevalence
    errors = average.div(average.sum(axis=1), axis=0) - fit.predict_proba(table)
    assert errors.abs().max(axis=None) < 0.04
    assert errors.abs().mean(axis=None) < 0.006


def test_the_pymc_model_has_the_likelihood_of_scipy_and_the_names_of_the_tree(awkward):
    table, weights, fit = awkward
    model = fit.model
    draw = fit.idata.posterior.to_dataset().isel(chain=1, draw=5)
    assert {variable.name for variable in model.free_RVs + model.deterministics} == set(draw)
    outputs = [pm.logp(model["features"], model.rvs_to_values[model["features"]]), model["mean"], model["sd"]]
    evaluate = pm.compile(model.free_RVs, outputs, mode=REWRITTEN, on_unused_input="ignore")
    by_row, mean, sd = evaluate(*(np.array(draw[variable.name]) for variable in model.free_RVs))
    expected = [log_joint_by_scipy(draw, row)[int(row["state"] == "well")] for _, row in table.iterrows()]
    np.testing.assert_allclose(by_row, weights * expected, rtol=1e-8)
    np.testing.assert_allclose([mean, sd], [draw["mean"], draw["sd"]])


def test_it_survives_saving_and_pickling(awkward, tmp_path):
    table, _, fit = awkward
    unchecked = pmd.Fit(fit._fitted.without_rows())
    unchecked.save(tmp_path / "fit.nc")
    for copy in (pmd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        pd.testing.assert_frame_equal(copy.component_proba(table), fit.component_proba(table))
        np.testing.assert_allclose(copy.probability_draws(table[:5]), fit.probability_draws(table[:5]))


def test_the_draws_agree_with_nuts(monkeypatch):
    """The two components overlap, so that much of the doubt is about which rows belong to which."""
    monkeypatch.setattr(gibbs, "_MOST_SWEEPS", 250)
    rng = np.random.default_rng(2)
    x = rng.normal([-1.7] * 130 + [1.7] * 70 + [0.0] * 40)
    table = pd.DataFrame({"x": x, "state": ["well"] * 200 + ["ill"] * 40})
    fit = fitted(table, {"well": 2, "ill": 1}, "diagonal")
    options = {"chains": 1, "tune": 300, "draws": 1500, "nuts_sampler": "pymc", "progressbar": False}
    nuts = pm.sample(model=fit.model, random_seed=1, **options).posterior
    if nuts["component_mean"].sel(component="well:0").mean() > 0:  # it switched the labels while tuning
        nuts = nuts.isel(component=[0, 2, 1]).to_dataset().assign_coords(component=nuts["component"].values)
    for name in ("component_mean", "component_sd", "component_weight", "mean", "sd"):
        ours, theirs = (tree[name].stack(sample=("chain", "draw")) for tree in (fit.idata.posterior, nuts))
        spread = theirs.std("sample").where(lambda sd: sd > 1e-9)
        assert abs((ours.mean("sample") - theirs.mean("sample")) / spread).max() < 0.35, name
        assert abs(np.log(ours.std("sample") / spread)).max() < 0.2, name
    if_components_were_known = 1 / np.sqrt(70)
    assert (
        fit.idata.posterior["component_mean"].sel(component="well:1").std() > 1.2 * if_components_were_known
    )


def test_summaries_survive_components_that_are_not_needed():
    fit = fitted(patients(200), 4)
    summary = az.summary(fit.idata, var_names=["component_weight", "component_mean", "mean"])
    assert pd.to_numeric(summary["r_hat"]).max() < 1.02
    mean = fit.idata.posterior["component_mean"].sel(component="well:1", feature="b").mean()
    assert float(summary.loc["component_mean[well:1, b]", "mean"]) == pytest.approx(float(mean), abs=5)


def test_switched_labels_are_put_back(fit):
    mode = fit._fitted.model.posterior.modes[0]
    np.testing.assert_array_equal(mode.take(np.array([0, 3, 1, 2])).aligned_with(mode).counts, mode.counts)


@pytest.mark.parametrize("sampled_rows", [100, 10_000])
def test_the_order_of_the_rows_and_the_seed_play_no_part(monkeypatch, sampled_rows):
    monkeypatch.setattr(modes, "_LEAST_SAMPLED_ROWS", sampled_rows)
    monkeypatch.setattr(modes, "_MOST_SAMPLED_ROWS", sampled_rows)
    table = patients(250)
    shuffled = pmd.fit(table.sample(frac=1, random_state=0), "state", pmd.Mixture(4), random_seed=9)
    np.testing.assert_allclose(
        shuffled.predict_proba(PROBES), fitted(table, 4).predict_proba(PROBES), atol=1e-6
    )


def widths(fit):
    return fit.probability_draws(PROBES).sel({"class": "ill"}).std(["chain", "draw"]).values


def test_a_sample_refined_on_all_rows_serves_as_they_do_and_so_does_dask(monkeypatch):
    table = patients(4000)
    whole = fitted(table, SIZES)
    monkeypatch.setattr(modes, "_LEAST_SAMPLED_ROWS", 500)
    monkeypatch.setattr(modes, "_MOST_SAMPLED_ROWS", 500)
    refined = fitted(table, SIZES)
    np.testing.assert_allclose(refined.predict_proba(PROBES), whole.predict_proba(PROBES), atol=0.01)
    np.testing.assert_allclose(widths(refined), widths(whole), rtol=0.25)
    lazy = fitted(dd.from_pandas(table, npartitions=3), SIZES)
    found = lazy.component_proba(dd.from_pandas(PROBES, npartitions=2)).compute()
    np.testing.assert_allclose(found, refined.component_proba(PROBES), atol=1e-8)


def test_merging_new_rows_is_near_fitting_them_all(fit):
    table = patients(900)
    merged = pmd.Fit(fitted(table[:300], SIZES)._fitted.without_rows()).update(table[300:], "state")
    np.testing.assert_allclose(merged.predict_proba(PROBES), fit.predict_proba(PROBES), atol=0.05)
    np.testing.assert_allclose(widths(merged), widths(fit), rtol=0.3)


def test_a_weight_counts_as_so_many_rows():
    table = patients(150)
    weights = 1 + np.arange(150) % 3
    model = fitted(table, SIZES, weights=weights)._fitted.model
    assert model.posterior.modes[0].counts.sum() == pytest.approx(weights.sum())
    well = table["state"] == "well"
    expected = np.average(table.loc[well, ["a", "b"]], axis=0, weights=weights[well])
    np.testing.assert_allclose(model.posterior.modes[0].class_moments.mean[1], expected)


def test_rows_left_out_cannot_vouch_for_clusters_that_they_formed():
    """The label is noise, but each subject's visits form a tight cluster."""
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(24), 8)
    x = rng.normal(size=(24, 3))[subjects] + 0.05 * rng.normal(size=(192, 3))
    table = pd.DataFrame(x).assign(state=subjects % 2)
    fit = fitted(table, 12, "spherical", groups=subjects)
    assert (fit.predict(table) == table["state"]).mean() > 0.75
    assert (fit.decide_left_out().actions == table["state"]).mean() < 0.62


def test_loo_and_check_prefer_it_to_one_gaussian(fit):
    table = patients(900)
    truth = true_components(table)
    best = np.log(np.where(table["state"] == "ill", truth[:, 3], 1 - truth[:, 3])).sum()
    assert pmd.fit(table, "state", pmd.Gaussian()).loo().elpd + 20 < fit.loo().elpd
    assert best - 15 < fit.loo().elpd < best + 5
    assert fit.check().ok


def test_no_component_stands_for_few_rows():
    table = patients(60)
    table.loc[:1, ["a", "state"]] = 40.0, "well"
    table = pd.concat([table, table[:1], table[:1], table[:1]], ignore_index=True)
    with warnings.catch_warnings(action="ignore", category=pmd.DataWarning):
        posterior = fitted(table, 30)._fitted.model.posterior
    for mode in posterior.modes:
        assert mode.counts.min() > FEWEST_ROWS - 0.1
        assert mode.moments.mean[:, 0].max() < 39


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_no_component_gives_away_the_only_row_that_has_a_value(covariance):
    table = patients(300)
    is_left = (table["state"] == "well") & (table["a"] < -1)
    table["c"] = np.random.default_rng(0).normal(size=300)
    table.loc[is_left, "c"] = 0.0 if covariance == "full" else np.nan
    table.loc[table["a"].idxmin(), "c"] = 0.123
    moments = fitted(table, SIZES, covariance)._fitted.model.posterior.modes[0].moments
    left = moments.mean[:, 0].argmin()
    assert abs(moments.mean[left, 2] - 0.123) > 0.01
    assert covariance == "diagonal" or not moments.scatter[left, 2, :2].any()


def test_a_row_without_a_label_may_join_any_class():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 60))
    classes = np.array([0, 0, 1])
    start = Partition(classes, joint_moments(x, Responsibilities.of_labels(np.arange(60) % 3, None, 3)))
    guess = ComponentPrior("full").guess(start)
    x[rng.random(x.shape) < 0.15] = np.nan
    rows = x, rng.choice([0, 1, UNLABELLED], 60), rng.random(60) + 0.5
    found = MixtureRows(*rows, correlated=True).moments(classes, guess)
    expected = LatentRows(*rows, classes).moments(guess)
    for name in ("count", "mean", "scatter"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-3)


def test_the_value_of_measuring_is_that_of_quadrature(fit):
    grid = pd.DataFrame({"a": np.linspace(-12, 12, 1201), "b": 30.0})
    joint = fit.likelihood(grid) * fit.prevalence
    risks = joint / joint.sum(axis=None) @ pd.DataFrame(LOSS)
    expected = risks.sum().min() - risks.min(axis=1).sum()
    decisions = fit.decide(pd.DataFrame({"a": [np.nan], "b": [30.0]}), LOSS)
    assert decisions.value_of_measuring("a").item() == pytest.approx(expected, rel=0.03)


def test_theory_is_numerical_or_refused(fit):
    truth = true_components(patients(20_000, 8))[:, 3]
    assert float(fit.bayes_error()) == pytest.approx(np.minimum(truth, 1 - truth).mean(), abs=0.012)
    assert fit.regions(feature="a")["action"].tolist() == ["well", "ill", "well"]
    assert fit.plug_in().predict_proba(PROBES).sub(fit.predict_proba(PROBES)).abs().max(axis=None) < 0.02
    assert str(fit.decide(PROBES, LOSS).explain("p")).startswith("Why row 'p' gets")
    for closed_form in (lambda: fit.boundary("ill", "well"), fit.fisher, fit.chernoff_bound):
        with pytest.raises(ValueError, match="is not one Gaussian for each class"):
            closed_form()


def test_plots_and_the_report_show_the_components(fit, tmp_path):
    plane = pmd.plots.decision_regions(fit, uncertainty=False, ax=Figure().subplots())
    assert len(plane.lines) == 2 * 4
    line = pmd.plots.densities(fit, feature="a", ax=Figure().subplots())
    assert "a component" in [text.get_text() for text in line.get_legend().get_texts()]
    fit.decide(PROBES, LOSS).report(tmp_path / "report.html")
    assert "component 2: " in (tmp_path / "report.html").read_text()


def test_calibration_reaches_rows_with_few_features():
    rng = np.random.default_rng(0)
    table = patients(300)
    table["a"] = rng.normal(1.5 * (table["state"] == "ill"))
    for copy in "cde":  # the diagonal model counts the same evidence four times
        table[copy] = table["a"] + 0.05 * rng.normal(size=300)
    model = fitted(table, 1, "diagonal", calibrate=True)._fitted.model
    assert model.calibration.inverse_temperature < 0.8
    assert model.pattern_calibration.factors.get().log_factors[0] > 0.2


def test_it_is_a_member_of_an_ensemble(fit, tmp_path):
    table = patients(900)
    gaussian = pmd.fit(table, "state", pmd.Gaussian())
    both = averaged(fit, [fit._fitted.model, gaussian._fitted.model], [0.7, 0.3])
    expected = 0.7 * fit.predict_proba(PROBES) + 0.3 * gaussian.predict_proba(PROBES)
    pd.testing.assert_frame_equal(both.predict_proba(PROBES), expected)
    names = {variable.name for variable in both.model.free_RVs + both.model.deterministics}
    assert names == set(both.idata.posterior)
    assert np.isfinite(both.model.compile_logp(mode=REWRITTEN)(both.model.initial_point()))
    assert both.plug_in().decide(PROBES, LOSS).actions.equals(both.decide(PROBES, LOSS).actions)
    pmd.Fit(both._fitted.without_rows()).save(tmp_path / "both.nc")
    loaded = pmd.load(tmp_path / "both.nc")
    np.testing.assert_allclose(loaded.probability_draws(PROBES), both.probability_draws(PROBES))
    assert loaded.update(table[:50], "state").members[0].component_proba(PROBES).shape == (4, 4)


def test_folds_grow_from_their_own_earlier_solutions(fit):
    dataset = fit._fitted.dataset
    spec = replace(fit._fitted.model.spec, n_starts=1)
    coarse = FoldFits.of(replace(spec, n_components=np.array([1, 2])), dataset, 3)
    scored = np.arange(5, 900, 7)
    grown = FoldFits.of(spec, dataset, 3, like=coarse).log_likelihood(scored)
    np.testing.assert_allclose(grown, FoldFits.of(spec, dataset, 3).log_likelihood()[:, scored], atol=0.05)


@pytest.mark.parametrize("covariance", STRUCTURES)
def test_thin_tables_are_fitted(covariance):
    table = patients(14).assign(constant=1.0, ward=list("ab") * 7)
    table["state"] = pd.Categorical(["lone", *table["state"][1:]], ["well", "absent", "lone", "ill"])
    for columns in (["a", "b", "constant"], ["ward"]):
        with warnings.catch_warnings(action="ignore", category=pmd.DataWarning):
            fit = fitted(table[[*columns, "state"]], 3, covariance)
        np.testing.assert_allclose(fit.component_proba(table).sum(axis=1), 1)
        assert np.isfinite(fit.probability_draws(table)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0,), "at least 1"),
        ((2.5,), "whole number"),
        ((True,), "whole number"),
        (("shared",), r"Mixture\(covariance='shared'\)"),
        (({"well": -1},), "at least 1"),
        (({"sick": 2},), "names 'sick', but the classes are"),
        ((2, "tied"), "`covariance` must be one of"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted(patients(30), *arguments)
