"""Fitting a model to a table, from the checks to the members."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pmdecide._data.dataset import Dataset, DataSource, DataSummary
from pmdecide._messages import listed, quoted
from pmdecide._models.auto import auto_members
from pmdecide._models.fitted import FittedModel
from pmdecide._models.heavy_tails import with_robust_prior
from pmdecide._models.learning import learn
from pmdecide._models.novelty import NoveltyDetector
from pmdecide._models.priors import read_class_counts
from pmdecide._models.proportions import Proportions
from pmdecide._models.recipes import named_recipe
from pmdecide._models.sampling import Sampling
from pmdecide._models.specs import Auto, ConjugatePrior, Gaussian, Model, PyMCPrior, StudentT

SAMPLERS = ("auto", "exact", "nuts")


def read_model(model: Any) -> Model:
    if model is None:
        return Auto()
    if not isinstance(model, Gaussian | Auto):
        raise TypeError(f"`model` must be a model, such as `Gaussian('shared')` or `Auto()`, not {model!r}.")
    if isinstance(model, Gaussian) and isinstance(model.prior, Mapping) and model.prior:
        return replace(model, prior=PyMCPrior(f"PyMC priors on {', '.join(model.prior)}", dict(model.prior)))
    return model


def needs_nuts(model: Model, sampler: Any, options: Mapping[str, Any]) -> bool:
    if sampler not in SAMPLERS:
        raise ValueError(
            f"`sampler` must be one of {listed(SAMPLERS)}, not {quoted(sampler)}. To choose an implementation of "
            "NUTS, pass `nuts_sampler=`."
        )
    conjugate = isinstance(model, Auto) or model.conjugate
    if sampler == "exact" and not conjugate:
        raise ValueError(
            f"{model!r} is not conjugate, so it has no exact sampler. Leave `sampler` at 'auto'."
        )
    if sampler == "nuts" and isinstance(model, Auto):
        raise ValueError(
            "`Auto` averages several conjugate fits, and does not use NUTS. Name a model, as in "
            "`Gaussian('shared')`, or call `pm.sample(model=fit.model)` for its leading member."
        )
    nuts = sampler == "nuts" or not conjugate
    if options and not nuts:
        raise TypeError(
            f"`fit` has no argument {listed(options)}. Other arguments go to `pm.sample`, but this model needs no "
            "NUTS; pass `sampler='nuts'` to use it anyway."
        )
    return nuts


def fit_source(
    source: DataSource, census: DataSummary, model: Model, sampling: Sampling, notes: tuple[str, ...]
) -> FittedModel:
    prior = ConjugatePrior()
    if isinstance(model, Auto):
        members, weights = auto_members(source, census, sampling)
    else:
        recipe = named_recipe(model, source, census)
        if isinstance(model, StudentT):
            recipe = with_robust_prior(recipe, source)
        members, weights = (learn(recipe, source, census, sampling),), np.ones(1)
        prior = model.prior if isinstance(model.prior, ConjugatePrior) else prior
    prevalence = Proportions.dirichlet(read_class_counts(prior, source.classes), census.class_counts)
    design = members[0].design
    unused = [name for j, name in enumerate(source.schema.numeric) if j not in design.numeric]
    notes += (f"Not used, being constant or empty: {listed(unused)}.",) * bool(unused)
    training = source if isinstance(source, Dataset) else None
    return FittedModel(
        model,
        source.schema,
        source.classes,
        members,
        weights,
        prevalence,
        sampling,
        census,
        training,
        stored_envelope=NoveltyDetector.of(source, census.varying) if training is None else None,
        notes=notes,
    )
