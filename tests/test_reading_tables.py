"""Tables as people really keep them: the same result as from clean data, or a message with the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fish, with_gaps
from scipy import special

import pmdecide as pmd

MODEL = pmd.Gaussian("shared")


@pytest.fixture
def mixed():
    rng, train = np.random.default_rng(0), fish()
    pike = train["kind"] == "pike"
    lake = np.where(pike & (rng.random(len(train)) < 0.6), "north", rng.choice(["south", "east"], len(train)))
    table = train.assign(
        lake=lake, tagged=rng.random(len(train)) < 0.3 + 0.4 * pike, fins=rng.integers(2, 9, len(train))
    )
    return table.reset_index(drop=True)


def probabilities(train, new=None, target="kind"):
    return pmd.fit(train, target, MODEL).predict_proba(train if new is None else new).to_numpy()


def test_text_is_dirichlet_categorical_given_the_class(mixed):
    numeric = np.log(probabilities(mixed.drop(columns=["lake", "tagged"])))
    for column in ("lake", "tagged"):
        counts = pd.crosstab(mixed[column], mixed["kind"]) + 1
        numeric += np.log(counts / counts.sum()).to_numpy()[counts.index.get_indexer(mixed[column])]
    np.testing.assert_allclose(probabilities(mixed), special.softmax(numeric, axis=1))


@pytest.mark.parametrize("model", [MODEL, pmd.Auto()], ids=repr)
def test_a_new_level_counts_as_missing_and_is_flagged(mixed, model):
    fit = pmd.fit(mixed, "kind", model, draws=10)
    decisions = fit.decide(mixed[:2].assign(lake=["west", None]))
    np.testing.assert_allclose(decisions.probabilities, fit.predict_proba(mixed[:2].assign(lake=np.nan)))
    assert decisions.table["flag"].tolist() == ["new level in 'lake', taken as missing", ""]


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype({"lake": "category", "kind": "category"}),
        lambda t: pl.from_pandas(t.convert_dtypes()),
        lambda t: pl.from_pandas(t.convert_dtypes()).cast({"lake": pl.Categorical, "kind": pl.Enum(["bream", "carp", "pike"])}),
        lambda t: pd.read_csv(io.StringIO(t.to_csv(index=False)), dtype=str),
        lambda t: pd.read_csv(io.StringIO(t.to_csv(index=False).replace(",", " , "))),
        lambda t: t.assign(lake=t["lake"].where(t.index % 2 == 0, " " + t["lake"]), kind=t["kind"].where(t.index % 3 == 0, t["kind"] + " ")),
    ],
)  # fmt: skip
@pytest.mark.parametrize("missing", [0, 0.1])
def test_all_containers_and_spellings_agree(mixed, convert, missing):
    clean = with_gaps(mixed, missing) if missing else mixed
    expected = probabilities(clean)
    np.testing.assert_allclose(probabilities(convert(clean)), expected, atol=1e-9)
    np.testing.assert_allclose(probabilities(convert(clean), clean), expected, atol=1e-9)
    np.testing.assert_allclose(probabilities(clean, convert(clean)), expected, atol=1e-9)


def test_arrays_and_lists_agree_with_frames(mixed):
    numbers = mixed[["x0", "x1", "x2"]]
    for table in (numbers, mixed.drop(columns="kind")):
        for X in (table.to_numpy(), table.to_numpy().tolist()):
            found = probabilities(X, target=mixed["kind"].tolist())
            np.testing.assert_allclose(found, probabilities(table, target=mixed["kind"]))


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [True, False],
        [7, -3],
        [2.0, 1.0],
        pd.Categorical(["hi", "lo"], ["lo", "hi"], ordered=True),
    ],
    ids=["text", "bool", "int", "float", "categorical"],
)
def test_labels_come_back_as_given(labels):
    target = pd.Series(labels).repeat(10).reset_index(drop=True)
    X = pd.DataFrame({"x": np.repeat([0.0, 10.0], 10) + np.arange(20) / 20})
    fit = pmd.fit(X, target, MODEL, draws=5)
    pd.testing.assert_series_equal(fit.predict(X), target, check_names=False)
    pd.testing.assert_series_equal(fit.decide(X).actions, target, check_names=False)
    assert set(fit.idata.posterior["class"].values) == set(fit.predict_proba(X).columns) == set(labels)


def test_new_data_in_any_shape(mixed):
    fit = pmd.fit(mixed, "kind", MODEL, draws=5)
    expected = fit.predict_proba(mixed)
    pd.testing.assert_frame_equal(
        fit.predict_proba(mixed.iloc[:, ::-1].assign(when=pd.Timestamp(0))), expected
    )
    for one in (mixed[3:4], mixed.iloc[3], mixed.iloc[3].to_dict()):
        np.testing.assert_allclose(fit.predict_proba(one), expected[3:4])
    none = mixed[:0]
    assert fit.predict_proba(none).shape == (0, 3) and fit.decide(none).table.shape == (0, 9)
    assert len(fit.predict(none)) == 0 and fit.probability_draws(none).shape == (4, 5, 0, 3)


def test_a_target_series_is_matched_by_index_and_is_no_feature(mixed):
    expected = probabilities(mixed)
    np.testing.assert_allclose(probabilities(mixed, target=mixed["kind"][::-1]), expected)
    with pytest.raises(ValueError, match="lacks rows 0"):
        pmd.fit(mixed.drop(columns="kind"), mixed["kind"].set_axis(mixed.index + 1))


def test_empty_rows_change_nothing_and_unlabelled_ones_get_a_notice(mixed):
    mixed["kind"] = mixed["kind"].map({"pike": 3, "carp": 1, "bream": 2})
    spaced = mixed.reindex([-1, *mixed.index, -2])
    pd.testing.assert_frame_equal(*(pmd.fit(t, "kind", MODEL).predict_proba(mixed) for t in (spaced, mixed)))
    spaced.loc[-2, "x0"] = 1.0
    with pytest.warns(pmd.DataWarning, match="1 row with no label: -2"):
        np.testing.assert_allclose(probabilities(spaced, mixed), probabilities(mixed))


def test_a_saved_index_is_left_out(mixed):
    with pytest.warns(pmd.DataWarning, match="index_col=0"):
        np.testing.assert_allclose(
            probabilities(pd.read_csv(io.StringIO(mixed.to_csv()))), probabilities(mixed)
        )


def test_weights_made_from_a_feature_leave_it_a_feature(mixed):
    assert "x0" in pmd.fit(mixed, "kind", MODEL, weights=mixed["x0"] / 10).features
    assert "fins" not in pmd.fit(mixed, "kind", MODEL, weights=mixed["fins"]).features


def test_letter_case(mixed):
    fit = pmd.fit(mixed, "kind", MODEL)
    mixed.loc[0, "lake"] = "North"
    with pytest.warns(pmd.DataWarning, match="'North'.*'north'"):
        fit.predict(mixed)
    with pytest.raises(ValueError, match=r"'lake'.*'North', 'north'"):
        pmd.fit(mixed, "kind")
    with pytest.raises(ValueError, match=r"target 'lake'.*'North', 'north'"):
        pmd.fit(mixed, "lake")
    assert {"North", "north"} < set(pmd.fit(mixed.astype({"lake": "category"}), "lake", MODEL).classes)


def spoiled(table, *values):
    return table.assign(x1=[*values, *table["x1"].round(1).astype(str)[len(values) :]])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.assign(kind="pike"), "only one class, 'pike'"),
        (lambda t: t.assign(kind=t["x0"]), "'kind' looks continuous"),
        (lambda t: t.drop(columns="kind"), "no column 'kind'"),
        (lambda t: t.assign(kind=[*t["kind"][1:], "Total"]), "one row labelled 'Total'"),
        (
            lambda t: t.assign(lake=["L\u00e9man", "Le\u0301man", *t["lake"][2:]]),
            "'lake' has values that differ only",
        ),
        (lambda t: t[["kind"]], "no columns besides the target"),
        (
            lambda t: t.assign(x1=t["x1"].where(t.index != 4, np.inf)),
            "'x1' has an infinite value, inf, in row 4",
        ),
        (lambda t: t.rename(columns={"x1": "x0 "}), "Duplicate column names: 'x0'"),
        (lambda t: t.assign(day=pd.date_range("2020", periods=len(t))), "'day' holds dates"),
        (lambda t: t.assign(day=np.resize(["01/02/2024", "13/02/2024"], len(t))), "'day' holds dates"),
        (lambda t: t.assign(day=np.resize(["2024-02-01", "2024-02-13"], len(t))), "'day' holds dates"),
        (lambda t: spoiled(t, "?"), r"'x1' should hold numbers but has text: '\?'.*na_values"),
        (lambda t: spoiled(t, "n/a", "1 200"), "'n/a', '1 200'"),
        (lambda t: spoiled(t, *["?"] * 60), "'x1' should hold numbers"),
        (lambda t: t.assign(x1=np.resize(["1,5", "2,5"], len(t))), "'1,5', '2,5'.*replace"),
        (lambda t: t.assign(x1=np.resize(["$1,200.50", "$3.00"], len(t))), "'x1' should hold numbers"),
        (lambda t: t.assign(x1=np.resize(["12 %", "7%"], len(t))), "'x1' should hold numbers"),
    ],
)
def test_refusals_name_the_cause(mixed, spoil, message):
    with pytest.raises(ValueError, match=message):
        pmd.fit(spoil(mixed), "kind")


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda t: t.drop(columns="x2"), ValueError, "lacks the column 'x2'"),
        (lambda t: t.assign(x0=-np.inf), ValueError, "'x0' has an infinite value"),
        (lambda t: spoiled(t, "1,5"), ValueError, "'x1' should hold numbers but has text: '1,5'"),
        (lambda t: t.drop(columns="kind").to_numpy(), TypeError, "an array has none"),
    ],
)
def test_refusals_of_new_rows(mixed, spoil, error, message):
    with pytest.raises(error, match=message):
        pmd.fit(mixed, "kind", MODEL).predict(spoil(mixed))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(mixed, weight):
    with pytest.raises(ValueError, match="weight of row 5"):
        pmd.fit(mixed.assign(w=np.where(mixed.index == 5, weight, 1)), "kind", weights="w")
