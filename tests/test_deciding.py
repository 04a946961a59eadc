"""Losses, minimum-risk actions and their table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, STRUCTURES, fish, with_gaps

import pmdecide as pmd

STATED = {"carp": 0.2, "pike": 0.1, "bream": 0.7}
TRAIN = fish()


@pytest.fixture(scope="module")
def fit():
    return pmd.fit(TRAIN, "kind", pmd.Gaussian("full"), draws=200, random_seed=1)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("prevalence", [None, STATED])
def test_table_against_brute_force(structure, prevalence):
    fit = pmd.fit(TRAIN, "kind", pmd.Gaussian(structure), draws=200, random_seed=1)
    new, costs = with_gaps(TRAIN, 0.15), pd.DataFrame(COSTS).loc[fit.classes]
    decisions = fit.decide(new, COSTS, prevalence=prevalence)
    table, risks = decisions.table, fit.predict_proba(new, prevalence) @ costs
    np.testing.assert_allclose(decisions.risks, risks)
    assert table.index.equals(new.index)
    assert table["action"].tolist() == decisions.actions.tolist() == risks.idxmin(axis=1).tolist()
    assert table["runner_up"].tolist() == costs.columns[np.argsort(risks.to_numpy())[:, 1]].tolist()
    least, second = np.sort(risks).T[:2]
    np.testing.assert_allclose(table[["risk", "margin"]].T, [least, second - least])
    drawn = fit.probability_draws(new, prevalence).values.reshape(800, len(new), 3) @ costs.to_numpy()
    own = drawn[:, np.arange(len(new)), costs.columns.get_indexer(table["action"])]
    excess = own - drawn.min(axis=2)
    np.testing.assert_allclose(
        table[["risk_low", "risk_high"]].T, np.quantile(own, [0.055, 0.945], 0), atol=1e-3
    )
    np.testing.assert_allclose(table["agreement"], (excess == 0).mean(axis=0), atol=2 / 800)
    np.testing.assert_allclose(table["regret"], excess.mean(axis=0), atol=1e-4)


def test_no_loss_is_minimum_error_and_reject_is_chows_rule(fit):
    assert fit.decide(TRAIN).actions.tolist() == fit.predict(TRAIN).tolist()
    rejected = fit.decide(TRAIN, pmd.Loss.reject(fit.classes, 0.2)).actions == "reject"
    assert rejected.any() and rejected.equals(fit.predict_proba(TRAIN).max(axis=1) < 0.8)


def test_prevalence_follows_bayes_rule(fit):
    shifted = fit.predict_proba(TRAIN) * pd.Series(STATED) / fit.prevalence
    found = fit.decide(TRAIN, COSTS, prevalence=STATED).probabilities
    np.testing.assert_allclose(found, shifted.div(shifted.sum(axis=1), axis=0)[found.columns])


def test_a_row_without_features_gets_the_prevalence_and_a_flag(fit):
    table = fit.decide(TRAIN.iloc[:1, :3] * np.nan, COSTS, prevalence=STATED).table
    assert table["action"].item() == (pd.DataFrame(COSTS).T @ pd.Series(STATED)).idxmin()
    assert "no features" in table["flag"].item()


def test_a_misplaced_decimal_point_is_flagged(fit):
    new = TRAIN.head(4).assign(x1=TRAIN["x1"].head(4) * [1, 100, 1, 1])
    assert fit.decide(new, COSTS).table["flag"].tolist() == ["", "far from every class: check 'x1'", "", ""]


def test_a_column_in_other_units_gives_one_warning(fit):
    with pytest.warns(pmd.DataWarning, match="'x2'") as caught:
        assert fit.decide(TRAIN.assign(x2=TRAIN["x2"] * 1000), COSTS).table["action"].notna().all()
    assert len(caught) == 1


@pytest.mark.parametrize("order", [["b", "a"], ["a", "b"]])
@pytest.mark.parametrize("costs", [((0.1, 0.7), (0.8, 0.4)), ((-7, 3), (0, 0)), ((7, -3), (0, 0))])
def test_ties_go_to_the_action_listed_first(order, costs):
    by_action = {action: dict(zip("xy", row, strict=True)) for action, row in zip("ab", costs, strict=True)}
    rows = pd.DataFrame({"x": [0.1 + 0.2], "y": [0.7]})
    table = pmd.decide(rows, {action: by_action[action] for action in order}).table
    assert table["action"].item() == order[0] and table["margin"].item() == pytest.approx(0)
    assert table["agreement"].item() == 1


def test_a_huge_cost_does_not_blur_the_others():
    loss = {"a": {"x": 1.001, "y": 1}, "b": {"x": 1, "y": 1}, "never": {"x": 1e15, "y": 1e15}}
    assert pmd.decide(pd.DataFrame({"x": [0.5], "y": [0.5]}), loss).actions.item() == "b"


def test_one_action_and_no_rows(fit):
    assert set(fit.decide(TRAIN, {"keep": COSTS["keep"]}).table["agreement"]) == {1}
    nothing = fit.decide(TRAIN.iloc[:0], COSTS)
    assert nothing.table.shape == (0, 9) and "0 rows" in repr(nothing)


def test_a_table_of_costs_is_read_either_way_round(fit):
    expected = fit.decide(TRAIN, COSTS).risks
    for table in (pd.DataFrame(COSTS), pd.DataFrame(COSTS).T):
        pd.testing.assert_frame_equal(fit.decide(TRAIN, pmd.Loss(table)).risks, expected)


def test_a_square_table_must_say_which_axis_is_which(fit):
    square = pd.DataFrame([[0, 1, 9], [2, 0, 1], [5, 3, 0]], fit.classes, fit.classes)
    with pytest.raises(ValueError, match="actions='rows'"):
        pmd.Loss(square.iloc[::-1])
    expected = fit.predict_proba(TRAIN) @ square.T
    for loss in (pmd.Loss(square, actions="rows"), square.T.rename_axis(columns="action")):
        np.testing.assert_allclose(fit.decide(TRAIN, loss).risks, expected)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (np.eye(3), "needs labels"),
        ([[0, 1], [1, 0]], "needs labels"),
        ({"keep": [1, 2, 3]}, "'keep' must be keyed by class"),
        ({}, "empty"),
        ({"keep": {"pike": 1, "carp": 2}}, "lacks the class 'bream'"),
        ({"keep": {"pike": 1, "carp": 2, "eel": 1}}, "unknown class 'eel' and lacks the class 'bream'"),
        (COSTS | {"ask": {"pike": 1, "carp": 2}}, "'ask' lacks a cost for the class 'bream'"),
        ({"keep": COSTS["keep"] | {"carp": np.nan}}, "'keep' for 'carp' is nan"),
        ({"keep": COSTS["keep"] | {"carp": np.inf}}, "finite"),
        (pd.DataFrame(COSTS).T.to_dict(), "keys must be"),
    ],
)
def test_bad_losses_are_refused_by_name(fit, loss, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fit.decide(TRAIN, loss)


@pytest.mark.parametrize(
    ("prevalence", "words"),
    [
        ({"pike": -0.1, "carp": 0.6, "bream": 0.5}, "'pike' is negative"),
        ({"pike": 0.5, "carp": 0.6, "bream": 0.5}, "sums to 1.6"),
        ({"pike": 0.5, "carp": 0.5}, "lacks the class 'bream'"),
        (STATED | {"eel": 0}, "unknown class 'eel'"),
        ([0.2, 0.1, 0.7], "keyed by class"),
    ],
)
def test_bad_prevalences_are_refused_by_name(fit, prevalence, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fit.decide(TRAIN, COSTS, prevalence=prevalence)


def test_results_are_values(fit):
    new = TRAIN.copy()
    decisions, expected = fit.decide(new, COSTS), fit.decide(TRAIN, COSTS).table
    new.iloc[:, 0] = 0.0
    for frame in (decisions.risks, decisions.probabilities, decisions.loss.table):
        frame.iloc[:] = 0.0
    del decisions.table["risk"]
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(decisions)).table, expected)


def test_printing_shows_the_essentials_and_keeps_text_as_text(fit):
    loss = pmd.Loss({"<b>x</b>": COSTS["keep"], "$5 & up": COSTS["sell"]})
    decisions = fit.decide(TRAIN, loss, prevalence=STATED)
    assert "73 rows" in repr(decisions) and "bream 0.7" in repr(decisions)
    for shown in (loss, decisions):
        assert "<b>x</b>" in repr(shown) and "pike" in repr(shown)
        html = shown._repr_html_()
        assert "&lt;b&gt;x" in html and "<b>x" not in html and "mathjax_ignore" in html
