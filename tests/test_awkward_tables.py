"""Degenerate and extreme tables just work, for every model."""

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, STRUCTURES, fish, with_gaps

import pmdecide as pmd

every_model = pytest.mark.parametrize("model", [*map(pmd.Gaussian, STRUCTURES), pmd.Auto()], ids=repr)


def tamed(train):
    rng, pike = np.random.default_rng(0), train["kind"] == "pike"
    kinds = pd.CategoricalDtype(["pike", "eel", "carp", "bream"])
    return {
        "constant within a class": train.assign(c=np.where(pike, 1.0, 1 + rng.normal(size=len(train)))),
        "constant within every class": train.assign(c=pike * 1.0),
        "empty within a class": train.assign(c=np.where(pike, np.nan, rng.normal(size=len(train)))),
        "seen once": train.assign(c=[1.0] + [np.nan] * (len(train) - 1)),
        "duplicate": train.assign(c=train["x0"]),
        "collinear": train.assign(c=train["x0"] - 2 * train["x1"]),
        "class on a line": train.assign(x1=np.where(pike, train["x0"], train["x1"]), x2=np.where(pike, train["x0"], train["x2"])),
        "one row": train.assign(kind=["eel", *train["kind"][1:]]),
        "three rows": train.assign(kind=["eel"] * 3 + [*train["kind"][3:]]),
        "no rows": train.astype({"kind": kinds}),
        "half missing": with_gaps(train, 0.5),
    }  # fmt: skip


@every_model
@pytest.mark.parametrize("case", tamed(fish()))
def test_degenerate_tables_give_sensible_probabilities(model, case):
    data = tamed(fish(7, sizes={"pike": 60, "bream": 40, "carp": 80}, separation=2.5))[case]
    train, test = data[:120], data[120:]
    fit = pmd.fit(train, "kind", model, draws=25, random_seed=0)
    decisions = fit.decide(test)
    assert np.isfinite(decisions.table.select_dtypes("number")).all().all()
    np.testing.assert_allclose(decisions.probabilities.sum(axis=1), 1)
    own = [decisions.probabilities.loc[row, label] for row, label in test["kind"].items()]
    assert -np.log(own).mean() < 0.8 * -np.log(fit.prevalence[test["kind"].tolist()]).mean()


@every_model
def test_constant_and_empty_columns_change_nothing(model):
    train = fish()
    rounding = np.where(np.arange(len(train)) % 2, 0.1 + 0.2, 0.3)
    padded = train.assign(one=1, rounded=rounding, empty=np.nan, blank=None, text="same")
    fit = pmd.fit(padded, "kind", model)
    expected = pmd.fit(train, "kind", model).predict_proba(train)
    np.testing.assert_allclose(fit.predict_proba(padded.assign(one=5, rounded=0.4, empty=3.0)), expected)
    assert "'one', 'rounded', 'empty', 'blank'" in repr(fit)


@every_model
def test_no_informative_column_leaves_the_prevalence(model):
    train = pd.DataFrame({"one": 1.0, "kind": list("aab" * 4)})
    decisions = pmd.fit(train, "kind", model, draws=10).decide(train)
    np.testing.assert_allclose(decisions.probabilities["a"], 9 / 14)
    assert decisions.table["flag"].str.contains("prevalence alone").all()


@pytest.mark.parametrize(
    "model", [pmd.Gaussian("full"), pmd.Gaussian("shared"), pmd.Gaussian("diagonal"), pmd.Auto()], ids=repr
)
def test_more_features_than_rows(model):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = (rng.normal(size=(300, 800)) + 0.35 * y[:, None]) * 1e-3
    decisions = pmd.fit(X[:250], y[:250], model, draws=25, random_seed=0).decide(X[250:])
    assert (decisions.actions == y[250:]).mean() > 0.85
    assert np.isfinite(decisions.table.select_dtypes("number")).all().all()
    assert (decisions.table["flag"] == "").all()


@every_model
def test_a_hundred_classes(model):
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 100
    X = rng.normal(size=(1000, 6)) + 4 * rng.normal(size=(100, 6))[y]
    table = pmd.fit(X[:800], y[:800] - 7, model, draws=10, random_seed=0).decide(X[800:]).table
    assert (table["action"] == y[800:] - 7).mean() > 0.8 and table["agreement"].between(0, 1).all()


