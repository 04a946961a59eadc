"""The kind of model that docs/architecture.md adds works everywhere, with no other change."""

import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, averaged, with_gaps
from scipy import integrate, stats

import pmdecide as pmd

PAGE = Path(__file__).parents[1] / "docs" / "architecture.md"
RATES = {"pike": [6, 1], "bream": [2, 2], "carp": [3, 5]}


@pytest.fixture(scope="module")
def poisson():
    names = {"__name__": __name__}
    for block in re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        exec(block, names)
    return names["Poisson"]()


@pytest.fixture(scope="module")
def train():
    rng = np.random.default_rng(0)
    kinds = rng.choice(list(RATES), 90, p=[0.3, 0.2, 0.5])
    counts = pd.DataFrame(rng.poisson([RATES[kind] for kind in kinds]), columns=["bites", "jumps"])
    return with_gaps(counts.assign(kind=kinds), 0.1)


@pytest.fixture(scope="module")
def fit(poisson, train):
    return pmd.fit(train, "kind", poisson, draws=250, random_seed=1)


def test_it_predicts_as_quadrature_does(fit, train):
    joint = {}
    for kind, bites in train.groupby("kind")["bites"]:
        posterior = stats.gamma(1 + bites.sum(), scale=1 / (1 + bites.count()))
        density = integrate.quad(lambda rate, p=posterior: p.pdf(rate) * stats.poisson.pmf(4, rate), 0, 15)[0]
        joint[kind] = (len(bites) + 1) * density
    found = fit.predict_proba(pd.DataFrame({"bites": [4], "jumps": [np.nan]})).iloc[0]
    np.testing.assert_allclose(found, pd.Series(joint) / sum(joint.values()))


def test_it_decides_with_intervals_and_has_a_tree(fit, train):
    table = fit.decide(train, COSTS).table
    assert (table["risk_low"] <= table["risk_high"]).all()
    assert ((table["risk_low"] < table["risk"]) & (table["risk"] < table["risk_high"])).mean() > 0.8
    intensity = fit.idata.posterior["intensity"].sel({"class": "pike", "feature": "bites"})
    assert abs(intensity.mean() - 6) < 3 * intensity.std()


def test_it_leaves_rows_out_and_is_checked(fit, poisson, train):
    refit = pmd.fit(train[1:], "kind", poisson).predict_proba(train[:1])
    assert fit.loo().elpd_i[0] == pytest.approx(np.log(refit.at[0, train.at[0, "kind"]]))
    assert fit.check().ok


def test_it_is_saved_reported_updated_and_fitted_on_dask(fit, poisson, train, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pmd.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.decide(train, COSTS).table, fit.decide(train, COSTS).table)
    page = Path(fit.decide(train, COSTS).report(tmp_path / "report.html", truth=train["kind"])).read_text(
        "utf-8"
    )
    assert "Independent Poisson counts" in page
    updated = pmd.fit(train[:50], "kind", poisson).update(train[50:], "kind")
    for other in (updated, pmd.fit(dd.from_pandas(train, 3), "kind", poisson)):
        np.testing.assert_allclose(other.predict_proba(train), fit.predict_proba(train))


def test_it_is_a_member_of_an_ensemble(fit, train, tmp_path):
    gaussian = pmd.fit(train, "kind", pmd.Gaussian("diagonal"))
    average = averaged(fit, [fit._fitted.model, gaussian._fitted.model], [0.6, 0.4])
    average.save(tmp_path / "fit.nc")
    loaded = pmd.load(tmp_path / "fit.nc")
    expected = 0.6 * fit.predict_proba(train) + 0.4 * gaussian.predict_proba(train)
    np.testing.assert_allclose(loaded.predict_proba(train), expected)
    assert {"member0::intensity", "member1::mean", "weight"} <= set(loaded.idata.posterior)
    assert loaded.decide(train, COSTS).table.equals(average.decide(train, COSTS).table)
