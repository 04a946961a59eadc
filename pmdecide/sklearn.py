"""A scikit-learn estimator over `pmdecide.fit`. It needs the extra `pmdecide[sklearn]`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pmdecide._data.frames import as_frame, as_pandas, is_name, tidy
from pmdecide._data.levels import is_declared, positions
from pmdecide._decisions.loss import Loss, LossLike, as_loss
from pmdecide._math.arrays import Ints
from pmdecide._math.risk import first_least
from pmdecide._messages import listed, quoted
from pmdecide._models.base import ModelSpec
from pmdecide._public.fit import Fit, fit
from pmdecide._types import Column, Label, Names, Table

__all__ = ["BayesClassifier"]


class BayesClassifier(ClassifierMixin, BaseEstimator):
    """A Bayesian classifier that predicts the action of least expected cost.

    It takes text columns and missing cells as they are. As everywhere in scikit-learn, labels and
    weights are matched to rows by position, results are arrays, and `score` is accuracy.

    Args:
        model: `Gaussian(...)`, `StudentT(...)` or `Auto()`, the default.
        loss: The costs that `predict` minimises. None means minimum error.
        random_state: Fixes the draws. Probabilities in closed form do not depend on it.

    Attributes:
        fit_ (Fit): The ordinary fit, for intervals, diagnostics and other prevalences.
        classes_ (numpy.ndarray): The labels, sorted, as the columns of `predict_proba` are.
        n_features_in_ (int): The number of columns in training.
        feature_names_in_ (numpy.ndarray): Their names, if they were all strings.

    Examples:
        >>> from sklearn.model_selection import cross_val_score
        >>> from pmdecide.sklearn import BayesClassifier
        >>> birds = pmd.datasets.penguins()
        >>> X, y = birds.drop(columns="species"), birds["species"]
        >>> accuracy = cross_val_score(BayesClassifier(pmd.Gaussian()), X, y, cv=3)
        >>> bool(accuracy.min() > 0.95)
        True
    """

    def __init__(
        self,
        model: ModelSpec | None = None,
        loss: LossLike | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model = model
        self.loss = loss
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self, X: Table, y: Column, sample_weight: Column | None = None, groups: Column | None = None
    ) -> Self:
        """Learn from labelled rows.

        Args:
            X: The rows by their features, as a DataFrame or an array.
            y: Each row's class. Every row must have one.
            sample_weight: Each row's weight, as for `pmdecide.fit`.
            groups: Each row's group, such as its subject, or the name of such a column, as for `pmdecide.fit`.

        Returns:
            This estimator, fitted.

        Examples:
            >>> from pmdecide.sklearn import BayesClassifier
            >>> X = pd.DataFrame({"length": [20, 22, 25, 27, 40, 44, 47, 52]})
            >>> y = ["carp", "carp", "carp", "carp", "pike", "pike", "pike", "pike"]
            >>> BayesClassifier(pmd.Gaussian()).fit(X, y).classes_.tolist()
            ['carp', 'pike']
        """
        rows = _as_checked_frame(X)
        y = as_pandas(y)
        validate_data(self, rows, y, skip_check_array=True)
        labels = _as_checked_labels(y)
        if sample_weight is not None:
            sample_weight = check_array(as_pandas(sample_weight), ensure_2d=False, input_name="sample_weight")
        if groups is not None and not is_name(groups):
            groups = np.asarray(as_pandas(groups))  # without an index, it is matched by position

        declared = isinstance(y, pd.Series) and is_declared(y)
        target = pd.Categorical(labels) if declared else labels
        seed: Any = self.random_state  # `fit` takes a RandomState too, though its signature names none
        fitted = fit(
            rows,
            target,
            self.model,
            weights=sample_weight,
            groups=groups,
            random_seed=seed,
            progressbar=False,
        )
        if self.loss is not None and not _may_be_renumbered(labels):
            fitted.decide(rows.iloc[:0], self._loss_for(fitted))  # so that a wrong loss fails at once

        self.classes_, self._class_positions = _classes_as_spelled(labels, fitted._fitted.classes)
        self.fit_ = fitted
        self._columns = rows.columns
        return self

    def predict_proba(self, X: Table, *, unmeasured: Names | None = None) -> np.ndarray:
        """The probability of each class in each row. The loss plays no part.

        Args:
            X: New rows, with the columns that `fit` was given.
            unmeasured: Columns that were not measured yet, as in `Fit.decide`. A DataFrame may lack them.

        Returns:
            An array with a row for each row of `X` and a column for each of `classes_`.

        Examples:
            >>> from pmdecide.sklearn import BayesClassifier
            >>> X = pd.DataFrame({"length": [20, 22, 25, 27, 40, 44, 47, 52]})
            >>> y = ["carp", "carp", "carp", "carp", "pike", "pike", "pike", "pike"]
            >>> classifier = BayesClassifier(pmd.Gaussian()).fit(X, y)
            >>> classifier.predict_proba(pd.DataFrame({"length": [23, 50]})).round(1)
            array([[1., 0.],
                   [0., 1.]])
        """
        rows, names = self._read_new_rows(X, unmeasured)
        probabilities = self.fit_.predict_proba(rows, unmeasured=names).to_numpy()
        return probabilities.take(self._class_positions, axis=1)

    def predict(self, X: Table, *, unmeasured: Names | None = None) -> np.ndarray:
        """The action of least risk for each row; with no loss, the most probable class.

        Args:
            X: New rows, with the columns that `fit` was given.
            unmeasured: Columns that were not measured yet, as in `Fit.decide`. A DataFrame may lack them.

        Returns:
            An array with one of the loss's actions, or one of `classes_`, for each row.

        Examples:
            >>> from pmdecide.sklearn import BayesClassifier
            >>> X = pd.DataFrame({"length": [20, 22, 25, 27, 40, 44, 47, 52]})
            >>> y = ["carp", "carp", "carp", "carp", "pike", "pike", "pike", "pike"]
            >>> new = pd.DataFrame({"length": [23, 50]})
            >>> BayesClassifier(pmd.Gaussian()).fit(X, y).predict(new).tolist()
            ['carp', 'pike']
            >>> loss = {"keep": {"carp": 0, "pike": 5}, "release": {"carp": 1, "pike": 0}}
            >>> BayesClassifier(pmd.Gaussian(), loss).fit(X, y).predict(new).tolist()
            ['keep', 'release']
        """
        if self.loss is None:
            probabilities = self.predict_proba(X, unmeasured=unmeasured)
            most_probable = first_least(-probabilities.T)
            return self.classes_[most_probable]
        rows, names = self._read_new_rows(X, unmeasured)
        actions = self.fit_.decide(rows, self._loss_for(self.fit_), unmeasured=names).actions
        # An action that is a class gets back any spaces that `y` had around it.
        spellings = {tidy(label): label for label in self.classes_.tolist() if tidy(label) != label}
        return np.array(actions.replace(spellings))

    def _loss_for(self, fitted: Fit) -> Loss:
        """The loss under the classes that were seen. A fold of cross-validation may lack a rare one."""
        classes = fitted._fitted.classes
        return as_loss(self.loss, classes)._only_for(classes)

    def _read_new_rows(self, X: Table, unmeasured: Names | None) -> tuple[pd.DataFrame, list[Label]]:
        """`X`, checked as scikit-learn does, under the column names that the fit knows; and those unmeasured."""
        check_is_fitted(self)
        X = as_pandas(X)
        rows = _as_checked_frame(X)
        names = self.fit_._fitted.schema.read_unmeasured(unmeasured)
        absent = set(self._columns) - set(rows.columns)
        if absent and hasattr(X, "columns") and absent.issubset(names):
            rows = rows.reindex(columns=self._columns)
        validate_data(self, rows, reset=False, skip_check_array=True)
        if set(rows.columns) == set(self._columns):
            return rows, names
        # Only one side has names, and scikit-learn has just warned that it goes by position.
        return rows.set_axis(self._columns, axis=1), names


def _as_checked_frame(X: Table) -> pd.DataFrame:
    """A DataFrame keeps its columns' types; anything else is first checked as scikit-learn's arrays are."""
    X = as_pandas(X)
    if not hasattr(X, "columns"):
        dtype = object if isinstance(X, list | tuple) else None  # NumPy turns numbers beside text into text
        X = check_array(X, dtype=dtype, ensure_all_finite="allow-nan", input_name="X")
    frame = as_frame(X)
    object_columns = frame.columns[frame.dtypes == np.dtype(object)]
    for name in object_columns:
        if not all(map(is_hashable, frame[name])):
            raise TypeError(
                f"Column {quoted(name)} holds a list, a dict or the like, but each cell of the argument must "
                "be a string, a number or missing. Drop the column."
            )
    return frame


def _as_checked_labels(y: Column) -> np.ndarray:
    """The labels `(n,)`, checked as scikit-learn's classifiers check theirs."""
    labels = column_or_1d(y, warn=True)
    if pd.isna(labels).any():
        raise ValueError("Input y contains NaN or None. Drop the rows that have no label.")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _may_be_renumbered(labels: np.ndarray) -> bool:
    """Whether the labels may be scikit-learn's own numbers for the classes that a loss names.

    `cross_val_predict` and the ensembles renumber them, and then ask for probabilities, which need no loss.
    """
    return labels.dtype.kind in "iu" and labels.min() >= 0


def _classes_as_spelled(labels: np.ndarray, classes: pd.Index) -> tuple[np.ndarray, Ints]:
    """The distinct `labels` that are among a fit's `classes`, sorted; and the position of each there.

    A fit strips the spaces around labels. But scorers compare with `y` as it is spelled, and take the
    classes to be sorted.
    """
    spellings = np.unique(labels)
    class_positions = positions(spellings, classes)
    is_class = class_positions >= 0
    shares_a_class = is_class & pd.Index(class_positions).duplicated(keep=False)
    if shares_a_class.any():
        raise ValueError(
            f"The labels {listed(spellings[shares_a_class])} differ only in spaces, and scikit-learn would score "
            "them as different classes. Strip them (`.str.strip()`)."
        )
    return spellings[is_class], class_positions[is_class]
