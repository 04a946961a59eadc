"""Predictions and decisions for a Dask DataFrame: the in-memory ones, partition by partition."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import pandas as pd

from pmdecide._data.dask.fingerprints import PartitionsSeen
from pmdecide._data.frames import is_dask
from pmdecide._decisions.frozen import FrozenRule
from pmdecide._decisions.loss import LossLike
from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import AtMost, RateLimits
from pmdecide._decisions.reference_rows import rows_of_fit, within_limits
from pmdecide._models.fitted import FittedModel
from pmdecide._models.predictions import ModelPredictions
from pmdecide._public.decisions import Decisions
from pmdecide._types import ByLabel, Names, StatedPrevalence

if TYPE_CHECKING:
    import dask.dataframe as dd

type Answer = Callable[[FittedModel, pd.DataFrame], pd.DataFrame | pd.Series]
"""From a fit and rows in memory to a result with the rows' index."""

_ALL_ROWS_AT_ONCE = "needs all rows at once, so it cannot run on a Dask DataFrame. Call `.compute()` first."


def by_partition(
    fitted: FittedModel, new: "dd.DataFrame", answer: Answer, seen: PartitionsSeen | None = None
) -> "dd.DataFrame | dd.Series":
    """A Dask collection of `answer` for each partition. Workers get the fit once, without its rows.

    Results that must be about the same rows share one record of the partitions `seen`.
    """
    import dask

    quiet = replace(fitted.without_rows(), sampling=replace(fitted.sampling, progressbar=False))
    meta = answer(quiet, new._meta)  # bad arguments and absent columns fail here, and not on a worker
    if isinstance(meta, pd.DataFrame):  # Dask cannot write objects, and mixed labels are written as text
        meta = meta.astype(dict.fromkeys(meta.columns[meta.dtypes == "object"], "string"))
    shipped = dask.delayed(quiet, traverse=False)
    record = dask.delayed(seen or PartitionsSeen(new.npartitions), traverse=False)
    return new.map_partitions(_answer_partition, shipped, record, answer, meta=meta, enforce_metadata=False)


def _answer_partition(
    partition: pd.DataFrame, fitted: FittedModel, seen: PartitionsSeen, answer: Answer
) -> pd.DataFrame | pd.Series:
    result = answer(fitted, partition)
    seen.add(pd.DataFrame(partition).filter(fitted.schema.columns))
    return result


def for_all_partitions(prevalence: "StatedPrevalence | dd.Series | None") -> StatedPrevalence | None:
    """Shares or counts as every partition can use them: a Dask Series of them is computed once."""
    if isinstance(prevalence, str):
        raise ValueError(f"`prevalence={prevalence!r}` {_ALL_ROWS_AT_ONCE}")
    if is_dask(prevalence):
        lazy: dd.Series = prevalence
        return lazy.compute()
    return prevalence


def lazily_decided(
    fitted: FittedModel,
    new: "dd.DataFrame",
    loss: LossLike | None,
    prevalence: StatedPrevalence | None,
    prevalence_counts: ByLabel[float] | None,
    capacity: ByLabel[int] | None,
    at_most: AtMost | None,
    unmeasured: Names | None,
) -> "LazyDecisions":
    """The arguments of `decide` are read on no rows, so that bad ones fail now. That rule serves all partitions."""
    if capacity is not None:
        raise ValueError(f"`capacity` {_ALL_ROWS_AT_ONCE}")
    no_rows = ModelPredictions.read(fitted, new._meta, unmeasured)
    stated = for_all_partitions(prevalence), for_all_partitions(prevalence_counts)
    problem = Problem.solve(no_rows, loss, *stated, frame=no_rows.rows.frame)
    problem = within_limits(problem, at_most, lambda: rows_of_fit(fitted, no_rows.unmeasured))
    return LazyDecisions(fitted, FrozenRule.of(problem), new, problem.rate_limits)


def _solved(rule: FrozenRule, fitted: FittedModel, rows: pd.DataFrame) -> Problem:
    return rule.solve(ModelPredictions.read(fitted, rows, rule.unmeasured or None))


class LazyDecisions:
    """Decisions on a Dask DataFrame. Each attribute is the Dask counterpart of that of `Decisions`.

    Examples:
        >>> import dask.dataframe as dd
        >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
        >>> pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1).decide(rows)
        Lazy decisions on 2 partitions: .actions, .probabilities, .risks, .table
    """

    def __init__(
        self,
        fitted: FittedModel,
        rule: FrozenRule,
        new: "dd.DataFrame",
        rate_limits: RateLimits | None = None,
    ) -> None:
        self._fitted = fitted
        self._rule = rule
        self._new = new
        self._rate_limits = rate_limits
        self._seen = PartitionsSeen(new.npartitions)
        _solved(rule, fitted, new._meta)  # an absent column fails now, and not when a result is asked for

    def _lazy(self, attribute: str) -> "dd.DataFrame | dd.Series":
        rule = self._rule  # the workers must not be sent `self`, which holds the whole table

        def answer(fitted: FittedModel, rows: pd.DataFrame) -> pd.DataFrame | pd.Series:
            return getattr(Decisions(_solved(rule, fitted, rows)), attribute)

        return by_partition(self._fitted, self._new, answer, self._seen)

    @property
    def actions(self) -> "dd.Series":
        """The action for each row.

        Examples:
            >>> import dask.dataframe as dd
            >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(rows).actions.compute().tolist()
            ['well', 'ill']
        """
        return self._lazy("actions")

    @property
    def probabilities(self) -> "dd.DataFrame":
        """P(class | row), a column per class.

        Examples:
            >>> import dask.dataframe as dd
            >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(rows).probabilities["ill"].compute().round(2).tolist()
            [0.12, 0.98]
        """
        return self._lazy("probabilities")

    @property
    def risks(self) -> "dd.DataFrame":
        """The expected cost of each action, a column per action.

        Examples:
            >>> import dask.dataframe as dd
            >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(rows).risks["ill"].compute().round(2).tolist()
            [0.88, 0.02]
        """
        return self._lazy("risks")

    @property
    def table(self) -> "dd.DataFrame":
        """What to do, at what risk, and how settled that is, with the columns of `Decisions.table`.

        Examples:
            >>> import dask.dataframe as dd
            >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> model.decide(rows).table[["action", "risk"]].compute().round(2)
              action  risk
            0   well  0.12
            1    ill  0.02
        """
        return self._lazy("table")

    def compute(self) -> Decisions:
        """Bring the rows into memory, for everything that needs them together.

        Returns:
            The decisions on all the rows.

        Examples:
            >>> import dask.dataframe as dd
            >>> rows = dd.from_dict({"x": [0.0, 3.0]}, npartitions=2)
            >>> model = pmd.known({"well": {"x": 0}, "ill": {"x": 2}}, covariances=1)
            >>> len(model.decide(rows).compute())
            2
        """
        problem = _solved(self._rule, self._fitted, self._new.compute())
        return Decisions(replace(problem, rate_limits=self._rate_limits), frozen=self._rule)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Decisions, name):
            raise AttributeError(f"`{name}` {_ALL_ROWS_AT_ONCE}")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Lazy decisions on {self._new.npartitions:,} partitions: .actions, .probabilities, .risks, .table"
