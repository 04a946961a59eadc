"""What ArviZ makes of a fit: its summary's labels, comparisons under counts, and checks of calibration."""

from itertools import permutations

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import STRUCTURES, fish, with_gaps
from pymc_helpers import AS_WRITTEN, awkward
from scipy import stats

import pmdecide as pmd
from pmdecide._diagnostics import loo
from pmdecide._models.sampled.pymc_model import build_for_nuts


def assert_no_order_can_mislabel(dims_by_name):
    """ArviZ stacks dimensions as it first meets them, so whatever precedes one must do so in every variable."""
    preceding = {}
    for name, dims in dims_by_name.items():
        for position, dim in enumerate(dims):
            assert preceding.setdefault(dim, dims[:position]) == dims[:position], name


@pytest.mark.parametrize("model", [*map(pmd.Gaussian, STRUCTURES), pmd.Auto()], ids=repr)
def test_layout_of_a_tree_suits_every_order(model):
    posterior = pmd.fit(awkward(gaps=0), "kind", model, draws=4, random_seed=0).idata.posterior
    assert_no_order_can_mislabel({name: draws.dims for name, draws in posterior.items()})


def test_layout_under_written_priors_suits_every_order():
    fitted = pmd.fit(fish(d=2), "kind", pmd.Gaussian("shared"), draws=4)._fitted
    parts = fitted.model.spec, fitted.model.statistics, fitted.model.prevalence, (), fitted.dataset
    means = {"pike": pm.Normal.dist(9, 5), "carp": pm.Laplace.dist(9, 5), "bream": pm.Normal.dist(9, 5)}
    model = build_for_nuts(*parts, {"mean": means, "sd": pm.Uniform.dist(0.1, 9)}, heavy_tailed=False).model
    dims = model.named_vars_to_dims
    assert_no_order_can_mislabel({name: tuple(dims[name]) for name in dims if name != "features"})


def test_summary_labels_its_rows_rightly_in_every_order():
    tree = pmd.fit(fish(d=2), "kind", pmd.Gaussian("shared"), draws=4, random_seed=0).idata
    expected = {}
    for name, draws in tree.posterior.items():
        for labels, mean in draws.mean(("chain", "draw")).to_series().items():
            expected[f"{name}[{', '.join(np.atleast_1d(labels))}]"] = mean
    for names in permutations(["sd", "covariance", "mean"]):
        summary = az.summary(tree, var_names=list(names), kind="stats", round_to="none")
        np.testing.assert_allclose(summary["mean"], pd.Series(expected)[summary.index])


def test_shared_covariance_is_held_once():
    covariance = pmd.fit(fish(), "kind", pmd.Gaussian("shared"), draws=4).idata.posterior["covariance"]
    assert covariance.values.strides[covariance.get_axis_num("class")] == 0


def counted(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["pike", "carp"], n_rows, p=[0.3, 0.7])
    numbers = rng.normal(size=(n_rows, 2)) * [1, 1.5] + (kind == "pike")[:, None]
    return pd.DataFrame(numbers.round(), columns=["u", "v"]).assign(kind=kind).value_counts().reset_index()


def compared(table, models, **options):
    scores = {repr(model): pmd.fit(table, "kind", model, random_seed=0, **options).loo() for model in models}
    return az.compare(scores, round_to="none")[["elpd", "se", "elpd_diff", "dse", "p", "weight"]].astype(
        float
    )


def expanded(table):
    return table.loc[table.index.repeat(table["count"])].drop(columns="count").reset_index(drop=True)


NAMED = [pmd.Gaussian("full"), pmd.Gaussian("spherical")]


@pytest.mark.parametrize(
    ("table", "models"),
    [
        (counted(1500), [*NAMED, pmd.Auto()]),
        (pd.concat([counted(150), counted(150, seed=1)], ignore_index=True), NAMED),
        (fish().assign(count=np.resize([2, 7, 3], 73)), NAMED),
    ],
    ids=["tallied", "listed twice", "continuous"],
)
def test_counts_compare_as_their_rows_do(table, models):
    by_count = compared(table, models, weights="count")
    pd.testing.assert_frame_equal(by_count, compared(expanded(table), models), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("most_listed", [10**7, 0])
def test_counts_too_large_to_expand_give_the_same_errors(monkeypatch, most_listed):
    table = counted(1500)
    by_row = compared(expanded(table), NAMED).drop(columns="weight")
    monkeypatch.setattr(loo, "_MOST_SCORED_CASES", 0)
    monkeypatch.setattr(loo, "_MOST_LISTED_CASES", most_listed)
    pd.testing.assert_frame_equal(compared(table, NAMED, weights="count").drop(columns="weight"), by_row)


def test_whole_survey_weights_are_no_counts_to_auto():
    train = fish(d=2, sizes={"pike": 300, "carp": 400})
    weights = np.resize([900, 1500, 2100], len(train))
    assert pmd.fit(train, "kind", weights=weights, random_seed=0).loo().n_data_points == len(train)


def test_one_feature_suits_the_checks_of_calibration():
    train = with_gaps(fish(d=2, sizes={"pike": 60, "carp": 50}), 0.2)
    fit = pmd.fit(train, "kind", pmd.Gaussian("shared"), draws=150, chains=2, random_seed=0)
    with pytest.raises(ValueError, match="sample_posterior_predictive"):
        pmd.select_feature(fit.idata, "x1")
    options = {"model": fit.model, "progressbar": False, "compile_kwargs": {"mode": AS_WRITTEN}}
    pm.compute_log_likelihood(fit.idata, **options)
    pm.sample_posterior_predictive(fit.idata, extend_inferencedata=True, random_seed=0, **options)
    with pytest.raises(ValueError, match="'x0', 'x1'"):
        pmd.select_feature(fit.idata, "x2")

    one = pmd.select_feature(fit.idata, "x1")
    seen = train.dropna(subset="x1")
    residuals = seen["x1"] - seen.groupby("kind")["x1"].transform("mean")
    pit = az.loo_pit(one)["x1"].to_series()
    assert pit.index.tolist() == seen.index.tolist()
    assert np.abs(pit - stats.norm.cdf(residuals / residuals.std())).mean() < 0.04
    az.plot_ppc_pit(one)
