"""Saved fits come back whole."""

import datetime
import pickle
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import COSTS, STRUCTURES, fish, with_gaps

import pmdecide as pmd
from pmdecide._math.conjugate import NormalWishart
from pmdecide._storage import netcdf


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def lakes():
    train = fish()
    return train.assign(
        x2=np.exp(train["x2"] / 3), lake=np.random.default_rng(0).choice(["n", "s", "größe"], len(train))
    )


def assert_same(one, two, new, loss=COSTS):
    pd.testing.assert_frame_equal(one.decide(new, loss).table, two.decide(new, loss).table, check_exact=True)
    pd.testing.assert_frame_equal(one.predict_proba(new), two.predict_proba(new), check_exact=True)
    assert repr(one) == repr(two)


STATED = pmd.ConjugatePrior(
    mean=pd.Series(9.0, ["x2", "x1", "x0"]), scale=np.eye(3), class_counts={"pike": 1, "carp": 2, "bream": 3}
)
MODELS = [
    *map(pmd.Gaussian, STRUCTURES),
    pmd.Gaussian(prior=STATED),
    pmd.Gaussian(transform={"x2": "log", "x0": "power"}, calibrate=True),
    pmd.Auto(),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: repr(model)[:30])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_every_kind_of_fit_decides_as_before(model, missing, path):
    train = with_gaps(lakes(), missing)
    fit = pmd.fit(train, "kind", model, draws=50)
    fit.save(path)
    loaded, new = pmd.load(path), train[:12].assign(x0=[1e4, np.nan, *train["x0"][2:12]])
    assert_same(fit, loaded, new)
    for member, other in zip(fit.members, loaded.members, strict=True):
        assert_same(member, other, new)
    assert loaded.idata.posterior.equals(fit.idata.posterior) and loaded.check().ok == fit.check().ok
    assert_same(pickle.loads(pickle.dumps(fit)), fit, new)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False], [7, -3], [2.5, 1.0], ["<b>x</b>", "größe/2"], [1, "one"], [("a", 1), ("b", 2)],
        pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"], ordered=True), pd.cut([1, 9], [0, 5, 10]),
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], pd.to_datetime(["2020", "2021"], utc=True),
        pd.to_timedelta([1, 2], "h"), pd.period_range("2020", periods=2, freq="M"), [b"\xff", b"a"], ["c", "a\0b"],
    ],
    ids=lambda labels: repr(labels[0]),
)  # fmt: skip
def test_every_kind_of_label(labels, path):
    target = pd.Series(labels).repeat(10).reset_index(drop=True)
    table = pd.DataFrame(
        {3: np.repeat([0.0, 2.0], 10) + np.arange(20) % 7, "a/b": target[::-1].astype("category").array}
    )
    fit = pmd.fit(table, target, pmd.Gaussian(), draws=5)
    fit.save(path)
    assert_same(fit, pmd.load(path), table[8:12], None)
    pd.testing.assert_series_equal(pmd.load(path).predict(table), fit.predict(table))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_auto_predicts_as_before(missing, path):
    train = with_gaps(lakes(), missing)
    fit = pmd.fit(train, "kind", draws=50)
    fit.save(path)
    loaded = pmd.load(path)
    for before, after in zip([fit, *fit.members], [loaded, *loaded.members], strict=True):
        pd.testing.assert_frame_equal(
            after.predict_proba(train), before.predict_proba(train), check_exact=True
        )
    pd.testing.assert_frame_equal(loaded.members.table, fit.members.table)


def test_stated_values_keep_their_types(path):
    features = ["x0", "x1", "x2"]
    prior = pmd.ConjugatePrior(
        mean=pd.Series([9, 10, 11], features, dtype="float32", name="guess"),
        mean_strength={"pike": 1, "carp": 2.0, "bream": 0.5},
        scale=pd.DataFrame(np.eye(3), features, features).astype({"x1": int}),
        dof=7,
    )
    in_order = pmd.ConjugatePrior(mean=range(3), scale=np.array([1, 2, 3], np.int16))
    for model in (pmd.Gaussian(prior=prior), pmd.Gaussian(prior=in_order), pmd.Gaussian(prior={})):
        fit = pmd.fit(fish(), "kind", model, draws=5)
        fit.save(path)
        assert repr(pmd.load(path)) == repr(fit)


