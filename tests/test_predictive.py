"""The posterior predictive against SciPy, and against the draws."""

import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, covariances, fish, log_joint_by_scipy, with_gaps
from scipy import special, stats

import pmdecide as pmd

MEAN, STRENGTH, DOF = np.array([9.0, 11.0, 10.5]), 0.7, 5.5
SCALE = np.array([[2.0, 0.4, -0.3], [0.4, 5.0, 1.0], [-0.3, 1.0, 9.0]])
COUNTS = {"pike": 2.0, "carp": 0.5, "bream": 4.0}
PRIOR = pmd.ConjugatePrior(mean=MEAN, mean_strength=STRENGTH, scale=SCALE, dof=DOF, class_counts=COUNTS)


def textbook_probabilities(train, structure, row):
    seen = ~np.isnan(row)
    groups = {label: own.drop(columns="kind").to_numpy() for label, own in train.groupby("kind")}
    scatter = {
        label: len(x) * np.cov(x.T, bias=True)
        + STRENGTH * len(x) / (STRENGTH + len(x)) * np.outer(x.mean(0) - MEAN, x.mean(0) - MEAN)
        for label, x in groups.items()
    }
    scores = []
    for label, x in groups.items():
        n, strength = len(x), STRENGTH + len(x)
        mean = (STRENGTH * MEAN + x.sum(0)) / strength
        if structure == "full":
            scale, dof = SCALE + scatter[label], DOF + n - 2
        elif structure == "shared":
            scale, dof = SCALE + sum(scatter.values()), DOF + len(train) - 2
        elif structure == "diagonal":
            scale, dof = SCALE + scatter[label], DOF + n
        else:
            scale = (np.trace(SCALE) / 3 + np.trace(sum(scatter.values()))) * np.eye(3)
            dof = DOF + 3 * len(train)
        shape = (scale * (strength + 1) / (strength * dof))[np.ix_(seen, seen)]
        if structure == "diagonal" or not seen.any():
            density = stats.t(dof, mean[seen], np.sqrt(np.diag(shape))).logpdf(row[seen]).sum()
        else:
            density = stats.multivariate_t(mean[seen], shape, dof).logpdf(row[seen])
        scores.append(density + np.log(n + COUNTS[label]))
    return special.softmax(scores)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_predictive_is_the_student_t_with_missing_cells_marginalised(structure):
    train = fish()
    new = with_gaps(train.drop(columns="kind") + 0.5, 0.35)
    new.iloc[0] = np.nan
    found = pmd.fit(train, "kind", pmd.Gaussian(structure, prior=PRIOR)).predict_proba(new)
    expected = [textbook_probabilities(train, structure, row) for row in new.to_numpy()]
    assert list(found.columns) == ["bream", "carp", "pike"] and found.index.equals(new.index)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_predictive_is_the_average_joint_density_of_the_draws(structure):
    train = fish(1)
    fit = pmd.fit(train, "kind", pmd.Gaussian(structure, prior=PRIOR), draws=5000, random_seed=1)
    posterior = fit.idata.posterior
    means, covariance = posterior["mean"].values.reshape(-1, 3, 3), covariances(posterior)
    for row, found in zip(
        train.iloc[:6, :3].to_numpy(), fit.predict_proba(train[:6]).to_numpy(), strict=True
    ):
        squared = np.einsum("ski,skij,skj->sk", row - means, np.linalg.inv(covariance), row - means)
        joint = posterior["prevalence"].values.reshape(-1, 3) * np.exp(-squared / 2)
        joint /= np.sqrt(np.linalg.det(covariance))
        total = joint.sum(axis=1, keepdims=True)
        error = (joint - found * total).std(axis=0) / total.mean() / np.sqrt(len(joint))
        assert (np.abs(joint.sum(axis=0) / total.sum() - found) < 4.5 * error).all()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_probability_draws_are_bayes_rule_under_each_draw(structure):
    train = fish(2, d=5)
    new = with_gaps(train[:12], 0.3)
    new.iloc[0, :5], new.iloc[1] = np.nan, train.iloc[1]
    fit = pmd.fit(train, "kind", pmd.Gaussian(structure), draws=6, chains=2, random_seed=2)
    draws = fit.probability_draws(new)
    assert draws.dims == ("chain", "draw", "row", "class") and list(draws["row"].values) == list(new.index)
    for label, row in new.iterrows():
        expected = special.softmax(log_joint_by_scipy(fit, row), axis=1)
        np.testing.assert_allclose(draws.sel(row=label).values.reshape(12, 3), expected, atol=1e-9)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("d", [2, 7])
def test_rowwise_draws_have_the_distribution_of_joint_draws(structure, d, monkeypatch):
    train = fish(3, d=d, separation=0.5)
    new = pd.concat([train[:3], with_gaps(train[3:8], 0.4)])
    joint = pmd.fit(train, "kind", pmd.Gaussian(structure), random_seed=1).probability_draws(new)
    monkeypatch.setattr("pmdecide._models.gaussian.model._MOST_JOINT_NUMBERS_FOR_SUMS", 0)
    rowwise = pmd.fit(train, "kind", pmd.Gaussian(structure), random_seed=2).probability_draws(new)
    test = stats.ks_2samp(joint.values.reshape(4000, -1), rowwise.values.reshape(4000, -1), axis=0)
    assert test.pvalue.min() > 0.01 / test.pvalue.size


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_weight_counts_as_that_many_rows(structure):
    train = fish(4)
    weights = pd.Series(np.random.default_rng(0).integers(0, 4, len(train)), train.index)
    weighted = pmd.fit(train, "kind", pmd.Gaussian(structure), weights=weights[::-1])
    repeated = pmd.fit(train.loc[train.index.repeat(weights)], "kind", pmd.Gaussian(structure))
    np.testing.assert_allclose(weighted.predict_proba(train), repeated.predict_proba(train), rtol=1e-9)


def test_a_prior_is_matched_by_label():
    train, names = fish(), ["x0", "x1", "x2"]
    labelled = pmd.ConjugatePrior(
        mean=pd.Series(MEAN, names)[::-1], mean_strength=dict.fromkeys(COUNTS, STRENGTH), dof=DOF,
        scale=pd.DataFrame(SCALE, names, names).iloc[[2, 0, 1], ::-1], class_counts=pd.Series(COUNTS),
    )  # fmt: skip
    one, two = (pmd.fit(train, "kind", pmd.Gaussian(prior=p)).predict_proba(train) for p in (PRIOR, labelled))
    np.testing.assert_allclose(one, two, rtol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dof": 2}, "must exceed 2"),
        ({"mean": [1, 2]}, "3 numeric features"),
        ({"mean": {"x0": 1, "x1": 2}}, "lacks the feature 'x2'"),
        ({"scale": -np.eye(3)}, "positive definite"),
        ({"mean_strength": 0}, "mean_strength must be positive"),
        (
            {"class_counts": {"pike": 1, "carp": 1, "eel": 1}},
            "unknown class 'eel' and lacks the class 'bream'",
        ),
    ],
)
def test_bad_priors_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        pmd.fit(fish(), "kind", pmd.Gaussian(prior=pmd.ConjugatePrior(**settings)))
