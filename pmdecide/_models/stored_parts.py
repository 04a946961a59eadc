"""The parts that all kinds of model have, to and from their stored groups. docs/saving.md lists the names."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd

from pmdecide._data.schema import Schema
from pmdecide._math.arrays import Floats, Ints
from pmdecide._math.calibration import Calibration
from pmdecide._math.outliers import OutlierEvidence
from pmdecide._math.transforms import NormalScores, PowerTransform, Transform
from pmdecide._models.design import Design
from pmdecide._models.pattern_calibration import PatternCalibration
from pmdecide._models.proportions import Proportions
from pmdecide._models.stored import Group, Variable, coordinates


class CommonFields(TypedDict):
    classes: pd.Index
    design: Design
    prevalence: Proportions
    levels: tuple[Proportions, ...]
    calibration: Calibration
    pattern_calibration: PatternCalibration | None


def common_fields(group: Group, schema: Schema, classes: pd.Index) -> CommonFields:
    """The arguments of `ClassModel`, from what its `to_stored` wrote."""
    design = design_from_stored(group.children["design"], schema)
    inverse_temperature = group.setting("inverse_temperature", float)
    patterns = group.children.get("pattern_calibration")
    return CommonFields(
        classes=classes,
        design=design,
        prevalence=prevalence_from_stored(group.children["prevalence"]),
        levels=levels_from_stored(group.children["levels"], design) if "levels" in group.children else (),
        calibration=Calibration(inverse_temperature, group.setting("inverse_temperature_log_sd", float)),
        pattern_calibration=None if patterns is None else PatternCalibration.from_stored(patterns),
    )


def design_to_stored(design: Design) -> Group:
    settings = {
        "numeric": design.numeric.tolist(),
        "factors": design.factors.tolist(),
        "indicators": design.indicators.tolist(),
        "needs_shared_covariance": design.needs_shared_covariance,
    }
    names = [design.schema.numeric[column] for column in design.numeric]
    transform = transform_to_stored(design.transform, names)
    return Group(settings) | transform | fences_to_stored(design.fences, design.schema)


def design_from_stored(group: Group, schema: Schema) -> Design:
    return Design(
        schema,
        group.positions("numeric"),
        group.positions("factors"),
        group.positions("indicators").reshape(-1, 2),
        transform_from_stored(group),
        fences_from_stored(group),
        group.settings.get("needs_shared_covariance") is True,
    )


def fences_to_stored(fences: Floats | None, schema: Schema) -> Group:
    if fences is None:
        return Group()
    labels = coordinates(["low", "high"], "side") | coordinates(schema.numeric, "numeric")
    return Group(variables=labels | {"fences": Variable(("side", "numeric"), fences)})


def fences_from_stored(group: Group) -> Floats | None:
    return group.optional_array("fences", "side", "numeric")


def evidence_to_stored(evidence: OutlierEvidence | None, schema: Schema) -> Group:
    if evidence is None:
        return Group()
    ratios = Variable(("side", "numeric", "class"), evidence.ratios)
    return fences_to_stored(evidence.fences, schema) | Group(variables={"outlier_ratios": ratios})


def evidence_from_stored(group: Group) -> OutlierEvidence | None:
    fences = fences_from_stored(group)
    if fences is None:
        return None
    return OutlierEvidence(fences, group.array("outlier_ratios", "side", "numeric", "class"))


def transform_to_stored(transform: Transform | None, names: Sequence[object]) -> Group:
    """`names` are those of the design's numeric columns."""
    if transform is None:
        return Group({"transform": None})
    if isinstance(transform, NormalScores):
        variables = {
            **coordinates(names, "transformed"),
            "knots": Variable(("transformed", "knot"), transform.knots),
            "scores": Variable(("transformed", "knot"), transform.scores),
            "scale": Variable(("transformed",), transform.scale),
        }
        return Group({"transform": "normal_scores"}, variables)
    settings = {
        "transform": "power",
        "logged": transform.logged.tolist(),
        "powered": transform.powered.tolist(),
    }
    variables = {
        **coordinates([names[column] for column in transform.powered], "transformed"),
        "centre": Variable(("transformed",), transform.centre),
        "scale": Variable(("transformed",), transform.scale),
        "power": Variable(("transformed",), transform.power),
    }
    return Group(settings, variables)


