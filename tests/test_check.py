"""`fit.check()` both ways, and `fit.loo()` where it has a closed form."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, fish, with_gaps

import pmdecide as pmd

LARGE = {"pike": 150, "bream": 90, "carp": 200}


def failed(train, model, **options):
    table = pmd.fit(train, "kind", model, random_seed=0, **options).check().table
    return table.loc[~table["ok"], "seen"].to_dict()


def well_specified(structure, seed):
    rng = np.random.default_rng(seed)
    d, n_classes, n = rng.choice([1, 2, 5, 10]), rng.choice([2, 3, 5]), rng.choice([25, 60, 300])
    mixings = np.eye(d) + rng.normal(size=(n_classes, d, d)) * 0.6 / np.sqrt(d)
    mixings = {
        "full": mixings,
        "shared": mixings[[0] * n_classes],
        "diagonal": np.eye(d) * rng.uniform(0.6, 1.6, (n_classes, 1, d)),
        "spherical": np.tile(np.eye(d), (n_classes, 1, 1)),
    }[structure or "shared"]
    means = 2 * np.arange(n_classes)[:, None] * rng.choice([-1, 1], d) / np.sqrt(d)
    labels = np.repeat(np.arange(n_classes), rng.integers(n, 2 * n, n_classes))
    x = means[labels] + np.matvec(mixings[labels], rng.normal(size=(len(labels), d)))
    return pd.DataFrame(x).assign(kind=labels)


@pytest.mark.parametrize("structure", [*STRUCTURES, None])
def test_well_specified_fits_are_ok(structure):
    runs = 60 if structure else 15
    model = structure and pmd.Gaussian(structure)
    found = [failed(well_specified(structure, seed), model, draws=200) for seed in range(runs)]
    assert sum(map(bool, found)) <= 0.1 * runs + 1, [one for one in found if one]


def test_naive_bayes_on_breast_cancer_is_overconfident():
    check = pmd.fit(pmd.datasets.breast_cancer(), "diagnosis", pmd.Gaussian("diagonal")).check()
    assert not check.ok and not check
    assert "overconfident" in check.findings[0] and "calibrate=True" in check.findings[0]
    assert "not ok" in repr(check)


def test_noise_has_no_skill():
    for seed in range(5):
        train = fish(seed, sizes=LARGE)
        train["kind"] = np.random.default_rng(seed).permutation(train["kind"].to_numpy())
        assert "skill" in failed(train, pmd.Gaussian("shared"))


@pytest.mark.parametrize("fault", ["skew", "two humps", "heavy tails"])
def test_wrong_shapes_are_named(fault):
    train, rng = fish(sizes=LARGE), np.random.default_rng(1)
    carp = train["kind"] == "carp"
    train.loc[carp, "x1"] = (
        10
        + {
            "skew": rng.lognormal(size=200),
            "two humps": rng.choice([-3, 3], 200) + rng.normal(size=200),
            "heavy tails": rng.standard_t(2.5, 200),
        }[fault]
    )
    seen = failed(train, pmd.Gaussian("full"))["shape"]
    assert "'carp'" in seen and "'x1'" in seen


def test_ignored_correlation_is_named():
    train = fish(sizes=LARGE)
    train["x2"] = train["x0"] + np.random.default_rng(0).normal(0, 0.3, len(train))
    assert "'x0' and 'x2' have correlation" in failed(train, pmd.Gaussian("diagonal"))["shape"]


@pytest.mark.parametrize("structure", ["full", "shared", "diagonal"])
def test_influential_row_is_named(structure):
    train = with_gaps(fish(), 0.05)
    train.loc["r7", "x0"] = 22.0
    assert "'r7'" in failed(train, pmd.Gaussian(structure), draws=100)["influence"]


def test_outlier_is_named():
    train = fish()
    train.loc["r7", "x0"] = 1e5
    with pytest.warns(pmd.DataWarning):
        assert "'r7'" in failed(train, pmd.Gaussian("diagonal"))["influence"]


def test_small_class_is_named():
    assert "'bream' has 4 rows" in failed(fish(sizes={"pike": 40, "bream": 4}), None)["class size"]


def test_gibbs_sampler_that_mixes_slowly_is_found():
    train = fish(sizes=LARGE)
    train.iloc[9:, 0] = np.nan
    assert "Gibbs" in failed(train, pmd.Gaussian("shared"), draws=60)["convergence"]
    assert "convergence" not in failed(with_gaps(fish(), 0.1), pmd.Gaussian("shared"))


def test_fit_too_wide_for_draws_and_fit_of_text_alone():
    fit = pmd.fit(fish(d=300, sizes={"pike": 40, "carp": 50}), "kind", pmd.Gaussian("full"))
    with pytest.raises(MemoryError):
        _ = fit.idata
    assert not fit.check().table.loc["class size", "ok"]
    text = pd.DataFrame({"lake": list("aaabbbbbba") * 10, "kind": list("xxxxyyyyyy") * 10})
    assert pmd.fit(text, "kind", pmd.Gaussian()).check().table.loc["calibration", "ok"]


def test_loo_equals_refitting_and_ranks_fits():
    train = fish(sizes={"pike": 12, "carp": 9})
    model = pmd.Gaussian(prior=pmd.ConjugatePrior(mean=10, mean_strength=0.3, scale=[2, 5, 9], dof=4.5))
    refitted = [
        pmd.fit(train.drop(row), "kind", model).predict_proba(train.loc[[row]]).at[row, kind]
        for row, kind in train["kind"].items()
    ]
    loo = pmd.fit(train, "kind", model).loo()
    np.testing.assert_allclose(loo.elpd_i.sel(row=train.index.to_numpy()), np.log(refitted), rtol=1e-7)
    assert loo.elpd == pytest.approx(np.log(refitted).sum()) and loo.p > 0
    train = fish(sizes=LARGE)
    table = az.compare(
        {name: pmd.fit(train, "kind", pmd.Gaussian(name)).loo() for name in ("spherical", "full")}
    )
    assert table.index.tolist() == ["full", "spherical"]
