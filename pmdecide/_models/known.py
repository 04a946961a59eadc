"""A classifier from parameters that the user states."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmdecide._data.frames import tidy
from pmdecide._data.labels import by_class, read_prevalence
from pmdecide._data.levels import positions
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.parameters import Parameters
from pmdecide._messages import listed, quoted
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._models.member import Member, MemberSpec
from pmdecide._models.novelty import NoveltyDetector
from pmdecide._models.posteriors import PointPosterior
from pmdecide._models.priors import PartialPrior, read_matrix, read_vector
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling

_KEYED = Mapping | pd.Series


def stated_classifier(means: Any, covariances: Any, prevalence: Any, tables: Any) -> FittedModel:
    if (means is None) != (covariances is None):
        raise ValueError(
            "`means` and `covariances` go together: give both. For prevalences alone, use "
            "`known(prevalence={class: share})`."
        )
    if not isinstance(tables, Mapping | None):
        raise TypeError("`tables` must be keyed by feature: {feature: {class: {level: probability}}}.")
    means = dict(means.iterrows()) if isinstance(means, pd.DataFrame) else means
    tables = {tidy(name): table for name, table in (tables or {}).items()}
    classes = _classes(means, prevalence, tables)
    features, mean = ((), np.empty((len(classes), 0))) if means is None else _means(means, classes)
    if both := [name for name in tables if name in features]:
        raise ValueError(f"The feature {listed(both)} has both a mean and a table. Keep one, or rename it.")
    structure: CovarianceType
    structure, factor = (
        _simplest(_covariances(covariances, classes, features, means)) if features else ("diagonal", mean)
    )
    read = {name: _table(table, classes, name) for name, table in tables.items()}
    design = Design.plain(Schema(features, {name: levels for name, (levels, _) in read.items()}))
    member = Member(
        MemberSpec(structure, design, PartialPrior()),
        PointPosterior(Parameters(mean[None], factor[None])),
        tuple(Proportions(shares) for _, shares in read.values()),
    )
    equal = np.full(len(classes), 1 / len(classes))
    return FittedModel(
        model=None,
        schema=design.schema,
        classes=classes,
        members=(member,),
        weights=np.ones(1),
        prevalence=Proportions(equal if prevalence is None else read_prevalence(prevalence, classes)),
        sampling=Sampling(),
        stored_envelope=NoveltyDetector(design, member.posterior.typical().density()) if features else None,
    )


def _keys(keyed: Any) -> list[Any]:
    return [tidy(key) for key, _ in keyed.items()]


def _classes(means: Any, prevalence: Any, tables: dict[Hashable, Any]) -> pd.Index:
    """In the order that the user first lists them."""
    sources = [("`means`", means), ("`prevalence`", prevalence), *(("A table", t) for t in tables.values())]
    given = [(what, source) for what, source in sources if source is not None]
    if not given:
        raise ValueError("Give `means` and `covariances`, `tables`, or at least `prevalence`.")
    what, source = given[0]
    if not isinstance(source, _KEYED | pd.DataFrame):
        raise TypeError(
            f"{what} must be keyed by class, as in {{'a': …, 'b': …}}; an order is never assumed."
        )
    labels = _keys(source.T if isinstance(source, pd.DataFrame) else source)
    classes = pd.Index(labels, tupleize_cols=False)
    if len(classes) < 2 or not classes.is_unique or classes.hasnans:
        raise ValueError(f"{what} names the classes [{listed(labels)}]. Give two or more, each once.")
    return classes


def _read(read: Any, value: Any, features: tuple[Hashable, ...], name: str) -> Floats:
    """`read(value)`, with the entry named where it is not made of numbers."""
    try:
        np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must hold numbers, in rows of one length, but it is {value!r}.") from None
    return read(value, features, name)


def _means(means: Any, classes: pd.Index) -> tuple[tuple[Hashable, ...], Floats]:
    entries = dict(zip(classes, by_class(means, classes, "`means`"), strict=True))
    named = [isinstance(entry, _KEYED) for entry in entries.values()]
    if any(named) and not all(named):
        raise ValueError(
            f"The mean of {quoted(classes[named.index(False)])} does not name its features, as that of "
            f"{quoted(classes[named.index(True)])} does. Name them in every mean, or in none."
        )
    sizes = [len(entry) if all(named) else np.array(entry, object).size for entry in entries.values()]
    if (not all(named) and len(set(sizes)) > 1) or not sizes[0]:
        raise ValueError(
            f"The means of {listed(classes)} have {listed(sizes)} values. Give each one value per feature."
        )
    features = tuple(_keys(entries[classes[0]]) if all(named) else range(sizes[0]))
    if len(set(features)) < len(features):
        raise ValueError(f"The mean of {quoted(classes[0])} names a feature twice among {listed(features)}.")
    rows = [_read(read_vector, entry, features, f"means[{quoted(k)}]") for k, entry in entries.items()]
    return features, np.array(rows)


def _covariances(value: Any, classes: pd.Index, features: tuple[Hashable, ...], means: Any) -> Floats:
    """`(K, d, d)`, or `(1, d, d)` if one is given for all."""
    if isinstance(value, pd.DataFrame) and value.index.nlevels == 2:  # as from `groupby(...).cov()`
        value = {label: value.loc[label] for label in value.index.unique(0)}
    entries = {"covariances": value}
    if isinstance(value, _KEYED):
        if (positions(_keys(value), classes) >= 0).any() or not set(_keys(value)) <= set(features):
            each = zip(classes, by_class(value, classes, "`covariances`"), strict=True)
            entries = {f"covariances[{quoted(label)}]": entry for label, entry in each}
    elif np.array(value, object).ndim not in (0, 2) and np.size(value) > 1:
        raise TypeError(
            "`covariances` is a bare list, which could go by class or by feature. Key it by class, as in "
            f"{{{quoted(classes[0])}: …, {quoted(classes[1])}: …}}, or give one matrix or one variance."
        )
    orders = {tuple(_keys(mean)) for _, mean in means.items() if isinstance(mean, _KEYED)}
    for name, entry in entries.items():
        if len(orders) > 1 and not isinstance(entry, _KEYED | pd.DataFrame) and not np.isscalar(entry):
            raise ValueError(
                f"`{name}` has no labels, and the means list their features in different orders. Give a "
                "DataFrame labelled by feature."
            )
    return np.array([_read(read_matrix, entry, features, name) for name, entry in entries.items()])


def _simplest(matrices: Floats) -> tuple[CovarianceType, Floats]:
    """The narrowest structure that holds `matrices`, and its factor."""
    shared, variances = bool((matrices == matrices[0]).all()), np.diagonal(matrices, axis1=1, axis2=2)
    if np.count_nonzero(matrices) == variances.size:
        if not shared:
            return "diagonal", np.sqrt(variances)
        if (variances == variances[0, 0]).all():
            return "spherical", np.sqrt(variances[:1])
    return ("shared", np.linalg.cholesky(matrices[:1])) if shared else ("full", np.linalg.cholesky(matrices))


def _table(table: Any, classes: pd.Index, name: Hashable) -> tuple[tuple[Any, ...], Floats]:
    """A discrete feature's levels, and P(level | class) `(K, L)`. A level that a class omits has none."""
    if isinstance(table, pd.DataFrame):
        table = dict(table.iterrows() if (positions(table.index, classes) >= 0).all() else table.items())
    rows = []
    for label, row in zip(classes, by_class(table, classes, f"The table of {quoted(name)}"), strict=True):
        if isinstance(row, float | int | np.number) and 0 <= row <= 1:
            row = {0: 1 - row, 1: row}
        if not isinstance(row, _KEYED):
            raise ValueError(
                f"The table of {quoted(name)} has {row!r} for {quoted(label)}. Give {{level: probability}}, "
                "or for a 0/1 feature the probability of 1."
            )
        rows.append({tidy(level): share for level, share in row.items()})
    levels = tuple(dict.fromkeys(level for row in rows for level in row))
    index, shares = pd.Index(levels, tupleize_cols=False), []
    for label, row in zip(classes, rows, strict=True):
        what = f"probability, for class {quoted(label)} and feature {quoted(name)},"
        shares.append(read_prevalence(dict.fromkeys(levels, 0) | row, index, what))
    return levels, np.array(shares)
