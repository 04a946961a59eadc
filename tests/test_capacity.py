"""Limited places, against the Hungarian method with a column for every place."""

import numpy as np
import pandas as pd
import pytest
from questions import TRIAGE, patients, true_decisions
from scipy.optimize import linear_sum_assignment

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


def test_rows_that_lose_their_place_are_flagged():
    rows = patients(100)
    free, decisions = true_decisions(rows), true_decisions(rows, capacity={"refer": 5})
    table, moved = decisions.table, decisions.actions != free.actions
    assert (table["flag"] == "no place left in 'refer'").equals(moved) and (table["margin"] < 0).equals(moved)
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
