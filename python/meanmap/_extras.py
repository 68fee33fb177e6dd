"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Re-raise a ModuleNotFoundError from the block with the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the package {error.name}; install the {extra!r} extra, "
            f"meanmap[{extra}], by running pip install '.[{extra}]' in meanmap's source directory",
            name=error.name,
        ) from error
