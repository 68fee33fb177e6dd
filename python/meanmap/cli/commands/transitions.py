"""``meanmap transitions``."""

from argparse import Namespace
from typing import Any

import numpy as np

import meanmap
from meanmap._native.system import check_memory
from meanmap._types import Array
from meanmap._validation import format_list
from meanmap.cli.messages import print_diagnostic
from meanmap.cli.readers.formats import read_raw_table
from meanmap.cli.readers.labels import MISSING_LABELS, Labels, read_labels
from meanmap.cli.readers.raw_table import RawTable
from meanmap.cli.writers import ResultWriter


def run_transitions(options: Namespace) -> int:
    """Print the transition matrix of a Markov chain.

    Entry (i, j) is the fraction of the steps from state i that went to state j. A
    missing state splits its trajectory, and no step crosses it.
    """
    writer, raw = ResultWriter(options), read_raw_table(options.files[0], options)
    trajectories, groups = (
        None if name is None else read_labels(raw, raw.find_column(name, option))
        for option, name in (("--by", options.by), ("--per", options.per))
    )
    if options.state is None and (raw.has_header or len(raw.names) > 1):
        raise ValueError(f"{raw.path} has the columns {format_list(raw.names)}; pass --state")
    state_column = raw.find_column(options.state or "0", "--state")
    states = read_labels(raw, state_column, MISSING_LABELS, options.gap)
    if not states.values:
        raise ValueError(f"{raw.path} has only missing states; check --state")
    before, after = _find_steps(states, trajectories, groups, options.lag, _find_empty_lines(raw))

    steps_by_group: dict[Any, Any] = {None: slice(None)}
    if groups is not None:
        size = 8 * len(groups.values) * len(states.values) ** 2
        check_memory(size, f"a matrix for each of {len(groups.values):,} groups", "merge groups")
        steps_by_group = groups._replace(codes=groups.codes[before]).group_rows()
    metadata = {name: getattr(options, name) for name in ("unvisited", "pseudocount", "lag")}
    matrices = []
    for group, steps in steps_by_group.items():
        x, y = states.codes[before[steps]], states.codes[after[steps]]
        source = raw.path if group is None else f"the group {group!r} of {raw.path}"
        matrix = _estimate_matrix(states.values, x, y, options, source)
        matrices.append((group, matrix, metadata | {"steps": len(x)}))
    for note in raw.notes:
        print_diagnostic(f"note: {raw.path}: {note}")
    quantity = "steps" if options.counts else "fraction of the steps"
    writer.write_matrices(matrices, states.values, quantity, ("from", "to"))
    return 0


def _find_empty_lines(raw: RawTable) -> Array:
    """Return the rows that follow an empty line, which is a missing state in a one-column file."""
    if raw.line_numbers is None or len(raw.names) > 1:
        return np.empty(0, int)
    spacing = np.diff(raw.line_numbers)  # 2 throughout if the line endings are doubled
    if (rows := np.flatnonzero(spacing > spacing.min(initial=2)) + 1).size:
        raw.notes.append("an empty line splits the trajectory, as a missing state does")
    return rows


def _find_steps(
    states: Labels, trajectories: Labels | None, groups: Labels | None, lag: int, breaks: Array
) -> tuple[Array, Array]:
    """Return the rows before and after each step. No step spans two trajectories or groups."""
    partition = trajectories or groups
    rows = partition.argsort() if partition else np.arange(len(states.codes))
    ends = np.cumsum(np.bincount(partition.codes)) if partition else breaks
    if trajectories and groups:  # A trajectory is also split wherever its group changes.
        ends = np.append(ends, np.flatnonzero(np.diff(groups.codes[rows])) + 1)
    if states.codes.min() < 0:
        rows = np.where(states.codes[rows] < 0, -1, rows)
    return meanmap.transitions(np.insert(rows, ends, -1), lag, gap=-1)


def _estimate_matrix(
    states: list[Any], x: Array, y: Array, options: Namespace, source: str
) -> Array:
    codes = np.arange(len(states))
    if options.counts:
        return meanmap.transition_counts(codes, x, y)
    if options.unvisited == "raise" and not options.pseudocount:
        unvisited = np.flatnonzero(np.bincount(x, minlength=len(states)) == 0)
        if unvisited.size:
            raise ValueError(
                f"no step in {source} leaves {format_list([states[k] for k in unvisited])}; "
                "pass --unvisited absorbing, --unvisited uniform, --pseudocount or --counts"
            )
    return meanmap.probability_matrix(
        codes, x, y, unvisited=options.unvisited, pseudocount=options.pseudocount
    )