def transform_from_stored(group: Group) -> Transform | None:
    kind = group.optional_setting("transform", str)
    if kind is None:
        return None
    scale = group.array("scale", "transformed")
    if kind == "normal_scores":
        knots = group.array("knots", "transformed", "knot")
        return NormalScores(knots, group.array("scores", "transformed", "knot"), scale)
    centre = group.array("centre", "transformed")
    power = group.array("power", "transformed")
    return PowerTransform(group.positions("logged"), group.positions("powered"), centre, scale, power)


def prevalence_to_stored(prevalence: Proportions) -> Group:
    return _proportions_to_stored(prevalence, "class")


def prevalence_from_stored(group: Group) -> Proportions:
    return _proportions_from_stored(group, "class")


def levels_to_stored(levels: Sequence[Proportions], design: Design) -> Group:
    """The levels of all the design's factors stand one after another along one dimension."""
    factors = [_proportions_to_stored(proportions, "class", "level") for proportions in levels]
    variables = coordinates(level_labels(design.schema, design.factors), "level")
    if any(proportions.own_shares is not None for proportions in levels):
        variables["own_share"] = Variable(
            ("level",), np.concatenate([_own_shares(shares) for shares in levels])
        )
    for name, variable in factors[0].variables.items():
        values = np.concatenate([factor.variables[name].values for factor in factors], axis=-1)
        variables[name] = Variable(variable.dims, values)
    return Group(variables=variables)


def _own_shares(levels: Proportions) -> Floats:
    return np.ones(levels.mean.shape[-1]) if levels.own_shares is None else levels.own_shares


def levels_from_stored(group: Group, design: Design) -> tuple[Proportions, ...]:
    factors: list[dict[str, Variable]] = [{} for _ in design.factors]
    for name, (dims, values) in group.variables.items():
        for factor, part in zip(factors, split_levels(values, design.schema, design.factors), strict=True):
            factor[name] = Variable(dims, part)
    return tuple(_proportions_from_stored(Group(variables=factor), "class", "level") for factor in factors)


def level_labels(schema: Schema, columns: Ints) -> list[str]:
    """The labels along the dimension "level", for these positions among the categorical columns."""
    categorical = list(schema.categorical.items())
    labels = []
    for column in columns:
        name, levels = categorical[column]
        labels += [f"{name}={level}" for level in levels]
    return labels


def split_levels(values: Floats, schema: Schema, columns: Ints) -> list[Floats]:
    """`values` `(..., L)` over the levels of all `columns`, as an array for each column."""
    sizes = np.array([len(levels) for levels in schema.categorical.values()])
    return [part.copy() for part in np.split(values, np.cumsum(sizes[columns])[:-1], axis=-1)]


def _proportions_to_stored(proportions: Proportions, *dims: str) -> Group:
    variables = {}
    if proportions.counts is not None:
        variables["concentration"] = Variable(dims, proportions.counts)
    if proportions.prior_counts is not None:
        variables["prior_concentration"] = Variable(dims, proportions.prior_counts)
    if proportions.draws is not None:
        variables["draws"] = Variable(("sample", *dims), np.moveaxis(proportions.draws, -1, 0))
    return Group(variables=variables)


def _proportions_from_stored(group: Group, *dims: str) -> Proportions:
    counts = group.optional_array("concentration", *dims)
    if counts is None:
        return Proportions.drawn(np.moveaxis(group.array("draws", "sample", *dims), 0, -1))
    draws = group.optional_array("draws", "sample", *dims)
    own_shares = group.optional_array("own_share", "level")
    return Proportions(
        counts / counts.sum(axis=-1, keepdims=True),
        counts,
        group.array("prior_concentration", *dims),
        None if draws is None else np.moveaxis(draws, 0, -1),
        None if own_shares is None or (own_shares == 1).all() else own_shares,
    )
