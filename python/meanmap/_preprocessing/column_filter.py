"""Detection of identifier and timestamp columns, whose values differ between any two samples."""

import re
from collections.abc import Hashable, Sequence
from enum import StrEnum
from functools import cached_property

import numpy as np

from meanmap._table.columns import Column, parse_time_text
from meanmap._table.table import Table
from meanmap._types import Array
from meanmap._validation import ErrorCode

#: With fewer values, any column may be unique, sorted or constant by chance.
_MIN_ROWS = 10
#: A few sorted amounts are as evenly spaced as a counter with gaps, so that needs more values.
_MIN_SPARSE_COUNTER_ROWS = 64
#: The fraction of distinct values that makes an identifier, and the one that confirms it.
_MIN_UNIQUE_FRACTION, _MIN_CONFIRMING_FRACTION = 0.9, 0.5
#: A column of distinct values has collapsed if one value fills this fraction of another sample.
_MIN_COLLAPSED_FRACTION = 0.25
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|key|uuid|rownames)$|^id[\W_]|^unnamed: \d|^(row[\W_]?)?index$"
    r"|(^|[\W_])(account|client|customer|employee|event|invoice|item|member|order|patient"
    r"|product|record|row|session|subject|transaction|user)[\W_]?(id|no|nr|number)$)|[a-z]I[dD]$"
)
_MONTH_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?)\.?"
)
_YEAR, _MONTH = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
_DAY, _TIME = r"\d\d?(st|nd|rd|th|\.)?", r"\d\d?:\d\d\S*"
_DATE_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(T?\d{{4}}(\d\d)?Z?)?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",  # but not 1.2.10
    rf"{_DAY}[-/ ]?{_MONTH_NAME}[-/, ]*(\d\d){{1,2}}",
    rf"{_MONTH_NAME} +{_DAY},? ({_TIME} (\w+ )?)?\d{{4}}",
    rf"{_MONTH_NAME}[-/, ]*(\d\d){{1,2}}|{_YEAR}[-/ ]?{_MONTH_NAME}",
    rf"{_MONTH}[-/]{_YEAR}|{_YEAR}([-/M]{_MONTH}|[- ]?(Q[1-4]|W\d\d))|Q[1-4][- ]{_YEAR}",
)
_DATE = re.compile(
    rf"(?i)([a-z]{{3,9}},? )?({'|'.join(_DATE_FORMS)})(,?( at |[ T_:])\d\d?(\W.*|[hz]|[ap]m)?)?"
)
#: A number with a fraction or a unit, or a list of numbers. Digits alone may be a code.
_AMOUNT = re.compile(
    r"[-+−(]?([$€£¥] ?-?[\d.,]+|(\d{1,3}([, ]\d{3})+|\d*)[.,]\d+(e[-+]?\d+)?|[\d.,]+ ?[$€£¥%])\)?"
    r"|\[[-+.,e\d\s]+\]"
)
#: Unix times in seconds, from 1990 to 2100.
_UNIX_TIME_RANGE = (6e8, 4.1e9)


class ExclusionReason(StrEnum):
    """Why a column's values are not compared. These are the public strings in `left_out`."""

    TIMESTAMP = "timestamp"
    IDENTIFIER = "identifier"
    COUNTER = "row counter"
    UNIQUE_TEXT = "mostly unique text"


#: Pairs of a column index and a reason.
type Exclusions = tuple[tuple[int, ExclusionReason], ...]


class ColumnFilter:
    """The columns that look like identifiers or timestamps in a reference sample."""

    def __init__(self, reference: Table, reasons: frozenset[ExclusionReason]) -> None:
        self._column_count = len(reference.column_widths)
        self._candidates: dict[int, _Candidate] = {}
        names = reference.column_labels
        for k, column in enumerate(reference.to_columns() if reasons else ()):
            if (reason := _classify_column(names[k], column)) in reasons:
                self._candidates[k] = _Candidate(reason, column)
            if reason is ExclusionReason.UNIQUE_TEXT and _matches_labels(_AMOUNT, column):
                row = int(column.find_missing().argmin())
                reference.raise_cell_error(
                    row,
                    sum(reference.column_widths[:k]),
                    f"numbers stored as text, such as {str(column.decode()[row])[:40]!r},",
                    "convert them to numbers, or exclude the column",
                    ErrorCode.INVALID_CELL,
                )

    def find_exclusions(self, others: Sequence[Table]) -> Exclusions:
        """Return the candidates that the other samples confirm, unless no column would remain."""
        samples = [
            table.to_columns()
            for table in (others if self._candidates else ())
            if len(table.column_widths) == self._column_count
        ]
        exclusions = tuple(
            (k, candidate.reason)
            for k, candidate in self._candidates.items()
            if all(candidate.is_confirmed_by(columns[k]) for columns in samples)
        )
        return exclusions if len(exclusions) < self._column_count else ()


