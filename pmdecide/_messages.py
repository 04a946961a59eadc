"""How the package words and raises what it has to tell the user."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

MOST_LISTED = 6  # enough labels to recognise a fault by, and few enough for one line

_PACKAGE_FOLDER = str(Path(__file__).parent)

_is_quiet = ContextVar("is_quiet", default=False)


class DataWarning(UserWarning):
    """Something in the data or the fit deserves a look before anyone acts on the result.

    Examples:
        Make a scheduled job stop at such a warning:

        >>> import warnings
        >>> table = pd.DataFrame({"length": [1, 2, 5, 6, 4], "kind": ["carp", "carp", "pike", "pike", None]})
        >>> with warnings.catch_warnings(action="error", category=pmd.DataWarning):
        ...     try:
        ...         pmd.fit(table, "kind", pmd.Gaussian())
        ...     except pmd.DataWarning as warning:
        ...         print(warning)
        Left out 1 row with no label: 4. To learn from such rows, pass them to `fit` as `unlabelled=`.
    """


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the user's line and not at ours."""
    if not _is_quiet.get():
        warnings.warn(message, DataWarning, skip_file_prefixes=(_PACKAGE_FOLDER,))


@contextmanager
def without_data_warnings() -> Iterator[None]:
    """Silence `warn` on this thread alone. Python's warning filters would silence every thread."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def python_scalar(value: object) -> object:
    """A NumPy scalar as Python's own number or text; any other value as it is."""
    return value.item() if isinstance(value, np.generic) else value


def quoted(value: object) -> str:
    """A label as the user would type it."""
    return repr(python_scalar(value))


def listed(values: Iterable[object], most: int = MOST_LISTED) -> str:
    """The first few labels, and how many more there are."""
    values = list(values)
    text = ", ".join(quoted(value) for value in values[:most])
    if len(values) > most:
        text += f" and {len(values) - most:,} more"
    return text


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows". `plural` is for nouns that do not add an s."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{round(number, 2):,.10g} {noun}"


_MOST_NUMBERS_SHOWN = 6


def roughly(value: float) -> str:
    """To three digits, without an exponent where a person would write none."""
    return f"{float(f'{value:.3g}'):,.12g}"


def numbers(values: np.ndarray) -> str:
    """One number if all agree, a few in full, or else their range."""
    flat = np.ravel(values)
    if (flat == flat[0]).all():
        return f"{flat[0]:.4g}"
    if np.ndim(values) == 2 and (values == values[0]).all():
        flat = values[0]
    if len(flat) > _MOST_NUMBERS_SHOWN:
        return f"{flat.min():.3g} to {flat.max():.3g}"
    return f"[{', '.join(f'{value:.4g}' for value in flat)}]"
