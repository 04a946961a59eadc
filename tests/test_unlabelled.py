"""Learning from rows without labels."""

import pickle
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import COSTS, fish, with_gaps
from scipy import special, stats

import pmdecide as pmd
from pmdecide._models.unlabelled import gibbs

FEATURES = ["x0", "x1", "x2"]
QUICK = {"draws": 50, "random_seed": 1}


@pytest.fixture(autouse=True, scope="module")
def short_chains():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gibbs, "_WORK_OF_A_CHAIN", 1e8)
        yield


def split(frame, n_labels=6):
    labelled = frame.groupby("kind").head(n_labels)
    return labelled, frame.drop(labelled.index).drop(columns="kind")


@pytest.fixture(scope="module")
def lake():
    """With gaps and a text column."""
    frame = fish(sizes={"pike": 60, "bream": 120, "carp": 200}, separation=2.5)
    near_shore = np.random.default_rng(0).random(len(frame)) < np.where(frame["kind"] == "pike", 0.9, 0.2)
    return split(with_gaps(frame.assign(place=np.where(near_shore, "shore", "deep")), 0.05), 8)


@pytest.fixture(scope="module")
def named(lake):
    return pmd.fit(lake[0], "kind", pmd.Gaussian("shared"), unlabelled=lake[1], **QUICK)


@pytest.fixture(scope="module")
def auto(lake):
    return pmd.fit(lake[0], "kind", unlabelled=lake[1], **QUICK)


def two_classes(rng, labels, d=8):
    """Three standard deviations apart, across strongly correlated features."""
    white = rng.normal(size=(len(labels), d))
    white[:, 0] += 3 * labels
    return white @ (np.eye(d) + np.random.default_rng(0).normal(size=(d, d)) * 0.4)


@pytest.mark.parametrize("model", [None, pmd.Gaussian("shared")], ids=repr)
def test_six_labels_a_class_come_near_the_bayes_error_under_another_mix(model):
    rng = np.random.default_rng(1)
    labels = np.repeat([1, 0], 6)
    x = two_classes(rng, labels)
    fit = pmd.fit(x, labels, model, unlabelled=two_classes(rng, rng.random(2000) < 0.2), **QUICK)
    truth = np.arange(20_000) % 2
    assert (fit.predict(two_classes(rng, truth)) != truth).mean() < stats.norm.cdf(-1.5) + 0.02
    assert list(fit.prevalence) == [0.5, 0.5]
    mix = fit.members[0].idata.posterior["unlabelled_prevalence"].sel({"class": 1})
    assert float(mix.mean()) == pytest.approx(0.2, abs=0.04)
    assert "Used 2,000 unlabelled rows" in str(fit)


def test_nearly_collinear_features_leave_no_class_empty():
    rng = np.random.default_rng(0)
    mixing = np.array([[1.0, 1.0], [0.02, -0.02]])

    def rows(labels):
        return (rng.normal(size=(len(labels), 2)) + np.outer(labels, [3, 0])) @ mixing

    labels = np.arange(12) % 2
    truth = np.arange(2000) % 2
    fit = pmd.fit(rows(labels), labels, pmd.Gaussian("full"), unlabelled=rows(truth), **QUICK)
    assert (fit.predict(rows(truth)) != truth).mean() < stats.norm.cdf(-1.5) + 0.02


def test_draws_are_those_of_the_posterior_on_a_grid(monkeypatch):
    monkeypatch.setattr(gibbs, "_WORK_OF_A_CHAIN", 1e9)
    rng = np.random.default_rng(3)
    labels = np.repeat([0, 1], 6)
    x = rng.normal(2.0 * labels)
    pool = rng.normal(2.0 * (rng.random(150) < 0.6))
    prior = pmd.ConjugatePrior(scale=np.eye(1) * 1e6, dof=1e6)  # the variance is one
    fit = pmd.fit(x[:, None], labels, pmd.Gaussian("spherical", prior=prior), unlabelled=pool[:, None])

    first, second, share = np.meshgrid(
        np.linspace(-1.5, 1.5, 40), np.linspace(1, 3.5, 40), np.linspace(0.02, 0.98, 25), sparse=True
    )
    log_density = sum(
        -((value - (second if label else first)) ** 2) / 2 for value, label in zip(x, labels, strict=True)
    )
    for value in pool:
        terms = (1 - share) * np.exp(-((value - first) ** 2) / 2) + share * np.exp(
            -((value - second) ** 2) / 2
        )
        log_density = log_density + np.log(terms)
    weights = special.softmax(log_density)
    posterior = fit.idata.posterior
    drawn = [*posterior["mean"].to_numpy().reshape(-1, 2).T, posterior["unlabelled_prevalence"][..., 1]]
    for grid, draws in zip((first, second, share), drawn, strict=True):
        mean = (weights * grid).sum()
        sd = np.sqrt((weights * (grid - mean) ** 2).sum())
        assert float(draws.mean()) == pytest.approx(mean, abs=0.3 * sd)
        assert float(draws.std()) == pytest.approx(sd, rel=0.2)


