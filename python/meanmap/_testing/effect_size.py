"""The size of a change, on a scale that depends on the reference alone."""

from functools import cached_property

from meanmap._kernels.inputs import KernelInputs, extract_features, fit_preprocessor
from meanmap._native import core
from meanmap._preprocessing.ordinal_encoder import PreprocessingOptions
from meanmap._preprocessing.preprocessor import pad_features
from meanmap._table.chunks import ChunkedTable
from meanmap._types import Floats, Rows
from meanmap.kernels import Kernel
from meanmap.tabular import Tabular


class EffectSizeEstimator:
    """The MMD from a reference, under Tabular() resolved on that reference."""

    def __init__(self, reference: ChunkedTable, options: PreprocessingOptions) -> None:
        self._reference, self._options = reference, options
        #: The reference's features and within-sample sums, for all rows and for the subsample.
        self._cache: dict[bool, tuple[Rows, Floats]] = {}

    @cached_property
    def _kernel(self) -> Kernel:
        return fit_preprocessor(Tabular(), [self._reference.local_table], self._options)

    def compute_distance(self, batch: ChunkedTable, is_exact: bool) -> float:
        use_all_rows = is_exact and batch.is_local
        if use_all_rows not in self._cache:
            x = self._extract_features(self._reference, use_all_rows)
            self._cache[use_all_rows] = x, self._sum_kernel(x)[0]
        (x, x_sums), y = self._cache[use_all_rows], self._extract_features(batch, use_all_rows)
        cross_sum = self._sum_kernel(pad_features(x, y.shape[1]), y)[1]
        squared = core.compute_mmd_from_sums(x_sums, self._sum_kernel(y)[0], cross_sum, False)
        return float(max(squared.item(), 0) ** 0.5)

    def _extract_features(self, sample: ChunkedTable, use_all_rows: bool) -> Rows:
        table = sample.local_table if use_all_rows else sample.subsample
        return extract_features(self._kernel, [table])[0]

    def _sum_kernel(self, rows: Rows, *others: Rows) -> tuple[Floats, Floats]:
        specs = KernelInputs(self._kernel, [rows], None).make_specs()
        return core.compute_kernel_sums(specs, [rows], others, biased=False, allow_float32=False)
