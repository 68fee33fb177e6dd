"""Notes and errors, on standard error."""

import sys
from contextlib import suppress

from meanmap._validation import ErrorCode, InputError

#: Templates that restate the library's remedy in terms of the command's options.
_REMEDIES = {
    ErrorCode.INVALID_CELL: "{} with --exclude",
    ErrorCode.NON_NUMERIC_CELL: "{} with --exclude",
    ErrorCode.NON_NUMERIC_KERNEL_INPUT: (
        "this kernel takes only numbers, so use --kernel tabular or correct the value"
    ),
    ErrorCode.EXACT_TEST_TOO_LARGE: "--no-exact takes time linear in the rows",
    ErrorCode.NO_REPEATED_ROWS: "omit --kernel, or use --kernel tabular",
}


def escape_text(value: object) -> str:
    """Return `value` as one line of text, with control characters escaped."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_diagnostic(message: str) -> None:
    """Print to standard error. A failed write is ignored, so it cannot change the exit status."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(f"meanmap: {escape_text(message)}", file=sys.stderr, flush=True)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if not isinstance(error, ValueError | OSError | MemoryError | ImportError):
        return f"{error!r} is a bug in meanmap; set MEANMAP_TRACEBACK=1 for the traceback"
    if isinstance(error, InputError) and error.code:
        return f"{error.problem}; {_REMEDIES[error.code].format(error.remedy)}"
    return str(error) or type(error).__name__
