"""Parsing of Arrow text arrays with either decimal mark and any thousands separator."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from meanmap._table.columns import MAX_EXACT_INTEGER

_OTHER_MARK = {",": ".", ".": ","}


def infer_decimal_mark(cells: Any, decimal: str | None) -> str | None:
    """Return the decimal mark that the cells imply, or else `decimal`. None means ambiguous."""
    evident = [mark for mark in _OTHER_MARK if _matches_any(cells, _make_unambiguous_pattern(mark))]
    return decimal if not evident else evident[0] if len(evident) == 1 else None


def parse_numbers(cells: Any, mark: str | None) -> Any:
    """Return the cells as numbers, or else the index of the first that is not a number.

    If `mark` is None, points are decimal marks and commas are rejected.
    """
    separator = rf"[{_OTHER_MARK[mark] if mark else ''}\pZ]"
    cells = pc.if_else(
        pc.match_substring_regex(cells, _make_thousands_pattern(separator, mark or ".")),
        pc.replace_substring_regex(cells, separator, ""),
        cells,
    )
    cells = pc.replace_substring(cells, mark or ".", ".")
    for pattern, replacement in (("(?i)^true$", "1"), ("(?i)^false$", "0"), ("−", "-")):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    with suppress(pa.ArrowInvalid):
        return cast_to_numbers(cells)
    return _find_first_non_number(cells)


def cast_to_numbers(cells: Any) -> Any:
    """Return text as float64, or as integers if float64 would round them."""
    floats = cells.cast(pa.float64())
    for integer_type in (pa.int64(), pa.uint64()) if has_large_values(floats) else ():
        with suppress(pa.ArrowInvalid):
            return cells.cast(integer_type)
    return floats


def has_large_values(numbers: Any) -> bool:
    return any(abs(x or 0) >= MAX_EXACT_INTEGER for x in pc.min_max(numbers).as_py().values())


def _make_thousands_pattern(separator: str, mark: str) -> str:
    return rf"^[-+−]?\d{{1,3}}({separator}\d{{3}})+([{mark}]\d+)?$"


def _make_unambiguous_pattern(mark: str) -> str:
    """Return the pattern of numbers that are valid only with this decimal mark."""
    other = rf"[{_OTHER_MARK[mark]}\pZ]"
    forms = (
        rf"(0|\d{{4,}})?[{mark}]\d+",
        rf"\d+[{mark}](\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)",
        rf"\d{{1,3}}({other}\d{{3}})+[{mark}]\d+",
        rf"\d{{1,3}}([{_OTHER_MARK[mark]}]\d{{3}}){{2,}}",
    )
    return rf"^[-+−]?({'|'.join(forms)})$"


def _matches_any(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _find_first_non_number(cells: Any) -> int:
    begin, end = 0, len(cells)
    while end - begin > 1:
        middle = (begin + end) // 2
        try:
            cells[begin:middle].cast(pa.float64())
            begin = middle
        except pa.ArrowInvalid:
            end = middle
    return begin
