"""Costs by row, uncertain costs, utilities, and what a loss implies."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from questions import (
    TRIAGE,
    drawn_probabilities,
    patients,
)
from scipy import stats

import pmdecide as pmd
from pmdecide._decisions.loss import as_loss

ROWS = patients(60).assign(harm=np.linspace(2, 90, 60))
CLASSES = pd.Index(["ill", "well"])


def with_miss(cost):
    return TRIAGE | {"discharge": {"well": 0, "ill": cost}}


@pytest.fixture(scope="module")
def fit():
    return pmd.fit(ROWS[["x", "y"]], "y", pmd.Gaussian(), draws=100, random_seed=0)


def test_costs_by_row_equal_deciding_row_by_row(fit):
    singly = pd.concat([fit.decide(ROWS.loc[[i]], with_miss(harm)).table for i, harm in ROWS["harm"].items()])
    for cost in ("harm", ROWS["harm"].sort_index()):
        pd.testing.assert_frame_equal(fit.decide(ROWS, with_miss(cost)).table, singly, atol=1e-4)


def test_uncertain_costs_against_brute_force():
    p, harm = drawn_probabilities(ROWS, 4000), np.random.default_rng(3).gamma(4, 5, 4000)
    table = pmd.decide(p, with_miss(harm), classes=("well", "ill")).table
    p = p.values[0]
    risks = np.array([4 - 3 * p, p * harm[:, None], 1 + 3 * p])
    best = (risks.mean(axis=1) * [[1], [0], [1]] + np.outer([0, 1, 0], p.mean(axis=0) * harm.mean())).argmin(
        axis=0
    )
    assert table["action"].tolist() == np.array(list(TRIAGE))[best].tolist()
    own = risks[best, :, np.arange(60)].T
    excess = own - risks.min(axis=0)
    expected = [*np.quantile(own, [0.055, 0.945], axis=0), (excess == 0).mean(axis=0), excess.mean(axis=0)]
    np.testing.assert_allclose(table[["risk_low", "risk_high", "agreement", "regret"]].T, expected, atol=1e-9)


def test_a_pymc_distribution_as_a_cost():
    import pymc as pm

    harm, sure = pm.Gamma.dist(4, 0.2), pd.DataFrame({"ill": [0.03], "well": [0.97]})
    loss = pickle.loads(pickle.dumps(pmd.Loss(with_miss(harm))))
    row = pmd.decide(sure, loss).table.iloc[0]
    assert row["risk"] == pytest.approx(0.03 * 20) and "20 ± " in repr(loss)
    exact = stats.gamma(4, scale=5)
    np.testing.assert_allclose(
        [row["risk_low"], row["risk_high"]], 0.03 * exact.ppf([0.055, 0.945]), rtol=0.06
    )
    assert row["agreement"] == pytest.approx(exact.cdf(1.09 / 0.03), abs=0.015)
    shared = {"a": {"ill": harm + 1, "well": 0}, "b": {"ill": harm + 2, "well": 0}}
    assert pmd.decide(sure, shared).table["agreement"].item() == 1
    heavy = [
        (tails, "no finite mean")
        for tails in (pm.HalfCauchy.dist(1), pm.Cauchy.dist(0, 1), pm.Pareto.dist(0.5, 1))
    ]
    for bad, words in (*heavy, (pm.Normal.dist([1, 2]), "several")):
        with pytest.raises(ValueError, match=f"'discharge' for 'ill'.*{words}"):
            pmd.Loss(with_miss(bad))


@pytest.mark.parametrize("gain", [-20, "harm", -ROWS["harm"], np.array([-10, -30.0])])
def test_utilities_are_negative_costs(fit, gain):
    utilities = {"treat": {"well": -4, "ill": -1}, "discharge": {"well": 0, "ill": gain}}
    costs = {
        "treat": TRIAGE["treat"],
        "discharge": {"well": 0, "ill": -ROWS[gain] if isinstance(gain, str) else -gain},
    }
    pd.testing.assert_frame_equal(
        fit.decide(ROWS, pmd.Loss.from_utilities(utilities)).table, fit.decide(ROWS, costs).table
    )


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        ("damage", "names the column 'damage', but the rows have"),
        ("y", "should hold numbers"),
        (ROWS["harm"].iloc[1:], "lacks rows 66"),
        (ROWS["harm"].mask(ROWS.index == 9), "nan in row 9"),
        (ROWS["harm"].to_numpy(), "a cost per row or draws"),
        ([1, np.nan], "finite"),
        (xr.DataArray([1, 2], dims="row"), "dimension 'row'"),
    ],
)
def test_bad_costs_are_refused_by_name(fit, cost, words):
    with pytest.raises(ValueError, match=words):
        fit.decide(ROWS, with_miss(cost))


def test_one_table_of_costs_takes_means_and_refuses_rows():
    assert as_loss(with_miss([10, 30]), CLASSES)._fixed_costs(CLASSES)[1].tolist() == [
        [1, 4],
        [20, 0],
        [4, 1],
    ]
    with pytest.raises(ValueError, match="vary by row"):
        as_loss(with_miss("harm"), CLASSES)._fixed_costs(CLASSES)


def test_thresholds_of_the_triage():
    loss = pmd.Loss(TRIAGE | {"dither": {"well": 2.5, "ill": 2.5}})
    np.testing.assert_allclose(loss.thresholds("ill"), [[0, 1 / 17], [1 / 17, 0.5], [0.5, 1], [np.nan] * 2])
    assert pmd.Loss(pd.DataFrame(TRIAGE)).thresholds("ill").equals(loss.thresholds("ill").dropna())
    assert loss.thresholds("well").index.tolist() == ["treat", "refer", "discharge", "dither"]
    assert "P(ill): discharge from 0 to 0.0588" in repr(loss) and "Never best: 'dither'" in repr(loss)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_what_a_loss_implies_against_many_probabilities(n_classes, seed):
    rng = np.random.default_rng(seed)
    loss = pmd.Loss({f"a{a}": dict(enumerate(rng.integers(-3, 6, n_classes))) for a in range(7)})
    p = pd.DataFrame(rng.dirichlet(np.ones(n_classes), 50_000))
    actions = pmd.decide(p, loss).actions
    assert set(loss.never_best()) == set(loss.table.index) - set(actions)
    if n_classes == 2:
        seen = p[1].groupby(actions).agg(["min", "max"]).sort_values("min")
        np.testing.assert_allclose(loss.thresholds(1).dropna(), seen, atol=1e-3)
