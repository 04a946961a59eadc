"""A triage problem whose truth is known, for the tests of the questions asked of decisions."""

import re
from html import unescape

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

import pmdecide as pmd

TRIAGE = {
    "treat": {"well": 4, "ill": 1},
    "discharge": {"well": 0, "ill": 20},
    "refer": {"well": 1, "ill": 4},
}
RARE = {"well": 0.9, "ill": 0.1}
COMMON = {"well": 0.65, "ill": 0.35}
GAP = 2.0


def patients(n, share=0.35, seed=0):
    """One feature, N(0, 1) if well and N(GAP, 1) if ill."""
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < share
    return pd.DataFrame(
        {"x": rng.normal(size=n) + GAP * ill, "y": np.where(ill, "ill", "well")}, np.arange(n)[::-1] + 7
    )


def chance_ill(x, share=0.35):
    return expit(logit(share) + GAP * (x - GAP / 2))


def true_decisions(rows, loss=TRIAGE, **options):
    """From the true probabilities at a prevalence of 35%."""
    p = chance_ill(rows["x"])
    return pmd.decide(pd.DataFrame({"well": 1 - p, "ill": p}), loss, trained_prevalence=COMMON, **options)


def drawn_probabilities(rows, n_draws=400, sd=0.3, seed=0):
    """Of being ill, with an uncertain intercept."""
    shift = np.random.default_rng(seed).normal(0, sd, (1, n_draws, 1))
    values = expit(logit(chance_ill(rows["x"].to_numpy())) + shift)
    return xr.DataArray(values, {"row": rows.index}, ("chain", "draw", "row"))


def assert_covers(hits, level=0.89, slack=0.0):
    """Within three standard errors of `level`, or up to `slack` more on the safe side."""
    error = 3 * np.sqrt(level * (1 - level) / len(hits))
    assert level - error <= np.mean(hits) <= level + error + slack


def page_text(report):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", report.read_text("utf-8").split("<main>")[1])).split())
