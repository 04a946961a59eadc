"""What a column holds decides how it is read, whatever its name and whichever library holds it."""

import io
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import COSTS, STRUCTURES, fish
from sklearn.model_selection import cross_val_predict

import pmdecide as pmd
from pmdecide._data.reading import read_training
from pmdecide.sklearn import BayesClassifier

MODEL = pmd.Gaussian("shared")
TRAIN = fish().sort_values("kind", ignore_index=True)
N = len(TRAIN)


def rng():
    return np.random.default_rng(0)


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


def probabilities(train, new, target="kind", **arguments):
    return pmd.fit(train, target, MODEL, **arguments).predict_proba(new).to_numpy()


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (["01", "02", "X9"], [1, 2]),
        (["01", "02", "X9"], [1.0, 2.0]),
        (["01", "02", "X9"], ["1.0", "2"]),
        (pd.Categorical([1, 2, 3]), ["01", "002"]),
        (["1.50", "2.5", "more"], [1.5, 2.5]),
        (["0", "1", "3+"], [False, True]),
        ([False, True], [0.0, 1.0]),
        ([False, True], ["0", "TRUE"]),
        ([0, 1], [False, True]),
        ([0.0, 1.0], ["false", "True"]),
        (pd.Categorical(["01", "1", "2"]), ["01", 1]),
    ],
    ids=str,
)
def test_codes_match_across_types(trained, new):
    trained = pd.Series(trained)
    chosen = np.where(rng().random(N) < 0.6, TRAIN["kind"] == "pike", rng().integers(len(trained), size=N))
    fit = pmd.fit(TRAIN.assign(code=trained.array[chosen]), "kind", MODEL)
    expected = fit.predict_proba(TRAIN[:2].assign(code=trained[:2]))
    assert not np.allclose(expected, fit.predict_proba(TRAIN[:2].assign(code=np.nan)))
    np.testing.assert_allclose(fit.predict_proba(TRAIN[:2].assign(code=new)), expected)


@pytest.mark.parametrize(
    ("levels", "new"), [(["01", "001"], 1), (["1.1", "1.2"], "1.10"), (["10", "x"], "1_0")]
)
def test_a_doubtful_match_is_no_match(levels, new):
    fit = pmd.fit(TRAIN.assign(code=pd.Categorical(np.resize(levels, N))), "kind", MODEL, draws=5)
    assert "new level" in fit.decide(TRAIN[:1].assign(code=new)).table["flag"].item()


def test_files_that_typed_a_code_differently_give_one_level():
    table = TRAIN.assign(site=["X9", *np.resize(["01", "02"], N - 1)])
    joined = pd.concat([through_csv(table[:30]), through_csv(table[30:])])
    assert read_training(joined, "kind").schema.categorical == {"site": ("01", "02", "X9")}


def test_a_batch_of_only_new_levels_warns():
    table = TRAIN.assign(sex=np.resize(["female", "male"], N))
    fit = pmd.fit(table, "kind", MODEL)
    with pytest.warns(pmd.DataWarning, match="'sex' has only new levels, 'F', 'M'"):
        fit.predict(table.assign(sex=np.resize(["F", "M", None], N)))
    fit.predict(table.assign(sex=np.resize(["F", "male"], N)))


@pytest.mark.parametrize(
    "labels", [["0", "1", "?"], [0, 1, "unknown"], ["yes", "no", " N/A"], ["b", "a", "-"], ["+", "-", "?"], ["b", "a", "nan"]], ids=str
)  # fmt: skip
def test_a_marker_of_a_missing_label_is_no_class(labels):
    table = TRAIN.assign(kind=np.resize(np.array(labels, object), N))
    clean = table[table["kind"] != labels[2]]
    fit = pmd.fit(clean, "kind", MODEL)
    for learn in (lambda: pmd.fit(table, "kind"), lambda: fit.update(table, "kind"), lambda: pmd.fit(dd.from_pandas(table, 2), "kind")):  # fmt: skip
        with pytest.raises(ValueError, match="marker of a missing label"):
            learn()
    assert len(pmd.fit(table.astype({"kind": "category"}), "kind", MODEL).classes) == 3


@pytest.mark.parametrize(
    "levels",
    [["0", "1", "2", "3+"], ["<1", "1", "2", ">2"], ["2", "4", "more"], ["1-2", "3", "4", "5 or more"], ["1.2.10", "1.3.11", "2.1.12"], [f"1.{j}.10" for j in range(1, 20)]],
    ids=str,
)  # fmt: skip
def test_a_few_values_are_levels(levels):
    table = through_csv(TRAIN.assign(c=np.resize(levels, N)))
    assert set(read_training(table, "kind").schema.categorical["c"]) == set(levels)


