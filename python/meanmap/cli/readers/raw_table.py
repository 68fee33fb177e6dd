"""A file's cells before type conversion, in any format, and column selection."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from meanmap._table import Table, read_table
from meanmap._types import Array
from meanmap._validation import format_list
from meanmap.cli.readers.cells import fold_name
lazy from meanmap._table.frames import read_series  # narwhals is slow to import
lazy from meanmap.cli.readers.conversion import convert_columns  # needs pyarrow

#: The names that pandas and R give an index column on writing it, or on reading it back.
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1")


class RawTable:
    """Columns under a header or, without one, numbered from 0 as in NumPy and pandas."""

    def __init__(
        self,
        path: str,
        cells: Array | list[Any],
        header: Sequence[str] | None = None,
        decimal: str | None = None,
        line_numbers: Array | None = None,
    ) -> None:
        """`cells` is a 2-D array, or a list of Arrow columns."""
        columns = cells if isinstance(cells, list) else cells.T
        if len(columns) == 0 or len(columns[0]) == 0:
            raise ValueError(f"{path} has no rows of data")
        self.path, self.has_header, self.line_numbers = path, header is not None, line_numbers
        self._cells, self._decimal = cells, decimal
        names = [name.strip() for name in header or [""] * len(columns)]
        self.names = [name or f"{'Unnamed: ' * self.has_header}{k}" for k, name in enumerate(names)]
        first_named = next((k for k, name in enumerate(names) if name), 0)
        #: The columns of row labels, which are features only if --columns names them.
        self.index_columns = {
            k for k, name in enumerate(names) if k < first_named or _INDEX_NAME.fullmatch(name)
        }
        #: Diagnostics about skipped or ambiguous content.
        self.notes: list[str] = []
        self._indices_by_name: dict[str, list[int]] = {}
        for k, name in enumerate(self.names):
            self._indices_by_name.setdefault(fold_name(name), []).append(k)

    @property
    def is_text(self) -> bool:
        """Whether the cells come from a text file. Other formats declare their types and nulls."""
        return self.line_numbers is not None

    def to_local_times(self, index: int) -> RawTable:
        """Return the table with one column's timestamps in their own time zone, instead of UTC."""
        cells = self._cells[index] if isinstance(self._cells, list) else None
        if cells is None or not getattr(cells.type, "tz", None):
            return self
        import pyarrow.compute as pc

        local = copy(self)
        local._cells = [pc.local_timestamp(x) if x is cells else x for x in self._cells]
        return local

    def to_table(self, indices: Sequence[int], *, verbatim: bool = False) -> Table:
        """Return these columns, with a text file's types inferred unless `verbatim`."""
        names = tuple(self.names[k] if self.has_header else k for k in indices)
        if not isinstance(self._cells, list):
            selects_all = list(indices) == list(range(len(self.names)))
            array = self._cells if selects_all else self._cells[:, indices]
            return read_table(array, self.path)._replace(column_names=names)
        cells = [self._cells[k] for k in indices]
        if verbatim or not self.is_text:
            return read_series(cells, self.path, names)._replace(line_numbers=self.line_numbers)
        empty = Table.from_array(np.empty((0, len(names))), self.path, names)
        return convert_columns(cells, empty._replace(line_numbers=self.line_numbers), self._decimal)

    def match_columns(self, name: str) -> list[int]:
        """Return the indices of the columns whose names equal `name` after folding."""
        return self._indices_by_name.get(fold_name(name), [])

    def find_column(self, name: str, option: str) -> int:
        """Return the index of the one column that `option` names."""
        matches = self.match_columns(name)
        matches = [k for k in matches if self.names[k] == name.strip()] or matches
        if len(matches) > 1:
            raise ValueError(f"{self.path} has {len(matches)} columns called {name!r}; rename them")
        if not matches:
            available = (
                f"its columns are {format_list(self.names)}"
                if self.has_header
                else f"it has no header, so its columns are numbered from 0 to {self.names[-1]}"
            )
            hint = " (pass --no-header if those are data)" * (self.has_header and name.isdecimal())
            raise ValueError(f"{self.path} has no column {name!r} for {option}; {available}{hint}")
        return matches[0]

    def select_features(self, include: Sequence[str], exclude: Iterable[str]) -> list[int]:
        """Return the indices of `include`, by default all non-index columns, minus `exclude`."""
        excluded = {k for name in exclude for k in self.match_columns(name)}
        if include:
            indices = list(dict.fromkeys(self.find_column(name, "--columns") for name in include))
        else:
            indices = [k for k in range(len(self.names)) if k not in self.index_columns]
            if self.index_columns - excluded:
                self.notes.append("left out the index column")
        if not (indices := [k for k in indices if k not in excluded]):
            raise ValueError(f"{self.path} has no columns left to compare; check --exclude")
        return indices
