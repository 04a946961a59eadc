"""Regressions on kernel features: their mathematics, and their life as members of the default fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit

import pmdecide as pmd
from pmdecide._math.basis import BUMPS, Basis, Ramps
from pmdecide._math.label_regression import NormalEquations, Regression, Working
from pmdecide._math.microaggregation import centres, knots

LOSS = pmd.Loss({"treat": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 4}})


def waves(n, seed=0, noise_columns=0):
    """A boundary that no ellipsoid follows, and the true probability of "ill"."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2 + noise_columns))
    p = expit(3 * np.sin(2.5 * x[:, 0]) * np.tanh(2 * x[:, 1]))
    return pd.DataFrame(x).add_prefix("x"), pd.Series(np.where(rng.random(n) < p, "ill", "well")), p


def excess_log_loss(fit, new, p):
    """The mean Kullback-Leibler divergence from the true probabilities."""
    q = fit.predict_proba(new)["ill"].to_numpy()
    return np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


def kernel_members(fit):
    return [member for member in fit.members if "kernel features" in member.assumptions]


@pytest.fixture(scope="module")
def fit():
    x, y, _ = waves(1200)
    return pmd.fit(x, y, draws=250, random_seed=1)


def some_basis(rng, d, n=203):
    x = rng.normal(size=(d, n))
    relevance = rng.random(d) * (np.arange(d) != 1)
    return Basis.of(x, relevance, Ramps.of(x, 4), 33), x


@pytest.mark.parametrize("d, n_predictors", [(1, 1), (3, 2), (9, 5)])
def test_the_compiled_sums_are_the_basis_times_the_coefficients(d, n_predictors):
    rng = np.random.default_rng(d)
    basis, x = some_basis(rng, d)
    coefficients = rng.normal(size=(n_predictors, len(basis)))
    assert np.allclose(
        basis.sums(basis.unmixed_coefficients(coefficients), 2 * x), coefficients @ basis(2 * x)
    )


def test_the_bumps_reproduce_the_kernel_between_a_row_and_a_centre():
    basis, x = some_basis(np.random.default_rng(0), 4)
    at_centres = np.divide(
        basis.centres, basis.relevance, out=np.zeros_like(basis.centres), where=basis.relevance > 0
    )
    of_rows, of_centres = (basis(points)[basis.families == BUMPS] for points in (x, at_centres.T))
    kernel = 1 / (1 + cdist(basis.relevance * x.T, basis.centres, "sqeuclidean"))
    assert np.allclose(of_rows.T @ of_centres, kernel, atol=1e-3)


@pytest.mark.parametrize("n", [4, 5, 23, 104])
def test_each_centre_is_the_mean_of_five_rows_or_more_in_any_order(n):
    shares = centres(np.eye(n), 1000)  # each row is a corner, so a centre shows its rows' weights
    assert len(shares) == n // 5 and (shares <= 1 / 5).all()
    x = np.random.default_rng(n).integers(3, size=(3, n)).astype(float)
    assert np.array_equal(centres(x, 10), centres(x[:, ::-1], 10))


def test_knots_are_no_cells_and_close_in_on_a_common_value():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(1000) < 0.7, 0, rng.lognormal(size=1000))
    at = knots(values, 5)
    assert at[0] == 0 and at[1] < np.quantile(values[values > 0], 0.03)
    assert not np.isin(at[1:], values).any()


@pytest.mark.parametrize("n_predictors, tolerance", [(3, 1e-9), (1, 0.03)])
def test_a_row_left_out_gets_what_a_fit_to_the_others_gives(n_predictors, tolerance):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 120))
    labels = rng.integers(max(n_predictors, 2), size=120)
    weights = rng.uniform(0.5, 2, 120)
    families, penalties = np.array([0, 1, 1, 2, 3, 3]), np.array([0.1, 2.0, 5.0, 0.7])

    def by_brute_force(weights):
        if n_predictors > 1:
            targets = np.eye(n_predictors)[labels] * weights[:, None]
            return np.linalg.solve(
                values * weights @ values.T + np.diag(penalties[families]), values @ targets
            ).T

        def loss(b):
            return weights @ np.logaddexp(0, (1 - 2 * labels) * (b @ values)) + penalties[families] @ b**2 / 2

        return minimize(loss, np.zeros(6), tol=1e-10).x[None]

    best = by_brute_force(weights)
    working = Working.of(best @ values, labels)
    regression = Regression.of(NormalEquations.of(values, working, weights), families, penalties, 1.0)
    assert np.allclose(regression.coefficients, best, atol=1e-5)
    expected = [by_brute_force(weights * (np.arange(120) != row)) @ values[:, row] for row in range(10)]
    assert np.allclose(regression.left_out(values, working, weights)[:, :10].T, expected, atol=tolerance)


def test_a_curved_boundary_is_followed(fit):
    new, _, p = waves(3000, 1)
    x, y, _ = waves(1200)
    assert (
        excess_log_loss(fit, new, p)
        < 0.03
        < 0.15
        < excess_log_loss(pmd.fit(x, y, pmd.Gaussian("full")), new, p)
    )


def test_irrelevant_features_do_little_harm():
    x, y, _ = waves(2000, noise_columns=15)
    new, _, p = waves(2000, 1, noise_columns=15)
    assert excess_log_loss(pmd.fit(x, y), new, p) < 0.06


@pytest.mark.parametrize("with_text", [False, True])
def test_gaussian_classes_get_one_ellipsoid_each(with_text):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    table = pd.DataFrame(rng.normal(size=(900, 4)) * (1 + y[:, None] / 4) + y[:, None]).add_prefix("x")
    if with_text:
        table["lake"] = np.where(rng.random(900) < 0.3 + y / 5, "north", "south")
    assert all(" classes with " in member.assumptions for member in pmd.fit(table, y).members)


