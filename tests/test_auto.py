"""The default model, and the transforms and calibration that named models share with it."""

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, STRUCTURES, fish, with_gaps
from scipy import optimize, special, stats

import pmdecide as pmd
from pmdecide._math.transforms import NormalScores, PowerTransform


def log_loss(probabilities, labels):
    return -np.log(
        probabilities.to_numpy()[np.arange(len(labels)), probabilities.columns.get_indexer(labels)]
    ).mean()


@pytest.fixture(scope="module")
def cancer():
    data = pmd.datasets.breast_cancer()
    return data[::2], data[1::2], pmd.fit(data[::2], "diagnosis", draws=250, random_seed=1)


def test_auto_is_the_weighted_average_of_ordinary_fits(cancer):
    _, test, fit = cancer
    weights = [member.weight for member in fit.members]
    assert len(weights) > 1 and weights == sorted(weights, reverse=True) and sum(weights) == pytest.approx(1)
    average = sum(member.weight * member.predict_proba(test) for member in fit.members)
    pd.testing.assert_frame_equal(fit.predict_proba(test), average)
    assert all(
        isinstance(member, pmd.Fit) and member.assumptions in fit.members.table["assumes"].tolist()
        for member in fit.members
    )


def test_prevalence_moves_the_average_by_bayes_rule(cancer):
    _, test, fit = cancer
    shares = pd.Series({"malignant": 0.02, "benign": 0.98})
    moved = fit.predict_proba(test) * shares / fit.prevalence
    pd.testing.assert_frame_equal(fit.predict_proba(test, shares), moved.div(moved.sum(axis=1), axis=0))


def test_auto_beats_the_textbook_models_on_real_data(cancer):
    train, test, fit = cancer
    named = [pmd.fit(train, "diagnosis", pmd.Gaussian(s)).predict_proba(test) for s in STRUCTURES]
    assert log_loss(fit.predict_proba(test), test["diagnosis"]) < min(
        log_loss(p, test["diagnosis"]) for p in named
    )


def gaussian_problem(structure, rng, n, d=5):
    factors = {
        "spherical": lambda: np.tile(np.eye(d), (3, 1, 1)),
        "shared": lambda: np.tile(np.eye(d) + 0.35 * rng.normal(size=(d, d)), (3, 1, 1)),
        "diagonal": lambda: np.exp(0.4 * rng.normal(size=(3, d, 1))) * np.eye(d),
        "full": lambda: np.eye(d) + 0.25 * rng.normal(size=(3, d, d)),
    }[structure]()
    mean, shares = 0.6 * rng.normal(size=(3, d)), [0.5, 0.2, 0.3]
    y = rng.choice(3, n, p=shares)
    X = mean[y] + np.matvec(factors[y], rng.normal(size=(n, d)))
    density = [
        stats.multivariate_normal(m, f @ f.T, allow_singular=True).logpdf(X)
        for m, f in zip(mean, factors, strict=True)
    ]
    return X, y, special.softmax(np.transpose(density) + np.log(shares), axis=1)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_on_gaussian_data_auto_costs_little_and_its_intervals_cover(structure):
    excess, covered = [], []
    for seed in range(8):
        X, y, truth = gaussian_problem(structure, np.random.default_rng(seed), 1300)
        auto, named = (
            pmd.fit(X[:300], y[:300], m, draws=100, random_seed=0) for m in (None, pmd.Gaussian(structure))
        )
        excess.append(
            (truth[300:] * np.log(named.predict_proba(X[300:]) / auto.predict_proba(X[300:])))
            .sum(axis=1)
            .mean()
        )
        low, high = np.quantile(auto.probability_draws(X[300:400]), [0.055, 0.945], axis=(0, 1))
        covered.append(((low <= truth[300:400]) & (truth[300:400] <= high)).mean())
    assert np.mean(excess) < 0.02
    assert np.mean(covered) > 0.85 - 2 * stats.sem(covered)


@pytest.mark.parametrize("missing", [0, 0.5])
def test_noise_gives_no_false_confidence(missing):
    losses = []
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(500, 15))).assign(kind=["a", "b"] * 250)
        noise = with_gaps(noise, missing, seed)
        losses.append(log_loss(pmd.fit(noise[:80], "kind").predict_proba(noise[80:]), noise["kind"][80:]))
    assert np.mean(losses) < np.log(2) + 0.04


