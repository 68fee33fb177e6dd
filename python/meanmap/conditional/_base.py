"""What the regressor and the classifier share: parameters, fitting, reading X, and pickling."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from meanmap._kernels.inputs import (
    KernelInputs,
    prepare_inputs,
    prepare_tabular_inputs,
    unwrap_kernel,
)
from meanmap._native import core
from meanmap._native.records import ConditionalOptions
from meanmap._native.system import check_memory
from meanmap._preprocessing.ordinal_encoder import REGRESSION_OPTIONS
from meanmap._serialization import Serializable, State, deserialize_table, serialize_table
from meanmap._table import Table, read_table
from meanmap._table.reading import try_read_frame
from meanmap._types import Floats, KernelFunction, Rows
from meanmap._validation import (
    check_boolean,
    check_integer,
    check_positive,
    compute_ridge,
)
from meanmap.conditional._estimator import Estimator, EstimatorFlags, scale_bandwidth
from meanmap.conditional._targets import TargetEncoder
from meanmap.conditional._training import TrainingRows
from meanmap.kernels import DistanceKernel, Kernel
from meanmap.tabular import LearnedTabular, Tabular

_TRAINING_X = "the training X"
#: A given kernel's missing bandwidth is one of these multiples of the median rule.
_BANDWIDTH_MULTIPLES = 2.0 ** np.arange(-4, 4)
#: A learned kernel's factor covers about this many rows.
_FACTORED_ROWS = 6144


class BaseConditionalEmbedding(Serializable, BaseEstimator):  # type: ignore[misc]
    kernel_x: KernelFunction | None
    regularization_param: float | None
    max_rank: int
    trend: bool | None

    _migration_key = "conditional"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(self.kernel_x, Tabular | None)
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A name such as ``kernel_x__sigma`` replaces a field of that kernel."""
        nested = {key: params.pop(key) for key in list(params) if "__" in key}
        super().set_params(**params)
        for key, value in nested.items():
            name, _, field = key.partition("__")
            kernel = self.get_params().get(name, "") or Tabular()
            if name not in ("kernel_x", "kernel_y") or field not in getattr(
                kernel, "__dataclass_fields__", ()
            ):
                raise ValueError(f"Invalid parameter {key!r} for estimator {self!r}")
            setattr(self, name, replace(kernel, **{field: value}))
        return self

    @property
    def feature_importances_(self) -> Floats:
        """One non-negative value per column of X, with sum 1.

        It is proportional to the mean squared change of the predictions when that column is
        shuffled. Correlated columns may divide their importance in any way.
        """
        check_is_fitted(self)
        return self._estimator.compute_importances()

    def _fit(self, x: Table, targets: TargetEncoder, sample_weight: Any, groups: Any) -> None:
        max_rank = check_integer(self.max_rank, "max_rank")
        trend = None if self.trend is None else check_boolean(self.trend, "trend")
        regularization = None
        if self.regularization_param is not None:
            compute_ridge(self.regularization_param, x.row_count)
            regularization = check_positive(self.regularization_param, "regularization_param")
        kernel = Tabular() if self.kernel_x is None else self.kernel_x
        is_learned = isinstance(kernel, LearnedTabular) or (
            isinstance(kernel, Tabular) and kernel.sigma is None
        )
        _check_fit_memory(x.row_count, max_rank, is_learned and groups is None, targets)

        if isinstance(kernel, Tabular) and kernel.sigma is None:
            kernel = replace(kernel, sigma=1.0)  # which saves the median rule

        rows = TrainingRows.select(x, targets.table, sample_weight, groups)
        fitted_x = x.take_numbered(rows.indices)._replace(name=_TRAINING_X)
        inputs = prepare_tabular_inputs(kernel, fitted_x, "kernel_x", REGRESSION_OPTIONS)
        options = ConditionalOptions(
            max_rank, not is_learned, regularization, trend, targets.numbers_are_labels
        )
        candidates: list[Kernel] = [] if is_learned else [inputs.kernel]
        needs_bandwidth = isinstance(kernel, DistanceKernel) and kernel.sigma is None
        if needs_bandwidth and not is_learned and len(rows.indices) > 2:
            candidates = scale_bandwidth(inputs.kernel, _BANDWIDTH_MULTIPLES)
        if isinstance(kernel, LearnedTabular):
            options = options._replace(learned_kernel=kernel._export(inputs.features[0].shape[1]))
        has_ridge_weights = not (is_learned or needs_bandwidth or regularization is None)
        flags = EstimatorFlags(not is_learned, has_ridge_weights)
        try:
            estimator = Estimator.fit(
                fitted_x, inputs, targets.take(rows.indices), rows, flags, options, candidates
            )
            if is_learned:
                _ = estimator.distribution  # which `predict` needs
        except np.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(
                f"the Gram matrix of kernel_x could not be factored: {error}; "
                "check the kernel, or raise regularization_param"
            ) from error

        # Nothing is assigned before this point, so a failed fit leaves an earlier one intact.
        self.__dict__.pop("feature_names_in_", None)
        if x.column_names and all(isinstance(name, str) for name in x.column_names):
            self.feature_names_in_ = np.array(x.column_names, object)
        self.n_features_in_ = x.feature_count
        self._estimator, summary = estimator, estimator.summary
        self.kernel_x_ = unwrap_kernel(estimator.inputs.kernel)
        self.regularization_param_ = regularization or summary.ridge / len(rows.indices)
        self.trend_, self.rank_ = summary.has_linear_trend, summary.rank
        self.residual_ = summary.residual_trace

    def _read_x(self, X: Any) -> Table:
        """Read X as a table, after scikit-learn's checks, whose errors its tools expect."""
        if hasattr(X, "toarray"):
            size = 8 * np.prod(X.shape, dtype=float)
            check_memory(2 * size, f"a dense X of shape {X.shape}", "reduce its columns first")
            X = X.toarray()
        if type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f":
            return read_table(X, "X")
        if (table := try_read_frame(X, "X")) is not None and not table.is_1d:
            return read_table(table, "X")
        array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        try:
            return read_table(X, "X")
        except ValueError:
            with suppress(ValueError):  # This raises the TypeError for unsupported objects.
                array.astype(np.float64)
            raise

    def _encode_x(self, X: ArrayLike) -> Rows:
        check_is_fitted(self)
        table = self._read_x(X)
        if table.column_names is None and table.feature_count != self.n_features_in_:
            raise ValueError(
                f"X has {table.feature_count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return self._estimator.encoder.transform(table)

    def _get_state(self) -> State:
        state = {name: value for name, value in vars(self).items() if name != "_estimator"}
        if estimator := vars(self).get("_estimator"):
            model, residuals, _ = estimator.fitted
            state["fit"] = {
                "x": serialize_table(estimator.x),
                "y": serialize_table(estimator.targets.table),
                "labels": estimator.targets.labels,
                "numbers_are_labels": estimator.targets.numbers_are_labels,
                "rows": estimator.rows._asdict(),
                "flags": estimator.flags._asdict(),
                "model": core.export_conditional_model(model),
                "residuals": residuals and core.export_residual_model(residuals),
            }
        return state

    def _set_state(self, state: State) -> None:
        fit = state.pop("fit", None)
        super()._set_state(state)
        if not fit:
            return
        x = deserialize_table(fit["x"], _TRAINING_X)
        inputs: KernelInputs = prepare_inputs(self.kernel_x_, [x], name="kernel_x")
        targets = TargetEncoder.fit(deserialize_table(fit["y"], "Y"), fit["numbers_are_labels"])
        flags = EstimatorFlags(**fit["flags"])
        if "model" not in fit:  # Earlier formats hold the factor, from which the rest follows.
            rows, options = TrainingRows.keep_all(x.row_count), ConditionalOptions(**fit["options"])
            self._estimator = Estimator.fit(
                x, inputs, targets, rows, flags, options, [inputs.kernel]
            )
            return
        self._estimator = Estimator(
            x,
            inputs,
            targets._replace(labels=fit["labels"]),
            TrainingRows(**fit["rows"]),
            flags,
            core.import_conditional_model(fit["model"]),
            fit["residuals"] and core.import_residual_model(fit["residuals"]),
        )


def _check_fit_memory(
    row_count: int, max_rank: int, is_streamed: bool, targets: TargetEncoder
) -> None:
    factored_rows = min(row_count, _FACTORED_ROWS) if is_streamed else row_count
    rank = min(factored_rows, max_rank)
    check_memory(
        8 * rank * (factored_rows + 2 * min(row_count, _FACTORED_ROWS) + 4 * rank),
        f"a factor of {factored_rows:,} rows and rank {rank:,}",
        "lower max_rank",
    )
    class_count = int(targets.labels.max()) + 1
    check_memory(
        32 * row_count * class_count,
        f"regressing {class_count:,} distinct labels of Y on {row_count:,} rows",
        "merge the rare labels",
    )