def test_clear_sub_types_get_a_mixture_that_saves_and_has_a_pymc_model(tmp_path):
    rng = np.random.default_rng(0)
    corners = rng.integers(2, size=(1000, 3))
    x = corners * 3 + rng.normal(size=(1000, 3))
    fit = pmd.fit(x, corners.sum(axis=1) % 2, draws=50, random_seed=0)
    assert fit.members[0].assumptions.startswith("Mixtures of Gaussians (4 components")
    fit.save(tmp_path / "fit.nc")
    new = np.where(rng.random((40, 3)) < 0.2, np.nan, x[:40])
    pd.testing.assert_frame_equal(pmd.load(tmp_path / "fit.nc").decide(new).table, fit.decide(new).table)
    assert set(fit.idata.posterior.data_vars) >= {variable.name for variable in fit.model.free_RVs}


def test_left_out_costs_are_those_of_new_rows(fit):
    new, truth, _ = waves(20_000, 1)
    realised = fit.decide(new, LOSS).evaluate(truth).cost
    assert fit.decide_left_out(LOSS).evaluate().cost == pytest.approx(realised, abs=3 * 0.7 / np.sqrt(1200))


def test_visits_of_one_subject_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    subjects = np.arange(1200) // 10
    x = rng.normal(size=(120, 3))[subjects] + 0.01 * rng.normal(size=(1200, 3))
    new = rng.normal(size=(500, 3))
    visits = pmd.fit(x, subjects % 2, groups=subjects).predict_proba(new)
    assert np.abs(visits - pmd.fit(x[::10], subjects[::10] % 2).predict_proba(new)).mean(axis=None) < 0.05


def test_intervals_hold_the_true_probability_and_draws_the_stated_one(fit):
    new, _, p = waves(500, 1)
    table = fit.decide(new, pmd.Loss({"only": {"well": 0, "ill": 1}})).table
    assert 0.78 < np.mean((table.risk_low <= p) & (p <= table.risk_high)) < 0.99
    draws = fit.probability_draws(new).sel({"class": "ill"})
    assert np.abs(draws.mean(["chain", "draw"]) - table.risk.to_numpy()).mean() < 0.01


def test_a_missing_cell_is_averaged_over(fit):
    member = kernel_members(fit)[0]
    new = pd.DataFrame({"x0": [0.6, -0.6, 0.1], "x1": np.nan})
    x1 = np.random.default_rng(0).normal(size=4000)
    expected = [member.predict_proba(pd.DataFrame({"x0": x0, "x1": x1}))["ill"].mean() for x0 in new["x0"]]
    assert np.allclose(member.predict_proba(new)["ill"], expected, atol=0.04)


def test_a_row_with_no_features_gets_the_prevalence(fit):
    new = pd.DataFrame({"x0": [np.nan, 0.6], "x1": [np.nan, 1.0]})
    assert np.allclose(fit.predict_proba(new).iloc[0], fit.prevalence)
    assert np.allclose(fit.predict_proba(new).iloc[1], fit.predict_proba(new[1:]).iloc[0])


def test_the_order_of_the_rows_plays_no_part(fit):
    x, y, _ = waves(1200)
    assert np.allclose(
        pmd.fit(x[::-1], y[::-1]).predict_proba(x)["ill"], fit.predict_proba(x)["ill"], atol=1e-3
    )


def test_a_saved_or_pickled_fit_gives_the_same_answers(fit, tmp_path):
    new = waves(60, 1)[0].mask(np.random.default_rng(0).random((60, 2)) < 0.1)
    fit.save(tmp_path / "fit.nc")
    for copy in (pmd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.decide(new, LOSS).table, fit.decide(new, LOSS).table)


def test_a_fit_without_its_rows_learns_from_more(tmp_path):
    x, y, _ = waves(4400, 2)
    new, _, p = waves(2000, 1)
    pmd.fit(x[:400], y[:400], draws=50).save(tmp_path / "fit.nc")
    first = pmd.load(tmp_path / "fit.nc")
    assert excess_log_loss(first.update(x[400:], y[400:]), new, p) < 0.6 * excess_log_loss(first, new, p)


def test_many_rows_on_dask_give_what_they_give_in_memory():
    dd = pytest.importorskip("dask.dataframe")
    x, y, _ = waves(7000, 3)
    data = x.assign(state=y)
    new, _, p = waves(1000, 1)
    in_memory = pmd.fit(data, "state")
    assert excess_log_loss(in_memory, new, p) < 0.01
    on_dask = pmd.fit(dd.from_pandas(data, 3), "state")
    assert np.allclose(
        on_dask.predict_proba(new), in_memory.predict_proba(new), atol=1e-3
    )  # single precision


def test_the_pymc_model_peaks_at_the_mean_of_the_draws(fit):
    assert set(fit.idata.posterior.data_vars) >= {variable.name for variable in fit.model.free_RVs}
    for member in kernel_members(fit):
        model = member.model
        draws = member.idata.posterior["coefficient"].stack(sample=["chain", "draw"])
        peak = member._fitted.model.fit.regression.coefficients.reshape(draws.shape[:-1])
        log_density = model.compile_logp()
        at_peak = log_density(model.initial_point() | {"coefficient": peak})
        drops = [
            at_peak - log_density(model.initial_point() | {"coefficient": draw})
            for draw in np.moveaxis(draws.values, -1, 0)[:200]
        ]
        assert np.mean(drops) == pytest.approx(peak.size / 2, rel=0.1)  # as under any normal posterior
