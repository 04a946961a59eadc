"""From the description of a named model to its recipe."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from pmdecide._data.dataset import DataSource, DataSummary
from pmdecide._data.frames import tidy
from pmdecide._math.transforms import Transform
from pmdecide._messages import listed
from pmdecide._models.design import Design
from pmdecide._models.member import MemberSpec
from pmdecide._models.priors import read_prior
from pmdecide._models.specs import ConjugatePrior, Gaussian
from pmdecide._models.trial import Trial

MOST_COVARIANCE_NUMBERS = 64_000_000


def informative_design(source: DataSource, census: DataSummary, keep_constant: bool = False) -> Design:
    """Every column that can tell classes apart, as it is."""
    factors = np.flatnonzero([len(levels) > 1 for levels in source.schema.categorical.values()])
    return Design.plain(source.schema, None if keep_constant else census.varying, factors)


def refuse_too_wide(source: DataSource, design: Design) -> None:
    n_classes = len(source.classes)
    if n_classes * design.size**2 > MOST_COVARIANCE_NUMBERS:
        raise ValueError(
            f"Covariances of {design.size:,} features for {n_classes:,} classes are past the limit of "
            f"{MOST_COVARIANCE_NUMBERS:,} numbers. Keep at most {int((MOST_COVARIANCE_NUMBERS / n_classes) ** 0.5):,} "
            "features, or use `Gaussian('diagonal')`."
        )


def transformed(design: Design, kinds: str | Mapping[Hashable, str], trial: Trial) -> Design:
    """`design` with one kind of transform for all numeric columns, or a kind for each column named."""
    names, numeric = design.names, design.schema.numeric
    by_name = (
        dict.fromkeys(names, kinds) if isinstance(kinds, str) else {tidy(k): v for k, v in kinds.items()}
    )
    if unknown := [name for name in by_name if name not in numeric]:
        raise ValueError(
            f"`transform` names {listed(unknown)}, but the numeric features are {listed(numeric)}."
        )
    logged, powered = (
        np.flatnonzero([by_name.get(name) == kind for name in names]) for kind in ("log", "power")
    )
    batch = trial.batch
    transform = Transform.fit(trial.untransformed(design), batch.labels, batch.row_weights, logged, powered)
    return replace(design, transform=transform) if transform.changes_anything else design


def named_recipe(model: Gaussian, source: DataSource, census: DataSummary) -> MemberSpec:
    """Transforms and calibration are settled here, on a bounded sample."""
    prior = model.prior if isinstance(model.prior, ConjugatePrior) else ConjugatePrior()
    design = informative_design(source, census, keep_constant=prior.scale is not None)
    stated = read_prior(prior, model.covariance, source.classes, source.schema.numeric, design.numeric)
    recipe = MemberSpec(model.covariance, design, stated)
    if recipe.correlated:
        refuse_too_wide(source, design)
    if not (model.transform or model.calibrate):
        return recipe
    trial = Trial.on(source, census)
    if model.transform:
        kinds = model.transform.values() if isinstance(model.transform, Mapping) else [model.transform]
        if "power" in kinds and (prior.mean is not None or prior.scale is not None):
            raise ValueError(
                "A prior's `mean` and `scale` are in the data's units, which a fitted power transform changes. "
                "Leave them out, or use 'log' and state them on the log scale."
            )
        recipe = replace(recipe, design=transformed(design, model.transform, trial))
    if model.calibrate:
        result = trial.score(recipe, trial.setting(recipe))
        recipe = replace(recipe, temper=result.temper, temper_sd=result.temper_sd)
    return recipe
