"""Limited places, against the Hungarian method with a column for every place."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from questions import TRIAGE, chance_ill, page_text, patients, true_decisions
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit

import pmdecide as pmd


def least_total(risks, capacity):
    places = risks.to_numpy().repeat([capacity.get(action, len(risks)) for action in risks], axis=1)
    return places[linear_sum_assignment(places)].sum()


def total(decisions):
    risks = decisions.risks
    return risks.to_numpy()[np.arange(len(risks)), risks.columns.get_indexer(decisions.actions)].sum()


@pytest.mark.parametrize("seed", range(24))
def test_the_assignment_and_the_worth_of_a_place_are_exact(seed, monkeypatch):
    monkeypatch.setattr("pmdecide._math.assignment._SOLVED_AT_ONCE", 2000 * (seed % 5 == 0))
    rng, n = np.random.default_rng(seed), 120
    p = pd.DataFrame(rng.dirichlet([1, 1, 1], n))
    p = p.iloc[rng.integers(6, size=n)] if seed % 3 == 0 else p  # many equal rows
    costs = rng.uniform(-3, 9, (5, 3)) * 10.0 ** rng.integers(-8, 9)
    if seed % 2:  # two actions between which no row has a preference of its own
        costs[1] = costs[0] + 0.01 * abs(costs).max()
    loss = pmd.Loss(pd.DataFrame(costs, list("edcba")), actions="rows")
    capacity = {action: int(rng.integers(30)) for action in "edcb"[: 1 + seed % 4]}
    if seed % 8 == 7:
        capacity["a"] = n - sum(capacity.values())
    decisions = pmd.decide(p, loss, capacity=capacity)
    best, rounding = least_total(decisions.risks, capacity), 1e-9 * abs(costs).max()
    assert total(decisions) == pytest.approx(best, abs=rounding)
    for action, limit in capacity.items():
        row = decisions.capacity.loc[action]
        assert row["used"] == (decisions.actions == action).sum() <= limit
        more = least_total(decisions.risks, capacity | {action: limit + 1})
        assert row["worth"] == pytest.approx(best - more, abs=rounding)


@pytest.mark.parametrize("capacity", [{}, {"refer": 7}, {"refer": 7, "treat": 12}])
def test_the_curve(capacity):
    decisions = true_decisions(patients(60), capacity=capacity)
    curve = decisions.capacity_curve("refer")
    totals = [least_total(decisions.risks, capacity | {"refer": places}) for places in range(62)]
    np.testing.assert_allclose(curve["total_risk"], np.take(totals, curve.index))
    np.testing.assert_allclose(curve["worth"], -np.diff(totals)[curve.index], atol=1e-9)
    assert curve.index[0] == 0 and curve["worth"].iloc[-1] == pytest.approx(0)


def test_rows_that_lose_their_place_show_what_they_wanted_and_are_not_flagged():
    rows = patients(100)
    free, decisions = true_decisions(rows), true_decisions(rows, capacity={"refer": 5})
    table, moved = decisions.table, decisions.actions != free.actions
    assert moved.any() and (table["margin"] < 0).equals(moved) and (table["flag"] == "").all()
    assert table["wanted"].tolist() == free.actions.tolist() and "wanted" not in free.table
    assert "no place left in 'refer'" in repr(decisions.explain(moved.idxmax()))
    assert "worth" in repr(decisions)
    assert true_decisions(rows, capacity={"refer": 100}).actions.equals(free.actions)


@pytest.mark.parametrize("capacity", [{"refer": 3}, {"refer": 3, "treat": 0}])
def test_of_equal_rows_the_earlier_get_the_places(capacity):
    rows = pd.DataFrame({"x": [0.5] * 8})
    assert true_decisions(rows, capacity=capacity).actions.tolist() == ["refer"] * 3 + ["discharge"] * 5


def test_many_rows_leave_no_exchange_that_would_save():
    capacity = {"refer": 20_000, "treat": 15_000}
    decisions = true_decisions(patients(100_000), capacity=capacity)
    assert decisions.capacity["used"].to_dict() == capacity
    priced = decisions.risks + decisions.capacity["worth"].reindex(list(TRIAGE), fill_value=0)
    bound = priced.min(axis=1).sum() - decisions.capacity["worth"] @ decisions.capacity["limit"]
    assert total(decisions) == pytest.approx(bound, rel=1e-12)  # no assignment can beat the dual bound


@pytest.mark.parametrize(
    ("capacity", "words"),
    [
        (dict.fromkeys(TRIAGE, 3), "9 places for 10 rows"),
        ({"referral": 3}, "no action 'referral'"),
        ({"refer": -1}, "'refer' is -1"),
        ({"refer": 0.2}, "whole number"),
        ({"refer": np.nan}, "whole number"),
        (20, "keyed by action"),
    ],
)
def test_refusals(capacity, words):
    with pytest.raises((TypeError, ValueError), match=words):
        true_decisions(patients(10), capacity=capacity)


def noisy_draws(rows, n_draws, seed=0):
    """Of being ill, with an error that all rows share and a smaller one of each row's own."""
    rng = np.random.default_rng(seed)
    errors = rng.normal(0, 0.5, (1, n_draws, 1)) + rng.normal(0, 0.2, (1, n_draws, len(rows)))
    values = expit(logit(chance_ill(rows["x"].to_numpy())) + errors)
    return xr.DataArray(values, {"row": rows.index}, ("chain", "draw", "row"))


@pytest.mark.parametrize(
    ("n_rows", "capacity", "tolerance"),
    [(150, {"refer": 12}, 1e-9), (150, {"refer": 0}, 1e-9), (150, {"refer": 12, "treat": 30}, 0.01), (6000, {"refer": 500}, 0.01)],
)  # fmt: skip
def test_agreement_and_regret_are_those_of_solving_every_draw(n_rows, capacity, tolerance):
    draws = noisy_draws(patients(n_rows), 100)
    decisions = pmd.decide(draws, TRIAGE, classes=("well", "ill"), capacity=capacity)
    agrees, regrets = [], []
    for p in draws.to_numpy()[0]:
        solved = pmd.decide(
            pd.DataFrame({"well": 1 - p, "ill": p}, decisions.actions.index), TRIAGE, capacity=capacity
        )
        agrees.append(solved.actions == decisions.actions)
        kept = solved.risks.to_numpy()[np.arange(n_rows), solved.risks.columns.get_indexer(decisions.actions)]
        regrets.append(kept.sum() - total(solved))
    table = decisions.table
    assert np.abs(table["agreement"] - np.mean(agrees, axis=0)).mean() <= tolerance + 1e-3
    assert table["regret"].sum() == pytest.approx(np.mean(regrets), rel=0.02 + 10 * tolerance)


def test_equal_rows_on_both_sides_of_a_full_queue_are_settled():
    table = true_decisions(pd.DataFrame({"x": [0.5] * 8}), capacity={"refer": 3}).table
    assert (table["agreement"] == 1).all() and (table["regret"] == 0).all()


def test_a_full_queue_does_not_bury_the_flags_in_a_report(tmp_path):
    rows = patients(400)
    fit = pmd.fit(rows, "y", pmd.Gaussian(), draws=50, random_seed=0)
    rows.iloc[5, 0] = 400.0
    text = page_text(fit.decide(rows, TRIAGE, capacity={"refer": 10}).report(tmp_path / "page.html"))
    assert "1 case is flagged" in text and "no place left in 'refer'. That is no reason for doubt" in text
