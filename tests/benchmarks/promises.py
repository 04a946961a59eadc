"""How often the interval of `evaluate()`, given no truth, holds the cost that a batch then realises.

    python tests/benchmarks/promises.py [folder]

It takes the public tables of quality.py, and any `*.csv.gz` in the folder that has its labels in a column
"class". Each table gives training sets of two sizes, twice over, and each of those four random losses and
batches of two sizes.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from quality import SUITES, load

import pmdecide as pmd


def tables(folders):
    for suite in ("numeric", "mixed"):
        for entry in SUITES[suite]:
            yield load(entry, suite == "numeric")
    for path in sorted(path for folder in folders for path in Path(folder).glob("*.csv.gz")):
        table = pd.read_csv(path)
        yield path.name.split(".")[0], table.drop(columns="class"), table["class"].factorize()[0]


def outcomes(name, X, y, rng):
    n_classes = y.max() + 1
    sizes = {"small": min(max(100, 10 * n_classes), len(y) // 2), "large": min(int(0.7 * len(y)), 2000)}
    for size, n in [*sizes.items()] * 2:
        train, others = np.split(rng.permutation(len(y)), [n])
        labels = pd.Categorical(y[train], range(n_classes))
        fit = pmd.fit(X.iloc[train], labels, draws=100, random_seed=0, progressbar=False)
        for most_rows in (100, 1000) * 2:
            batch = rng.permutation(others)[:most_rows]
            costs = 20 ** rng.random((n_classes, n_classes)) * (1 - np.eye(n_classes))
            decisions = fit.decide(
                X.iloc[batch], pmd.Loss({a: dict(enumerate(row)) for a, row in enumerate(costs)})
            )
            promised = decisions.evaluate().policies.iloc[0]
            realised = costs[decisions.actions.to_numpy(int), y[batch]].mean()
            yield {
                "table": name,
                "training": size,
                "batch": f"up to {most_rows:,}",
                "held": promised["batch_low"] <= realised <= promised["batch_high"],
                "dearer": realised > promised["batch_high"],
                "cheaper": realised < promised["batch_low"],
            }


if __name__ == "__main__":
    warnings.simplefilter("ignore", pmd.DataWarning)
    rng = np.random.default_rng(0)
    results = pd.DataFrame([row for table in tables(sys.argv[1:]) for row in outcomes(*table, rng)])
    shares = ["held", "dearer", "cheaper"]
    print(results.groupby("table")[shares].mean().round(2).to_string())
    print(results.groupby(["training", "batch"])[shares].mean().round(2).to_string())
