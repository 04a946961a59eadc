"""A classifier from parameters that the user states."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from pmdecide._data.by_feature import read_matrix, read_vector
from pmdecide._data.frames import tidy
from pmdecide._data.labels import in_class_order, read_prevalence
from pmdecide._data.levels import positions
from pmdecide._data.schema import Schema
from pmdecide._math.arrays import CovarianceType, Floats
from pmdecide._math.parameters import Parameters
from pmdecide._math.tail import Tail
from pmdecide._messages import listed, quoted
from pmdecide._models.design import Design
from pmdecide._models.fitted import FittedModel
from pmdecide._models.gaussian.known import KnownModel
from pmdecide._models.proportions import Proportions
from pmdecide._models.sampling import Sampling
from pmdecide._models.watching.novelty import NoveltyDetector
from pmdecide._types import ByLabel, Label

_KEYED = Mapping | pd.Series


def known_classifier(means: object, covariances: object, prevalence: object, tables: object) -> FittedModel:
    if (means is None) != (covariances is None):
        raise ValueError(
            "`means` and `covariances` go together: give both. For prevalences alone, use "
            "`known(prevalence={class: share})`."
        )
    if not isinstance(tables, Mapping | None):
        raise TypeError("`tables` must be keyed by feature: {feature: {class: {level: probability}}}.")
    if isinstance(means, pd.DataFrame):
        means = dict(means.iterrows())
    tables = {tidy(name): table for name, table in (tables or {}).items()}
    classes = _read_classes(means, prevalence, tables)

    features: tuple[Label, ...] = ()
    mean: Floats = np.empty((len(classes), 0))
    factor = mean
    covariance_type: CovarianceType = "diagonal"
    if means is not None:
        class_means = in_class_order(means, classes, "`means`")
        features, mean = _read_means(class_means, classes)
        both = [name for name in tables if name in features]
        if both:
            raise ValueError(
                f"The feature {listed(both)} has both a mean and a table. Keep one, or rename it."
            )
        covariance_type, factor = _simplest(_read_covariances(covariances, classes, features, class_means))

    level_tables = {name: _read_table(table, classes, name) for name, table in tables.items()}
    design = Design.of_all_columns(
        Schema(features, {name: levels for name, (levels, _) in level_tables.items()})
    )
    shares = (
        np.full(len(classes), 1 / len(classes))
        if prevalence is None
        else read_prevalence(prevalence, classes)
    )
    model = KnownModel(
        classes=classes,
        design=design,
        prevalence=Proportions(shares),
        levels=tuple(Proportions(table) for _, table in level_tables.values()),
        covariance_type=covariance_type,
        parameters=Parameters(mean[None], factor[None]),
    )
    novelty = NoveltyDetector(design, model.parameters.density(), Tail())
    return FittedModel(None, model, Sampling(), stored_novelty=novelty)


def _keys(keyed: ByLabel[object] | pd.DataFrame) -> list[Label]:
    return [tidy(key) for key, _ in keyed.items()]


def _read_classes(means: object, prevalence: object, tables: Mapping[Label, object]) -> pd.Index:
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


def _read_numbers(
    read: Callable[[object, Sequence[Label], str], Floats],
    value: object,
    features: Sequence[Label],
    name: str,
) -> Floats:
    """`read(value, ...)`, with the entry named where it is not made of numbers."""
    try:
        np.array(list(value.values()) if isinstance(value, Mapping) else value, float)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must hold numbers, in rows of one length, but it is {value!r}.") from None
    return read(value, features, name)


def _read_means(means: Sequence[object], classes: pd.Index) -> tuple[tuple[Label, ...], Floats]:
    """The features, and each class's mean `(K, d)`."""
    is_named = [isinstance(mean, _KEYED) for mean in means]
    if any(is_named) and not all(is_named):
        raise ValueError(
            f"The mean of {quoted(classes[is_named.index(False)])} does not name its features, as that of "
            f"{quoted(classes[is_named.index(True)])} does. Name them in every mean, or in none."
        )
    sizes = [len(mean) if isinstance(mean, _KEYED) else np.array(mean, object).size for mean in means]
    if not sizes[0] or (len(set(sizes)) > 1 and not all(is_named)):
        raise ValueError(
            f"The means of {listed(classes)} have {listed(sizes)} values. Give each one value per feature."
        )
    features = tuple(_keys(means[0]) if isinstance(means[0], _KEYED) else range(sizes[0]))
    if len(set(features)) < len(features):
        raise ValueError(f"The mean of {quoted(classes[0])} names a feature twice among {listed(features)}.")
    names = [f"means[{quoted(label)}]" for label in classes]
    vectors = [
        _read_numbers(read_vector, mean, features, name) for mean, name in zip(means, names, strict=True)
    ]
    return features, np.array(vectors)


