"""Priors written with PyMC's distributions, as variables that NUTS can move through quickly."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform

from pmdecide._data.by_feature import read_positive
from pmdecide._data.coordinates import sd_dims
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._math.likelihood import Terms
from pmdecide._pymc.conjugate import (
    bartlett_draw,
    diagonal_sd,
    register_covariance,
    sd_transform,
    squeezed,
    stacked,
)
from pmdecide._pymc.entries import Entries, is_free_standing, is_random, value_of
from pmdecide._pymc.geometry import Whitened
from pmdecide._pymc.ops import Tensor, kernels, normals, random_variable

DEFAULT_ETA = 2.0
_WEAK = 0.25  # a prior's precision, as a share of the rows'


def _named(name: str, prior: Tensor, dims: tuple[str, ...], **options: Any) -> Tensor:
    if is_free_standing(prior):
        return pm.modelcontext(None).register_rv(prior, name, dims=dims or None, **options)
    return prior if prior.name == name else pm.Deterministic(name, prior, dims=dims or None)


def _own_transform(prior: Tensor) -> Any:
    return _default_transform(prior.owner.op, prior)


def _draws(prior: Tensor) -> Floats:
    return pm.draw(prior, 200, random_seed=0, mode="FAST_COMPILE")


def _positive(entries: Entries, name: str, dims: tuple[str, ...]) -> Tensor:
    prior = entries.read(name, dims)
    if (is_free_standing(prior) and _own_transform(prior) is None) or (_draws(prior) < 0).any():
        raise ValueError(
            f"The prior on {name!r} allows negative values. Use a positive one, such as `pm.HalfNormal.dist(...)`, "
            "`pm.LogNormal.dist(...)` or `pm.Gamma.dist(...)`."
        )
    return prior


def _is_any_positive_number(prior: Tensor) -> bool:
    return is_free_standing(prior) and isinstance(_own_transform(prior), LogTransform)


def written_prevalence(entries: Entries) -> Tensor:
    if isinstance(counts := entries.prior["prevalence"], Mapping | pd.Series):
        counts = read_positive("class_counts", counts, entries.classes)[:, 0]
        entries.prior = {**entries.prior, "prevalence": pm.Dirichlet.dist(counts)}
    prior = entries.read("prevalence", ("class",))
    draws = _draws(prior)
    if (draws < 0).any() or not np.allclose(draws.sum(axis=1), 1):
        raise ValueError(
            "The prior on 'prevalence' must give shares that sum to one, as `pm.Dirichlet.dist(...)` does."
        )
    return _named("prevalence", prior, ("class",))


def written_tails(entries: Entries) -> Tensor:
    return _named("nu", _positive(entries, "nu", ()), ())


def written_mean(entries: Entries, spread: Tensor, guide: Conjugate) -> Tensor:
    prior, dims = entries.read("mean", ("class", "feature")), ("class", "feature")
    if not is_free_standing(prior) or _own_transform(prior) is not None:
        return _named("mean", prior, dims)
    # The posterior of a mean is about as wide as its prior and the rows allow together.
    low, high = np.quantile(_draws(prior), [0.16, 0.84], axis=0)
    typical = guide.typical()
    unit = np.broadcast_to(typical.sd[0], guide.mean.shape) / np.sqrt(np.maximum(guide.strength, 1e-12))
    relative = (2 * unit / (high - low)) ** 2
    if typical.independent:
        shape = 1 / np.sqrt(1 + relative)
    elif relative.max() < _WEAK:
        # Where the rows alone hold a mean, it is as uncertain as the covariance of the same draw says.
        transform = Whitened(guide.mean, guide.strength**-0.5, lambda *inputs: inputs[-1])
        return _named("mean", _beside(prior, spread, guide.mean), dims, default_transform=transform)
    else:
        correlation = typical.covariance[0] / typical.sd[0, :, None] / typical.sd[0, :, :, None]
        shape = np.linalg.inv(np.linalg.inv(correlation) + relative[:, None] * np.eye(unit.shape[1]))
    return _named(
        "mean", prior, dims, default_transform=Whitened(guide.mean, unit, lambda *_: pt.as_tensor(shape))
    )


def _beside(prior: Tensor, other: Tensor, start: Floats) -> Tensor:
    """The distribution `prior`, with `other` among its inputs for a transform to see."""
    return random_variable(
        prior.owner.op._print_name[0],
        [prior, other],
        lambda rng, own, _: (normals(rng, ())[0], own.copy()),
        lambda value, own, _: pm.logp(own, value),
        start,
        prior.owner.op.ndim_supp,
    )


def written_spread(entries: Entries, guide: Conjugate, structure: CovarianceType, usual_sd: Floats) -> Tensor:
    """Add `sd` and any `covariance`, and give the stacked spread. `usual_sd` `(d,)` centres a default prior."""
    dims, d = sd_dims(structure), guide.mean.shape[1]
    if "sd" not in entries.prior:
        entries.prior = {**entries.prior, "sd": pm.LogNormal.dist(np.log(usual_sd), 1.0)}
    sd = _positive(entries, "sd", dims)
    if isinstance(guide, NormalGamma):
        options = {"default_transform": sd_transform(guide, structure)} if _is_any_positive_number(sd) else {}
        return stacked(_named("sd", sd, dims, **options), structure, d)
    eta = _eta(entries, d)
    if _is_any_positive_number(sd):
        covariance = register_covariance("covariance", _lkj(sd, eta, guide, structure), guide, structure)
        pm.Deterministic("sd", diagonal_sd(covariance), dims=dims)
        return stacked(covariance, structure, d)
    # Other priors keep their own coordinates. The correlations are then those of a second covariance,
    # whose standard deviations never meet the data.
    sd, near = _named("sd", sd, dims), squeezed(guide.typical().sd[0], structure)
    unused = pm.LogNormal.dist(np.log(near), squeezed(2 * guide.dof, structure) ** -0.5)
    unscaled = register_covariance(
        "unscaled_covariance", _lkj(unused, eta, guide, structure), guide, structure
    )
    ratio = sd / diagonal_sd(unscaled)
    covariance = unscaled * ratio[..., None] * ratio[..., None, :]
    return stacked(pm.Deterministic("covariance", covariance, dims=(*dims, "feature_bis")), structure, d)


def _eta(entries: Entries, d: int) -> Tensor:
    entry = entries.prior.get("correlation", DEFAULT_ETA)
    if (
        isinstance(entry, pt.TensorVariable)
        and is_random(entry)
        and isinstance(entry.owner.op, pm.LKJCorr.rv_type)
    ):
        size, entry = (one.squeeze() for one in entry.owner.op.dist_params(entry.owner))
        if value_of(size) != d:
            raise ValueError(
                f"The LKJ prior is for {value_of(size)} features, but the model has {d}. Give `n={d}`."
            )
    elif not (isinstance(entry, Real) and float(entry) > 0):
        raise TypeError(
            f"The prior on 'correlation' must be `pm.LKJCorr.dist(n={d}, eta=...)`, or a positive eta; it is {entry!r}."
        )
    entries.prior = {**entries.prior, "eta": entry}
    entries.lines.append("correlation ~ LKJ(eta)")
    eta = _positive(entries, "eta", ())
    return _named("eta", eta, ()) if is_free_standing(eta) else eta


def _lkj(sd_prior: Tensor, eta: Tensor, guide: NormalWishart, structure: CovarianceType) -> Tensor:
    """Covariances whose standard deviations follow `sd_prior`, and whose correlations are LKJ(`eta`)."""
    n_groups, d, _ = guide.scale.shape
    start, each, steps = (
        squeezed(guide.typical().covariance[0], structure),
        np.arange(n_groups),
        np.arange(1, d),
    )
    nothing = np.zeros((n_groups, d))
    log_det, _ = Terms.of(nothing, np.full(n_groups, -1), each, np.full(n_groups, -2.0), np.zeros(n_groups))

    def draw(rng: Tensor, sd: Tensor, eta: Tensor) -> tuple[Tensor, Tensor]:
        rng, factor = bartlett_draw(rng, 2 * eta + d - 1 - np.arange(d), start.shape)
        factor = factor * (sd / pt.sqrt((factor**2).sum(axis=-1)))[..., None]
        return rng, factor @ factor.mT

    def log_density(covariance: Tensor, sd_prior: Tensor, eta: Tensor) -> Tensor:
        sd = diagonal_sd(covariance)
        volume = (
            steps / 2 * np.log(np.pi) + pt.gammaln(eta + (d - 1 - steps) / 2) - pt.gammaln(eta + (d - 1) / 2)
        )
        lkj = (eta - 1) * kernels(log_det, nothing, stacked(covariance, structure, d))[
            0
        ] - n_groups * volume.sum()
        # The powers of sd turn det Σ into the correlations' determinant, and are the Jacobian from Σ.
        return lkj + (pm.logp(sd_prior, sd) - (2 * eta - 2 + d) * pt.log(sd) - np.log(2)).sum()

    return random_variable("LKJCovariance", [sd_prior, eta], draw, log_density, start, start.ndim)
