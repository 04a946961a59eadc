"""A scikit-learn estimator over `pmdecide.fit`. It needs the extra `pmdecide[sklearn]`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pmdecide._data.frames import as_frame, tidy
from pmdecide._data.levels import is_declared, positions
from pmdecide._decisions.loss import Loss
from pmdecide._math.risk import first_least
from pmdecide._messages import listed, quoted
from pmdecide._models.specs import Model
from pmdecide._public.fit import fit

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
    """

    def __init__(
        self,
        model: Model | None = None,
        loss: Loss | Mapping[Any, Any] | pd.DataFrame | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model = model
        self.loss = loss
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows `X` and labels `y`. A row of weight w counts as w rows."""
        rows = _table(X)
        validate_data(self, rows, y, skip_check_array=True)
        labels = column_or_1d(y, warn=True)
        if pd.isna(labels).any():
            raise ValueError("Input y contains NaN or None. Drop the rows that have no label.")
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        declared = isinstance(y, pd.Series) and is_declared(y)
        target = pd.Categorical(labels) if declared else labels
        seed: Any = self.random_state
        fitted = fit(rows, target, self.model, weights=sample_weight, random_seed=seed, progressbar=False)
        if self.loss is not None:
            fitted.decide(rows.iloc[:0], self.loss)  # so that a loss for other classes fails now

        # Scorers compare with `y` as it is spelled, and take the classes to be sorted.
        spelled = np.unique(labels)
        found = positions(spelled, fitted.classes)
        if (twice := pd.Index(found).duplicated(keep=False) & (found >= 0)).any():
            raise ValueError(
                f"The labels {listed(spelled[twice])} differ only in spaces, and scikit-learn would score "
                "them as different classes. Strip them (`.str.strip()`)."
            )
        self.fit_, self.classes_ = fitted, spelled[found >= 0]
        self._order, self._columns = found[found >= 0], rows.columns
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """P(class | row), with a column for each of `classes_`. The loss plays no part."""
        rows = self._rows(X)
        return self.fit_.predict_proba(rows).to_numpy().take(self._order, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The action of least risk for each row; with no loss, the most probable class."""
        if self.loss is None:
            best = first_least(-self.predict_proba(X).T)
            return self.classes_[best]
        rows = self._rows(X)
        actions = self.fit_.decide(rows, self.loss).actions
        return np.array(actions.replace({tidy(c): c for c in self.classes_.tolist() if tidy(c) != c}))

    def _rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        rows = _table(X)
        validate_data(self, rows, reset=False, skip_check_array=True)
        # Where only one side has names, scikit-learn has just warned that it goes by position.
        return rows if set(rows.columns) == set(self._columns) else rows.set_axis(self._columns, axis=1)


def _table(X: Any) -> pd.DataFrame:
    """A DataFrame keeps its columns' types; anything else is first checked as scikit-learn's arrays are."""
    if not hasattr(X, "columns"):
        dtype = object if isinstance(X, list | tuple) else None  # NumPy turns numbers beside text into text
        X = check_array(X, dtype=dtype, ensure_all_finite="allow-nan", input_name="X")
    frame = as_frame(X)
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        if not all(map(is_hashable, frame[name])):
            raise TypeError(
                f"Column {quoted(name)} holds a list, a dict or the like, but each cell of the argument must "
                "be a string, a number or missing. Drop the column."
            )
    return frame
