"""Noticing a table that differs between reads. Dask computes a table anew for each pass over it.

Rows are known by their cells, and not by their names or order, which a shuffle does not keep.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pmdecide._math.kernels import mix_into
from pmdecide._messages import counted


class Fingerprint(NamedTuple):
    """The number of a partition's rows, and the sum of their hashes."""

    n_rows: int
    checksum: int

    @classmethod
    def of(cls, partition: pd.DataFrame) -> Self:
        return cls(len(partition), int(_row_hashes(partition).sum()))


def unchanged(partition: pd.DataFrame, first: Fingerprint) -> pd.DataFrame:
    """`partition`, once it is known to hold the rows that it did when `first` read."""
    if len(partition) != first.n_rows:
        raise _changed(f"a partition had {counted(first.n_rows, 'row')}, and then {len(partition):,}")
    if Fingerprint.of(partition) != first:
        raise _changed("a partition's values changed")
    return partition


@dataclass(eq=False)
class PartitionsSeen:
    """What the reads of one table have shown, where there was no first pass to compare them with.

    Dask renumbers partitions and joins them, as suits each computation. However it does so, the least
    hash in a piece is the least of one of the table's own partitions, so a fixed table shows at most
    `n_partitions` such hashes. The same holds for the greatest.
    """

    n_partitions: int
    _least: set[int] = field(default_factory=set)
    _greatest: set[int] = field(default_factory=set)

    def add(self, piece: pd.DataFrame) -> None:
        """Record one or more whole partitions, and refuse them if a fixed table could not have shown them."""
        if piece.empty:
            return
        hashes = _row_hashes(piece)
        self._least.add(int(hashes.min()))
        self._greatest.add(int(hashes.max()))
        if max(len(self._least), len(self._greatest)) > self.n_partitions:
            raise _changed("these are not the rows that an earlier result was computed from")


def _row_hashes(table: pd.DataFrame) -> NDArray[np.uint64]:
    hashes = np.ones(len(table), np.uint64)
    for _, column in table.items():
        mix_into(hashes, _cell_bits(column))
    return hashes


def _cell_bits(column: pd.Series) -> NDArray[np.uint64]:
    """64 bits for each cell, which depend on that cell alone."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(np.float64).view(np.uint64)
    return pd.util.hash_pandas_object(column, index=False).to_numpy()


def _changed(how: str) -> ValueError:
    return ValueError(
        f"The Dask table differs between reads: {how}. Dask computes it anew each time, so a random step or "
        "a changing source gives other rows. Pass `table.persist()`, or write it to Parquet and read that."
    )
