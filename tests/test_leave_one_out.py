"""Leave-one-out predictions against refitting."""

import numpy as np
import pandas as pd
import pytest
from helpers import STRUCTURES, fish, with_gaps

import pmdecide as pmd

PRIOR = pmd.ConjugatePrior(mean=10, mean_strength=0.3, scale=[2, 5, 9], dof=4.5, class_counts=2)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("weighted", [False, True])
def test_closed_form_equals_refitting(structure, weighted):
    rng = np.random.default_rng(0)
    train = fish(sizes={"pike": 9, "bream": 1, "carp": 12})
    train = train.assign(lake=pd.Categorical(rng.choice(["north", "south", "east", None], len(train))))
    if structure in ("diagonal", "spherical"):
        train = with_gaps(train, 0.2)
    train["kind"] = train["kind"].astype("category")
    weights = rng.choice([0.4, 1.0, 3.0], len(train)) if weighted else np.ones(len(train))
    model = pmd.Gaussian(structure, prior=PRIOR)
    found = pmd.fit(train, "kind", model, weights=weights)._fitted.leave_one_out().probabilities
    for i in range(len(train)):
        fewer = weights * (np.arange(len(train)) != i)
        expected = pmd.fit(train, "kind", model, weights=fewer).predict_proba(train.iloc[[i]])
        np.testing.assert_allclose(found[:, i], expected.iloc[0], rtol=1e-7)


@pytest.mark.parametrize("share", [0.04, 0.5])
def test_filled_cells_do_not_leak_a_rows_label(share, monkeypatch):
    """On pure noise, the labels of rows left out are found no more often than by chance."""
    monkeypatch.setattr("pmdecide._models.gaussian.gibbs._USUAL_DRAWS", 25)  # no chain has a part in it
    hits = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        noise = pd.DataFrame(rng.normal(size=(60, 12))).assign(kind=["a", "b"] * 30)
        fit = pmd.fit(with_gaps(noise, share, seed), "kind", pmd.Gaussian("shared"), draws=5)
        hits.append(np.mean(fit._fitted.leave_one_out().probabilities.argmax(axis=0) == np.arange(60) % 2))
    assert np.mean(hits) < 0.5 + 3 * np.std(hits, ddof=1) / np.sqrt(len(hits))
