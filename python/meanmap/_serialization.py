"""The pickle format and its migrations. Each release opens the formats of all earlier ones.

Format 1 (0.1.0) is each object's `__dict__`, without a number. From format 2 (0.2.0) on, a state is
a dictionary of plain values and public objects. Format 3 (0.3.0) renames its private fields.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from meanmap._native.records import FeatureEncoder
from meanmap._preprocessing.column_spec import ColumnSpec
from meanmap._preprocessing.ordinal_encoder import OrdinalEncoder
from meanmap._preprocessing.preprocessor import TablePreprocessor
from meanmap._table import Table, read_table
from meanmap._table.columns import Column

FORMAT = 3

type State = dict[str, Any]


class Serializable:
    """Pickles as a dictionary of plain values with a format number."""

    #: The key of this class in `_MIGRATIONS`, if its state differs between formats.
    _migration_key: ClassVar[str | None] = None

    def _get_state(self) -> State:
        return dict(vars(self))

    def _set_state(self, state: State) -> None:
        vars(self).update(state)

    def __getstate__(self) -> State:
        return {"format": FORMAT, **self._get_state()}

    def __setstate__(self, stored: State) -> None:
        state = dict(stored)
        version = state.pop("format", 1)
        if version > FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was stored in format {version}, and this release "
                f"reads formats up to {FORMAT}; upgrade meanmap"
            )
        for source_version in range(version, FORMAT):
            if migrate := _MIGRATIONS.get((self._migration_key, source_version)):
                state = migrate(state)
        self._set_state(state)


def serialize_table(table: Table) -> State:
    blocks = [block._asdict() for block in table.blocks]
    return {"blocks": blocks, "column_names": table.column_names, "is_1d": table.is_1d}


def deserialize_table(state: State, name: str) -> Table:
    blocks = tuple(Column(**block) for block in state["blocks"])
    return Table(blocks, name, state["column_names"], state["is_1d"])


def serialize_preprocessor(preprocessor: TablePreprocessor) -> State:
    ordinal_encoder, feature_encoder = preprocessor
    specs = [spec._asdict() for spec in ordinal_encoder.specs]
    return {
        "ordinal_encoder": ordinal_encoder._asdict() | {"specs": specs},
        "feature_encoder": feature_encoder._asdict(),
    }


def deserialize_preprocessor(state: State) -> TablePreprocessor:
    specs = tuple(ColumnSpec(**spec) for spec in state["ordinal_encoder"]["specs"])
    return TablePreprocessor(
        OrdinalEncoder(**state["ordinal_encoder"] | {"specs": specs}),
        FeatureEncoder(**state["feature_encoder"]),
    )


class Format1Table(NamedTuple):
    """The class that format 1 pickled as `meanmap._input.Table`."""

    values: Any
    name: str
    columns: Any = None
    flat: bool = False
    first_row: int = 0


def _migrate_result_from_1(state: State) -> State:
    """Those tests permuted rows and used all pairs, as the other fields' defaults say."""
    return state | {"left_out": {}}


def _migrate_embedding_from_1(state: State) -> State:
    points = state["_table"]._asdict()
    return {"points": points, "weights": state["_weights"], "kernel": state["_kernel_fn"]}


def _migrate_conditional_from_1(state: State) -> State:
    """Such a model has no trend. Its coefficients are computed again from its factorization."""
    public = {name: value for name, value in state.items() if not name.startswith("_")}
    if "_fit" not in state:
        return public | {"trend": None}
    names = "factor", "pivots", "triangle", "inner", "ridge", "complete", "residual"
    factors = dict(zip(names, [*state["_fit"], state["residual_"]], strict=True))
    fit = {"x": state["_x"]._asdict(), "y": state["_y"]._asdict(), "factors": factors}
    return public | {"trend": None, "trend_": False, "fit": fit}


def _rename_keys(state: State, **new_names: str) -> State:
    return {new_names.get(key, key): value for key, value in state.items()}


def _migrate_table_from_2(state: State) -> State:
    if isinstance(values := state["values"], list):
        blocks = [_rename_keys(column, levels="categories") for column in values]
    else:
        blocks = serialize_table(read_table(values, "the stored table"))["blocks"]
    return {"blocks": blocks, "column_names": state["columns"], "is_1d": state["flat"]}


def _migrate_tabular_from_2(state: State) -> State:
    if (encoding := state.pop("encoding")) is None:
        return state | {"preprocessor": None}
    ordinal_encoder = _rename_keys(
        encoding["coding"],
        fields="specs",
        named="has_names",
        dims="input_width",
        source="fitted_name",
    )
    ordinal_encoder["specs"] = [
        _rename_keys(spec, levels="categories", shared="bucket_count")
        for spec in ordinal_encoder["specs"]
    ]
    feature_encoder = _rename_keys(
        encoding["encoder"],
        centres="centers",
        levels="category_counts",
        flagged="missing_indicator_columns",
    )
    return state | {
        "preprocessor": {"ordinal_encoder": ordinal_encoder, "feature_encoder": feature_encoder}
    }


def _migrate_result_from_2(state: State) -> State:
    if "sketches" in state:
        state["column_summaries"] = [
            _rename_keys(summary, levels="categories", blanks="missing_fractions")
            for summary in state.pop("sketches")
        ]
    return state


def _migrate_embedding_from_2(state: State) -> State:
    return state | {"points": _migrate_table_from_2(state["points"]), "is_default_kernel": False}


def _migrate_conditional_from_2(state: State) -> State:
    """Such a model is the exact ridge regression under its kernel, with its weights."""
    if fit := state.get("fit"):
        factor = _rename_keys(fit["factors"], complete="is_complete")
        rank, row_count = factor["factor"].shape
        numbers_are_labels = getattr(state["kernel_y_"], "compares_labels", False)
        state["fit"] = {
            "x": _migrate_table_from_2(fit["x"]),
            "y": _migrate_table_from_2(fit["y"]),
            "numbers_are_labels": numbers_are_labels,
            "flags": {
                "is_exact": True,
                "has_ridge_weights": True,
                "allows_missing": state["kernel_x"] is None,
            },
            "options": {
                "max_rank": rank,
                "is_exact": True,
                "regularization": factor["ridge"] / row_count,
                "has_linear_trend": state["trend_"],
                "numbers_are_labels": numbers_are_labels,
                "stored_factor": factor,
            },
        }
    return state


#: Maps (a class's `_migration_key`, a format) to the conversion into the next format.
_MIGRATIONS: dict[tuple[str | None, int], Callable[[State], State]] = {
    ("result", 1): _migrate_result_from_1,
    ("embedding", 1): _migrate_embedding_from_1,
    ("conditional", 1): _migrate_conditional_from_1,
    ("tabular", 2): _migrate_tabular_from_2,
    ("result", 2): _migrate_result_from_2,
    ("embedding", 2): _migrate_embedding_from_2,
    ("conditional", 2): _migrate_conditional_from_2,
}
