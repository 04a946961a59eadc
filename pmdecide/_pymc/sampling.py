"""Running NUTS on a fit's model, and taking a sampler's draws back into a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pmdecide._math.arrays import Floats
from pmdecide._math.calibration import calibrate
from pmdecide._math.conjugate import Conjugate
from pmdecide._math.parameters import Parameters
from pmdecide._messages import warn
from pmdecide._models.fitted import FittedModel
from pmdecide._models.held_out import held_out_probabilities, training_rows
from pmdecide._models.posteriors import ExactPosterior
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampled import LEAST_DRAWS, REMEDY, SampledPosterior, convergence_troubles
from pmdecide._models.specs import Gaussian, PyMCPrior, StudentT
from pmdecide._models.tree import level_names
from pmdecide._pymc.geometry import ScaledLog, Whitened
from pmdecide._pymc.model import build_model

TUNE, TARGET_ACCEPT = 500, 0.9


def flat(draws: xr.DataArray) -> Floats:
    """`(S, ...)`, chain after chain."""
    values = draws.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def _run(model: pm.Model, fitted: FittedModel, options: dict[str, Any]) -> xr.DataTree:
    sampling = fitted.sampling
    # A wide prior's own starting point may be thousands of posterior standard deviations away.
    starts = {
        v.name: t.centre for v, t in model.rvs_to_transforms.items() if isinstance(t, Whitened | ScaledLog)
    }
    defaults = {
        "tune": TUNE,
        "initvals": starts,
        "compute_convergence_checks": False,
        "quiet": not sampling.progressbar,
    }
    if "target_accept" not in options.get("nuts", {}):
        defaults["target_accept"] = TARGET_ACCEPT
    return pm.sample(
        sampling.draws,
        chains=sampling.chains,
        model=model,
        random_seed=sampling.seed,
        progressbar=sampling.progressbar,
        **defaults | options,
    )


def sampled(fitted: FittedModel, options: dict[str, Any]) -> FittedModel:
    """`fitted` holds the model's conjugate counterpart; this is the model itself, by NUTS."""
    member, spec = fitted.lead, fitted.model
    assert isinstance(spec, Gaussian)
    if fitted.sampling.draws < LEAST_DRAWS:
        raise ValueError(f"NUTS needs `draws` of at least {LEAST_DRAWS}; a thousand is usual.")
    if not member.design.size:
        raise ValueError("No numeric feature varies, so NUTS has nothing to add. Use `Gaussian()` as it is.")
    fitted.refuse_too_many(member, fitted.sampling.size)
    model, lines = build_model(fitted)
    tree = _run(model, fitted, options)
    names = [variable.name for variable in [*model.free_RVs, *model.deterministics]]
    variables = tree.posterior.to_dataset()[names]
    n_draws, d = variables.sizes["chain"] * variables.sizes["draw"], member.design.size
    if member.recipe.correlated:
        factor = np.linalg.cholesky(flat(variables["covariance"]).reshape(n_draws, -1, d, d))
    else:
        sd = flat(variables["sd"])
        factor = sd if sd.ndim == 3 else sd[:, None, None] * np.ones(d)
    written, tails = spec.prior.original if isinstance(spec.prior, PyMCPrior) else {}, None
    if isinstance(spec, StudentT):
        tails = flat(variables["nu"]) if "nu" in variables else np.full(n_draws, float(written["nu"]))
    shares = flat(variables["prevalence"]).T
    prevalence = (
        Proportions.drawn(shares) if "prevalence" in written else replace(fitted.prevalence, draws=shares)
    )
    levels = tuple(
        replace(own, draws=np.moveaxis(flat(variables[name]), 0, -1))
        for own, (name, _) in zip(member.levels, level_names(fitted), strict=True)
    )
    exact = (
        member.posterior.conjugate
        if spec.conjugate and isinstance(member.posterior, ExactPosterior)
        else None
    )
    fitted = replace(fitted, members=(replace(member, levels=levels),), prevalence=prevalence)
    parameters = Parameters(flat(variables["mean"]), factor, tails)
    fitted = with_draws(fitted, parameters, variables, tree, lines, exact)
    return _calibrated(fitted) if spec.calibrate and not spec.conjugate else fitted


def _calibrated(fitted: FittedModel) -> FittedModel:
    """With the factor that suits the model itself, and not its conjugate counterpart."""

    def tempered(temper: float) -> FittedModel:
        return replace(
            fitted, members=(replace(fitted.lead, recipe=replace(fitted.lead.recipe, temper=temper)),)
        )

    training = training_rows(fitted, "Calibration")
    logs, log_prevalence = (np.log(np.maximum(one, 1e-300)) for one in held_out_probabilities(tempered(1.0)))
    weights = np.ones(len(training)) if training.weights is None else training.weights
    return tempered(calibrate(logs - log_prevalence, log_prevalence, training.labels, weights, 1.0).temper)


def with_draws(
    fitted: FittedModel,
    parameters: Parameters,
    variables: xr.Dataset,
    tree: xr.DataTree,
    priors: list[str],
    closed_form: Conjugate | None = None,
) -> FittedModel:
    """`fitted` with a sampler's posterior in place of its member's. `variables` are the part of `tree` to keep."""
    stats = tree["sample_stats"].to_dataset() if "sample_stats" in tree else xr.Dataset()
    troubles = convergence_troubles(variables, int(stats["diverging"].sum()) if "diverging" in stats else 0)
    if troubles:
        warn(f"The sampler did not converge: {'; '.join(troubles)}. {REMEDY}")
    variables = variables.assign_attrs(sampler="nuts", sample_dims=["chain", "draw"])
    structure = fitted.lead.recipe.structure
    posterior = SampledPosterior(parameters, structure, variables, stats, (*priors,), troubles, closed_form)
    sampling = replace(fitted.sampling, chains=variables.sizes["chain"], draws=variables.sizes["draw"])
    return replace(fitted, members=(replace(fitted.lead, posterior=posterior),), sampling=sampling)
