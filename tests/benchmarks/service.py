"""A rule in service, on public tables: novelty, false alarms and faults found, and what it all costs in time.

python tests/benchmarks/service.py [novelty | drift | times]
"""

import sys
import warnings
from collections import defaultdict
from itertools import chain

import numpy as np
import pandas as pd
from quality import SUITES, load
from timing import gaussian_table, named, readable, seconds

import pmdecide as pmd
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.drift import batch_test

BATCH_ROWS = 500


def tables():
    for entry in chain(*SUITES.values()):
        name, X, y = load(entry, numbers_only=False)
        if len(X) >= 100:
            yield name, X.reset_index(drop=True), y


def quick_fit(X, y):
    """Novelty and drift are the same whichever model decides."""
    return pmd.fit(X, y, pmd.Gaussian("diagonal"), draws=20, progressbar=False)


def halves(X, y, rng, repeats):
    for _ in range(repeats):
        is_new = rng.permutation(len(X)) % 2 == 0
        yield quick_fit(X[~is_new], y[~is_new]), X[is_new], y[is_new]


def novelty():
    rng = np.random.default_rng(0)
    shares = {}
    for name, X, y in tables():
        values = pd.concat(fit.novelty(new) for fit, new, _ in halves(X, y, rng, 10))
        shares[name] = {"under 0.05": (values < 0.05).mean(), "far": (values < 1e-4).mean()}
    print(pd.DataFrame(shares).T.describe().round(4))
    _, X, y = load("dslabs/olive area region", numbers_only=True)
    unseen = pd.concat(quick_fit(X[y != k], y[y != k]).novelty(X[y == k]) for k in np.unique(y))
    print(f"Oils from an unseen area under 0.05: {(unseen < 0.05).sum()} of {len(unseen)}")


def faults(batch, rng):
    """Each fault's name, the batch that has it, and a column that should be named."""
    numeric = [name for name in batch.select_dtypes("number") if batch[name].nunique() > 10]
    text = [name for name in batch.select_dtypes(exclude="number") if batch[name].nunique() > 1]
    if numeric:
        name = rng.choice(numeric)
        yield "other units", batch.assign(**{name: batch[name] * 1000}), name
        yield "blank", batch.assign(**{name: np.nan}), name
        yield "half a standard deviation", batch.assign(**{name: batch[name] + batch[name].std() / 2}), name
    if len(numeric) > 1:
        first, second = rng.choice(numeric, 2, replace=False)
        yield "swapped", batch.assign(**{first: batch[second], second: batch[first]}), first
    if text:
        name = rng.choice(text)
        yield "stuck at its commonest level", batch.assign(**{name: batch[name].mode()[0]}), name


def drift():
    rng = np.random.default_rng(0)
    results = defaultdict(list)
    for _, X, y in tables():
        for fit, new, truth in halves(X, y, rng, 10):
            results["false alarm"].append(not fit.drift(new).ok)
            chances = rng.dirichlet(np.ones(y.max() + 1))[truth]
            other_mix = new[rng.random(len(new)) < chances / chances.max()]
            if len(other_mix) >= 20:
                results["false alarm, another mix"].append(not fit.drift(other_mix).ok)
            if len(new) >= BATCH_ROWS:
                batch = new[fit.features].sample(BATCH_ROWS, random_state=rng)
                for fault, broken, column in faults(batch, rng):
                    results[fault].append(column in fit.drift(broken).changed)
    for name, found in results.items():
        print(f"{name}: {sum(found)} of {len(found)}")


def times():
    for entry in (
        "sklearn/breast_cancer target",
        "modeldata/credit_data Status",
        "DAAG/spam7 yesno",
        "MASS/fgl type",
        "palmerpenguins/penguins species",
    ):
        name, X, y = load(entry, numbers_only=False)
        fit = pmd.fit(X, y, random_seed=0, progressbar=False)
        policy, row = fit.decide(X).policy(), X.dropna().iloc[0].to_dict()
        duration = seconds(lambda: policy.decide(row).actions, 200)
        print(f"One row of {name}, {len(fit.members)} members: {readable(duration)}")
    X, y = gaussian_table(1_005_000, 20, 3)
    for model in (pmd.Auto(), pmd.Gaussian("shared")):
        fit = pmd.fit(named(X[:5000]), y[:5000], model, random_seed=0, progressbar=False)
        for n in (10_000, 100_000, 1_000_000):
            new = named(X[5000 : 5000 + n])
            read = ModelPredictions.read(fit._fitted, new)
            test, whole = seconds(lambda: batch_test(read)), seconds(lambda: fit.decide(new))
            print(
                f"{model}, {n:,} rows: the test for drift {readable(test)}, all of decide {readable(whole)}"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", pmd.DataWarning)
    for function in (novelty, drift, times):
        if sys.argv[1:] in ([], [function.__name__]):
            function()
