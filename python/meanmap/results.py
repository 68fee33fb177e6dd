"""The results of the hypothesis tests."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from meanmap._serialization import Serializable, State
from meanmap._types import Floats, KernelFunction
from meanmap.kernels import DistanceKernel


@dataclass(frozen=True)
class Change(Serializable):
    """How one column differs between the two samples of a test.

    Attributes
    ----------
    name : hashable
        The column's name or, for arrays, its position.
    pvalue : float
        Already adjusted for the number of columns, by step-down max-T.
    distance : float
        From 0 to 1: the Kolmogorov–Smirnov distance for numbers, and the total variation distance
        for categories, with rare ones pooled. Missing counts as a value. With many categories it
        may be the excess fraction of new ones. For a vector it is that of the most changed entry.
    summary : str
        Such as ``missing 2% → 51%``.
    """

    name: Hashable
    pvalue: float
    distance: float
    summary: str


def is_notable(change: Change, alpha: float = 0.05) -> bool:
    """Return whether a change is significant, or the two samples' values barely overlap.

    Rank statistics saturate for disjoint values, so in a series they may not reach `alpha`.
    """
    return change.pvalue <= alpha or change.distance > 0.9


def has_drifted(result: MMDTestResult, alpha: float, min_distance: float | None) -> bool:
    """Return whether a result is significant, and large in its rows or in a significant column."""
    distances = [
        result.distance or 0,
        *(c.distance for c in result.changes if is_notable(c, alpha)),
    ]
    pvalue = getattr(result, "adjusted_pvalue", result.pvalue)
    return pvalue <= alpha and max(distances) >= (min_distance or 0)


class ColumnSummary(NamedTuple):
    """The distribution of one column in both samples, for plotting."""

    name: Hashable
    #: None for a numeric column.
    categories: tuple[str, ...] | None
    #: One row per sample: the fraction in each category, or the percentiles.
    values: Floats
    missing_fractions: Floats


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult(Serializable):
    """The fields that every test's result has."""

    statistic: float
    pvalue: float
    null_distribution: Floats
    resampled: str = field(default="rows", kw_only=True)
    n_units: int | None = field(default=None, kw_only=True)
    exact: bool = field(default=True, kw_only=True)
    left_out: dict[Hashable, str] = field(default_factory=dict, kw_only=True)

    _repr_fields: ClassVar[tuple[str, ...]]
    _migration_key = "result"

    def __post_init__(self) -> None:
        self.null_distribution.flags.writeable = False

    def _set_state(self, state: State) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def n_resamples(self) -> int:
        """The number of resamples."""
        return len(self.null_distribution)

    def __repr__(self) -> str:
        names = (*self._repr_fields, *["left_out"] * bool(self.left_out))
        fields = ", ".join(f"{name}={_format_field(getattr(self, name))}" for name in names)
        return f"{type(self).__name__}({fields})"


def _format_field(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_field, value[:3]))}{', ...' * (len(value) > 3)}]"
    if isinstance(value, DistanceKernel):
        nu = f", nu={value.nu}" if hasattr(value, "nu") else ""
        return f"{type(value).__name__}(sigma={_format_field(value.sigma)}{nu})"
    return getattr(value, "__name__", None) or repr(value)


@dataclass(frozen=True, eq=False, repr=False)
class MMDTestResult(PermutationResult):
    """The result of `mmd_test`.

    Attributes
    ----------
    statistic : float
        With one given kernel, the unbiased MMD², without the pairs in adjacent blocks of a series.
        If several statistics are combined, or not all pairs are used, it is the largest of them,
        in standard deviations of its resamples.
    pvalue : float
        (1 + c) / (1 + n_resamples), where c resamples were at least as large as the statistic.
    null_distribution : ndarray, shape (n_resamples,)
        The statistic of each resample.
    kernel : kernel or callable
        The kernel on full rows with the largest standardized MMD², resolved.
    mmd_squared : float
        The unbiased MMD² under that kernel: over all pairs if `exact`, else over a subset.
    resampled : {"rows", "blocks", "groups"}
        The units that were permuted. Random bins of rows count as rows.
    n_units : int
        The number of those rows, bins, blocks or groups.
    exact : bool
        Whether all pairs of rows were used.
    distance : float or None
        The MMD under `Tabular` resolved on the first sample alone, so that it can be compared
        between batches and runs. Only the default test gives it, and `changes`.
    changes : tuple of Change
        One for each column, the most changed first. A column in `left_out` has one only if it has
        missing values.
    left_out : dict
        The identifier and timestamp columns, each with the reason. Only their missing values
        were compared.
    """

    kernel: KernelFunction
    mmd_squared: float
    distance: float | None = field(default=None, kw_only=True)
    changes: tuple[Change, ...] = field(default=(), kw_only=True)
    column_summaries: tuple[ColumnSummary, ...] = field(default=(), kw_only=True)

    def _get_state(self) -> State:
        return super()._get_state() | {
            "column_summaries": [summary._asdict() for summary in self.column_summaries]
        }

    def _set_state(self, state: State) -> None:
        summaries = tuple(ColumnSummary(**fields) for fields in state.get("column_summaries", ()))
        super()._set_state(state | {"column_summaries": summaries})

    _repr_fields: ClassVar[tuple[str, ...]] = (
        "pvalue",
        "statistic",
        "mmd_squared",
        "resampled",
        "kernel",
    )


@dataclass(frozen=True, eq=False, repr=False)
class BatchTestResult(MMDTestResult):
    """The result for one batch of `mmd_test_batches`: an `MMDTestResult` with one more field.

    Attributes
    ----------
    adjusted_pvalue : float
        The p-value after the Benjamini–Hochberg adjustment over all batches of the call.
    """

    adjusted_pvalue: float

    _repr_fields = ("adjusted_pvalue", *MMDTestResult._repr_fields)


@dataclass(frozen=True, eq=False, repr=False)
class HSICTestResult(PermutationResult):
    """The result of `hsic_test`.

    Attributes
    ----------
    statistic : float
        The unbiased HSIC or, if not `exact`, a standardized value.
    pvalue, null_distribution, resampled, n_units, exact, left_out
        As in `MMDTestResult`.
    kernel_x, kernel_y : kernel or callable
        The kernels used, with their bandwidths resolved.
    """

    kernel_x: KernelFunction
    kernel_y: KernelFunction

    _repr_fields = ("pvalue", "statistic", "resampled", "kernel_x", "kernel_y")
