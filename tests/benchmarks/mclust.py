"""`Mixture` beside R's MclustDA (Fraley and Raftery, 2002), each with its defaults, on public tables.

    python tests/benchmarks/mclust.py [folder]

It needs `Rscript` with the package mclust (Debian's r-cran-mclust). It takes the numeric tables of quality.py,
and any `*.csv.gz` in the folder that has its labels in a column "class", if they have at most 20 columns, all
numeric. 70% of a table, but at most 2,000 rows, are for training, and up to 3,000 others for the test.
Seconds are those of the processor, for fitting alone.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from promises import tables
from sklearn.model_selection import train_test_split

import pmdecide as pmd

MOST_COLUMNS = 20  # MclustDA takes many minutes on wider tables
MCLUST = """
suppressMessages(library(mclust))
set.seed(0)
train <- read.csv("train.csv")
seconds <- system.time(model <- MclustDA(train[-1], train[[1]], verbose = FALSE))[["user.self"]]
z <- predict(model, read.csv("test.csv"))$z
write.csv(z[, order(as.integer(colnames(z)))], "probabilities.csv", row.names = FALSE)
cat(seconds)
"""


def mclust(X, y, new):
    """The probabilities and the seconds; NaN where MclustDA can fit no model."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        pd.DataFrame(X).set_axis(y).to_csv(folder / "train.csv")
        pd.DataFrame(new).to_csv(folder / "test.csv", index=False)
        result = subprocess.run(["Rscript", "-e", MCLUST], cwd=folder, capture_output=True, text=True)
        if result.returncode:
            print(result.stderr, file=sys.stderr)
            return np.full((len(new), y.max() + 1), np.nan), np.nan
        return pd.read_csv(folder / "probabilities.csv").to_numpy(), float(result.stdout)


def ours(model):
    def method(X, y, new):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            fit = pmd.fit(X, y, model, random_seed=0, progressbar=False)
            seconds = time.process_time() - start
            return fit.predict_proba(new).to_numpy(), seconds

    return method


METHODS = {
    "MclustDA": mclust,
    "Mixture": ours(pmd.Mixture()),
    "calibrated": ours(pmd.Mixture(calibrate=True)),
    "Gaussian": ours(pmd.Gaussian()),
}


def splits(folders):
    for name, X, y in tables(folders):
        is_numeric = X.shape[1] == X.select_dtypes("number").shape[1] and X.notna().all(axis=None)
        if is_numeric and X.shape[1] <= MOST_COLUMNS:
            n_rows = min(int(0.7 * len(y)), 2000)
            train, test = train_test_split(np.arange(len(y)), train_size=n_rows, stratify=y, random_state=0)
            x = X.loc[:, X.nunique() > 1].to_numpy(float)
            yield name, x[train], y[train], x[test[:3000]], y[test[:3000]]


def results(folders, methods=METHODS):
    rows = {}
    for name, X, y, new, truth in splits(folders):
        rows[name] = {}
        for method, run in methods.items():
            p, seconds = run(X, y, new)
            rows[name]["log loss", method] = -np.log(p[np.arange(len(truth)), truth].clip(1e-15)).mean()
            rows[name]["seconds", method] = seconds
    return pd.DataFrame(rows).T.sort_index(axis=1, level=0, sort_remaining=False)


def report(table):
    print(table.round(3).to_string(), end="\n\n")
    both = table.dropna()
    logs = np.log(both["log loss"] + 0.01)
    ratios = logs.sub(logs["MclustDA"], axis=0)
    summary = {
        "log loss over MclustDA's": np.exp(ratios.mean()),
        f"wins of {len(both)}": (ratios < 0).sum(),
        "seconds in all": both["seconds"].sum(),
    }
    print(pd.DataFrame(summary).round(2).to_string())


if __name__ == "__main__":
    report(results(sys.argv[1:]))
