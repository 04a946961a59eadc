"""One short path through each library that we depend on. `.ci/run` runs these on the oldest versions too."""

import base64
import io
import re

import arviz as az
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import COSTS, fish, log_joint_by_scipy
from scipy.special import softmax
from sklearn.model_selection import cross_val_score

import pmdecide as pmd
from pmdecide.sklearn import BayesClassifier

pytestmark = pytest.mark.filterwarnings("error::FutureWarning:pmdecide")

MODEL = pmd.Gaussian("shared")
TABLE = fish(d=2).assign(lake=(["n", "s", "s", None] * 20)[:73], tagged=np.arange(73) % 3 == 0)


@pytest.fixture(scope="module")
def fit():
    return pmd.fit(TABLE, "kind", MODEL, draws=100, random_seed=1)


@pytest.mark.parametrize("text", [object, "string", "category"])
def test_pandas_text_of_any_type(fit, text):
    read = pd.read_csv(io.StringIO(TABLE.to_csv()), index_col=0).astype({"lake": text, "kind": text})
    found = pmd.fit(read, "kind", MODEL).predict_proba(read)
    assert pmd.fit(read, "kind", MODEL).decide(read).actions.dtype == "category" or text != "category"
    np.testing.assert_allclose(found[list(fit.classes)], fit.predict_proba(TABLE))


def test_results_do_not_follow_later_changes_to_a_table(fit):
    new = TABLE.copy()
    decisions = fit.decide(new, COSTS)
    expected = fit.decide(TABLE, COSTS)
    new.loc[:, "x0"] = 0.0
    new.loc[:, "kind"] = "pike"
    table = decisions.table
    table.iloc[0, 1] = -1.0
    pd.testing.assert_frame_equal(decisions.table, expected.table)
    assert decisions.evaluate("kind").cost == expected.evaluate("kind").cost


def test_draws_for_scipy_and_arviz():
    train = fish(d=2)
    fit = pmd.fit(train, "kind", MODEL, draws=20, random_seed=1)
    expected = softmax(log_joint_by_scipy(fit, train.iloc[0]), axis=1)
    np.testing.assert_allclose(fit.probability_draws(train[:1]).values.reshape(-1, 3), expected)
    assert len(az.summary(fit.idata, var_names="prevalence")) == 3


def test_saved_files(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        pmd.load(tmp_path / "fit.nc").predict_proba(TABLE), fit.predict_proba(TABLE)
    )
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert "prevalence" in tree["posterior"]


def test_a_report_with_pictures(fit, tmp_path):
    page = fit.decide(TABLE, COSTS).report(tmp_path / "report.html").read_text("utf-8")
    regions = base64.b64decode(re.search(r'base64,([^"]+)" alt="The decision regions"', page)[1]).decode()
    assert "<image" in regions and ">x0</text>" in regions
    assert "ess_bulk" in page


def test_dask(fit):
    rows = dd.from_pandas(TABLE, 2, sort=False)
    with dask.config.set(scheduler="threads"):
        actions = pmd.fit(rows, "kind", MODEL).decide(rows, COSTS).actions.compute()
    assert actions.tolist() == fit.decide(TABLE, COSTS).actions.tolist()


def test_scikit_learn():
    assert cross_val_score(BayesClassifier(MODEL), TABLE[["x0", "x1"]], TABLE["kind"], cv=2).mean() > 0.5
