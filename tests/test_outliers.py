"""Outliers among the training values, and new rows in other units."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pmdecide as pmd

LOSS = pmd.Loss({"act": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 4}})
pytestmark = pytest.mark.filterwarnings("ignore:.* of these rows are far")


def patients(n, seed=0, spread=0.5, noise=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.3
    table = pd.DataFrame(rng.normal(size=(n, noise))).add_prefix("noise")
    return table.assign(
        score=rng.normal(ill, 1),
        amount=rng.normal(50, 15, n),
        income=rng.lognormal(10 - 0.5 * ill, spread),
        state=np.where(ill, "ill", "well"),
    )


def flags(fit, rows):
    return fit.decide(rows, LOSS, prevalence=fit.prevalence).table["flag"]


def copies(fit, folder):
    fit.save(folder / "bare.nc")
    return [fit, pickle.loads(pickle.dumps(fit)), pmd.load(folder / "bare.nc")]


@pytest.mark.parametrize("factor", [1e-3, 1e-2, 1e3, 0, -1])
@pytest.mark.parametrize(("spread", "noise"), [(0.5, 0), (1.3, 30)])
def test_a_skewed_column_in_other_units_is_named(factor, spread, noise):
    fit = pmd.fit(patients(800, 0, spread, noise), "state", pmd.Gaussian("diagonal"), draws=5)
    new = patients(500, 1, spread, noise)
    assert (flags(fit, new) != "").mean() < 0.01
    assert flags(fit, new.assign(income=new["income"] * factor)).str.contains("income").mean() > 0.95


def test_one_far_cell_among_many_columns_is_enough(tmp_path):
    fit = pmd.fit(patients(1500, noise=100), "state", pmd.Gaussian("shared"), draws=5)
    new = patients(3, 1, noise=100)
    new.loc[0, "noise7"] = 7
    new.loc[1, "income"] /= 1000
    for copy in copies(fit, tmp_path):
        assert [flag.partition("check ")[2] for flag in flags(copy, new)] == ["'noise7'", "'income'", ""]


@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_a_batch_of_high_values_or_a_count_of_zero_is_not_far():
    table = patients(2000).assign(visits=np.random.default_rng(0).geometric(0.3, 2000))
    fit = pmd.fit(table, "state", pmd.Gaussian(), draws=5)
    assert (flags(fit, table.nlargest(60, "income").assign(visits=0)) != "").mean() < 0.1


@pytest.mark.parametrize("merged", [False, True])
def test_auto_integrates_out_a_new_value_like_a_slip(merged, tmp_path):
    train = patients(300)
    slip = train[:1].assign(score=9999.0)
    with pytest.warns(pmd.DataWarning, match="treated as missing: 'score' is 9999 in row 0"):
        if merged:
            fit = copies(pmd.fit(train, "state", draws=20), tmp_path)[-1].update(slip, "state")
        else:
            fit = pmd.fit(pd.concat([train, slip]), "state", draws=20)
    new = patients(5, 1).assign(score=5000.0)
    expected = fit.predict_proba(new.assign(score=np.nan))
    for copy in copies(fit, tmp_path):
        np.testing.assert_allclose(copy.predict_proba(new), expected)
        assert flags(copy, new).str.contains("score").all()


@pytest.mark.parametrize("state", ["well", "ill"])
def test_auto_learns_from_outliers_that_recur(state, tmp_path):
    train = patients(1500)
    large = train.index[train["state"] == state][:12]
    train.loc[large, "amount"] = np.linspace(2000, 9000, 12)
    with pytest.warns(pmd.DataWarning, match="recur"):
        fit = pmd.fit(train, "state", draws=200, random_seed=0)
        lazy = pmd.fit(dd.from_pandas(train, npartitions=3), "state", draws=5)
    new = patients(8, 1).assign(amount=4000.0)
    share = (train["state"] == state).mean()
    ratio = (12 + 2 * share) / (2 * (1 - share)) * (1 - share) / share  # posterior odds over prior odds
    blank = fit.predict_proba(new.assign(amount=np.nan))[state]
    expected = ratio * blank / (ratio * blank + 1 - blank)
    merged = copies(fit, tmp_path)[-1].update(patients(1, 2), "state")
    for copy in copies(fit, tmp_path):
        np.testing.assert_allclose(copy.predict_proba(new)[state], expected)
    draws = fit.probability_draws(new).sel({"class": state}).mean(["chain", "draw"])
    for near in (draws, lazy.predict_proba(new)[state], merged.predict_proba(new)[state]):
        np.testing.assert_allclose(near, expected, atol=0.02)
    np.testing.assert_allclose(fit.predict_proba(new.assign(amount=-4000.0))[state], blank)


def test_a_named_model_keeps_a_slip_which_does_not_blind_it(tmp_path):
    train = patients(200)
    train.loc[7, "amount"] = 99_999
    train.loc[8, "income"] /= 1000
    with pytest.warns(pmd.DataWarning, match="were kept: 'amount' is 99999 in row 7"):
        fit = pmd.fit(train, "state", pmd.Gaussian("diagonal"), random_seed=0)
    mean = fit.idata.posterior["mean"].sel({"class": train.loc[7, "state"], "feature": "amount"}).mean()
    assert mean == pytest.approx(train.groupby("state")["amount"].mean()[train.loc[7, "state"]], rel=0.2)
    assert "row 7" in str(fit.check().findings)
    new = patients(2, 1)
    new.loc[0, "amount"] = 500
    new.loc[1, "income"] /= 1000
    for copy in copies(fit, tmp_path):
        assert [flag.partition("check ")[2] for flag in flags(copy, new)] == ["'amount'", "'income'"]
