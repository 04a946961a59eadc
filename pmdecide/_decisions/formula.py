"""Costs that vary by row, as arithmetic on columns. A formula is a tree of plain values, and never code."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd

from pmdecide._data.frames import as_series, is_foreign, is_name, tidy
from pmdecide._decisions.uncertain import Uncertain, is_uncertain, read_uncertain, resized_draws
from pmdecide._math.arrays import Floats
from pmdecide._messages import quoted
from pmdecide._types import Label

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "−": np.subtract,
    "×": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negative": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
}

# NumPy's numbers and arrays do their arithmetic with a formula through these.
_ARITHMETIC = {OPERATIONS[name]: name for name in OPERATIONS if name not in ("min", "max")}

# The two leaves of a formula. The first has a column's name for its operand, and the second a Series.
COLUMN = "column"
VALUES = "values"

# How tightly each operation binds when it is printed. Names, numbers and functions bind tightest.
_PRECEDENCE = {"+": 1, "−": 1, "×": 2, "/": 2, "negative": 2, "^": 3}
_TIGHTEST = 4


class Term(NamedTuple):
    """One term of a cost: `scale`, a number or one for each row, times an uncertain `factor` if it has one."""

    scale: Floats | float
    factor: Uncertain | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """A cost for each row. Made by `column`, and by arithmetic on the result.

    It takes `+`, `-`, `*`, `/`, `**` and `abs`, with numbers, Series and other formulas. It may be multiplied
    by a PyMC distribution or by draws, and have them added.

    Examples:
        >>> (pmd.column("amount") - pmd.column("assets")) * 0.6 + 25
        (amount − assets) × 0.6 + 25
    """

    _operation: str
    _operands: tuple[Any, ...]

    # pandas then leaves its arithmetic with a formula to the formula.
    __pandas_priority__ = 5000

    def clip(self, lower: object = None, upper: object = None) -> "Formula":
        """Keep the cost within bounds.

        Args:
            lower: The least cost, as a number or a formula.
            upper: The greatest cost, likewise.

        Returns:
            The bounded formula.

        Examples:
            >>> (pmd.column("claim") - 500).clip(0, 10_000)
            min(max(claim − 500, 0), 10000)
        """
        bounded = self if _is_no_bound(lower, -np.inf) else _combined("max", self, lower)
        return bounded if _is_no_bound(upper, np.inf) else _combined("min", bounded, upper)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> "Formula":
        if ufunc not in _ARITHMETIC or method != "__call__" or options:
            _refuse(f"go through `np.{ufunc.__name__}`")
        return _combined(_ARITHMETIC[ufunc], *inputs)

    # Python would answer these with one True or False for all rows, and the cost would be a constant.
    def __eq__(self, other: object) -> NoReturn:
        _refuse("be compared")

    __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        _refuse("be true or false")

    def __add__(self, other: object) -> "Formula":
        return _combined("+", self, other)

    def __radd__(self, other: object) -> "Formula":
        return _combined("+", other, self)

    def __sub__(self, other: object) -> "Formula":
        return _combined("−", self, other)

    def __rsub__(self, other: object) -> "Formula":
        return _combined("−", other, self)

    def __mul__(self, other: object) -> "Formula":
        return _combined("×", self, other)

    def __rmul__(self, other: object) -> "Formula":
        return _combined("×", other, self)

    def __truediv__(self, other: object) -> "Formula":
        return _combined("/", self, other)

    def __rtruediv__(self, other: object) -> "Formula":
        return _combined("/", other, self)

    def __pow__(self, other: object) -> "Formula":
        return _combined("^", self, other)

    def __rpow__(self, other: object) -> "Formula":
        return _combined("^", other, self)

    def __neg__(self) -> "Formula":
        return _combined("negative", self)

    def __abs__(self) -> "Formula":
        return _combined("abs", self)

    def __repr__(self) -> str:
        text, _ = _written(self)
        return text

    def _leaves(self) -> Iterator[object]:
        """Its columns and Series, each as a formula; its numbers; and its uncertain parts."""
        if self._operation in (COLUMN, VALUES):
            yield self
            return
        for operand in self._operands:
            yield from operand._leaves() if isinstance(operand, Formula) else [operand]

    def _fingerprint(self) -> tuple[str, list[float]]:
        """Equal for formulas that give the same costs. The text alone would not tell one Series from another."""
        series = [
            leaf._operands[0]
            for leaf in self._leaves()
            if isinstance(leaf, Formula) and leaf._operation == VALUES
        ]
        return repr(self), [pd.util.hash_pandas_object(as_series(values)).sum() for values in series]

    def _uncertain_parts(self) -> list[Any]:
        return [leaf for leaf in self._leaves() if not isinstance(leaf, Formula | float)]

    def _with_uncertain_parts(self, parts: Iterator[Uncertain]) -> Self:
        """With these `parts` in place of its `_uncertain_parts`, in their order."""
        if self._operation in (COLUMN, VALUES):
            return self
        operands: list[object] = []
        for operand in self._operands:
            if isinstance(operand, Formula):
                operands.append(operand._with_uncertain_parts(parts))
            else:
                operands.append(operand if isinstance(operand, float) else next(parts))
        return type(self)(self._operation, tuple(operands))


def column(name: Label) -> Formula:
    """Stand for a column of the rows to be decided on, in a cost that differs from row to row.

    Args:
        name: The column. It need not be a feature.

    Returns:
        A formula, which takes arithmetic and serves as a cell of a `Loss`.

    Examples:
        >>> lost = 25 + 0.6 * pmd.column("amount")
        >>> loss = pmd.Loss({"lend": {"repays": 0, "defaults": lost}, "refuse": {"repays": 50, "defaults": 0}})
        >>> loans = pd.DataFrame({"amount": [100, 5000]})
        >>> p = pd.DataFrame({"repays": [0.9, 0.9], "defaults": [0.1, 0.1]})
        >>> pmd.decide(p, loss, data=loans).actions.tolist()
        ['lend', 'refuse']
    """
    if not is_name(name):
        raise TypeError("`column` takes the name of one column. A Series can be a cost as it is.")
    _explain_to_pytensor()
    return Formula(COLUMN, (tidy(name),))


def by_row(cost: object) -> Formula | None:
    """`cost` as a formula, if it is one or is a Series; otherwise None."""
    if isinstance(cost, Formula):
        return cost
    if isinstance(cost, pd.Series):
        return Formula(VALUES, (cost.copy(),))
    return Formula(VALUES, (cost,)) if is_foreign(cost) else None


def terms(operand: object, read: Callable[[Formula], Floats]) -> list[Term]:
    """A formula or one of its operands, as a sum. `read` gives the values `(n,)` of a column or a Series."""
    if isinstance(operand, float):
        return [Term(operand)]
    if isinstance(operand, Uncertain):
        return [Term(1.0, operand)]
    assert isinstance(operand, Formula)
    operation = operand._operation
    if operation in (COLUMN, VALUES):
        return [Term(read(operand))]
    sums = [terms(inner, read) for inner in operand._operands]
    if all(term.factor is None for each in sums for term in each):
        return [Term(OPERATIONS[operation](*(term.scale for (term,) in sums)))]

    *earlier, last = sums
    first = earlier[0] if earlier else []
    if operation == "+":
        return first + last
    if operation in ("−", "negative"):
        return first + [Term(-term.scale, term.factor) for term in last]
    if operation == "/":
        (divisor,) = last
        return [Term(term.scale / divisor.scale, term.factor) for term in first]
    return [Term(a.scale * b.scale, _product(a.factor, b.factor)) for a in first for b in last]


def _is_no_bound(bound: object, infinity: float) -> bool:
    return bound is None or (isinstance(bound, Real) and float(bound) == infinity)


def _refuse(what: str) -> NoReturn:
    raise TypeError(
        f"A formula cannot {what}: it takes only +, -, *, /, **, `abs` and `.clip(lower, upper)`. Use `.clip` for "
        "a floor or a cap. For anything else, add the result to the rows as a column, and name it in `pmd.column`."
    )


def _explain_to_pytensor() -> None:
    """PyTensor leaves `+`, `-` and `*` to a formula, but never `/`. So its error is made to give the way round."""
    tensor = sys.modules.get("pytensor.tensor")  # slow to import, and already there if the user has PyMC
    converter = getattr(tensor, "_as_tensor_variable", None)
    if converter is not None and Formula not in converter.registry:
        converter.register(Formula, _refuse_as_tensor)


def _refuse_as_tensor(formula: Formula, *_: object, **__: object) -> NoReturn:
    raise TypeError(
        f"PyMC cannot take the formula {formula}. To divide a distribution by it, multiply by its inverse, as in "
        "`share * (1 / pmd.column('amount'))`."
    )


def _product(first: Uncertain | None, second: Uncertain | None) -> Uncertain | None:
    if first is None or second is None:
        return first or second
    n_draws = max(len(first.draws), len(second.draws))
    draws = resized_draws(first.draws, n_draws) * resized_draws(second.draws, n_draws)
    return Uncertain(float(draws.mean()), draws)


def _combined(operation: str, *given: object) -> Formula:
    """Refused unless the result is a sum of terms, so that no row needs draws of its own."""
    formula = Formula(operation, tuple(map(_as_operand, given)))
    certain = {"+": (), "−": (), "×": (), "negative": (), "/": formula._operands[1:]}
    if Formula(operation, certain.get(operation, formula._operands))._uncertain_parts():
        raise ValueError(
            "In a formula, an uncertain number may be added, subtracted or multiplied, and no more. Do the rest "
            "on the distribution itself, as in `pmd.column('amount') * (1 / rate)`."
        )
    return formula


def _as_operand(value: object) -> object:
    formula = by_row(value)
    if formula is not None:
        return formula
    if is_uncertain(value):
        return value
    if isinstance(value, Real) and np.isfinite(float(value)):
        return float(value)
    remedy = f" Write `pmd.column({quoted(value)})` for a column." if isinstance(value, str) else ""
    raise TypeError(
        f"A formula takes finite numbers, Series, distributions and draws, not {quoted(value)}.{remedy}"
    )


def _written(operand: Any) -> tuple[str, int]:
    """An operand as text, and how tightly that text binds."""
    if isinstance(operand, float):
        return f"{operand:.12g}".replace("-", "−", operand < 0), _TIGHTEST if operand >= 0 else 1
    if isinstance(operand, Uncertain):
        return str(operand), 0
    if not isinstance(operand, Formula):
        return _written(read_uncertain({"A part of the formula": operand})[0])
    operation = operand._operation
    if operation == VALUES:
        return "by row", _TIGHTEST
    if operation == COLUMN:
        (name,) = operand._operands
        return name if isinstance(name, str) and name.isidentifier() else f"column({quoted(name)})", _TIGHTEST
    if operation not in _PRECEDENCE:
        return f"{operation}({', '.join(_written(inner)[0] for inner in operand._operands)})", _TIGHTEST

    def enclosed(inner: object, least: int) -> str:
        text, binding = _written(inner)
        return text if binding >= least else f"({text})"

    level = _PRECEDENCE[operation]
    if operation == "negative":
        return f"−{enclosed(operand._operands[0], level)}", 1
    left, right = operand._operands
    left_text = enclosed(left, level + (operation == "^"))
    right_text = enclosed(right, level + (operation != "×"))
    return f"{left_text} {operation} {right_text}", level
