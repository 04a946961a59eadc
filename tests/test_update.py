"""`fit.update` equals a fit to all rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, fish, with_gaps

import pmdecide as pmd

PRIOR = pmd.ConjugatePrior(mean=10, mean_strength=0.3, scale=[2, 5, 9], dof=4.5, class_counts=2)


@pytest.fixture
def merging(monkeypatch):
    """Treat every fit as too large to keep its rows."""
    monkeypatch.setattr("pmdecide._models.updating.CELLS_WORTH_COPYING", 0)


def lakes(train):
    return train.assign(lake=np.random.default_rng(0).choice(["n", "s", "e"], len(train)))


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("prior", [PRIOR, None], ids=["explicit", "default"])
def test_merging_one_row_at_a_time(structure, prior, merging):
    train, model = lakes(fish()), pmd.Gaussian(structure, prior=prior)
    fit = first = pmd.fit(train[:25], "kind", model, draws=20, random_seed=1)
    before = first.predict_proba(train)
    for i in range(25, len(train)):
        fit = fit.update(train[i : i + 1], "kind")
    whole = pmd.fit(train, "kind", model, draws=20, random_seed=1)
    np.testing.assert_allclose(fit.predict_proba(train), whole.predict_proba(train), rtol=1e-9)
    np.testing.assert_allclose(fit.idata.posterior["mean"], whole.idata.posterior["mean"], rtol=1e-9)
    pd.testing.assert_frame_equal(first.predict_proba(train), before)


@pytest.mark.parametrize("model", [pmd.Gaussian(prior=PRIOR), pmd.Auto()], ids=["named", "auto"])
def test_a_small_fit_takes_new_classes_levels_gaps_and_weights(model):
    train = with_gaps(lakes(fish()), 0.05)
    early = (train["kind"] != "bream") & (train["lake"] != "e")
    weights = pd.Series(np.where(early, 1.0, 2.5), train.index)
    fit = pmd.fit(train[early], "kind", model).update(train[~early], "kind", weights=weights)
    whole = pmd.fit(train, "kind", model, weights=weights)
    np.testing.assert_allclose(fit.predict_proba(train), whole.predict_proba(train), atol=2e-3)
    assert fit.classes == ["bream", "carp", "pike"]


@pytest.mark.parametrize("model", [pmd.Gaussian(), pmd.Auto()], ids=repr)
def test_merging_with_gaps_is_close_to_a_fit_to_all_rows(model, merging):
    train = with_gaps(fish(sizes={"pike": 900, "bream": 400, "carp": 700}), 0.1)
    fit, whole = pmd.fit(train[:1000], "kind", model), pmd.fit(train, "kind", model).predict_proba(train)
    distance = [
        np.abs(f.predict_proba(train) - whole).mean().mean() for f in (fit, fit.update(train[1000:], "kind"))
    ]
    assert distance[1] < distance[0] * (0.7 if isinstance(model, pmd.Auto) else 0.1)


def test_without_its_rows_a_fit_refuses_a_new_class_and_names_an_outlier(merging):
    train = fish()
    fit = pmd.fit(train[:50], "kind", pmd.Gaussian("diagonal")).update(train[50:], "kind")
    with pytest.raises(ValueError, match="the new class 'eel'"):
        fit.update(train[:1].assign(kind="eel"), "kind")
    with pytest.warns(pmd.DataWarning, match="'x1' is 999 in row 'r0'"):
        merged = fit.update(train[:1].assign(x1=999.0), "kind")
    with pytest.warns(pmd.DataWarning, match="were kept"):
        whole = pmd.fit(pd.concat([train, train[:1].assign(x1=999.0)]), "kind", pmd.Gaussian("diagonal"))
    np.testing.assert_allclose(merged.predict_proba(train), whole.predict_proba(train))


@pytest.mark.parametrize("step", [1, 200])
@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_far_rows_are_judged_by_the_merged_rows_too(step, merging):
    rows = fish(sizes={"pike": 150, "bream": 100, "carp": 150}, separation=15).astype({"kind": "category"})
    train, test = with_gaps(rows[:150], 0.05), rows[150:].copy()
    first = train.dropna().query("kind != 'bream'").groupby("kind").head(15 if step > 1 else 2)
    fit, rest = pmd.fit(first, "kind", pmd.Gaussian("diagonal"), draws=5), train.drop(first.index)
    for start in range(0, len(rest), step):
        fit = fit.update(rest[start : start + step], "kind")
    test.loc["r200", "x1"] += 300
    flags = fit.decide(test).table["flag"]
    assert flags[flags != ""].to_dict() == {"r200": "far from every class: check 'x1'"}


def test_one_row_may_be_a_series_or_a_dict_and_an_array_must_fit():
    train, model = fish(), pmd.Gaussian()
    fit, whole = pmd.fit(train[:-1], "kind", model), pmd.fit(train, "kind", model).predict_proba(train)
    for row in (train.iloc[-1], train.iloc[-1].to_dict()):
        pd.testing.assert_frame_equal(fit.update(row, "kind").predict_proba(train), whole)
    X, y = train.drop(columns="kind").to_numpy(), train["kind"].to_numpy()
    with pytest.raises(ValueError, match="3 columns, but the model has 2"):
        pmd.fit(X[:, 1:], y, model).update(X, y)


def test_new_rows_are_refused_as_the_first_were():
    train = lakes(fish())
    fit = pmd.fit(train, "kind", pmd.Gaussian())
    with pytest.raises(ValueError, match="looks continuous"):
        fit.update(train.assign(kind=train["x0"]), "kind")
    with pytest.raises(ValueError, match="'lake' looks like an identifier"):
        fit.update(train.assign(lake=train.index), "kind")
