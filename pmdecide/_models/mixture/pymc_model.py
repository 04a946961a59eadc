"""A mixture as a `pm.Model`, with each row's component summed out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmdecide._data.dataset import Dataset
from pmdecide._math.components import class_moments
from pmdecide._models.base import ClassModel
from pmdecide._models.gaussian.priors import is_shared
from pmdecide._models.gaussian.pymc_model import add_factors, model_coords
from pmdecide._models.mixture.posterior import MixturePosterior
from pmdecide._models.mixture.wording import component_names
from pmdecide._pymc.conjugate import conjugate_mean, conjugate_spread
from pmdecide._pymc.expressions import Tensor
from pmdecide._pymc.likelihood import CategoricalOutcome
from pmdecide._pymc.mixture import MixtureLikelihood, add_component_weights, observe_mixture


def build_model(model: ClassModel, posterior: MixturePosterior, dataset: Dataset) -> pm.Model:
    """Its prior is that of the best mode, and NUTS starts there."""
    design = model.design
    rows = dataset.labelled_block()
    labels = rows.labels.astype(int)
    classes = posterior.classes
    coords = model_coords(design, dataset) | {"component": component_names(model.classes, classes)}
    with pm.Model(coords=coords, model=None) as built:
        counts = model.prevalence.prior_counts
        prevalence = pm.Dirichlet("prevalence", counts, shape=len(model.classes), dims="class")
        outcomes = [CategoricalOutcome(prevalence, labels), *add_factors(design, model.levels, rows)]
        weight = add_component_weights("component_weight", classes, posterior.modes[0].weights)
        mean, spread = _add_components(posterior)
        variance = built["component_sd"] ** 2 * pt.ones_like(mean)
        class_mean, class_variance = class_moments(weight, mean, variance, classes)
        pm.Deterministic("mean", class_mean, dims=("class", "feature"))
        pm.Deterministic("sd", pt.sqrt(class_variance), dims=("class", "feature"))
        x = np.ascontiguousarray(design.matrix(rows.block).T)
        shared = is_shared(posterior.prior.covariance_type)
        likelihood = MixtureLikelihood(x, labels, rows.row_weights, classes, shared)
        observe_mixture("features", likelihood, weight, mean, spread, outcomes, ("row", "feature"))
    return built


def _add_components(posterior: MixturePosterior) -> tuple[Tensor, Tensor]:
    """Their means and their spread. They are made as a Gaussian model's classes are, and then renamed."""
    model = pm.modelcontext(None)
    prior = posterior.prior.resolve(posterior.modes[0])
    guide = posterior.conjugates[0]
    coords = {dim: model.coords[dim] for dim in ("feature", "feature_bis")}
    with pm.Model(coords=coords | {"class": model.coords["component"]}, model=None) as as_classes:
        spread = conjugate_spread(prior, guide, posterior.prior.covariance_type)
        mean = conjugate_mean(spread, prior, guide)

    def dims(variable: Tensor) -> tuple[str, ...] | None:
        own = as_classes.named_vars_to_dims.get(variable.name, ())
        return tuple("component" if dim == "class" else dim for dim in own) or None

    for variable in as_classes.free_RVs:
        transform = as_classes.rvs_to_transforms[variable]
        model.register_rv(
            variable, f"component_{variable.name}", dims=dims(variable), default_transform=transform
        )
    for variable in as_classes.deterministics:
        pm.Deterministic(f"component_{variable.name}", variable, dims=dims(variable))
    return mean, spread
