"""Weights, copies and groups are counted for what they are worth, and cannot vouch for themselves."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish, with_gaps

import pmdecide as pmd
from pmdecide._math.design_effect import effective_labels, intraclass_correlation

EVEN = dict.fromkeys(["pike", "bream", "carp"], 1 / 3)


@pytest.fixture(scope="module")
def train():
    return fish(d=6, separation=0.6).assign(lake=["n", "s", "s"] * 24 + ["n"])


@pytest.fixture(scope="module")
def plain(train):
    return pmd.fit(train, "kind", draws=100, random_seed=0)


def worth(fit):
    return fit._fitted.summary.class_counts.sum()


def width(decisions):
    return (decisions.table["risk_high"] - decisions.table["risk_low"]).mean()


def visits(table, times, noise, seed=0):
    """Each row so many times, a little changed, under its name as `fish`."""
    repeated = table.loc[table.index.repeat(times)].rename_axis("fish").reset_index()
    numeric = repeated.select_dtypes("number")
    return repeated.assign(**(numeric + noise * np.random.default_rng(seed).normal(size=numeric.shape)))


def test_a_file_appended_twice_gives_the_fit_of_the_file(train, plain):
    twice = pmd.fit(pd.concat([train, train], ignore_index=True), "kind", draws=100, random_seed=0)
    np.testing.assert_allclose(twice.predict_proba(train), plain.predict_proba(train), atol=2e-3)
    assert "146 rows are worth about 73 independent rows" in " ".join(repr(twice).split())
    one, two = (fit.decide_left_out(COSTS) for fit in (plain, twice))
    np.testing.assert_allclose(two.probabilities[:73], one.probabilities, atol=0.03)
    intervals = [decisions.evaluate().policies.iloc[0] for decisions in (one, two)]
    widths = [interval["expected_high"] - interval["expected_low"] for interval in intervals]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


@pytest.mark.parametrize("how", ["oversampled", "balancing weights", "on Dask"])
def test_balancing_changes_only_the_prevalence(how, train, plain):
    times = train["kind"].map({"pike": 2, "bream": 5, "carp": 1})
    if how == "oversampled":
        fit = pmd.fit(train.loc[train.index.repeat(times)], "kind")
    else:
        table = train.assign(weight=times * 1e-3)
        fit = pmd.fit(dd.from_pandas(table, 3) if how == "on Dask" else table, "kind", weights="weight")
    assert worth(fit) == pytest.approx(73)
    np.testing.assert_allclose(fit.prevalence, 1 / 3, atol=0.03)
    for own, other in zip(fit.members, plain.members, strict=True):
        np.testing.assert_allclose(
            own.predict_proba(train, EVEN), other.predict_proba(train, EVEN), atol=2e-3
        )


@pytest.mark.parametrize("scale", [1e-4, 3000])
def test_survey_weights_are_worth_kishs_size_on_any_scale(scale, train):
    weights = pd.Series(np.random.default_rng(1).lognormal(0, 0.6, len(train)), train.index)
    fit, scaled = (pmd.fit(train, "kind", weights=weights * factor) for factor in (1, scale))
    np.testing.assert_allclose(scaled.predict_proba(train), fit.predict_proba(train), atol=2e-3)
    by_class = weights.groupby(train["kind"])
    assert worth(scaled) == pytest.approx((by_class.sum() ** 2 / by_class.apply(lambda w: w @ w)).sum())


@pytest.mark.parametrize("seed", range(3))
def test_repeats_that_chance_explains_stay_separate_rows(seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["z", "a"], 900, p=[0.7, 0.3])
    table = pd.DataFrame(rng.poisson(np.where(kind[:, None] == "z", [0.5, 2, 1], [1, 3, 0.3]))).assign(
        kind=kind
    )
    fit = pmd.fit(table, "kind")
    assert worth(fit) == 900
    counted = pmd.fit(table.value_counts().reset_index(), "kind", weights="count")
    assert worth(counted) == 900
    np.testing.assert_allclose(counted.predict_proba(table), fit.predict_proba(table), atol=0.03)


def test_a_large_tables_copies_are_found_from_a_sample(monkeypatch):
    monkeypatch.setattr("pmdecide._data.weighing._MOST_SAMPLED_ROWS", 2000)
    table = fish(sizes={"pike": 30, "carp": 6000})
    fit = pmd.fit(table.loc[table.index.repeat(table["kind"].map({"pike": 200, "carp": 1}))], "kind")
    np.testing.assert_allclose(fit._fitted.summary.class_counts, [6000, 30], rtol=0.1)


@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_a_named_model_counts_weights_but_leaves_whole_rows_out(structure):
    table = fish(sizes={"pike": 12, "carp": 9}).assign(weight=np.random.default_rng(0).uniform(500, 2000, 21))
    model = pmd.Gaussian(
        structure, prior=pmd.ConjugatePrior(mean=10, mean_strength=0.3, scale=[2, 5, 9], dof=4.5)
    )
    fit = pmd.fit(table, "kind", model, weights="weight", draws=10)
    assert worth(fit) == pytest.approx(table["weight"].sum())
    refits = [
        pmd.fit(table.drop(row), "kind", model, weights="weight").predict_proba(table.loc[[row]])
        for row in table.index
    ]
    left_out = fit.decide_left_out()
    np.testing.assert_allclose(left_out.probabilities, pd.concat(refits), atol=1e-6)
    interval = left_out.evaluate().policies.iloc[0]
    assert interval["expected_high"] - interval["expected_low"] > 0.1


def test_copies_do_not_fool_the_check_of_a_named_model():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 12))).assign(kind=["z", "a"] * 30)
    fit = pmd.fit(pd.concat([noise] * 6, ignore_index=True), "kind", pmd.Gaussian(), draws=10)
    assert not fit.check().table.at["skill", "ok"]
    assert fit.decide_left_out().evaluate().cost > 0.35


@pytest.mark.parametrize("model", [pmd.Auto(), pmd.Gaussian(calibrate=True)], ids=repr)
def test_groups_govern_intervals_and_left_out_costs(model, train):
    options = {"draws": 250, "random_seed": 0}
    once = pmd.fit(train, "kind", model, **options)
    grouped = pmd.fit(visits(train, 6, 0.05), "kind", model, groups="fish", **options)
    assert grouped.features == once.features and worth(grouped) == pytest.approx(73, rel=0.03)
    assert width(grouped.decide(train, COSTS)) == pytest.approx(width(once.decide(train, COSTS)), rel=0.25)
    assert grouped.loo().elpd / 6 < once.loo().elpd + 6


def test_groups_whose_rows_are_unrelated_cost_nothing():
    table = fish(sizes={"pike": 300, "carp": 500})
    assert worth(pmd.fit(table, "kind", groups=np.arange(800) % 100)) > 700


def test_the_intraclass_correlation_is_that_of_a_random_effect():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(2000), rng.integers(1, 6, 2000))
    cells = np.sqrt(0.4) * rng.normal(size=(3, 2000))[:, groups] + np.sqrt(0.6) * rng.normal(
        size=(3, len(groups))
    )
    assert intraclass_correlation(cells + groups % 2, groups % 2, groups, 2) == pytest.approx(0.4, abs=0.03)


def test_effective_labels_give_a_weighted_share_its_variance():
    labels = np.random.default_rng(0).random((20_000, 600)) < 0.1
    shares = 9 * labels.sum(axis=1) / (9 * labels + ~labels).sum(axis=1)
    size = effective_labels(np.array([540.0, 540.0]), np.array([1.0, 9.0])).sum()
    assert 0.25 / size == pytest.approx(shares.var(), rel=0.05)


def test_groups_are_saved_and_go_on_in_an_update(train, tmp_path):
    table = visits(with_gaps(train, 0.02), 3, 0.3)
    fit = pmd.fit(table, "kind", pmd.Gaussian("shared"), groups="fish", draws=20)
    fit.save(tmp_path / "fit.nc", training_rows=True)
    np.testing.assert_allclose(pmd.load(tmp_path / "fit.nc").loo().elpd_i, fit.loo().elpd_i)
    first = pmd.fit(table[::2], "kind", pmd.Gaussian("shared"), groups="fish")
    updated = first.update(table[1::2], "kind", groups="fish")
    np.testing.assert_allclose(updated.predict_proba(table), fit.predict_proba(table), atol=1e-4)
    with pytest.raises(ValueError, match="new rows need `groups=`"):
        first.update(table[1::2], "kind")


def test_groups_in_any_form_agree_and_bad_ones_are_refused(train):
    table = visits(train, 2, 0.1)
    expected = pmd.fit(table, "kind", pmd.Gaussian(), groups="fish").predict_proba(train)
    for groups in (
        table["fish"][::-1],
        table["fish"].factorize()[0],
        (" " + table["fish"]).where(table.index % 2 == 0, table["fish"]).tolist(),
    ):
        fit = pmd.fit(table.drop(columns="fish"), "kind", pmd.Gaussian(), groups=groups)
        np.testing.assert_allclose(fit.predict_proba(train), expected)
    for groups, message in [
        ("boat", "no column 'boat' for the groups"),
        (table["fish"].mask(table.index == 5), "Row 5 has no value"),
        ([1] * 146, "same value"),
        ([1, 2], "2 values in the groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            pmd.fit(table, "kind", groups=groups)
    with pytest.raises(TypeError, match="rows in memory"):
        pmd.fit(dd.from_pandas(table, 2), "kind", groups="fish")


@pytest.mark.parametrize(
    ("name", "as_number"), [("id", True), ("patient_id", False), ("tag", False), ("tag", True)]
)
def test_a_repeated_identifier_is_no_feature(name, as_number, train):
    table = visits(train, 4, 0.1).rename(columns={"fish": name})
    if as_number:
        table[name] = table[name].factorize()[0] + 1000
    with pytest.warns(pmd.DataWarning, match=f"groups='{name}'"):
        assert name not in pmd.fit(table, "kind", pmd.Gaussian("diagonal")).features
    assert name in pmd.fit(table.astype({name: "category"}), "kind", pmd.Gaussian("diagonal")).features


def test_a_measurement_that_settles_the_label_is_no_identifier():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(20, 80, 500), "income": rng.integers(10**4, 10**5, 500)})
    table = pd.concat([table.assign(retired=table["age"] > 64)] * 2)
    assert pmd.fit(table, "retired", pmd.Gaussian()).features == ["age", "income"]
