"""The features that a fit knows, and the reading of any table against them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeGuard

import numpy as np
import pandas as pd

from pmdecide._data.columns import FEW_VALUES, IdentifierError, read_levels, read_numbers
from pmdecide._data.features import FeatureTable
from pmdecide._data.frames import as_frame, as_one_row, is_one_value, n_dimensions, tidy
from pmdecide._data.identifiers import are_row_numbers, serial_numbers
from pmdecide._data.levels import MISSING, UNSEEN, CountedColumn, distinct, folded, recode, values_in_rows
from pmdecide._limits import MOST_FEATURES
from pmdecide._math.arrays import Bools, Floats, Ints
from pmdecide._messages import listed, python_scalar, quoted, warn
from pmdecide._types import FeatureSets, Label, Names, Table

type Panel = tuple[Label, ...]
"""One column, or several that are blank together."""

IS_FILLED = 0  # the codes of a blank feature, whose levels are False and True
IS_BLANK = 1

_LEAST_BATCH_ROWS = 3  # a row or two may well have new levels, and are only flagged
_PLAIN_NUMBERS = (float, int, np.float64, np.int64)
_PLAIN_LEVELS = (str, int, bool)
_CELLS_READ_AT_ONCE = 2**16  # up to here, one copy of a table is quicker than a view of each column


@dataclass(frozen=True, eq=False)
class Schema:
    """The names of the numeric features, and the levels of each categorical one.

    The last categorical features may be `blanks`, which no table supplies: each says whether all the
    columns of its panel are blank.
    """

    numeric: tuple[Label, ...]
    categorical: Mapping[Label, tuple[Label, ...]]
    blanks: Mapping[Label, Panel] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """The schema of a table in which every column is a feature."""
        columns: dict[Label, CountedColumn | None] = {}
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
            columns[name] = None if _is_numpy_number(dtype) else CountedColumn(frame[name])
        return cls.of_columns(columns)

    @classmethod
    def of_columns(cls, columns: Mapping[Label, CountedColumn | None]) -> Self:
        """The schema of these columns. None stands for one whose type already shows that it is numeric."""
        if len(columns) > MOST_FEATURES:
            raise ValueError(
                f"The table has {len(columns):,} features; the limit is {MOST_FEATURES:,}. Select or "
                "project features first."
            )
        numeric = []
        categorical = {}
        for name, counted in columns.items():
            try:
                levels = None if counted is None else read_levels(name, counted.column, counted.repeats)
            except IdentifierError as error:
                warn(f"{error} It was left out; if it only names the rows, drop it or make it the index.")
                continue
            if levels is None:
                numeric.append(name)
            else:
                categorical[name] = tuple(levels)
        if not numeric and not categorical:
            raise ValueError("The table has no columns besides the target. Add at least one feature.")
        return cls(tuple(numeric), categorical)

    @property
    def features(self) -> tuple[Label, ...]:
        """The names of all features, the numeric ones first."""
        return (*self.numeric, *self.categorical)

    @property
    def columns(self) -> tuple[Label, ...]:
        """The features that a table supplies, which are all but the `blanks`."""
        features = self.features
        return features[: len(features) - len(self.blanks)]

    def code_row(self, name: Label) -> int:
        """Where a categorical feature stands in a block's `codes`."""
        return list(self.categorical).index(name)

    def blank_feature_of(self, column: Label) -> Label | None:
        """The feature that says whether this column's panel is blank, if there is one."""
        return next((name for name, panel in self.blanks.items() if column in panel), None)

    def with_blanks(self, panels: Sequence[Panel]) -> Self:
        """With a blank feature for each of these panels, in place of any that it has."""
        categorical = {name: levels for name, levels in self.categorical.items() if name not in self.blanks}
        blanks: dict[Label, Panel] = {}
        for panel in panels:
            name = f"{panel_name(panel)} {'is' if len(panel) == 1 else 'are'} blank"
            while name in categorical or name in self.numeric:
                name += "_"
            categorical[name] = (False, True)
            blanks[name] = panel
        return replace(self, categorical=categorical, blanks=blanks)

    def with_blank_codes(self, rows: FeatureTable, unmeasured: Collection[Label] = ()) -> FeatureTable:
        """`rows`, which hold this schema's `columns`, with the codes of its `blanks` and of no others.

        Cells count as they were given, whatever the fences. `unmeasured` columns are neither blank nor filled.
        """
        n_supplied = len(self.categorical) - len(self.blanks)
        if not self.blanks:
            return rows if len(rows.codes) == n_supplied else replace(rows, codes=rows.codes[:n_supplied])
        codes = np.full((len(self.blanks), len(rows)), MISSING, np.int16)
        for j, panel in enumerate(self.blanks.values()):
            blank = [self.missing_cells(rows, column) for column in panel if column not in unmeasured]
            if blank:
                codes[j] = np.where(np.all(blank, axis=0), IS_BLANK, IS_FILLED)
        return replace(rows, codes=np.vstack([rows.codes[:n_supplied], codes]))

    def without(self, rows: FeatureTable, columns: Collection[Label]) -> FeatureTable:
        """A copy of `rows` in which these `columns` are unmeasured."""
        hidden = rows.take(slice(None))
        assert isinstance(hidden.numbers, np.ndarray)
        codes = hidden.codes.copy()
        for column in columns:
            if column in self.categorical:
                codes[self.code_row(column)] = MISSING
            else:
                hidden.numbers[self.numeric.index(column)] = np.nan
        return self.with_blank_codes(replace(hidden, codes=codes), columns)

    def missing_cells(self, rows: FeatureTable, feature: Label) -> Bools:
        """Whether each row lacks this feature, `(n,)`."""
        if feature in self.categorical:
            return rows.codes[self.code_row(feature)] == MISSING
        return np.isnan(rows.numbers[self.numeric.index(feature)])

    def read_unmeasured(self, unmeasured: Names | None, what: str = "`unmeasured`") -> list[Label]:
        """The columns that the user's `unmeasured` names. `what` opens an error."""
        if unmeasured is None:
            return []
        columns = self.columns
        names = [tidy(python_scalar(name)) for name in as_names(unmeasured, columns)[0]]
        unknown = [name for name in names if name not in columns]
        if unknown:
            raise ValueError(
                f"{what} names {listed(unknown)}, but the features are [{listed(columns)}]. Give the name "
                "of a feature, or a list of them."
            )
        return names

    def read_sets(self, sets: FeatureSets, what: str) -> dict[Label, list[Label]]:
        """The columns of each of the user's named `sets`. One that has no name goes by its columns."""
        if isinstance(sets, Mapping):
            named = {
                name: self.read_unmeasured(columns, f"{what} {quoted(name)}")
                for name, columns in sets.items()
            }
        else:
            lists = (self.read_unmeasured(columns, what) for columns in as_names(sets, self.columns)[0])
            named = {
                columns[0] if len(columns) == 1 else " + ".join(map(str, columns)): columns
                for columns in lists
            }
        for name, columns in named.items():
            if not columns:
                raise ValueError(f"{what} {quoted(name)} has no column. Give it one or more.")
        return {name: list(dict.fromkeys(columns)) for name, columns in named.items()}

    def read(self, data: Table, unmeasured: Collection[Label] = ()) -> FeatureTable:
        """The features of new rows. Columns are found by name; their order and any extra ones do not matter.

        The `unmeasured` columns are missing in every row, whatever the table holds and even if it lacks them.
        """
        frame = self.table(data)
        measured = _with_empty_columns(frame, unmeasured)
        position_of = {name: position for position, name in enumerate(measured.columns.tolist())}
        absent = [name for name in self.columns if name not in position_of]
        if absent:
            raise ValueError(
                f"The data lacks the column {listed(absent)}; it has {listed(frame.columns)}. Add it, "
                "filled with NaN where it is blank. To predict or decide before it is measured, name it in "
                "`unmeasured=`."
            )
        positions = [position_of[name] for name in self.columns]
        numbers, codes = self._read_plain_row(measured, positions) or (
            self._read_numbers(measured if unmeasured else data, measured, positions[: len(self.numeric)]),
            self._read_levels(measured),
        )
        rows = FeatureTable(frame.index, self.numeric, numbers, codes, frame=frame)
        return self.with_blank_codes(rows, unmeasured)

    def _read_plain_row(self, frame: pd.DataFrame, positions: list[int]) -> tuple[Floats, Ints] | None:
        """The numbers and codes of a lone row whose cells need no interpreting. By columns, that is slow."""
        if len(frame) != 1:
            return None
        cells = frame.to_numpy(object)[0, positions].tolist()
        numbers = cells[: len(self.numeric)]
        if not all(type(cell) in _PLAIN_NUMBERS for cell in numbers):
            return None
        codes = []
        for name, cell in zip(self.columns[len(numbers) :], cells[len(numbers) :], strict=True):
            levels = self.categorical[name]
            if type(cell) not in _PLAIN_LEVELS or cell not in levels:
                return None
            codes.append(levels.index(cell))
        return np.array(numbers, float)[:, None], np.array(codes, np.int16)[:, None]

    def _read_levels(self, frame: pd.DataFrame) -> Ints:
        categorical = self.columns[len(self.numeric) :]
        codes = np.empty((len(categorical), len(frame)), np.int16)
        for j, name in enumerate(categorical):
            codes[j] = _read_codes(name, frame[name], self.categorical[name])
        return codes

    def _read_numbers(
        self, data: Table, frame: pd.DataFrame, positions: list[int]
    ) -> Floats | tuple[Floats, ...]:
        """The columns of `frame` at `positions`, in the cheapest form. `frame` was made from `data`."""
        is_whole_table = positions == list(range(frame.shape[1]))
        if is_whole_table and type(data) is np.ndarray and data.ndim == 2 and _is_numpy_number(data.dtype):
            return data.T
        dtypes = frame.dtypes.tolist()
        is_small = len(frame) * len(positions) <= _CELLS_READ_AT_ONCE
        if is_small and all(_is_numpy_number(dtypes[j]) for j in positions):
            numeric_columns = frame if is_whole_table else frame.take(positions, axis=1)
            return numeric_columns.to_numpy(float).T
        return tuple(read_numbers(name, frame[name]) for name in self.numeric)

    def table(self, data: Table) -> pd.DataFrame:
        """`data` as a table. One row may come as a Series, a mapping, a flat array or a lone number."""
        if isinstance(data, pd.Series) and self._is_one_row(data):
            return as_frame(data.to_frame().T)
        if isinstance(data, Mapping) and all(map(is_one_value, data.values())):
            return as_one_row(data)
        is_lone_number = np.isscalar(data) and not isinstance(data, str)
        frame = as_frame([data] if is_lone_number else data)
        has_column_names = not isinstance(frame.columns, pd.RangeIndex) or hasattr(data, "columns")
        if has_column_names:
            return frame
        is_flat_row = frame.shape == (len(self.columns), 1) and n_dimensions(data) == 1
        if is_flat_row:
            frame = frame.T.infer_objects()
        return self._match_unnamed_columns(frame)

    def _is_one_row(self, series: pd.Series) -> bool:
        """Whether a Series is one row, as opposed to the column of a lone feature."""
        if len(self.columns) != 1:
            return True
        (name,) = self.columns
        if tidy(series.name) == name:
            return False
        return isinstance(name, str) and name in series.index

    def _match_unnamed_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """An array's columns are matched only to a lone feature, or to features that are numbered too."""
        features = self.columns
        n_columns = frame.shape[1]
        if n_columns == 1 and len(features) == 1:
            return frame.set_axis(list(features), axis=1)
        if not all(isinstance(name, int) for name in features):
            raise TypeError(
                f"The features have names ({listed(features)}) and an array has none. Pass a DataFrame, "
                "such as `pd.DataFrame(array, columns=[...])`; an order is never assumed."
            )
        fitted_to_array = len(features) > 0 and set(features) == set(range(len(features)))
        # The fit may have left out a last column of row numbers.
        is_unknown = [not are_row_numbers(serial_numbers(frame[j])) for j in range(len(features), n_columns)]
        if fitted_to_array and (n_columns < len(features) or any(is_unknown)):
            raise ValueError(
                f"The array has {n_columns} columns, but the model has {len(features)} features. Give just the "
                "columns that the fit uses."
            )
        return frame


