"""What unlabelled rows are worth: on Gaussian data, in intervals, and on public tables.

python tests/benchmarks/unlabelled.py [gaussian] [coverage] [public]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from quality import SUITES, load
from scipy import stats
from scipy.special import softmax

import pmdecide as pmd

STRUCTURES = ["spherical", "shared", "diagonal", "full"]
SHAPES = [(2, 2), (2, 10), (3, 5), (5, 8), (3, 20)]  # classes and features
SEPARATION = 3.0  # between typical means, in standard deviations


class Classes:
    """Gaussian classes with random means and covariances."""

    def __init__(self, structure, n_classes, d, rng):
        self.rng = rng
        roots = np.tile(np.eye(d), (n_classes, 1, 1))
        if structure in ("diagonal", "full"):
            roots *= np.exp(rng.normal(0, 0.25, (n_classes, 1, d)))
        if structure == "full":
            roots += rng.normal(0, 0.3 / np.sqrt(d), roots.shape)
        mixing = np.eye(d)
        if structure in ("shared", "full"):
            mixing += rng.normal(0, 0.6 / np.sqrt(d), (d, d))
        corners = np.linalg.qr(rng.normal(size=(d, d)))[0][:n_classes]
        self.means = SEPARATION / np.sqrt(2) * corners @ mixing
        self.roots = roots @ mixing

    def rows(self, labels):
        noise = self.rng.normal(size=(len(labels), 1, self.means.shape[1]))
        return self.means[labels] + (noise @ self.roots[labels])[:, 0]

    def probabilities(self, x):
        """Under equal prevalence."""
        pairs = zip(self.means, self.roots, strict=True)
        return softmax(
            [stats.multivariate_normal(mean, root.T @ root).logpdf(x) for mean, root in pairs], 0
        ).T


def problems(n_seeds, shapes):
    """6 labels a class, and 2,000 unlabelled rows in a random mix of classes."""
    for structure in STRUCTURES:
        for n_classes, d in shapes:
            for seed in range(n_seeds):
                rng = np.random.default_rng([seed, n_classes, d])
                classes = Classes(structure, n_classes, d, rng)
                labels = np.arange(n_classes).repeat(6)
                x = classes.rows(labels)
                pool = classes.rows(rng.choice(n_classes, 2000, p=rng.dirichlet(np.full(n_classes, 8))))
                key = {"structure": structure, "classes": n_classes, "features": d}
                yield key, classes, x, labels, pool


def gaussian(n_seeds=3):
    results = []
    for key, classes, x, labels, pool in problems(n_seeds, SHAPES):
        new = classes.rows(np.arange(5000) % key["classes"])
        truth = classes.probabilities(new)
        named = pmd.Gaussian(key["structure"])
        for name, model, rows in (("labels only", None, None), ("Auto", None, pool), ("named", named, pool)):
            start = time.process_time()
            fit = pmd.fit(x, labels, model, unlabelled=rows, progressbar=False)
            seconds = time.process_time() - start
            excess = (truth.max(axis=1) - truth[np.arange(len(new)), fit.predict(new)]).mean()
            results.append(key | {"fit": name, "excess": excess, "seconds": seconds})
    table = pd.DataFrame(results)
    for by in ("structure", ["classes", "features"]):
        print(table.pivot_table("excess", by, "fit", ["mean", "max"]).round(3).to_string())
    print(table.assign(within=table["excess"] < 0.02).groupby("fit")[["within", "excess", "seconds"]].mean())


def coverage(n_seeds=12):
    """How often 89% intervals hold the true probability of a class, and the true means."""
    results = []
    for key, classes, x, labels, pool in problems(n_seeds, [(2, 4)]):
        new = classes.rows(np.arange(200) % 2)
        truth = classes.probabilities(new)[:, 0]
        for name, model in (("Auto", None), ("named", pmd.Gaussian(key["structure"]))):
            fit = pmd.fit(x, labels, model, unlabelled=pool, draws=250, random_seed=0, progressbar=False)
            draws = fit.probability_draws(new, {0: 0.5, 1: 0.5}).sel({"class": 0})
            low, high = draws.quantile([0.055, 0.945], ["chain", "draw"]).to_numpy()
            least, most = fit.idata.posterior["mean"].quantile([0.055, 0.945], ["chain", "draw"]).to_numpy()
            held = {
                "probability": ((low <= truth) & (truth <= high)).mean(),
                "mean": ((least <= classes.means) & (classes.means <= most)).mean(),
            }
            results.append(key | {"fit": name} | held)
    print(
        pd.DataFrame(results).pivot_table(["probability", "mean"], "structure", "fit", margins=True).round(2)
    )


def log_losses(X, y, seed):
    """With 10 labels a class. Up to 2,000 of the other rows, and at most two thirds, are unlabelled."""
    order = np.random.default_rng(seed).permutation(len(y))
    rank = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
    is_labelled = rank < np.minimum(10, np.bincount(y) // 2)[y[order]]
    train, others = order[is_labelled], order[~is_labelled]
    pool, test = np.split(others, [min(2000, 2 * len(others) // 3)])
    for name, rows in (("labels only", None), ("with unlabelled", X.iloc[pool])):
        start = time.process_time()
        fit = pmd.fit(X.iloc[train], y[train], unlabelled=rows, progressbar=False)
        seconds = time.process_time() - start
        p = fit.predict_proba(X.iloc[test[:3000]]).to_numpy()
        yield {
            "fit": name,
            "log loss": -np.log(p[np.arange(len(p)), y[test[:3000]]]).mean(),
            "seconds": seconds,
        }


def public(n_seeds=2):
    results = []
    for suite, entries in SUITES.items():
        for name, X, y in (load(entry, suite == "numeric") for entry in entries):
            results += [one | {"table": name} for seed in range(n_seeds) for one in log_losses(X, y, seed)]
    means = pd.DataFrame(results).pivot_table(index="table", columns="fit")
    losses = means["log loss"]
    ratios = losses["with unlabelled"] / losses["labels only"]
    print(losses.assign(ratio=ratios).sort_values("ratio").round(3).to_string())
    print(f"Geometric mean of the ratios: {stats.gmean(ratios):.3f}\n{means['seconds'].mean().round(2)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", pmd.DataWarning)  # notices of outliers
    for part in sys.argv[1:] or ["gaussian", "coverage", "public"]:
        {"gaussian": gaussian, "coverage": coverage, "public": public}[part]()
