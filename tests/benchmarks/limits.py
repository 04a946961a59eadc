"""Every stated limit, alone and with the others, in a process that is capped at 4 GB of address space.

    python tests/benchmarks/limits.py [words that a case's name must hold]

Each case runs in a process of its own, from the fit to the report. The exit status is 1 if any fails.
"""

import gc
import resource
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import pmdecide as pmd
from pmdecide._limits import MOST_DRAWN_PROBABILITIES

CAP = 4 * 10**9
N_DECIDED = 100

MODELS = {
    "auto": pmd.Auto(),
    "full": pmd.Gaussian("full"),
    "shared": pmd.Gaussian("shared"),
    "diagonal": pmd.Gaussian("diagonal"),
    "spherical": pmd.Gaussian("spherical"),
}


class Case(NamedTuple):
    model: str
    rows: int
    classes: int
    features: int
    levels: tuple[int, ...] = ()
    missing: float = 0.0
    with_draws: bool = False

    def __str__(self):
        return " ".join(f"{name}={value}" for name, value in self._asdict().items() if value).replace(
            ", ", ","
        )


CASES = [
    # Levels
    Case("auto", 30_000, 100, 2, (10_000,)),
    Case("auto", 30_000, 1000, 2, (10_000,)),
    # Features, and classes × features² for any model
    Case("auto", 40, 2, 5000),
    Case("diagonal", 2500, 40, 5000),
    Case("spherical", 3000, 1000, 1000),
    # Classes × features², for correlated features
    Case("full", 400, 100, 400),
    Case("full", 400, 100, 400, missing=0.02),
    Case("full", 400, 2, 2828),
    Case("shared", 3000, 1000, 126),
    # The same, where `Auto` narrows its search
    Case("auto", 1000, 10, 806),
    Case("auto", 1000, 100, 400),
    # Draws
    Case("full", 400, 2, 111, with_draws=True),
    Case("diagonal", 400, 10, 1250, with_draws=True),
]


def table(case):
    rng = np.random.default_rng(0)
    labels = np.arange(case.rows) % case.classes
    centres = rng.normal(size=(case.classes, case.features))
    numbers = centres[labels] + rng.normal(size=(case.rows, case.features))
    numbers[rng.random(numbers.shape) < case.missing] = np.nan
    columns = {"y": labels}
    for j, n_levels in enumerate(case.levels):
        columns[f"code{j}"] = pd.Categorical(rng.permutation(case.rows) % n_levels)
    return pd.concat([pd.DataFrame(numbers).add_prefix("x"), pd.DataFrame(columns)], axis=1)


def peak(kind):
    """The most memory so far, in GB: "VmHWM" is what was resident, and "VmPeak" the address space."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[kind].split()[0]) * 1024 / 1e9


def step(name, work):
    start = time.perf_counter()
    try:
        result = work()
    except Exception:
        traceback.print_exc(limit=-7, file=sys.stdout)
        failures.append(name)
        result = None
    print(f"{name} {time.perf_counter() - start:.0f} s {peak('VmHWM'):.1f} GB", end="; ", flush=True)
    return result


failures = []


def run(case, folder):
    data = table(case)
    new = data[:N_DECIDED]
    model = MODELS[case.model]
    fit = step("fit", lambda: pmd.fit(data, "y", model, random_seed=0, progressbar=False))
    if fit is None:
        return
    if case.with_draws:
        most_rows = MOST_DRAWN_PROBABILITIES // (4000 * case.classes)
        step("idata", lambda: fit.idata)
        fit = pmd.fit(data[["y", "x0"]], "y", model, progressbar=False)
        gc.collect()
        step("probability_draws", lambda: fit.probability_draws(data.sample(most_rows, replace=True)))
        return
    step("predict", lambda: fit.predict_proba(new))
    decisions = step("decide", lambda: fit.decide(new))
    step("table", lambda: decisions.table)
    step("expect", lambda: repr(decisions.evaluate()))
    step("evaluate", lambda: repr(decisions.evaluate(new["y"])))
    step("check", fit.check)
    step("save", lambda: fit.save(folder / "fit.nc"))
    step("report", lambda: decisions.report(folder / "report.html"))
    fit = decisions = None
    gc.collect()
    step("load", lambda: pmd.load(folder / "fit.nc").predict_proba(new))
    print(f"address space {peak('VmPeak'):.1f} GB")


def main(words):
    if words[:1] == ["--case"]:
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
        warnings.simplefilter("ignore", pmd.DataWarning)
        with tempfile.TemporaryDirectory() as folder:
            run(eval(words[1]), Path(folder))
        return bool(failures)
    statuses = []
    for case in CASES:
        if all(word in str(case).split() for word in words):
            print(case, flush=True)
            statuses.append(subprocess.run([sys.executable, __file__, "--case", repr(case)]).returncode)
    return any(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
