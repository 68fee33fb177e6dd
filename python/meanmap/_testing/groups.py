"""The `groups` parameter: a column's name, or labels for each sample or for all rows."""

from collections.abc import Hashable, Sequence, Sized
from typing import Any

import numpy as np

from meanmap._table import Table, read_table
from meanmap._table.alignment import fill_column_names, find_columns
from meanmap._table.reading import check_row_order
from meanmap._table.row_identity import compute_row_codes
from meanmap._types import Indices


def is_column_name(groups: Any) -> bool:
    return isinstance(groups, str | int | np.integer)


def split_column(table: Table, name: Hashable) -> tuple[Table, Table | None]:
    """Return the table without a column, and that column if the table has it."""
    names = table.column_labels
    if name not in names:
        return table, None
    if len(names) == 1:
        raise ValueError(f"{table.name} has no column but {name!r}, which holds the groups")
    table = table._replace(column_names=names)
    other_indices = [k for k, other in enumerate(names) if other != name]
    return table.select(other_indices), table.select([names.index(name)])


def extract_groups(
    tables: Sequence[Table], groups: Any, row_counts: Sequence[int]
) -> tuple[list[Table], list[Table] | None]:
    """Return the samples without a column of group labels, and the labels of each."""
    if groups is None:
        return list(tables), None
    if is_column_name(groups):
        tables = fill_column_names(tables)
        labels = [table.select(find_columns(table, [groups])) for table in tables]
        return [split_column(table, groups)[0] for table in tables], labels
    if isinstance(groups, list | tuple) and len(groups) == len(tables):
        return list(tables), [
            read_group_labels(groups[k], f"groups[{k}]", table, row_counts[k])
            for k, table in enumerate(tables)
        ]
    if not isinstance(groups, Sized) or len(groups) != sum(row_counts):
        actual = f"has {len(groups):,} items" if isinstance(groups, Sized) else f"is {groups!r}"
        raise ValueError(
            f"groups {actual}; pass a column's name, one sequence of labels for each of the "
            f"{len(tables)} samples, or one for all their rows"
        )
    pooled, ends = read_table(groups, "groups"), np.cumsum(row_counts)
    check_row_order(*tables, pooled)
    return list(tables), [
        pooled.take(slice(end - count, end)) for count, end in zip(row_counts, ends, strict=True)
    ]


def extract_paired_groups(x: Table, y: Table, groups: Any) -> tuple[Table, Table, Indices | None]:
    """Return paired samples without a column of group labels, and the group code of each pair."""
    if groups is None:
        return x, y, None
    if is_column_name(groups):
        x, x_labels = split_column(x, groups)
        y, y_labels = split_column(y, groups) if y.column_names else (y, None)
        if (labels := x_labels or y_labels) is None:
            raise ValueError(f"neither X nor Y has a column {groups!r} for groups")
    else:
        labels = read_group_labels(groups, "groups", x, x.row_count)
    return x, y, encode_groups([labels])[0]


def read_group_labels(value: Any, name: str, sample: Table, row_count: int) -> Table:
    labels = read_table(value, name, 0)
    check_row_order(sample, labels)
    if labels.row_count != row_count:
        raise ValueError(
            f"{name} has {labels.row_count:,} labels but {sample.name} has {row_count:,} rows; "
            "pass one per row"
        )
    return labels


def encode_groups(labels: Sequence[Table]) -> list[Indices]:
    """Return one integer per row, equal if and only if the labels are."""
    for table in labels:
        for column in table.to_columns():
            if (is_missing := column.find_missing()).any():
                remedy = "every row needs a group, so give it one of its own"
                table.raise_cell_error(int(is_missing.argmax()), 0, "a missing group label", remedy)
    return [codes[:, 0].astype(np.intp) for codes in compute_row_codes(labels)]
