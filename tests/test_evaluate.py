"""What decisions cost: against sums by hand, quadrature, and the coverage of repeated samples."""

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish
from questions import (
    COMMON,
    GAP,
    RARE,
    TRIAGE,
    assert_covers,
    chance_ill,
    drawn_probabilities,
    patients,
    true_decisions,
)
from scipy import stats
from scipy.special import logit

import pmdecide as pmd

TABLE = pd.DataFrame(TRIAGE).T


def paid(actions, truth, table=TABLE):
    return table.to_numpy()[table.index.get_indexer(actions), table.columns.get_indexer(truth)]


def true_costs(share):
    """Of the best rule and of the minimum-error rule, by the normal distribution."""
    edges = (logit([1e-300, 1 / 17, 0.5, 1 - 1e-16]) - logit(share)) / GAP + GAP / 2
    mass = np.diff([stats.norm.cdf(edges), stats.norm.cdf(edges - GAP)]).T * [1 - share, share]
    rules = (["discharge", "refer", "treat"], ["discharge", "discharge", "treat"])
    return [(mass * TABLE.loc[rule].to_numpy()).sum() for rule in rules]


@pytest.mark.parametrize("prevalence", [None, RARE])
def test_totals_by_hand(prevalence):
    rows = patients(500)
    decisions, truth = true_decisions(rows, prevalence=prevalence), rows["y"]
    result = decisions.evaluate(truth.sort_index())
    own = truth.value_counts(normalize=True)
    weights = truth.map(pd.Series(prevalence or own) / own) / len(rows)
    p = decisions.probabilities["ill"]
    rules = [decisions.actions, np.where(p > 0.5, "treat", "discharge"), *([a] * 500 for a in TRIAGE)]
    costs = np.array([weights @ paid(rule, truth) for rule in rules])
    assert result.cost == pytest.approx(costs[0]) and result.reweighted == bool(prevalence)
    np.testing.assert_allclose(
        result.policies[["cost", "difference"]].T, [costs, costs - costs[0]], atol=1e-12
    )
    table = pd.crosstab(decisions.actions, truth, weights * 500, aggfunc="sum").fillna(0)
    np.testing.assert_allclose(result.table, table.loc[list(TRIAGE), ["well", "ill"]])
    assert result.promise["promised"] == pytest.approx(weights @ decisions.table["risk"])
    assert result.by_action["share"] @ result.by_action["realised"] == pytest.approx(costs[0])
    ill, low, acted = truth == "ill", p < 0.1, p >= 0.2
    first = result.calibration.loc["ill"].iloc[0]
    assert first["observed"] == pytest.approx(np.average(ill[low], weights=weights[low]))
    assert first["predicted"] == pytest.approx(np.average(p[low], weights=weights[low]))
    gains = weights * np.where(ill, 1, -0.25)
    np.testing.assert_allclose(
        result.net_benefit.loc["ill", 0.2], [gains @ acted, gains.sum(), 0], atol=1e-12
    )
    assert decisions.evaluate(truth, reweight=False).cost == pytest.approx(paid(rules[0], truth).mean())


@pytest.mark.parametrize("labelled", [True, False])
def test_an_enriched_sample_stands_for_the_stated_population(labelled):
    rows = patients(40_000)
    result = true_decisions(rows, prevalence=RARE).evaluate(rows["y"] if labelled else None)
    assert result.policies.loc["always discharge", "cost"] == pytest.approx(0.1 * 20)
    np.testing.assert_allclose(result.policies["cost"][:2], true_costs(0.1), rtol=0.03)
    np.testing.assert_allclose(result.table.sum() / 40_000, [0.9, 0.1])
    np.testing.assert_allclose(result.prevalence, [[0.65, 0.9], [0.35, 0.1]], atol=0.01)
    if labelled:
        bins = result.calibration
        assert (abs(bins["observed"] - bins["predicted"]) < 1.2 * (bins["high"] - bins["low"])).all()


