"""Noise is not taken for skill, and skill on a rare class is not taken for noise."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmdecide as pmd
from pmdecide._data.folds import fold_numbers
from pmdecide._diagnostics.verdict import Verdict
from pmdecide._math.categorical import pooled_prior_counts
from pmdecide._math.class_size import class_size_gains
from pmdecide._math.conjugate import NormalWishart
from pmdecide._math.leave_one_out import Downdate, wishart_terms
from pmdecide._math.moments import Responsibilities, joint_moments
from pmdecide._report.skill import skill_under_loss

RARE_LOSS = {"act": {"well": 1, "ill": 0}, "wait": {"well": 0, "ill": 200}}


@pytest.mark.parametrize("seed", range(4))
def test_a_left_out_rows_class_gains_nothing_by_being_the_smaller(seed):
    """Over many tables of noise, a row must look no more like its own class than like the other."""
    rng = np.random.default_rng(seed)
    labels, d = np.arange(24) % 2, 60
    prior = NormalWishart(
        np.zeros((2, d)), np.full((2, 1), 0.01), np.tile(0.3 * np.eye(d), (2, 1, 1)), np.full((2, 1), d + 1.3)
    )
    plain, corrected = [], []
    for _ in range(40):
        x = rng.normal(size=(d, 24))
        posterior = prior.update(joint_moments(x, Responsibilities.of_labels(labels, None, 2)))
        rows = Downdate.of(x, labels, np.ones(1))
        scores = wishart_terms(posterior, rows, 0.0, np.zeros((2, 1))).log_density()
        lead = scores[labels, np.arange(24)] - scores[1 - labels, np.arange(24)]
        plain.append(lead.mean())
        corrected.append((lead - class_size_gains(posterior, rows, 0.0, None)[labels]).mean())
    assert np.mean(plain) > 5 * stats.sem(plain)
    assert abs(np.mean(corrected)) < 3.5 * stats.sem(corrected)


def test_on_wide_noise_the_default_fit_knows_that_it_knows_nothing():
    rng = np.random.default_rng(0)
    errors, promises = [], []
    for _ in range(4):
        fit = pmd.fit(rng.normal(size=(30, 90)), ["z", "a"] * 15, draws=20)
        errors.append(fit.decide_left_out().evaluate().cost)
        promises.append(fit.predict_proba(rng.normal(size=(200, 90))).min(axis=1).mean())
        assert not fit.check().table.at["skill", "ok"]
    assert abs(np.mean(errors) - 0.5) < 3 * np.sqrt(0.5 / 120) and np.mean(promises) > 0.42
    assert "The features say nothing" in fit.assumptions


def test_a_large_table_of_noise_is_wrong_half_the_time():
    fit = pmd.fit(np.random.default_rng(0).normal(size=(3000, 3)), ["z", "a"] * 1500, draws=20)
    assert fit.decide_left_out().evaluate().cost == pytest.approx(0.5, abs=0.05)


def test_left_out_probabilities_come_from_fits_that_chose_without_the_row():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(40, 4)) + np.arange(40)[:, None] % 2
    fitted = pmd.fit(x, np.arange(40) % 2, draws=10)._fitted
    held_out = fold_numbers(fitted.dataset, 10) == 0
    refit = pmd.fit(x[~held_out], (np.arange(40) % 2)[~held_out])
    expected = refit.predict_proba(x[held_out], {0: 0.5, 1: 0.5})
    np.testing.assert_allclose(fitted.left_out.probabilities[:, held_out].T, expected, atol=1e-9)


def test_levels_are_pooled_unless_the_rows_say_otherwise():
    rng = np.random.default_rng(0)
    shares = np.append(0.8, np.full(20, 0.01))
    alike = np.array([rng.multinomial(n, shares) for n in (5000, 300)], float)
    unlike = np.array([rng.multinomial(5000, shares), rng.multinomial(300, shares[::-1])], float)
    assert pooled_prior_counts(alike).sum() > 300 and pooled_prior_counts(unlike).sum() < 20


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(0)
    ill = np.arange(6000) < 15
    table = pd.DataFrame(rng.normal(size=(6000, 3)) + 1.2 * ill[:, None], columns=["a", "b", "c"])
    place = rng.choice(40, 6000, p=np.append(0.85, np.full(39, 0.15 / 39)))
    table = table.assign(place=[f"p{number}" for number in place], kind=np.where(ill, "ill", "well"))
    return table, pmd.fit(table, "kind", draws=50, random_seed=0)


def test_an_uncommon_level_of_noise_does_not_raise_a_rare_class(rare):
    table, fit = rare
    away = table[table["place"] != "p0"]
    ratio = fit.predict_proba(away)["ill"].mean() / fit.predict_proba(away.assign(place="p0"))["ill"].mean()
    assert 0.6 < ratio < 1.5


def test_skill_on_a_rare_class_is_seen_by_the_check_and_the_report(rare, tmp_path):
    table, fit = rare
    assert fit.check().table.at["skill", "ok"]
    page = (
        fit.decide(table[:500], RARE_LOSS, prevalence=fit.prevalence)
        .report(tmp_path / "rare.html")
        .read_text("utf-8")
    )
    assert "Do not act" not in page


def test_in_the_report_the_costs_at_hand_overrule_the_general_verdict_on_skill(rare):
    table, fit = rare
    doubt = Verdict("No skill.", "Stop.")
    useful = fit.decide(table[:5], RARE_LOSS)._problem
    assert skill_under_loss(fit._fitted, useful, doubt).remedy is None
    never_acts = fit.decide(
        table[:5], {"act": {"well": 9, "ill": 0}, "wait": {"well": 0, "ill": 0.1}}
    )._problem
    assert skill_under_loss(fit._fitted, never_acts, doubt) == doubt
