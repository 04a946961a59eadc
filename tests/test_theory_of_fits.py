"""On a fit, each draw of a quantity is that quantity for the draw's parameters."""

import numpy as np
import pytest
from helpers import COSTS, STRUCTURES, covariances, fish, log_joint_by_scipy, with_gaps
from scipy.special import logsumexp

import pmdecide as pmd

TWO = {"pike": 40, "bream": 25}
LOSS = {"keep": {"pike": 9, "bream": 0.5}, "sell": {"pike": 0, "bream": 7}}


def known_from_draw(fit, chain, draw):
    posterior = fit.idata.posterior
    one = posterior.to_dataset().sel(chain=chain, draw=draw)
    matrices = covariances(posterior)[chain * posterior.sizes["draw"] + draw]
    sigmas = dict(zip(fit.classes, matrices, strict=True))
    return pmd.known(one["mean"].to_pandas(), sigmas, one["prevalence"].to_pandas())


@pytest.mark.parametrize("structure", STRUCTURES)
def test_draws_are_the_theory_of_each_draw(structure):
    data = fish(sizes=TWO)
    fit = pmd.fit(data, "kind", pmd.Gaussian(structure), draws=30, chains=2, random_seed=1)
    one = known_from_draw(fit, 1, 7)
    quantities = [
        lambda m: m.bayes_error(),
        lambda m: m.bayes_risk(LOSS, prevalence={"pike": 0.1, "bream": 0.9}),
        lambda m: m.chernoff_bound(),
        lambda m: m.boundary("keep", "sell", LOSS).quadratic,
        lambda m: m.boundary("keep", "sell", LOSS).constant,
        lambda m: m.boundary("pike", "bream")(data),
        lambda m: m.discriminant("pike").linear,
        lambda m: m.density("pike").entropy,
        lambda m: m.density("pike").mahalanobis(with_gaps(data, 0.2)),
        lambda m: m.density("bream").project({"x2": 1, "x0": 2, "x1": 0}).covariance,
        lambda m: m.density("bream").ellipsoid().semi_axes,
        lambda m: m.fisher(),
    ]
    for quantity in quantities:
        drawn = quantity(fit)
        np.testing.assert_allclose(getattr(drawn, "draws", drawn)[1, 7], quantity(one), atol=1e-8)
    assert fit.boundary("pike", "bream").kinds[one.boundary("pike", "bream").kind] > 0
    assert "89% interval" in repr(fit.bayes_error()) and "high" in repr(fit.boundary("pike", "bream"))


def test_row_quantities_have_draws_and_a_predictive_value():
    data = fish()
    fit = pmd.fit(data, "kind", pmd.Gaussian(), draws=20, chains=2, random_seed=1)
    rows = with_gaps(data, 0.3).iloc[:4]
    expected = np.stack([log_joint_by_scipy(fit, row) for _, row in rows.iterrows()], axis=1)
    np.testing.assert_allclose(fit.discriminants(rows, draws=True).values.reshape(40, 4, 3), expected)
    evidence = fit.evidence(rows, log=True, draws=True)
    np.testing.assert_allclose(evidence.values.reshape(40, 4), logsumexp(expected, axis=2), atol=1e-12)
    error = 1 - fit.probability_draws(rows).max("class")
    np.testing.assert_allclose(fit.error_probability(rows, draws=True), error, atol=1e-12)
    posterior = (fit.likelihood(rows) * fit.prevalence).div(fit.evidence(rows), axis=0)
    np.testing.assert_allclose(posterior, fit.predict_proba(rows))


def test_simulated_draws_lie_within_their_stated_error():
    fit = pmd.fit(fish(), "kind", pmd.Gaussian(), draws=30, chains=2, random_seed=1)
    risk = fit.bayes_risk(COSTS)
    for draw in (3, 29):
        assert risk.draws[1, draw] == pytest.approx(
            known_from_draw(fit, 1, draw).bayes_risk(COSTS), abs=4 * risk.error
        )
    assert risk.error < risk.draws.std() / 5


