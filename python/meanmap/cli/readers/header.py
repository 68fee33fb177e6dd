"""Header detection: whether the first row of a text file's table holds names or data."""

from collections.abc import Sequence
from itertools import pairwise

from meanmap._validation import format_list
from meanmap.cli.readers.cells import INTEGER, NUMBER, is_name

type _Rows = Sequence[Sequence[str]]


def is_header(path: str, rows: _Rows) -> bool:
    """Return whether the first row is a header. That takes two indicators; exactly one raises."""
    cells = rows[0]
    body = [row for row in rows[1:] if len(row) == len(cells)]
    if any(map(NUMBER.fullmatch, cells)):
        evidence = _count_numeric_header_evidence(cells, body[:10]) if body else 0
    elif not any(map(is_name, cells)):
        evidence = 0
    else:
        # In a table without numbers, a first-row cell that recurs in its column may be a label.
        is_ambiguous = not any(NUMBER.fullmatch(cell) for row in body for cell in row) and any(
            a and a == b for row in body for a, b in zip(cells, row, strict=True)
        )
        evidence = 1 if is_ambiguous else 2
    if evidence == 1:
        raise ValueError(
            f"{path} begins with {format_list(cells, 4)}, which could be column names or data; "
            "pass --header or --no-header"
        )
    return evidence > 1


def _count_numeric_header_evidence(cells: Sequence[str], body: _Rows) -> int:
    """Count the indicators that numbers are column names, such as 0, 1, 2, years or wavelengths."""
    columns = [k for k, cell in enumerate(cells) if NUMBER.fullmatch(cell)]
    numbers = [cells[k] for k in columns]
    if len(set(numbers)) < len(numbers):
        return 0
    is_range = numbers == list(map(str, range(len(numbers))))
    differs_from_body = _is_increasing_outlier_row(body, cells, columns) or all(
        INTEGER.fullmatch(cells[k]) and not INTEGER.fullmatch(row[k])
        for row in body
        for k in columns
    )
    has_index_column = cells[0] == "" and len({row[0] for row in body} - {""}) == len(body)
    has_name = any(
        is_name(cell) and NUMBER.fullmatch(other)
        for cell, other in zip(cells, body[0], strict=True)
    )
    return is_range + differs_from_body + (has_name or has_index_column)


def _is_increasing_outlier_row(body: _Rows, cells: Sequence[str], columns: Sequence[int]) -> bool:
    """Return whether the numbers increase along the row, each far outside its column's range."""
    try:
        first_row, *rows = [[float(row[k]) for k in columns] for row in (cells, *body)]
    except ValueError:
        return False
    ranges = [(min(column), max(column)) for column in zip(*rows, strict=True)]
    return (
        min(len(first_row), len(rows) - 1) > 1
        and all(a < b for a, b in pairwise(first_row))
        and all(
            abs(value - low) > 20 * (high - low)
            for value, (low, high) in zip(first_row, ranges, strict=True)
        )
    )


def is_header_over_row_names(rows: _Rows, quoted: bool) -> bool:
    """Return whether the first row is a header with no cell over the row names, as R writes it."""
    header, *body = rows
    names = [row[0] for row in body]
    return (
        len(header) == len(body[0]) - 1
        and body[0][-1] != ""
        and len(set(names)) == len(names)
        and all(INTEGER.fullmatch(name) or is_name(name) for name in names)
        and (quoted or names[:3] == ["1", "2", "3"])
    )
