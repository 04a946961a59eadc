"""The value of a measurement, and the explanation of an action."""

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, STRUCTURES, fish, with_gaps
from questions import TRIAGE, patients, true_decisions
from scipy import stats

import pmdecide as pmd

STATED = {"pike": 0.5, "bream": 0.3, "carp": 0.2}


def with_lakes(frame):
    lean = frame["kind"].map({"pike": 0.0, "bream": 1.0, "carp": 2.0})
    noisy = lean + np.random.default_rng(0).normal(0, 0.7, len(frame))
    return frame.assign(lake=pd.cut(noisy, [-9, 0.5, 1.5, 9], labels=["west", "east", "north"]).astype(str))


TRAIN = with_lakes(fish())


def by_brute_force(fit, row, feature, values, loss=COSTS, prevalence=None, shape=None):
    """Bayes' rule alone gives the outcomes' distribution, from densities that SciPy or the fit computes."""
    now = fit.decide(row, loss, prevalence=prevalence)
    filled = row.iloc[np.zeros(len(values), int)].assign(**{feature: values})
    later = fit.decide(filled, loss, prevalence=now.prevalence).risks.min(axis=1)
    return now.risks.min(axis=1).item() - np.average(later, weights=now.probabilities.to_numpy()[0] @ shape)


@pytest.mark.filterwarnings("ignore::pmdecide.DataWarning")  # the grid reaches far from every class
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("plug_in", [False, True])
def test_a_number_against_a_fine_grid(structure, plug_in):
    fit = pmd.fit(TRAIN, "kind", pmd.Gaussian(structure))
    fit, grid = fit.plug_in() if plug_in else fit, np.linspace(-40, 60, 20_001)
    new = with_gaps(TRAIN.head(5), 0.3).assign(x1=np.nan)
    found = fit.decide(new, COSTS, prevalence=STATED).value_of_measuring("x1")
    assert found.name == "x1" and found.index.equals(new.index) and found.max() > 0.01
    for i in range(len(new)):
        row, fitted = new.iloc[[i]], fit._fitted
        block = fitted.schema.read(row.iloc[np.zeros(len(grid), int)].assign(x1=grid)).block()
        density = np.exp(fitted.model.log_density(block))
        shape = density / density.sum(axis=1, keepdims=True)
        assert found.iloc[i] == pytest.approx(
            by_brute_force(fit, row, "x1", grid, COSTS, STATED, shape), abs=2e-3
        )


def test_known_parameters_against_the_normal_distribution():
    """Two nearly collinear features: the second tells much, but only given the first."""
    covariance, shift = np.array([[1, 0.999], [0.999, 1]]), np.array([0, 0.1])
    known = pmd.known({"a": [0, 0], "b": shift}, {"a": covariance, "b": covariance})
    values = known.decide(np.array([[0.3, np.nan], [np.nan, np.nan], [0.0, 0.0]])).value_of_measuring(1)
    distances = np.array([np.sqrt(shift @ np.linalg.solve(covariance, shift)), 0.1, 0])
    np.testing.assert_allclose(values, stats.norm.cdf(distances / 2) - 0.5, rtol=1e-3)


def test_a_category_against_enumeration():
    fit, new = pmd.fit(TRAIN, "kind", pmd.Gaussian()).plug_in(), TRAIN.head(8).assign(lake=None)
    shape = pd.crosstab(TRAIN["kind"], TRAIN["lake"], normalize="index")
    expected = [
        by_brute_force(fit, new.iloc[[i]], "lake", shape.columns, shape=shape.values) for i in range(8)
    ]
    np.testing.assert_allclose(fit.decide(new, COSTS).value_of_measuring("lake"), expected, atol=1e-9)
    assert max(expected) > 0.01


@pytest.mark.parametrize("model", [pmd.Gaussian("diagonal"), None], ids=repr)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_values_are_coherent(model, seed):
    train = with_lakes(fish(seed))
    train["x0"] = np.exp(train["x0"] - 10)
    new, fit = with_gaps(train, 0.4, seed), pmd.fit(train, "kind", model)
    size = pd.Series(np.linspace(1, 30, len(new)), new.index)
    decisions = fit.decide(new, COSTS | {"keep": COSTS["keep"] | {"pike": size}}, prevalence=STATED)
    values = decisions.value_of_measuring()
    perfect = decisions.risks.min(axis=1) - decisions.probabilities @ pd.Series(
        {"pike": 0, "bream": 0.5, "carp": 0}
    )
    assert values.columns.tolist() == fit.features and (values.max() > 0).all()
    assert (values >= 0).all(axis=None) and values.le(perfect + 1e-12, axis=0).all(axis=None)
    assert (values.to_numpy()[new[fit.features].notna()] == 0).all()


def skewed_patients(n, seed):
    rng = np.random.default_rng(seed)
    ill, (common, *own) = rng.random(n) < 0.35, rng.normal(size=(4, n))
    level = np.digitize(common + 0.5 * own[2] - 1.2 * ill, [-1, 0, 1.3])
    columns = {"a": common + 0.6 * own[0] + ill, "b": np.exp(0.8 * common + 0.6 * own[1] + 1.5 * ill)}
    return pd.DataFrame(columns | {"c": np.array(list("pqrs"))[level], "y": np.where(ill, "ill", "well")})


