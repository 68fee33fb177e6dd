"""Progress bars for long calls. cpp/bindings/call.cpp creates a reporter and polls it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

#: A Python loop shows its bar only after this delay.
_PROGRESS_DELAY_SECONDS = 0.05
#: Creates a bar from its label. It is set inside `meanmap.progress()`.
bar_factory: ContextVar[Callable[[str], Any] | None] = ContextVar("bar_factory", default=None)


class ProgressReporter:
    def __init__(self, label: str) -> None:
        self._label = label
        self._make_bar = bar_factory.get()
        self._bar: Any = None

    def update(self, fraction: float) -> bool:
        """Show the completed fraction, and return whether the caller should keep polling."""
        if self._make_bar is None:
            return threading.current_thread() is threading.main_thread()  # which handles signals
        if self._bar is None and fraction > 0:
            self._bar = self._make_bar(self._label)
        if self._bar is not None:
            self._bar.update(min(fraction, 0.99) - self._bar.n)
        return True

    def close(self, is_finished: bool) -> None:
        if self._bar is not None:
            if is_finished:
                self._bar.n = 1
            self._bar.close()


def track_progress[T](steps: Iterable[T], count: int, label: str) -> Iterator[T]:
    """Yield `count` steps under one bar, which replaces the bars of the native calls in them."""
    reporter, start, iterator = ProgressReporter(label), time.monotonic(), iter(steps)
    is_finished = False
    try:
        for completed in range(1, count + 1):
            with bar_factory.set(None) if count > 1 else nullcontext():
                step = next(iterator)
            if count > 1 and time.monotonic() > start + _PROGRESS_DELAY_SECONDS:
                reporter.update(completed / count)
            yield step
        is_finished = True
    finally:
        reporter.close(is_finished)
