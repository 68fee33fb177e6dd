"""The kernel for tables of mixed column types."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from meanmap._native.records import DistanceSpec, KernelSpec
from meanmap._preprocessing.preprocessor import TablePreprocessor
from meanmap._serialization import State, deserialize_preprocessor, serialize_preprocessor
from meanmap._types import ColumnNames, Floats
from meanmap._validation import check_column_names, check_positive
from meanmap.kernels import DistanceKernel, Kernel


@dataclass(frozen=True, eq=False, repr=False)
class Tabular(DistanceKernel):
    """`RBF` on an encoding of numbers in any units, categories, vectors and missing values.

    A number is divided by its robust scale, the median of the nonzero pairwise differences in its
    column. A missing value is replaced by the column's median, and sets a missing indicator. A
    categorical column is one-hot encoded in its 30 most frequent categories, and the others share
    one more indicator. A vector column has one scale for all entries. Of an identifier or timestamp
    column, only the missing indicator is kept. `resolve` fits the encoding, on at most 8,192 rows.
    Among equally frequent categories, the order of the rows decides which get an indicator.

    Parameters
    ----------
    sigma : float, optional
        The bandwidth in encoded units. By default the median rule.
    columns : sequence, optional
        The columns to use, by name or, for arrays, by position. No listed column is excluded.

    Examples
    --------
    >>> shop = [[5.0, "card"], [7.0, "cash"], [None, "card"]]
    >>> meanmap.Tabular(1.0).resolve(shop)(shop).round(2)
    array([[1.  , 0.22, 0.37],
           [0.22, 1.  , 0.22],
           [0.37, 0.22, 1.  ]])
    """

    _preprocessor: TablePreprocessor | None = field(default=None, kw_only=True)

    is_gaussian = True
    _profile = "rbf"
    _migration_key = "tabular"

    def __post_init__(self) -> None:
        if self.sigma is not None:
            object.__setattr__(self, "sigma", check_positive(self.sigma, "sigma"))
        object.__setattr__(self, "columns", check_column_names(self.columns))
        super().__post_init__()

    def _check_columns(self) -> None:
        """Here `columns` selects columns, and is unrelated to sigma."""

    @property
    def resolved(self) -> bool:
        return self.sigma is not None and self._preprocessor is not None

    @property
    def left_out(self) -> dict[Hashable, str]:
        """The columns that a resolved kernel excludes, each with the reason."""
        return dict(self._preprocessor.ordinal_encoder.left_out) if self._preprocessor else {}

    def _get_parameters(self) -> dict[str, Any]:
        return {"sigma": self.sigma} | ({"columns": list(self.columns)} if self.columns else {})

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Tabular) and super().__eq__(other)):
            return False
        a, b = self._preprocessor, other._preprocessor
        if a is None or b is None:
            return a is b
        return a.ordinal_encoder.specs == b.ordinal_encoder.specs and all(
            map(np.array_equal, a.feature_encoder, b.feature_encoder, strict=True)
        )

    def __hash__(self) -> int:
        return hash((self.sigma, self.columns))

    def _get_state(self) -> State:
        preprocessor = self._preprocessor and serialize_preprocessor(self._preprocessor)
        return {"sigma": self.sigma, "columns": self.columns, "preprocessor": preprocessor}

    def _set_state(self, state: State) -> None:
        stored = state.pop("preprocessor")
        super()._set_state(state | {"_preprocessor": stored and deserialize_preprocessor(stored)})

    def _clear_bandwidth(self) -> Self:
        return replace(self, sigma=None, _preprocessor=None)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedTabular(Tabular):
    """The Matérn 3/2 kernel on the encoding of `Tabular`, with one learned bandwidth per column.

    It is the `kernel_x_` of a conditional embedding. `sigma` multiplies all bandwidths.
    """

    _inverse_bandwidths: tuple[float, ...] = field(kw_only=True)
    #: The ridge that was learned with them, from which a fit starts its search.
    _initial_ridge: float = field(kw_only=True)

    is_gaussian = False
    _profile = "matern1.5"

    @classmethod
    def from_state(
        cls, template: Kernel, preprocessor: TablePreprocessor | None, state: State
    ) -> Self:
        return cls(
            1.0,
            columns=getattr(template, "columns", None),
            _preprocessor=preprocessor,
            _inverse_bandwidths=tuple(state["weights"].tolist()),
            _initial_ridge=state["ridge"],
        )

    def __eq__(self, other: object) -> bool:
        weights = getattr(other, "_inverse_bandwidths", None)
        return super().__eq__(other) and weights == self._inverse_bandwidths

    __hash__ = Tabular.__hash__

    def _get_weights(self, feature_count: int) -> Floats:
        """Missing indicators that were added since the fit get the median bandwidth."""
        weights = np.full(feature_count, np.median(self._inverse_bandwidths))
        weights[: len(self._inverse_bandwidths)] = self._inverse_bandwidths
        return weights / float(self.sigma)

    def _export(self, feature_count: int) -> State:
        return {"weights": self._get_weights(feature_count), "ridge": self._initial_ridge}

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        return DistanceSpec(self._profile, self._get_weights(feature_count))

    def _get_state(self) -> State:
        learned = {
            "_inverse_bandwidths": self._inverse_bandwidths,
            "_initial_ridge": self._initial_ridge,
        }
        return super()._get_state() | learned