def test_a_label_that_no_file_can_hold_is_refused(path):
    train = fish()
    fit = pmd.fit(train.drop(columns="kind"), train["kind"].map(frozenset), pmd.Gaussian(), draws=5)
    with pytest.raises(TypeError, match="frozenset, which a file cannot hold"):
        fit.save(path)
    assert not list(path.parent.iterdir())


def test_the_readme_fit_is_small(path):
    pmd.fit(pmd.datasets.breast_cancer()[::2], "diagnosis", random_seed=1).save(path)
    assert path.stat().st_size < 5e6


def test_a_fit_to_many_text_columns_is_small(path):
    rng = np.random.default_rng(0)
    kind = np.arange(156) % 3
    shared = rng.integers(15, size=len(kind))
    table = pd.DataFrame()
    for column in range(10):
        levels = shared + (rng.random(len(kind)) < 0.2) * kind * (column + 1)
        table[f"t{column}"] = [f"level {level}" for level in levels % (10 + column % 6)]
    table["x"] = kind + rng.standard_t(3, len(kind))
    fit = pmd.fit(table, kind, random_seed=1)
    assert any("0/1 features" in member.assumptions for member in fit.members)
    fit.save(path)
    assert path.stat().st_size < 20e6


@pytest.mark.parametrize(
    ("draws", "expected"),
    [(100, ["prevalence", "mean", "sd", "p_lake"]), (6000, ["prevalence", "mean"]), (10_000, ["prevalence"])],
)
def test_the_copy_for_arviz_holds_what_there_is_room_for(draws, expected, path, monkeypatch):
    fit = pmd.fit(lakes(), "kind", pmd.Gaussian(), draws=draws)
    with monkeypatch.context() as patch:
        if "mean" not in expected:
            patch.setattr(NormalWishart, "sample", lambda *_: pytest.fail("Means were drawn in vain."))
        fit.save(path)
    posterior = xr.load_dataset(path, group="posterior")
    assert sorted(posterior) == sorted(expected)
    assert posterior.identical(fit.idata.posterior.to_dataset()[expected])


def test_arviz_opens_the_file(path):
    fit = pmd.fit(lakes(), "kind", pmd.Gaussian(), draws=50)
    fit.save(path)
    with az.from_netcdf(path) as tree:
        pd.testing.assert_frame_equal(
            az.summary(tree, var_names="mean"), az.summary(fit.idata, var_names="mean")
        )


def test_training_rows_go_in_only_on_request(path):
    train = lakes().rename(index="patient-{}".format)
    train.loc["patient-r5", "x1"] = 98765.0
    with pytest.warns(pmd.DataWarning, match="patient-r5"):
        fit = pmd.fit(train, "kind", pmd.Gaussian(), draws=20, weights=1 + np.arange(len(train)) % 2)
    fit.save(path)
    content = path.read_bytes()
    assert b"patient" not in content and b"98765" not in content
    assert not any(value.tobytes() in content for value in train["x0"].to_numpy())
    with pytest.raises(ValueError, match="training_rows=True"):
        pmd.load(path).loo()
    fit.save(path, training_rows=True)
    pd.testing.assert_frame_equal(
        pmd.load(path).decide_left_out(COSTS).table, fit.decide_left_out(COSTS).table
    )


def test_a_loaded_fit_updates_and_saves_again(path):
    train = fish()
    pmd.fit(train[:40], "kind", pmd.Gaussian(), draws=5).save(path)
    pmd.load(path).update(train[40:], "kind").save(path)
    np.testing.assert_allclose(
        pmd.load(path).predict_proba(train), pmd.fit(train, "kind", pmd.Gaussian()).predict_proba(train)
    )


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    fit = pmd.fit(fish(), "kind", pmd.Gaussian(), draws=5)
    fit.save(path)
    before = path.read_bytes()

    def interrupted(root, target):
        Path(target).write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(netcdf, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_bad_files_get_clear_errors(path):
    fit = pmd.fit(fish(), "kind", pmd.Gaussian(), draws=5)
    fit.save(path)
    whole = path.read_bytes()
    flipped = whole.replace(fit._fitted.model.prevalence.counts.tobytes(), bytes(24))
    for content in (whole[: len(whole) // 2], whole[:-1], b"", b"a,b\n1,2\n", flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or of another kind"):
            pmd.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file.attrs["pmdecide_format"] = 3
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        pmd.load(path)
    fit.idata.to_netcdf(path)
    with pytest.raises(ValueError, match="not saved by pmdecide"):
        pmd.load(path)
    with pytest.raises(FileNotFoundError):
        pmd.load(path.with_name("absent.nc"))