@pytest.mark.parametrize(("prevalence", "labelled"), [(None, True), (RARE, True), (RARE, False)])
def test_intervals_of_the_population_cover(prevalence, labelled):
    share = (prevalence or COMMON)["ill"]
    (cost, rival), hits = true_costs(share), []
    for seed in range(120):
        rows, batch = patients(200, seed=seed), patients(200, share, seed + 1000)
        result = true_decisions(rows, prevalence=prevalence).evaluate(rows["y"] if labelled else None)
        own, other = result.policies.iloc[0], result.policies.iloc[1]
        p = chance_ill(batch["x"], share)
        realised = paid(np.select([p > 0.5, p > 1 / 17], ["treat", "refer"], "discharge"), batch["y"]).mean()
        hits.append(
            [
                own["expected_low"] <= cost <= own["expected_high"],
                own["batch_low"] <= realised <= own["batch_high"],
                other["difference_low"] <= rival - cost <= other["difference_high"],
                *([result.promise["gap_low"] <= 0 <= result.promise["gap_high"]] if labelled else []),
            ]
        )
    for column in np.transpose(hits):
        assert_covers(column, slack=0.0 if labelled else 0.03)


def test_without_truth_the_two_intervals_cover_what_they_name():
    rows, rng = patients(150), np.random.default_rng(1)
    decisions = pmd.decide(drawn_probabilities(rows, 4000, 0.1), TRIAGE, classes=("well", "ill"))
    result, costs = decisions.evaluate(), TABLE.loc[decisions.actions].to_numpy()
    own = result.policies.iloc[0]
    assert result.cost == pytest.approx(decisions.table["risk"].mean()) and result.calibration is None
    p = drawn_probabilities(rows, 2000, 0.1, seed=2).values[0]
    expected = (p * costs[:, 1] + (1 - p) * costs[:, 0]).mean(axis=1)
    realised = np.where(rng.random(p.shape) < p, costs[:, 1], costs[:, 0]).mean(axis=1)
    assert_covers((own["expected_low"] <= expected) & (expected <= own["expected_high"]), slack=0.01)
    assert_covers((own["batch_low"] <= realised) & (realised <= own["batch_high"]), slack=0.01)
    assert own["batch_high"] - own["batch_low"] > 4 * (own["expected_high"] - own["expected_low"])


def test_many_rows_are_subsampled_for_the_interval_only():
    rows = patients(6000)
    p = drawn_probabilities(rows, 300)
    decisions = pmd.decide(p, TRIAGE, classes=("well", "ill"))
    costs, own = TABLE.loc[decisions.actions].to_numpy(), decisions.evaluate().policies.iloc[0]
    means = (p.values[0] * costs[:, 1] + (1 - p.values[0]) * costs[:, 0]).mean(axis=1)
    assert own["cost"] == pytest.approx(means.mean())
    ends = np.quantile(means, [0.055, 0.945])
    np.testing.assert_allclose(own[["expected_low", "expected_high"]], ends, atol=0.15 * means.std())


def test_a_mistake_that_the_rows_lack_still_widens_the_interval():
    rows = pd.DataFrame({"x": [-5.0] * 30 + [7.0] * 10, "y": ["well"] * 30 + ["ill"] * 10})
    own = true_decisions(rows, prevalence=COMMON).evaluate(rows["y"]).policies.iloc[0]
    assert own["cost"] == pytest.approx(0.35) and own["expected_high"] > 1


