"""What the tests of PyMC models share."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
from helpers import fish, with_gaps, with_model
from pytensor.compile.mode import Mode

from pmdecide._models.gaussian.conjugate import ConjugateModel

# Every rewrite that a compiled model gets, but no compiler.
REWRITTEN = Mode("py", "fast_run").excluding("fusion")
AS_WRITTEN = Mode("py", "fast_compile")  # few rewrites either, for graphs that run a few times
UNCOMPILED = {"compile_kwargs": {"mode": REWRITTEN}}


def awkward(seed=0, gaps=0.15, **options):
    """Three features for three classes, in wild units, with missing cells and a text column."""
    train = fish(seed, **options)
    train["x0"], train["x1"] = train["x0"] * 1e-7, train["x1"] * 1e6 + 1e9
    lake = np.random.default_rng(seed).choice(["north", "south", "east"], len(train))
    return with_gaps(train.assign(lake=pd.Categorical(lake)), gaps, seed)


def relearned(fit, **changes):
    """A fit whose spec no named model gives, as members of `Auto` have."""
    fitted = fit._fitted
    model = fitted.model
    rows = fitted.dataset, fitted.summary, fitted.sampling
    changed = ConjugateModel.fit(replace(model.spec, **changes), *rows, model.prevalence, model.calibration)
    return with_model(fit, replace(changed, levels=model.levels))


def discrepancies(one, other, names=None):
    """Differences between two posteriors' means and standard deviations, in Monte Carlo errors."""
    found = []
    for name in names or other.posterior.data_vars:
        draws = [tree.posterior[name] for tree in (one, other)]
        draws = [(own - draws[1].mean(("chain", "draw"))) / draws[1].std(("chain", "draw")) for own in draws]
        for method, summary in (("mean", "mean"), ("sd", "std")):
            a, b = (getattr(own, summary)(("chain", "draw")) for own in draws)
            error = np.hypot(*(az.mcse(own, method=method) for own in draws))
            found.append(np.ravel((a - b) / error))
    return np.abs(np.concatenate(found))
