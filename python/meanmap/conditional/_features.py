"""Features of new rows for a fitted regression.

The training data carry no information on a missing value in a column that had none, or on a
category that they lack. Its features are unknown, and are passed as NaN for the native imputer.
"""

from functools import cached_property

import numpy as np

from meanmap._kernels.inputs import align_tables, extract_features
from meanmap._native import core
from meanmap._preprocessing.ordinal_encoder import find_missing_columns
from meanmap._preprocessing.preprocessor import TablePreprocessor
from meanmap._table import Table, to_floats
from meanmap._table.numeric import check_magnitudes
from meanmap._types import Rows
from meanmap.kernels import Kernel


class QueryEncoder:
    def __init__(self, kernel: Kernel, x: Table, training_rows: Rows, allows_missing: bool) -> None:
        """With `allows_missing`, a kernel on plain numbers accepts missing values too."""
        self._kernel, self._x, self._allows_missing = kernel, x, allows_missing
        self._is_used = training_rows.any(axis=0)

    @cached_property
    def preprocessor(self) -> TablePreprocessor | None:
        """The kernel's preprocessor, with the missing indicators of the training rows."""
        if (fitted := self._kernel._preprocessor) is None:
            return None
        return fitted.extend_and_transform(align_tables(self._kernel, [self._x])[0])[0]

    def transform(self, points: Table) -> Rows:
        (x, points), _ = align_tables(self._kernel, [self._x, points])
        if self.preprocessor:
            return self._mark_unknown_features(self.preprocessor, points)
        if self._kernel.compares_labels:  # Labels are coded jointly with the training rows.
            return extract_features(self._kernel, [x, points])[1]
        if self._allows_missing and not core.all_finite(rows := to_floats(points)):
            check_magnitudes(points.with_array(rows))
            return rows
        return extract_features(self._kernel, [points])[0]

    def _mark_unknown_features(self, preprocessor: TablePreprocessor, points: Table) -> Rows:
        ordinal = preprocessor.ordinal_encoder.transform(points)
        has_missing = find_missing_columns(ordinal)
        rows, sources = preprocessor.expand(ordinal), preprocessor.feature_sources
        encoder = preprocessor.feature_encoder
        value_count = len(sources) - len(encoder.missing_indicator_columns)
        has_missing[encoder.missing_indicator_columns[self._is_used[value_count:]]] = False
        is_unseen = (encoder.category_counts[sources] > 0) & ~self._is_used
        if not (has_missing.any() or is_unseen.any()):
            return rows
        is_unknown = np.isnan(ordinal) & has_missing
        for feature in np.flatnonzero(is_unseen):
            is_unknown[:, sources[feature]] |= rows[:, feature] != 0
        if is_unknown.any():
            rows[is_unknown[:, sources]] = np.nan
        return rows
