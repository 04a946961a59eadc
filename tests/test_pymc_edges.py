"""Models that PyMC has copied, nested or conditioned; labelled parameters; and the sampler's arguments."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import fish
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc_helpers import AS_WRITTEN, awkward
from scipy import stats

import pmdecide as pmd

pytestmark = pytest.mark.filterwarnings("ignore:.*did not converge")  # a few draws are enough here

TRAIN = fish(d=2)
COORDS = {"class": ["pike", "bream", "carp"], "feature": ["x1", "x0"], "feature_bis": ["x1", "x0"]}
MEANS = TRAIN.groupby("kind").mean()
SD = pd.Series({"x0": 1.5, "x1": 2.5})
EVEN = dict.fromkeys(MEANS.index, 1 / 3)


def draws(prefix=""):
    """A posterior that is all but certain of `MEANS` and `SD`."""
    rng = np.random.default_rng(0)
    variables = {
        f"{prefix}mean": (("chain", "draw", "class", "feature"), rng.normal(MEANS, 1e-5, (1, 10, 3, 2))),
        f"{prefix}sd": (("chain", "draw", "feature"), rng.normal(SD, 1e-5, (1, 10, 2))),
    }
    posterior = xr.Dataset(variables, {"class": MEANS.index.tolist(), "feature": SD.index.tolist()})
    return xr.DataTree.from_dict({"posterior": posterior})


def own_model(name=""):
    with pm.Model(name, coords=COORDS) as model:
        mean = pm.Normal("mean", 0, 100, dims=("class", "feature"))
        pmd.class_conditional("x", TRAIN, "kind", mean=mean, sd=pm.HalfNormal("sd", 50, dims="feature"))
    return model


def assert_decides_by(fit, sd):
    density = stats.norm(MEANS, sd).pdf(TRAIN[["x0", "x1"]].to_numpy()[:, None]).prod(axis=-1)
    found = fit.probability_draws(TRAIN, EVEN).mean(("chain", "draw"))
    np.testing.assert_allclose(found, density / density.sum(axis=1, keepdims=True), atol=1e-4)


def test_frozen_model_decides_from_its_posterior():
    assert_decides_by(pmd.from_pymc(draws(), freeze_dims_and_data(own_model())), SD)


@pytest.mark.parametrize("fix", [pm.do, pm.observe])
def test_fixed_parameter_has_its_value(fix):
    assert_decides_by(pmd.from_pymc(draws(), fix(own_model(), {"sd": np.array([4.0, 0.7])})), [0.7, 4.0])


def test_prefixed_model_and_its_copy():
    assert_decides_by(pmd.from_pymc(draws("lake::"), own_model("lake").copy()), SD)


def test_nested_model_uses_its_parents_draws_and_dimensions():
    with pm.Model(coords=COORDS):
        mean = pm.Normal("mean", 0, 100, dims=("feature", "class"))
        sd = pm.HalfNormal("sd", 50, dims="feature")
        with pm.Model("few"):
            pmd.class_conditional("x", TRAIN[::2], "kind", mean=mean, sd=2 * sd)
        with pm.Model("all") as inner:
            pmd.class_conditional("x", TRAIN, "kind", mean=mean, sd=sd)
    assert_decides_by(pmd.from_pymc(draws(), inner), SD)


def test_nothing_is_drawn_from_the_prior_in_place_of_the_posterior():
    model = own_model()
    posterior = draws().posterior.to_dataset()
    for groups, message in [
        ({"posterior": posterior[["mean"]]}, "lacks 'sd'"),
        ({"prior": posterior}, "'posterior'"),
        ({"posterior": posterior.isel(feature=[0])}, "'feature' has 'x0'"),
        ({"posterior": posterior.isel(feature=0)}, "dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            pmd.from_pymc(xr.DataTree.from_dict(groups), model)
    with pytest.raises(ValueError, match="no variable of this model"):
        pmd.from_pymc(draws(), pm.do(model, {"sd": pm.HalfNormal.dist(size=2)}))
    with pytest.raises(NotImplementedError, match=r"'x' .* `pm\.observe`"):
        pmd.from_pymc(draws(), pm.observe(model, {"x": np.zeros((len(TRAIN), 2))}))


@pytest.mark.parametrize("spec", [pmd.Gaussian("diagonal"), pmd.Auto()], ids=repr)
def test_observing_other_labels_is_refused_by_name(spec):
    model = pmd.fit(awkward()[["lake", "kind"]], "kind", spec, draws=4).model
    with pytest.raises(NotImplementedError, match=r"'labels' .* `pm\.observe`"):
        pm.observe(model, {"labels": np.zeros(73, int)}).logp()


COVARIANCES = TRAIN.groupby("kind").cov()
SHARES = pd.Series({"carp": 0.5, "bream": 0.2, "pike": 0.3})
SD_BY_CLASS = pd.Series({"carp": 1.0, "pike": 2.0, "bream": 3.0})


@pytest.mark.parametrize(
    ("parameters", "covariance_of"),
    [
        ({"mean": MEANS, "sd": SD}, lambda kind: np.diag(SD**2)),
        ({"mean": MEANS.T, "sd": SD_BY_CLASS.to_dict()}, lambda kind: SD_BY_CLASS[kind] ** 2),
        ({"mean": MEANS.to_dict(), "covariance": COVARIANCES}, lambda kind: COVARIANCES.loc[kind]),
        (
            {"mean": xr.DataArray(MEANS), "covariance": COVARIANCES.loc["carp"]},
            lambda _: COVARIANCES.loc["carp"],
        ),
    ],
)
def test_labelled_parameters_are_matched_by_label(parameters, covariance_of):
    with pm.Model(coords=COORDS) as model:
        pmd.class_conditional("x", TRAIN, "kind", prevalence=SHARES, **parameters)
    expected = np.log(SHARES[TRAIN["kind"]]).sum()
    for kind, rows in TRAIN.groupby("kind"):
        expected += (
            stats.multivariate_normal(MEANS.loc[kind], covariance_of(kind)).logpdf(rows[SD.index]).sum()
        )
    assert model.logp().eval(mode=AS_WRITTEN) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda: {"prevalence": SHARES * 100}, "sums to 100"),
        (lambda: {"prevalence": [0.7, 0.5, -0.2]}, "'carp' is negative"),
        (lambda: {"prevalence": pm.Beta("p", 1, 1, dims="class")}, "sum to one"),
        (lambda: {"prevalence": SHARES[:2]}, "`prevalence` is labelled"),
        (lambda: {"sd": SD.reset_index(drop=True)}, "`sd` is labelled"),
        (lambda: {"sd": -SD}, "`sd` must be positive"),
        (lambda: {"mean": MEANS.stack()[1:]}, "one number for each label"),
        (lambda: {"nu": 0}, "`nu` must be positive"),
        (lambda: {"sd": None, "covariance": np.array([[1.0, 0.5], [0.0, 1.0]])}, "symmetric"),
    ],
)
def test_impossible_parameters_are_refused(wrong, message):
    with pm.Model(coords=COORDS), pytest.raises(ValueError, match=message):
        pmd.class_conditional("x", TRAIN, "kind", **{"mean": MEANS, "sd": SD} | wrong())


@pytest.mark.parametrize("option", [{"var_names": ["mean"]}, {"return_inferencedata": False}])
def test_arguments_that_leave_no_fit_are_refused_before_sampling(monkeypatch, option):
    monkeypatch.delattr(pm, "sample")
    with pytest.raises(TypeError, match=next(iter(option))):
        pmd.fit(TRAIN, "kind", pmd.StudentT(), **option)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sampler_arguments_are_honoured_and_left_as_they_were(tmp_path):
    options = {
        "nuts": {"max_treedepth": 2},
        "idata_kwargs": {"log_likelihood": True, "include_transformed": True, "save_warmup": True},
        "discard_tuned_samples": False,
    }
    before = deepcopy(options)
    quick = {"draws": 5, "tune": 5, "chains": 1, "progressbar": False, "compile_kwargs": {"mode": AS_WRITTEN}}
    fit = pmd.fit(TRAIN, "kind", pmd.Gaussian("spherical"), sampler="nuts", **quick, **options)
    assert options == before
    assert {"log_likelihood", "warmup_posterior"} <= set(fit.idata.children)
    assert "observed_data" not in fit.idata.children
    assert "mean_whitened__" in fit.idata.posterior
    assert pickle.loads(pickle.dumps(fit)).idata.identical(fit.idata)
    fit.save(tmp_path / "fit.nc")
    assert set(pmd.load(tmp_path / "fit.nc").idata.children) == {"posterior", "sample_stats"}
