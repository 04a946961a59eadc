"""Results do not depend on how a table happens to be laid out."""

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, STRUCTURES, fish, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st

import pmdecide as pmd

MODELS = [*map(pmd.Gaussian, STRUCTURES), pmd.Gaussian(transform="power", calibrate=True), pmd.Auto()]
quick = settings(max_examples=5, deadline=None, derandomize=True, database=None)


def tolerance(model):
    """Calibration works in single precision."""
    return 2e-3 if isinstance(model, pmd.Auto) or model.calibrate else 1e-7


@pytest.mark.parametrize("model", MODELS, ids=repr)
@quick
@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.03]))
def test_order_of_rows_columns_and_labels(model, seed, missing):
    rng = np.random.default_rng(seed)
    train = with_gaps(
        fish(seed).assign(lake=lambda f: rng.choice(["n", "s", "e"], len(f), p=[0.7, 0.2, 0.1])), missing
    )
    renamed = {"pike": "a", "bream": "z", "carp": "m"}
    shuffled = train.sample(frac=1, random_state=seed).iloc[:, ::-1].replace({"kind": renamed})
    fit = pmd.fit(train, "kind", model)
    expected = fit.predict_proba(train).rename(columns=renamed)
    found = pmd.fit(shuffled, "kind", model).predict_proba(train)
    # With other columns first, the Gibbs sampler's random numbers fall on other cells.
    simulated = "gibbs" in fit._fitted.model.samplers
    np.testing.assert_allclose(
        found[expected.columns], expected, atol=0.03 if simulated else tolerance(model)
    )


def test_the_order_of_rows_is_nothing_to_the_gibbs_sampler():
    train = with_gaps(fish(), 0.1)
    one, two = (pmd.fit(data, "kind", pmd.Gaussian()).predict_proba(train) for data in (train, train[::-1]))
    np.testing.assert_allclose(one, two, atol=1e-7)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@quick
@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.03]))
def test_offsets_and_units(model, seed, missing):
    train = with_gaps(fish(seed), missing)
    units = (
        [1e-9] * 3
        if model == pmd.Gaussian("spherical")
        else np.random.default_rng(seed).permutation([1e-9, 1, 1e9])
    )
    moved = train.copy()
    moved.iloc[:, :3] = (train.iloc[:, :3] + np.array([1e6, -1e4, 0])) * units
    one, two = (
        pmd.fit(data, "kind", model, draws=100, random_seed=1).decide(data, COSTS) for data in (train, moved)
    )
    np.testing.assert_allclose(two.probabilities, one.probabilities, atol=tolerance(model))
    np.testing.assert_allclose(
        two.table["risk_high"], one.table["risk_high"], atol=1e-3 + 9 * tolerance(model)
    )


@pytest.mark.parametrize("model", [pmd.Gaussian(), pmd.Auto()], ids=repr)
def test_a_seed_fixes_the_result_whatever_is_asked_first(model):
    train = with_gaps(fish(), 0.05)
    one, two, other = (pmd.fit(train, "kind", model, draws=50, random_seed=seed) for seed in (7, 7, 8))
    tree = one.idata
    pd.testing.assert_frame_equal(two.decide(train, COSTS).table, one.decide(train, COSTS).table)
    assert two.idata.posterior.equals(tree.posterior) and not other.idata.posterior.equals(tree.posterior)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_classes_far_apart_leave_a_close_pair_as_it_was(structure):
    def table(distance):
        train = fish(5)
        train.loc[train["kind"] == "bream", "x0"] += distance
        prior = pmd.ConjugatePrior(mean=10, mean_strength=1e-20, scale=1)
        fit = pmd.fit(train, "kind", pmd.Gaussian(structure, prior=prior), draws=200, random_seed=1)
        return fit.decide(train[train["kind"] != "bream"], COSTS).table[["risk", "risk_low", "risk_high"]]

    np.testing.assert_allclose(table(1e6), table(1e4), atol=2e-3)


def test_changing_the_data_afterwards_changes_no_result():
    train = fish()
    X, y = train.iloc[:, :3].to_numpy().copy(), train["kind"].to_numpy()
    expected = pmd.fit(X, y, pmd.Gaussian(), draws=50, random_seed=1).decide(X, COSTS).table
    decisions = pmd.fit(X, y, pmd.Gaussian(), draws=50, random_seed=1).decide(X, COSTS)
    X[:] = 0
    pd.testing.assert_frame_equal(decisions.table, expected)


def test_a_large_array_that_was_overwritten_is_noticed(monkeypatch):
    monkeypatch.setattr("pmdecide._data.features.CELLS_WORTH_COPYING", 0)
    train = fish()
    X = train.iloc[:, :3].to_numpy().copy()
    decisions = pmd.fit(X.copy(), train["kind"].to_numpy(), pmd.Gaussian(), draws=10).decide(X)
    X *= 1.01
    with pytest.raises(ValueError, match="changed in place"):
        _ = decisions.table


def test_the_order_of_rows_is_nothing_where_the_default_model_scores_a_sample():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6000, 3)), columns=list("abc"))
    table["kind"] = np.where(
        np.sin(2 * table["a"]) + table["b"] > rng.logistic(size=6000) / 2, "pike", "bream"
    )
    fits = [pmd.fit(rows, "kind", random_seed=0) for rows in (table, table.sort_values("b"))]
    pd.testing.assert_frame_equal(*(fit.predict_proba(table[:300]) for fit in fits), atol=1e-4)
