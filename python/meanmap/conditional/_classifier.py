"""Class probabilities from the conditional embedding of labels."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from meanmap._native import core
from meanmap._table import read_paired, to_array
from meanmap._types import Array, Floats, KernelFunction
from meanmap.conditional._base import BaseConditionalEmbedding
from meanmap.conditional._targets import TargetEncoder


class ConditionalEmbeddingClassifier(ClassifierMixin, BaseConditionalEmbedding):  # type: ignore[misc]
    """An estimate of P(y | X) for class labels y, as a scikit-learn classifier.

    The indicators of the classes are regressed as in `ConditionalEmbedding`. A multinomial logistic
    link, fitted to their cross-validated predictions, turns them into probabilities that are
    calibrated and never zero. Needs the ``sklearn`` extra.

    Parameters
    ----------
    kernel_x, regularization_param, max_rank, trend
        As for `ConditionalEmbedding`. With a given kernel, the probabilities are the predicted
        indicators, clipped and normalized, without a fitted link.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    kernel_x_, regularization_param_, trend_, rank_, residual_, feature_importances_
        As for `ConditionalEmbedding`.

    Examples
    --------
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> model = meanmap.ConditionalEmbeddingClassifier().fit(X, np.where(X[:, 0] > 0, "up", "down"))
    >>> model.predict([[-1.0], [1.0]]).tolist()
    ['down', 'up']
    """

    def __init__(
        self,
        kernel_x: KernelFunction | None = None,
        regularization_param: float | None = None,
        max_rank: int = 1024,
        trend: bool | None = None,
    ) -> None:
        self.kernel_x = kernel_x
        self.regularization_param = regularization_param
        self.max_rank = max_rank
        self.trend = trend

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """Fit to labeled rows. The other arguments are as for `ConditionalEmbedding.fit`."""
        if y is None:
            raise ValueError(
                "ConditionalEmbeddingClassifier requires y to be passed, but the target y is None"
            )
        labels = column_or_1d(to_array(y, "y"), warn=True)
        x, table = read_paired(self._read_x(X), labels, y_name="y")
        TargetEncoder.fit(table, numbers_are_labels=True)  # rejects missing labels
        if labels.dtype == object and (column := table.to_columns()[0]).kind == "number":
            labels = column.values
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        self._fit(
            x, TargetEncoder(table, np.empty((len(codes), 0)), codes, True), sample_weight, groups
        )
        self.classes_ = classes
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each class, of shape (rows, len(classes_))."""
        points = self._encode_x(X)
        probabilities = np.zeros((len(points), len(self.classes_)))
        estimator = self._estimator
        probabilities[:, estimator.fitted_labels] = core.predict_probabilities(
            estimator.fitted, points
        )
        return probabilities

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class of each row of X."""
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])
