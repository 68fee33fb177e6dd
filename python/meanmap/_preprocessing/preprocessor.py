"""The preprocessor of mixed tables: ordinal codes, then scaling and one-hot encoding.

Width rule: `expand` gives one feature per number and per category code, then one missing
indicator per entry of `missing_indicator_columns`. `with_missing_indicators` only appends features
that are zero for all rows seen before, so their distances stay valid and
`pad_features` widens them.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from meanmap._native import core
from meanmap._native.records import ColumnStatistics, FeatureEncoder
from meanmap._preprocessing.column_filter import ColumnFilter
from meanmap._preprocessing.ordinal_encoder import (
    OrdinalEncoder,
    PreprocessingOptions,
    find_missing_columns,
)
from meanmap._table.chunks import subsample_rows
from meanmap._table.numeric import check_scales
from meanmap._table.table import Table
from meanmap._types import Array, Floats, Indices, Rows

#: This many numeric columns share a unit if their scales' quartiles are within this ratio.
_MIN_SHARED_UNIT_COLUMNS, _MAX_SCALE_RATIO = 32, 2.0


class TablePreprocessor(NamedTuple):
    ordinal_encoder: OrdinalEncoder
    feature_encoder: FeatureEncoder

    @classmethod
    def fit(cls, tables: Sequence[Table], options: PreprocessingOptions) -> Self:
        """Fit to aligned tables. A column is excluded only if it qualifies in all of them."""
        subsamples = subsample_rows(tables)
        exclusions = ColumnFilter(tables[0], options.exclusions).find_exclusions(subsamples[1:])
        encoder = OrdinalEncoder.fit(subsamples, exclusions, options)
        masks, pilots = [], []
        for table, subsample in zip(tables, subsamples, strict=True):
            rows = encoder.transform(table)
            masks.append(find_missing_columns(rows))
            pilots.append(rows if subsample is table else encoder.transform(subsample))
        statistics = core.compute_column_statistics(np.concatenate(pilots))
        preprocessor = cls.from_statistics(encoder, statistics)
        return preprocessor.with_missing_indicators(np.any(masks, axis=0))

    @classmethod
    def from_statistics(cls, encoder: OrdinalEncoder, statistics: ColumnStatistics) -> Self:
        check_scales(statistics.robust_scales, encoder.source_names, encoder.fitted_name)
        scales = compute_column_scales(encoder, statistics.robust_scales)
        # A vector column has the same total weight as one number.
        widths = [spec.width for spec in encoder.specs]
        if sum(spec.kind != "presence" for spec in encoder.specs) > 1:
            scales *= np.repeat(np.sqrt(widths), widths)
        no_columns = np.empty(0, np.intp)
        return cls(
            encoder, FeatureEncoder(statistics.centers, scales, encoder.category_counts, no_columns)
        )

    @property
    def is_pure_scaling(self) -> bool:
        """Whether the features are the input columns, shifted and scaled."""
        encoder = self.ordinal_encoder
        return (
            encoder.keeps_numbers
            and not encoder.left_out
            and not self.feature_encoder.missing_indicator_columns.size
        )

    @property
    def feature_sources(self) -> Indices:
        """The ordinal column of each feature."""
        counts = np.maximum(self.feature_encoder.category_counts, 1).astype(int)
        indicators = self.feature_encoder.missing_indicator_columns
        return np.append(np.arange(len(counts)).repeat(counts), indicators)

    @property
    def feature_names(self) -> tuple[Hashable, ...]:
        """The input column of each feature."""
        names = self.ordinal_encoder.source_names
        return tuple(names[k] for k in self.feature_sources)

    def with_missing_indicators(self, has_missing: Array | np.bool_ | bool) -> Self:
        """Append indicators for the ordinal columns in a mask. Returns self if none is new."""
        encoder = self.feature_encoder
        if not np.any(has_missing):
            return self
        is_new = np.full(len(encoder.centers), has_missing)
        is_new[encoder.missing_indicator_columns] = False
        if not is_new.any():
            return self
        columns = np.r_[encoder.missing_indicator_columns, np.flatnonzero(is_new)]
        return self._replace(feature_encoder=encoder._replace(missing_indicator_columns=columns))

    def extend_and_transform(self, tables: Sequence[Table]) -> tuple[Self, list[Rows]]:
        """Add the missing indicators that the tables need, and return their features."""
        encoder = self.ordinal_encoder
        encoded = [encoder.transform(table) for table in tables]
        masks = list(map(find_missing_columns, encoded))
        extended = self.with_missing_indicators(np.any(masks, axis=0))
        return extended, [extended.expand(rows) for rows in encoded]

    def expand(self, ordinal_rows: Rows) -> Rows:
        """Return the features of ordinal-encoded rows."""
        return core.encode_features(self.feature_encoder, ordinal_rows)


def pad_features(features: Rows, width: int) -> Rows:
    """Append the zeros of missing indicators that were added after `features` were computed."""
    padding = width - features.shape[1]
    return np.pad(features, ((0, 0), (0, padding))) if padding else features


def compute_column_scales(encoder: OrdinalEncoder, robust_scales: Floats) -> Floats:
    """Return each column's robust scale, or a common scale for columns that share a unit.

    Those are the entries of a vector, and wide data such as embeddings. Scaling each of them
    separately would amplify the rounding noise of a near-constant dimension.
    """
    scales, start, numeric_indices = robust_scales.copy(), 0, []
    for spec in encoder.specs:
        view = scales[start : start + spec.width]
        if spec.kind == "vector":
            view[:] = np.sqrt(np.mean(view**2))
        elif spec.kind == "number" and view[0] > 0:
            numeric_indices.append(start)
        start += spec.width
    is_wide = len(numeric_indices) >= _MIN_SHARED_UNIT_COLUMNS
    if is_wide and all(spec.kind in ("number", "presence") for spec in encoder.specs):
        lower, median, upper = np.quantile(scales[numeric_indices], [0.25, 0.5, 0.75])
        if upper <= _MAX_SCALE_RATIO * lower:
            scales[scales < median / 100] = median
    return np.where(scales > 0, scales, 1.0)