@pytest.mark.parametrize("labelled", [True, False])
def test_uncertain_costs_and_prevalence_enter_the_intervals(labelled):
    rows, draws = patients(300), np.random.default_rng(0).normal(20, 3, 4000)
    truth, ends = rows["y"] if labelled else None, [0.055, 0.945]
    unsure = true_decisions(rows, TRIAGE | {"discharge": {"well": 0, "ill": draws}}, prevalence=RARE)
    counted = true_decisions(rows, prevalence_counts={"ill": 3, "well": 27})
    for decisions, expected in (
        (unsure, np.quantile(draws, ends) / 10),
        (counted, 20 * stats.beta(4, 28).ppf(ends)),
    ):
        found = decisions.evaluate(truth).policies.loc["always discharge", ["expected_low", "expected_high"]]
        np.testing.assert_allclose(found, expected, rtol=0.06)


def test_costs_by_row_and_capacity():
    rows = patients(300)
    harm = pd.Series(np.random.default_rng(0).uniform(5, 50, 300), rows.index)
    decisions = true_decisions(rows, TRIAGE | {"discharge": {"well": 0, "ill": harm}}, capacity={"refer": 9})
    missed = (decisions.actions == "discharge") & (rows["y"] == "ill")
    result = decisions.evaluate(rows["y"])
    assert result.cost == pytest.approx(np.where(missed, harm, paid(decisions.actions, rows["y"])).mean())
    assert result.policies.index[~result.policies["within_capacity"]].tolist() == ["always refer"]
    np.testing.assert_allclose(decisions.evaluate().policies["cost"][2:], decisions.risks.mean())


def test_truth_may_be_a_column_and_may_have_gaps():
    rows = fish()
    decisions = pmd.fit(rows, "kind", pmd.Gaussian("shared")).decide(rows, COSTS)
    costs = paid(decisions.actions, rows["kind"], pd.DataFrame(COSTS).T)
    assert decisions.evaluate("kind").cost == pytest.approx(costs.mean())
    result = decisions.evaluate(rows["kind"].mask(np.arange(73) < 10).to_numpy())
    assert result.cost == pytest.approx(costs[10:].mean()) and "10 rows without a label" in repr(result)
    assert result.net_benefit is None


def test_bad_truth_is_refused():
    rows = patients(30)
    decisions = true_decisions(rows, prevalence=RARE)
    for truth, words in [
        (rows["y"].replace("ill", "sick"), "'sick'"),
        (rows["y"].reset_index(drop=True), "lacks rows"),
        (["ill"] * 29, "29 values"),
        (["well"] * 30, "no rows of 'ill'"),
        ([None] * 30, "no labels"),
        ("y", "names the column 'y'.*`data=`"),
    ]:
        with pytest.raises(ValueError, match=words):
            decisions.evaluate(truth)


@pytest.mark.parametrize("prevalence", [None, RARE])
def test_left_out_decisions_equal_refitting(prevalence):
    rows = patients(25)
    model = pmd.Gaussian("full", prior=pmd.ConjugatePrior(mean=0, mean_strength=0.1, scale=1, dof=3))
    decisions = pmd.fit(rows, "y", model, draws=200).decide_left_out(TRIAGE, prevalence=prevalence)
    refits = [
        pmd.fit(rows.drop(i), "y", model).decide(rows.loc[[i]], TRIAGE, prevalence=prevalence)
        for i in rows.index
    ]
    np.testing.assert_allclose(decisions.risks, pd.concat([one.risks for one in refits]), rtol=1e-6)
    assert decisions.evaluate().realised and decisions.evaluate().cost == decisions.evaluate(rows["y"]).cost
    assert (decisions.table["risk_low"] < decisions.table["risk_high"]).all()


def test_left_out_rows_count_by_their_weights():
    rows, counts = patients(30), np.arange(30) % 3 + 1
    repeated = rows.iloc[np.arange(30).repeat(counts)].reset_index(drop=True)
    fits = pmd.fit(rows, "y", pmd.Gaussian(), weights=counts), pmd.fit(repeated, "y", pmd.Gaussian())
    one, other = (fit.decide_left_out(TRIAGE).evaluate() for fit in fits)
    pd.testing.assert_frame_equal(one.policies, other.policies, rtol=1e-4)
