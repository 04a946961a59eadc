"""Files of format version 1 answer as they did in the release that wrote them."""

import json
import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COSTS

import pmdecide as pmd

FOLDER = Path(__file__).parent / "fixtures" / "version-1"
QUESTIONS = runpy.run_path(str(FOLDER / "questions.py"))
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
FAR_ROW = 2  # each draw is certain of its class, so its interval jumps


def answers(name, fit):
    """The files hold few draws, so those by NUTS warn that they have not converged."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return QUESTIONS["answers"](name, fit)


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fit(name):
    return pmd.load(FOLDER / f"{name}.nc")


@pytest.fixture(scope="module")
def actual(name, fit):
    return answers(name, fit)


@pytest.fixture(scope="module")
def expected(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert actual == expected  # refused, in the same words
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-12)


def test_what_needs_no_draws_is_the_same(name, actual, expected):
    for question in ("probabilities", "weights", "members", "plug_in"):
        assert_close(actual[question], expected[question])
    if name in ("rows", "auto-rows"):  # whole rows leave now, and `Auto` chooses again without them
        assert sum(actual["loo"]) == pytest.approx(sum(expected["loo"]), rel=0.15)
    else:
        assert_close(actual["loo"], expected["loo"])
    if name == "auto-rows":  # its update is a new fit, by this release's `Auto`
        all_rows = pd.concat([QUESTIONS["rows"](name, part) for part in ("train", "more")])
        refit = pmd.fit(all_rows[["x0", "x1", "x2", "kind"]], "kind")
        assert_close(actual["update"], refit.predict_proba(QUESTIONS["rows"](name, "new")))
    else:
        assert_close(actual["update"], expected["update"])
    for column in ("risk", "margin"):
        assert_close(actual["decisions"][column], expected["decisions"][column])
    for column in ("action", "runner_up", "flag"):
        assert actual["decisions"][column] == expected["decisions"][column]
    labels = re.compile(
        r"\[.*?\](?=,\s+(?:dtype|categories))", re.DOTALL
    )  # the type of their index may differ
    assert labels.search(actual["classes"])[0].split() == labels.search(expected["classes"])[0].split()
    assert actual["repr"].splitlines()[0] == expected["repr"].splitlines()[0]


def test_the_check_is_the_same(name, actual, expected):
    """A stored check keeps its words. One that is made afresh comes to the same verdicts."""
    tables = [pd.DataFrame(answer["check"]).set_index("topic") for answer in (actual, expected)]
    holds_rows = not isinstance(expected["loo"], dict)
    if holds_rows or name in ("dask", "updated"):
        tables = [table[["ok"]] for table in tables]
    pd.testing.assert_frame_equal(*tables)


def test_draws_agree_within_monte_carlo_error(name, fit, actual, expected):
    if name.startswith("auto"):
        assert "prevalence" in actual["idata"]
        return
    n_draws = fit.idata.posterior.sizes["chain"] * fit.idata.posterior.sizes["draw"]
    for variable, moments in expected["idata"].items():
        difference = np.subtract(actual["idata"][variable]["mean"], moments["mean"])
        sd = np.hypot(actual["idata"][variable]["sd"], moments["sd"])
        assert (np.abs(difference) <= 5 * sd / np.sqrt(n_draws) + 1e-12).all(), variable
    # A tail's quantile from a hundred draws is rough, and all the more where risks are skewed.
    before = np.array([expected["decisions"]["risk_low"], expected["decisions"]["risk_high"]])
    after = np.array([actual["decisions"]["risk_low"], actual["decisions"]["risk_high"]])
    width = np.maximum(before[1] - before[0], after[1] - after[0])
    shift = np.abs(after - before) / (width + 0.05)
    shift = np.delete(shift, FAR_ROW, axis=1)
    assert shift.max() < 0.9
    assert shift.mean() < 0.2


def test_it_saves_as_version_2_and_loads_the_same(name, fit, actual, tmp_path):
    with_rows = not isinstance(actual["loo"], dict)
    fit.save(tmp_path / "fit.nc", training_rows=with_rows)
    loaded = pmd.load(tmp_path / "fit.nc")
    assert answers(name, loaded) == actual
    assert loaded.idata.identical(fit.idata)


@pytest.mark.parametrize("kind", ["auto", "sampled"])
def test_the_earliest_files_open(kind):
    """The files, and the decisions beside them, were written by the first release."""
    expected = pd.read_csv(FOLDER / f"early-{kind}.csv", index_col=0)
    fit = pmd.load(FOLDER / f"early-{kind}.nc")
    table = fit.decide(expected, COSTS).table
    assert table["action"].tolist() == expected["action"].tolist()
    np.testing.assert_allclose(table["risk"], expected["risk"], rtol=1e-8)
    assert len(fit.check().table) == 6 and "prevalence" in fit.idata.posterior
