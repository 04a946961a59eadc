"""Fitting a Gaussian or Student-t model by the No-U-Turn sampler (Hoffman and Gelman, 2014)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from pmdecide._data.coordinates import level_variable
from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._math.arrays import TINY
from pmdecide._math.calibration import calibrate
from pmdecide._math.parameters import Parameters
from pmdecide._messages import warn
from pmdecide._models.convergence import LEAST_DRAWS, NUTS_REMEDY, convergence_troubles
from pmdecide._models.gaussian.member_spec import MemberSpec
from pmdecide._models.gaussian.statistics import gather_statistics
from pmdecide._models.proportions import Proportions, level_proportions
from pmdecide._models.sampled.model import SampledModel, Trace, flat_draws
from pmdecide._models.sampled.pymc_model import build_for_nuts
from pmdecide._models.sampled.pymc_prior import PyMCPrior
from pmdecide._models.sampled.robust_prior import with_robust_prior
from pmdecide._models.sampling import Sampling
from pmdecide._pymc.geometry import ScaledLog, Whitened

# The posterior is whitened beforehand, so tuning is short. Small classes need the smaller steps.
_TUNE = 500
_TARGET_ACCEPT = 0.9


def fit_by_nuts(
    spec: MemberSpec,
    dataset: Dataset,
    summary: DataSummary,
    sampling: Sampling,
    prevalence: Proportions,
    written: PyMCPrior | None,
    heavy_tailed: bool,
    options: Mapping[str, object],
) -> SampledModel:
    """`prevalence` is its conjugate posterior, which a `written` prior replaces. `options` go to `pm.sample`."""
    if sampling.draws < LEAST_DRAWS:
        raise ValueError(f"NUTS needs `draws` of at least {LEAST_DRAWS}; a thousand is usual.")
    if not spec.design.size:
        raise ValueError("No numeric feature varies, so NUTS has nothing to add. Use `Gaussian()` as it is.")
    n_classes = len(dataset.classes)
    sampling.refuse_too_many(spec.n_parameters(n_classes), spec.design.size, n_classes)
    if heavy_tailed:
        spec = with_robust_prior(spec, dataset)
    statistics, _ = gather_statistics(spec, dataset, sampling.progress_label("Fitting"))
    statistics = statistics.concealing(spec.design.lacked_by_few(summary))
    levels = level_proportions(summary, spec.design.factors)
    priors = {} if written is None else written.original()
    model, prior_lines = build_for_nuts(spec, statistics, prevalence, levels, dataset, priors, heavy_tailed)
    trace = read_trace(_sample(model, sampling, options), model)

    shares = flat_draws(trace.posterior["prevalence"]).T
    is_exactly_conjugate = not (priors or heavy_tailed or statistics.hides_something)
    return SampledModel(
        classes=dataset.classes,
        design=spec.design,
        prevalence=Proportions.drawn(shares) if "prevalence" in priors else replace(prevalence, draws=shares),
        levels=_with_draws(levels, spec, trace.posterior),
        covariance_type=spec.covariance_type,
        prior=spec.prior,
        statistics=statistics,
        parameters=_parameters(trace.posterior, spec),
        trace=trace,
        prior_lines=tuple(prior_lines),
        written=written,
        closed_form=statistics.posterior(spec) if is_exactly_conjugate else None,
    )


def _sample(model: pm.Model, sampling: Sampling, options: Mapping[str, object]) -> xr.DataTree:
    # A wide prior's own starting point may be thousands of posterior standard deviations away.
    starts = {
        variable.name: transform.centre
        for variable, transform in model.rvs_to_transforms.items()
        if isinstance(transform, Whitened | ScaledLog)
    }
    defaults: dict[str, object] = {
        "tune": _TUNE,
        "initvals": starts,
        "compute_convergence_checks": False,
        "quiet": not sampling.progressbar,
    }
    nuts_options = options.get("nuts")
    if not (isinstance(nuts_options, Mapping) and "target_accept" in nuts_options):
        defaults["target_accept"] = _TARGET_ACCEPT
    return pm.sample(
        sampling.draws,
        chains=sampling.chains,
        model=model,
        random_seed=sampling.seed,
        progressbar=sampling.progressbar,
        **{**defaults, **options},
    )


def read_trace(tree: xr.DataTree, model: pm.Model) -> Trace:
    """The draws of the model's own variables. Warns if they did not converge."""
    posterior = tree["posterior"].to_dataset()
    names = [variable.name for variable in [*model.free_RVs, *model.deterministics]]
    posterior = posterior[[name for name in names if name in posterior]].copy(deep=True)
    sample_stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree else xr.Dataset()
    divergences = int(sample_stats["diverging"].sum()) if "diverging" in sample_stats else 0
    troubles = convergence_troubles(posterior, divergences)
    if troubles:
        warn(f"The sampler did not converge: {'; '.join(troubles)}. {NUTS_REMEDY}")
    return Trace(
        posterior.assign_attrs(sampler="nuts", sample_dims=["chain", "draw"]), sample_stats, troubles
    )


def _parameters(posterior: xr.Dataset, spec: MemberSpec) -> Parameters:
    mean = flat_draws(posterior["mean"])
    n_draws, _, d = mean.shape
    if spec.correlated:
        factor = np.linalg.cholesky(flat_draws(posterior["covariance"]).reshape(n_draws, -1, d, d))
    elif spec.covariance_type == "spherical":
        factor = flat_draws(posterior["sd"])[:, None, None] * np.ones(d)
    else:
        factor = flat_draws(posterior["sd"])
    return Parameters(mean, factor, flat_draws(posterior["nu"]) if "nu" in posterior else None)


def _with_draws(
    levels: tuple[Proportions, ...], spec: MemberSpec, posterior: xr.Dataset
) -> tuple[Proportions, ...]:
    drawn = []
    for shares, column in zip(levels, spec.design.factor_names, strict=True):
        name, _ = level_variable(column)
        drawn.append(replace(shares, draws=np.moveaxis(flat_draws(posterior[name]), 0, -1)))
    return tuple(drawn)


def calibrated(model: SampledModel, dataset: Dataset, progress_label: str | None) -> SampledModel:
    """With the inverse temperature that suits its own predictions of rows left out."""
    left_out = model.leave_one_out(dataset, progress_label)
    log_prevalence = np.log(np.maximum(left_out.prevalence, TINY))
    log_scores = np.log(np.maximum(left_out.probabilities, TINY)) - log_prevalence
    result = calibrate(log_scores, log_prevalence, left_out.labels, left_out.counts)
    return replace(model, calibration=result.calibration)