def test_auto_is_not_misled_by_clusters_that_are_not_the_classes():
    rng = np.random.default_rng(0)

    def rows(n):
        labels = np.arange(n) % 2
        return np.column_stack([rng.normal(8.0 * rng.integers(2, size=n)), rng.normal(2.5 * labels)]), labels

    (x, labels), (pool, _), (new, truth) = rows(20), rows(1000), rows(2000)

    def log_loss(model, unlabelled):
        fit = pmd.fit(x, labels, model, unlabelled=unlabelled, **QUICK)
        return -np.log(fit.predict_proba(new).to_numpy()[np.arange(len(new)), truth]).mean()

    alone = log_loss(None, None)
    assert log_loss(pmd.Gaussian("spherical"), pool) > 2 * alone
    assert log_loss(None, pool) < 1.15 * alone


def test_a_label_does_not_vouch_for_itself():
    """With many features and no signal, the unlabelled rows would repeat whatever the labels say."""
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 2
    x = rng.normal(size=(30, 120))
    fit = pmd.fit(x, labels, pmd.Gaussian("spherical"), unlabelled=rng.normal(size=(40, 120)), **QUICK)
    assert (fit.predict(x) == labels).mean() > 0.85
    assert (fit.decide_left_out().actions == labels).mean() < 0.7


def test_levels_are_learned_from_text_alone():
    rng = np.random.default_rng(0)
    kinds = np.tile(["pike", "carp"], 500)
    is_yes = rng.random((1000, 6)) < np.where(kinds == "pike", 0.8, 0.25)[:, None]
    labelled, pool = split(
        pd.DataFrame(np.where(is_yes, "yes", "no"), columns=list("abcdef")).assign(kind=kinds)
    )
    for model in (pmd.Gaussian(), None):
        fit = pmd.fit(labelled, "kind", model, unlabelled=pool, **QUICK).members[0]
        shares = fit.idata.posterior["p_a"].mean(["chain", "draw"]).sel({"class": ["pike", "carp"]})
        np.testing.assert_allclose(shares[:, 1], [0.8, 0.25], atol=0.06)


@pytest.mark.parametrize("structure", ["shared", "diagonal"])
def test_the_pymc_model_sums_the_classes_out(lake, structure):
    labelled, pool = lake[0], lake[1][:60]
    fit = pmd.fit(labelled, "kind", pmd.Gaussian(structure), unlabelled=pool, **QUICK)
    draw = fit.idata.posterior.isel(chain=0, draw=0)
    sd = np.broadcast_to(draw["sd"], (3, 3))
    covariances = draw["covariance"].to_numpy() if "covariance" in draw else sd[:, :, None] ** 2 * np.eye(3)
    scores = np.tile(np.log(draw["unlabelled_prevalence"].to_numpy()), (len(pool), 1))
    for (i, row), k in product(enumerate(pool.itertuples()), range(3)):
        x = np.array(row[1:4])
        seen = ~np.isnan(x)
        normal = stats.multivariate_normal(draw["mean"][k, seen], covariances[k][np.ix_(seen, seen)])
        scores[i, k] += normal.logpdf(x[seen])
        if not pd.isna(row.place):
            scores[i, k] += np.log(draw["p_place"][k, int(row.place == "shore")])
    values = {rv: draw[rv.name].to_numpy() for rv in fit.model.free_RVs}
    potential = fit.model["unlabelled"].eval(values, on_unused_input="ignore", mode="FAST_COMPILE")
    assert potential == pytest.approx(special.logsumexp(scores, axis=1).sum())


