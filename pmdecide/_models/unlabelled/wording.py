"""What became of the unlabelled rows, in plain words."""

from pmdecide._data.unlabelled import most_unlabelled_rows
from pmdecide._math.disclosure import FEWEST_ROWS
from pmdecide._messages import counted
from pmdecide._models.base import ClassModel

_ALL_BUT_FULL_WEIGHT = 0.999  # the rest is rounding


def unlabelled_note(n_rows: int, model: ClassModel, was_weighed: bool) -> str:
    """`was_weighed` says whether the spec was free to give the `n_rows` less weight."""
    rows = counted(n_rows, "unlabelled row")
    if n_rows == most_unlabelled_rows(model.design.schema):
        rows += ", the most that a fit takes"
    share = model.unlabelled_weight / n_rows
    if share >= _ALL_BUT_FULL_WEIGHT:
        return f"Used {rows}, at full weight."
    if share > 0:
        return (
            f"Used {rows}, at {share:.1%} weight on average: as much as {model.unlabelled_weight:,.0f} rows."
        )
    if was_weighed and n_rows >= FEWEST_ROWS:
        return f"Gave no weight to {rows}: they did not help to predict the labels."
    return f"Gave no weight to {rows}: it takes {FEWEST_ROWS} distinct ones in a class."