def _read_covariances(
    value: object, classes: pd.Index, features: tuple[Label, ...], means: Sequence[object]
) -> Floats:
    """`(K, d, d)`, or `(1, d, d)` if one is given for all."""
    if isinstance(value, pd.DataFrame) and value.index.nlevels == 2:  # as from `groupby(...).cov()`
        value = {label: value.loc[label] for label in value.index.unique(0)}
    entries = {"covariances": value}
    if isinstance(value, _KEYED):
        keys = _keys(value)
        if (positions(keys, classes) >= 0).any() or not set(keys) <= set(features):
            names = [f"covariances[{quoted(label)}]" for label in classes]
            entries = dict(zip(names, in_class_order(value, classes, "`covariances`"), strict=True))
    elif np.array(value, object).ndim not in (0, 2) and np.array(value, object).size > 1:
        raise TypeError(
            "`covariances` is a bare list, which could go by class or by feature. Key it by class, as in "
            f"{{{quoted(classes[0])}: …, {quoted(classes[1])}: …}}, or give one matrix or one variance."
        )
    feature_orders = {tuple(_keys(mean)) for mean in means if isinstance(mean, _KEYED)}
    for name, entry in entries.items():
        goes_by_position = not isinstance(entry, _KEYED | pd.DataFrame) and not np.isscalar(entry)
        if goes_by_position and len(feature_orders) > 1:
            raise ValueError(
                f"`{name}` has no labels, and the means list their features in different orders. Give a "
                "DataFrame labelled by feature."
            )
    return np.array([_read_numbers(read_matrix, entry, features, name) for name, entry in entries.items()])


def _simplest(matrices: Floats) -> tuple[CovarianceType, Floats]:
    """The narrowest covariance type that holds `matrices`, and its factor."""
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    shared = (matrices == matrices[0]).all()
    uncorrelated = np.count_nonzero(matrices) == variances.size
    if uncorrelated and not shared:
        return "diagonal", np.sqrt(variances)
    if uncorrelated and (variances == variances[0, 0]).all():
        return "spherical", np.sqrt(variances[:1])
    if shared:
        return "shared", np.linalg.cholesky(matrices[:1])
    return "full", np.linalg.cholesky(matrices)


def _read_table(table: object, classes: pd.Index, name: Label) -> tuple[tuple[Label, ...], Floats]:
    """A discrete feature's levels, and P(level | class) `(K, L)`. A level that a class omits has none."""
    if isinstance(table, pd.DataFrame):
        rows_are_classes = (positions(table.index, classes) >= 0).all()
        table = dict(table.iterrows() if rows_are_classes else table.items())
    rows = []
    for label, row in zip(
        classes, in_class_order(table, classes, f"The table of {quoted(name)}"), strict=True
    ):
        if isinstance(row, float | int | np.number) and 0 <= row <= 1:
            row = {0: 1 - row, 1: row}
        if not isinstance(row, _KEYED):
            raise ValueError(
                f"The table of {quoted(name)} has {row!r} for {quoted(label)}. Give {{level: probability}}, "
                "or for a 0/1 feature the probability of 1."
            )
        rows.append({tidy(level): share for level, share in row.items()})
    levels = tuple(dict.fromkeys(level for row in rows for level in row))
    index = pd.Index(levels, tupleize_cols=False)
    shares = []
    for label, row in zip(classes, rows, strict=True):
        what = f"probability, for class {quoted(label)} and feature {quoted(name)},"
        shares.append(read_prevalence(dict.fromkeys(levels, 0) | row, index, what))
    return levels, np.array(shares)
