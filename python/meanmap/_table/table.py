"""A sample as typed columns, with the names and row numbers that error messages use."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from meanmap._table.columns import Column, concatenate_columns, find_common_dtype, make_column
from meanmap._types import Array, ColumnNames
from meanmap._validation import ErrorCode, InputError


class Table(NamedTuple):
    """Observations in rows, stored as blocks of columns.

    A data frame has one block per column. An array is a single block of kind "array", so that it
    reaches the native module without a copy or any work per column.
    """

    blocks: tuple[Column, ...]
    #: The parameter or file that the table came from.
    name: str
    column_names: ColumnNames = None
    #: Whether the observations were given as a 1-D sequence of scalars.
    is_1d: bool = False
    #: The index of the first row, if this is a chunk of a larger sample.
    first_row: int = 0
    #: The line number of each row, if the rows come from a text file.
    line_numbers: Array | None = None
    #: The index of each row in the caller's sample, if this is a subsample.
    row_numbers: Array | None = None
    #: Whether the rows come from a lazy frame whose next evaluation may reorder them.
    has_unstable_order: bool = False

    @classmethod
    def from_array(
        cls, values: Array, name: str, column_names: ColumnNames = None, is_1d: bool = False
    ) -> Self:
        return cls((Column("array", values),), name, column_names, is_1d)

    def with_array(self, values: Array) -> Self:
        """Return this table with its values replaced by a 2-D array."""
        return self._replace(blocks=(Column("array", values),))

    @property
    def array(self) -> Array | None:
        """The 2-D array that holds all values, if they are stored as one."""
        block = self.blocks[0]
        return block.values if block.kind == "array" else None

    @property
    def row_count(self) -> int:
        return len(self.blocks[0].values)

    @property
    def feature_count(self) -> int:
        """The number of scalar values in a row. A vector column contributes its length."""
        blocks = self.blocks
        return blocks[0].width if len(blocks) == 1 else sum(block.width for block in blocks)

    @property
    def feature_names(self) -> ColumnNames:
        """One name per scalar value in a row. Entry k of a vector is (column name, k)."""
        if self.column_names is None or self.array is not None:
            return self.column_names
        return tuple(
            (name, k) if column.kind == "vector" else name
            for name, column in zip(self.column_names, self.blocks, strict=True)
            for k in range(column.width)
        )

    @property
    def column_widths(self) -> list[int]:
        if self.array is not None:
            return [1] * self.feature_count
        return [column.width for column in self.blocks]

    @property
    def column_labels(self) -> tuple[Hashable, ...]:
        """The column names or, if there are none, the column indices."""
        return self.column_names or tuple(range(len(self.column_widths)))

    def to_columns(self) -> tuple[Column, ...]:
        """Return one typed column per column of the table."""
        if (array := self.array) is None:
            return self.blocks
        columns = []
        for label, cells in zip(self.column_labels, array.T, strict=True):
            try:
                columns.append(make_column(cells))
            except ValueError as error:
                raise_column_error(self.name, label, error)
        return tuple(columns)

    def to_scalar_columns(self) -> list[Column]:
        """Return one typed column per feature."""
        return [scalar for column in self.to_columns() for scalar in column.split_vector()]

    def to_array(self) -> Array:
        """Return the values as one 2-D array, of objects if no other dtype holds them all."""
        if (array := self.array) is not None:
            return array
        parts = [block.decode().reshape(self.row_count, block.width) for block in self.blocks]
        if (dtype := find_common_dtype(parts)) is not None:
            return np.concatenate(parts, axis=1, dtype=dtype)
        # NumPy would convert times finer than microseconds to Python integers.
        parts = [x.astype(f"{x.dtype.kind}8[us]") if x.dtype.kind in "Mm" else x for x in parts]
        return np.concatenate(parts, axis=1, dtype=object)

    def take(self, rows: Any) -> Self:
        """Return the rows selected by a slice, a mask or an index array."""
        blocks = tuple(Column(kind, values[rows], labels) for kind, values, labels in self.blocks)
        lines, numbers = (
            x if x is None else x[rows] for x in (self.line_numbers, self.row_numbers)
        )
        return self._replace(blocks=blocks, line_numbers=lines, row_numbers=numbers)

    def take_numbered(self, indices: Array) -> Self:
        """As `take`, but errors about the result give the row's index in this table."""
        subsample = self.take(indices)
        if self.row_numbers is None:
            return subsample._replace(row_numbers=self.first_row + indices)
        return subsample

    def copy(self) -> Self:
        return self.take(np.arange(self.row_count))

    def select(self, indices: Sequence[int]) -> Self:
        """Return the columns at these indices."""
        names = self.column_names and tuple(self.column_names[k] for k in indices)
        if (array := self.array) is not None:
            return self._replace(column_names=names).with_array(array[:, list(indices)])
        return self._replace(blocks=tuple(self.blocks[k] for k in indices), column_names=names)

    def raise_cell_error(
        self, row: int, feature: int, problem: str, remedy: str, code: ErrorCode | None = None
    ) -> NoReturn:
        """Raise an InputError about the value at a row index and a feature index."""
        line = self.line_numbers is not None and self.line_numbers[row]
        row = self.first_row + row if self.row_numbers is None else int(self.row_numbers[row])
        location = f"line {line}" if line else f"row {row}"
        column = None if self.is_1d else (self.feature_names or range(self.feature_count))[feature]
        if not self.is_1d:
            location += f", column {column!r}"
        raise InputError(
            f"{self.name} has {problem} at {location}",
            remedy,
            code=code,
            parameter=self.name,
            row=row,
            column=column,
        )

    def raise_non_finite_error(self, row: int, feature: int, is_infinite: bool = False) -> NoReturn:
        if is_infinite:
            remedy = "correct it, or exclude the column"
            self.raise_cell_error(row, feature, "infinity", remedy, ErrorCode.INVALID_CELL)
        remedy = "impute the missing values, or exclude the column"
        self.raise_cell_error(row, feature, "a missing value", remedy, ErrorCode.NON_NUMERIC_CELL)


def raise_column_error(name: str, column: Hashable, cause: ValueError) -> NoReturn:
    raise InputError(
        f"{name} has {cause} in column {column!r}",
        "a column holds numbers, text, times, or lists of numbers that all have one length",
        parameter=name,
        column=column,
    ) from cause


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of aligned tables, under the name of the first."""
    if len(tables) == 1:
        return tables[0]
    numbers = [table.row_numbers for table in tables if table.row_numbers is not None]
    row_numbers = np.concatenate(numbers) if len(numbers) == len(tables) else None
    first = tables[0]._replace(line_numbers=None, row_numbers=row_numbers)
    arrays = [array for table in tables if (array := table.array) is not None]
    if len(arrays) == len(tables) and (dtype := find_common_dtype(arrays)) is not None:
        return first.with_array(np.concatenate(arrays, dtype=dtype, casting="unsafe"))
    columns = zip(*(table.to_columns() for table in tables), strict=True)
    return first._replace(blocks=tuple(map(concatenate_columns, columns)))


def find_feature_names(tables: Iterable[Table]) -> ColumnNames:
    """Return the feature names of the first table that has column names."""
    return next((table.feature_names for table in tables if table.column_names), None)
