"""The detector of novel rows and the profile of the classes, to and from their groups."""

import numpy as np
import pandas as pd

from pmdecide._data.dataset import DataSummary
from pmdecide._data.schema import Schema
from pmdecide._math.tail import Tail
from pmdecide._math.transforms import NormalScores, PowerTransform
from pmdecide._models.design import Design
from pmdecide._models.gaussian.stored import density_from_stored, density_to_stored
from pmdecide._models.stored import Group, Json, Variable, coordinates
from pmdecide._models.stored_parts import (
    fences_from_stored,
    fences_to_stored,
    transform_from_stored,
    transform_to_stored,
)
from pmdecide._models.watching.class_shapes import ClassShapes
from pmdecide._models.watching.novelty import NoveltyDetector, level_counts_of
from pmdecide._models.watching.profile import Profile


def novelty_to_stored(detector: NoveltyDetector, seen_classes: pd.Index) -> Group:
    """`seen_classes` are those that have training rows. The counts of levels are the summary's."""
    design = detector.design
    tail = detector.tail
    settings: dict[str, Json] = {
        "numeric": design.numeric.tolist(),
        "levels": bool(detector.level_counts),
        "scale": float(tail.scale),
        "dof": float(tail.dof),
        "knots": tail.knots.tolist(),
        "surprisals": tail.surprisals.tolist(),
    }
    if not design.size:
        return Group(settings)
    if isinstance(design.transform, PowerTransform):
        settings["logged"] = design.transform.logged.tolist()
    labels = coordinates(seen_classes, "seen_class") | coordinates(design.names, "feature", "feature_bis")
    fences = fences_to_stored(design.fences, design.schema)
    return Group(settings, labels) | density_to_stored(detector.density, "seen_class") | fences


def novelty_from_stored(group: Group, schema: Schema, summary: DataSummary) -> NoveltyDetector:
    logs = PowerTransform.of_logs(group.positions("logged")) if "logged" in group.settings else None
    fences = fences_from_stored(group)
    design = Design(schema, group.positions("numeric"), np.empty(0, int), transform=logs, fences=fences)
    if design.size:
        density = density_from_stored(group, "seen_class")
    else:
        density = ClassShapes.of_no_features(np.count_nonzero(summary.class_counts), 0).density
    knots, surprisals = (np.array(group.setting(name, list), float) for name in ("knots", "surprisals"))
    tail = Tail(group.setting("scale", float), group.setting("dof", float), knots, surprisals)
    level_counts = level_counts_of(summary, design) if group.setting("levels", bool) else ()
    return NoveltyDetector(design, density, tail, level_counts)


def profile_to_stored(profile: Profile, schema: Schema) -> Group:
    variables = {
        "kinds": Variable(("statistic",), profile.kinds),
        "features": Variable(("statistic",), profile.features),
        "details": Variable(("statistic",), profile.details),
        "means": Variable(("part", "statistic"), profile.means),
        "variances": Variable(("statistic",), profile.variances),
        "sizes": Variable(("part",), profile.sizes),
    }
    scores = transform_to_stored(profile.scores, schema.numeric)
    return Group({"worth_of_a_row": profile.worth_of_a_row}, variables) | scores


def profile_from_stored(group: Group) -> Profile:
    scores = transform_from_stored(group)
    assert isinstance(scores, NormalScores)
    return Profile(
        scores=scores,
        kinds=group.array("kinds", "statistic"),
        features=group.array("features", "statistic"),
        details=group.array("details", "statistic"),
        means=group.array("means", "part", "statistic"),
        variances=group.array("variances", "statistic"),
        sizes=group.array("sizes", "part"),
        worth_of_a_row=group.setting("worth_of_a_row", float),
    )
