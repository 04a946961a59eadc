"""Rules side by side, against row-by-row arithmetic and the Bayesian bootstrap."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from questions import RARE, TRIAGE, chance_ill, patients, true_decisions

import pmdecide as pmd

ROWS = patients(400)
TABLE = pd.DataFrame(TRIAGE)


def by_thresholds(low, high, rows=ROWS):
    return pd.cut(rows["x"], [-np.inf, low, high, np.inf], labels=["discharge", "refer", "treat"]).astype(str)


def costs_of(actions, rows=ROWS):
    return TABLE.unstack().loc[list(zip(actions, rows["y"], strict=True))].to_numpy(float)


def test_costs_differences_and_chances_are_those_of_a_bayesian_bootstrap():
    decisions = true_decisions(ROWS)
    rivals = {
        "today": by_thresholds(0.1, 1.0),
        "bold": by_thresholds(-0.4, 1.6),
        "timid": by_thresholds(-2, 3),
    }
    policies = pmd.compare({"model": decisions} | rivals, ROWS["y"]).policies
    costs = np.array([costs_of(actions) for actions in (decisions.actions, *rivals.values())])
    drawn = costs @ np.random.default_rng(0).dirichlet(np.ones(400), 8000).T
    assert policies.index.tolist() == ["model", "today", "bold", "timid"]
    np.testing.assert_allclose(policies["cost"], costs.mean(axis=1))
    ends = np.quantile(drawn - drawn[0], [0.055, 0.945], axis=1).T
    # Pseudo-rows widen the intervals a little.
    np.testing.assert_allclose(
        policies[["difference_low", "difference_high"]], ends, atol=0.25 * np.ptp(ends[1])
    )
    np.testing.assert_allclose(
        policies["chance_best"], np.bincount(drawn.argmin(axis=0), minlength=4) / 8000, atol=0.08
    )
    assert policies["chance_best"].sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"prevalence": RARE}])
@pytest.mark.parametrize("truth", [None, ROWS["y"]])
def test_it_agrees_with_evaluate(options, truth):
    decisions = true_decisions(ROWS, **options)
    compared = pmd.compare({"model": decisions, "refer": ["refer"] * 400}, truth).policies
    evaluated = decisions.evaluate(truth).policies.loc[["this rule", "always refer"]]
    np.testing.assert_allclose(compared[evaluated.columns], evaluated, atol=0.03)
    np.testing.assert_allclose(compared["cost"], evaluated["cost"])


def test_rules_are_matched_by_index_and_those_that_act_alike_share_their_chance():
    decisions = true_decisions(ROWS, data=ROWS.assign(did=by_thresholds(-2, 3)))
    rules = {
        "model": decisions,
        "shuffled": true_decisions(ROWS.sort_values("x")),
        "typed": (decisions.actions + " ").sort_index(),
        "polars": pl.Series(decisions.actions.tolist()),
        "today": "did",
    }
    policies = pmd.compare(rules, "y").policies
    assert (policies.iloc[:4][["difference_low", "difference_high"]] == 0).all(axis=None)
    np.testing.assert_allclose(policies["chance_best"], [0.25] * 4 + [0], atol=0.002)


def test_one_loss_judges_all_rules():
    cautious = true_decisions(ROWS, TRIAGE | {"discharge": {"well": 0, "ill": 200}})
    rules = {"cautious": cautious, "plain": true_decisions(ROWS)}
    with pytest.raises(ValueError, match="'cautious' and 'plain' were decided under different losses"):
        pmd.compare(rules, ROWS["y"])
    judged = pmd.compare(rules, ROWS["y"], loss=TRIAGE).policies
    assert judged.loc["cautious", "cost"] == pytest.approx(costs_of(cautious.actions).mean())
    lopsided = {"ill": {"well": 1, "ill": 0}, "well": {"well": 0, "ill": 9}}
    rules = {"fewest errors": true_decisions(ROWS, None), "cheapest": true_decisions(ROWS, lopsided)}
    assert (
        pmd.compare(rules, ROWS["y"]).policies.loc["cheapest", "cost"]
        == rules["cheapest"].evaluate(ROWS["y"]).cost
    )


def test_plain_actions_need_no_model_and_get_only_bounds_from_selective_labels():
    rules = {"today": by_thresholds(0.5, 1.0), "timid": by_thresholds(-2, 3)}
    policies = pmd.compare(rules, ROWS["y"], loss=TRIAGE).policies
    np.testing.assert_allclose(policies["cost"], [costs_of(actions).mean() for actions in rules.values()])
    result = pmd.compare(rules, ROWS["y"].where(rules["today"] == "discharge"), loss=TRIAGE)
    bounded = result.policies
    assert bounded[["cost", "difference", "chance_best"]].isna().all(axis=None) and "Bounds on" in repr(
        result
    )
    assert (bounded["bound_low"] < policies["cost"]).all() and (
        policies["cost"] < bounded["bound_high"]
    ).all()
    pmd.plots.policy_costs(result)


def test_decision_curves_are_net_benefits_on_one_plot():
    today = by_thresholds(0.5, 1.0)
    result = pmd.compare({"$model$": true_decisions(ROWS), "_today": today}, ROWS["y"])
    ill = ROWS["y"] == "ill"
    for name, acts in (("$model$", chance_ill(ROWS["x"]) >= 0.2), ("_today", today != "discharge")):
        expected = (acts & ill).mean() - (acts & ~ill).mean() / 4
        assert result.net_benefit.loc[("ill", 0.2), name] == pytest.approx(expected)
    ax = pmd.plots.decision_curves(result)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == [r"\$model\$", "_today"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), result.net_benefit.loc["ill", "_today"])


def test_left_out_decisions_bring_their_labels():
    fits = {name: pmd.fit(ROWS, "y", pmd.Gaussian(name), draws=10) for name in ("shared", "full")}
    result = pmd.compare({name: fit.decide_left_out(TRIAGE) for name, fit in fits.items()})
    assert result.policies.loc["full", "cost"] == pytest.approx(
        fits["full"].decide_left_out(TRIAGE).evaluate().cost
    )


@pytest.mark.parametrize(
    ("rival", "message"),
    [
        (pd.Series("wait", ROWS.index), "no cost for 'wait', which the rule 'today' takes"),
        (by_thresholds(0, 1).mask(ROWS.index == 9), "Row 9 has no action under the rule 'today'"),
        (by_thresholds(0, 1)[:50], "rule 'today' lacks rows"),
        (true_decisions(ROWS[:50]), "rule 'today' lacks rows"),
    ],
)
def test_bad_rules_are_refused_by_name(rival, message):
    with pytest.raises(ValueError, match=message):
        pmd.compare({"model": true_decisions(ROWS), "today": rival}, ROWS["y"])
    with pytest.raises(TypeError, match="by name"):
        pmd.compare([true_decisions(ROWS), rival], ROWS["y"])


@pytest.mark.parametrize("other_is_a_series", [True, False])
def test_plain_actions_give_the_same_costs_in_any_order(other_is_a_series):
    rows = ROWS.reset_index(drop=True).sample(frac=1, random_state=0)
    listed, other = by_thresholds(0, 1, rows).tolist(), by_thresholds(1, 2, rows)
    rules = {"listed": listed, "other": other if other_is_a_series else other.to_numpy()}
    expected = {"listed": costs_of(listed, rows).mean(), "other": costs_of(other, rows).mean()}
    for order in (rules, dict(reversed(rules.items()))):
        assert pmd.compare(order, rows["y"], loss=TRIAGE).policies["cost"].to_dict() == pytest.approx(
            expected
        )


def test_another_loss_keeps_the_capacity_and_the_limits():
    first = true_decisions(ROWS, capacity={"treat": 60}, at_most={("discharge", "ill"): 0.1})
    rules = {"first": first} | {action: [action] * len(ROWS) for action in TRIAGE}
    other = {"wait": {"ill": 9, "well": 0}} | dict(reversed(TRIAGE.items()))
    policies = pmd.compare(rules, ROWS["y"], loss=other).policies
    assert policies.index[~policies["within_capacity"]].tolist() == ["treat"]
    assert policies.index[~policies["within_limits"]].tolist() == ["discharge"]


def test_errors_name_remedies_that_compare_can_take():
    plain = {"a": by_thresholds(0, 1), "b": by_thresholds(1, 2)}
    with pytest.raises(ValueError, match=r"`rows\['x'\]` in its place"):
        pmd.compare(plain, ROWS["y"], loss=TRIAGE | {"refer": {"well": abs(pmd.column("x")), "ill": 4}})
    with pytest.raises(ValueError, match=r"`rows\['y'\]`"):
        pmd.compare(plain, "y", loss=TRIAGE)
    with pytest.raises(ValueError, match=r"'b' lacks rows.*on the same rows"):
        pmd.compare({"a": true_decisions(ROWS), "b": true_decisions(ROWS[:9])})
