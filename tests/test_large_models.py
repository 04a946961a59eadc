"""What stands in, in a large model, for arrays that would not fit: each against the full computation."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish, with_gaps
from scipy import stats

import pmdecide as pmd
from pmdecide._math.joint_draws import joint_density
from pmdecide._math.noise import Noise
from pmdecide._math.rowwise_draws import RowwiseDensity
from pmdecide._math.summed_draws import SummedDensity
from pmdecide._models.proportions import Proportions
from pmdecide._report.audit import Audit
from pmdecide._report.subject import Subject


def coded(n_rows, n_classes, n_levels):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=n_rows)
    code = pd.Categorical(rng.permutation(n_rows) % n_levels)
    return pd.DataFrame({"x": rng.normal(size=n_rows) + labels, "code": code, "y": labels})


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("columns", [["x", "code", "y"], ["code", "y"]])
def test_only_the_levels_that_rows_hold_are_drawn(columns, tmp_path):
    table = coded(30_000, 10, 10_000)[columns]
    fit = pmd.fit(table, "y", pmd.Gaussian(), random_seed=1)
    decisions = fit.decide(table[:20])
    assert peak_bytes(lambda: (decisions.table, decisions.evaluate())) < 100e6  # all levels would take 3 GB

    fit.save(tmp_path / "fit.nc")
    for same in (pickle.loads(pickle.dumps(fit)), pmd.load(tmp_path / "fit.nc")):
        in_other_company = same.decide(table[10:30][::-1]).table
        pd.testing.assert_frame_equal(in_other_company.loc[range(10, 20)], decisions.table[10:], atol=1e-4)
    assert "prevalence[0]" in Audit(Subject(decisions._problem), np.arange(3)).diagnostics.index
    with pytest.raises(MemoryError, match="draws="):
        fit.idata  # noqa: B018


def test_one_share_is_beta():
    counts = np.array([[0.3, 5.0, 2.0], [7.0, 0.5, 30.0]])
    draws = Proportions.dirichlet(counts, np.zeros(1)).sample_one(1, 4000, np.random.default_rng(0))
    for row, of_class in zip(counts, draws, strict=True):
        assert stats.kstest(of_class, stats.beta(row[1], row.sum() - row[1]).cdf).pvalue > 0.001


def test_single_levels_give_the_intervals_of_whole_tables(monkeypatch):
    train = fish().assign(lake=(["n", "s", "s", "e"] * 20)[:73], bait=(["worm", "fly", "fly"] * 25)[:73])
    new = train[:12].assign(lake=["n", "s", "e", None] * 3)

    def table():
        return pmd.fit(train, "kind", pmd.Gaussian(), draws=5000, random_seed=1).decide(new, COSTS).table

    whole = table()
    monkeypatch.setattr("pmdecide._models.level_draws._MOST_NUMBERS", 0)
    monkeypatch.setattr("pmdecide._models.level_draws._MOST_KEPT_SHARES", 6)
    single = table()
    assert not single.equals(whole)
    pd.testing.assert_frame_equal(single, whole, atol=0.06)


def assert_same_moments(found, expected, n_distinct):
    sd = expected.std(axis=-1)
    assert (np.abs(found.mean(axis=-1) - expected.mean(axis=-1)) < 6 * sd / np.sqrt(n_distinct)).all()
    np.testing.assert_allclose(found.std(axis=-1), sd, rtol=6 / np.sqrt(n_distinct))


def posterior_and_rows(covariance_type, d):
    posterior = pmd.fit(fish(d=d), "kind", pmd.Gaussian(covariance_type))._fitted.model.posterior
    rows = fish(d=d)[:6]
    return posterior, pd.concat([rows, with_gaps(rows, 0.3)]).drop(columns="kind").to_numpy().T


@pytest.mark.parametrize("covariance_type", ["diagonal", "spherical"])
def test_sums_over_many_features_have_the_moments_of_joint_draws(covariance_type):
    posterior, x = posterior_and_rows(covariance_type, 30)
    expected = joint_density(posterior.sample(20_000, Noise(0)))(x)
    assert_same_moments(SummedDensity(posterior, 20_000, Noise(1), np.float64)(x), expected, 20_000)


def test_fewer_distinct_draws_of_a_shared_covariance(monkeypatch):
    monkeypatch.setattr("pmdecide._math.rowwise_draws._MOST_VARIATES", 18 * 3000)
    posterior, x = posterior_and_rows("shared", 6)
    expected = joint_density(posterior.sample(8000, Noise(0)))(x)
    density = RowwiseDensity(posterior, None, 8000, Noise(1), np.float64)
    assert density(x).shape == expected.shape
    np.testing.assert_array_equal(density(x), density(x))
    assert_same_moments(density(x), expected, 3000)


@pytest.mark.parametrize(("missing", "tolerance"), [(0, 1e-9), (0.05, 0.1)])
def test_far_rows_without_a_scatter_matrix_for_each_class(missing, tolerance, monkeypatch):
    monkeypatch.setattr("pmdecide._models.watching.class_shapes._MOST_NUMBERS_BY_CLASS", 0)
    fitted = pmd.fit(with_gaps(fish(d=4), missing), "kind", pmd.Gaussian("diagonal"))._fitted
    expected = fitted.novelty.density
    monkeypatch.setattr("pmdecide._models.gaussian.within_classes._MOST_NUMBERS_BY_CLASS", 0)
    found = replace(fitted).novelty.density
    np.testing.assert_allclose(found.mean, expected.mean, rtol=tolerance)
    np.testing.assert_allclose(found.factor, expected.factor, atol=tolerance * expected.factor.max())


def test_the_errors_of_many_classes_are_drawn_together(monkeypatch):
    train = fish()
    decisions = pmd.fit(train, "kind", pmd.Gaussian(), draws=20, random_seed=1).decide(train, COSTS)
    by_class = decisions.evaluate("kind").policies
    monkeypatch.setattr("pmdecide._decisions.scoring.realised._MOST_CLASSES_DRAWN", 0)
    together = decisions.evaluate("kind").policies
    pd.testing.assert_frame_equal(together, by_class, atol=0.08)


@pytest.mark.parametrize(("for_shared", "kinds"), [(100, {"shared", "diagonal"}), (10, {"diagonal"})])
def test_auto_keeps_to_the_candidates_that_there_is_room_for(for_shared, kinds, monkeypatch):
    monkeypatch.setattr("pmdecide._models.auto.search.MOST_SEARCHED_NUMBERS", 10)
    monkeypatch.setattr("pmdecide._models.auto.search.MOST_COVARIANCE_NUMBERS", for_shared)
    train = fish(separation=3)
    fit = pmd.fit(train, "kind")
    assert {member.covariance_type for member in fit._fitted.model.members} <= kinds
    assert (fit.predict(train) == train["kind"]).mean() > 0.9
