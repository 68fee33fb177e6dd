"""The conditional distribution of any Y, with the kernel sum, chain and Bayes rules."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from meanmap._kernels.inputs import prepare_tabular_inputs, unwrap_kernel
from meanmap._native import core
from meanmap._native.progress import track_progress
from meanmap._native.records import WeightedDraws
from meanmap._native.system import check_memory
from meanmap._preprocessing.ordinal_encoder import KEEP_ALL_OPTIONS
from meanmap._table import Table, read_observation, read_paired, read_table
from meanmap._table.alignment import align_columns, join_columns
from meanmap._types import Array, Floats, KernelFunction, Rows, Seed
from meanmap._validation import check_integer, check_probabilities, draw_seed
from meanmap.conditional._base import BaseConditionalEmbedding
from meanmap.conditional._estimator import ALL_OUTCOMES
from meanmap.conditional._posterior import compute_posterior
from meanmap.conditional._targets import TargetEncoder
from meanmap.embedding import Embedding, check_embedding, evaluate_function, make_default_kernel
from meanmap.kernels import Delta

#: `expect` evaluates f on about this many values at a time.
_VALUES_PER_CALL = 2**18


class ConditionalEmbedding(RegressorMixin, BaseConditionalEmbedding):  # type: ignore[misc]
    """An estimate of P(Y | X) from pairs, on which the kernel sum, chain and Bayes rules work.

    The location of Y is a linear trend plus kernel ridge regression. A second regression gives its
    scale, and the cross-validation residuals of similar rows give its shape. Labels and atoms, such
    as a frequent zero, get class probabilities. Integer and bounded columns keep their support.
    Needs the ``sklearn`` extra.

    Parameters
    ----------
    kernel_x : kernel or callable, optional
        By default, and for a `Tabular` without ``sigma``, a Matérn 3/2 kernel on the encoding of
        `Tabular`, with one bandwidth per column, learned by cross-validation. With any other kernel
        the mean is exactly that kernel's ridge regression, and a missing bandwidth is tuned between
        1/16 and 8 times the median rule.
    kernel_y : kernel or callable, optional
        The kernel of the embeddings of Y. By default `Tabular` at the median rule, which for plain
        numbers is `RBF` on scaled columns. Under `Delta`, the rows of Y are labels even if they
        are numbers.
    regularization_param : float, optional
        λ, which makes the ridge nλ. By default cross-validation selects it.
    max_rank : int
        The maximum rank of the Nyström approximation of the Gram matrix. With a given kernel, the
        mean is exact if the pivoted Cholesky factorization stops earlier.
    trend : bool, optional
        Whether the mean has an unpenalized linear term. By default cross-validation decides. Under
        `Delta` it has none.

    Attributes
    ----------
    kernel_x_, kernel_y_ : kernel or callable
        Passing `kernel_x_` as `kernel_x` skips the search for bandwidths.
    regularization_param_ : float
    trend_ : bool
    rank_ : int
    residual_ : float
        The fraction of the Gram matrix's trace that the factor omits.
    feature_importances_ : ndarray, shape (columns of X,)
        The mean squared change of the predictions when a column is shuffled, scaled to sum to 1.

    Examples
    --------
    >>> X = np.linspace(-2, 2, 200)[:, None]
    >>> model = meanmap.ConditionalEmbedding().fit(X, X[:, 0] ** 2)
    >>> model.predict([[1.0]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        kernel_x: KernelFunction | None = None,
        kernel_y: KernelFunction | None = None,
        regularization_param: float | None = None,
        max_rank: int = 1024,
        trend: bool | None = None,
    ) -> None:
        self.kernel_x = kernel_x
        self.kernel_y = kernel_y
        self.regularization_param = regularization_param
        self.max_rank = max_rank
        self.trend = trend

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: Any = None,
        *,
        Y: ArrayLike | None = None,
    ) -> Self:
        """Fit to pairs of rows.

        Parameters
        ----------
        X : array_like, shape (n, d)
            A sparse matrix is made dense, if that fits in memory.
        y, Y : array_like, shape (n,) or (n, q)
            Two names for the same argument.
        sample_weight : array_like, shape (n,), optional
            Non-negative weights, whose scale does not matter.
        groups : array_like, shape (n,), optional
            A label for each row, such as its subject. Cross-validation leaves a group out together,
            so the distributions are those of a new group. Duplicated rows need no groups.
        """
        if (y is None) == (Y is None):
            raise ValueError(
                "ConditionalEmbedding requires y to be passed, but the target y is None"
                if y is None
                else "y and Y are two names for one argument; pass only one"
            )
        x_table, y_table = read_paired(self._read_x(X), Y if y is None else y)
        targets = TargetEncoder.fit(y_table, isinstance(self.kernel_y, Delta))
        targets.check_scales()
        kernel_y = prepare_tabular_inputs(
            self.kernel_y, y_table, "kernel_y", KEEP_ALL_OPTIONS
        ).kernel
        self._fit(x_table, targets, sample_weight, groups)
        self.kernel_y_ = unwrap_kernel(kernel_y)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return the mean of Y given each row of X, in the shape that Y had.

        Far from the training data, that is the trend alone.
        """
        points = self._encode_x(X)
        targets = self._estimator.targets
        if not targets.has_mean:
            raise ValueError(
                "Y holds labels, which have no mean; use ConditionalEmbeddingClassifier, "
                "condition(x) or expect(f, X)"
            )
        means = self._estimator.predict(points)
        return means[:, 0] if targets.table.is_1d else means

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² of `predict`. The columns of a frame `y` are matched by name."""
        return float(super().score(X, self._align_y(y).to_array(), sample_weight))

    def predict_quantiles(self, X: ArrayLike, q: ArrayLike) -> Floats:
        """Return the quantiles of P(Y | x) for each row of X.

        Where the training data are sparse, the quantiles are further apart.

        Parameters
        ----------
        X : array_like, shape (rows, d)
        q : float or sequence of float
            Between 0 and 1.

        Returns
        -------
        ndarray, shape (rows, len(q))
            With a last axis for the columns of a 2-D Y, and without the second for a scalar q.

        Examples
        --------
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
        >>> model = meanmap.ConditionalEmbedding().fit(X, (X + 0.3 * noise)[:, 0])
        >>> model.predict_quantiles([[1.0]], [0.05, 0.95]).round(1)
        array([[0.5, 1.5]])
        """
        points, levels = self._encode_x(X), check_probabilities(q, "q")
        targets = self._estimator.targets
        if targets.continuous_count < targets.table.feature_count:
            raise ValueError("Y holds labels, which have no quantiles; use condition(x)")
        shape = self._check_result_shape(len(points), *levels.shape)
        fitted = self._estimator.distribution
        return core.compute_conditional_quantiles(fitted, points, levels.ravel()).reshape(shape)

    def expect(self, f: Callable[[Array], ArrayLike], X: ArrayLike) -> Floats:
        """Return E[f(Y) | x] for each row of X.

        Parameters
        ----------
        f : callable
            Called on many points at a time, in the shape that Y had. It returns one value, or one
            array, per point.
        X : array_like, shape (rows, d)

        Returns
        -------
        ndarray, shape (rows, ...)

        Examples
        --------
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
        >>> model = meanmap.ConditionalEmbedding().fit(X, (X + 0.1 * noise)[:, 0])
        >>> model.expect(lambda y: abs(y) < 0.5, [[0.0], [0.9]]).round(2)
        array([1., 0.])
        """
        return self._expect(lambda outcomes: evaluate_function(f, outcomes), self._encode_x(X))

    def sample(self, X: ArrayLike, n: int, rng: Seed = None) -> Array:
        """Return n independent draws from P(Y | x) for each row of X.

        Returns
        -------
        ndarray, shape (rows, n)
            With a last axis for the columns of a 2-D Y.
        """
        points, count = self._encode_x(X), check_integer(n, "n")
        shape = self._check_result_shape(len(points), count, bytes_per_value=40)
        draws = core.sample_outcomes(self._estimator.distribution, points, count, draw_seed(rng))
        return self._estimator.targets.decode(draws).to_array().reshape(shape)

    def weights(self, X: ArrayLike) -> Floats:
        """Return weights on the n training rows for each row of X, of shape (rows, n).

        ``weights(X) @ f(Y)`` estimates E[f(Y) | x] for any bounded f, and ``weights(X) @ Y`` is
        ``predict(X)``. They sum to 1, and some are slightly negative.

        If both the kernel and `regularization_param` are given, they are the weights of that ridge
        regression. Without a trend those are w₀ = (K + nλI)⁻¹ k(x), plus (1 − Σw₀) / n each.
        """
        points = self._encode_x(X)
        shape = len(points), len(self._estimator.rows.fractions)
        check_memory(
            16 * shape[0] * shape[1],
            "a {:,} x {:,} matrix of weights".format(*shape),
            "predict(X) and expect(f, X) work without one",
        )
        return self._estimator.compute_weights(points)

    def condition(self, x: ArrayLike) -> Embedding:
        """Return P(Y | x), for a single observation x.

        By default its mean is ``predict``'s. Beyond the training data a linear model extrapolates,
        and any other under a distance kernel raises ValueError.
        """
        check_is_fitted(self)
        estimator = self._estimator
        point = estimator.encode_within_range(read_observation(x, "x", estimator.x), np.ones(1))
        return self._embed_outcomes(estimator.condition(point))

    def marginalize(self, prior: Embedding) -> Embedding:
        """Return P(Y) on 2,048 points, given P(X) on any. This is the sum rule."""
        return self._embed_outcomes(self._sample_prior(*self._read_prior(prior)))

    def joint(self, prior: Embedding) -> Embedding:
        """Return P(Y, X) on 2,048 points, given P(X) on any. This is the chain rule.

        The columns of Y come first. The Y part is the result of `marginalize`.
        """
        points, weights = self._read_prior(prior)
        draws = self._sample_prior(points, weights)
        x = self._align_x(points).take(draws.point_indices)
        table = join_columns(self._estimator.targets.decode(draws), x)
        return Embedding._from_table(table, draws.weights, make_default_kernel(table), True)

    def posterior(self, prior: Embedding, y: ArrayLike) -> Embedding:
        """Return P(X | y), given P(X) and a single observation y. This is Bayes' rule.

        The sum rule simulates an observation for each point of the prior. The points are regressed
        on those, and that regression is conditioned on y. A discrete prior, such as a few
        hypotheses or labels, is reweighted by the likelihood of y. An observation far from all that
        the prior predicts raises ValueError.
        """
        points, weights = self._read_prior(prior)
        estimator = self._estimator
        observation = read_observation(y, "y", estimator.targets.table)
        table, weights = compute_posterior(estimator, self._align_x(points), weights, observation)
        return Embedding._from_table(table, weights, self.kernel_x_, not estimator.flags.is_exact)

    def _expect(
        self, evaluate: Callable[[Table], Floats], points: Rows, max_per_cell: int = ALL_OUTCOMES
    ) -> Floats:
        estimator = self._estimator
        fitted, y = estimator.distribution, estimator.targets
        outcome_count = estimator.summary.class_count * (
            min(max_per_cell, 1024) if y.continuous_count else 1
        )
        size = max(_VALUES_PER_CALL // (outcome_count * y.table.feature_count), 1)

        def average_batch(start: int) -> Floats:
            batch = points[start : start + size]
            draws = core.enumerate_outcomes(fitted, batch, max_per_cell)
            values = evaluate(y.decode(draws))
            starts = np.searchsorted(draws.point_indices, np.arange(len(batch)))
            return np.asarray(np.add.reduceat((values.T * draws.weights).T, starts))

        starts = range(0, len(points), size)
        return np.concatenate(
            list(track_progress(map(average_batch, starts), len(starts), "expect"))
        )

    def _check_result_shape(self, *leading: int, bytes_per_value: int = 8) -> tuple[int, ...]:
        y = self._estimator.targets.table
        shape = leading if y.is_1d else (*leading, y.feature_count)
        size = bytes_per_value * np.prod(shape, dtype=float)
        check_memory(size, f"a result of shape {shape}", "pass fewer rows")
        return shape

    def _align_x(self, points: Table) -> Table:
        x = self._estimator.x
        points = align_columns([x, points])[1]
        return points._replace(is_1d=False, column_names=points.column_names or x.feature_names)

    def _align_y(self, y: ArrayLike) -> Table:
        check_is_fitted(self)
        return align_columns([self._estimator.targets.table, read_table(y, "y")])[1]

    def _read_prior(self, prior: Embedding) -> tuple[Table, Floats]:
        check_is_fitted(self)
        check_embedding(prior, "prior")
        return prior._table._replace(name="prior"), prior._get_probabilities("a prior")

    def _sample_prior(self, points: Table, weights: Floats) -> WeightedDraws:
        estimator = self._estimator
        return estimator.sample_mixture(estimator.encode_within_range(points, weights), weights)

    def _embed_outcomes(self, draws: WeightedDraws) -> Embedding:
        table = self._estimator.targets.decode(draws)
        return Embedding._from_table(table, draws.weights, self.kernel_y_, self.kernel_y is None)
