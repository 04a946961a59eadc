"""New rows with few features are decided as well as by a fit to those features alone."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, fish, with_gaps
from scipy.special import expit

import pmdecide as pmd
from pmdecide._math.calibration import Calibration
from pmdecide._models.gaussian import pattern_calibration
from pmdecide._models.gaussian.validation import ValidationSample

LOSS = pmd.Loss({"treat": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 4}})
NAIVE = pmd.Gaussian("diagonal", calibrate=True)
CALIBRATED = pytest.mark.parametrize("model", [NAIVE, pmd.Auto()], ids=repr)


def echoes(seed, n):
    """Eight noisy readings of one quantity. By itself, each has the log likelihood ratio 1.2 x − 0.9."""
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.3
    readings = 1.5 * ill[:, None] + rng.normal(size=(n, 1)) + 0.5 * rng.normal(size=(n, 8))
    return pd.DataFrame(readings).add_prefix("x").assign(state=np.where(ill, "ill", "well"))


def only(frame, *known):
    return frame[list(known)].reindex(columns=frame.columns.drop("state"))


def fit(frame, model):
    return pmd.fit(frame, "state", model, draws=250, random_seed=1)


@CALIBRATED
def test_one_feature_gets_the_true_probabilities(model):
    new = echoes(1, 200)
    fitted = fit(echoes(0, 3000), model)
    truth = expit(1.2 * new["x3"] - 0.9 + np.log(0.3 / 0.7))
    np.testing.assert_allclose(fitted.predict_proba(only(new, "x3"))["ill"], truth, atol=0.05)


@CALIBRATED
def test_draws_centre_on_the_probabilities(model):
    fitted = fit(echoes(0, 400), model)
    new = pd.concat([only(echoes(1, 20), "x3"), only(echoes(2, 5), *(f"x{j}" for j in range(8)))])
    draws = fitted.probability_draws(new).sel({"class": "ill"}).mean(("chain", "draw"))
    np.testing.assert_allclose(draws, fitted.predict_proba(new)["ill"], atol=0.02)


@CALIBRATED
def test_complete_rows_neither_start_the_work_nor_feel_it(model, monkeypatch):
    train = echoes(0, 200)
    with monkeypatch.context() as patch:
        patch.delattr(pattern_calibration, "trial_patterns")
        fitted = fit(train, model)
        before = fitted.decide(train, LOSS).probabilities
    mixed = pd.concat([train.drop(columns="state"), only(train, "x0")], ignore_index=True)
    np.testing.assert_allclose(fitted.predict_proba(mixed)[:200], before, atol=1e-12)


@CALIBRATED
def test_saving_pickling_and_updating_keep_it(model, tmp_path):
    train = echoes(0, 300).assign(ward=lambda frame: np.where(frame["x0"] > 1, "b", "a"))
    new = only(train, "x3", "ward")
    expected = fit(train, model).predict_proba(new)
    fit(train, model).save(tmp_path / "fit.nc")
    loaded = pmd.load(tmp_path / "fit.nc")
    for copy in (loaded, pickle.loads(pickle.dumps(fit(train, model)))):
        np.testing.assert_allclose(copy.predict_proba(new), expected, atol=1e-12)
    np.testing.assert_allclose(loaded.update(train[:3], "state").predict_proba(new), expected, atol=0.03)
    np.testing.assert_allclose(loaded.plug_in().predict_proba(new), expected, atol=0.05)


@CALIBRATED
def test_the_order_of_rows_and_columns_is_nothing_to_it(model):
    train = echoes(0, 200).assign(ward=lambda frame: np.where(frame["x0"] > 1, "b", "a"))
    new = with_gaps(train, 0.6, target="state")
    one, two = (fit(frame, model).predict_proba(new) for frame in (train, train.iloc[::-1, ::-1]))
    np.testing.assert_allclose(
        two[one.columns], one, atol=0.01
    )  # a kernel's few completions follow the columns


def test_threads_share_the_work(monkeypatch):
    calls = []
    trial_patterns = pattern_calibration.trial_patterns

    def counted(*arguments):
        calls.append(arguments)
        return trial_patterns(*arguments)

    monkeypatch.setattr(pattern_calibration, "trial_patterns", counted)
    fitted = fit(echoes(0, 200), pmd.Auto())
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(fitted.predict_proba, [only(echoes(1, 9), "x1")] * 4)
    assert len(calls) == 1 and all(first.equals(other) for other in others)


def test_a_correlation_that_only_rows_with_few_features_need_is_kept():
    """Whole rows are settled by "clear"; without it, all rests on the difference of two near copies."""
    rng = np.random.default_rng(0)
    ill = rng.random(2100) < 0.4
    size = rng.normal(size=2100)
    table = pd.DataFrame(
        {
            "clear": 5 * ill + rng.normal(size=2100),
            "one": size,
            "two": size + 0.3 * ill + 0.1 * rng.normal(size=2100),
        }
    )
    losses = []
    for columns in (["clear", "one", "two"], ["one", "two"]):
        fitted = pmd.fit(table.loc[:99, columns], ill[:100])
        found = fitted.predict_proba(table[100:].assign(clear=np.nan))[True]
        losses.append(-np.log(np.where(ill[100:], found, 1 - found)).mean())
    assert losses[0] < 1.2 * losses[1]


@pytest.mark.parametrize("structure", [name for name in STRUCTURES if name != "spherical"])
def test_masked_scores_are_those_of_a_scorer_of_the_shown_columns(structure):
    def scorer_and_spec(frame):
        fitted = pmd.fit(frame, "kind", pmd.Gaussian(structure))._fitted
        spec = fitted.model.spec
        return ValidationSample.of(fitted.dataset, fitted.summary).scorer(spec), spec

    train = fish().assign(lake=lambda frame: np.where(frame["x1"] > 10, "north", "south"))
    scorer, spec = scorer_and_spec(train)
    (masked,) = scorer.marginal_log_likelihoods(spec, [(np.array([0, 2]), np.array([0]))])
    scorer, spec = scorer_and_spec(train.drop(columns="x1"))
    np.testing.assert_allclose(masked, scorer.log_likelihood(spec), atol=1e-8)


def test_an_inverse_temperature_of_zero_stays_zero():
    fitted = fit(echoes(0, 200), NAIVE)._fitted
    silent = replace(fitted.model, calibration=Calibration(0.0))
    block = fitted.schema.read(only(echoes(1, 5), "x1")).block()
    np.testing.assert_allclose(silent.probabilities(block).T, [silent.prevalence.mean] * 5)


def test_discriminants_and_left_out_rows_have_the_same_calibration():
    train = with_gaps(echoes(0, 2000), 0.3, target="state")
    fitted = fit(train, NAIVE)
    expected = fitted.predict_proba(train)["ill"]
    discriminants = fitted.discriminants(train)
    np.testing.assert_allclose(expit(discriminants["ill"] - discriminants["well"]), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.decide_left_out().probabilities["ill"], expected, atol=0.02)


@pytest.mark.filterwarnings("ignore:These rows have changed")
def test_measuring_saves_what_it_promises():
    fitted = fit(echoes(0, 3000), pmd.Auto())
    new = echoes(1, 100_000)
    before, after = (fitted.decide(only(new, *known), LOSS) for known in (["x0"], ["x0", "x1"]))
    saved = before.evaluate(new["state"]).cost - after.evaluate(new["state"]).cost
    few = fitted.decide(only(new[:500], "x0"), LOSS)
    assert few.value_of_measuring("x1").mean() == pytest.approx(saved, rel=0.2)