@pytest.mark.parametrize("which", ["named", "auto"])
def test_saving_and_pickling_change_no_answer(which, lake, request, tmp_path):
    fit = request.getfixturevalue(which)
    new = with_gaps(lake[1][:20], 0.3)
    fit.save(tmp_path / "fit.nc", training_rows=which == "auto")
    for other in (pmd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(other.decide(new, COSTS).table, fit.decide(new, COSTS).table)
        assert str(other) == str(fit)


def test_questions_about_the_fit_are_answered(named, auto, lake, tmp_path):
    assert np.isfinite(named.loo().elpd)
    assert "Gibbs" in str(named.check())
    named.decide(lake[1][:20], COSTS).report(tmp_path / "report.html")
    assert "356 unlabelled rows, at full weight" in str(named)
    assert any("unlabelled rows count" in member.assumptions for member in auto.members)
    assert {rv.name for rv in auto.model.free_RVs} <= set(auto.idata.posterior)


def test_an_update_keeps_the_unlabelled_rows_or_says_that_it_cannot(named, lake, tmp_path):
    labelled, pool = lake
    first = pmd.fit(labelled[:18], "kind", pmd.Gaussian("shared"), unlabelled=pool, **QUICK)
    first.save(tmp_path / "rows.nc", training_rows=True)
    updated = pmd.load(tmp_path / "rows.nc").update(labelled[18:], "kind")
    pd.testing.assert_frame_equal(updated.predict_proba(pool), named.predict_proba(pool))
    named.save(tmp_path / "fit.nc")
    with pytest.raises(TypeError, match="unlabelled="):
        pmd.load(tmp_path / "fit.nc").update(labelled[18:], "kind")


def test_the_form_and_the_order_of_the_table_do_not_matter(named, lake):
    labelled, pool = lake
    other = pl.from_pandas(pool[::-1].assign(kind=None, extra=1.0).iloc[:, ::-1])
    fit = pmd.fit(labelled, "kind", pmd.Gaussian("shared"), unlabelled=other, **QUICK)
    pd.testing.assert_frame_equal(fit.predict_proba(pool), named.predict_proba(pool))


@pytest.mark.parametrize("model", [None, pmd.Gaussian(calibrate=True)], ids=repr)
def test_an_empty_table_changes_nothing(model):
    frame = fish()
    plain = pmd.fit(frame, "kind", model, **QUICK)
    for empty in (frame[:0], pd.DataFrame(), frame[FEATURES] * np.nan):
        fit = pmd.fit(frame, "kind", model, unlabelled=empty, **QUICK)
        assert fit.predict_proba(frame).equals(plain.predict_proba(frame))
        assert str(fit) == str(plain)


def test_weights_groups_calibration_and_new_levels(lake):
    labelled, pool = lake
    pool = pool.assign(place=pool["place"].mask(np.arange(len(pool)) % 9 == 0, "reeds"))
    model = pmd.Gaussian("diagonal", calibrate=True)
    weights = 1.0 + np.arange(24) % 2
    fit = pmd.fit(
        labelled, "kind", model, weights=weights, groups=np.arange(24) // 2, unlabelled=pool, **QUICK
    )
    assert (fit.decide_left_out().actions == labelled["kind"]).mean() > 0.8
    np.testing.assert_allclose(fit.predict_proba(pool, unmeasured=["x0", "x1"]).sum(axis=1), 1)


def test_a_slip_draws_no_class_to_itself(named, lake):
    labelled, pool = lake
    slipped = pool.assign(x0=pool["x0"].mask(np.arange(len(pool)) == 5, 1e6))
    with pytest.warns(pmd.DataWarning, match="In `unlabelled`, outliers of 'x0'"):
        fit = pmd.fit(labelled, "kind", pmd.Gaussian("shared"), unlabelled=slipped, **QUICK)
    assert (fit.predict(pool) == named.predict(pool)).mean() > 0.97


def test_the_file_gives_away_no_lone_unlabelled_row(tmp_path):
    frame = fish(sizes={"pike": 16, "bream": 60, "carp": 60}, separation=20)
    labelled = frame.groupby("kind").head(15)
    pool = frame.drop(labelled.index).drop(columns="kind")
    lone = pool.loc[frame["kind"] == "pike"]
    copied = pd.concat([pool, *[lone] * 6])
    pmd.fit(labelled, "kind", pmd.Gaussian(), unlabelled=copied, **QUICK).save(tmp_path / "fit.nc")
    statistics = xr.load_datatree(tmp_path / "fit.nc")["fit/model/statistics"]
    added = (statistics["completed"]["count"] - statistics["observed"]["count"]).to_series()
    assert added.round(6).to_dict() == {"bream": 45, "carp": 45, "pike": 0}


def test_refusals_name_the_argument(lake):
    labelled, pool = lake
    lazy = dd.from_pandas(labelled, npartitions=2)
    for data, options, error, words in [
        (labelled, {"unlabelled": labelled}, ValueError, "target 'kind' has a label in 24 rows"),
        (labelled, {"unlabelled": pool[["x0"]]}, ValueError, "lacks the column 'x1'"),
        (labelled, {"unlabelled": pool.assign(x0=np.inf)}, ValueError, "infinite"),
        (labelled, {"unlabelled": "x0"}, TypeError, "must be a table"),
        (labelled, {"unlabelled": lazy}, TypeError, "in memory"),
        (lazy, {"unlabelled": pool}, TypeError, "in memory"),
        (labelled, {"unlabelled": pool, "model": pmd.StudentT()}, TypeError, "StudentT"),
        (labelled, {"unlabelled": pool, "model": pmd.Gaussian(), "sampler": "nuts"}, TypeError, "NUTS"),
        (labelled, {"unlabelled": pool, "model": pmd.Mixture()}, TypeError, "Mixture"),
    ]:
        with pytest.raises(error, match=words) as refusal:
            pmd.fit(data, "kind", **options)
        assert "`unlabelled`" in str(refusal.value)


def test_rows_of_data_without_a_label_are_left_out(lake):
    with pytest.warns(pmd.DataWarning, match="356 rows with no label.*`unlabelled=`"):
        fit = pmd.fit(pd.concat(lake), "kind", pmd.Gaussian())
    assert "unlabelled" not in str(fit)
