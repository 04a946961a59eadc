"""Dask DataFrames, over Parquet files, on a real cluster of two worker processes on loopback."""

import os
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from helpers import COSTS, fish, with_gaps

import pmdecide as pmd


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def stored(table, folder):
    """Sorted by class and lake, so partitions lack classes and levels; one of them is empty."""
    edges = [0, 40, 40, 300, 301, 900, len(table)]
    for number, (start, stop) in enumerate(zip(edges, edges[1:], strict=False)):  # noqa: RUF007
        table[start:stop].to_parquet(folder / f"part.{number}.parquet")
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), fish(sizes={"pike": 500, "bream": 200, "carp": 800})
    rows = rows.assign(lake=rng.choice(["n", "s", "e"], len(rows)), w=rng.integers(0, 3, len(rows)))
    return rows.sort_values(["kind", "lake"])


@pytest.mark.parametrize("model", [pmd.Gaussian("full"), pmd.Gaussian("diagonal"), pmd.Auto()], ids=repr)
@pytest.mark.parametrize("missing", [0, 0.05])
def test_a_fit_equals_the_one_in_memory(table, tmp_path, model, missing, monkeypatch):
    monkeypatch.setattr("pmdecide._data.weighing._MOST_SAMPLED_ROWS", 600)
    table = with_gaps(table, missing).assign(w=table["w"])
    far, near = (
        pmd.fit(data, "kind", model, weights="w", random_seed=1) for data in (stored(table, tmp_path), table)
    )
    pd.testing.assert_frame_equal(far.predict_proba(table), near.predict_proba(table), atol=1e-8)


def test_outliers_and_unlabelled_rows_are_named(table, tmp_path):
    table = table.drop(columns="w")
    table.loc["r7", "x1"], table.loc["r9", "kind"] = 9999, None
    fits = []
    for data in (stored(table, tmp_path), table):
        with pytest.warns(pmd.DataWarning) as caught:
            fits.append(pmd.fit(data.drop(columns="kind"), data["kind"], pmd.Gaussian()))
        assert ["'r9'" in str(caught[0].message), "'x1' is 9999 in row 'r7'" in str(caught[1].message)] == [
            True
        ] * 2
    pd.testing.assert_frame_equal(*(fit.predict_proba(table) for fit in fits), atol=1e-8)


def test_predictions_and_decisions_are_lazy_and_equal(table, tmp_path):
    lazy, shares = stored(table, tmp_path), {"pike": 0.2, "carp": 0.3, "bream": 0.5}
    fit = pmd.fit(table.drop(columns="w"), "kind", draws=50, random_seed=1)
    decisions, expected = (
        fit.decide(lazy, COSTS, prevalence=shares),
        fit.decide(table, COSTS, prevalence=shares),
    )
    pairs = [(fit.predict_proba(lazy), fit.predict_proba(table)), (fit.predict(lazy), fit.predict(table))]
    pairs += [(getattr(decisions, name), getattr(expected, name)) for name in ("actions", "risks", "table")]
    for found, wanted in pairs:
        assert isinstance(found, dd.DataFrame | dd.Series)
        loose = {"check_dtype": False, "check_index_type": False, "check_column_type": False, "atol": 1e-4}
        pd.testing.assert_frame_equal(pd.DataFrame(found.compute()), pd.DataFrame(wanted), **loose)


def test_a_worker_may_die_midway(table, tmp_path):
    table, calls = table.drop(columns="w"), str(tmp_path / "calls")
    (tmp_path / "data").mkdir()

    def die_once(partition):
        """On the second pass over the largest partition."""
        if len(partition) == 600:
            with open(calls, "a") as file:
                file.write(".")
            if Path(calls).read_text() == "..":
                os._exit(1)
        return partition

    lazy = stored(table, tmp_path / "data")
    fit = pmd.fit(lazy.map_partitions(die_once, meta=lazy._meta), "kind", pmd.Gaussian())
    assert len(Path(calls).read_text()) > 2
    pd.testing.assert_frame_equal(
        fit.predict_proba(table), pmd.fit(table, "kind", pmd.Gaussian()).predict_proba(table)
    )


def test_what_cannot_run_this_way_is_refused_by_name(table):
    lazy = dd.from_pandas(table, npartitions=2)
    fit = pmd.fit(lazy, "kind", pmd.Gaussian(), draws=10)
    for attempt, name in [
        (lambda: pmd.fit(lazy, "kind", pmd.StudentT()), "StudentT"),
        (lambda: pmd.fit(lazy, table["kind"]), "the target"),
        (lambda: fit.decide(lazy, COSTS, capacity={"ask": 3}), "capacity"),
        (lambda: fit.predict(lazy, "estimate"), "estimate"),
        (lambda: fit.decide(lazy, COSTS).evaluate, "evaluate"),
        (lambda: fit.probability_draws(lazy), "compute"),
        (lambda: fit.predict(lazy.drop(columns="x1")), "lacks the column 'x1'"),
        (lambda: fit.loo(), "training rows"),
    ]:
        with pytest.raises((ValueError, TypeError, AttributeError), match=name):
            attempt()


def test_update_takes_partitions(table, tmp_path):
    first, model = table.drop(columns="w")[::7], pmd.Gaussian("full")
    more = table.drop(columns="w").drop(first.index)
    fit = pmd.fit(first, "kind", model)
    merged, whole = (
        fit.update(stored(more, tmp_path), "kind"),
        pmd.fit(pd.concat([first, more]), "kind", model),
    )
    pd.testing.assert_frame_equal(merged.predict_proba(table), whole.predict_proba(table), atol=1e-8)
    with pytest.raises(ValueError, match="new levels of 'lake'"):
        fit.update(dd.from_pandas(more.assign(lake="w"), npartitions=2), "kind")


def test_row_numbers_must_differ_across_partitions_and_a_prevalence_may_be_lazy():
    table = fish().reset_index(drop=True).assign(site_id=np.arange(73) % 40, id=np.arange(73))
    rows = dd.from_pandas(table, npartitions=2)
    with pytest.warns(pmd.DataWarning, match="the column 'id', which"):
        fit = pmd.fit(rows, "kind", pmd.Gaussian())
    assert "site_id" in fit.features
    lazy = fit.predict_proba(rows, rows["kind"].value_counts(normalize=True))
    np.testing.assert_allclose(
        lazy.compute(), fit.predict_proba(table, table["kind"].value_counts(normalize=True))
    )
