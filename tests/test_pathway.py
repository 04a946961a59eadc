"""Panels and pathways, against dynamic programming on a grid and against enumeration."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from questions import TRIAGE, page_text
from scipy import stats
from scipy.special import expit, logit

import pmdecide as pmd

SHARE = 0.3
PREVALENCE = {"well": 1 - SHARE, "ill": SHARE}
SHIFTS = pd.Series({"base": 1.0, "a": 1.0, "b": 2.0, "c": 3.0})
TESTS = {"swab": ("a", 0.03), "scan": (["b"], 0.2), "biopsy": ("c", 0.5)}
LOG_ODDS = np.linspace(-25, 25, 2001)
NODES = stats.norm.ppf((np.arange(400) + 0.5) / 400)


def known(correlation=0.0):
    covariance = pd.DataFrame(correlation + (1 - correlation) * np.eye(4), SHIFTS.index, SHIFTS.index)
    return pmd.known(
        {"well": 0 * SHIFTS, "ill": SHIFTS}, covariances=covariance, prevalence=PREVALENCE
    ), covariance


def people(n, covariance, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < SHARE
    cells = rng.multivariate_normal(np.zeros(4), covariance, n) + np.outer(ill, SHIFTS)
    return pd.DataFrame(cells, np.arange(n)[::-1], SHIFTS.index).assign(y=np.where(ill, "ill", "well"))


def best_by_grid(covariance, tests):
    """The least expected cost at each log odds, given `base`: of stopping, and of each test next."""

    def squared_distance(done):
        names = ["base", *{name for test in done for name in np.atleast_1d(tests[test][0])}]
        return SHIFTS[names] @ np.linalg.solve(covariance.loc[names, names], SHIFTS[names])

    p = expit(LOG_ODDS)
    stopping = np.min([costs["well"] * (1 - p) + costs["ill"] * p for costs in TRIAGE.values()], axis=0)

    @cache
    def options(done):
        found = {"stop": stopping}
        for test in set(tests) - done:
            added = max(squared_distance(done | {test}) - squared_distance(done), 0.0)
            after = np.min(list(options(done | {test}).values()), axis=0)
            if_ill, if_well = (
                np.interp(
                    LOG_ODDS[:, None] + sign * added / 2 + np.sqrt(added) * NODES, LOG_ODDS, after
                ).mean(axis=1)
                for sign in (1, -1)
            )
            found[test] = tests[test][1] + p * if_ill + (1 - p) * if_well
        return found

    return options(frozenset())


def at_rows(values, rows):
    return np.interp(logit(SHARE) + rows["base"] - 0.5, LOG_ODDS, values)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_a_panel_is_worth_what_its_joint_distance_says(correlation):
    model, covariance = known(correlation)
    rows = people(200, covariance)
    decisions = model.decide(rows, TRIAGE, unmeasured=["a", "b"])
    rows = rows.assign(c=np.nan)
    values = model.decide(rows, TRIAGE, unmeasured=["a", "b"]).value_of_measuring({"both": ["a", "b"]})
    options = best_by_grid(covariance, {"both": (["a", "b"], 0.0)})
    exact = at_rows(options["stop"] - options["both"], rows)
    np.testing.assert_allclose(values["both"], exact, atol=0.04 * exact.max())
    assert values["both"].mean() == pytest.approx(exact.mean(), rel=0.02)
    assert (decisions.value_of_measuring([["base", "c"]])["base + c"] == 0).all()


def test_a_panel_can_be_worth_far_more_than_its_best_test():
    covariance = pd.DataFrame([[1, 0.98], [0.98, 1]], ["a", "b"], ["a", "b"])
    model = pmd.known({"well": {"a": 0, "b": 0}, "ill": {"a": 0.6, "b": 0}}, covariances=covariance)
    values = model.decide(pd.DataFrame({"a": [np.nan], "b": np.nan})).value_of_measuring(
        ["a", "b", ["a", "b"]]
    )
    exact = 0.5 - stats.norm.sf([0.3, 0, 0.3 / np.sqrt(1 - 0.98**2)])
    np.testing.assert_allclose(values.iloc[0], exact, atol=0.01)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_a_pathway_is_within_two_percent_of_the_best_and_keeps_its_promise(correlation):
    model, covariance = known(correlation)
    rows = people(6000, covariance)
    options = best_by_grid(covariance, TESTS)
    best = at_rows(np.min(list(options.values()), axis=0), rows)
    pathway = model.pathway(rows[["base"]], TRIAGE, TESTS)
    assert pathway.risk.mean() == pytest.approx(best.mean(), rel=0.02)
    first_steps = {name: at_rows(values, rows) for name, values in options.items()}
    chosen = np.select([pathway.next == name for name in TESTS], [first_steps[name] for name in TESTS], first_steps["stop"])  # fmt: skip
    assert chosen.mean() < 1.005 * best.mean()

    replay = model.pathway(rows, TRIAGE, TESTS).replay()
    risks = replay.table["risk"]
    assert risks.mean() == pytest.approx(best.mean(), abs=3 * (risks - best).sem() + 0.005 * best.mean())
    assert ((replay.tests == 1).idxmax(axis=1) == pathway.next)[replay.tests.any(axis=1)].all()


def test_tests_with_levels_match_enumeration():
    chances = {
        "a": ([0.8, 0.2], [0.3, 0.7]),
        "b": ([0.6, 0.3, 0.1], [0.1, 0.2, 0.7]),
        "c": ([0.95, 0.05], [0.2, 0.8]),
    }
    levels = {name: {"well": dict(enumerate(well)), "ill": dict(enumerate(ill))} for name, (well, ill) in chances.items()}  # fmt: skip
    model = pmd.known(tables=levels, prevalence=PREVALENCE)
    prices = {"a": 0.05, "b": 0.1, "c": 0.3}
    costs = pd.DataFrame(TRIAGE).loc[["well", "ill"]].to_numpy().T

    def least(joint, left):
        tested = [
            prices[name] * joint.sum()
            + sum(least(joint * pair, left - {name}) for pair in np.transpose(chances[name]))
            for name in left
        ]
        return min([(costs @ joint).min(), *tested])

    tests = {f"test {name}": (name, price) for name, price in prices.items()}
    best = least(np.array([1 - SHARE, SHARE]), set(prices))
    assert model.pathway(pd.DataFrame({"a": [None]}), TRIAGE, tests).risk.iloc[0] == pytest.approx(
        best, rel=0.03
    )
    every = pd.DataFrame(product(range(2), range(3), range(2)), columns=list("abc"))
    by_class = [np.prod([np.take(chances[name][k], every[name]) for name in every], axis=0) for k in (0, 1)]
    weights = (1 - SHARE) * by_class[0] + SHARE * by_class[1]
    assert best <= weights @ model.pathway(every, TRIAGE, tests).replay().table["risk"] + 1e-9 <= 1.02 * best


def test_a_replay_pays_for_what_it_saw_and_sees_nothing_else(tmp_path):
    model, covariance = known()
    rows = people(300, covariance)
    pathway = model.pathway(rows, TRIAGE, TESTS)
    assert pathway.next.tolist() == model.decide(rows, TRIAGE).actions.tolist()
    replay = pathway.replay()
    taken = replay.tests > 0
    seen = rows.copy()
    seen[["a", "b", "c"]] = rows[["a", "b", "c"]].where(taken.to_numpy())
    plain = model.decide(seen, TRIAGE)
    paid = taken @ [0.03, 0.2, 0.5]
    assert replay.actions.equals(plain.actions) and 0 < taken["biopsy"].mean() < 0.5
    assert not model.pathway(seen, TRIAGE, TESTS).next.isin(TESTS).any()
    np.testing.assert_allclose(
        replay.table[["risk", "risk_low"]], plain.table[["risk", "risk_low"]].add(paid, axis=0)
    )
    for truth in (None, "y"):
        extra = replay.evaluate(truth).policies["cost"] - plain.evaluate(truth).policies["cost"]
        np.testing.assert_allclose(extra, [paid.mean()] * 2 + [0] * 3, atol=1e-12)
    everyone = pathway.replay(list(TESTS))
    policies = pmd.compare(
        {"pathway": replay, "everyone": everyone, "no one": pathway.replay([])}, "y"
    ).policies
    assert policies.loc["everyone", "cost"] == pytest.approx(
        model.decide(rows, TRIAGE).evaluate("y").cost + 0.73
    )
    assert policies.loc["no one", "cost"] == pytest.approx(model.decide(rows, TRIAGE, unmeasured=list("abc")).evaluate("y").cost)  # fmt: skip
    assert replay.routes.to_numpy().sum() == 300 and "swab → scan" in repr(replay)
    assert "prices of the tests" in page_text(replay.report(tmp_path / "page.html", "y"))
    assert sum(bar.get_width() for bar in pmd.plots.routes(replay, most=99).patches) == 300


def test_on_public_clinical_data_it_beats_testing_everyone_and_no_one():
    data = pmd.datasets.breast_cancer()
    tests = {
        "shape": (["mean_concavity", "mean_smoothness"], 0.05),
        "size": (["mean_radius", "mean_area"], 0.1),
        "worst cell": (["worst_radius", "worst_concave_points", "worst_texture"], 0.4),
    }
    columns = [column for names, _ in tests.values() for column in names]
    data = data[["mean_texture", *columns, "diagnosis"]].sample(frac=1, random_state=0)
    loss = {action: {"benign": costs["well"], "malignant": costs["ill"]} for action, costs in TRIAGE.items()}
    fit = pmd.fit(data[::2], "diagnosis", draws=50, random_seed=0, progressbar=False)
    new = data[1::2]
    pathway = fit.pathway(new, loss, tests)
    rules = {
        "pathway": pathway.replay(),
        "everyone": pathway.replay(list(tests)),
        "no one": pathway.replay([]),
    }
    policies = pmd.compare(rules, "diagnosis").policies
    assert (policies["difference_low"].iloc[1:] > 0).all()
    promised = fit.pathway(new.drop(columns=columns), loss, tests).risk.mean()
    assert policies.loc["pathway", "expected_low"] < promised < policies.loc["pathway", "expected_high"]


def test_many_tests_overlapping_panels_and_costs_by_row():
    model, covariance = known(0.3)
    rows = people(1500, covariance)
    tests = TESTS | {"all": (["a", "b", "c"], 0.55), "pair": (["a", "b"], 0.21)}
    loss = TRIAGE | {"discharge": {"well": 0, "ill": 20 + 0 * pmd.column("base")}}
    best = at_rows(np.min(list(best_by_grid(covariance, tests).values()), axis=0), rows)
    assert model.pathway(rows[["base"]], loss, tests).risk.mean() == pytest.approx(best.mean(), rel=0.03)


@pytest.mark.parametrize("model", [pmd.Mixture(2), pmd.Gaussian("diagonal", transform="power"), None])
def test_fitted_models_keep_their_promise_after_loading_too(model, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["base", "a", "b"])
    ill = rng.random(3000) < 0.4
    rows["a"] += 2.5 * ill * rng.choice([-1, 1], 3000)
    rows["b"] = np.exp((rows["b"] + 1.5 * ill) / 3)
    rows["c"] = np.where(rng.random(3000) < np.where(ill, 0.8, 0.3), "red", "blue")
    rows["y"] = np.where(ill, "ill", "well")
    fit = pmd.fit(rows[:1500], "y", model, draws=20, random_seed=0, progressbar=False)
    new = rows[1500:]
    tests = {"swab": ("c", 0.03), "scan": ("a", 0.15), "blood": ("b", 0.1)}
    promised = fit.pathway(new[["base"]], TRIAGE, tests).risk
    assert fit.pathway(new, TRIAGE, tests).replay().evaluate("y").cost == pytest.approx(
        promised.mean(), rel=0.12
    )
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(pmd.load(tmp_path / "fit.nc").pathway(new[["base"]][:9], TRIAGE, tests).risk, promised[:9], 1e-4)  # fmt: skip


def test_having_been_tested_is_no_evidence_in_a_pathway():
    _, covariance = known()
    rows = people(1500, covariance)[["base", "b", "y"]]
    ordered = np.random.default_rng(0).random(1500) < np.where(rows["y"] == "ill", 0.9, 0.2)
    fit = pmd.fit(rows.assign(b=rows["b"].where(ordered)), "y", draws=20, random_seed=0, progressbar=False)
    new = pd.DataFrame({"base": [0.0], "b": [1.0]})
    assert fit.predict_proba(new)["ill"][0] > 0.45
    p = fit.pathway(new, TRIAGE, {"scan": ("b", 0.2)}).replay("scan").probabilities["ill"][0]
    assert p == pytest.approx(expit(logit(SHARE) - 0.5), abs=0.06)


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ({"scan": "b"}, r"\{name: \(columns, price\)\}"),
        ({}, r"\{name: \(columns, price\)\}"),
        ({"scan": ("d", 1)}, "test 'scan' names 'd'"),
        ({"scan": (["a", "b"], -1)}, "price of 'scan' is -1"),
        ({"scan": ("a", "b")}, "price of 'scan' is 'b'"),
        ({"refer": ("a", 1)}, "'refer' names both a test and an action"),
        (dict.fromkeys(range(13), ("a", 1)), "the limit is 12"),
        ({"scan": ("b", 1)}, r"1 row of these, such as 3.*dropna\(subset=\['b'\]\)"),
    ],
)
def test_bad_tests_are_refused_by_name(tests, message):
    model, covariance = known()
    rows = people(5, covariance)
    rows.loc[3, "b"] = np.nan
    with pytest.raises((TypeError, ValueError), match=message):
        model.pathway(rows, TRIAGE, tests).replay()


@pytest.mark.parametrize("first_is_a_replay", [True, False])
def test_replays_without_the_truth_are_scored_on_every_result(first_is_a_replay):
    model, covariance = known()
    rows = people(200, covariance)
    pathway = model.pathway(rows, TRIAGE, TESTS)
    blind = (
        pathway.replay([]) if first_is_a_replay else model.decide(rows, TRIAGE, unmeasured=["a", "b", "c"])
    )
    rules = {"none": blind, "scan": pathway.replay("scan"), "all": pathway.replay(list(TESTS))}
    ill = expit(logit(SHARE) + (rows[SHIFTS.index] - SHIFTS / 2) @ SHIFTS).to_numpy()
    costs = pmd.compare(rules).policies["cost"]
    for (name, rule), price in zip(rules.items(), [0, 0.2, 0.73], strict=True):
        table = pd.DataFrame(TRIAGE).T.loc[rule.actions]
        assert costs[name] == pytest.approx((table["ill"] * ill + table["well"] * (1 - ill)).mean() + price)


def test_a_replay_refuses_costs_that_would_give_a_result_away():
    model, covariance = known()
    loss = TRIAGE | {"discharge": {"well": 0, "ill": (10 * pmd.column("a")).clip(0)}}
    pathway = model.pathway(people(20, covariance), loss, TESTS)
    for tests in (None, [], "scan"):
        with pytest.raises(ValueError, match="names 'a', which a test reveals"):
            pathway.replay(tests)
    assert pathway.replay("swab").tests["swab"].all()


def test_a_test_may_not_take_the_name_of_the_route_without_one():
    model, covariance = known()
    with pytest.raises(ValueError, match=r"'no test'.*Rename"):
        model.pathway(people(5, covariance), TRIAGE, {"no test": ("a", 0.1)})
