"""CSV, TSV and other delimited text."""

import csv
import io
import re
import sys
from argparse import Namespace
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from meanmap._types import Array
from meanmap._validation import format_list
from meanmap.cli.readers.cells import format_count, is_name
from meanmap.cli.readers.dialect import CsvDialect, collapse_spaces, infer_dialect
from meanmap.cli.readers.raw_table import RawTable

#: The number of lines from which the dialect is inferred.
_HEAD_LINES = 64
#: Comments below a row of numbers, as numpy.savetxt writes its footer.
_FOOTER = re.compile(r"^[-+.,;\deEnaif \t]+\n((?:#.*\n?)+)\n*\Z", re.M)


def read_text(path: str, data: bytes, options: Namespace) -> RawTable:
    text = _decode_text(path, data, options.encoding)
    if footer := "#" in text[-4096:] and _FOOTER.search(text, max(0, len(text) - 2**16)):
        text = text[: footer.start(1)]
    csv.field_size_limit(sys.maxsize)
    dialect, body = _split_head(path, text, options)
    cells, is_filled, line_numbers = _read_cells(path, body, dialect)

    rows = is_filled.max(axis=0)
    if dialect.width == 1 and '""' in body:  # how pandas writes a row of one missing value
        numbered = enumerate(body.split("\n"), dialect.start + 1)
        rows |= np.isin(line_numbers, [number for number, line in numbered if line == '""'])
    # A column with neither a name nor a value comes from a delimiter at the edge of each line.
    header = dialect.header or [""] * dialect.width
    columns = [k for k, used in enumerate(is_filled.max(axis=1)) if used or header[k]]
    kept = [cells[k] for k in columns]
    if not rows.all():
        row_indices = pa.array(np.flatnonzero(rows))
        kept = [column.take(row_indices) for column in kept]
    names = dialect.header and [header[k] for k in columns]
    # --decimal applies to every file, but one that is comma-delimited and unquoted uses points.
    has_unquoted_commas = dialect.delimiter == "," and '"' not in body

    raw = RawTable(
        path, kept, names, None if has_unquoted_commas else options.decimal, line_numbers[rows]
    )
    if footer:
        raw.notes.append("skipped the comments below the table")
    if dialect.title_count:
        raw.notes.append("skipped the title above the table")
    if names and not any(map(is_name, names)):
        raw.notes.append(
            f"took the first row, {format_list(names, 3)}, as the names of the columns"
        )
    if not rows.all():
        raw.notes.append("skipped the empty rows")
    return raw


def _split_head(path: str, text: str, options: Namespace) -> tuple[CsvDialect, str]:
    """Return the file's dialect, and its text from the first row of data on."""
    skip = options.skip or 0
    head = [line[0] for line in islice(re.finditer(".*\n|.+", text), skip + _HEAD_LINES)]
    # Empty lines replace the skipped ones, so that every line keeps its number.
    dialect = infer_dialect(path, ["\n"] * len(head[:skip]) + head[skip:], options)
    body = text[sum(map(len, head[: dialect.start])) :]
    if body[-2:] == "\n\n" or body[-1:] != "\n":
        body = body.rstrip("\n") + "\n"
    return dialect, collapse_spaces(body) if dialect.delimiter == " " else body


def _decode_text(path: str, data: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text; save it as CSV, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16"
        ) from error


def _find_record_starts(path: str, body: str, dialect: CsvDialect) -> Array:
    """Return the index of each record's first line, where quoted cells span lines.

    Arrow silently reads the rows after a stray quotation mark as one cell.
    """
    lines, delimiter = body.split("\n"), dialect.delimiter
    reader, starts = csv.reader(io.StringIO(body), delimiter=delimiter, strict=True), [0]
    with suppress(csv.Error):
        for _ in reader:
            spanned = lines[starts[-1] : reader.line_num]
            if len(spanned) > 2 and all(
                x.count(delimiter) == dialect.width - 1 > 0 for x in spanned if x
            ):
                break
            starts.append(reader.line_num)
        else:
            return np.array(starts)
    raise ValueError(
        f"{path} has a quotation mark that is not closed in its row, at line "
        f"{dialect.start + starts[-1] + 1}; close it, or remove it"
    )


def _read_cells(path: str, body: str, dialect: CsvDialect) -> tuple[list[Any], Array, Array]:
    """Return the columns of trimmed cells, a mask of non-empty cells, and the line numbers."""
    delimiter, width = dialect.delimiter, dialect.width
    ragged_rows: list[Any] = []

    def handle_ragged_row(row: Any) -> str:
        ragged_rows.append(row)
        return "error" if row.text.strip(f' \t"{delimiter}') else "skip"

    names = list(map(str, range(width)))
    data = body.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(data) + 1, 2**26)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged_rows:
            raise ValueError(f"{path} cannot be read as CSV: {error}") from error
        row = ragged_rows[-1]
        line = dialect.start + row.number
        raise ValueError(
            f"{path} has {format_count(row.actual_columns, 'cell')} at line {line} "
            f"({row.text[:40]!r}) but {width} in its other rows; correct it, or check --delimiter"
        ) from error
    row_count = table.num_rows
    record_count = row_count + len(ragged_rows)
    line_indices = np.arange(record_count)
    if '"' in body and record_count != body.count("\n"):
        line_indices = _find_record_starts(path, body, dialect)[:record_count]
    line_indices = np.delete(line_indices, [row.number - 1 for row in ragged_rows])
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    trim = pc.ascii_trim_whitespace if body.isascii() else pc.utf8_trim_whitespace
    cells = trim(pa.concat_arrays(chunks) if chunks else pa.array([], pa.large_string()))
    is_filled = np.from_dlpack(pc.binary_length(cells)).reshape(width, row_count) > 0
    columns = [cells.slice(k * row_count, row_count) for k in range(width)]
    return columns, is_filled, dialect.start + 1 + line_indices