def panel_name(panel: Panel) -> str:
    """A short name for some columns."""
    if len(panel) <= 2:
        return " and ".join(map(str, panel))
    return f"{panel[0]} and {len(panel) - 1} more"


def as_names(names: object, columns: Sequence[Label]) -> tuple[list[Label], bool]:
    """The names in `names`, and whether it was one name. A tuple is one name if a column has it."""
    if isinstance(names, tuple) and names in columns:
        return [names], True
    if _is_list_like(names):
        return list(names), False
    return [names], True


def _is_list_like(value: object) -> TypeGuard[Iterable[Label]]:
    """Whether `value` holds several names. Text does not, though it can be iterated."""
    return pd.api.types.is_list_like(value)


def _with_empty_columns(frame: pd.DataFrame, names: Collection[Label]) -> pd.DataFrame:
    """`frame` with these columns all NaN, whether it had them or not."""
    if not names:
        return frame
    kept = [name not in names for name in frame.columns.tolist()]
    labels = pd.Index(list(dict.fromkeys(names)), dtype=object, tupleize_cols=False)
    others = frame.loc[:, kept]
    others.columns = others.columns.to_flat_index()
    return pd.concat([others, pd.DataFrame(np.nan, frame.index, labels)], axis=1)


def _is_numpy_number(dtype: object) -> bool:
    """Whether a column of this type is a NumPy array of integers or floats, and so needs no conversion."""
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _read_codes(name: Label, column: pd.Series, levels: tuple[Label, ...]) -> Ints:
    """A categorical feature's codes `(n,)` into its training `levels`."""
    codes, values = distinct(column)
    level_codes = recode(codes, values, levels)
    is_unseen = level_codes == UNSEEN
    if not is_unseen.any():
        return level_codes
    unseen = values_in_rows(codes, values, is_unseen)
    level_like = {folded(level): level for level in levels}
    misspelt = [value for value in unseen if folded(value) in level_like]
    is_one_more = len(unseen) == 1 and len(levels) > FEW_VALUES  # such as a batch from another county
    if misspelt:
        intended = [level_like[folded(value)] for value in misspelt]
        warn(
            f"Column {quoted(name)} has {listed(misspelt)}, which differ only in letter case or typing from the "
            f"training levels {listed(intended)}. They count as missing; respell them if they mean the same."
        )
    elif is_unseen.sum() >= _LEAST_BATCH_ROWS and (level_codes < 0).all() and not is_one_more:
        warn(
            f"Column {quoted(name)} has only new levels, {listed(unseen)}, where training had {listed(levels)}. "
            f"They count as missing. Recode them, or pass `unmeasured={quoted(name)}` to do without the column."
        )
    return level_codes
