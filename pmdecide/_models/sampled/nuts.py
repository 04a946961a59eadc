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

_NUTPIE_IDATA_KWARGS = {"log_likelihood", "include_transformed"}  # it ignores all others
_DATA_GROUPS = ("observed_data", "constant_data")  # a fit's tree holds no training row unasked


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
    _refuse_unusable(options)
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


def _refuse_unusable(options: Mapping[str, object]) -> None:
    """Refuse the arguments of `pm.sample` under which its result could not become a fit."""
    if options.get("var_names") is not None:
        raise TypeError(
            "`fit` takes no `var_names`, since it needs the draws of every variable. Choose among them afterwards, "
            "as in `az.summary(fit.idata, var_names=...)`."
        )
    if not options.get("return_inferencedata", True):
        raise TypeError("`fit` takes no `return_inferencedata=False`. The draws are in `fit.idata`.")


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
    if "target_accept" not in _keys(options.get("nuts")) | _keys(options.get("nuts_sampler_kwargs")):
        defaults["target_accept"] = _TARGET_ACCEPT
    if _keys(options.get("idata_kwargs")) - _NUTPIE_IDATA_KWARGS:
        defaults["nuts_sampler"] = "pymc"
    # PyMC writes into the dictionaries that it is given.
    copies = {name: dict(value) for name, value in options.items() if isinstance(value, Mapping)}
    tree = pm.sample(
        sampling.draws,
        chains=sampling.chains,
        model=model,
        random_seed=sampling.seed,
        progressbar=sampling.progressbar,
        **{**defaults, **options, **copies},
    )
    return tree.drop_nodes(_DATA_GROUPS, errors="ignore")


def _keys(option: object) -> set[str]:
    return set(option) if isinstance(option, Mapping) else set()


def read_trace(tree: xr.DataTree, model: pm.Model) -> Trace:
    """The draws of the model's own variables, and the tree's other groups. Warns if they did not converge."""
    groups = {name: group.to_dataset() for name, group in tree.children.items()}
    drawn = groups.pop("posterior")
    sample_stats = groups.pop("sample_stats", xr.Dataset())
    names = [variable.name for variable in [*model.free_RVs, *model.deterministics] if variable.name in drawn]
    # `az.summary` labels all rows rightly if the variables with all the dimensions come first.
    names.sort(key=lambda name: ("class" not in drawn[name].dims, -drawn[name].ndim))
    transformed = [
        value.name for value in model.value_vars if value.name in drawn and value.name not in names
    ]

    divergences = int(sample_stats["diverging"].sum()) if "diverging" in sample_stats else 0
    troubles = convergence_troubles(drawn[names], divergences)
    if troubles:
        warn(f"The sampler did not converge: {'; '.join(troubles)}. {NUTS_REMEDY}")
    posterior = drawn[names + transformed].copy(deep=True)
    posterior = posterior.assign_attrs(sampler="nuts", sample_dims=["chain", "draw"])
    return Trace(posterior, sample_stats, troubles, groups)


def _parameters(posterior: xr.Dataset, spec: MemberSpec) -> Parameters:
    mean = flat_draws(posterior["mean"])
    d = mean.shape[-1]
    if spec.correlated:
        covariance = flat_draws(posterior["covariance"])
        factor = np.linalg.cholesky(covariance[:, :1] if spec.covariance_type == "shared" else covariance)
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
