"""Kernels, as small immutable values."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from meanmap._native import core
from meanmap._native.records import DistanceSpec, KernelSpec, PolynomialSpec
from meanmap._native.system import check_memory
from meanmap._preprocessing.preprocessor import TablePreprocessor
from meanmap._serialization import Serializable
from meanmap._table import Table, read_table, read_tables
from meanmap._table.alignment import find_column_order
from meanmap._types import ColumnNames, Floats, Rows
from meanmap._validation import check_integer, check_positive
lazy from meanmap._kernels.inputs import prepare_inputs  # which imports this module

#: The reciprocal of a bandwidth must be a normal float64.
_SIGMA_RANGE = (1e-305, 1e305)


class Kernel(Serializable, ABC):
    """The base class of the built-in kernels."""

    #: Traits. The kernel is a decreasing function of ‖(x − y) / σ‖.
    has_bandwidth: ClassVar[bool] = False
    #: It tests rows of any type for equality.
    compares_labels: ClassVar[bool] = False
    #: It is the dot product, so its statistics take time linear in the rows.
    is_linear: ClassVar[bool] = False
    #: It is a Gaussian, whose sums have a linear-time expansion in few dimensions.
    is_gaussian: ClassVar[bool] = False

    _preprocessor: TablePreprocessor | None = None

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """Return the Gram matrix k(xᵢ, yⱼ), in float64.

        Parameters
        ----------
        X : array_like, shape (m, d) or (m,)
        Y : array_like, shape (n, d) or (n,), optional
            By default X, and the result is then symmetric bit for bit.

        Examples
        --------
        >>> meanmap.RBF(1.0)([0, 1]).round(3)
        array([[1.   , 0.607],
               [0.607, 1.   ]])
        """
        if not self.resolved:
            raise ValueError(
                f"{self!r} is unresolved: k(X) and k(X, x) would get different bandwidths; "
                "fix it on some data with k = k.resolve(X)"
            )
        tables = [read_table(X, "X")] if Y is None else [read_table(X, "X"), read_table(Y, "Y")]
        inputs = prepare_inputs(self, tables)
        x, y = inputs.features[0], inputs.features[-1]
        check_memory(
            8 * len(x) * len(y),
            f"a {len(x):,} x {len(y):,} Gram matrix",
            "maximum_mean_discrepancy, mmd_test and ConditionalEmbedding work without one",
        )
        return core.compute_gram(inputs.make_specs(), x, None if Y is None else y)

    @property
    def resolved(self) -> bool:
        """Whether the kernel has no bandwidth left to take from data."""
        return True

    def resolve(self, *samples: ArrayLike) -> Self:
        """Return this kernel with a missing ``sigma`` fixed by the median rule.

        The median rule is the median of the non-zero distances among the pooled rows, or 1 if all
        rows are equal. Above 2,048 rows it uses 2,048 of them, chosen so that the order of rows
        and of samples never matters.

        Examples
        --------
        >>> meanmap.RBF().resolve([0, 1], [3])
        RBF(sigma=2.0)
        """
        if not samples:
            raise ValueError("resolve needs at least one sample to take the bandwidth from")
        if self.resolved:
            return self
        tables = read_tables({f"samples[{k}]": sample for k, sample in enumerate(samples)})
        return cast(Self, prepare_inputs(self, tables).kernel)

    def _check_order_invariance(self, tables: Sequence[Table], aligned: Sequence[Table]) -> None:
        """Raise ValueError if the kernel depends on the column order, in which `tables` differ."""
        return

    def _fit(self, features: Sequence[Rows]) -> Self:
        """Return this kernel with any missing bandwidth taken from the features."""
        return self

    def _clear_bandwidth(self) -> Self:
        return self

    @abstractmethod
    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec: ...


@dataclass(frozen=True, eq=False, repr=False)
class DistanceKernel(Kernel):
    """A decreasing function of the distance between rows, each column divided by its sigma."""

    sigma: Any = None
    #: The columns that a sigma given by name belongs to.
    columns: ColumnNames = field(default=None, kw_only=True)

    has_bandwidth = True
    _uses_l1_distance: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.sigma is not None:
            self._check_sigma()
        self._check_columns()

    def _check_columns(self) -> None:
        if self.columns is None:
            return
        object.__setattr__(self, "columns", tuple(self.columns))
        if not isinstance(self.sigma, tuple) or len(self.sigma) != len(self.columns):
            raise ValueError(
                "columns names the values of sigma, so it needs one sigma for each; to choose "
                "columns, select them in the data"
            )

    def _check_sigma(self) -> None:
        sigma = self.sigma
        if hasattr(sigma, "keys"):
            by_name = dict(sigma)
            object.__setattr__(self, "columns", tuple(by_name))
            sigma = list(by_name.values())
        if np.ndim(sigma) == 0:
            values = [sigma := check_positive(sigma, "sigma")]
        else:
            if np.ndim(sigma) > 1 or len(sigma) == 0:
                raise ValueError(
                    f"sigma has shape {np.shape(sigma)}; pass a number, or one per column"
                )
            values = [check_positive(value, "every sigma") for value in np.asarray(sigma).tolist()]
            sigma = tuple(values)
        if min(values) < _SIGMA_RANGE[0] or max(values) > _SIGMA_RANGE[1]:
            raise ValueError(
                f"sigma must lie in {list(_SIGMA_RANGE)}, but is {sigma}; rescale the data"
            )
        object.__setattr__(self, "sigma", sigma)

    def _get_parameters(self) -> dict[str, Any]:
        parameters = {
            entry.name: getattr(self, entry.name) for entry in fields(self) if not entry.kw_only
        }
        if self.columns is not None:
            parameters["sigma"] = dict(zip(self.columns, self.sigma, strict=True))
        return parameters

    def __repr__(self) -> str:
        parameters = ", ".join(
            f"{name}={value!r}" for name, value in self._get_parameters().items()
        )
        return f"{type(self).__name__}({parameters})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._get_parameters() == self._get_parameters()

    def __hash__(self) -> int:
        return hash((self._profile, frozenset(self.sigma) if self.columns else self.sigma))

    @property
    def resolved(self) -> bool:
        return self.sigma is not None

    @property
    @abstractmethod
    def _profile(self) -> str:
        """The name of the radial profile in cpp/kernels/native_evaluator.cpp."""

    def _check_order_invariance(self, tables: Sequence[Table], aligned: Sequence[Table]) -> None:
        if isinstance(self.sigma, tuple) and self.columns is None and len(set(self.sigma)) > 1:
            raise ValueError(
                "sigma has one value per column, but the frames have their columns in different "
                "orders; give sigma as a dict by column name, or put the columns in one order"
            )

    def _fit(self, features: Sequence[Rows]) -> Self:
        if self.resolved:
            return self
        return replace(self, sigma=core.compute_median_distance(features, self._uses_l1_distance))

    def _clear_bandwidth(self) -> Self:
        return replace(self, sigma=None, columns=None)

    def _find_sigmas(self, feature_names: Sequence[Hashable]) -> list[float]:
        """Return one sigma per feature. A sigma for a vector column applies to all its entries."""
        known = set(self.columns or ())
        keys = [
            name[0] if name not in known and isinstance(name, tuple) and name[0] in known else name
            for name in feature_names
        ]
        distinct_keys = list(dict.fromkeys(keys))
        order = find_column_order(self.columns or (), "sigma", distinct_keys, "the data")
        sigmas = {key: self.sigma[k] for key, k in zip(distinct_keys, order, strict=True)}
        return [sigmas[key] for key in keys]

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        sigma = self.sigma
        if isinstance(sigma, tuple):
            # The default index of a Series is positional, unless the columns have the same labels.
            is_positional = self.columns is None or (
                self.columns == tuple(range(feature_count))
                and set(feature_names or ()) != set(self.columns)
            )
            if feature_names not in (None, self.columns) and not is_positional:
                sigma = self._find_sigmas(feature_names or ())
            if len(sigma) != feature_count:
                raise ValueError(
                    f"sigma has {len(sigma)} values but the data have {feature_count} columns; "
                    "pass one number, or one per column"
                )
            return DistanceSpec(self._profile, np.divide(1.0, sigma))
        weights = np.empty(feature_count)
        weights.fill(1 / sigma)  # faster than np.full, which matters to small calls
        return DistanceSpec(self._profile, weights)


@dataclass(frozen=True, eq=False, repr=False)
class RBF(DistanceKernel):
    """The Gaussian kernel, exp(−r² / 2σ²), where r is the Euclidean distance.

    Parameters
    ----------
    sigma : float, sequence or mapping, optional
        The bandwidth: one positive number, or one per column, by position or by column name. By
        default each call takes it from its samples by the median rule; see `Kernel.resolve`.
    columns : tuple, optional
        The names that a sequence of sigmas belongs to. A mapping sets them by itself.
    """

    is_gaussian = True
    _profile = "rbf"


@dataclass(frozen=True, eq=False, repr=False)
class Laplacian(DistanceKernel):
    """The Laplacian kernel, exp(−‖x − y‖₁ / σ).

    Parameters
    ----------
    sigma : float, sequence or mapping, optional
        As for `RBF`. The median rule uses L1 distances.
    """

    _profile = "laplacian"
    _uses_l1_distance = True


@dataclass(frozen=True, eq=False, repr=False)
class Matern(DistanceKernel):
    """The Matérn kernel. With s = √(2ν) r / σ, it is e⁻ˢ, (1 + s) e⁻ˢ or (1 + s + s²/3) e⁻ˢ.

    Parameters
    ----------
    sigma : float, sequence or mapping, optional
        As for `RBF`. It is scikit-learn's ``length_scale``.
    nu : {0.5, 1.5, 2.5}
        The smoothness. 0.5 gives the Abel kernel.
    """

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nu", check_positive(self.nu, "nu"))
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, but is {self.nu}")

    @property
    def _profile(self) -> str:
        return f"matern{self.nu}"


@dataclass(frozen=True, eq=False, repr=False)
class InverseMultiquadric(DistanceKernel):
    """The heavy-tailed kernel (1 + r² / σ²)^(−1/2).

    Parameters
    ----------
    sigma : float, sequence or mapping, optional
        As for `RBF`.
    """

    _profile = "inverse_multiquadric"


@dataclass(frozen=True)
class Polynomial(Kernel):
    """The polynomial kernel, (γ x·y + c)^degree.

    Parameters
    ----------
    degree : int
        At least 1.
    gamma : float, optional
        Positive. By default one over the number of columns.
    coef0 : float
        c, which may not be negative, since the kernel would not be positive definite.
    """

    degree: int = 3
    gamma: float | None = None
    coef0: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_integer(self.degree, "degree"))
        object.__setattr__(self, "coef0", check_positive(self.coef0, "coef0", allow_zero=True))
        if self.gamma is not None:
            object.__setattr__(self, "gamma", check_positive(self.gamma, "gamma"))

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        return PolynomialSpec(
            np.zeros(feature_count), self.degree, self.gamma or 1 / feature_count, self.coef0
        )


@dataclass(frozen=True)
class Linear(Kernel):
    """The dot product, x·y. Under it, MMD compares means and HSIC measures covariance."""

    is_linear = True

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        return PolynomialSpec(np.zeros(feature_count), degree=1, gamma=1.0, offset=0.0)


@dataclass(frozen=True)
class Delta(Kernel):
    """1 if two rows are equal, else 0. It takes text labels and full 64-bit integers too.

    Examples
    --------
    >>> meanmap.Delta()(["sun", "rain"], ["rain"])
    array([[0.],
           [1.]])
    """

    compares_labels = True

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        return DistanceSpec("delta", np.ones(feature_count))
