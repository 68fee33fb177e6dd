"""The training rows of a conditional embedding, in a canonical order and with copies merged."""

from typing import Any, NamedTuple, Self

import numpy as np

from meanmap._native import core
from meanmap._table import Table, read_vector
from meanmap._table.columns import Column
from meanmap._table.row_identity import hash_rows
from meanmap._testing.groups import encode_groups, read_group_labels
from meanmap._types import Array, Floats, Indices

#: Equal rows are copies if this fraction of the distinct pairs (x, y) have distinct x, and a
#: numeric column of X has more than this many values. Otherwise they are independent repeats.
_MIN_DISTINCT_FRACTION, _MAX_DISCRETE_VALUES = 0.9, 16


class TrainingRows(NamedTuple):
    #: The rows that are fitted. Their order is pseudo-random, with each group's rows adjacent.
    indices: Indices
    #: Their weights, with mean 1, and their group codes.
    weights: Floats
    groups: Indices
    #: For each original row, the fitted row that stands for it, and its fraction of that weight.
    representatives: Indices
    fractions: Floats

    @classmethod
    def keep_all(cls, row_count: int) -> Self:
        indices, ones = np.arange(row_count), np.ones(row_count)
        return cls(indices, ones, indices, indices, ones)

    @classmethod
    def select(cls, x: Table, y: Table, sample_weight: Any, groups: Any) -> Self:
        """A copy would predict its original in cross-validation, so it adds to its weight."""
        weights = _check_sample_weight(sample_weight, x.row_count)
        used = np.flatnonzero(weights)
        x_hashes, y_hashes = (_hash_ranks(table.take(used)) for table in (x, y))
        hashes = (x_hashes + 3 * y_hashes) % 2**52
        codes = np.zeros(len(used), np.intp)
        if groups is not None:
            labels = read_group_labels(groups, "groups", x, x.row_count)
            codes = encode_groups([labels])[0][used]
            if (codes == codes[0]).all():
                raise ValueError("groups has only one group; cross-validation needs at least two")
        order = np.argsort(hashes) if groups is None else np.lexsort((hashes, codes))
        used, hashes, codes = used[order], hashes[order], codes[order]

        is_first = np.append(True, (np.diff(hashes) != 0) | (np.diff(codes) != 0))
        if not is_first.all() and not _are_copies(x.take(used[is_first]), x_hashes):
            is_first[:] = True
        representatives = np.zeros(x.row_count, np.intp)
        representatives[used] = np.cumsum(is_first) - 1
        totals = np.bincount(representatives, weights)
        return cls(
            used[is_first],
            totals / totals.mean(),
            np.arange(len(totals)) if groups is None else codes[is_first],
            representatives,
            weights / totals[representatives],
        )

    def expand_weights(self, weights: Floats) -> Floats:
        """Distribute weights on the fitted rows, in the last axis, over the original rows."""
        expanded = weights.take(self.representatives, axis=-1)
        if len(self.indices) < len(self.fractions):
            expanded *= self.fractions
        return expanded


def _check_sample_weight(sample_weight: Any, row_count: int) -> Floats:
    if sample_weight is None:
        return np.ones(row_count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    weights = read_vector(sample_weight, "sample_weight", row_count, "row of X")
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is {weights.min()} at row {weights.argmin()}; it must not be negative"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in all rows; at least one must be positive")
    # Smaller weights are below the rounding error of the weighted sums.
    return np.where(weights > 1e-14 * weights.max(), weights / weights.max(), 0)


def _hash_ranks(table: Table) -> Floats:
    """Return row hashes that are invariant to units, and to the spelling of labels."""
    columns = []
    for column in table.to_scalar_columns():
        if column.kind == "category":  # the index of the first row with the same label
            codes = np.ascontiguousarray(column.values)[:, np.newaxis]
            columns.append(Column("number", core.encode_rows(codes, codes)))
        else:
            columns.append(Column("number", np.unique(column.values, return_inverse=True)[1]))
    return hash_rows(Table(tuple(columns), table.name))[:, 0]


def _are_copies(distinct_x: Table, x_hashes: Array) -> bool:
    pair_count = distinct_x.row_count
    if len(np.unique(x_hashes)) < _MIN_DISTINCT_FRACTION * pair_count:
        return False
    threshold = np.clip(_MIN_DISTINCT_FRACTION * pair_count, 2, _MAX_DISCRETE_VALUES)
    return any(
        column.kind != "category" and len(np.unique(column.values)) > threshold
        for column in distinct_x.to_scalar_columns()
    )
