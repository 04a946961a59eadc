"""Data and independent reference computations that several test files share."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from pmdecide._models.ensemble.model import Ensemble, value_range
from pmdecide._models.proportions import Proportions

STRUCTURES = ["spherical", "shared", "diagonal", "full"]
SIZES = {"pike": 23, "bream": 9, "carp": 41}  # unsorted and unequal on purpose
COSTS = {
    "keep": {"pike": 9, "bream": 0.5, "carp": 2},
    "sell": {"pike": 0, "bream": 7, "carp": 3},
    "ask": {"pike": 2.2, "bream": 2.0, "carp": 2.4},
    "release": {"pike": 4, "bream": 5, "carp": 0},
}


def fish(seed=0, d=3, sizes=SIZES, separation=1.2):
    """Overlapping Gaussian classes with unlike covariances and units, in shuffled rows."""
    rng = np.random.default_rng(seed)
    parts = []
    for label, n in sizes.items():
        mixing = np.eye(d) + rng.normal(size=(d, d)) * 0.7 / np.sqrt(d)
        x = rng.normal(size=(n, d)) @ mixing + separation * rng.normal(size=d) / np.sqrt(d / 3)
        columns = [f"x{j}" for j in range(d)]
        parts.append(pd.DataFrame(x * (1 + np.arange(d) % 3) + 10, columns=columns).assign(kind=label))
    frame = pd.concat(parts).sample(frac=1, random_state=seed)
    return frame.set_axis([f"r{i}" for i in range(len(frame))])


def with_gaps(frame, share, seed=0, target="kind"):
    mask = np.random.default_rng(seed).random(frame.shape) < share
    mask[:, frame.columns == target] = False
    return frame.mask(mask)


def covariances(posterior):
    """`(S, K, d, d)` from the posterior of any structure."""
    flat = posterior.to_dataset().stack(sample=("chain", "draw"))
    mean = flat["mean"].transpose("sample", "class", "feature")
    if "covariance" in flat:
        covariance = flat["covariance"].broadcast_like(mean)
        return covariance.transpose("sample", "class", "feature", "feature_bis").values
    sd = flat["sd"].broadcast_like(mean).transpose(*mean.dims).values
    return sd[..., None] ** 2 * np.eye(sd.shape[-1])


def log_joint_by_scipy(fit, row, tails=None):
    """log prevalence + log density `(S, K)` of one row, over its observed cells, draw by draw."""
    posterior = fit.idata.posterior
    x = row[posterior["feature"].values].to_numpy(float)
    seen = ~np.isnan(x)
    means = posterior["mean"].values.reshape(-1, len(fit.classes), len(x))
    out = np.log(posterior["prevalence"].values.reshape(len(means), -1))
    for (s, k), _ in np.ndenumerate(out) if seen.any() else ():
        if k == 0 and s == 0:
            covariance = covariances(posterior)
        mean, cov = means[s, k, seen], covariance[s, k][np.ix_(seen, seen)]
        density = stats.multivariate_t(mean, cov, tails) if tails else stats.multivariate_normal(mean, cov)
        out[s, k] += density.logpdf(x[seen])
    return out


def with_model(classifier, model):
    """The same kind of classifier, around another model."""
    return type(classifier)(replace(classifier._fitted, model=model))


def averaged(fit, members, weights, concentration=50):
    """`fit`, with an ensemble of these members in place of its model."""
    weights = Proportions(np.array(weights), concentration * np.array(weights))
    ranges = value_range(fit._fitted.summary, members[0].numeric_columns)
    return with_model(fit, Ensemble.of(members, weights, ranges))
