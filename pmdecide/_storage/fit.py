"""A whole fit to and from the root group of its file. docs/saving.md lists the names."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmdecide._data.census import Census
from pmdecide._data.dataset import Dataset, DataSummary
from pmdecide._data.features import FeatureTable
from pmdecide._data.schema import Schema
from pmdecide._data.screening import anonymous
from pmdecide._decisions.prevalence_shift import ClassMix
from pmdecide._decisions.usual_mix import training_mix
from pmdecide._diagnostics.findings import examine
from pmdecide._models.fitted import FittedModel
from pmdecide._models.registry import model_from_stored
from pmdecide._models.sampling import Sampling
from pmdecide._models.stored import Group, Json, Variable, coordinates
from pmdecide._models.stored_parts import fences_from_stored, fences_to_stored, level_labels, split_levels
from pmdecide._storage.arviz_copy import arviz_copy
from pmdecide._storage.codec import decode, encode
from pmdecide._storage.spec import spec_from_stored, spec_to_stored
from pmdecide._storage.watching import (
    novelty_from_stored,
    novelty_to_stored,
    profile_from_stored,
    profile_to_stored,
)


def fit_to_stored(fitted: FittedModel, with_rows: bool) -> Group:
    """Without the rows, a fit keeps what they said: its check and its usual mix of classes."""
    assert fitted.spec is not None and fitted.summary is not None
    settings: dict[str, Json] = {
        "spec": spec_to_stored(fitted.spec),
        "sampling": sampling_to_stored(fitted.sampling),
        "schema": schema_to_stored(fitted.schema),
        "classes": encode(fitted.classes),
        "notes": [note if with_rows else anonymous(note) for note in fitted.notes],
    }
    children = {"summary": summary_to_stored(fitted.summary, fitted.schema)}
    if fitted.novelty is not None:
        children["novelty"] = novelty_to_stored(
            fitted.novelty, fitted.classes[fitted.summary.class_counts > 0]
        )
    if fitted.profile is not None and not with_rows:
        children["profile"] = profile_to_stored(fitted.profile, fitted.schema)
    if with_rows:
        children["training_rows"] = dataset_to_stored(fitted.training_rows("`training_rows=True`"))
    elif fitted.dataset is not None or fitted.stored_check is not None:
        settings["check"] = check_to_stored(fitted)
    if not with_rows and (fitted.dataset is not None or fitted.stored_mix is not None):
        children["usual_mix"] = mix_to_stored(training_mix(fitted))
    model = fitted.model.to_stored()
    children["model"] = model.without_child("trace")
    for_arviz = model.children["trace"] if "trace" in model.children else arviz_copy(fitted.draws)
    return for_arviz | Group(
        children={"fit": Group(settings, coordinates(fitted.classes, "class"), children)}
    )


def fit_from_stored(root: Group) -> FittedModel:
    group = root.children["fit"]
    parts = group.children
    schema = schema_from_stored(Group(group.setting("schema", dict)))
    classes = decode(group.settings["classes"])
    model = parts["model"] | Group(children={"trace": root.without_child("fit")})
    rows = parts.get("training_rows")
    check = group.optional_setting("check", list)
    summary = summary_from_stored(parts["summary"], schema)
    return FittedModel(
        spec=spec_from_stored(Group(group.setting("spec", dict))),
        model=model_from_stored(model, schema, classes),
        sampling=sampling_from_stored(Group(group.setting("sampling", dict))),
        summary=summary,
        dataset=None if rows is None else dataset_from_stored(rows, schema, classes),
        notes=tuple(group.setting("notes", list)),
        stored_novelty=novelty_from_stored(parts["novelty"], schema, summary) if "novelty" in parts else None,
        stored_profile=profile_from_stored(parts["profile"]) if "profile" in parts else None,
        stored_check=None if check is None else check_from_stored(check),
        stored_mix=mix_from_stored(parts["usual_mix"]) if "usual_mix" in parts else None,
    )


def sampling_to_stored(sampling: Sampling) -> Json:
    return {
        "chains": sampling.chains,
        "draws": sampling.draws,
        "seed": sampling.seed,
        "progressbar": sampling.progressbar,
    }


def sampling_from_stored(sampling: Group) -> Sampling:
    return Sampling(
        sampling.setting("chains", int),
        sampling.setting("draws", int),
        sampling.setting("seed", int),
        sampling.setting("progressbar", bool),
    )


def schema_to_stored(schema: Schema) -> Json:
    stored: dict[str, Json] = {
        "numeric": encode(list(schema.numeric)),
        "categorical": encode(list(schema.categorical)),
        "levels": encode([list(levels) for levels in schema.categorical.values()]),
    }
    if schema.blanks:
        stored["blanks"] = encode([list(panel) for panel in schema.blanks.values()])
    return stored


def schema_from_stored(schema: Group) -> Schema:
    names = decode(schema.settings["categorical"])
    levels = map(tuple, decode(schema.settings["levels"]))
    panels = decode(schema.settings["blanks"]) if "blanks" in schema.settings else []
    blanks = dict(zip(names[len(names) - len(panels) :], map(tuple, panels), strict=True))
    return Schema(tuple(decode(schema.settings["numeric"])), dict(zip(names, levels, strict=True)), blanks)


def check_to_stored(fitted: FittedModel) -> Json:
    """The check in words that name no training row."""
    return [
        {"topic": topic, "seen": verdict.anonymous or verdict.seen, "remedy": verdict.remedy}
        for topic, verdict in examine(fitted).items()
    ]


def check_from_stored(check: list[dict[str, str]]) -> dict[str, tuple[str, str | None]]:
    return {verdict["topic"]: (verdict["seen"], verdict["remedy"]) for verdict in check}


def mix_to_stored(mix: ClassMix) -> Group:
    variables = {
        "mean": Variable(("class",), mix.mean),
        "dispersion": Variable(("class",), np.broadcast_to(mix.dispersion, mix.mean.shape)),
    }
    return Group({"effective_rows": float(mix.size)}, variables)


def mix_from_stored(group: Group) -> ClassMix:
    effective_rows = group.setting("effective_rows", float)
    return ClassMix(group.array("mean", "class"), group.array("dispersion", "class"), effective_rows)


def summary_to_stored(summary: DataSummary, schema: Schema) -> Group:
    variables = {
        **coordinates(schema.numeric, "numeric"),
        "class_counts": Variable(("class",), summary.class_counts),
        "low": Variable(("numeric",), summary.low),
        "high": Variable(("numeric",), summary.high),
    }
    if summary.effective_labels is not None:
        variables["effective_labels"] = Variable(("class",), summary.effective_labels)
    if schema.categorical:
        variables |= coordinates(level_labels(schema, np.arange(len(schema.categorical))), "level")
        variables["level_counts"] = Variable(("class", "level"), np.hstack(summary.level_counts))
    children = {} if summary.census is None else {"census": census_to_stored(summary.census)}
    return Group({"n_rows": int(summary.n_rows)}, variables, children)


def summary_from_stored(group: Group, schema: Schema) -> DataSummary:
    level_counts = []
    if schema.categorical:
        columns = np.arange(len(schema.categorical))
        level_counts = split_levels(group.array("level_counts", "class", "level"), schema, columns)
    return DataSummary(
        group.setting("n_rows", int),
        group.array("class_counts", "class"),
        tuple(level_counts),
        group.array("low", "numeric"),
        group.array("high", "numeric"),
        group.optional_array("effective_labels", "class"),
        census=census_from_stored(group.children["census"], schema) if "census" in group.children else None,
    )


def census_to_stored(census: Census) -> Group:
    variables = {
        "classes": Variable(("class",), census.classes),
        "filled": Variable(("class", "numeric"), census.filled),
        "missing": Variable(("class", "column"), census.missing),
        "unusual": Variable(("numeric",), census.unusual),
        "isolating": Variable(("class", "numeric"), census.isolating),
    }
    if census.levels:
        variables["levels"] = Variable(("level",), np.hstack(census.levels))
        variables["levels_by_class"] = Variable(("class", "level"), np.hstack(census.levels_by_class))
        variables["pooled"] = Variable(("level",), np.hstack(census.pooled))
    return Group(variables=variables)


def census_from_stored(group: Group, schema: Schema) -> Census:
    columns = np.arange(len(schema.categorical))

    def by_column(name: str, *dims: str) -> tuple[np.ndarray, ...]:
        return tuple(split_levels(group.array(name, *dims), schema, columns)) if len(columns) else ()

    return Census(
        classes=group.array("classes", "class"),
        filled=group.array("filled", "class", "numeric"),
        missing=group.array("missing", "class", "column"),
        unusual=group.array("unusual", "numeric"),
        isolating=group.array("isolating", "class", "numeric"),
        levels=by_column("levels", "level"),
        levels_by_class=by_column("levels_by_class", "class", "level"),
        pooled=by_column("pooled", "level"),
    )


def dataset_to_stored(dataset: Dataset) -> Group:
    """Outliers go in as they were given, with the fences that make them read as missing."""
    block = replace(dataset.rows, fences=None).block()
    variables = {
        **coordinates(dataset.schema.numeric, "numeric"),
        **coordinates(dataset.schema.categorical, "categorical"),
        "numbers": Variable(("numeric", "row"), block.numbers),
        "codes": Variable(("categorical", "row"), block.codes),
        "labels": Variable(("row",), dataset.labels),
    }
    if dataset.weights is not None:
        variables["weights"] = Variable(("row",), dataset.weights)
    if dataset.groups is not None:
        variables["groups"] = Variable(("row",), dataset.groups)
    if dataset.class_scale is not None:
        variables["class_scale"] = Variable(("class",), dataset.class_scale)
    if dataset.withheld is not None:
        variables["withheld"] = Variable(("class", "numeric"), dataset.withheld)
    if dataset.unlabelled is not None:
        numbers, codes = dataset.unlabelled.block()
        variables["unlabelled_numbers"] = Variable(("numeric", "unlabelled_row"), numbers)
        variables["unlabelled_codes"] = Variable(("categorical", "unlabelled_row"), codes)
    fences = fences_to_stored(dataset.rows.fences, dataset.schema)
    return Group({"index": encode(dataset.rows.index)}, variables) | fences


def dataset_from_stored(group: Group, schema: Schema, classes: pd.Index) -> Dataset:
    rows = FeatureTable(
        decode(group.settings["index"]),
        schema.numeric,
        group.array("numbers", "numeric", "row"),
        group.array("codes", "categorical", "row"),
        fences_from_stored(group),
    )
    return Dataset(
        schema,
        classes,
        rows,
        labels=group.array("labels", "row"),
        weights=group.optional_array("weights", "row"),
        groups=group.optional_array("groups", "row"),
        class_scale=group.optional_array("class_scale", "class"),
        withheld=group.optional_array("withheld", "class", "numeric"),
        unlabelled=_unlabelled_from_stored(group, schema),
    )


def _unlabelled_from_stored(group: Group, schema: Schema) -> FeatureTable | None:
    numbers = group.optional_array("unlabelled_numbers", "numeric", "unlabelled_row")
    if numbers is None:
        return None
    codes = group.array("unlabelled_codes", "categorical", "unlabelled_row")
    return FeatureTable(pd.RangeIndex(numbers.shape[1]), schema.numeric, numbers, codes)
