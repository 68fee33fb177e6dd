"""Encoders from tables to one float array, for the default statistics and for given kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from meanmap._kernels.inputs import align_tables, extract_features
from meanmap._native import core
from meanmap._preprocessing.column_filter import ColumnFilter, Exclusions
from meanmap._preprocessing.ordinal_encoder import (
    OrdinalEncoder,
    PreprocessingOptions,
    find_missing_columns,
)
from meanmap._preprocessing.quantizer import Quantizer, find_common_precision
from meanmap._table import Table
from meanmap._table.chunks import ChunkedTable
from meanmap._table.row_identity import hash_rows
from meanmap._types import Array, Floats, Rows
from meanmap._validation import InputError
from meanmap.kernels import Kernel


@dataclass(frozen=True)
class DefaultEncoder:
    ordinal_encoder: OrdinalEncoder
    quantizer: Quantizer

    def __hash__(self) -> int:
        return hash((self.ordinal_encoder.specs, self.quantizer))

    def __call__(self, table: Table) -> Rows:
        return self.quantizer.transform(self.ordinal_encoder.transform(table))


class DefaultEncoderFactory:
    """Fits the default encoder to pilot samples, with the adjustments that each batch needs."""

    def __init__(
        self,
        reference: ChunkedTable,
        column_filter: ColumnFilter,
        pilots: Sequence[Table],
        options: PreprocessingOptions,
    ) -> None:
        self._reference, self._filter = reference, column_filter
        self._pilots, self._options = pilots, options
        self._encoders: dict[Exclusions, OrdinalEncoder] = {}
        #: The reference's subsample under each encoder, and the precisions of its columns.
        self._references: dict[int, tuple[Rows, Floats]] = {}

    def fit_ordinal_encoder(self, batch: ChunkedTable) -> OrdinalEncoder:
        exclusions = self._filter.find_exclusions([batch.subsample])
        if exclusions not in self._encoders:
            encoder = OrdinalEncoder.fit(self._pilots, exclusions, self._options)
            name = self._reference.local_table.name
            self._encoders[exclusions] = encoder._replace(fitted_name=name)
        return self._encoders[exclusions]

    def make_encoder(self, batch: ChunkedTable) -> DefaultEncoder:
        encoder = self.fit_ordinal_encoder(batch)
        if id(encoder) not in self._references:
            x = _encode_subsample(encoder, self._reference)
            self._references[id(encoder)] = x, core.detect_precisions(x)
        y = _encode_subsample(encoder, batch)
        quantizer = find_common_precision(*self._references[id(encoder)], y)
        return DefaultEncoder(encoder.with_frequent_labels(batch.subsample), quantizer)


def _encode_subsample(encoder: OrdinalEncoder, sample: ChunkedTable) -> Rows:
    try:
        return encoder.transform(sample.subsample)
    except InputError:
        # A pass over the full sample raises at its first invalid row, which the subsample may lack.
        sample.encode(encoder.transform).sum_chunks(_find_missing_columns)
        raise


@dataclass(frozen=True)
class KernelEncoder:
    """Concatenates the features of resolved kernels. Adjacent kernels share equal features."""

    kernels: Sequence[Kernel]

    def group_kernels(self) -> list[list[Kernel]]:
        groups = groupby(self.kernels, lambda k: k if k._preprocessor else k.compares_labels)
        return [list(group) for _, group in groups]

    def encode_by_group(self, table: Table) -> list[Rows]:
        return [
            hash_rows(table)
            if kernel.compares_labels
            else extract_features(kernel, align_tables(kernel, [table])[0])[0]
            for kernel, *_ in self.group_kernels()
        ]

    def __call__(self, table: Table) -> Rows:
        parts = self.encode_by_group(table)
        return parts[0] if len(parts) == 1 else np.hstack(parts, dtype=np.float64)


class EncodedSample:
    def __init__(self, table: ChunkedTable, encoder: DefaultEncoder | KernelEncoder) -> None:
        self.table, self.encoder, self.array = table, encoder, table.encode(encoder)
        self.row_count = table.row_count

    @cached_property
    def has_missing(self) -> Array | bool:
        """A mask of the ordinal columns with missing values. Given kernels encode their own."""
        if isinstance(self.encoder, KernelEncoder):
            return False
        return self.array.sum_chunks(_find_missing_columns)


def _find_missing_columns(chunk: Rows, first_row: int) -> Array:
    return find_missing_columns(chunk)
