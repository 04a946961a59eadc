"""Attempts to read training rows back from saved fits and from reports."""

import base64
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import STRUCTURES

import pmdecide as pmd
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.decoys import with_decoys
from pmdecide._math.noise import Noise
from pmdecide._math.transforms import NormalScores

NUMBERS = ["age", "salary"]
MAYOR = 17
LOSS = {"call": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 6}}


def town(n=400):
    """The job goes with the salary, so that `Auto` has a use for indicators. One person is the mayor."""
    rng = np.random.default_rng(0)
    is_ill = rng.random(n) < 0.35
    job = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(
        {
            "age": rng.normal(45 + 4 * is_ill, 11),
            "salary": np.exp(rng.normal(10 + 0.5 * job - 0.25 * is_ill, 0.2)),
            "job": np.array(["nurse", "clerk", "judge"])[job],
            "health": np.where(is_ill, "ill", "well"),
        }
    )
    table.loc[MAYOR, ["job", "health"]] = ["mayor", "ill"]
    return table


def fitted(table, model=None, **options):
    return pmd.fit(table, "health", model, draws=20, random_seed=0, progressbar=False, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def saved(fit, path):
    fit.save(path)
    return xr.load_datatree(path)["fit"]


def assert_holds_no_cell(tree, table):
    arrays = [array.values.ravel() for node in tree.subtree for array in node.data_vars.values()]
    for node in tree.subtree:
        if "fences" in node.data_vars:  # their middle would be the median
            with np.errstate(invalid="ignore"):
                arrays.append(node["fences"].values.mean(axis=0))
    stored = np.concatenate(arrays).astype(float)
    for cell in table[NUMBERS].to_numpy().ravel():
        assert not np.isclose(stored, cell, rtol=1e-11, atol=0).any()


def means_at_indicators(tree):
    """The numeric features' mean at each indicator, by class and over all, from every scatter matrix."""
    for node in tree.subtree:
        if "scatter" not in node.data_vars or "feature_bis" not in node["scatter"].dims:
            continue
        mass = node["mass" if "mass" in node.data_vars else "count"]
        for name in set(node["feature"].values) - set(NUMBERS):
            at_level = mass * node["mean"].sel(feature=name, drop=True)
            sums = (node["scatter"].sel(feature_bis=name) + at_level * node["mean"]).sel(feature=NUMBERS)
            yield from (sums / at_level.where(at_level > 0)).transpose("class", ...).values
            yield (sums.sum("class") / at_level.sum()).values


def assert_hides_the_mayors_class(tree):
    counts = tree["summary"]["level_counts"].sel(level="job=mayor")
    assert 0.2 < counts.sel({"class": "ill"}) / counts.sum() < 0.6
    assert (tree["summary"]["level_counts"].sum("level") - tree["summary"]["class_counts"]).max() < 1e-9
    for node in tree.subtree:
        assert "job=mayor" not in node.coords.get("feature", [])


@pytest.mark.parametrize(
    "model",
    [pmd.Auto(), *map(pmd.Gaussian, STRUCTURES), pmd.Gaussian(transform="power", calibrate=True)],
    ids=repr,
)
def test_no_cell_is_stored_and_the_mayor_is_hidden(model, path):
    table = town()
    fit = fitted(table, model)
    tree = saved(fit, path)
    assert_holds_no_cell(tree, table)
    assert_hides_the_mayors_class(tree)
    assert pmd.load(path).predict_proba(table).equals(fit.predict_proba(table))


@pytest.mark.parametrize("form", ["weight", "copies", "subject", "dask", "update", "large"])
def test_the_mayor_is_one_person_in_every_form(form, path):
    table = town(5000 if form in ("large", "dask") else 400)
    copied = pd.concat([table, table.loc[[MAYOR] * 9]], ignore_index=True)
    model = pmd.Gaussian()
    if form == "weight":
        fit = fitted(table, model, weights=np.where(table.index == MAYOR, 9, 1))
    elif form == "subject":
        copied.loc[len(table) :, "age"] += np.arange(1, 10)
        fit = fitted(copied, model, groups=[*table.index, *[MAYOR] * 9])
    elif form == "dask":
        fit = fitted(dd.from_pandas(copied.sample(frac=1, random_state=0), 3, sort=False), model)
    elif form == "update":
        table = table.astype({"job": "category"})
        fitted(table[100:], model).save(path)
        fit = pmd.load(path).update(table[:100], "health")
    else:
        fit = fitted(copied, model)
    tree = saved(fit, path)
    assert_holds_no_cell(tree, table)
    assert_hides_the_mayors_class(tree)


def test_nuts_samples_the_pooled_counts():
    fit = fitted(town(), pmd.Gaussian("diagonal"))
    (levels,) = fit._fitted.model.levels
    log_density = fit.model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    shares = fit.model["p_job"]
    points = np.random.default_rng(0).dirichlet(np.ones(4), (2, 2))
    transform = fit.model.rvs_to_transforms[shares]
    start = fit.model.initial_point()
    name = fit.model.rvs_to_values[shares].name
    one, two = (
        log_density(start | {name: transform.forward(point).eval(mode="FAST_COMPILE")}) for point in points
    )
    assert one - two == pytest.approx(((levels.counts - 1) * np.log(points[0] / points[1])).sum())


@pytest.mark.parametrize("case", ["alone in a class", "between two columns"])
def test_no_scatter_sets_one_row_apart(case, path):
    table = town()
    if case == "alone in a class":
        table.loc[(table["job"] == "judge") & (table["health"] == "ill"), "health"] = "well"
        table.loc[MAYOR, "job"] = "judge"
    else:
        table.loc[MAYOR, "job"] = "nurse"
        table["in court"] = (table["job"] == "judge") | (table.index == MAYOR)
    fit = fitted(table)
    tree = saved(fit, path)
    means = np.array(list(means_at_indicators(tree)))
    assert len(means) and not np.isclose(means[:, 0], table.loc[MAYOR, "age"], rtol=1e-6).any()
    for member in fit.members:
        names = member._fitted.model.design.names
        assert not {"job=judge", "in court=True"} <= set(names)
        if case == "alone in a class" and "job=judge" in names and "kernel" not in member.assumptions:
            assert member._fitted.model.covariance_type == "shared"


def test_a_table_of_frequencies_counts_people():
    table = pd.DataFrame(
        {"job": ["nurse", "nurse", "judge", "judge"], "health": ["well", "ill"] * 2, "n": [90, 10, 20, 60]}
    )
    listed = table.loc[table.index.repeat(table["n"]), ["job", "health"]].reset_index(drop=True)
    for fit in (fitted(table, weights="n"), fitted(listed)):
        assert fit.predict_proba(table)["ill"].to_numpy() == pytest.approx([0.1, 0.1, 0.75, 0.75], abs=0.05)
        assert (fit._fitted.summary.class_observations == 5).all()


def test_rare_levels_keep_what_they_say_together():
    table = town()
    table.loc[100:111, "job"] = [f"trade {number}" for number in range(12)]
    expected = pd.crosstab(table["health"], table["job"]).astype(float)
    rare = expected.columns[expected.sum() == 1]
    expected[rare] = np.tile(expected[rare].mean(axis=1), (len(rare), 1)).T
    np.testing.assert_allclose(fitted(table, pmd.Gaussian())._fitted.summary.level_counts[0], expected)


def test_a_row_left_out_finds_no_evidence_in_a_pooled_level():
    """With levels for single rows only, leaving one out must not tell for its class, nor against it."""
    table = pd.DataFrame({"job": pd.Categorical(range(60)), "health": ["well", "ill"] * 30})
    left_out = fitted(table, pmd.Gaussian())._fitted.leave_one_out()
    np.testing.assert_allclose(left_out.probabilities, left_out.prevalence, atol=1e-9)


@pytest.mark.parametrize("form", ["two rows", "weights", "copies", "subjects"])
def test_a_small_class_is_refused(form, path):
    table = town()
    table.loc[[3, 8], "health"] = "dying"
    options = {}
    if form == "weights":
        options["weights"] = np.where(table["health"] == "dying", 20, 1)
    elif form != "two rows":
        if form == "subjects":
            options["groups"] = [*table.index, *[3, 8] * 6]
        table = pd.concat([table, table.loc[[3, 8] * 6]], ignore_index=True)
        table.loc[400:, "age"] += np.arange(12) * (form == "subjects")
    fit = fitted(table, pmd.Gaussian("shared"), **options)
    with pytest.raises(ValueError, match=r"Class 'dying' has fewer than 5.*allow_few_rows=True"):
        fit.save(path)
    assert not path.exists()
    fit.save(path, training_rows=True)
    fit.save(path, allow_few_rows=True)
    loaded = pmd.load(path)
    assert loaded.predict_proba(table).equals(fit.predict_proba(table))
    with pytest.raises(ValueError, match="'dying'"):
        loaded.save(path)


@pytest.mark.parametrize("column", ["dose", "is mayor"])
def test_a_column_that_rests_on_one_row(column, path):
    table = town().drop(columns="job")
    if column == "dose":
        table["dose"] = (table["age"] ** 0.5).where((table["health"] == "well") | (table.index == MAYOR))
    else:
        table["is mayor"] = (table.index == MAYOR).astype(int)
    with pytest.raises(ValueError, match=f"'{column}'.*Auto"):
        fitted(table, pmd.Gaussian()).save(path)
    fit = fitted(table)
    assert column in repr(fit) and "treated as missing" in " ".join(fit._fitted.notes)
    for node in saved(fit, path).subtree:
        if column == "dose" and "mean" in node.data_vars:
            assert not np.isclose(node["mean"], table.loc[MAYOR, "dose"], rtol=1e-6).any()
        elif column == "is mayor":
            assert column not in node.coords.get("feature", [])
    fit.save(path, training_rows=True)
    assert pmd.load(path).loo().elpd == fit.loo().elpd


def test_a_small_worked_example_stays_exact_and_is_refused(path):
    table = town(30).astype({"job": "category"})[["job", "health"]]
    fit = fitted(table, pmd.Gaussian())
    np.testing.assert_array_equal(
        fit._fitted.summary.level_counts[0], pd.crosstab(table["health"], table["job"])
    )
    with pytest.raises(ValueError, match="'job' has a level with fewer than 5"):
        fit.save(path)


def test_one_missing_cell_does_not_give_its_row_away(path):
    table = town().drop(columns="job")
    table["salary"] = np.log(table["salary"]) + table["age"] / 20
    table.loc[MAYOR, NUMBERS] = [71.5, np.nan]
    model = saved(fitted(table, pmd.Gaussian()), path)["model"]
    ill = {"class": "ill"}

    def salaries(node):
        return (node["count"] * node["mean"]).sel(ill).sel(feature="salary")

    filled_in = salaries(model["statistics/completed"]) - salaries(model["statistics/observed"])
    assert filled_in == pytest.approx(model["statistics/completed/mean"].sel(ill).sel(feature="salary"))

    completions = model["completions"].to_dataset().sel(ill)
    sums = completions["strength"] * completions["mean"]
    products = completions["scale"].sel(feature="age", feature_bis="salary", drop=True)
    products = products + sums.prod("feature") / completions["strength"]
    ages = np.diff(products) / np.diff(sums.sel(feature="salary"))
    assert abs(np.median(ages) - 71.5) > 15


def test_decoys_leave_the_posterior_as_it_is():
    scale = np.array([[[8.0, 3.0], [3.0, 20.0]]])
    posterior = NormalWishart(
        np.array([[1.0, -2.0], [0.0, 4.0]]), np.array([[9.0], [70.0]]), scale, np.array([[14.0]])
    )
    parts = with_decoys([posterior] * 3000, Noise(0))
    covariances = np.array([part.scale / (part.dof - 3) for part in parts])
    np.testing.assert_allclose(covariances.mean(axis=0), scale / 11, rtol=0.04)
    means = np.array([part.mean for part in parts])
    variances = means.var(axis=0) + np.diag(scale[0]) / 11 / parts[0].strength
    np.testing.assert_allclose(variances, np.diag(scale[0]) / 11 / posterior.strength, rtol=0.05)


@pytest.mark.parametrize("n", [4, 9, 11, 23, 40, 300])
def test_knots_are_means_of_five_neighbours(n):
    x = np.random.default_rng(n).lognormal(size=(2, n))
    x[1, : n // 2] = 0
    scores = NormalScores.fit(x, np.ones(n))
    for column, knots in zip(np.sort(x), scores.knots, strict=True):
        runs = [column[start : start + 5] for start in range(n - 4)]
        means = [run.mean() for run in runs if run.all() or not run.any()]
        assert np.isclose(knots[:, None], [*means, column.mean()]).any(axis=1).all()
    np.testing.assert_allclose(scores.inverse(scores(x)), x, atol=1e-9)


def test_outliers_leave_neither_their_values_nor_their_classes(path):
    table = town()
    table.loc[table.index[table["health"] == "ill"][:4], "age"] = 999.25
    with pytest.warns(pmd.DataWarning, match="999.25"):
        tree = saved(fitted(table), path)
    assert_holds_no_cell(tree, table)
    assert "outlier_ratios" not in tree["model"] and b"999.25" not in path.read_bytes()


def test_the_far_row_detector_cannot_be_subtracted_from_the_model(path):
    """The detector counts a repeated row once, and the model twice."""
    table = town().drop(columns="job")
    tree = saved(fitted(pd.concat([table, table.loc[[MAYOR]]]), pmd.Gaussian()), path)
    moments = tree["model/statistics/observed"].to_dataset().sel({"class": "ill", "feature": "age"})
    seen = tree["novelty"]["mean"].sel(seen_class="ill", feature="age")
    age = moments["count"] * moments["mean"] - (moments["count"] - 1) * seen
    assert abs(age - table.loc[MAYOR, "age"]) > 1


def test_a_report_shows_no_training_row(tmp_path):
    table = town().rename(index="patient {}".format)
    table.loc["patient 5", "age"] = 987.25
    with pytest.warns(pmd.DataWarning):
        fit = fitted(table, pmd.Gaussian())
    new = pd.DataFrame({"age": [30, 60], "salary": [2e4, 4e4], "job": "nurse"})
    page = fit.decide(new, LOSS).report(tmp_path / "report.html").read_text("utf-8")
    pictures = [base64.b64decode(code).decode() for code in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    words = re.sub(r"base64,[^\"]+", "", page)
    assert not any(secret in words for secret in ("patient", "mayor", "987"))
    assert pictures and all(picture.count("<use ") < 60 for picture in pictures)


def test_a_report_draws_no_centre_of_a_small_class(tmp_path):
    table = town()
    table.loc[:3, "health"] = "dying"
    fit = fitted(table, pmd.Gaussian("shared"), weights=np.full(len(table), 3))
    page = fit.decide(table[10:12]).report(tmp_path / "report.html").read_text("utf-8")
    assert "no picture of the decision regions" in page


def test_rows_of_an_earlier_release_cannot_be_taken_out_wholly(path):
    fit = pmd.load(Path(__file__).parent / "fixtures" / "version-1" / "rows.nc")
    with pytest.warns(pmd.DataWarning, match="earlier release"):
        fit.save(path)
