"""Limits on rates, against linear programming, normal theory and simulation."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish
from questions import COMMON, RARE, TRIAGE, chance_ill, page_text, patients, true_decisions
from scipy import optimize, sparse, stats

import pmdecide as pmd

MILD = {"treat": {"well": 4, "ill": 1}, "discharge": {"well": 0, "ill": 5}, "refer": {"well": 1, "ill": 3}}
MISSED = ("discharge", "ill")
GRID = pd.DataFrame({"x": np.linspace(-5, 7, 1201)})
KNOWN = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1, prevalence=COMMON)

pytestmark = pytest.mark.filterwarnings("ignore::pmdecide.DataWarning")  # a grid is no usual batch


def fitted(rows, **options):
    return pmd.fit(rows, "y", pmd.Gaussian("shared"), draws=10, random_seed=0, progressbar=False, **options)


def true_rate(decisions, action, label):
    density = stats.norm.pdf(GRID["x"], 2 * (label == "ill"))
    return density @ (decisions.actions == action) / density.sum()


@pytest.mark.parametrize(
    ("loss", "at_most", "options"),
    [
        (MILD, {MISSED: 0.05}, {}),
        (MILD, {MISSED: 0.05}, {"prevalence": RARE}),
        (None, {("well", "ill"): 0.05}, {}),
        (MILD, {MISSED: 0.05, ("treat", "well"): 0.02}, {}),
    ],
)
def test_limits_hold_on_new_rows_for_most_training_sets_and_no_more_than_need_be(loss, at_most, options):
    rates = []
    for seed in range(150):
        decisions = fitted(patients(600, seed=seed)).decide(GRID, loss, at_most=at_most, **options)
        rates.append([true_rate(decisions, *cell) / limit for cell, limit in at_most.items()])
    held = (np.array(rates) <= 1).all(axis=1).mean()
    assert 0.89 - 3 * np.sqrt(0.89 * 0.11 / 150) <= held <= 0.99
    assert np.mean(rates, axis=0)[0] > 0.4


def test_a_limit_holds_beside_a_capacity():
    held = []
    for seed in range(100):
        new = patients(20_000, seed=1000 + seed)
        decisions = fitted(patients(600, seed=seed)).decide(
            new, MILD, at_most={MISSED: 0.05}, capacity={"refer": 2000}
        )
        assert (decisions.actions == "refer").sum() <= 2000
        held.append((decisions.actions[new["y"] == "ill"] == "discharge").mean() <= 0.05)
    assert 0.89 - 3 * np.sqrt(0.89 * 0.11 / 100) <= np.mean(held) < 1


def test_a_limit_holds_where_columns_are_not_measured_yet():
    held = []
    for seed in range(60):
        rows = patients(600, seed=seed)
        rows["z"] = np.random.default_rng(seed + 500).normal(size=600) + 3 * (rows["y"] == "ill")
        held.append(
            true_rate(fitted(rows).decide(GRID, MILD, at_most={MISSED: 0.05}, unmeasured="z"), *MISSED)
        )
    assert np.mean(np.array(held) <= 0.05) > 0.77 and np.mean(held) > 0.025


@pytest.mark.parametrize(
    ("at_most", "capacity"),
    [
        ({("release", "pike"): 0.02}, {}),
        ({("release", "pike"): 0.02, ("release", "bream"): 0.05}, {}),
        ({("release", "pike"): 0.02, ("sell", "carp"): 0.03}, {"ask": 200}),
        ({("release", "pike"): 0.05}, {"ask": 50, "keep": 100}),
    ],
)
def test_the_rule_is_as_cheap_as_a_linear_program_finds(at_most, capacity):
    p = pd.DataFrame(
        np.random.default_rng(0).dirichlet([0.6, 0.4, 0.9], 1200), columns=["pike", "bream", "carp"]
    )
    decisions = pmd.decide(p, COSTS, at_most=at_most, capacity=capacity)
    actions = list(COSTS)
    risks = (p @ pd.DataFrame(COSTS)).to_numpy()

    def only(action, values):
        return np.outer(values, np.array(actions) == action).ravel()

    rates = {cell: p[cell[1]] @ (decisions.actions == cell[0]) / p[cell[1]].sum() for cell in at_most}
    assert all(0.2 * at_most[cell] < rate <= at_most[cell] for cell, rate in rates.items())
    rows = [only(action, p[label] / p[label].sum()) for action, label in rates]
    rows += [only(action, np.ones(1200)) for action in capacity]
    one_each = sparse.kron(sparse.eye(1200), np.ones((1, 4)))
    best = optimize.linprog(
        risks.ravel(), rows, [*rates.values(), *capacity.values()], one_each, np.ones(1200)
    )
    assert decisions.table["risk"].sum() == pytest.approx(best.fun, rel=1e-3)
    np.testing.assert_allclose(decisions.risks, risks)
    np.testing.assert_allclose(decisions.limits["rate"], list(rates.values()), atol=0.003)


def test_known_parameters_give_the_threshold_of_neyman_and_pearson():
    decisions = KNOWN.decide(GRID, at_most={("well", "ill"): 0.05})
    assert GRID["x"][decisions.actions == "ill"].min() == pytest.approx(stats.norm.ppf(0.05, 2), abs=0.02)


def test_each_limit_says_what_it_costs_and_a_slack_one_is_free():
    fit, new = fitted(patients(2000)), patients(500, seed=1)
    free = fit.decide(new, MILD)
    decisions = fit.decide(new, MILD, at_most={MISSED: 0.05, ("treat", "well"): 0.5})
    limits = decisions.limits
    assert limits.loc[MISSED, "cost"] == pytest.approx(decisions.evaluate().cost - free.evaluate().cost)
    assert limits.loc[MISSED, "rate_without"] == pytest.approx(fit.decide_left_out(MILD).evaluate().rates.loc[MISSED, "rate"])  # fmt: skip
    assert limits.loc[MISSED, "cost_low"] < limits.loc[MISSED, "cost"] < limits.loc[MISSED, "cost_high"]
    assert limits.loc[("treat", "well"), ["surcharge", "cost"]].tolist() == [0, 0]
    assert decisions.risks.equals(free.risks) and decisions.table["wanted"].tolist() == free.actions.tolist()
    assert "89% of the time" in repr(decisions) and free.limits.empty


def test_the_rule_is_that_of_the_surcharged_loss_however_the_rows_come(tmp_path):
    fit, new = fitted(patients(1000)), patients(300, seed=1)
    options = {"at_most": {MISSED: 0.05}}
    decisions = fit.decide(new, MILD, **options)
    surcharged = fit.decide(
        new, MILD | {"discharge": {"well": 0, "ill": 5 + decisions.limits["surcharge"].iloc[0]}}
    )
    assert decisions.actions.equals(surcharged.actions)
    np.testing.assert_allclose(decisions.table["agreement"], surcharged.table["agreement"], atol=0.03)
    assert fit.decide(new[7:8], MILD, **options).actions.equals(decisions.actions[7:8])
    lazy = fit.decide(dd.from_pandas(new, 3, sort=False), MILD, **options)
    assert lazy.actions.compute().tolist() == decisions.actions.tolist() and len(lazy.compute().limits) == 1
    fit.save(tmp_path / "fit.nc", training_rows=True)
    assert pmd.load(tmp_path / "fit.nc").decide(new, MILD, **options).actions.equals(decisions.actions)
    text = page_text(decisions.report(tmp_path / "page.html", new["y"]))
    assert (
        f"discharge when the probability of ill is below {surcharged.loss.thresholds('ill').iloc[0, 1]:.1%}"
        in text
    )
    assert "Limits on mistakes" in text and "breaks a limit" in text and "did clearly better" not in text


def test_costs_by_row_are_taken_from_the_rows_that_set_the_limit():
    rows = patients(3000).assign(harm=lambda rows: np.random.default_rng(1).uniform(1, 9, 3000))
    loss = MILD | {"discharge": {"well": 0, "ill": pmd.column("harm")}}
    fit = fitted(rows[:1500])
    decisions = fit.decide(rows[1500:], loss, at_most={MISSED: 0.1})
    assert 0.05 < decisions.evaluate("y").rates.loc[MISSED, "rate"] < 0.12
    with pytest.raises(ValueError, match=r"a Series belongs to one batch.*pmd.column"):
        fit.decide(rows[1500:], MILD | {"discharge": {"well": 0, "ill": rows["harm"]}}, at_most={MISSED: 0.1})
    with pytest.raises(ValueError, match="lack the column 'harm'"):
        fitted(rows.drop(columns="harm")).decide(rows, loss, at_most={MISSED: 0.1})


def test_held_out_rows_assure_a_limit_for_a_model_that_is_wrong():
    def overconfident(rows):
        p = chance_ill(3 * rows["x"] - 4)
        return pd.DataFrame({"well": 1 - p, "ill": p})

    rates = []
    for seed in range(150):
        rows = patients(600, seed=seed)
        held_out = overconfident(rows)[["ill", "well"]], rows["y"]
        rates.append(true_rate(pmd.decide(overconfident(GRID), MILD, at_most={MISSED: 0.05}, held_out=held_out), *MISSED))  # fmt: skip
    assert 0.81 <= np.mean(np.array(rates) <= 0.05) <= 0.98
    assert "only as good as the model" in repr(true_decisions(patients(500), MILD, at_most={MISSED: 0.05}))


def test_too_few_rows_are_told_how_many_are_needed_and_the_remedies_work():
    rows = patients(400)
    rows = pd.concat([rows[rows["y"] == "well"], rows[rows["y"] == "ill"][:44]])
    assert stats.binom.cdf(0, 44, 0.05) < 0.11 < stats.binom.cdf(0, 43, 0.05)
    assert (
        fitted(rows).decide_left_out(MILD, at_most={MISSED: 0.05}).evaluate().rates.loc[MISSED, "rate"] == 0
    )
    with pytest.raises(
        ValueError, match=r"takes 44 independent rows of 'ill', and there are 43.*limit to 0\.051"
    ):
        fitted(rows[:-1]).decide(GRID, MILD, at_most={MISSED: 0.05})
    fitted(rows[:-1]).decide(GRID, MILD, at_most={MISSED: 0.051})
    with pytest.raises(ValueError, match="takes 57"):
        fitted(rows).decide(GRID, MILD, at_most={MISSED: 0.05, ("treat", "well"): 0.1})


def test_copies_and_groups_do_not_pass_for_more_rows():
    rows = fish(sizes={"pike": 20, "carp": 200}, d=4)
    oversampled = pd.concat([rows, *[rows[rows["kind"] == "pike"]] * 9], ignore_index=True)
    fit = pmd.fit(oversampled, "kind", pmd.Gaussian("shared"), draws=10)
    with pytest.raises(ValueError, match="there are 20"):
        fit.decide(rows, at_most={("carp", "pike"): 0.05})


def test_sensitivity_and_the_capacity_curve_set_the_limit_again():
    fit, new = fitted(patients(1000)), patients(300, seed=1)
    options = {"at_most": {MISSED: 0.05}}
    decisions = fit.decide(new, MILD, **options)
    sensitivity = decisions.sensitivity()
    assert sensitivity.cost(*MISSED, [3, 8])["changed"].tolist() == [0, 0]
    dearer = fit.decide(new, MILD | {"treat": {"well": 8, "ill": 1}}, **options)
    assert (
        sensitivity.cost("treat", "well", [8])["changed"].iloc[0]
        == (dearer.actions != decisions.actions).sum()
        > 0
    )
    rarer = fit.decide(new, MILD, prevalence=RARE, **options)
    assert (
        sensitivity.prevalence("ill", [0.1])["changed"].iloc[0] == (rarer.actions != decisions.actions).sum()
    )
    high = sensitivity.table.loc["cost of treat if well", "high"]
    assert (sensitivity.cost("treat", "well", [high, high + 0.01])["changed"] > 0).tolist() == [False, True]
    limited = fit.decide(new, MILD, capacity={"refer": 20}, **options)
    assert decisions.capacity_curve("refer", [20])["total_risk"].iloc[0] == pytest.approx(
        limited.table["risk"].sum()
    )


@pytest.mark.parametrize(
    ("at_most", "options", "message"),
    [
        ({"discharge": 0.05}, {}, r"keyed by \(action, class\)"),
        ({("ill", "discharge"): 0.05}, {}, "no action 'ill'"),
        ({("discharge", "sick"): 0.05}, {}, "no class 'sick'"),
        ({MISSED: 5}, {}, "0.05 for 5%"),
        ({MISSED: 0}, {}, "assure a rate of 0"),
        ({MISSED: 0.03, ("treat", "well"): 0.03}, {"capacity": {"refer": 5}}, "No rule can assure.*within the capacity"),
    ],
)  # fmt: skip
def test_bad_limits_are_refused_by_name(at_most, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(patients(600)).decide(patients(500, seed=1), TRIAGE, at_most=at_most, **options)


def test_limits_that_conflict_and_fits_without_rows_are_refused(tmp_path):
    fit = fitted(patients(600))
    with pytest.raises(ValueError, match=r"No rule can assure.*add an action"):
        fit.decide(GRID, at_most={("well", "ill"): 0.05, ("ill", "well"): 0.05})
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="`at_most` needs the training rows"):
        pmd.load(tmp_path / "fit.nc").decide(GRID, at_most={("well", "ill"): 0.05})


def chances(rows):
    return pd.DataFrame({"well": 1 - chance_ill(rows["x"]), "ill": chance_ill(rows["x"])})


def test_held_out_rows_need_every_label_and_may_name_their_column():
    rows = patients(400)
    p = chances(rows)

    def decide(*held_out):
        return pmd.decide(p, MILD, at_most={MISSED: 0.05}, held_out=(p, *held_out))

    assert decide("y", rows).limits.equals(decide(rows["y"]).limits)
    seen = rows["y"].where(rows["x"] > 1)
    for truth in (seen, seen.dropna()):
        with pytest.raises(ValueError, match=rf"no label for {seen.isna().sum()} rows.*random audit"):
            decide(truth)
    with pytest.raises(ValueError, match="table third"):
        decide("y")


def test_a_cost_on_a_column_that_is_no_feature_names_a_way_that_works():
    rows = patients(400).assign(harm=5.0)
    loss = MILD | {"discharge": {"well": 0, "ill": pmd.column("harm")}}
    with pytest.raises(ValueError, match=r"only features.*held_out="):
        KNOWN.decide(rows, loss, at_most={MISSED: 0.05})
    p = KNOWN.predict_proba(rows)
    by_column = pmd.decide(p, loss, data=rows, at_most={MISSED: 0.05}, held_out=(p, "y", rows))
    assert by_column.actions.equals(
        pmd.decide(p, MILD, at_most={MISSED: 0.05}, held_out=(p, rows["y"])).actions
    )


def test_a_limit_on_a_class_that_is_ruled_out_blames_the_prevalence():
    with pytest.raises(ValueError, match="prevalence of 0"):
        KNOWN.decide(GRID, MILD, prevalence={"ill": 0, "well": 1}, at_most={MISSED: 0.05})


def test_a_limit_that_does_not_bind_changes_nothing_and_costs_nothing():
    model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
    loss = {"treat": {"well": 4, "ill": 1}, "go": {"well": 0, "ill": 6}, "refer": {"well": 1, "ill": 2}}
    both = model.decide(GRID, loss, at_most={("refer", "ill"): 0.05, ("refer", "well"): 0.05})
    idle, binding = (line for _, line in both.limits.sort_values("surcharge").iterrows())
    assert idle["surcharge"] == idle["cost"] == 0 and idle["rate"] == idle["rate_without"]
    assert binding["rate"] == pytest.approx(true_rate(both, *binding.name), abs=0.003)
    assert 0.049 < binding["rate"] < 0.05
