"""Markov chains, estimated from observed steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from meanmap._native import core
from meanmap._native.system import check_memory
from meanmap._table import Table, read_paired, read_table, read_tables
from meanmap._table.alignment import align_columns
from meanmap._table.row_identity import to_byte_rows
from meanmap._table.table import concatenate_tables, find_feature_names
from meanmap._types import Array, Floats
from meanmap._validation import check_integer, check_positive, check_sequence, format_list
lazy from meanmap._table.frames import make_frame_converter  # narwhals is slow to import

UNVISITED = ("raise", "absorbing", "uniform")


def probability_matrix(
    states: ArrayLike,
    X: ArrayLike,
    Y: ArrayLike,
    *,
    unvisited: Literal["raise", "absorbing", "uniform"] = "raise",
    pseudocount: float = 0.0,
) -> Floats:
    """Return the transition matrix: the fraction of steps from each state that went to each.

    Parameters
    ----------
    states : array_like, shape (n,) or (n, d)
        Distinct labels (integers, floats or text) or rows, compared exactly.
    X, Y : array_like, shape (steps,) or (steps, d)
        The state before and after each step; see `transitions`.
    unvisited : {"raise", "absorbing", "uniform"}
        The policy for a state with no outgoing step: raise an error, make the state absorbing, or
        give it a uniform row.
    pseudocount : float
        Added to every count.

    Returns
    -------
    ndarray, shape (n, n)
        In the order of `states`. Each row sums to 1.

    Examples
    --------
    >>> meanmap.probability_matrix([0, 1, 2], [0, 0, 1, 2], [1, 2, 1, 2])
    array([[0. , 0.5, 0.5],
           [0. , 1. , 0. ],
           [0. , 0. , 1. ]])
    """
    if unvisited not in UNVISITED:
        raise ValueError(f"unvisited must be one of {format_list(UNVISITED)}, but is {unvisited!r}")
    pseudocount = check_positive(pseudocount, "pseudocount", allow_zero=True)
    counts, labels = _count_transitions(states, X, Y)
    if pseudocount:
        counts += min(pseudocount, 1e290)  # Beyond that, the totals would overflow.
    totals = counts.sum(axis=1)
    if (unvisited_rows := np.flatnonzero(totals == 0)).size:
        if unvisited == "raise":
            raise ValueError(
                f"no step leaves {'states' if unvisited_rows.size > 1 else 'state'} "
                f"{format_list([_get_label(labels, row) for row in unvisited_rows.tolist()])}; "
                'pass unvisited="absorbing" or unvisited="uniform", or a pseudocount'
            )
        counts[unvisited_rows, unvisited_rows if unvisited == "absorbing" else slice(None)] = 1
        totals[unvisited_rows] = 1 if unvisited == "absorbing" else len(counts)
    counts /= totals[:, np.newaxis]
    return counts


def transition_counts(states: ArrayLike, X: ArrayLike, Y: ArrayLike) -> Array:
    """Return how many steps went from each state to each, as an (n, n) array of integers.

    The arguments are those of `probability_matrix`. Counts from several logs add up.

    Examples
    --------
    >>> meanmap.transition_counts([0, 1], [0, 0, 0], [0, 1, 1])
    array([[1, 2],
           [0, 0]])
    """
    return _count_transitions(states, X, Y)[0].astype(np.int64)


def _count_transitions(states: ArrayLike, X: ArrayLike, Y: ArrayLike) -> tuple[Floats, Table]:
    tables = [read_table(states, "states"), *read_paired(X, Y, 0)]
    if tables[0].is_1d and tables[1].feature_count > 1 and not tables[1].column_names:
        raise ValueError(
            f"states are single labels but X has shape "
            f"{tables[1].row_count, tables[1].feature_count}; if each "
            "row of an array is a trajectory, pass list(array) to transitions"
        )
    tables = align_columns(tables)
    n = tables[0].row_count
    check_memory(
        8 * n * n, f"a transition matrix of {n:,} states", "merge states, or bin continuous ones"
    )
    state_rows, before, after = to_byte_rows(tables)
    first_indices = core.encode_rows(state_rows, state_rows)
    if (duplicates := np.flatnonzero(first_indices != np.arange(n))).size:
        raise ValueError(
            f"states has {_get_label(tables[0], int(duplicates[0]))!r} at both row "
            f"{first_indices[duplicates[0]]} and row {duplicates[0]}; list each state once"
        )
    counts = core.count_transitions(state_rows, before, after)
    if counts is None:
        _raise_unknown_state_error(
            tables[1:], [core.encode_rows(state_rows, before), core.encode_rows(state_rows, after)]
        )
    return counts, tables[0]


def _get_label(table: Table, row: int) -> object:
    values = table.take([row]).to_array()[0].tolist()
    return values[0] if len(values) == 1 else values


def _raise_unknown_state_error(tables: Sequence[Table], codes: Sequence[Array]) -> NoReturn:
    table, row = next(
        (t, int(c.argmin())) for t, c in zip(tables, codes, strict=True) if c.min() < 0
    )
    raise ValueError(
        f"{table.name} has {_get_label(table, row)!r} at row {row}, which is not among the states; "
        "add it to states (they are compared exactly, without rounding)"
    )


def transitions(
    trajectories: ArrayLike | Iterable[ArrayLike], lag: int = 1, *, gap: object = None
) -> tuple[Any, Any]:
    """Split trajectories into steps, without joining the end of one to the start of the next.

    Parameters
    ----------
    trajectories : list of array_like, or array_like
        A bare array or frame, or a flat list of labels, is one trajectory.
    lag : int
        How many observations apart the two ends of a step are.
    gap : label, optional
        A sentinel for "not observed". It splits a trajectory, as a missing value does, and
        no step crosses it. In rows of several columns, one such cell is enough.

    Returns
    -------
    X, Y : ndarray
        The states before and after each step, for `probability_matrix`. Frames give frames of
        their own kind, so that their columns are still matched by name.

    Examples
    --------
    >>> meanmap.transitions([[0, 1, 2], [5, 6]])
    (array([0, 1, 5]), array([1, 2, 6]))
    >>> meanmap.transitions([0, 1, -1, 5, 6], gap=-1)
    (array([0, 5]), array([1, 6]))
    """
    lag = check_integer(lag, "lag")
    named = _name_trajectories(trajectories)
    tables = read_tables(named, min_rows=0)
    tables = align_columns([table for table in tables if table.row_count] or tables)
    names = find_feature_names(tables)
    joined = concatenate_tables(tables)
    gaps = _find_gaps(joined, gap)
    # A step is valid if neither a gap nor a new trajectory comes after its start.
    breaks = gaps.copy()
    boundaries = np.cumsum([table.row_count for table in tables[:-1]], dtype=np.intp)
    breaks[boundaries[: joined.row_count]] = True
    if lag > 1:
        break_counts = np.cumsum(breaks)
        breaks[lag:] = break_counts[lag:] != break_counts[:-lag]
    starts = np.flatnonzero(~(breaks[lag:] | gaps[:-lag]))
    before, after = joined.take(starts), joined.take(slice(lag, None)).take(starts)
    if names:
        to_frame = make_frame_converter(named.values(), names)
        return to_frame(before), to_frame(after)
    x, y = before.to_array(), after.to_array()
    return (x[:, 0], y[:, 0]) if joined.is_1d else (x, y)


def _find_gaps(table: Table, gap: Any) -> Array:
    if np.ndim(gap):
        raise ValueError(f"gap must be one label, but is {gap!r}")
    gaps = np.zeros(table.row_count, bool)
    for column in table.to_scalar_columns():
        gaps |= column.find_missing()
        if gap is not None and column.kind == "category":
            gaps |= np.append(column.categories == gap, False)[column.values]
        elif gap is not None:
            gaps |= column.values == gap
    return gaps


def _is_named_group(item: Any) -> bool:
    """Return whether this is a (key, rows) pair, as iterating over a groupby gives."""
    return isinstance(item, tuple) and len(item) == 2 and hasattr(item[1], "to_numpy")


def _name_trajectories(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Iterator | ValuesView):
        value = list(value)
    if isinstance(value, list) and value and all(map(_is_named_group, value)):
        value = [group for _, group in value]
    # An array of objects, such as a grouped pandas column, may hold whole trajectories.
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    holds_objects = kind == "O" and value.ndim == 1
    if hasattr(value, "ngroups") or (
        (isinstance(value, list | tuple) or holds_objects) and np.ndim(next(iter(value), 0)) > 0
    ):
        return check_sequence(value, "trajectories", "trajectory")
    if getattr(value, "ndim", 0) == 3:
        raise ValueError(
            f"trajectories has shape {value.shape}, and an array is one trajectory; "
            "pass a stack of them as list(array)"
        )
    return {"trajectories": value}
