"""Parquet files, and directories of part files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from meanmap._table.frames import convert_pandas_periods, find_index_columns
from meanmap._validation import format_list
from meanmap.cli.readers.raw_table import RawTable

#: The transaction logs of table formats whose directories keep the files of deleted rows.
_TRANSACTION_LOGS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: str, data: bytes | None) -> RawTable:
    """Read a file's bytes or, without them, the directory at `path`."""
    notes: list[str] = []
    try:
        table, index = _read_directory(Path(path), notes) if data is None else _read_part(data)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    columns = [chunks.combine_chunks() for chunks in table.columns] if table.num_rows else []
    raw = RawTable(path, columns, table.column_names)
    raw.index_columns |= {column for column, name in enumerate(table.column_names) if name in index}
    raw.notes += notes
    return raw


def _read_part(data: bytes) -> tuple[Any, set[str]]:
    """Return the table, with one type for all text, and the names of its index columns."""
    # Nanoseconds would overflow for the dates, such as 9999-12-31, that INT96 can hold.
    file = parquet.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
    stored = file.read(use_threads=False)
    table = convert_pandas_periods(stored)
    for k, field in enumerate(table.schema):
        value_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if value_type in (pa.string(), pa.large_string(), pa.string_view()):
            table = table.set_column(k, field.name, table[k].cast(pa.large_string()))
    return table, find_index_columns(stored.schema)


def _read_directory(root: Path, notes: list[str]) -> tuple[Any, set[str]]:
    """Read the parts in natural sort order. Directories named key=value add a column."""
    for pattern, format_name in _TRANSACTION_LOGS.items():
        if any(root.glob(pattern)):
            raise ValueError(
                f"{root} has {pattern}, so it is a {format_name} table, whose files include "
                "deleted rows; export its current version to Parquet"
            )
    paths = [
        path.relative_to(root) for path in root.rglob("*", recurse_symlinks=True) if path.is_file()
    ]
    tables, index, keys, skipped = [], set[str](), set(), []
    for path in sorted(paths, key=lambda x: re.sub(r"\d+", lambda m: m[0].zfill(20), str(x))):
        if any(name.startswith((".", "_")) for name in path.parts):
            continue
        if (
            not (data := (root / path).read_bytes()).startswith(b"PAR1")
            and "parq" not in path.suffix
        ):
            skipped.append(str(path))
            continue
        table, index = _read_part(data)
        for key, value in (map(unquote, x.split("=", 1)) for x in path.parent.parts if "=" in x):
            if key not in table.column_names:
                keys.add(key)
                cell = pa.scalar(None if value == _HIVE_NULL else value, pa.large_string())
                table = table.append_column(key, pa.repeat(cell, table.num_rows))
        tables.append(table)
    if not tables:
        raise ValueError(f"{root} is a directory with no Parquet files in it")
    if skipped:
        notes.append(f"skipped {format_list(skipped, 3)}, which are not Parquet files")
    table = pa.concat_tables(tables, promote_options="permissive")
    for key in keys:  # A key is an integer if that loses nothing, as it would a leading zero.
        with suppress(pa.ArrowInvalid):
            if (numbers := table[key].cast(pa.int64())).cast(pa.large_string()).equals(table[key]):
                table = table.set_column(table.column_names.index(key), key, numbers)
    return table, index
