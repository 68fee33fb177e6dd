"""P(Y | X) on tables: the native models, with the encoders of their inputs and outputs."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from meanmap._kernels.inputs import KernelInputs
from meanmap._native import core
from meanmap._native.records import (
    ConditionalOptions,
    FittedModel,
    TrainingData,
    WeightedDraws,
)
from meanmap._table import Table
from meanmap._types import Array, Floats, Rows
from meanmap.conditional._features import QueryEncoder
from meanmap.conditional._targets import TargetEncoder
from meanmap.conditional._training import TrainingRows
from meanmap.kernels import Kernel
from meanmap.tabular import LearnedTabular

#: The sum rule and the chain rule return this many points.
DRAW_COUNT = 2048
ALL_OUTCOMES = 2**31
#: A nonlinear fit is trusted this many robust scales beyond the range of the data. This fraction
#: of a prior may lie further out.
RANGE_MARGIN, _MAX_OUTSIDE_FRACTION = 1.0, 0.05
_IMPORTANCE_ROWS = 512


class Estimator:
    def __init__(
        self,
        x: Table,
        inputs: KernelInputs,
        targets: TargetEncoder,
        rows: TrainingRows,
        flags: EstimatorFlags,
        model: object,
        residuals: object = None,
    ) -> None:
        """`x`, `inputs` and `targets` hold the fitted rows, in the order of `rows.indices`."""
        self.x, self.inputs, self.targets, self.rows, self.flags = x, inputs, targets, rows, flags
        self.summary = core.describe_conditional_model(model)
        self.encoder = QueryEncoder(inputs.kernel, x, inputs.features[0], flags.allows_missing)
        specs = None if self.summary.learned_kernel else inputs.make_specs()
        self.fitted = FittedModel(model, residuals, specs)

    @classmethod
    def fit(
        cls,
        x: Table,
        inputs: KernelInputs,
        targets: TargetEncoder,
        rows: TrainingRows,
        flags: EstimatorFlags,
        options: ConditionalOptions,
        candidates: list[Kernel],
    ) -> Self:
        """Select one of the candidate kernels or, if there are none, learn the kernel."""
        specs = [inputs._replace(kernel=kernel).make_specs() for kernel in candidates]
        if inputs.kernel.compares_labels:
            options = options._replace(has_linear_trend=False)
        model = core.fit_conditional_model(
            _make_training_data(inputs, targets, rows), options._replace(kernels=specs)
        )
        summary = core.describe_conditional_model(model)
        if summary.learned_kernel is None:
            kernel = candidates[summary.selected_kernel]
        else:
            preprocessor = QueryEncoder(inputs.kernel, x, inputs.features[0], True).preprocessor
            kernel = LearnedTabular.from_state(inputs.kernel, preprocessor, summary.learned_kernel)
        return cls(x, inputs._replace(kernel=kernel), targets, rows, flags, model)

    @property
    def distribution(self) -> FittedModel:
        """The models with that of the residuals, which is fitted on first use."""
        if self.fitted.residuals is None:
            data = _make_training_data(self.inputs, self.targets, self.rows)
            residuals = core.fit_residual_model(self.fitted.model, data, self.flags.learns_scale)
            self.fitted = self.fitted._replace(residuals=residuals)
        return self.fitted

    def predict(self, points: Rows) -> Floats:
        if self.flags.is_exact:
            return core.predict_regression(self.fitted, points)
        return core.compute_conditional_means(self.distribution, points)

    def compute_weights(self, points: Rows) -> Floats:
        if self.flags.has_ridge_weights:
            return self.rows.expand_weights(core.compute_ridge_weights(self.fitted, points))
        _, values, labels, _ = self.targets
        means = self.predict(points) if values.size else np.empty((len(points), 0))
        weights = core.compute_outcome_weights(self.distribution, points, means, values, labels)
        return self.rows.expand_weights(weights)

    def condition(self, point: Rows) -> WeightedDraws:
        return core.enumerate_outcomes(self.distribution, point, ALL_OUTCOMES)

    def sample_mixture(
        self, points: Rows, weights: Floats, count: int = DRAW_COUNT
    ) -> WeightedDraws:
        return core.sample_mixture(self.distribution, points, weights, count)

    def compute_likelihoods(self, points: Rows, observation: Table) -> tuple[Floats, float]:
        """Return each point's likelihood up to a factor, and a distance.

        That is how many standard deviations the observation lies from the outcomes of all points.
        It is zero if the observation is no further from them than they are from each other.
        """
        points = np.ascontiguousarray(points)
        distinct, copies = np.unique(core.encode_rows(points, points), return_inverse=True)
        values, label_matches = self.targets.split_observation(observation)
        if not label_matches.any():
            raise ValueError(
                f"no training row has the labels of {observation.name}, so it has no posterior; "
                "check them"
            )
        fitted, points = self.distribution, points[distinct]
        logs, distances = core.compute_likelihoods(fitted, points, values, label_matches).T
        means = core.compute_conditional_means(fitted, points)[:, : len(values)]
        is_among = (np.abs(values - means).min(axis=0) <= np.ptp(means, axis=0)).all()
        return np.exp(logs - logs.max())[copies], 0 if is_among else distances.min()

    def encode_within_range(self, points: Table, weights: Floats) -> Rows:
        """Return the points' features. Raises ValueError if a nonlinear fit does not reach them."""
        rows = self.encoder.transform(points)
        if self.summary.is_nonlinear:
            self.check_within_range(rows, weights, points.name, RANGE_MARGIN)
        return rows

    def check_within_range(self, rows: Rows, weights: Floats, name: str, margin: float) -> None:
        if not self.inputs.kernel.has_bandwidth:
            return  # Other kernels extrapolate by their own formulas.
        low, high = self._range
        excess = np.fmax(np.maximum(low - rows, rows - high), 0)
        if not excess.any():
            return
        excess = excess / self._margin_units
        fraction = weights @ (excess.max(axis=1) > margin)
        if fraction > _MAX_OUTSIDE_FRACTION:
            largest = excess[weights > 0].max(axis=0)
            subject = f"{fraction:.0%} of {name} lies up to" if len(rows) > 1 else f"{name} lies"
            remedy = "fit it on data that cover this range"
            raise ValueError(
                f"{subject} {largest.max():.3g} robust scales outside {self.x.name}, in column "
                f"{self._feature_names[int(largest.argmax())]!r}, where the model has no data; "
                + (
                    f"{remedy}, or narrow the prior"
                    if len(rows) > 1
                    else f"{remedy}, or check {name}"
                )
            )

    def compute_importances(self) -> Floats:
        """Return each column's total Sobol index of the predictions (Jansen 1999), normalized."""
        training = self.inputs.features[0]
        rows = training[core.sample_stratified_indices(len(training), _IMPORTANCE_ROWS)]
        shuffled = np.random.default_rng(0).permutation(rows)

        def predict_all(points: Rows) -> Floats:
            outputs = [core.predict_probabilities(self.fitted, points)]
            if self.targets.values.size:
                outputs.append(self.predict(points) / self._target_scales)
            return np.hstack(outputs)

        labels, baseline = self.x.column_labels, predict_all(rows)
        if self.inputs.kernel.compares_labels:  # which reads all columns as one label
            return np.full(len(labels), 1 / len(labels))
        names = self._feature_names
        importances = np.zeros(len(labels))
        for k, label in enumerate(labels):
            if (is_source := np.array([name == label for name in names])).any():
                changed = predict_all(np.where(is_source, shuffled, rows))
                importances[k] = np.sum((changed - baseline) ** 2)
        total = importances.sum()
        return importances / total if total > 1e-20 else np.full(len(labels), 1 / len(labels))

    @cached_property
    def fitted_labels(self) -> Array:
        """The label codes in the fit. One is absent if all of its rows have zero weight."""
        return np.unique(self.targets.labels)

    @cached_property
    def _target_scales(self) -> Floats:
        return core.compute_column_statistics(self.targets.values[:1024]).scales

    @cached_property
    def _feature_names(self) -> tuple[Hashable, ...]:
        """The column of X that each feature comes from."""
        if preprocessor := self.encoder.preprocessor:
            return preprocessor.feature_names
        pairs = zip(self.x.column_labels, self.x.column_widths, strict=True)
        return tuple(label for label, width in pairs for _ in range(width))

    @cached_property
    def _margin_units(self) -> Floats:
        """The robust scales, or for a feature that barely matters a tenth of its bandwidth."""
        scales = core.compute_column_statistics(self.inputs.features[0][:4096]).scales
        learned = self.summary.learned_kernel
        return np.maximum(scales, 0.1 / learned["weights"]) if learned else scales

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        columns = np.ascontiguousarray(self.inputs.features[0].T)
        return columns.min(axis=1), columns.max(axis=1)


class EstimatorFlags(NamedTuple):
    #: Whether the mean is exactly the kernel ridge regression under a given kernel.
    is_exact: bool
    #: Whether `compute_weights` gives that regression's own weights.
    has_ridge_weights: bool = False
    allows_missing: bool = False
    learns_scale: bool = True


def scale_bandwidth(kernel: Any, multiples: Array) -> list[Kernel]:
    return [replace(kernel, sigma=np.multiply(kernel.sigma, multiple)) for multiple in multiples]


def _make_training_data(
    inputs: KernelInputs, targets: TargetEncoder, rows: TrainingRows
) -> TrainingData:
    features = inputs.features[0]
    indices = np.arange(features.shape[1])
    if preprocessor := inputs.kernel._preprocessor:
        specs = preprocessor.ordinal_encoder.specs
        widths = [max(spec.width, len(spec.categories) + spec.bucket_count) for spec in specs]
        widths += [1] * (len(indices) - sum(widths))  # the missing indicators
        indices = np.arange(len(widths)).repeat(widths)
    return TrainingData(
        features, targets.values, targets.labels, rows.weights, rows.groups, indices
    )