def saved_by_real_outcomes(fit, new, feature):
    """The mean value of measuring, and each row's saving once its real value is known."""
    before, after = fit.decide(new, TRIAGE, unmeasured=feature), fit.decide(new, TRIAGE).risks
    kept = after.to_numpy()[np.arange(len(new)), after.columns.get_indexer(before.actions)]
    return before.value_of_measuring(feature).mean(), kept - after.min(axis=1)


def test_a_transformed_and_calibrated_model_against_simulation():
    rows = skewed_patients(20_000, 0).drop(columns="c").eval("a = exp(a)")
    fit = pmd.fit(rows, "y", pmd.Gaussian(transform="log", calibrate=True))
    value, saved = saved_by_real_outcomes(fit, rows.head(6000), "b")
    assert value == pytest.approx(saved.mean(), abs=3 * saved.sem())


@pytest.mark.parametrize("feature", ["b", "c"])
def test_the_default_models_values_are_near_what_real_outcomes_save(feature):
    """No member is the true model here, so the two need not agree within Monte Carlo error."""
    value, saved = saved_by_real_outcomes(
        pmd.fit(skewed_patients(1000, 0), "y"), skewed_patients(3000, 1), feature
    )
    assert value == pytest.approx(saved.mean(), rel=0.3)


def test_measuring_needs_a_feature_and_its_model():
    with pytest.raises(ValueError, match="names 'x9', but the features are"):
        pmd.fit(TRAIN, "kind", pmd.Gaussian()).decide(TRAIN).value_of_measuring("x9")
    with pytest.raises(TypeError, match="model of the features"):
        true_decisions(patients(5)).value_of_measuring("x")


@pytest.mark.parametrize("model", [pmd.Gaussian("full"), None], ids=repr)
@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_an_explanation_can_be_followed_step_by_step(model):
    fit, new = pmd.fit(TRAIN, "kind", model), TRAIN.assign(x2=np.nan)
    decisions = fit.decide(new, COSTS, prevalence=STATED)
    why = decisions.explain("r3")
    order, steps = why.evidence.index.tolist(), why.probabilities
    assert (
        sorted(order) == ["lake", "x0", "x1"]
        and why.evidence["value"].tolist() == new.loc["r3", order].tolist()
    )
    assert steps.iloc[0].to_dict() == STATED
    for count in (1, 2, 3):
        partial = new.loc[["r3"]].assign(**dict.fromkeys(order[count:], np.nan))
        np.testing.assert_allclose(steps.iloc[count], fit.predict_proba(partial, STATED).iloc[0])
    first, second = steps.iloc[-1].nlargest(2).index
    factors = why.evidence["factor"] ** np.where(why.evidence["favours"] == first, 1, -1)
    odds = steps[first] / steps[second]
    assert odds.iloc[0] * factors.prod() == pytest.approx(odds.iloc[-1])
    np.testing.assert_allclose(why.costs @ steps.iloc[-1], why.risks)
    assert why.action == decisions.actions["r3"] and f"gets {why.action!r}" in repr(why)


def test_explaining_wide_rows_empty_rows_and_other_models():
    wide = fish(d=160)
    decisions = pmd.fit(wide, "kind", pmd.Gaussian("diagonal")).decide(
        wide.mask(wide.index.to_series() == "r1", axis=0)
    )
    steps = decisions.explain("r0").probabilities
    assert steps.index[-1] == "120 other features" and steps.iloc[-1].equals(
        decisions.probabilities.loc["r0"]
    )
    assert "prevalence alone" in repr(decisions.explain("r1"))
    supplied = pmd.decide(pd.DataFrame({"ill": [0.3], "well": [0.7]}, ["<b>x</b>"]), TRIAGE)
    assert (
        supplied.explain("<b>x</b>").action == "refer"
        and "<b>x" not in supplied.explain("<b>x</b>")._repr_html_()
    )
    with pytest.raises(ValueError, match="no row labelled 0"):
        supplied.explain(0)


@pytest.mark.parametrize("features", ["ab", "abc"])
def test_a_weak_panel_has_its_value_by_normal_theory(features):
    model = pmd.known(
        {"well": dict.fromkeys(features, 0), "ill": dict.fromkeys(features, 0.3)}, covariances=1
    )
    harm = np.tile([6.0, 4.0], 1500)
    rows = pd.DataFrame(np.nan, range(3000), list(features)).assign(harm=harm)
    loss = {"treat": {"well": 2, "ill": 1}, "go": {"well": 0, "ill": "harm"}}
    value = model.decide(rows, loss).value_of_measuring({"both": ["a", "b"]})["both"]
    gap = 0.3 * np.sqrt(2)
    edge = np.log(2 / (harm - 1)) / gap
    exact = stats.norm.cdf(edge + gap / 2) - (harm - 1) / 2 * stats.norm.cdf(edge - gap / 2)
    np.testing.assert_allclose(value, exact, rtol=0.03)
