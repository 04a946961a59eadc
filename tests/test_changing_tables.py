"""A Dask table that differs between reads is refused by name, and one that does not never is."""

from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import COSTS, fish

import pmdecide as pmd

TABLE = fish(sizes={"pike": 150, "bream": 60, "carp": 190}).assign(lake=["n", "s", "s", "e"] * 100, w=1.0)


@pytest.fixture(autouse=True)
def threads():
    with dask.config.set(scheduler="threads"):
        yield


def changing(change, after=1):
    """Four partitions, of which the third is changed once it has been read `after` times."""
    reads = []

    def read(number):
        reads.append(number)
        part = TABLE[100 * number : 100 * (number + 1)]
        return change(part) if number == 2 and reads.count(2) > after else part

    return dd.from_map(read, range(4), meta=TABLE[:0], label=uuid4().hex)


def with_cell(column, value):
    return lambda part: part.assign(**{column: part[column].mask(np.arange(len(part)) == 7, value)})


CHANGES = {
    "fewer rows": lambda part: part[:50],
    "no rows": lambda part: part[:0],
    "more rows": lambda part: pd.concat([part, part]),
    "one number": with_cell("x1", 10.0),
    "one blank": with_cell("x1", np.nan),
    "one weight": with_cell("w", 2.0),
    "a new level": with_cell("lake", "w"),
    "a new class": with_cell("kind", "eel"),
    "two signs": lambda part: part.assign(x0=-part["x0"], x1=-part["x1"]),
    "labels on other rows": lambda part: part.assign(kind=np.roll(part["kind"].to_numpy(), 1)),
}


@pytest.mark.parametrize("after", [1, 2])
@pytest.mark.parametrize("change", CHANGES)
def test_a_fit_names_it(change, after):
    with pytest.raises(ValueError, match=r"differs between reads.*persist"):
        pmd.fit(changing(CHANGES[change], after), "kind", pmd.Gaussian(), weights="w")


def test_an_update_names_it_and_the_remedy_works():
    fit = pmd.fit(TABLE, "kind", pmd.Gaussian(), weights="w")
    with pytest.raises(ValueError, match="100 rows, and then 50"):
        fit.update(changing(CHANGES["fewer rows"]), "kind", weights="w")
    persisted = pmd.fit(changing(CHANGES["fewer rows"]).persist(), "kind", pmd.Gaussian(), weights="w")
    pd.testing.assert_frame_equal(persisted.predict_proba(TABLE), fit.predict_proba(TABLE))


def test_rows_may_come_in_another_order():
    shuffled = changing(lambda part: part[::-1].set_axis(part.index))
    far, near = (pmd.fit(data, "kind", pmd.Gaussian(), weights="w") for data in (shuffled, TABLE))
    pd.testing.assert_frame_equal(far.predict_proba(TABLE), near.predict_proba(TABLE))


def test_lazy_results_are_not_computed_from_two_tables():
    fit = pmd.fit(TABLE, "kind", pmd.Gaussian(), weights="w", draws=10)

    def redrawn(part):
        return part.assign(x0=part["x0"] + 0.1)

    decisions = fit.decide(changing(redrawn), COSTS)
    decisions.actions.compute()
    with pytest.raises(ValueError, match="persist"):
        decisions.risks.compute()
    predicted = fit.predict(changing(redrawn))
    predicted.compute()
    with pytest.raises(ValueError, match="persist"):
        predicted.compute()

    unused_column_changes = fit.decide(changing(with_cell("w", 2.0)), COSTS)
    assert len(unused_column_changes.actions.compute()) == len(unused_column_changes.risks.compute())


def test_a_fixed_table_may_be_read_in_any_pieces(tmp_path):
    dd.from_pandas(TABLE.assign(**{f"spare{j}": 0.0 for j in range(20)}), 8).to_parquet(tmp_path)
    narrow = dd.read_parquet(tmp_path)[
        ["x0", "x1"]
    ]  # Dask joins the files when it reads few of their columns
    decisions = pmd.fit(TABLE[["x0", "x1", "kind"]], "kind", pmd.Gaussian(), draws=10).decide(narrow, COSTS)
    pieces = [decisions.actions.partitions[j].compute() for j in range(narrow.npartitions)]
    assert pd.concat(pieces).tolist() == decisions.actions.compute().tolist()
    assert len(decisions.risks.partitions[3:].compute()) == sum(map(len, pieces[3:]))
