"""The few values of a setting that a search steps between."""


def beside(value: float, ladder: tuple[float, ...]) -> list[float]:
    """The rungs just below and above `value`."""
    position = ladder.index(value)
    return [ladder[j] for j in (position - 1, position + 1) if 0 <= j < len(ladder)]