@every_model
def test_an_outlier_is_named_and_only_auto_sets_it_aside(model):
    data = fish(3, sizes={"pike": 150, "bream": 100, "carp": 200})
    train, test = data[:200].copy(), data[200:]
    clean = pmd.fit(train, "kind", model).decide(test, COSTS).actions
    train.loc["r17", "x1"] = 999
    with pytest.warns(pmd.DataWarning, match="'x1' is 999 in row 'r17'"):
        fit = pmd.fit(train, "kind", model)
    changed = (fit.decide(test, COSTS, prevalence=fit.prevalence).actions != clean).mean()
    assert changed < 0.04 if isinstance(model, pmd.Auto) else changed > 0.1
    assert train.loc["r17", "x1"] == 999 and "r17" in repr(fit)


def test_long_tails_and_distant_small_classes_are_no_outliers():
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(size=(300, 20)), np.arange(300) % 2
    X[:2, 0], y[:2] = [5000, 5001], 2
    assert pmd.fit(X, y, pmd.Gaussian("diagonal")).predict(X[:2]).tolist() == [2, 2]


@every_model
def test_far_rows_are_flagged_and_many_name_the_column(model):
    cancer = pmd.datasets.breast_cancer()
    fit, new = pmd.fit(cancer[::2], "diagnosis", model, draws=10), cancer[1::2].copy()
    assert (fit.decide(new).table["flag"] != "").mean() < 0.02
    new.loc[1, "mean_radius"] /= 10
    new.loc[3, "worst_texture"] *= 10
    new.loc[5, "mean_area"] = 1e90
    table = fit.decide(new).table
    for row, column in [(1, "mean_radius"), (3, "worst_texture"), (5, "mean_area")]:
        assert table.loc[row, "flag"] == f"far from every class: check '{column}'"
    assert np.isfinite(table.select_dtypes("number")).all().all()
    with pytest.warns(pmd.DataWarning, match="column 'mean_perimeter'") as caught:
        fit.decide(new.assign(mean_perimeter=new["mean_perimeter"] * 25.4)).table  # noqa: B018
    assert len(caught) == 1 and caught[0].filename == __file__


def test_plug_in_names_the_class_that_has_no_estimate():
    train = fish(sizes={"pike": 20, "bream": 3})
    with pytest.raises(ValueError, match="class 'bream', its 3 features are collinear or outnumber"):
        pmd.fit(train, "kind", pmd.Gaussian()).plug_in()


def test_repeated_rows_do_not_make_new_rows_look_far():
    X, y = np.random.default_rng(0).random((115, 30)), np.arange(115) % 3
    fit = pmd.fit(X[:15].repeat(4, axis=0), y[:15].repeat(4), pmd.Gaussian("shared"), draws=5)
    assert (fit.decide(X[15:], prevalence=fit.prevalence).table["flag"] == "").all()


def test_tiny_tables_flag_no_clean_row_and_still_name_an_outlier():
    for seed in range(8):
        rows = fish(seed, sizes={"pike": 50, "carp": 50})
        for size in (1, 2):
            fit = pmd.fit(rows.groupby("kind").head(size), "kind", pmd.Gaussian(), draws=5)
            assert (fit.decide(rows).table["flag"] != "").mean() < 0.1
    ages = pd.DataFrame({"age": [31, 999, 45, 38, 52, 66, 59], "ill": [False] * 4 + [True] * 3})
    with pytest.warns(pmd.DataWarning, match="'age' is 999 in row 1"):
        assert pmd.fit(ages, "ill").predict(pd.DataFrame({"age": [35, 70]})).tolist() == [False, True]


def test_rounding_in_single_precision_is_no_variation_but_a_step_on_an_offset_is():
    train, model = fish(), pmd.Gaussian()
    x = train["x0"].astype("float32")
    rounded = train.assign(ratio=x * np.float32(0.3) / x)
    assert rounded["ratio"].nunique() > 1
    expected = pmd.fit(train, "kind", model).predict_proba(train)
    np.testing.assert_allclose(pmd.fit(rounded, "kind", model).predict_proba(rounded), expected)
    stepped = train.assign(step=1e7 + (x > x.median()))
    assert "step" in pmd.fit(stepped, "kind", model, draws=5).idata.posterior["feature"]
