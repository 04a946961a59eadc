"""The predictive density from draws alone, against closed forms and plain averages."""

import numpy as np
import pytest
from helpers import STRUCTURES, fish, with_gaps
from scipy.special import logsumexp, softmax

import pmdecide as pmd
from pmdecide._math.drawn_predictive import DrawnPredictive
from pmdecide._math.jackknife import PARTS
from pmdecide._math.joint_draws import joint_density
from pmdecide._math.noise import Noise
from pmdecide._math.parameters import Parameters


def conjugate_and_rows(structure, d, sizes):
    table = fish(d=d, sizes={kind: n + 60 for kind, n in sizes.items()}, separation=0.8)
    new = table.groupby("kind").head(60)
    conjugate = pmd.fit(table.drop(new.index), "kind", pmd.Gaussian(structure))._fitted.model.posterior
    return conjugate, with_gaps(new, 0.03).drop(columns="kind").to_numpy().T


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("d", [2, 30])
def test_near_closed_form_and_knows_its_error(structure, d):
    conjugate, x = conjugate_and_rows(structure, d, {"pike": 10, "carp": 60})
    exact, errors = conjugate.predictive().log_density(x), []
    for seed in range(2 if d == 30 else 8):  # with few features, all rows err together
        drawn = DrawnPredictive(conjugate.sample(4000, Noise(seed)), structure)
        found, replicates = drawn.log_density(x), np.diff(drawn.replicates(x), axis=0)[0]
        assert np.abs(softmax(found, axis=0) - softmax(exact, axis=0)).mean() < 0.01
        errors.append(np.diff(found - exact, axis=0)[0] / replicates.std(axis=1, ddof=1) * np.sqrt(PARTS))
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.7


def test_follows_the_draws_where_no_student_t_would():
    rng = np.random.default_rng(0)
    mean = rng.choice([-2.0, 2.0], (4000, 1, 1)) * np.array([[1.0], [0.0]])
    parameters, x = Parameters(mean, np.ones((4000, 2, 1))), np.linspace(-4, 4, 9)[None]
    average = logsumexp(joint_density(parameters)(x), axis=-1) - np.log(4000)
    np.testing.assert_allclose(DrawnPredictive(parameters, "diagonal").log_density(x), average, atol=0.01)


def test_far_rows_and_wild_units_stay_right():
    conjugate, x = conjugate_and_rows("full", 3, {"pike": 10, "carp": 60})
    draws, units = conjugate.sample(4000, Noise(0)), np.array([1e-9, 1, 1e9])
    drawn = DrawnPredictive(Parameters(draws.mean * units, draws.factor * units[:, None]), "full")
    x = np.nan_to_num(x[:, :5]) * 1000
    np.testing.assert_allclose(
        drawn.log_density(x * units[:, None]), conjugate.predictive().log_density(x), rtol=0.05
    )


def test_one_nearly_singular_draw_changes_little():
    conjugate, x = conjugate_and_rows("full", 30, {"pike": 10, "carp": 60})
    draws = conjugate.sample(1000, Noise(0))
    before = DrawnPredictive(draws, "full").log_density(x)
    draws.factor[500, :, -1, -1] *= 1e-4
    np.testing.assert_allclose(DrawnPredictive(draws, "full").log_density(x), before, atol=0.2)
