"""Bayes' rule, from an estimate of P(Y | X) and a prior on some points."""

import numpy as np

from meanmap._kernels.inputs import prepare_inputs, prepare_tabular_inputs
from meanmap._native import core
from meanmap._native.records import ConditionalOptions
from meanmap._preprocessing.ordinal_encoder import KEEP_ALL_OPTIONS
from meanmap._table import Table
from meanmap._types import Floats, Rows
from meanmap.conditional._estimator import (
    DRAW_COUNT,
    RANGE_MARGIN,
    Estimator,
    EstimatorFlags,
    scale_bandwidth,
)
from meanmap.conditional._targets import TargetEncoder
from meanmap.conditional._training import TrainingRows

#: The inverse regression is fitted for each observation, so it searches a small grid at low rank.
_INVERSE_BANDWIDTHS = 2.0 ** np.array([-2, -1, 0, 2])
_INVERSE_OPTIONS = ConditionalOptions(
    max_rank=60, is_exact=False, ridges=10.0 ** np.array([-2, 0, 3]), max_search_rows=0
)
#: A prior with this many points gets one simulated observation per point, up to the maximum.
_SUFFICIENT_POINTS, _MAX_POINTS = 1000, 2 * DRAW_COUNT
#: A prior on at most this many distinct points is a set of discrete hypotheses.
_MAX_HYPOTHESES = 16
#: How far an observation may lie beyond those that the prior predicts: in robust scales for a
#: linear inverse, whose error grows with the distance, and in standard deviations for a likelihood.
_LINEAR_MARGIN, _LIKELIHOOD_MARGIN = 10.0, 5.0


def compute_posterior(
    forward: Estimator, points: Table, weights: Floats, observation: Table
) -> tuple[Table, Floats]:
    """Return rows of X and their weights. `points` are aligned with the training X."""
    if not weights.all():
        points, weights = points.take(weights > 0), weights[weights > 0]
    rows = np.ascontiguousarray(forward.encode_within_range(points, weights))
    if _count_distinct_rows(rows) <= _MAX_HYPOTHESES or not _is_continuous(forward, points):
        points, weights, distance = _reweight(forward, points, rows, weights, observation)
        if distance > _LIKELIHOOD_MARGIN:
            raise ValueError(
                f"{observation.name} lies {distance:.3g} standard deviations outside the "
                "observations that the prior predicts; check the observation, or widen the prior"
            )
        return points, weights
    candidates = [_fit_inverse(forward, points, rows, weights, observation)]
    # Where the posterior's shape depends on the observation, few simulations are similar to it.
    if len(candidates[0][1]) < _SUFFICIENT_POINTS:
        candidates.append(_reweight(forward, points, rows, weights, observation)[:2])
    return max(candidates, key=lambda candidate: _count_effective_points(candidate[1]))


def _count_effective_points(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _reweight(
    forward: Estimator, points: Table, rows: Rows, weights: Floats, observation: Table
) -> tuple[Table, Floats, float]:
    """Multiply the weights by the likelihood. The distance is as from `compute_likelihoods`."""
    if _count_distinct_rows(rows) > _MAX_POINTS:
        drawn = forward.sample_mixture(rows, weights, _MAX_POINTS).point_indices
        indices, counts = np.unique(drawn, return_counts=True)
        points, rows, weights = points.take(indices), rows[indices], counts / len(drawn)
    likelihoods, distance = forward.compute_likelihoods(rows, observation)
    weights = weights * likelihoods
    return points.take(weights > 0), weights[weights > 0] / weights.sum(), distance


def _count_distinct_rows(rows: Rows) -> int:
    return int(np.count_nonzero(np.bincount(core.encode_rows(rows, rows))))


def _is_continuous(forward: Estimator, points: Table) -> bool:
    """Return whether the posterior may have points between those of the prior."""
    has_labels = forward.targets.continuous_count == 0 or forward.inputs.kernel.compares_labels
    return not (has_labels or any(column.find_missing().any() for column in points.to_columns()))


def _fit_inverse(
    forward: Estimator, points: Table, rows: Rows, weights: Floats, observation: Table
) -> tuple[Table, Floats]:
    """Simulate observations from the prior, regress its points on them, and condition."""
    # A point that is drawn twice would predict itself in cross-validation.
    count = min(len(rows), _MAX_POINTS) if len(rows) >= _SUFFICIENT_POINTS else DRAW_COUNT
    draws = forward.sample_mixture(rows, weights, count)
    simulated = forward.targets.decode(draws)._replace(
        name="the observations that the prior predicts"
    )
    targets = TargetEncoder.fit(points.take(draws.point_indices), numbers_are_labels=False)
    subsample = simulated.take(slice(None, None, count // 256))
    kernel = prepare_tabular_inputs(None, subsample, "kernel_y", KEEP_ALL_OPTIONS).kernel
    inverse = Estimator.fit(
        simulated,
        prepare_inputs(kernel, [simulated]),
        targets,
        TrainingRows.keep_all(count),
        EstimatorFlags(is_exact=False, learns_scale=False),
        _INVERSE_OPTIONS,
        scale_bandwidth(kernel, _INVERSE_BANDWIDTHS),
    )
    point, summary = inverse.encoder.transform(observation), inverse.summary
    is_linear = summary.has_linear_trend and targets.continuous_count and not summary.is_nonlinear
    margin = _LINEAR_MARGIN if is_linear else 2 * RANGE_MARGIN
    inverse.check_within_range(point, np.ones(1), observation.name, margin)
    draws = inverse.condition(point)
    if summary.is_nonlinear:  # Only a linear fit is trusted beyond the prior's range.
        np.clip(draws.values, targets.values.min(axis=0), targets.values.max(axis=0), draws.values)
    return targets.decode(draws), draws.weights
