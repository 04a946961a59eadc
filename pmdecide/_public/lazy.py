"""Predictions and decisions for a Dask DataFrame: the in-memory ones, partition by partition."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any, NoReturn

import pandas as pd

from pmdecide._data.frames import is_dask
from pmdecide._decisions.problem import Problem
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions

_ALL_ROWS_AT_ONCE = "needs all rows at once, so it cannot run on a Dask DataFrame. Call `.compute()` first."


def by_partition(fitted: FittedModel, new: Any, answer: Callable[[FittedModel, pd.DataFrame], Any]) -> Any:
    """A Dask collection of `answer` for each partition. Workers get the fit once, without its rows."""
    import dask

    quiet = replace(fitted.without_rows(), sampling=replace(fitted.sampling, progressbar=False))
    meta = answer(quiet, new._meta)  # bad arguments and absent columns fail here, and not on a worker
    return new.map_partitions(
        _apply, dask.delayed(quiet, traverse=False), answer, meta=meta, enforce_metadata=False
    )


def _apply(
    partition: pd.DataFrame, fitted: FittedModel, answer: Callable[[FittedModel, pd.DataFrame], Any]
) -> Any:
    return answer(fitted, partition)


def settled(prevalence: Any) -> Any:
    """Shares or counts as every partition can use them: a Dask Series of them is computed once."""
    if isinstance(prevalence, str):
        raise ValueError(f"`prevalence={prevalence!r}` {_ALL_ROWS_AT_ONCE}")
    return prevalence.compute() if is_dask(prevalence) else prevalence


class LazyDecisions:
    """Decisions on a Dask DataFrame. Each attribute is the Dask counterpart of that of `Decisions`."""

    def __init__(
        self, fitted: FittedModel, new: Any, loss: Any, prevalence: Any, counts: Any, capacity: Any
    ) -> None:
        if capacity is not None:
            raise ValueError(f"`capacity` {_ALL_ROWS_AT_ONCE}")
        self._fitted, self._new, self._options = fitted, new, (loss, settled(prevalence), settled(counts))
        _decide(fitted, new._meta, *self._options)

    def _lazy(self, attribute: str) -> Any:
        options, pick = self._options, attrgetter(attribute)
        return by_partition(
            self._fitted, self._new, lambda fitted, rows: pick(_decide(fitted, rows, *options))
        )

    @property
    def actions(self) -> Any:
        """A Dask Series."""
        return self._lazy("actions")

    @property
    def probabilities(self) -> Any:
        """A Dask DataFrame, a column per class."""
        return self._lazy("probabilities")

    @property
    def risks(self) -> Any:
        """A Dask DataFrame, a column per action."""
        return self._lazy("risks")

    @property
    def table(self) -> Any:
        """A Dask DataFrame."""
        return self._lazy("table")

    def compute(self) -> Decisions:
        """Bring the rows into memory, for everything that needs them together."""
        return _decide(self._fitted, self._new.compute(), *self._options)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Decisions, name):
            raise AttributeError(f"`{name}` {_ALL_ROWS_AT_ONCE}")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Lazy decisions on {self._new.npartitions:,} partitions: .actions, .probabilities, .risks, .table"


def _decide(fitted: FittedModel, rows: pd.DataFrame, loss: Any, prevalence: Any, counts: Any) -> Decisions:
    predictions = ModelPredictions.read(fitted, rows)
    return Decisions(Problem.solve(predictions, loss, prevalence, counts, None, predictions.rows.frame))
