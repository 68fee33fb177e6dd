"""Task graphs that sum a function over blocks, or over pairs of blocks, with `add_results`."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import batched
from typing import Any

import dask

from meanmap._table.chunks import add_results


def sum_blocks(function: Callable[[Any], Any], blocks: Sequence[Any]) -> Any:
    """Return the sum of function(block). A tree reduction bounds the results held at once."""
    shared = _share_function(function)
    sums = [dask.delayed(_add_term)(None, shared, block) for block in blocks]
    while len(sums) > 1:
        sums = [dask.delayed(reduce)(add_results, list(x)) for x in batched(sums, 4, strict=False)]
    return sums[0].compute()


def sum_pairs(
    function: Callable[[Any, Any], Any],
    blocks: Sequence[Any],
    includes_pair: Callable[[int, int], bool],
) -> Any:
    """Return the sum of function(blocks[i], blocks[j]) over the included pairs i ≤ j.

    The second argument is None if i = j. Chain k pairs block k with the half of the blocks that
    follow it cyclically. Each task depends on the previous one in its chain, so workers fetch
    blocks on demand, and not all at the start.
    """
    shared, count = _share_function(function), len(blocks)
    chains = []
    for k in range(count):
        total = None
        for offset in range((count + 1 + (2 * k < count)) // 2):
            i, j = sorted((k, (k + offset) % count))
            if includes_pair(i, j):
                second = None if i == j else blocks[j]
                total = dask.delayed(_add_term)(total, shared, blocks[i], second)
        if total is not None:
            chains.append(total)
    return reduce(add_results, dask.compute(*chains))


class _OpaqueFunction:
    """Hides a callable from Dask, which would unpack one that is a tuple."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def _share_function(function: Callable[..., Any]) -> Any:
    """Return one graph node for the function, so that it is serialized once for all tasks."""
    return dask.delayed(_OpaqueFunction(function), traverse=False)


def _add_term(total: Any, shared: _OpaqueFunction, *arguments: Any) -> Any:
    term = shared.function(*arguments)
    return term if total is None else add_results(total, term)
