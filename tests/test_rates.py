"""Rates, groups, weights and partial truths, against pandas, SciPy and simulation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from questions import (
    COMMON,
    RARE,
    TRIAGE,
    assert_covers,
    chance_ill,
    drawn_probabilities,
    page_text,
    patients,
    true_decisions,
)
from scipy import stats

import pmdecide as pmd

TWO_ACTIONS = {action: TRIAGE[action] for action in ("treat", "discharge")}
POPULATION = patients(300_000, seed=99)


def costs_of(actions, truth, loss=TRIAGE):
    return pd.DataFrame(loss).unstack().loc[list(zip(actions, truth, strict=True))].set_axis(truth.index)


def holds(line, name, value):
    return line[f"{name}_low"] <= value <= line[f"{name}_high"]


def test_rates_and_predictive_values_are_the_shares_of_the_table_with_jeffreys_intervals():
    rows = patients(300)
    decisions = true_decisions(rows)
    rates = decisions.evaluate(rows["y"]).rates
    table = pd.crosstab(decisions.actions, rows["y"])
    for (action, label), line in rates.iterrows():
        count = table.loc[action, label]
        for name, total in (("rate", table[label].sum()), ("predictive_value", table.loc[action].sum())):
            low, high = stats.beta(count + 0.5, total - count + 0.5).ppf([0.055, 0.945])
            expected = [count / total, min(low, count / total), max(high, count / total)]
            np.testing.assert_allclose(line[[name, f"{name}_low", f"{name}_high"]], expected)


def test_a_condition_that_no_row_meets_has_no_rate():
    rates = true_decisions(pd.DataFrame({"x": [-3.0, -2.0]})).evaluate(["well", "well"]).rates
    assert rates.loc[("discharge", "well"), "rate"] == 1 and np.isnan(rates.loc[("discharge", "ill"), "rate"])
    assert rates.loc["treat", "predictive_value"].isna().all()


@pytest.mark.parametrize("uncertain", [False, True])
def test_predictive_values_stand_for_the_stated_population_and_cover(uncertain):
    hits = []
    for seed in range(150):
        rng = np.random.default_rng(seed + 1000)
        share = rng.beta(5, 45) if uncertain else 0.1
        stated = {"prevalence_counts": {"ill": 4, "well": 44}} if uncertain else {"prevalence": RARE}
        rows = patients(300, 0.5, seed)
        decisions = true_decisions(rows, TWO_ACTIONS, **stated)
        line = decisions.evaluate(rows["y"]).rates.loc[("treat", "ill")]
        cut = 1 + np.log(4 / 19 * 9) / 2
        caught, false_alarms = stats.norm.sf(cut, [2, 0])
        hits.append(
            holds(line, "predictive_value", share * caught / (share * caught + (1 - share) * false_alarms))
        )
    assert_covers(hits, slack=0.04)


def test_expected_rates_are_those_of_the_probabilities_with_the_spread_of_their_draws():
    rows = patients(500)
    draws = drawn_probabilities(rows, 2000)
    decisions = pmd.decide(draws, TRIAGE, classes=("well", "ill"))
    line = decisions.evaluate().rates.loc[("refer", "ill")]
    p, referred = draws.to_numpy()[0], (decisions.actions == "refer").to_numpy()
    assert line["rate"] == pytest.approx(p[:, referred].sum() / p.sum())
    for name, drawn in (
        ("rate", p @ referred / p.sum(axis=1)),
        ("predictive_value", p[:, referred].mean(axis=1)),
    ):
        ends = np.quantile(drawn, [0.055, 0.945])
        np.testing.assert_allclose(line[[f"{name}_low", f"{name}_high"]], ends, atol=0.1 * np.ptp(ends))
    exact = true_decisions(rows).evaluate().rates
    assert exact["rate_low"].equals(exact["rate"]) and exact["rate_high"].equals(exact["rate"])


def test_groups_have_the_costs_and_rates_of_their_own_rows():
    rows = patients(600).assign(site=lambda rows: np.resize(["south", "north", None, "east"], 600))
    decisions = true_decisions(rows, data=rows)
    result = decisions.evaluate("y", by="site")
    site = rows["site"].fillna("(missing)")
    costs = costs_of(decisions.actions, rows["y"])
    table = result.by_group
    assert table.index.tolist() == ["east", "north", "south", "(missing)"] and table.index.name == "site"
    for name, line in table.iterrows():
        own = site == name
        assert line["rows"] == 150 and line["cost"] == pytest.approx(costs[own].mean())
        assert line["difference"] == pytest.approx(costs[own].mean() - costs[~own].mean())
        referred = (decisions.actions == "refer")[rows["y"] == "well"]
        rate = result.rates_by_group.loc[(name, "refer", "well")]
        assert line["refer if well"] == rate["rate"] == pytest.approx(referred[own].mean())
        assert rate["difference"] == pytest.approx(referred[own].mean() - referred[~own].mean())
    assert decisions.evaluate("y").by_group is None and "south" in repr(result)


@pytest.mark.parametrize("stated", [None, RARE])
def test_intervals_of_differences_between_groups_cover(stated):
    def with_bands(rows):
        return rows.assign(band=np.where(np.sin(3 * rows["x"]) > 0.2, "young", "old"))

    def evaluated(rows):
        return true_decisions(rows, prevalence=stated).evaluate(rows["y"], by=rows["band"])

    truth = evaluated(with_bands(POPULATION))
    cell = ("young", "refer", "well")
    cost_hits, rate_hits = [], []
    for seed in range(120):
        result = evaluated(with_bands(patients(500, seed=seed)))
        cost_hits.append(
            holds(result.by_group.loc["young"], "difference", truth.by_group.loc["young", "difference"])
        )
        rate_hits.append(holds(result.rates_by_group.loc[cell], "difference", truth.rates_by_group.loc[cell, "difference"]))  # fmt: skip
    assert_covers(cost_hits, slack=0.03)
    assert_covers(rate_hits)


@pytest.mark.parametrize("with_truth", [False, True])
@pytest.mark.parametrize("stated", [None, RARE])
def test_whole_weights_give_the_estimates_of_repeated_rows_on_any_scale(with_truth, stated):
    rows = patients(200).assign(w=np.resize([0, 1, 4, 2], 200), band=np.resize(list("abc"), 200))
    repeated = rows.loc[rows.index.repeat(rows["w"])].reset_index(drop=True)
    truth = "y" if with_truth else None
    plain = true_decisions(repeated, data=repeated, prevalence=stated).evaluate(truth, by="band")
    decisions = true_decisions(rows, data=rows, prevalence=stated)
    weighted, scaled = (decisions.evaluate(truth, by="band", weights=w) for w in ("w", 1000 * rows["w"]))
    tolerance = (
        0.02 if stated and not with_truth else 1e-9
    )  # the rows' own mix is then estimated under a prior
    np.testing.assert_allclose(weighted.policies["cost"], plain.policies["cost"], tolerance)
    np.testing.assert_allclose(weighted.table, plain.table, 3 * tolerance)
    np.testing.assert_allclose(weighted.by_group["cost"], plain.by_group["cost"], 3 * tolerance)
    np.testing.assert_allclose(weighted.rates["rate"], plain.rates["rate"], 3 * tolerance)
    pd.testing.assert_frame_equal(weighted.policies, scaled.policies, rtol=1e-4)
    pd.testing.assert_frame_equal(weighted.rates, scaled.rates, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:These rows contradict")
@pytest.mark.parametrize("design", ["visits", "independent visits", "survey"])
def test_intervals_cover_under_groups_and_weights(design):
    truth = true_decisions(POPULATION).evaluate(POPULATION["y"])
    cell = ("refer", "well")
    cost_hits, rate_hits = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed + 1000)
        rows = patients(1200, seed=seed).reset_index(drop=True)
        options = {"groups": rows.index // 6}
        if design == "visits":
            rows = rows.iloc[rows.index // 6].reset_index(drop=True)
            rows["x"] += rng.normal(0, 0.05, len(rows))
        if design == "survey":
            chance = np.where(rows["x"] < 0.5, 0.15, 1.0)
            kept = rng.random(len(rows)) < chance
            rows, options = rows[kept], {"weights": 1 / chance[kept]}
        result = true_decisions(rows).evaluate(rows["y"], **options)
        cost_hits.append(holds(result.policies.iloc[0], "expected", truth.cost))
        rate_hits.append(holds(result.rates.loc[cell], "rate", truth.rates.loc[cell, "rate"]))
    assert_covers(cost_hits, slack=0.04)
    assert_covers(rate_hits, slack=0.02)


def test_a_truth_for_a_random_part_of_the_rows_scores_that_part():
    rows = patients(400)
    decisions = true_decisions(rows)
    bases = [decisions.evaluate(rows["y"].sample(150, random_state=seed)).basis for seed in range(100)]
    assert bases.count("outcomes") >= 96
    part = rows["y"].sample(150, random_state=0)
    result = decisions.evaluate(part)
    assert result.cost == pytest.approx(costs_of(decisions.actions[part.index], part).mean())
    assert "250 rows without a label" in repr(result)
    with pytest.raises(ValueError, match="lacks rows"):
        decisions.evaluate(rows["y"].reset_index(drop=True)[:150])


@pytest.mark.parametrize("stated", [None, RARE])
def test_a_class_that_training_lacked_costs_what_the_loss_says(stated, tmp_path):
    loss = {action: costs | {"rare": 50 if action == "discharge" else 2} for action, costs in TRIAGE.items()}
    rows = patients(200)
    rows.loc[rows.index[:10], "y"] = "rare"
    decisions = true_decisions(rows, loss, prevalence=stated)
    assert decisions.actions.equals(true_decisions(rows, prevalence=stated).actions)
    assert "prices 'rare'" in decisions.notes[0]
    result = decisions.evaluate(rows["y"])
    by_class = costs_of(decisions.actions, rows["y"], loss).groupby(rows["y"]).mean()
    shares = rows["y"].value_counts(normalize=True)
    if stated:
        shares.update(0.95 * pd.Series(stated))
    assert result.cost == pytest.approx(by_class @ shares)
    assert result.rates.xs("rare", level="class")["rate"].sum() == pytest.approx(1)
    assert "rare" in page_text(decisions.report(tmp_path / "page.html", rows["y"]))
    with pytest.raises(ValueError, match=r"names 'rare'.*give the loss a cost"):
        true_decisions(rows).evaluate(rows["y"])


def seen_if_discharged(n, seed):
    rows = patients(n, seed=seed)
    decisions = true_decisions(rows, TWO_ACTIONS)
    return rows, decisions, rows["y"].where(decisions.actions == "discharge")


@pytest.mark.parametrize("n", [8, 3000])
def test_outcomes_of_one_action_give_named_model_figures_and_bounds(n):
    rows, decisions, seen = seen_if_discharged(n, 1)
    result = decisions.evaluate(seen)
    assert result.basis == "outcomes and model" and not result.realised and "Model-based" in repr(result)
    p = chance_ill(rows["x"]).where(seen.isna(), (seen == "ill").astype(float))
    line = result.policies.loc["always discharge"]
    assert line["cost"] == pytest.approx(20 * p.mean()) and line["basis"] == "outcomes and model"
    best, worst = (
        decisions.evaluate(seen.fillna(label)).policies.loc["always discharge"] for label in COMMON
    )
    assert (line["bound_low"], line["bound_high"]) == pytest.approx((best["cost"], worst["cost"]))
    differences = line["difference_bound_low"], line["difference_bound_high"]
    assert differences == pytest.approx((best["difference"], worst["difference"]))
    assert result.by_action["share"].tolist() == pytest.approx([seen.isna().mean(), seen.notna().mean()])


def test_model_based_intervals_cover_the_true_difference():
    truth = true_decisions(POPULATION, TWO_ACTIONS).evaluate(POPULATION["y"]).policies["difference"]
    hits = []
    for seed in range(100):
        _, decisions, seen = seen_if_discharged(200, seed)
        hits.append(holds(decisions.evaluate(seen).policies.loc["always discharge"], "difference", truth["always discharge"]))  # fmt: skip
    assert_covers(hits)


@pytest.mark.parametrize("kind", ["an audit", "an earlier rule", "only those rows are given"])
def test_other_selective_labels_are_seen_too(kind):
    rows, decisions, seen = seen_if_discharged(2000, 0)
    rng = np.random.default_rng(5)
    truth = {
        "an audit": seen.fillna(rows["y"].where(rng.random(2000) < 0.3)),
        "an earlier rule": rows["y"].where(rows["x"] + rng.normal(0, 2, 2000) < 1),
        "only those rows are given": seen.dropna(),
    }[kind]
    result = decisions.evaluate(truth)
    assert result.basis == "outcomes and model"
    assert result.policies.loc["always discharge", "cost"] == pytest.approx(
        20 * (rows["y"] == "ill").mean(), rel=0.06
    )


def test_bounds_range_over_a_priced_class_that_no_label_has():
    p = pd.DataFrame({"good": [0.9] * 50 + [0.2] * 50, "bad": [0.1] * 50 + [0.8] * 50})
    loss = {"lend": {"good": 0, "fraud": 100, "bad": 5}, "refuse": {"good": 1, "fraud": 0, "bad": 0}}
    policies = pmd.decide(p, loss).evaluate(["good"] * 50 + [None] * 50).policies
    bounds = policies.loc["always lend", ["bound_low", "bound_high", "difference_bound_high"]]
    assert bounds.tolist() == pytest.approx([0, 50, 50])


@pytest.mark.parametrize("reweight", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_selective_labels_under_a_stated_prevalence_give_what_all_labels_would(reweight, weighted):
    rows = patients(20_000, share=0.5)
    loss = {"treat": {"well": 2, "ill": 1}, "go": {"well": 0, "ill": 6}}
    decisions = true_decisions(rows, loss, prevalence=RARE)
    weights = np.where(rows["y"] == "well", 3.0, 1.0) if weighted else None
    whole = decisions.evaluate(rows["y"], weights=weights, reweight=reweight)
    seen = rows["y"].where(decisions.actions == "treat")
    result = decisions.evaluate(seen, weights=weights, reweight=reweight)
    assert result.basis == "outcomes and model" and result.reweighted == reweight
    np.testing.assert_allclose(result.policies["cost"], whole.policies["cost"], rtol=0.04)
    np.testing.assert_allclose(result.prevalence, whole.prevalence, atol=0.01)
    if reweight:
        assert result.promise["realised"] == pytest.approx(whole.by_action.loc["treat", "realised"], rel=0.02)


@pytest.mark.filterwarnings("ignore::pmdecide.DataWarning")
def test_bounds_for_a_stated_population_hold_for_every_way_to_fill_in_the_labels():
    rows = pd.DataFrame({"x": [3.0, -1.0, 2.5, 0.5, 4.0, 1.0], "y": ["ill", None, "well", None, "ill", None]})
    harm = pd.Series([5.0, 9, 6, 4, 8, 7])
    loss = {"treat": {"well": 2, "ill": 1, "odd": 3}, "go": {"well": 0, "ill": harm, "odd": 30}}
    decisions = true_decisions(rows, loss, prevalence=RARE)
    line = decisions.evaluate(rows["y"]).policies.loc["this rule"]
    found = []
    for labels in product(["well", "ill", "odd"], repeat=3):
        y = rows["y"].fillna(dict(zip([1, 3, 5], labels, strict=True)))
        paid = pd.Series([(loss[action][k] + 0 * harm)[i] for i, (action, k) in enumerate(zip(decisions.actions, y, strict=True))])  # fmt: skip
        odd = (y == "odd").mean()
        found.append((paid.groupby(y).mean() * pd.Series({"well": 0.9 * (1 - odd), "ill": 0.1 * (1 - odd), "odd": odd})).sum())  # fmt: skip
    assert line["bound_low"] == pytest.approx(min(found))
    assert max(found) <= line["bound_high"] <= 1.05 * max(found)


def test_a_report_on_selective_labels_makes_no_plain_comparison(tmp_path):
    _, decisions, seen = seen_if_discharged(500, 0)
    text = page_text(decisions.report(tmp_path / "page.html", seen))
    assert "model-based" in text and "outcomes alone allow" in text
    assert "costs the same" not in text and "Judged by the known outcomes" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": np.arange(200.0)}, "200 different values.*pd.cut"),
        ({"by": "age"}, "`by` names the column 'age'"),
        ({"by": ["North", "north"] * 100}, "letter case"),
        ({"weights": [-1] + [1] * 199}, "weight of row 206"),
        ({"weights": np.zeros(200)}, "All weights are zero"),
        ({"groups": [None] + [1] * 199}, "Row 206 has no value in `groups`"),
        ({"groups": [1] * 200}, "one value in `groups`"),
        ({"groups": [1] * 199 + [2], "weights": [1] * 199 + [0]}, "one value in `groups`"),
        ({"groups": [1, 2]}, "200 rows but 2 values"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, message):
    rows = patients(200)
    with pytest.raises(ValueError, match=message):
        true_decisions(rows, data=rows).evaluate("y", **options)


@pytest.mark.parametrize("name", ["class", "action", "rows", "cost", "rate_low"])
def test_groups_may_have_the_names_that_the_tables_use(name):
    rows = patients(60)
    by = pd.Series(["(missing)"] * 10 + [None] * 20 + ["north"] * 30, rows.index, name=name)
    result = true_decisions(rows).evaluate(rows["y"], by=by)
    sizes = result.by_group.reset_index().set_index(f"{name} group")["rows"]
    assert sizes.to_dict() == {"(missing)": 10, "north": 30, "((missing))": 20}
    assert len(result.rates_by_group.reset_index()) == 3 * 6


def test_the_rows_of_one_subject_get_no_interval():
    rows = patients(60)
    result = true_decisions(rows).evaluate(
        rows["y"], by=["b"] * 20 + ["a"] * 40, groups=[0] * 20 + [1, 2, 3, 4] * 10
    )
    assert result.by_group["cost_high"].isna().to_dict() == {"a": False, "b": True}
    assert result.by_group["cost"].notna().all() and result.rates_by_group.loc["b", "rate_low"].isna().all()
