"""The sections of printed `Decisions`."""

import pandas as pd

from pmdecide._decisions.problem import Problem
from pmdecide._decisions.rate_limits import RateLimits
from pmdecide._math.risk import interval
from pmdecide._messages import counted
from pmdecide._public.display import Section, shares_line
from pmdecide._theory.scope import prevalence_source


def actions_section(problem: Problem) -> Section:
    """How many rows get each action, and at what mean risk."""
    counts, mean_risk = problem.by_action()
    table = pd.DataFrame({"rows": counts, "mean risk": mean_risk}, index=problem.actions.rename("action"))
    return "Actions", table


def prevalence_section(problem: Problem) -> Section | None:
    """The prevalence in use, with its interval if it is uncertain; None if it is unknown."""
    if problem.shares is None:
        return None
    classes = problem.predictions.classes
    heading = f"Prevalence, as {prevalence_source(problem)}"
    if problem.target_prevalence.draws is None:
        return heading, [shares_line(classes, problem.shares)]
    low, high = interval(
        problem.target_prevalence.draws.copy()
    )  # a copy, since `interval` sorts its argument
    table = pd.DataFrame({"mean": problem.shares, "low": low, "high": high}, index=classes)
    return f"{heading}, with its 89% interval", table


def limits_section(rate_limits: RateLimits, table: pd.DataFrame) -> Section:
    """What each limit on a rate does and costs, and how far it can be relied on."""
    assurance = "to hold 89% of the time"
    if rate_limits.source == "expected by the model":
        assurance = "and so only as good as the model"
    heading = (
        f"Limits on P(action | class), set on rows {rate_limits.source} {assurance}; the cost is per row"
    )
    return heading, table.drop(columns="rows")


def flags_section(problem: Problem) -> Section | None:
    """How many rows have each flag; None if no row has one."""
    flags = problem.predictions.flags()
    lines = [f"{counted(len(rows), 'row')}: {text}" for text, rows in flags.items() if len(rows)]
    return ("Flags", lines) if lines else None
