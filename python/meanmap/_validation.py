"""The error type for invalid input, and checks of scalar parameters."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from numbers import Integral, Real
from typing import Any

import numpy as np

from meanmap._types import ColumnNames, Floats, Seed


class ErrorCode(Enum):
    """The kinds of InputError whose remedy depends on the interface that reports them."""

    #: A cell is infinite, or has another type than its column had during fitting.
    INVALID_CELL = auto()
    #: A cell is missing, text or a time where only numbers can be used.
    NON_NUMERIC_CELL = auto()
    #: The same, where the Tabular kernel would accept the cell.
    NON_NUMERIC_KERNEL_INPUT = auto()
    #: A test over all pairs of rows exceeds the limit on kernel evaluations.
    EXACT_TEST_TOO_LARGE = auto()
    #: All rows are distinct under the Delta kernel.
    NO_REPEATED_ROWS = auto()


class InputError(ValueError):
    """Invalid input. `parameter`, `row` and `column` locate it, where they apply."""

    def __init__(
        self,
        problem: str,
        remedy: str,
        *,
        code: ErrorCode | None = None,
        parameter: str | None = None,
        row: int | None = None,
        column: Hashable = None,
    ) -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy, self.code = problem, remedy, code
        self.parameter, self.row, self.column = parameter, row, column

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}"


def format_list(items: Sequence[object], limit: int = 10) -> str:
    """Format items for a message, truncated after `limit`."""
    suffix = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(repr, items[:limit])) + suffix


def _unwrap_scalar(value: object) -> object:
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value


def check_positive(value: object, name: str, *, allow_zero: bool = False) -> float:
    """Return `value` as a finite float that is positive or, if allowed, zero."""
    value = _unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not allow_zero):
        expected = "zero or positive" if allow_zero else "positive"
        raise ValueError(f"{name} must be finite and {expected}, but is {value}")
    return number


def compute_ridge(regularization_param: object, row_count: int) -> float:
    """Validate λ and return the ridge nλ."""
    ridge = row_count * check_positive(regularization_param, "regularization_param")
    return check_positive(ridge, "n times regularization_param")


def check_integer(value: object, name: str, *, minimum: int = 1, maximum: int = 2**62) -> int:
    """Return `value` as an int in [minimum, maximum]."""
    value = _unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    if not isinstance(value, Integral) and not float(value).is_integer():
        raise ValueError(f"{name} must be an integer, but is {value}")
    number = int(value if isinstance(value, Integral) else float(value))
    if not minimum <= number <= maximum:
        bound = f"at least {minimum}" if number < minimum else f"at most {maximum:,}"
        raise ValueError(f"{name} must be {bound}, but is {value}")
    return number


def check_probabilities(value: Any, name: str) -> Floats:
    """Return a number in [0, 1], or a sequence of such numbers, as an array."""
    array = np.asarray(value)
    if array.ndim > 1 or array.dtype.kind not in "iuf" or not ((array >= 0) & (array <= 1)).all():
        raise ValueError(f"{name} must be one or more numbers between 0 and 1, but is {value!r}")
    return array.astype(np.float64)


def check_boolean(value: object, name: str) -> bool:
    """Return `value` as a bool. Strings are rejected, because "False" is truthy."""
    value = _unwrap_scalar(value)
    if isinstance(value, int | np.bool_ | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, but is {value!r}")


def check_column_names(columns: Any) -> ColumnNames:
    """Return a column selection, given as one name or several, without duplicates."""
    if columns is None:
        return None
    is_sequence = isinstance(columns, Iterable) and not isinstance(columns, str)
    names = tuple(dict.fromkeys(columns)) if is_sequence else (columns,)
    if not names:
        raise ValueError("columns is empty; name at least one")
    return names


def check_sequence(values: Any, name: str, item_noun: str) -> dict[str, Any]:
    """Return the items of a non-empty sequence, keyed by the names that errors use for them."""
    if hasattr(values, "ngroups"):
        raise TypeError(f"{name} is a groupby; pass its groups: [g for _, g in grouped]")
    if (
        isinstance(values, str | Mapping)
        or hasattr(values, "columns")
        or not isinstance(values, Iterable)
    ):
        raise TypeError(f"{name} must be a list of {item_noun}s, but is a {type(values).__name__}")
    items = {f"{name}[{index}]": value for index, value in enumerate(values)}
    if not items:
        raise ValueError(f"{name} is empty; pass at least one {item_noun}")
    return items


def check_matrix_items(
    values: Any, others: Any, name: str, item_noun: str
) -> tuple[dict[str, Any], int]:
    """Return the row items of a pairwise matrix followed by `others`, and the row count."""
    items = check_sequence(values, name, item_noun)
    other_items = {} if others is None else check_sequence(others, "others", item_noun)
    return items | other_items, len(items)


def check_rng(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be a seed or a numpy Generator, but is {rng!r}") from error


def draw_seed(rng: Seed) -> int:
    """Return the 64-bit seed from which the native code derives its random streams."""
    return int(check_rng(rng).integers(2**64, dtype=np.uint64))