def test_text_alone_and_text_that_matters_only_together():
    rng = np.random.default_rng(0)
    one, two = rng.choice(["u", "v"], (2, 600))
    table = pd.DataFrame({"one": one, "two": two, "kind": (one == two) ^ (rng.random(600) < 0.1)})
    assert (pmd.fit(table[:300], "kind").predict(table[300:]) == table["kind"][300:]).mean() > 0.85


def test_members_are_chosen_on_a_sample_and_fitted_to_every_row(monkeypatch):
    monkeypatch.setattr("pmdecide._data.weighing._MOST_SAMPLED_ROWS", 1500)
    train = fish(sizes={"pike": 4000, "bream": 40, "carp": 2000})
    fit = pmd.fit(train, "kind", draws=10)
    for member in fit._fitted.model.members:
        assert member.statistics.completed.count.max(axis=1).tolist() == [40, 2000, 4000]
    assert len(fit.decide(train[:5], COSTS).table) == 5


def test_a_log_transform_is_the_model_of_the_logarithms():
    logs = fish()
    train = logs.assign(x1=np.exp(logs["x1"] / 4))
    fit = pmd.fit(train, "kind", pmd.Gaussian(transform={"x1": "log"}))
    np.testing.assert_allclose(
        fit.predict_proba(train), pmd.fit(logs, "kind", pmd.Gaussian()).predict_proba(logs)
    )
    with pytest.raises(ValueError, match="'x1' holds 0, which has no logarithm"):
        fit.predict(train[:1].assign(x1=0))
    with pytest.raises(ValueError, match="`transform` names 'insulin'"):
        pmd.fit(train, "kind", pmd.Gaussian(transform={"insulin": "log"}))


def test_powers_are_scipys_and_transforms_invert():
    rng = np.random.default_rng(0)
    x = np.array([rng.gamma(3, size=500), -rng.lognormal(0, 0.4, 500), rng.gamma(9, size=500)])
    ones, z = np.ones(500), stats.zscore(x, axis=1)
    transform = PowerTransform.fit(x, np.zeros(500, int), ones, np.empty(0, int), np.arange(3))
    np.testing.assert_allclose(transform.power, [stats.yeojohnson_normmax(row) for row in z], atol=0.13)
    np.testing.assert_allclose(
        transform(x), [stats.yeojohnson(r, p) for r, p in zip(z, transform.power, strict=True)]
    )
    scores = NormalScores.fit(x, ones)
    assert np.abs(stats.skew(scores(x), axis=1)).max() < 0.1
    for each in (transform, scores):
        np.testing.assert_allclose(each.inverse(each(1.3 * x - 1)), 1.3 * x - 1)


def test_calibration_is_the_most_probable_factor(cancer):
    train, test, _ = cancer
    raw, calibrated = (
        pmd.fit(train, "diagnosis", pmd.Gaussian("diagonal", calibrate=c)) for c in (False, True)
    )
    left_out = raw._fitted.leave_one_out()
    scores = np.log(left_out.probabilities / left_out.prevalence)
    own = left_out.labels == np.arange(2)[:, None]
    counts = np.log(own.sum(axis=1, keepdims=True) + 1 - own)

    def objective(t):
        return -special.log_softmax(np.exp(t) * scores + counts, axis=0)[own].sum() - stats.norm(
            -0.3, 0.7
        ).logpdf(t)

    assert calibrated._fitted.model.calibration.inverse_temperature == pytest.approx(
        np.exp(optimize.minimize_scalar(objective).x), rel=0.01
    )
    assert log_loss(calibrated.predict_proba(test), test["diagnosis"]) < 0.5 * log_loss(
        raw.predict_proba(test), test["diagnosis"]
    )


def test_a_weight_counts_as_that_many_rows_for_auto_too():
    train = fish(sizes={"pike": 100, "bream": 50, "carp": 150}, d=12)
    weights = np.random.default_rng(0).integers(1, 4, len(train))
    weighted, repeated = (
        pmd.fit(train, "kind", weights=weights),
        pmd.fit(train.loc[train.index.repeat(weights)], "kind"),
    )
    np.testing.assert_allclose(weighted.predict_proba(train), repeated.predict_proba(train), atol=2e-3)
