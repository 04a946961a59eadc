"""Priors written with PyMC's distributions, as variables that NUTS can move through quickly."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
import pymc as pm
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform, Transform
from pytensor.tensor import TensorVariable

from pmdecide._data.by_feature import read_positive
from pmdecide._data.coordinates import sd_dims
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.conjugate import Conjugate, NormalGamma, NormalWishart
from pmdecide._pymc.entries import Entries, add_part
from pmdecide._pymc.expressions import UNCOMPILED, Tensor, is_free_standing, is_random, value_of
from pmdecide._pymc.geometry import Whitened
from pmdecide._pymc.lkj import lkj_covariance
from pmdecide._pymc.random_variables import Rng, draw_normal, random_variable
from pmdecide._pymc.spread import (
    COVARIANCE_DIMS,
    SD_DIMS,
    add_by_class,
    add_covariance,
    add_covariance_and_sd,
    drop_shared_axes,
    restore_shared_axes,
    sd_transform,
    standard_deviations,
)

_DEFAULT_ETA = 2.0  # leans a little towards weak correlations
_DEFAULT_LOG_SD_WIDTH = 1.0  # a class's sd is then within a factor of seven of the pooled one, 19 times in 20

_N_PRIOR_DRAWS = 200  # enough to see a prior's sign and rough width
_ONE_SD_QUANTILES = (0.16, 0.84)  # a normal's mean ± sd; unlike an sd, they exist however heavy the tails
_WEAK_PRECISION = 0.25  # of the rows'; a weaker prior narrows a mean's posterior by a tenth at most
_LEAST_STRENGTH = 1e-12  # keeps the standard error finite for a mean that no row informs


def written_prevalence(entries: Entries) -> Tensor:
    """Add `prevalence` `(K,)`. Numbers by class are the counts of a Dirichlet."""
    entry = entries.prior["prevalence"]
    if isinstance(entry, Mapping | pd.Series):
        counts = read_positive("class_counts", entry, entries.classes)[:, 0]
        entry = pm.Dirichlet.dist(counts)
    prior = entries.read(entry, "prevalence", ("class",))
    draws = _prior_draws(prior)
    if (draws < 0).any() or not np.allclose(draws.sum(axis=1), 1):
        raise ValueError(
            "The prior on 'prevalence' must give shares that sum to one, as `pm.Dirichlet.dist(...)` does."
        )
    return _add("prevalence", prior, ("class",))


def written_nu(entries: Entries) -> Tensor:
    """Add `nu`, the Student-t's degrees of freedom."""
    prior = _read_positive(entries, entries.prior["nu"], "nu", dims=())
    return _add("nu", prior, dims=())


def written_mean(entries: Entries, spread: Tensor, approximation: Conjugate) -> Tensor:
    """Add `mean` `(K, d)`. If its prior is a distribution over all real numbers, it is whitened."""
    dims = ("class", "feature")
    prior = entries.read(entries.prior["mean"], "mean", dims)
    if not is_free_standing(prior) or _pymc_transform(prior) is not None:
        return _add("mean", prior, dims)

    # The posterior of a mean is about as wide as its prior and the rows allow together.
    typical = approximation.typical()
    typical_sd = np.broadcast_to(typical.sd[0], approximation.mean.shape)
    standard_error = typical_sd / np.sqrt(np.maximum(approximation.strength, _LEAST_STRENGTH))
    relative_precision = (standard_error / _robust_sd(prior)) ** 2

    if typical.independent:
        posterior_sd = 1 / np.sqrt(1 + relative_precision)
        transform = Whitened(approximation.mean, standard_error, fixed_spread=posterior_sd)
    elif relative_precision.max() < _WEAK_PRECISION:
        # Where the rows alone hold a mean, it is as uncertain as the covariance of the same draw says.
        prior = _with_last_input(prior, spread, start=approximation.mean)
        transform = Whitened(approximation.mean, approximation.strength**-0.5)
    else:
        sd = typical.sd[0]
        correlation = typical.covariance[0] / sd[:, None, :] / sd[:, :, None]
        prior_precision = relative_precision[:, None, :] * np.eye(sd.shape[1])
        posterior_covariance = np.linalg.inv(np.linalg.inv(correlation) + prior_precision)
        transform = Whitened(approximation.mean, standard_error, fixed_spread=posterior_covariance)
    return _add("mean", prior, dims, transform)


def written_spread(
    entries: Entries, approximation: Conjugate, covariance_type: CovarianceType, pooled_sd: Floats
) -> Tensor:
    """Add `sd`, and `covariance` if features are correlated. Returns the spread.

    `pooled_sd` `(d,)` is the median of the default prior on `sd`.
    """
    dims = sd_dims(covariance_type)
    n_features = approximation.mean.shape[1]
    if "sd" in entries.prior:
        entry = entries.prior["sd"]
    else:
        entry = pm.LogNormal.dist(np.log(pooled_sd), _DEFAULT_LOG_SD_WIDTH)
    sd_prior = _read_positive(entries, entry, "sd", dims)

    if isinstance(approximation, NormalGamma):
        transform = sd_transform(approximation, covariance_type) if _allows_all_positive(sd_prior) else None
        sd = _add("sd", sd_prior, dims, transform)
        return restore_shared_axes(sd, covariance_type, n_features)

    eta = _written_eta(entries, n_features)
    if _allows_all_positive(sd_prior):
        prior = lkj_covariance(sd_prior, eta, approximation, covariance_type)
        covariance = add_covariance_and_sd(prior, approximation, covariance_type)
    else:
        sd = _add_shared_sd(sd_prior) if covariance_type == "shared" else _add("sd", sd_prior, dims)
        covariance = _add_covariance_given_sd(sd, eta, approximation, covariance_type)
    return restore_shared_axes(covariance, covariance_type, n_features)