class _Candidate:
    def __init__(self, reason: ExclusionReason, column: Column) -> None:
        self.reason, self._column = reason, column

    def is_confirmed_by(self, column: Column) -> bool:
        values = _get_present_values(column)
        if len(values) < _MIN_ROWS:
            return True
        distinct, counts = np.unique(values, return_counts=True)
        if counts.max() >= max(_MIN_COLLAPSED_FRACTION * len(values), 5) and self._is_distinct:
            return False
        if self.reason is ExclusionReason.TIMESTAMP:
            if column.kind != "number":
                return _classify_column(None, column) is ExclusionReason.TIMESTAMP
            return _is_yyyymmdd(distinct) or _is_unix_time(distinct)
        if len(distinct) <= _MIN_CONFIRMING_FRACTION * len(values):
            return False
        if self.reason is not ExclusionReason.COUNTER or column.kind != "number":
            return True
        step, (low, high, expected_step) = np.median(np.diff(distinct)), self._counter_range
        is_disjoint = distinct[0] > high or distinct[-1] < low
        return bool(
            step <= 2 or step == expected_step or (is_disjoint and 0.5 < step / expected_step < 2)
        )

    @cached_property
    def _distinct_values(self) -> Array:
        return np.unique(_get_present_values(self._column))

    @cached_property
    def _is_distinct(self) -> bool:
        count = int(np.count_nonzero(~self._column.find_missing()))
        return count >= _MIN_ROWS and len(self._distinct_values) > _MIN_UNIQUE_FRACTION * count

    @cached_property
    def _counter_range(self) -> tuple[float, float, float]:
        """The first value, the last value and the median step."""
        values = self._distinct_values
        return values[0], values[-1], float(np.median(np.diff(values)))


def _get_present_values(column: Column) -> Array:
    return np.asarray(column.values[~column.find_missing()])


def _classify_column(name: Hashable, column: Column) -> ExclusionReason | None:
    if column.kind == "time":
        return ExclusionReason.TIMESTAMP if column.values.dtype.kind == "M" else None
    if column.kind == "category":
        return _classify_text(column)
    if column.kind == "number" and isinstance(name, str):
        return _classify_numbers(name, column)
    return None


def _sample_labels(column: Column) -> list[object]:
    used = np.flatnonzero(column.count_categories())
    return list(column.categories[used[:: len(used) // 50 + 1]])


def _matches_labels(pattern: re.Pattern[str], column: Column) -> bool:
    labels = _sample_labels(column)
    match_count = sum(bool(pattern.fullmatch(str(label))) for label in labels)
    return match_count > _MIN_UNIQUE_FRACTION * len(labels)


def _classify_text(column: Column) -> ExclusionReason | None:
    if _matches_labels(_DATE, column):
        return ExclusionReason.TIMESTAMP
    counts = column.count_categories()
    is_unique = np.count_nonzero(counts) > _MIN_UNIQUE_FRACTION * counts.sum()
    if counts.sum() < _MIN_ROWS or not is_unique:
        return None
    is_duration = all(parse_time_text(label) is not None for label in _sample_labels(column))
    return None if is_duration else ExclusionReason.UNIQUE_TEXT


def _classify_numbers(name: str, column: Column) -> ExclusionReason | None:
    has_identifier_name = _IDENTIFIER_NAME.search(name)
    # The first rows rule out nearly all columns.
    for cells in (column.values[:32], column.values):
        values = cells[cells == cells]
        is_sorted = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
        is_yyyymmdd = len(values) and _is_yyyymmdd(values)
        if not (is_sorted or has_identifier_name or is_yyyymmdd):
            return None
    if len(values) < _MIN_ROWS or not np.isfinite(values).all():
        return None
    if is_yyyymmdd or (is_sorted and values[0] != values[-1] and _is_unix_time(values)):
        return ExclusionReason.TIMESTAMP
    is_integer = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if is_integer and len(distinct := np.unique(values)) > _MIN_UNIQUE_FRACTION * len(values):
        if has_identifier_name:
            return ExclusionReason.IDENTIFIER
        # A table that is sorted by an amount has that column in order too, but unevenly spaced.
        return ExclusionReason.COUNTER if is_sorted and _is_evenly_spaced(distinct) else None
    return None


def _is_unix_time(sorted_values: Array) -> bool:
    """Return whether the values span Unix times in seconds, or in a thousandth power of them."""
    low, high = sorted(map(float, sorted_values[[0, -1]]))
    first, last = _UNIX_TIME_RANGE
    return high < 2 * low and any(first < low / 1e3**k <= high / 1e3**k < last for k in range(4))


def _is_yyyymmdd(values: Array) -> bool:
    if not 19000101 <= float(values[0]) <= 20991231 or not np.isfinite(values).all():
        return False
    month, day = np.divmod(values % 10_000, 100)
    is_valid = (values // 10**6 - 19 <= 1) & (values >= 19e6) & (day == np.floor(day))
    return bool((is_valid & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _is_evenly_spaced(ascending: Array) -> bool:
    """Return whether distinct values are dense, have one dominant step, or are uniform."""
    steps = np.diff(ascending).astype(np.float64)
    if (median_step := np.median(steps)) <= 2:
        return True
    uniform_cdf = np.arange(1, len(ascending)) / len(steps)
    ks_distance = np.abs(np.cumsum(steps) / steps.sum() - uniform_cdf).max()
    return len(ascending) >= _MIN_SPARSE_COUNTER_ROWS and bool(
        np.mean(steps == median_step) > 0.5 or ks_distance < 0.1 + len(steps) ** -0.5
    )
