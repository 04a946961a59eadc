"""A frozen rule to and from the group `/policy`, which stands beside its fit's. docs/saving.md lists the names."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pmdecide._decisions.formula import COLUMN, OPERATIONS, Formula
from pmdecide._decisions.frozen import FrozenRule, Promise
from pmdecide._decisions.loss import Loss
from pmdecide._decisions.loss_table import LossTable
from pmdecide._decisions.prevalence import TargetPrevalence
from pmdecide._decisions.rate_limits import Limit
from pmdecide._decisions.uncertain import Uncertain
from pmdecide._math.arrays import Floats
from pmdecide._models.stored import Group, Json, Variable, coordinates
from pmdecide._storage.codec import decode, encode


def policy_to_stored(rule: FrozenRule) -> Group:
    table = rule.loss._costs
    draws: list[Floats] = [np.empty(0)]
    settings: dict[str, Json] = {
        "actions": encode(table.numbers.index),
        "priced_classes": encode(table.numbers.columns),
        "varying": [[*cell, _cost_to_stored(cost, draws)] for cell, cost in table.varying.items()],
        "unmeasured": encode(list(rule.unmeasured)),
        "limits": [list(limit) for limit in rule.limits],
        "promise": None if rule.promise is None else encode(list(rule.promise)),
    }
    variables = {
        **coordinates(table.numbers.index, "action"),
        **coordinates(table.numbers.columns, "priced_class"),
        **coordinates(rule.classes, "class"),
        "costs": Variable(("action", "priced_class"), table.numbers.to_numpy()),
        "surcharges": Variable(("action", "class"), rule.surcharges),
        "prices": Variable(("action",), rule.prices),
    }
    if len(draws) > 1:
        variables["cost_draws"] = Variable(("cost_draw",), np.concatenate(draws))
    if rule.prevalence.shares is not None:
        variables["prevalence"] = Variable(("class",), rule.prevalence.shares)
    if rule.prevalence.draws is not None:
        variables["prevalence_draws"] = Variable(("class", "sample"), rule.prevalence.draws)
    return Group(settings, variables)


def policy_from_stored(group: Group, classes: pd.Index) -> FrozenRule:
    numbers = group.array("costs", "action", "priced_class")
    labels = decode(group.settings["actions"]), decode(group.settings["priced_classes"])
    draws = iter(group.array("cost_draws", "cost_draw") if "cost_draws" in group.variables else ())
    varying = {(row, k): _cost_from_stored(cost, draws) for row, k, cost in group.setting("varying", list)}
    shares = group.optional_array("prevalence", "class")
    stated = TargetPrevalence("stated", shares, group.optional_array("prevalence_draws", "class", "sample"))
    promise = group.optional_setting("promise", list)
    return FrozenRule(
        classes=classes,
        loss=Loss._of(LossTable(pd.DataFrame(numbers, *labels), varying, oriented=True)),
        prevalence=TargetPrevalence() if shares is None else stated,
        unmeasured=tuple(decode(group.settings["unmeasured"])),
        limits=tuple(Limit(*limit) for limit in group.setting("limits", list)),
        surcharges=group.array("surcharges", "action", "class"),
        prices=group.array("prices", "action"),
        promise=None if promise is None else Promise(*decode(promise)),
    )


def _cost_to_stored(cost: Formula | Uncertain | float, draws: list[Floats]) -> Json:
    """An uncertain part's draws are added to `draws`, in the order in which they are read back."""
    if isinstance(cost, float):
        return cost
    if isinstance(cost, Uncertain):
        draws.append(cost.draws)
        return {"mean": cost.mean, "draws": len(cost.draws)}
    if cost._operation == COLUMN:
        return {"column": encode(cost._operands[0])}
    return {
        "operation": cost._operation,
        "operands": [_cost_to_stored(inner, draws) for inner in cost._operands],
    }


def _cost_from_stored(node: Json, draws: Iterator[float]) -> Formula | Uncertain:
    """It can build nothing but arithmetic."""
    match node:
        case {"mean": float(mean), "draws": int(n_draws)}:
            return Uncertain(mean, np.fromiter(draws, float, n_draws))
        case {"column": name}:
            return Formula(COLUMN, (decode(name),))
        case {"operation": str(operation), "operands": list(operands)} if operation in OPERATIONS:
            inner = (one if isinstance(one, float) else _cost_from_stored(one, draws) for one in operands)
            return Formula(operation, tuple(inner))
    raise ValueError(f"{node!r} is no cost.")