@pytest.mark.parametrize("n_rows", [10, 20, 30, 50])
def test_a_small_table_may_have_many_levels(n_rows):
    counties = [f"county {j}" for j in rng().integers(100, size=n_rows)]
    assert "county" in read_training(fish()[:n_rows].assign(county=counties), "kind").schema.categorical


ROW_NUMBERS = {
    "from 0": np.arange(N),
    "from 1001": np.arange(N) + 1001,
    "falling by tens": 5000 - 10 * np.arange(N),
    "half dropped": np.sort(rng().choice(2 * N, N, replace=False)),
    "a range for each class": np.arange(N) + 100_000 * TRAIN["kind"].factorize()[0],
    "floats with a gap": np.r_[np.nan, np.arange(1.0, N)],
    "nullable": pd.array([None, *range(1, N)], "Int64"),
    "padded": [f"{j:04}" for j in range(N)],
    "text": [f"P{j:03}" for j in range(N)],
}


@pytest.mark.parametrize("case", ROW_NUMBERS)
def test_row_numbers_are_no_evidence(case):
    table = TRAIN.assign(weight=ROW_NUMBERS[case]).sample(frac=1, random_state=0)
    with pytest.warns(pmd.DataWarning, match="'weight'.*(numbers the rows|identifier)"):
        fit = pmd.fit(table, "kind", MODEL)
    for new in (table.sort_index(), TRAIN):
        np.testing.assert_allclose(fit.predict_proba(new), probabilities(TRAIN, TRAIN))


@pytest.mark.parametrize("case", ["half dropped", "text"])
def test_row_numbers_are_no_evidence_on_dask(case):
    with pytest.warns(pmd.DataWarning, match="'No'"):
        fit = pmd.fit(dd.from_pandas(TRAIN.assign(No=ROW_NUMBERS[case]), 9), "kind", MODEL)
    assert fit.features == ["x0", "x1", "x2"]


@pytest.mark.parametrize("position", [0, 3])
def test_an_array_may_number_its_rows(position):
    plain = TRAIN.drop(columns="kind").to_numpy()
    numbered = np.insert(plain, position, np.arange(N), axis=1)
    with pytest.warns(pmd.DataWarning, match="numbers the rows"):
        found = probabilities(numbered, numbered, TRAIN["kind"])
    np.testing.assert_allclose(found, probabilities(TRAIN, TRAIN))


def test_the_numbers_of_resampled_rows_and_of_sorted_subjects_are_no_evidence():
    resampled = TRAIN.assign(No=TRAIN.index).sample(2 * N, replace=True, random_state=0)
    visits = TRAIN.assign(No=TRAIN.index * 1.0).loc[TRAIN.index.repeat(rng().integers(1, 5, N))]
    visits["x0"] += rng().normal(size=len(visits))
    for table in (resampled, visits):
        with pytest.warns(pmd.DataWarning, match="groups='No'"):
            assert "No" not in read_training(table, "kind").schema.features


@pytest.mark.parametrize("n_rows", [12, 40, 300, 5000])
@pytest.mark.parametrize("spread", [3, 30, 300, 3e3, 3e5])
def test_sorted_or_distinct_measurements_stay(n_rows, spread):
    draws = np.sort(rng().normal(0, spread, (n_rows, 20)), axis=0)
    table = pd.DataFrame(draws.round()).assign(id=draws[:, 0], noise=rng().normal(size=n_rows))
    assert len(read_training(table, draws[:, 0].round() > 0).schema.features) == 22


LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_any_dataframe_keeps_its_names(library):
    convert = LIBRARIES[library]
    lakes = pd.Categorical(rng().choice(["north", "south", None], N))
    table = TRAIN.assign(lake=lakes, w=rng().integers(1, 4, N), boat=np.arange(N) // 2)
    costs = pd.DataFrame(COSTS).T.rename_axis("what to do").reset_index()
    expected = pmd.fit(table, "kind", MODEL, weights="w", groups="boat", draws=5).decide(table, COSTS)
    fit = pmd.fit(convert(table), "kind", MODEL, weights="w", groups="boat", draws=5)
    found = fit.decide(convert(table.iloc[:, ::-1]), convert(costs))
    pd.testing.assert_frame_equal(found.risks, expected.risks)
    assert found.evaluate(convert(table[["kind"]])).cost == pytest.approx(expected.evaluate("kind").cost)
    assert pmd.decide(convert(expected.probabilities), COSTS).actions.equals(expected.actions)
    X = table[["x0", "lake"]]
    estimator = BayesClassifier(MODEL).fit(convert(X), table["kind"])
    assert estimator.feature_names_in_.tolist() == ["x0", "lake"]
    np.testing.assert_allclose(estimator.predict_proba(convert(X)), probabilities(X, X, table["kind"]))


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_any_series_is_matched_by_position_and_is_no_feature(library):
    table = TRAIN.assign(w=rng().integers(1, 4, N), boat=np.arange(N) // 2)
    other = LIBRARIES[library](table)
    fit = pmd.fit(other, other["kind"], MODEL, weights=other["w"], groups=other["boat"], draws=5)
    assert fit.features == ["x0", "x1", "x2"]
    np.testing.assert_allclose(
        fit.predict_proba(table), probabilities(table, table, weights="w", groups="boat")
    )
    renamed = table.set_axis(table.index[::-1])
    found, expected = (
        fit.decide(renamed, COSTS | {"ask": COSTS["ask"] | {"pike": w}}) for w in (other["w"], "w")
    )
    pd.testing.assert_frame_equal(found.risks, expected.risks)
    assert found.evaluate(other["kind"]).cost == expected.evaluate("kind").cost
    assert set(
        pmd.Loss.zero_one(other["kind"].unique() if library == "polars" else other["kind"][:1]).table
    ) <= set(fit.classes)


def test_pandas_alone_does_not_import_narwhals():
    program = "import sys, pmdecide as p; p.known({'b': 0, 'a': 1}, 1).predict([[0.]]); assert 'narwhals' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("model", [pmd.Auto(), *map(pmd.Gaussian, STRUCTURES)], ids=repr)
@pytest.mark.parametrize(("n_classes", "d"), [(2, 1), (2, 2), (2, 30), (3, 2), (8, 3)])
def test_one_row_a_class_gives_no_certainty(model, n_classes, d):
    rows = rng().normal(size=(200, d))
    with warnings.catch_warnings(action="ignore", category=pmd.DataWarning):
        found = pmd.fit(rows[:n_classes], np.arange(n_classes), model).predict_proba(rows)
    assert found.max(axis=None) < 0.95


@pytest.mark.parametrize("labels", [["pike", "bream", "carp"], [3, 1, 2]], ids=str)
def test_a_loss_works_where_scikit_learn_renumbers_the_labels(labels):
    X, y = TRAIN.drop(columns="kind"), np.array(labels)[TRAIN["kind"].factorize()[0]]
    with_loss = BayesClassifier(MODEL, pmd.Loss.reject(labels, 0.1))
    found, expected = (
        cross_val_predict(e, X, y, cv=2, method="predict_proba") for e in (with_loss, BayesClassifier(MODEL))
    )
    np.testing.assert_allclose(found, expected)
    with pytest.raises(ValueError, match="unknown class"):
        with_loss.fit(X, np.unique(y, return_inverse=True)[1]).predict(X)


def test_a_fold_may_lack_a_class_of_the_loss():
    fold = TRAIN[TRAIN["kind"] != "bream"]
    X = fold.drop(columns="kind")
    estimator = BayesClassifier(MODEL, COSTS).fit(X, fold["kind"])
    costs = pd.DataFrame(COSTS).loc[estimator.classes_]
    assert (
        estimator.predict(X).tolist()
        == costs.columns[(estimator.predict_proba(X) @ costs.to_numpy()).argmin(axis=1)].tolist()
    )


def test_the_estimator_takes_groups_by_position():
    table = TRAIN.loc[TRAIN.index.repeat(3)].reset_index(names="fish")
    table["x0"] += rng().normal(size=len(table)) / 10
    X = table.drop(columns=["kind", "fish"])
    estimator = BayesClassifier(MODEL).fit(X, table["kind"], groups=table["fish"].set_axis(table.index[::-1]))
    np.testing.assert_allclose(estimator.predict_proba(X), probabilities(table, X, groups="fish"))
    assert not np.allclose(estimator.predict_proba(X), probabilities(X, X, table["kind"]))


def test_a_key_with_wide_gaps_is_known_by_its_name():
    table = fish().sort_values("kind")
    keys = np.random.default_rng(0).integers(1, 10**6, len(table)).cumsum()
    with pytest.warns(pmd.DataWarning, match="patient_id"):
        fit = pmd.fit(table.assign(patient_id=keys), "kind", pmd.Gaussian())
    assert fit.predict_proba(table).equals(pmd.fit(table, "kind", pmd.Gaussian()).predict_proba(table))
