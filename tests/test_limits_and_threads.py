"""Stated limits refuse, and fits are right from several threads and in joblib's workers."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish, with_gaps
from threadpoolctl import threadpool_limits

import pmdecide as pmd


def noise(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def test_too_many_features():
    with pytest.raises(ValueError, match=r"5,001 features; the limit is 5,000\. Select"):
        pmd.fit(noise(8, 5001), np.arange(8) % 2)


@pytest.mark.parametrize("model", [pmd.Gaussian("full"), pmd.Gaussian("shared")], ids=repr)
def test_too_large_covariances(model):
    with pytest.raises(ValueError, match="Keep at most 2,000 features, or use"):
        pmd.fit(noise(8, 2001), np.arange(8) % 4, model)


@pytest.mark.parametrize(("column", "size"), [("kind", 1000), ("lake", 10_000)])
def test_too_many_classes_or_levels(column, size):
    small = pd.DataFrame({"kind": ["a", "b"] * 2, "lake": ["n", "s"] * 2})
    large = pd.concat([small] * (size + 1)).assign(**{column: [f"k{i}z" for i in range(size + 1)] * 4})
    with pytest.raises(ValueError, match=f"the limit is {size:,}. Merge"):
        pmd.fit(large, "kind")
    with pytest.raises(ValueError, match=f"the limit is {size:,}. Merge"):
        pmd.fit(small, "kind", pmd.Gaussian()).update(large, "kind")


def test_too_many_features_for_the_classes():
    with pytest.raises(
        ValueError, match=r"3,163 numeric features; with 100 classes the limit is 3,162\. Select"
    ):
        pmd.fit(noise(200, 3163), np.arange(200) % 100, pmd.Gaussian("diagonal"))


def test_too_many_levels_in_all():
    rows = np.arange(12_000)
    table = pd.DataFrame({"kind": rows % 1000, "lake": rows % 6000, "boat": rows // 2}, dtype="category")
    with pytest.raises(
        ValueError, match=r"12,000 levels in all; with 1,000 classes the limit is 1,500\. Merge"
    ):
        pmd.fit(table, "kind")


def test_too_many_draws():
    with pytest.raises(MemoryError, match="the limit is 0.8 GB. Fit with `draws=77`"):  # noqa: RUF043
        pmd.fit(noise(40, 400), np.arange(40) % 2, pmd.Gaussian("full")).idata  # noqa: B018
    with pytest.raises(MemoryError, match="Pass at most 31,250 rows"):
        pmd.fit(noise(40, 1), np.arange(40) % 2, pmd.Gaussian()).probability_draws(noise(31_251, 1))


def decided(seed):
    train = with_gaps(fish(seed), 0.05)
    return pmd.fit(train, "kind", draws=20, random_seed=seed).decide(train, COSTS).table


def test_threads_get_what_one_would():
    train, new = with_gaps(fish(), 0.05), with_gaps(pd.concat([fish()] * 15), 0.1)
    alone, shared = (pmd.fit(train, "kind", draws=50, random_seed=1) for _ in range(2))
    expected = [alone.decide(new, COSTS).table] * 3 + [decided(1), decided(2)]
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(lambda: shared.decide(new, COSTS).table) for _ in range(3)]
        jobs += [pool.submit(decided, seed) for seed in (1, 2)]
        for job, table in zip(jobs, expected, strict=True):
            pd.testing.assert_frame_equal(job.result(), table, atol=1e-5)


def test_joblib_workers_get_what_the_parent_does():
    train = with_gaps(fish(), 0.05)
    fit = pmd.fit(train, "kind", pmd.Gaussian(), draws=20, random_seed=1)
    jobs = [joblib.delayed(lambda rows: fit.decide(rows, COSTS).table)(train)] * 2
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        for table in joblib.Parallel(2)(jobs):
            pd.testing.assert_frame_equal(table, fit.decide(train, COSTS).table, atol=1e-5)
