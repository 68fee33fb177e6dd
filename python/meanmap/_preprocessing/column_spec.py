"""The fitted type of one column, and the codes of its categories."""

import zlib
from collections.abc import Hashable, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from meanmap._table.columns import (
    MAX_EXACT_INTEGER,
    Column,
    concatenate_columns,
    is_exact_in_float64,
    is_real,
    make_category_column,
    parse_time_text,
    to_category,
)
from meanmap._types import Array

#: A "presence" column is an identifier or a timestamp, of which only the missing values are kept.
type SpecKind = Literal["number", "category", "vector", "time", "duration", "presence"]
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class ColumnSpec(NamedTuple):
    #: The column's index, if the table has no names.
    name: Hashable
    kind: SpecKind
    #: The column's range among the features of the fitted table.
    start: int
    width: int
    #: These have a code each, and all other labels share the next code.
    categories: tuple[Hashable, ...] = ()
    #: The number of shared codes. Pickles of format 2 may have seven, to which labels are hashed.
    bucket_count: int = 0
    #: The largest fraction of the fitted rows that one label outside `categories` has.
    rare_fraction: float = 0
    #: This is subtracted from integers that float64 would round.
    origin: int = 0

    @classmethod
    def fit(
        cls, name: Hashable, start: int, columns: Sequence[Column], max_categories: int
    ) -> Self:
        """Fit to the column's parts in several samples. The first with any value sets the kind."""
        first = next((c for c in columns if c.kind == "vector" or not c.find_missing().all()), None)
        if first is None:  # All values are missing, so any later value is a new category.
            return cls(name, "category", start, 1, (), 1)
        if first.kind == "time":
            return cls(name, "duration" if first.values.dtype.kind == "m" else "time", start, 1)
        if first.kind == "vector":
            return cls(name, "vector", start, first.width)
        if first.kind == "number":
            is_exact = first.values.dtype.kind == "f" or is_exact_in_float64(first.values)
            return cls(
                name, "number", start, 1, origin=0 if is_exact else int(float(first.values.min()))
            )
        if isinstance(first.categories[0], complex):
            raise ValueError(f"column {name!r} holds complex numbers; convert them to real numbers")
        if has_large_integers(first):
            return cls(name, "number", start, 1, origin=int(float(min(first.categories))))
        if (time_type := type(parse_time_text(first.categories[0]))) is not type(None) and all(
            type(parse_time_text(label)) is time_type for label in first.categories
        ):
            return cls(name, "duration" if time_type is timedelta else "time", start, 1)
        pooled = concatenate_columns(list(map(to_text_labels, columns)))
        ranked, row_count = _rank_categories(pooled), len(pooled.values)
        categories = tuple(pooled.categories[ranked[:max_categories]].tolist())
        rare_count = int(pooled.count_categories()[ranked[max_categories:]].max(initial=0))
        return cls(name, "category", start, 1, categories, 1, rare_count / row_count)

    def with_frequent_label(self, column: Column) -> Self:
        """Give the last category's code to a rare label that is far too frequent in a sample.

        By the Chernoff bound, a sample like the fitted rows has such a label once in 1,000 times.
        """
        labels, known = to_text_labels(column), set(self.categories)
        counts = labels.count_categories()
        candidates = np.argsort(-counts, kind="stable")[: len(known) + 1]
        k = next((k for k in candidates if labels.categories[k] not in known), None)
        expected = self.rare_fraction * len(labels.values)
        if k is None or (count := counts[k]) <= expected:
            return self
        if count * np.log(count / expected) - count + expected < np.log(1000 / self.rare_fraction):
            return self
        return self._replace(categories=(*self.categories[:-1], labels.categories[k]))

    def encode_labels(self, column: Column) -> Array:
        known = {_to_text(label): code for code, label in enumerate(self.categories)}
        column = to_category(column)
        # A chunk of a long column may have far fewer rows than the column has categories.
        used = np.flatnonzero(column.count_categories())
        labels = column.categories[used].tolist()
        codes = np.full(len(column.categories) + 1, np.nan)
        codes[used] = [known.get(_to_text(label), len(known)) for label in labels]
        if self.bucket_count > 1:
            buckets = np.array([_hash_label(label) % self.bucket_count for label in labels])
            codes[used] += buckets * (codes[used] == len(known))
        return np.asarray(codes[column.values])


def has_large_integers(column: Column) -> bool:
    """Return whether a category column holds integers that no numeric dtype could store."""
    labels = column.categories
    return all(type(x) is int and abs(x) < 2**128 for x in labels) and any(
        abs(x) > MAX_EXACT_INTEGER for x in labels
    )


def to_text_labels(column: Column) -> Column:
    """Return the column as categories in which 1, 1.0, "1" and b"1" are one label."""
    column = to_category(column)
    if set(map(type, column.categories)) <= {str}:
        return column
    return make_category_column(column.values, list(map(_to_text, column.categories)))


def _to_text(label: Any) -> Hashable:
    if type(label) is str:
        return label
    if isinstance(label, bytes):
        return label.decode(errors="surrogateescape")
    if isinstance(label, bool | np.bool_) or not is_real(label):
        return str(label)
    return str(int(label)) if abs(label) < 2**128 and label == int(label) else str(label)


def _rank_categories(column: Column) -> Array:
    """Return the used categories by decreasing frequency.

    Ties go to the first in a fixed, quasi-random order of the rows. That depends neither on how the
    labels are spelled, nor on which sample comes first.
    """
    counts = column.count_categories()
    positions = np.ones(len(counts) + 1)
    np.minimum.at(positions, column.values, np.arange(len(column.values)) * _GOLDEN_RATIO % 1)
    return np.lexsort((positions[:-1], -counts))[: np.count_nonzero(counts)]


def _hash_label(label: Any) -> int:
    text = label if isinstance(label, str) else repr(float(label) if is_real(label) else label)
    return zlib.crc32(text.encode(errors="replace"))
