"""Threads, progress bars and build information."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
lazy from multiprocessing import parent_process

from meanmap._extras import needs_extra
from meanmap._native import core, isa
from meanmap._native.progress import bar_factory
from meanmap._native.system import count_usable_cpus
from meanmap._validation import check_integer

_MAX_THREADS = 4096


def set_num_threads(n: int) -> None:
    """Set how many threads one call may use, for the whole process.

    The default is ``MEANMAP_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the CPUs that the
    affinity mask and the cgroup quota allow. Results do not depend on it.

    Parameters
    ----------
    n : int
        From 1 to 4,096.

    Examples
    --------
    >>> before = meanmap.get_num_threads()
    >>> meanmap.set_num_threads(1)
    >>> meanmap.get_num_threads()
    1
    >>> meanmap.set_num_threads(before)
    """
    core.set_thread_count(check_integer(n, "n", maximum=_MAX_THREADS))


def get_num_threads() -> int:
    """Return how many threads one call may use."""
    return core.get_thread_count()


def build_info() -> dict[str, str | int]:
    """Describe the native code in use.

    Returns
    -------
    dict
        ``isa`` is the instruction set (``baseline``, ``avx2`` or ``avx512``), ``threads`` the
        thread count, and ``eigen`` the version of Eigen.
    """
    return {"isa": isa, "threads": get_num_threads(), "eigen": core.get_eigen_version()}


@contextmanager
def progress() -> Iterator[None]:
    """Show a bar on standard error for each long call that this thread makes inside the block.

    Needs the ``progress`` extra. Outside the block the library prints nothing.

    Examples
    --------
    >>> with meanmap.progress():
    ...     distance = meanmap.maximum_mean_discrepancy([0, 1], [2, 3])
    """
    with needs_extra("progress", "a progress bar"):
        from tqdm import tqdm

    bar_format = "{l_bar}{bar}| {elapsed}<{remaining}"
    # Without ncols and nrows, tqdm draws nothing on a terminal that reports a size of zero.
    make_bar = partial(tqdm, total=1, bar_format=bar_format, ncols=72, nrows=20)
    token = bar_factory.set(lambda label: make_bar(desc=label))
    try:
        yield
    finally:
        bar_factory.reset(token)


def _get_default_thread_count() -> int:
    if value := os.environ.get("MEANMAP_NUM_THREADS", "").strip():
        if not (value.isdecimal() and int(value) > 0):
            raise ValueError(f"MEANMAP_NUM_THREADS is {value!r}; set it to a positive integer")
    else:
        # OpenMP's variable may list one count per nesting level. Invalid values are ignored.
        value = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        # A Dask LocalCluster exports both variables to its workers, and never unsets them here.
        has_cluster = "distributed.nanny" in sys.modules and "MALLOC_TRIM_THRESHOLD_" in os.environ
        if value == "1" and has_cluster and parent_process() is None:
            value = ""
    return min(int(value) if value.isdecimal() else 0, _MAX_THREADS) or count_usable_cpus()


def _register_with_threadpoolctl() -> None:
    import threadpoolctl

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "meanmap"
        filename_prefixes = ("_meanmap_",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_num_threads(min(max(num_threads, 1), _MAX_THREADS))

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


set_num_threads(_get_default_thread_count())
with suppress(ImportError):
    _register_with_threadpoolctl()
