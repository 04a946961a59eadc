"""Models that are not the textbook's get a numerical answer or a refusal, never the textbook's answer."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import averaged, fish, with_model
from scipy import integrate, stats

import pmdecide as pmd
from pmdecide import plots
from pmdecide._math.calibration import Calibration
from pmdecide._models.gaussian.conjugate import ConjugateModel


def tempered(model, inverse_temperature):
    return replace(model, calibration=Calibration(inverse_temperature))


@pytest.fixture(scope="module")
def two_normals():
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.3).astype(int)
    return pd.DataFrame({"u": rng.normal(2.0 * labels), "v": rng.normal(size=3000), "kind": labels})


def test_student_t_classes():
    model = pmd.known({"a": [0, 0], "b": [3, 0]}, 1)
    normal = model._fitted.model
    heavy = with_model(model, replace(normal, parameters=normal.parameters.with_nu(3.0)))
    error = heavy.bayes_error()
    assert error == pytest.approx(stats.t.sf(1.5, 3), abs=4 * error.error) and error.error < 1e-4
    for call in (lambda: heavy.boundary("a", "b"), heavy.chernoff_bound, lambda: heavy.density("a")):
        with pytest.raises(ValueError, match="Student-t"):
            call()


def test_a_tempered_boundary_is_where_decisions_change(two_normals):
    plain = pmd.fit(two_normals, "kind", pmd.Gaussian()).plug_in()
    model = with_model(plain, tempered(plain._fitted.model, 0.4))
    odds = np.log(model.predict_proba(two_normals))
    np.testing.assert_allclose(model.boundary(1, 0)(two_normals), odds[1] - odds[0], atol=1e-10)
    np.testing.assert_allclose(
        model.discriminants(two_normals).diff(axis=1)[1], odds[1] - odds[0], atol=1e-10
    )


def test_an_average_is_not_its_leading_member(two_normals):
    fit, rows = (
        pmd.fit(two_normals[:600], "kind", pmd.Gaussian(), draws=100, random_seed=1),
        two_normals[:600],
    )
    member = fit._fitted.model
    average = averaged(fit, [member, tempered(member, 0.2)], [0.6, 0.4])
    point = average.plug_in()
    assert point.bayes_error() == pytest.approx(point.error_probability(rows).mean())
    vague = with_model(fit, tempered(member, 0.2))
    pooled = 0.6 * fit.probability_draws(rows) + 0.4 * vague.probability_draws(rows)
    assert average.bayes_error() == pytest.approx(float(pooled.min("class").mean()), abs=0.003)
    assert average.bayes_error() > fit.bayes_error() + 0.02
    assert (average.discriminants(rows).idxmax(axis=1) == average.predict(rows)).all()
    for call in (lambda: average.boundary(0, 1), lambda: average.likelihood(rows), average.fisher):
        with pytest.raises(ValueError, match="averages 2 members"):
            call()
    with pytest.raises(ValueError, match="training rows"):
        pmd.Fit(replace(average._fitted, dataset=None)).bayes_error()


@pytest.mark.parametrize("shares", [{0: 0.7, 1: 0.3}, {0: 0.1, 1: 0.9}])
def test_the_default_model_finds_the_true_risk(two_normals, shares):
    loss = {"act": {0: 2, 1: 0}, "wait": {0: 0, 1: 5}}
    found = pmd.fit(two_normals, "kind", draws=100, random_seed=1).bayes_risk(loss, prevalence=shares)
    truth = pmd.known({0: 0, 1: 2}, 1, shares).bayes_risk(loss)
    assert found == pytest.approx(truth, abs=4 * float(found.draws.std()))
    assert found.draws.std() < 0.15 * truth


def test_a_log_transform_keeps_the_error_and_changes_the_density():
    data = fish(d=2, sizes={"pike": 60, "carp": 40})
    skewed = data.assign(x0=np.exp(data["x0"]), x1=np.exp(data["x1"]))
    logged = pmd.fit(skewed, "kind", pmd.Gaussian(transform="log")).plug_in()
    plain = pmd.fit(data, "kind", pmd.Gaussian()).plug_in()
    assert logged.bayes_error() == pytest.approx(plain.bayes_error())
    expected = plain.likelihood(data, log=True).sub(data["x0"] + data["x1"], axis=0)
    np.testing.assert_allclose(logged.likelihood(skewed, log=True), expected, atol=1e-7)
    edges = logged.regions(feature="x0")[["low", "high"]]
    np.testing.assert_allclose(edges, np.exp(plain.regions(feature="x0")[["low", "high"]]))
    assert min(plots.decision_regions(logged).axis()) > 0
    plt.close("all")
    with pytest.raises(ValueError, match="transforms its features"):
        logged.boundary("pike", "carp")


def test_a_power_transformed_density_integrates_to_one():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.gamma(np.tile([15, 20], 200)) + 1e6, "kind": np.tile([0, 1], 200)})
    x = np.linspace(-20, 150, 5001) + 1e6
    fit = pmd.fit(data, "kind", pmd.Gaussian(transform="power"))
    with pytest.warns(pmd.DataWarning, match="far from every class"):
        density = fit.evidence(pd.DataFrame({"x": x}))
    assert integrate.trapezoid(density, x) == pytest.approx(1, abs=1e-3)


def test_theory_says_if_the_draws_did_not_converge(monkeypatch):
    fit = pmd.fit(fish(d=2), "kind", pmd.Gaussian(), draws=50, random_seed=1)
    interval = fit.bayes_error().interval
    monkeypatch.setattr(ConjugateModel, "unconverged", ("R-hat is 1.3",))
    with pytest.warns(pmd.DataWarning, match="R-hat is 1.3"):
        assert fit.bayes_error().interval == interval
    with pytest.warns(pmd.DataWarning, match="R-hat is 1.3"):
        plt.close(plots.decision_regions(fit).figure)
