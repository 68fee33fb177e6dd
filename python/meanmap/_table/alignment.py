"""Column alignment of the samples in one call: by name where they have names, else by index."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NoReturn

from meanmap._table.columns import Column, make_missing_column
from meanmap._table.table import Table, find_feature_names
from meanmap._validation import format_list


def find_column_order(
    actual: Sequence[Hashable], name: str, expected: Sequence[Hashable], expected_name: str
) -> list[int]:
    """Return the index in `actual` of each name in `expected`. Both must hold the same names."""
    indices = {column: index for index, column in enumerate(actual)}
    expected_set = set(expected)
    differences = [
        f"only {owner} has {format_list(extra)}"
        for owner, extra in (
            (expected_name, [column for column in expected if column not in indices]),
            (name, [column for column in actual if column not in expected_set]),
        )
        if extra
    ]
    if differences:
        raise ValueError(
            f"the columns of {expected_name} and {name} differ: {', and '.join(differences)}; "
            "select the same columns in both"
        )
    for names in (actual, expected):
        if repeated := [column for column, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"{expected_name} and {name} cannot be matched by column name, "
                f"because {repeated[0]!r} is repeated; rename it"
            )
    return [indices[column] for column in expected]


def align_columns(tables: Sequence[Table]) -> list[Table]:
    """Check that the tables have the same columns, and give frames the first frame's order."""
    if any(block.kind == "vector" for table in tables for block in table.blocks):
        tables = _widen_missing_vectors(tables)
    first = tables[0]
    feature_count = first.feature_count
    first_frame: Table | None = None
    aligned = []
    for original in tables:
        table = original
        if (names := table.column_names) is not None:
            first_frame = first_frame or table
            if (expected := first_frame.column_names or ()) != names:
                table = table.select(
                    find_column_order(names, table.name, expected, first_frame.name)
                )
            has_rows = table.row_count and first_frame.row_count
            if has_rows and table.feature_names != first_frame.feature_names:
                _raise_vector_length_error(first_frame, table)
        if table.feature_count != feature_count:
            if table.row_count > 0:
                _raise_shape_mismatch_error(first, table)
            table = table._replace(blocks=first.take(slice(0)).blocks)
        aligned.append(table)
    return aligned


def _widen_missing_vectors(tables: Sequence[Table]) -> list[Table]:
    """A column with no value has no type. It takes the width of a vector column of its name."""
    vectors = {
        name: column
        for table in tables
        for name, column in zip(table.column_names or (), table.blocks, strict=False)
        if column.kind == "vector"
    }

    def widen(name: Hashable, column: Column) -> Column:
        if name in vectors and column.kind != "vector" and column.find_missing().all():
            return make_missing_column(vectors[name], len(column.values))
        return column

    return [
        t._replace(blocks=tuple(map(widen, t.column_names, t.to_columns(), strict=True)))
        if vectors and t.column_names
        else t
        for t in tables
    ]


def _raise_vector_length_error(first: Table, second: Table) -> NoReturn:
    name, *widths = next(
        (name, a.width, b.width)
        for name, a, b in zip(
            first.column_labels, first.to_columns(), second.to_columns(), strict=True
        )
        if (a.kind == "vector", a.width) != (b.kind == "vector", b.width)
    )
    raise ValueError(
        f"column {name!r} has {widths[0]} values in each row of {first.name} but {widths[1]} in "
        f"{second.name}; it must hold lists of one length in both"
    )


def _raise_shape_mismatch_error(*tables: Table) -> NoReturn:
    shapes = " but ".join(
        f"{t.name} has shape {(t.row_count,) if t.is_1d else (t.row_count, t.feature_count)}"
        for t in tables
    )
    hint = ". A 1-D array is read as scalar observations, so write one point as [[...]]"
    raise ValueError(
        f"{shapes}; they need the same number of columns" + hint * any(t.is_1d for t in tables)
    )


def find_columns(table: Table, names: Sequence[Hashable]) -> list[int]:
    """Return the indices of the named columns."""
    actual = table.column_names or ()
    if tuple(names) == actual:
        return list(range(len(actual)))
    requested = set(names)
    if absent := sorted(requested - set(actual), key=list(names).index):
        raise ValueError(
            f"{table.name} has no column {format_list(absent)}; it has {format_list(actual)}"
        )
    indices = [k for k, name in enumerate(actual) if name in requested]
    order = find_column_order(
        [actual[k] for k in indices], table.name, names, "the selected columns"
    )
    return [indices[k] for k in order]


def fill_column_names(tables: Sequence[Table]) -> list[Table]:
    """Give each unnamed table the first frame's names, or else its column indices as names."""
    if all(table.column_names for table in tables):
        return list(tables)
    aligned = align_columns(tables)
    names = find_feature_names(aligned)
    return [
        t if t.column_names else t._replace(column_names=names or t.column_labels, is_1d=False)
        for t in aligned
    ]


def join_columns(left: Table, right: Table) -> Table:
    """Return the columns of two tables side by side, named if their names are all distinct."""
    names = (*left.column_labels, *right.column_labels)
    has_names = left.column_names and right.column_names and len(set(names)) == len(names)
    return Table((*left.to_columns(), *right.to_columns()), left.name, names if has_names else None)


def select_columns(tables: Sequence[Table], names: Sequence[Hashable]) -> list[Table]:
    """Return the named columns of each table, aligned. Other columns may differ."""
    return align_columns([t.select(find_columns(t, names)) for t in fill_column_names(tables)])
