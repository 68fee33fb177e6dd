"""A file's column as labels: states, groups, or what the Delta kernel compares."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from meanmap._table.columns import Column, make_category_column, to_category
from meanmap._types import Array
from meanmap.cli.readers.cells import MISSING, fold_name, normalize_text, parse_label
from meanmap.cli.readers.raw_table import RawTable

_SORTABLE = re.compile(r"\d{4}\W?\d\d")
_MAX_COMPARED_LABELS = 1000
MISSING_LABELS = ("", "nan", "NaN")
_MISSING_GROUP = "(missing)"


class Labels(NamedTuple):
    """A column as its sorted distinct values, and each row's index into them, or −1 if missing."""

    values: list[Any]
    codes: Array

    def argsort(self) -> Array:
        """Return the row indices, stably sorted by value."""
        narrow = self.codes.astype(np.min_scalar_type(len(self.values)))  # sorts in linear time
        return np.argsort(narrow, kind="stable")

    def group_rows(self) -> dict[Any, Array]:
        """Return the row indices of each value."""
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.values)))
        return dict(zip(self.values, np.split(self.argsort(), ends[:-1]), strict=True))

    def group_rows_chronologically(self) -> list[tuple[Any, Array]]:
        """Order groups by value if those are numbers or year-first dates, else by first row."""
        pairs = list(self.group_rows().items())
        texts = {value for value in self.values if isinstance(value, str)} - {_MISSING_GROUP}
        if all(map(_SORTABLE.match, texts)):
            return pairs
        return sorted(pairs, key=lambda pair: pair[1][0])

    def to_column(self) -> Column:
        """Return the labels in a form that does not depend on the file's other rows."""
        return make_category_column(self.codes, [parse_label(str(value)) for value in self.values])


def read_labels(
    raw: RawTable, index: int, missing_tokens: Sequence[str] = (), gaps: Sequence[str] = ()
) -> Labels:
    """Read the column at `index`. A missing value raises, unless `missing_tokens` is given.

    Those tokens are missing values in a text file, and `gaps` are in any file.
    """
    table = raw.to_local_times(index).to_table([index], verbatim=True)
    if (column := table.to_columns()[0]).kind == "vector":
        table.raise_cell_error(0, 0, "a list", "choose a column of text or numbers")
    column = to_category(column)
    texts: list[Any] = [normalize_text(str(category)) for category in column.categories]
    missing = {*gaps, *((missing_tokens or MISSING_LABELS) if raw.is_text else ())}
    numbers = set(map(parse_label, missing)) - missing
    texts = [None if x in missing or (numbers and parse_label(x) in numbers) else x for x in texts]
    column = make_category_column(column.values, texts)
    if not missing_tokens and (is_missing := column.find_missing()).any():
        table.raise_cell_error(int(is_missing.argmax()), 0, "a missing value", "fill it in")
    values, ranks = np.unique(_parse_labels(column.categories.tolist()), return_inverse=True)
    if len(values) and isinstance(values[0], str):
        raw.notes += _find_suspicious_labels(values.tolist())
    return Labels(values.tolist(), np.append(ranks, -1)[column.values])


def read_groups(raw: RawTable, name: str) -> Labels:
    """Return the column that --by names. Its missing values form one more group."""
    values, codes = read_labels(raw, raw.find_column(name, "--by"), MISSING_LABELS)
    if codes.min() >= 0:
        return Labels(values, codes)
    values += [_MISSING_GROUP] * (_MISSING_GROUP not in values)
    return Labels(values, np.where(codes < 0, values.index(_MISSING_GROUP), codes))


def _parse_labels(texts: list[str]) -> Array:
    """Return labels as numbers, so that 2 comes before 10, if they all are and stay distinct."""
    values = list(map(parse_label, texts))
    is_numeric = not any(isinstance(value, str) for value in values)
    return np.array(values if is_numeric and len(set(values)) == len(texts) else texts, object)


def _find_suspicious_labels(labels: Sequence[str]) -> list[str]:
    notes = []
    if missing := next(filter(MISSING.fullmatch, labels), None):
        notes.append(f"{missing!r} counts as a label; among states, --gap makes it missing")
    return notes + _find_near_duplicates(labels, {})


def _find_near_duplicates(labels: Sequence[str], seen: dict[str, str]) -> list[str]:
    for label in labels:
        if (other := seen.setdefault(fold_name(label).rstrip("."), label)) != label:
            return [f"{other!r} and {label!r} count as different labels"]
    return []


def normalize_categories(column: Column, seen: dict[str, str], notes: list[str]) -> Column:
    """Return `column` with Unicode-normalized categories, and append near duplicates to `notes`.

    `seen` holds the labels of this column in earlier files. A change of case can be real drift, so
    case is preserved.
    """
    texts = column.categories.tolist() if column.kind == "category" else []
    if not texts or not all(isinstance(text, str) for text in texts):
        return column
    if not all(map(str.isascii, texts)):
        column = make_category_column(column.values, list(map(normalize_text, texts)))
    if len(texts) <= _MAX_COMPARED_LABELS:
        notes += _find_near_duplicates(column.categories.tolist(), seen)
    return column
