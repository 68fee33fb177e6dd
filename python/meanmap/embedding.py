"""A distribution as a weighted sample in a kernel's space."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from meanmap._kernels.inputs import (
    KernelInputs,
    align_tables,
    check_kernel,
    extract_features,
    fit_preprocessor,
    prepare_inputs,
    unwrap_kernel,
)
from meanmap._native import core
from meanmap._native.records import KernelSpec
from meanmap._native.system import check_memory
from meanmap._serialization import Serializable, State, deserialize_table, serialize_table
from meanmap._table import Table, read_points, read_table, read_vector, to_array, to_finite_floats
from meanmap._table.alignment import align_columns
from meanmap._types import Array, Floats, KernelFunction, Rows, Seed
from meanmap._validation import ErrorCode, InputError, check_integer, check_probabilities, check_rng
from meanmap.tabular import Tabular

#: A weight above the negative of this counts as non-negative.
_WEIGHT_TOLERANCE = 1e-12


class Embedding(Serializable):
    """The kernel mean embedding Σᵢ wᵢ k(pointᵢ, ·) of a weighted sample.

    Parameters
    ----------
    points : array_like, shape (n, d) or (n,)
        They are copied.
    weights : array_like, shape (n,), optional
        Equal by default. They may be negative, and are scaled to sum to 1.
    kernel_fn : kernel or callable, optional
        By default `RBF` at the median rule.

    Examples
    --------
    >>> e = meanmap.Embedding([0, 1], [3, 1], meanmap.RBF(1))
    >>> float(e.mean())
    0.25
    >>> np.sort(e.herd(4))
    array([0, 0, 0, 1])
    """

    _migration_key = "embedding"

    def __init__(
        self,
        points: ArrayLike,
        weights: ArrayLike | None = None,
        kernel_fn: KernelFunction | None = None,
    ) -> None:
        table = read_table(points, "points")
        kernel = check_kernel(kernel_fn, table.feature_count, "kernel_fn")
        aligned, _ = align_tables(kernel, [table])
        extract_features(fit_preprocessor(kernel, aligned), aligned)  # validates the points
        n = table.row_count
        values = np.ones(n) if weights is None else read_vector(weights, "weights", n, "point")
        self._initialize(table.copy(), values, kernel_fn, is_default_kernel=False)

    @classmethod
    def _from_table(
        cls, table: Table, weights: Floats, kernel_fn: KernelFunction, is_default_kernel: bool
    ) -> Self:
        """Wrap validated points without a copy.

        `is_default_kernel` marks a kernel that a model chose on its training data, not the user.
        """
        embedding = cls.__new__(cls)
        embedding._initialize(table._replace(name="points"), weights, kernel_fn, is_default_kernel)
        return embedding

    def _initialize(
        self,
        table: Table,
        weights: Floats,
        kernel_fn: KernelFunction | None,
        is_default_kernel: bool,
    ) -> None:
        weights = np.ldexp(weights, -np.frexp(np.abs(weights).max())[1])
        total = weights.sum()
        if abs(total) <= 1e-14 * np.abs(weights).sum():
            raise ValueError(
                "weights sum to zero, so they cannot be scaled to sum to 1; check their signs"
            )
        self._table = table
        self._weights: Floats = weights / total
        self._kernel_fn, self._is_default_kernel = kernel_fn, is_default_kernel

    def _get_state(self) -> State:
        return {
            "points": serialize_table(self._table),
            "weights": self._weights,
            "kernel": self._kernel_fn,
            "is_default_kernel": self._is_default_kernel,
        }

    def _set_state(self, state: State) -> None:
        self._table, self._weights = deserialize_table(state["points"], "points"), state["weights"]
        self._kernel_fn, self._is_default_kernel = state["kernel"], state["is_default_kernel"]

    @property
    def points(self) -> Array:
        """The points, read-only, in the shape they were given."""
        return _make_read_only(_restore_shape(self._table, self._table.to_array()))

    @property
    def weights(self) -> Floats:
        """The weights, read-only. They sum to 1."""
        return _make_read_only(self._weights)

    @cached_property
    def kernel(self) -> KernelFunction:
        """The kernel, with a missing bandwidth taken from the points."""
        return unwrap_kernel(prepare_inputs(self._kernel_fn, [self._table]).kernel)

    def __repr__(self) -> str:
        count, dimension = self._table.row_count, self._table.feature_count
        return (
            f"Embedding({count:,} points of dimension {dimension}, kernel_fn={self._kernel_fn!r})"
        )

    def __call__(self, t: ArrayLike) -> Floats:
        """Return Σᵢ wᵢ k(pointᵢ, t) for each row of `t`."""
        inputs = prepare_inputs(self.kernel, [self._table], [read_points(t, "t")])
        return self._evaluate(inputs.make_specs(), inputs)

    def _evaluate(self, specs: list[KernelSpec], inputs: KernelInputs) -> Floats:
        points, queries = inputs.features
        return core.compute_weighted_sums(specs, queries, points, self._weights[:, None], False)[
            :, 0
        ]

    def mean(self) -> Any:
        """Return the weighted mean of the points: a vector, or a scalar if they are 1-D."""
        return self._weights @ _restore_shape(self._table, self._get_numbers("mean"))

    def expect(self, f: Callable[[Array], ArrayLike]) -> Any:
        """Return the weighted mean of ``f(points)``.

        Parameters
        ----------
        f : callable
            Called once, on all the points. It returns one value, or one array, per point.
        """
        values = evaluate_function(f, self._table)
        return (self._weights @ values.reshape(len(values), -1)).reshape(values.shape[1:])[()]

    def std(self) -> Any:
        """Return the standard deviation: of each column, or a scalar if the points are 1-D."""
        weights = self._get_probabilities("std")
        points = _restore_shape(self._table, self._get_numbers("standard deviation"))
        return np.sqrt(weights @ (points - weights @ points) ** 2)

    def quantile(self, q: ArrayLike) -> Any:
        """Return the smallest value with a cumulative weight of at least `q`, by column.

        Parameters
        ----------
        q : float or sequence of float
            Between 0 and 1. A sequence gives the result a first axis.

        Examples
        --------
        >>> meanmap.Embedding([1, 2, 3], [0.2, 0.5, 0.3]).quantile([0.1, 0.5, 0.9])
        array([1., 2., 3.])
        """
        levels, weights = check_probabilities(q, "q"), self._get_probabilities("quantile")
        points = self._get_numbers("quantiles")[weights > 0]
        quantiles = core.compute_weighted_quantiles(points, weights[weights > 0], levels.ravel())
        return _restore_shape(self._table, quantiles)[slice(None) if levels.ndim else 0]

    def probability(self, event: Callable[[Array], ArrayLike]) -> float:
        """Return the weight of the points at which `event` is true.

        Parameters
        ----------
        event : callable
            Called once, on all the points. It returns one boolean per point.

        Examples
        --------
        >>> meanmap.Embedding([1, 2, 3, 4]).probability(lambda points: points > 3)
        0.25
        """
        weights = self._get_probabilities("probability")
        mask = to_array(event(self.points), "event(points)")
        if mask.dtype != bool or mask.shape not in (weights.shape, (len(weights), 1)):
            raise ValueError(
                f"event returned {mask.dtype} of shape {mask.shape} for {len(weights):,} points; "
                "it must return one boolean per point, so join columns with .all(axis=1)"
            )
        return float(weights[mask.ravel()].sum() / weights.sum())

    def sample(self, n: int, rng: Seed = None) -> Array:
        """Return n of the points, drawn independently by their weights."""
        count, weights = check_integer(n, "n", minimum=0), self._get_probabilities("sample")
        check_memory(
            count * 8 * (2 + self._table.feature_count), f"{count:,} rows", "ask for fewer"
        )
        drawn: Array = self.points[check_rng(rng).choice(len(weights), count, p=weights)]
        return drawn

    def _get_probabilities(self, purpose: str) -> Floats:
        if self._weights.min() < -_WEIGHT_TOLERANCE:
            raise ValueError(
                f"{purpose} needs a distribution, but some weights are negative; make one with "
                "Embedding(embedding.herd(1000))"
            )
        return np.maximum(self._weights, 0)

    def _get_numbers(self, statistic: str) -> Rows:
        try:
            return to_finite_floats(self._table)
        except InputError as error:
            if error.code is ErrorCode.NON_NUMERIC_CELL:
                error.remedy = f"only numbers have a {statistic}, so use probability or expect"
            raise

    def distance(self, other: Embedding, kernel_fn: KernelFunction | None = None) -> float:
        """Return the distance to another embedding, which is their biased MMD.

        Parameters
        ----------
        other : Embedding
        kernel_fn : kernel or callable, optional
            By default the embeddings' common kernel, with a missing bandwidth taken from the other
            kernel or else from both sets of points. The results of two fitted models with their
            default kernels are compared under `Tabular`, resolved on both sets of points.
        """
        check_embedding(other, "other")
        kernel_fn = kernel_fn or _find_common_kernel(self, other)
        sides = [
            (self._table, self._weights),
            (other._table._replace(name="other"), other._weights),
        ]
        # A fixed order makes the rounding, and so the result, symmetric.
        sides.sort(
            key=lambda side: (side[1].tobytes(), [c.values.tobytes() for c in side[0].to_columns()])
        )
        inputs = prepare_inputs(kernel_fn, [table for table, _ in sides])
        x, y = zip(inputs.features, (weights for _, weights in sides), strict=True)
        specs = inputs.make_specs(centered=True)
        xx, yy, xy = (
            a_weights @ core.compute_weighted_sums(specs, a, b, b_weights[:, None], False)[:, 0]
            for (a, a_weights), (b, b_weights) in ((x, x), (y, y), (x, y))
        )
        # Each embedding acts as a sample of one row, whose trace is its squared norm.
        sums = np.array([[1, 0, xx], [1, 0, yy]])
        squared = core.compute_mmd_from_sums(sums[:1], sums[1:], np.array([[xy]]), True)
        return float(np.sqrt(squared.item()))

    def herd(self, n: int, candidates: ArrayLike | None = None) -> Array:
        """Return n unweighted rows whose embedding is close to this one, by kernel herding.

        A fitted model's result with a default kernel is herded at the scale of its own points.

        Parameters
        ----------
        n : int
        candidates : array_like, optional
            The rows to choose from, repeats allowed. By default the embedding's own points.
        """
        count = check_integer(n, "n")
        choices = self._table if candidates is None else read_table(candidates, "candidates")
        check_memory(
            count * (8 + 8 * choices.feature_count), f"herding {count:,} rows", "ask for fewer"
        )
        kernel = make_default_kernel(self._table) if self._is_default_kernel else self.kernel
        inputs = prepare_inputs(kernel, [self._table], [choices])
        specs = inputs.make_specs(centered=True)
        indices = core.herd(specs, inputs.features[1], self._evaluate(specs, inputs), count)
        choices = align_columns([self._table, choices])[1]
        return _restore_shape(choices, choices.take(indices).to_array())


def evaluate_function(f: Callable[[Array], ArrayLike], points: Table) -> Floats:
    """Return f(points) as finite numbers, with one entry per point in the first axis."""
    n = points.row_count
    values = to_array(f(_make_read_only(_restore_shape(points, points.to_array()))), "f(points)")
    if values.shape[:1] != (n,):
        raise ValueError(
            f"f returned shape {values.shape} for {n:,} points; it gets many points at once, and "
            "must return one value per point"
        )
    table = Table.from_array(values.reshape(n, -1), "f(points)", is_1d=values.ndim == 1)
    return np.asarray(to_finite_floats(table, np.inf), np.float64).reshape(values.shape)


def check_embedding(value: object, name: str) -> None:
    if not isinstance(value, Embedding):
        raise TypeError(
            f"{name} must be an Embedding, but is a {type(value).__name__}; "
            "wrap a sample as meanmap.Embedding(points)"
        )


def _restore_shape(table: Table, values: Array) -> Array:
    return values[:, 0] if table.is_1d else values


def _make_read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def make_default_kernel(table: Table) -> Tabular:
    """Return Tabular on all columns, with none excluded as an identifier."""
    return Tabular(columns=table.column_labels)


def _find_common_kernel(first: Embedding, second: Embedding) -> KernelFunction | None:
    if first._kernel_fn is None or second._kernel_fn is None:
        return second._kernel_fn if first._kernel_fn is None else first._kernel_fn
    count = first._table.feature_count
    a, b = (check_kernel(side._kernel_fn, count, "kernel_fn") for side in (first, second))
    if a == b or (not b.resolved and a._clear_bandwidth() == b):
        return first._kernel_fn
    if not a.resolved and b._clear_bandwidth() == a:
        return second._kernel_fn
    given = [side._kernel_fn for side in (first, second) if not side._is_default_kernel]
    if len(given) == 2:
        raise ValueError(
            f"the embeddings have different kernels, {given[0]!r} and {given[1]!r}; "
            "pass the one to use as kernel_fn"
        )
    named = first._table if first._table.column_names else second._table
    return given[0] if given else make_default_kernel(named)
