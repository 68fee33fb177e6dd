"""Adjustment of p-values over many batches."""

import numpy as np

from meanmap._types import Floats


def adjust_benjamini_hochberg(pvalues: Floats) -> Floats:
    descending = np.argsort(pvalues)[::-1]
    ranks = np.arange(len(pvalues), 0, -1)
    adjusted = np.empty_like(pvalues)
    adjusted[descending] = np.minimum.accumulate(pvalues[descending] * (len(pvalues) / ranks))
    return adjusted
