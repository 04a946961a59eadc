"""What features are worth, against normal theory and against refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmdecide as pmd

LOSS = {"treat": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 4}}
SHIFTS = {"noise": 0.0, "strong": 1.6, "weak": 0.8}


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.3
    rows = pd.DataFrame({name: rng.normal(size=n) + shift * ill for name, shift in SHIFTS.items()})
    return rows.assign(y=np.where(ill, "ill", "well"))


def bayes_risk(names, share=0.3):
    distance = np.linalg.norm([SHIFTS[name] for name in names])
    if not distance:
        return min(1 - share, 4 * share)
    cut = np.log((1 - share) / (4 * share)) / distance + distance / 2
    return (1 - share) * stats.norm.sf(cut) + 4 * share * stats.norm.cdf(cut - distance)


def fitted(rows, model=None):
    return pmd.fit(rows, "y", model, draws=10, random_seed=0, progressbar=False)


@pytest.mark.parametrize("share", [0.3, 0.1])
def test_the_rise_in_cost_is_that_of_the_bayes_risk_for_features_and_sets(share):
    sets = {"noise": "noise", "strong": ["strong"], "weak": "weak", "both": ["weak", "strong"]}
    stated = None if share == 0.3 else {"well": 1 - share, "ill": share}
    found = fitted(table(30_000), pmd.Gaussian("shared")).importance(LOSS, sets, prevalence=stated)
    assert found.index.tolist() == ["both", "strong", "weak", "noise"] and found.columns.tolist() == ["cost", "low", "high"]  # fmt: skip
    for name, line in found.iterrows():
        rise = bayes_risk(set(SHIFTS) - set(np.atleast_1d(sets[name])), share) - bayes_risk(SHIFTS, share)
        assert line["cost"] == pytest.approx(
            rise, abs=line["high"] - line["low"]
        )  # about three standard errors
        assert line["high"] - line["low"] < 0.04


def test_intervals_cover():
    rise = bayes_risk(["weak"]) - bayes_risk(SHIFTS)
    lines = [
        fitted(table(400, seed), pmd.Gaussian("shared")).importance(LOSS, "strong").iloc[0]
        for seed in range(80)
    ]
    assert 0.78 <= np.mean([line["low"] <= rise <= line["high"] for line in lines]) <= 0.99


def test_noise_that_a_wide_model_memorised_is_worth_nothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 40))).assign(y=np.resize(["ill", "well"], 200))
    fit = fitted(rows, pmd.Gaussian("full"))
    assert (fit.predict(rows) == rows["y"]).mean() > 0.9
    assert fit.importance(features={"all": range(40)}).loc["all", "low"] < 0


def test_the_default_model_text_and_a_telling_blank():
    rows = table(1200)
    rng = np.random.default_rng(1)
    ill = rows["y"] == "ill"
    rows["colour"] = np.where(rng.random(1200) < np.where(ill, 0.9, 0.1), "red", "blue")
    rows["ticked"] = pd.Series("x", rows.index).where(rng.random(1200) < np.where(ill, 0.9, 0.1))
    found = fitted(rows.drop(columns="strong")).importance(LOSS)
    assert (
        set(found.index[:2]) == {"colour", "ticked"} and found.loc["noise", "low"] <= 0 < found["low"].iloc[0]
    )
    ax = pmd.plots.importance(found, most=2)
    assert [text.get_text() for text in ax.get_yticklabels()] == found.index[:2].tolist()


def test_bad_requests_are_refused_by_name(tmp_path):
    fit = fitted(table(100), pmd.Gaussian("shared"))
    with pytest.raises(ValueError, match="'size' names 'width'"):
        fit.importance(LOSS, {"size": ["weak", "width"]})
    with pytest.raises(ValueError, match="'size' has no column"):
        fit.importance(LOSS, {"size": []})
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="training_rows=True"):
        pmd.load(tmp_path / "fit.nc").importance()
