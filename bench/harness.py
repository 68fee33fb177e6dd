"""Times meanmap and its baselines in alternation, after checking that their results agree."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[..., Any]

#: BLAS threads busy-wait after a call, which would slow the next measurement.
_COOLDOWN_SECONDS = 0.12
_ROUND_SECONDS = 0.1
_CASE_SECONDS = 3.0


@dataclass
class Baseline:
    name: str
    call: Call
    #: The target ratio of the baseline's time to meanmap's.
    target: float | None = None
    #: The maximum relative error, in norm, from meanmap's result. None if they differ by design.
    tolerance: float | None = 1e-6
    #: If given, `call` takes a block size, and is timed at the fastest of these.
    block_sizes: tuple[int, ...] = ()


@dataclass
class Case:
    name: str
    call: Call
    baselines: list[Baseline] = field(default_factory=list)


@dataclass
class Measurement:
    case: str
    seconds: float
    megabytes: float
    baseline: str = ""
    baseline_seconds: float = math.nan
    baseline_megabytes: float = math.nan
    target: float | None = None

    @property
    def ratio(self) -> float:
        return self.baseline_seconds / self.seconds


def _read_status_megabytes(key: str) -> float:
    return int(Path("/proc/self/status").read_text().split(key)[1].split()[0]) / 1e3


def _measure_first_call(call: Call) -> tuple[Any, float, float]:
    """Return the result of `call`, its time in seconds, and its peak resident memory in MB.

    The memory is relative to that before the call.
    """
    initial_megabytes = math.nan
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        initial_megabytes = _read_status_megabytes("VmRSS:")
    time.sleep(_COOLDOWN_SECONDS)
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    if math.isnan(initial_megabytes):
        return result, seconds, math.nan
    return result, seconds, abs(_read_status_megabytes("VmHWM:") - initial_megabytes)


def _time_round(call: Call) -> float:
    """Repeat `call` for _ROUND_SECONDS, and return its minimum time."""
    time.sleep(_COOLDOWN_SECONDS)
    min_seconds, deadline = math.inf, time.perf_counter() + _ROUND_SECONDS
    while (start := time.perf_counter()) < deadline:
        call()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds


def _check_agreement(case: Case, baseline: Baseline, result: Any, baseline_result: Any) -> None:
    if baseline.tolerance is None:
        return
    error = np.linalg.norm(np.ravel(result) - np.ravel(baseline_result))
    if not error <= baseline.tolerance * np.linalg.norm(np.ravel(result)):
        raise AssertionError(f"{case.name}: {baseline.name} disagrees by {error:.3g}")


def measure_case(case: Case) -> Iterator[Measurement]:
    """Yield one measurement per baseline, with the minimum times over interleaved rounds."""
    for baseline in case.baselines:
        if baseline.block_sizes:
            baseline.call = min(
                (partial(baseline.call, block_size) for block_size in baseline.block_sizes),
                key=_time_round,
            )
    result, seconds, megabytes = _measure_first_call(case.call)
    times, memory = [seconds], [megabytes]
    for baseline in case.baselines:
        baseline_result, seconds, megabytes = _measure_first_call(baseline.call)
        _check_agreement(case, baseline, result, baseline_result)
        del baseline_result
        times.append(seconds)
        memory.append(megabytes)
    del result
    calls = [case.call, *(baseline.call for baseline in case.baselines)]
    for round_number in range(1, 4):
        for index, call in enumerate(calls):
            if times[index] * round_number < _CASE_SECONDS:
                times[index] = min(times[index], _time_round(call))
    if not case.baselines:
        yield Measurement(case.name, times[0], memory[0])
    for baseline, seconds, megabytes in zip(case.baselines, times[1:], memory[1:], strict=True):
        yield Measurement(
            case.name, times[0], memory[0], baseline.name, seconds, megabytes, baseline.target
        )
