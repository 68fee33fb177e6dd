"""The CPU, memory and pair-count limits of this process."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from meanmap._validation import ErrorCode, InputError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROC = Path("/proc")
#: For smaller allocations, reading the limits would cost more than the computation.
_MAX_UNCHECKED_BYTES = 32 * 2**20
MAX_PAIR_COUNT = 1e14


def _read_tokens(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's control group and its ancestors, for cgroup versions 1 and 2."""
    for line in _read_tokens(_PROC / "self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            path = Path(group.lstrip("/"))
            for directory in (path, *path.parents):
                yield _CGROUP_ROOT / (controllers and controller) / directory


def _parse_field(tokens: list[str], key: str) -> int:
    return int(tokens[tokens.index(key) + 1]) if key in tokens else 0


def count_usable_cpus() -> int:
    """Return the CPUs allowed by the affinity mask and the cgroup quota."""
    count = os.process_cpu_count() or 1
    for directory in _iter_cgroup_directories("cpu"):
        limit = _read_tokens(directory / "cpu.max") or [
            *_read_tokens(directory / "cpu.cfs_quota_us"),
            *_read_tokens(directory / "cpu.cfs_period_us"),
        ]
        if len(limit) == 2 and limit[0].isdigit():
            count = min(count, math.ceil(int(limit[0]) / int(limit[1])))
    return max(count, 1)


def get_available_memory() -> int:
    """Return the bytes that can be allocated within free memory, cgroup limits and rlimits."""
    page_size = resource.getpagesize()
    meminfo = _read_tokens(_PROC / "meminfo")
    free = 1024 * (_parse_field(meminfo, "MemAvailable:") + _parse_field(meminfo, "SwapFree:"))
    limits = [free or page_size * os.sysconf("SC_PHYS_PAGES")]
    for directory in _iter_cgroup_directories("memory"):
        limit = _read_tokens(directory / "memory.max") or _read_tokens(
            directory / "memory.limit_in_bytes"
        )
        if limit and limit[0].isdigit():
            # The page cache is reclaimable, except for the shared memory that it includes.
            usage = _read_tokens(directory / "memory.stat")
            resident_keys = (
                ("total_rss", "total_shmem") if "total_rss" in usage else ("anon", "shmem")
            )
            limits.append(int(limit[0]) - sum(_parse_field(usage, key) for key in resident_keys))
    status = _read_tokens(_PROC / "self/status")
    for rlimit, usage_key in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (soft_limit := resource.getrlimit(rlimit)[0]) != resource.RLIM_INFINITY:
            limits.append(soft_limit - 1024 * _parse_field(status, usage_key))
    return max(min(limits), 0)


def check_memory(byte_count: float, description: str, remedy: str) -> None:
    """Raise MemoryError if `byte_count` bytes cannot be allocated."""
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > (available := get_available_memory()):
        raise MemoryError(
            f"{description} needs {byte_count / 1e9:,.2f} GB, but {available / 1e9:,.2f} GB is "
            f"available; {remedy}"
        )


def check_pair_count(pair_count: float, remedy: str, code: ErrorCode | None = None) -> None:
    """Raise InputError for a number of kernel evaluations that would take days."""
    if pair_count > MAX_PAIR_COUNT:
        problem = (
            f"this needs {pair_count:.1e} kernel values, and the limit is {MAX_PAIR_COUNT:.0e}"
        )
        raise InputError(problem, remedy, code=code)
