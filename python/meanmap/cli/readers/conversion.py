"""Type inference for text columns: numbers, categories and missing values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from meanmap._table import Table
from meanmap._table.frames import read_series
from meanmap.cli.readers import decimals
from meanmap.cli.readers.cells import MISSING_TOKENS, NUMBER, NUMERIC_MISSING_TOKENS

#: A failing Arrow cast of a full column is slow, so it is tried on this many cells first.
_TRIAL_CELLS = 16
_NUMERIC = rf"(?i)^({NUMBER.pattern}|[-+]?inf(inity)?|true|false)$".replace(r"\s", r"\pZ")
_DOTTED_DATE = r"^\d+\.\d\d?\.\d+$"


def convert_columns(columns: Sequence[Any], template: Table, decimal: str | None) -> Table:
    """Return text columns as a table with the name, column names and line numbers of `template`."""
    typed = list(columns)
    floats = _try_cast_to_numbers(pa.concat_arrays(typed)) if decimal != "," else None
    if floats is not None and not decimals.has_large_values(floats):
        return template.with_array(np.from_dlpack(floats).reshape(len(typed), -1).T)
    localized = []
    for k in range(len(typed)):
        typed[k] = _mask_missing(typed[k], MISSING_TOKENS)
        if decimal != "," and (floats := _try_cast_to_numbers(typed[k])) is not None:
            typed[k] = floats
        elif _is_mostly_numeric(cells := _mask_missing(typed[k], NUMERIC_MISSING_TOKENS)):
            typed[k] = cells
            localized.append(k)
    if localized:
        # One decimal mark applies per file, so it may also change columns that are already cast.
        numeric = [
            k for k, cells in enumerate(typed) if k in localized or cells.type == pa.float64()
        ]
        mark = decimals.infer_decimal_mark(pa.concat_arrays([columns[k] for k in numeric]), decimal)
        for k in numeric if mark == "," else localized:
            typed[k] = typed[k] if k in localized else _mask_missing(columns[k], MISSING_TOKENS)
            if isinstance(numbers := decimals.parse_numbers(typed[k], mark), int):
                _raise_text_error(template, numbers, k, typed[k][numbers].as_py())
            typed[k] = numbers
    return template._replace(
        blocks=read_series(typed, template.name, template.column_names or ()).blocks
    )


def _try_cast_to_numbers(cells: Any) -> Any:
    try:
        cells[:_TRIAL_CELLS].cast(pa.float64())
        return decimals.cast_to_numbers(cells)
    except pa.ArrowInvalid:
        return None


def _mask_missing(cells: Any, tokens: Sequence[str]) -> Any:
    is_missing = pc.is_in(cells, pa.array(tokens, cells.type))
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells


def _is_mostly_numeric(cells: Any) -> bool:
    texts, counts = pc.value_counts(cells.drop_null()).flatten()
    matches = (pc.match_substring_regex(texts, pattern) for pattern in (_NUMERIC, _DOTTED_DATE))
    numeric = pc.sum(counts.filter(pc.and_not(*matches))).as_py() or 0
    return bool(numeric and 2 * numeric >= len(cells) - cells.null_count)


def _raise_text_error(template: Table, row: int, column_index: int, text: str) -> None:
    if NUMBER.fullmatch(text) and "," in text:
        remedy = (
            "pass --decimal , if the comma is the decimal mark, or --decimal . if it separates "
            "thousands, and use one decimal mark throughout the file"
        )
    else:
        remedy = "correct it, name the column in --categories, or exclude the column with --exclude"
        remedy += "; use --skip or --header if this line is not data" * (row == 0)
    template.raise_cell_error(row, column_index, f"the text {text[:40]!r} among numbers", remedy)