def _add_covariance_given_sd(
    sd: Tensor, eta: Tensor, approximation: NormalWishart, covariance_type: CovarianceType
) -> Tensor:
    """Add `covariance`, where `sd` keeps coordinates of its own because it is bounded, fixed or derived.

    The correlations are those of an auxiliary covariance, whose standard deviations never meet the data.
    Their prior is as narrow as the approximation, so that its coordinates suit that covariance too.
    """
    typical_sd = drop_shared_axes(approximation.typical().sd[0], covariance_type)
    log_sd_width = drop_shared_axes(2 * approximation.dof, covariance_type) ** -0.5
    auxiliary_sd_prior = pm.LogNormal.dist(np.log(typical_sd), log_sd_width)
    auxiliary_prior = lkj_covariance(auxiliary_sd_prior, eta, approximation, covariance_type)
    auxiliary = add_covariance("unscaled_covariance", auxiliary_prior, approximation, covariance_type)

    ratio = sd / standard_deviations(auxiliary)
    covariance = auxiliary * ratio[..., None] * ratio[..., None, :]
    add_by_class("covariance", covariance, COVARIANCE_DIMS)
    return covariance


def _add_shared_sd(prior: Tensor) -> Tensor:
    """Add `sd`, which repeats the result `(d,)` for each class."""
    if prior.name == "sd":  # the user's function has added it
        return prior
    sd = add_part(prior, "shared_sd", ("feature",)) if is_free_standing(prior) else prior
    add_by_class("sd", sd, SD_DIMS)
    return sd


def _written_eta(entries: Entries, n_features: int) -> Tensor:
    """The LKJ prior's parameter. It becomes the variable `eta` if it has a distribution of its own."""
    entry = _eta_of(entries.prior.get("correlation", _DEFAULT_ETA), n_features)
    entries.lines.append("correlation ~ LKJ(eta)")
    eta = _read_positive(entries, entry, "eta", dims=())
    return _add("eta", eta, dims=()) if is_free_standing(eta) else eta


def _eta_of(entry: object, n_features: int) -> Tensor | Real:
    """From the prior on "correlation", which is an LKJ distribution or its eta."""
    if isinstance(entry, Real) and float(entry) > 0:
        return entry
    if not (
        isinstance(entry, TensorVariable)
        and is_random(entry)
        and isinstance(entry.owner.op, pm.LKJCorr.rv_type)
    ):
        raise TypeError(
            f"The prior on 'correlation' must be `pm.LKJCorr.dist(n={n_features}, eta=...)`, or a positive "
            f"eta; it is {entry!r}."
        )
    n, eta = entry.owner.op.dist_params(entry.owner)
    size = value_of(n.squeeze())
    if size != n_features:
        raise ValueError(
            f"The LKJ prior is for {size} features, but the model has {n_features}. Give `n={n_features}`."
        )
    return eta.squeeze()


def _add(name: str, prior: Tensor, dims: tuple[str, ...], transform: Transform | None = None) -> Tensor:
    """The model's variable `name`: free if `prior` is a distribution, and deterministic if an expression.

    Without a `transform`, PyMC chooses one.
    """
    if is_free_standing(prior):
        options = {} if transform is None else {"default_transform": transform}
        return pm.modelcontext(None).register_rv(prior, name, dims=dims or None, **options)
    if prior.name == name:  # the user's function has added it
        return prior
    return pm.Deterministic(name, prior, dims=dims or None)


def _read_positive(entries: Entries, entry: object, name: str, dims: tuple[str, ...]) -> Tensor:
    """As `Entries.read`, but a prior that allows negative values is refused."""
    prior = entries.read(entry, name, dims)
    is_unbounded = is_free_standing(prior) and _pymc_transform(prior) is None
    if is_unbounded or (_prior_draws(prior) < 0).any():
        raise ValueError(
            f"The prior on {name!r} allows negative values. Use a positive one, such as `pm.HalfNormal.dist(...)`, "
            "`pm.LogNormal.dist(...)` or `pm.Gamma.dist(...)`."
        )
    return prior


def _pymc_transform(distribution: Tensor) -> Transform | None:
    """The transform that PyMC would choose, which tells the distribution's support: None if it is unbounded."""
    return _default_transform(distribution.owner.op, distribution)


def _allows_all_positive(prior: Tensor) -> bool:
    """Whether it is a free-standing distribution whose support is all the positive numbers."""
    return is_free_standing(prior) and isinstance(_pymc_transform(prior), LogTransform)


def _prior_draws(prior: Tensor) -> Floats:
    return pm.draw(prior, _N_PRIOR_DRAWS, random_seed=0, mode=UNCOMPILED)


def _robust_sd(prior: Tensor) -> Floats:
    """The standard deviation of a normal that has the prior's central quantiles."""
    low, high = np.quantile(_prior_draws(prior), _ONE_SD_QUANTILES, axis=0)
    return (high - low) / 2


def _with_last_input(prior: Tensor, spread: Tensor, start: Floats) -> Tensor:
    """The same distribution as `prior`, with `spread` as a last input that only its transform looks at."""

    def draw(rng: Rng, prior: Tensor, spread: Tensor) -> tuple[Rng, Tensor]:
        next_rng, _ = draw_normal(rng, ())  # `prior` has its own generator, but PyMC expects this one to move
        return next_rng, prior.copy()

    def log_density(value: Tensor, prior: Tensor, spread: Tensor) -> Tensor:
        return pm.logp(prior, value)

    op = prior.owner.op
    return random_variable(op._print_name[0], [prior, spread], draw, log_density, start, op.ndim_supp)
