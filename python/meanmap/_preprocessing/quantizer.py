"""Quantization of two samples to their common precision, so that rounding is not drift."""

from typing import NamedTuple

import numpy as np

from meanmap._native import core
from meanmap._types import Array, Floats, Rows

#: A step above this fraction of a column's scale changes the data, and is not treated as rounding.
_MAX_RELATIVE_STEP = 0.25
#: Values with fewer significant digits are taken to be inherently round, not truncated.
_MIN_SIGNIFICANT_DIGITS = 3
_DTYPE_BY_BITS = frozendict({11: np.float16, 24: np.float32})

#: Pairs of a column index and a precision.
type Precisions = tuple[tuple[int, int], ...]


class Quantizer(NamedTuple):
    """Rounds columns to decimal places, to mantissa bits or to significant digits."""

    decimals: Precisions = ()
    bits: Precisions = ()
    digits: Precisions = ()

    def transform(self, rows: Rows) -> Rows:
        if not any(self):
            return rows
        rows = np.array(rows, np.float64, order="F")
        for column, bits in self.bits:
            with np.errstate(over="ignore"):
                rounded: Array = rows[:, column].astype(_DTYPE_BY_BITS[bits])
            rows[:, column] = np.where(np.isinf(rounded), rows[:, column], rounded)
        for column, digits in self.digits:
            with np.errstate(all="ignore"):
                scales = 10 ** (digits - 1 - np.floor(np.log10(np.abs(rows[:, column]))))
                rounded = (rows[:, column] * scales).round() / scales
            rows[:, column] = np.where(np.isfinite(rounded), rounded, rows[:, column])
        for column, decimals in self.decimals:
            rows[:, column] = rows[:, column].round(decimals)
        return rows


def find_common_precision(x: Rows, x_precisions: Floats, y: Rows) -> Quantizer:
    """Return the quantizer to the lower precision of two samples, where that is only rounding."""
    y_precisions = core.detect_precisions(y)
    if not (columns := np.flatnonzero((x_precisions != y_precisions).any(axis=0))).size:
        return Quantizer()
    decimals, bits, digits = np.minimum(x_precisions, y_precisions)[:, columns]
    statistics = [
        core.compute_column_statistics(rows[:: len(rows) // 512 + 1, columns]) for rows in (x, y)
    ]
    magnitudes = np.maximum(*(np.abs(sample.centers) for sample in statistics))
    scales = np.maximum(*(sample.robust_scales for sample in statistics))
    max_steps = np.where(scales > 0, _MAX_RELATIVE_STEP * scales, magnitudes / 100)
    has_equal_decimals = (x_precisions[0] == y_precisions[0])[columns]

    use_decimals = 10.0**-decimals <= np.where(np.isinf(decimals), -1, max_steps)
    # With equal decimal places in both samples, rounding undoes a round trip through float32.
    use_decimals |= has_equal_decimals & np.isfinite(decimals)
    use_digits = ~has_equal_decimals | np.isinf(decimals)
    use_digits &= (digits >= _MIN_SIGNIFICANT_DIGITS) & np.isfinite(digits)
    use_digits &= magnitudes <= max_steps * 10.0 ** (digits.clip(0, 17) - 1)
    steps = magnitudes * 2.0**-bits
    use_bits = (bits < 53) & (steps <= max_steps) & (~use_decimals | (10.0**-decimals < steps))

    def select_precisions(mask: Array, values: Floats) -> Precisions:
        return tuple(zip(columns[mask].tolist(), values[mask].astype(int).tolist(), strict=True))

    return Quantizer(
        select_precisions(use_decimals, decimals),
        select_precisions(use_bits, bits),
        select_precisions(use_digits, digits),
    )
