"""A fit's parameters replaced by their estimates, and taken as known."""

from dataclasses import replace

import numpy as np

from pmdecide._math.arrays import Floats
from pmdecide._math.moments import Moments
from pmdecide._math.parameters import Parameters
from pmdecide._messages import quoted
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member
from pmdecide._models.posteriors import PointPosterior
from pmdecide._models.priors import PooledPrior
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling


def plug_in(fitted: FittedModel) -> FittedModel:
    assert fitted.census is not None
    counts = fitted.census.class_counts
    return replace(
        fitted,
        members=tuple(_point(member, fitted) for member in fitted.members),
        prevalence=Proportions(np.maximum(counts / counts.sum(), 1e-300)),
        sampling=Sampling(progressbar=fitted.sampling.progressbar),
    )


def _point(member: Member, fitted: FittedModel) -> Member:
    """Maximum likelihood for a Gaussian; the posterior's centre for pooled members and heavy tails."""
    parameters = member.posterior.typical()
    if isinstance(member.recipe.prior, PooledPrior) or member.statistics is None:
        levels = [proportions.mean for proportions in member.levels]
    else:
        assert fitted.census is not None
        levels = [_frequencies(fitted.census.level_counts[column]) for column in member.design.factors]
        if member.design.size and parameters.tails is None:
            parameters = _maximum_likelihood(member, member.statistics.completed, fitted)
    recipe = replace(member.recipe, temper_sd=0.0)
    return Member(recipe, PointPosterior(parameters), tuple(map(Proportions, levels)))


def _frequencies(counts: Floats) -> Floats:
    counts = np.where(counts.any(axis=1, keepdims=True), counts, 1.0)
    return counts / counts.sum(axis=1, keepdims=True)


def _maximum_likelihood(member: Member, moments: Moments, fitted: FittedModel) -> Parameters:
    structure, (n_classes, d) = member.recipe.structure, moments.mean.shape
    # A declared class with no rows has prevalence zero, so any parameters will do for it.
    empty = ~moments.count.any(axis=1)
    mean = np.where(empty[:, None], moments.mean[~empty].mean(axis=0), moments.mean)
    count = moments.count if moments.scatter.ndim == 2 else moments.count[:, :, None]
    pooled = moments.scatter.sum(axis=0, keepdims=True) / np.maximum(count.sum(axis=0, keepdims=True), 1e-300)
    if structure == "spherical":
        spread = np.full((1, d), moments.scatter.sum() / count.sum())
    elif structure == "shared":
        spread = pooled
    else:
        spread = moments.scatter / np.maximum(count, 1e-300)
        spread[empty] = pooled
    for k, own in enumerate(spread):
        variances = own if own.ndim == 1 else np.diagonal(own)
        flat = variances <= (64 * np.finfo(float).eps * mean[k]) ** 2
        if flat.any():
            cause = f"{quoted(member.design.names[flat.argmax()])} is constant"
        elif own.ndim == 2 and np.linalg.eigvalsh(own / np.sqrt(np.outer(variances, variances)))[0] < 1e-12:
            cause = f"its {d} features are collinear or outnumber its rows"
        else:
            continue
        where = f"class {quoted(fitted.classes[k])}" if len(spread) == n_classes else "every class"
        raise ValueError(
            f"There is no maximum-likelihood classifier: within {where}, {cause}. Use the fit itself, "
            "which has no such trouble, or a simpler covariance."
        )
    return Parameters(mean[None], (np.linalg.cholesky(spread) if spread.ndim == 3 else np.sqrt(spread))[None])
