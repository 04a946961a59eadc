"""A frozen rule gives the actions that it came from, wherever it runs."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import COSTS, fish, with_gaps
from scipy import stats

import pmdecide as pmd

pytestmark = pytest.mark.filterwarnings("ignore:These rows contradict")

ROWS = with_gaps(fish(sizes={"pike": 500, "bream": 300, "carp": 400}), 0.03).reset_index(drop=True)
ROWS["lake"] = np.where(ROWS["x0"] + np.random.default_rng(0).normal(size=1200) > 10, "north", "south")
TRAIN, NEW = ROWS[:600], ROWS[600:].assign(weight=np.linspace(0.5, 3, 600))
BY_WEIGHT = COSTS | {"keep": COSTS["keep"] | {"pike": 2 + 4 * pmd.column("weight").clip(1, 2.5)}}
UNCERTAIN = COSTS | {"sell": COSTS["sell"] | {"bream": np.linspace(2, 6, 400) * pmd.column("weight")}}
RULES = {
    "minimum error": {},
    "costs": {"loss": COSTS},
    "a formula": {"loss": BY_WEIGHT},
    "an uncertain formula": {"loss": UNCERTAIN},
    "a stated prevalence": {"loss": COSTS, "prevalence": {"carp": 0.2, "pike": 0.1, "bream": 0.7}},
    "an estimated prevalence": {"loss": COSTS, "prevalence": "estimate"},
    "counts": {"loss": COSTS, "prevalence_counts": {"carp": 20, "pike": 4, "bream": 9}},
    "a limit": {"loss": COSTS, "at_most": {("sell", "carp"): 0.03}},
    "a capacity": {"loss": COSTS, "capacity": {"sell": 100}},
    "capacities": {"loss": BY_WEIGHT, "capacity": {"sell": 100, "release": 150, "ask": 0}},
    "both": {"loss": COSTS, "capacity": {"keep": 60}, "at_most": {("sell", "carp"): 0.03}},
    "unmeasured": {"loss": COSTS, "unmeasured": "x1"},
}
SCREENING = {"treat": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 9}}


@pytest.fixture(scope="module")
def fit():
    return pmd.fit(TRAIN, "kind", pmd.Gaussian(), draws=50, random_seed=0)


@pytest.mark.parametrize("rule", RULES)
def test_a_loaded_policy_gives_the_actions_that_it_came_from(fit, rule, tmp_path):
    decisions = fit.decide(NEW, **RULES[rule])
    expected = decisions.actions.tolist()
    decisions.policy().save(tmp_path / "policy.nc")
    policy = pmd.load(tmp_path / "policy.nc")
    assert repr(policy) == repr(decisions.policy())
    assert policy.decide(NEW).actions.tolist() == expected
    assert policy.decide(pl.from_pandas(NEW)).actions.tolist() == expected
    assert pickle.loads(pickle.dumps(policy)).decide(NEW).actions.tolist() == expected
    assert [policy.decide(row).actions.item() for row in NEW[:40].to_dict("records")] == expected[:40]
    np.testing.assert_allclose(policy.decide(NEW).risks, decisions.risks)


@pytest.mark.parametrize("rule", ["an uncertain formula", "capacities", "both"])
def test_dask_gives_the_same_actions(fit, rule):
    dd = pytest.importorskip("dask.dataframe")
    decisions = fit.decide(NEW, **RULES[rule])
    lazy = decisions.policy().decide(dd.from_pandas(NEW, 4))
    assert lazy.actions.compute().tolist() == decisions.actions.tolist()


def test_one_row_in_any_form_is_read_as_in_its_batch(fit):
    policy = fit.decide(NEW, BY_WEIGHT).policy()
    batch = NEW[:30].astype({"lake": object, "x0": object})
    batch.loc[600:603, "lake"] = [" north", None, "pond", np.nan]
    batch.loc[604:606, "x0"] = ["9.5", None, 11]
    expected = policy.decide(batch).risks
    as_arrays = {name: np.array(cell) for name, cell in batch.loc[620].items()}
    np.testing.assert_allclose(policy.decide(as_arrays).risks.iloc[0], expected.loc[620], rtol=1e-5)
    for name, row in batch.iterrows():
        for form in (row, row.to_dict(), batch.loc[[name]]):
            np.testing.assert_allclose(policy.decide(form).risks.iloc[0], expected.loc[name], rtol=1e-5)


def test_a_price_fills_about_as_many_places_in_a_like_batch():
    model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
    x = np.random.default_rng(0).normal(size=(2, 4000)) + 2 * (np.arange(4000) % 2)
    policy = model.decide(pd.DataFrame({"x": x[0]}), SCREENING, capacity={"treat": 800}).policy()
    treated = (policy.decide(pd.DataFrame({"x": x[1]})).actions == "treat").sum()
    assert treated == pytest.approx(800, abs=3 * np.sqrt(2 * 800 * 0.8))
    last_in, first_out = np.sort(x[0])[[-800, -801]]
    threshold = float(repr(policy).split("'treat' if P(ill) is above ")[1].split()[0])
    low, high = model.predict_proba(pd.DataFrame({"x": [first_out, last_in]}))["ill"]
    assert low - 1e-4 <= threshold <= high + 1e-4


def test_rows_that_tie_for_the_last_places_go_without_them(fit):
    outsourced = COSTS | {"outsource": {kind: cost + 0.1 for kind, cost in COSTS["sell"].items()}}
    decisions = fit.decide(NEW, outsourced, capacity={"sell": 5})
    with pytest.warns(pmd.DataWarning, match="cannot give 5 rows the 'sell'"):
        policy = decisions.policy()
    assert policy.decide(NEW).actions.equals(decisions.actions.replace("sell", "outsource"))


def test_rivals_that_break_the_frozen_constraints_are_marked(fit, tmp_path):
    decisions = fit.decide(NEW, **RULES["both"]).policy().decide(NEW)
    rivals = decisions.evaluate("kind").policies
    assert not rivals.loc["always keep", "within_capacity"] and rivals.loc["this rule", "within_capacity"]
    assert not rivals.loc["always sell", "within_limits"] and rivals.loc["always ask", "within_limits"]
    assert "as the price of a place" in decisions.report(tmp_path / "report.html").read_text("utf-8")


def test_it_prints_its_thresholds_costs_and_charges(fit):
    plain = pmd.known({"well": 0, "ill": 2}, covariances=1).decide([[0.0]], SCREENING).policy()
    assert "'treat' if P(ill) is above 0.1" in repr(plain)
    text = repr(fit.decide(NEW, BY_WEIGHT, capacity={"sell": 100, "ask": 0}).policy())
    assert "weight" in text and "on 'sell', as the price of a place" in text and "'ask' has no places" in text


def test_a_batch_of_one_class_can_be_scored_as_it_is(fit):
    policy, pike = fit.decide(NEW, **RULES["a stated prevalence"]).policy(), NEW[NEW["kind"] == "pike"]
    with pytest.raises(ValueError, match="reweight=False"):
        policy.evaluate(pike, "kind")
    costs = policy.decide(pike).actions.map(lambda action: COSTS[action]["pike"])
    assert policy.evaluate(pike, "kind", reweight=False).cost == pytest.approx(costs.mean())


def test_what_belongs_to_one_batch_is_not_frozen(fit):
    by_series = COSTS | {"keep": COSTS["keep"] | {"pike": 4 * NEW["weight"]}}
    with pytest.raises(ValueError, match=r"Series belongs to its batch.*pmd.column"):
        fit.decide(NEW, by_series).policy()
    with pytest.raises(TypeError, match="probabilities alone"):
        pmd.decide(fit.predict_proba(NEW), COSTS).policy()


def test_its_file_holds_no_row_and_loads_without_pymc(tmp_path):
    import pymc as pm

    loss = COSTS | {"sell": COSTS["sell"] | {"bream": pm.Gamma.dist(mu=3, sigma=1) * pmd.column("weight")}}
    decisions = pmd.fit(TRAIN[:200], "kind", draws=20).decide(NEW, loss, capacity={"sell": 100})
    path = tmp_path / "policy.nc"
    decisions.policy().save(path)
    cells = pd.concat([TRAIN[:200], NEW])[["x0", "x1", "x2"]].stack().dropna().to_numpy()
    content = path.read_bytes()
    assert not any(cell.tobytes() in content for cell in cells)
    NEW.to_pickle(tmp_path / "new.pkl")
    script = (
        "import sys, pandas as pd, pmdecide as pmd;"
        "print(*pmd.load('policy.nc').decide(pd.read_pickle('new.pkl')).actions);"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == decisions.actions.tolist()
    path.write_bytes(content[:-5000])
    with pytest.raises(ValueError, match=r"policy\.nc"):
        pmd.load(path)


@pytest.mark.filterwarnings("ignore::pmdecide.DataWarning")
def test_the_promise_is_the_true_cost_and_is_seldom_called_broken():
    model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
    rng = np.random.default_rng(0)

    def patients(shift):
        ill = rng.random(1000) < 0.5
        return pd.DataFrame({"x": rng.normal(size=1000) + shift * ill, "state": np.where(ill, "ill", "well")})

    policies = [model.decide(patients(2), SCREENING).policy() for _ in range(60)]
    results = [policy.evaluate(patients(2), "state") for policy in policies]
    boundary = 1 - np.log(9) / 2
    true_cost = (stats.norm.sf(boundary) + 9 * stats.norm.cdf(boundary, 2)) / 2
    promised = pd.Series([result.since_frozen["promised"] for result in results])
    assert promised.mean() == pytest.approx(true_cost, abs=3 * promised.sem())
    assert sum(not result.as_promised for result in results) <= stats.binom.ppf(0.999, 60, 0.055)
    worse = policies[0].evaluate(patients(0.8), "state")
    assert worse.as_promised is False and "costs more than it promised" in repr(worse)


@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_the_credit_example_finds_its_broken_column(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "credit.py"), run_name="__main__")
    assert "'Records' is 'no' in 100% of rows" in capsys.readouterr().out
    assert isinstance(pmd.load(tmp_path / "credit_policy.nc"), pmd.Policy)
