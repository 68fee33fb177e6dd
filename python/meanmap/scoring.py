"""Scorers for conditional embeddings, for ``scoring=`` in scikit-learn's searches.

Both compare the joint moments C = (1/N) Σ φ₁(xᵢ) φ₂(yᵢ)ᵀ of the data with those that the model
implies, Ĉ = (1/N) Σ φ₁(xᵢ) E[φ₂(Y) | xᵢ]ᵀ. The moments are uncentered. For a
`ConditionalEmbedding`, alone or at the end of a pipeline, φ₁ and φ₂ are the Nyström features of
`Tabular` kernels that are resolved on the scored data, so that candidates are comparable. For any
other regressor they are the identity: C = XᵀY / N and Ĉ = Xᵀ predict(X) / N.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanmap._kernels.inputs import align_tables, extract_features, prepare_tabular_inputs
from meanmap._native import core
from meanmap._preprocessing.ordinal_encoder import KEEP_ALL_OPTIONS
from meanmap._table import Table, read_paired, read_table, to_finite_floats
from meanmap._table.alignment import align_columns
from meanmap._types import Floats

_LANDMARK_COUNT = 64
#: E[φ₂(Y) | x] is averaged over this many quantiles of each conditional distribution.
_OUTCOME_COUNT = 64


def joint_probs_euclidean_scorer(regressor: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Return −‖C − Ĉ‖, the Frobenius distance between the joint moments, negated.

    The best score is 0.

    Parameters
    ----------
    regressor : object with a ``predict`` method
    X : array_like, shape (N, d)
    y : array_like, shape (N,) or (N, q)

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[1, 0], [0, 1]], [1, 0]
    >>> round(meanmap.joint_probs_euclidean_scorer(DummyRegressor().fit(X, y), X, y), 3)
    -0.354
    """
    features, observed, predicted = _compute_features(regressor, X, y)
    _, norm = _compute_moments(features, observed, predicted)
    return 0.0 - norm


def joint_probs_hilbert_schmidt_scorer(regressor: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Return ⟨C, Ĉ⟩ / (‖C‖ ‖Ĉ‖), the cosine between the joint moments.

    The score is 1 if both are zero, and 0 if just one is.

    Parameters
    ----------
    regressor, X, y
        As for `joint_probs_euclidean_scorer`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[1, 0], [0, 1]], [1, 0]
    >>> round(meanmap.joint_probs_hilbert_schmidt_scorer(DummyRegressor().fit(X, y), X, y), 3)
    0.707
    """
    features, observed, predicted = _compute_features(regressor, X, y)
    first, first_norm = _compute_moments(features, observed)
    second, second_norm = _compute_moments(features, predicted)
    if first_norm == 0 or second_norm == 0:
        return float(first_norm == second_norm)
    return float(np.clip(np.vdot(first, second), -1, 1))


def _compute_features(regressor: Any, X: ArrayLike, y: ArrayLike) -> list[Floats]:
    """Return φ₁(X), φ₂(y) and the model's expectation of φ₂(Y)."""
    steps = getattr(regressor, "steps", None)
    if hasattr(model := steps[-1][1] if steps else regressor, "_expect"):
        x, observed = read_paired(X, model._align_y(y), y_name="y")
        map_x, map_y = _fit_feature_map(x), _fit_feature_map(observed)
        points = model._encode_x(regressor[:-1].transform(X) if len(steps or ()) > 1 else X)
        return [map_x(x), map_y(observed), model._expect(map_y, points, _OUTCOME_COUNT)]
    if not hasattr(regressor, "predict"):
        raise TypeError(
            f"regressor must have a predict method, but is a {type(regressor).__name__}"
        )
    features, observed = read_paired(X, y, y_name="y")
    _, predicted = read_paired(
        features, read_table(regressor.predict(X), "predict(X)"), y_name="predict(X)"
    )
    tables = [features, *align_columns([observed, predicted])]
    return [to_finite_floats(table).astype(np.float64, copy=False) for table in tables]


def _fit_feature_map(table: Table) -> Callable[[Table], Floats]:
    """Return the Nyström features of Tabular() on landmarks from the table."""
    kernel = prepare_tabular_inputs(None, table, "kernel", KEEP_ALL_OPTIONS).kernel
    landmarks = table.take(core.sample_stratified_indices(table.row_count, _LANDMARK_COUNT))

    def compute_gram(points: Table) -> Floats:
        aligned, names = align_tables(kernel, [points, landmarks])
        rows, columns = extract_features(kernel, aligned)
        return core.compute_gram([kernel._make_spec(rows.shape[1], names)], rows, columns)

    eigenvalues, eigenvectors = np.linalg.eigh(compute_gram(landmarks))
    is_kept = eigenvalues > 1e-8 * eigenvalues[-1]
    whitener = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])

    def compute_features(points: Table) -> Floats:
        features = compute_gram(points) @ whitener
        # One more feature restores the unit norm, so that mass far from the landmarks counts.
        omitted = np.maximum(1 - np.einsum("ij,ij->i", features, features), 0)
        return np.column_stack([features, np.sqrt(omitted)])

    return compute_features


def _compute_moments(
    features: Floats, values: Floats, offsets: Floats | None = None
) -> tuple[Floats, float]:
    """Return Xᵀ(values − offsets) / N as a matrix of unit norm, and its norm."""
    with np.errstate(over="ignore", invalid="ignore"):
        moments = features.T @ (values if offsets is None else values - offsets)
    largest = float(max(moments.max(), -moments.min()))
    if not np.isfinite(largest):
        raise np.linalg.LinAlgError("the joint moments overflow float64; scale X and y down")
    if largest == 0:
        return moments, 0.0
    moments /= largest
    norm = float(np.linalg.norm(moments))
    moments /= norm
    return moments, largest / len(features) * norm