def test_intervals_cover_the_true_error():
    truth, covered = pmd.known({0: [0, 0], 1: [1.5, 0]}, {0: 1, 1: 2}).bayes_error(), 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=300)
        rows = rng.normal(size=(300, 2)) * np.sqrt(1 + labels[:, None]) + np.outer(labels, [1.5, 0])
        low, high = (
            pmd.fit(rows, labels, pmd.Gaussian(), draws=200, chains=1, random_seed=seed)
            .bayes_error()
            .interval
        )
        covered += low < truth < high
    assert covered >= 30  # 35.6 are expected, with a standard deviation of 2


def test_unused_and_text_columns():
    data = fish(sizes=TWO).assign(pond=lambda f: np.where(f["x0"].rank() % 3, "north", "south"))
    data.insert(0, "year", 2020.0)
    model = pmd.fit(data, "kind", pmd.Gaussian()).plug_in()
    boundary, north = model.boundary("pike", "bream", given={"pond": "north"}), data[data["pond"] == "north"]
    odds = np.log(model.predict_proba(north))
    assert boundary.linear["year"] == 0
    np.testing.assert_allclose(boundary(north), odds["pike"] - odds["bream"])
    assert model.density("pike").mean.index.tolist() == ["x0", "x1", "x2"]


def test_regions_are_those_of_decide():
    fit = pmd.fit(fish(), "kind", random_seed=1)
    regions, rows = fit.regions(COSTS, feature="x1"), fish().assign(x0=np.nan, x2=np.nan)
    assert len(regions) > 1
    found = regions["action"].to_numpy()[np.searchsorted(regions["high"], rows["x1"])]
    assert (found == fit.decide(rows, COSTS, unmeasured=["x0", "x2"]).actions).all()


def test_a_calibrated_fit_has_the_same_odds_in_every_draw_however_they_are_asked_for():
    data = fish().assign(fin=lambda f: np.where(f["x0"].rank() % 3 == 0, "long", "short"))
    fit = pmd.fit(data, "kind", pmd.Gaussian("diagonal", calibrate=True), draws=50, random_seed=1)
    rows, given = data[:4].assign(fin="long"), {"fin": "long"}

    def gap(values):
        return values.sel({"class": "pike"}) - values.sel({"class": "carp"})

    odds = gap(np.log(fit.probability_draws(rows)))
    for found in (
        gap(fit.discriminants(rows, draws=True)),
        fit.boundary("pike", "carp", given=given)(rows),
        fit.discriminant("pike", given=given)(rows) - fit.discriminant("carp", given=given)(rows),
    ):
        np.testing.assert_allclose(found, odds, atol=1e-8)
    plain = fit.plug_in()
    logs = np.log(plain.predict_proba(rows))
    np.testing.assert_allclose(plain.boundary("pike", "carp", given=given)(rows), logs["pike"] - logs["carp"])
    with pytest.raises(ValueError, match="training_rows=True"):
        pmd.Fit(fit._fitted.without_rows()).bayes_error()


@pytest.mark.parametrize("model", [pmd.Gaussian("diagonal", calibrate=True), pmd.Auto()])
@pytest.mark.parametrize("prevalence", [None, {"pike": 0.2, "bream": 0.8}])
def test_a_plug_in_has_no_doubt_about_its_temper_or_its_members(model, prevalence):
    data = fish(sizes=TWO)
    plain = pmd.fit(data, "kind", model, draws=50, random_seed=1).plug_in()
    draws = plain.probability_draws(data, prevalence).squeeze()
    np.testing.assert_allclose(draws, plain.predict_proba(data, prevalence), atol=1e-9)
    table = plain.decide(data, LOSS, prevalence=prevalence).table
    np.testing.assert_allclose(table["risk_low"], table["risk"], atol=1e-4)
    assert (table["agreement"] == 1).all()
