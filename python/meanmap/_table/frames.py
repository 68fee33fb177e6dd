"""Conversion between tables and pandas, Polars and Arrow frames, column by column."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from meanmap._table.columns import (
    MAX_EXACT_INTEGER,
    Column,
    check_vector_lengths,
    infer_column_type,
    make_category_column,
    make_column,
    make_object_array,
    make_vector_column,
)
from meanmap._table.table import Table, raise_column_error
from meanmap._types import Array

_ORDERED_OPERATIONS = {
    "DF",
    "ESTIMATED",
    "FILTER",
    "FROM",
    "PROJECT",
    "SELECT",
    "SLICE",
    "WITH_COLUMNS",
}
_UNORDERED_EXPRESSION = re.compile(r"\.(mode|sample|shuffle|unique|value_counts)\w*\(")
_PANDAS_INDEX_NAME = re.compile(r"__index_level_\d+__")


def read_frame(value: Any, name: str) -> Table | None:
    """Return a frame or a series as a table, and None for any other value."""
    if (pandas := nw.dependencies.get_pandas()) and isinstance(
        value, pandas.api.extensions.ExtensionArray
    ):
        value = pandas.Series(value, copy=False)
    if arrow := nw.dependencies.get_pyarrow():
        if isinstance(value, arrow.Array):
            value = arrow.chunked_array([value])
        if isinstance(value, arrow.Table | arrow.RecordBatch):
            names, index_names = value.column_names, find_index_columns(value.schema)
            value = convert_pandas_periods(value)
            indices = [k for k, label in enumerate(names) if label not in index_names]
            return read_series([value[k] for k in indices], name, [names[k] for k in indices])
    if nw.dependencies.is_pandas_like_dataframe(value):
        dtype, *other_dtypes = set(value.dtypes) or [None]
        if not other_dtypes and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return Table.from_array(value.to_numpy(), name, tuple(value.columns))  # no copy
        # Column names may repeat, which narwhals does not allow in a frame.
        return read_series([series for _, series in value.items()], name, value.columns)
    is_dask = hasattr(value, "to_dask_array")
    frame = value if is_dask else nw.from_native(value, pass_through=True, allow_series=True)
    if is_dask or isinstance(frame, nw.LazyFrame):
        table = read_frame(value.compute() if is_dask else frame.collect().to_native(), name)
        return table and table._replace(has_unstable_order=not _has_stable_order(value))
    if isinstance(frame, nw.DataFrame):
        names = [label for label in frame.columns if not _PANDAS_INDEX_NAME.fullmatch(label)]
        return read_series([frame[label] for label in names], name, names)
    if isinstance(frame, nw.Series):
        table = read_series([frame], name, [frame.name])
        return table._replace(column_names=None, is_1d=table.blocks[0].kind != "vector")
    return None


def _has_stable_order(lazy_frame: Any) -> bool:
    """Return whether a Polars query only reads, filters and selects, which keeps the row order."""
    if not nw.dependencies.is_polars_lazyframe(lazy_frame):
        return False
    plan = lazy_frame.explain(optimized=False)
    operations = set(re.findall(r"(?m)^\s*([A-Z_]+)\b", plan))
    return operations <= _ORDERED_OPERATIONS and not _UNORDERED_EXPRESSION.search(plan)


def make_frame_converter(
    templates: Iterable[Any], names: Sequence[Hashable]
) -> Callable[[Table], Any]:
    """Return a converter from tables to the first template's frame type, or to record arrays."""
    frames = (nw.from_native(template, pass_through=True) for template in templates)
    frame = next((f for f in frames if isinstance(f, nw.DataFrame | nw.LazyFrame)), None)
    if frame is None:
        return partial(_to_records, list(map(str, names)))
    backend = frame.implementation
    labels: Any = names if backend.is_pandas_like() else list(map(str, names))

    def to_frame(table: Table) -> Any:
        arrays = (column.decode() for column in table.to_scalar_columns())
        columns = (x.tolist() if x.dtype == object else x for x in arrays)
        return nw.from_dict(dict(zip(labels, columns, strict=True)), backend=backend).to_native()

    return to_frame


def _to_records(names: Sequence[str], table: Table) -> Array:
    arrays = [column.decode() for column in table.to_scalar_columns()]
    dtype = [(name, values.dtype) for name, values in zip(names, arrays, strict=True)]
    return np.asarray(np.rec.fromarrays(arrays, dtype))


def find_index_columns(schema: Any) -> set[str]:
    """Return the columns of an Arrow schema in which pandas stored its index."""
    declared = (schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in schema.names if name in declared or _PANDAS_INDEX_NAME.fullmatch(name)}


def convert_pandas_periods(table: Any) -> Any:
    """Return an Arrow table with pandas' periods, which it stores as ordinals, as timestamps."""
    columns = (table.schema.pandas_metadata or {}).get("columns", ())
    periods = {
        x["field_name"]: x["numpy_type"] for x in columns if x["numpy_type"].startswith("period")
    }
    for k, name in enumerate(table.column_names):
        if name in periods:
            import pandas as pd

            arrow, cells = nw.dependencies.get_pyarrow(), table[k]
            ordinals = cells.cast("int64").fill_null(pd.NaT.value).to_numpy()
            times = pd.PeriodIndex.from_ordinals(ordinals, freq=periods[name][7:-1]).to_timestamp()
            table = table.set_column(k, name, arrow.array(times)).replace_schema_metadata()
    return table


def read_series(series: Sequence[Any], name: str, labels: Sequence[Hashable]) -> Table:
    """Return a table with one column per pandas, Polars or Arrow series."""
    if not series:
        raise ValueError(f"{name} has no columns; pass observations in rows, with at least one")
    columns = []
    for label, cells in zip(labels, series, strict=True):
        try:
            columns.append(_read_column(cells))
        except ValueError as error:
            raise_column_error(name, label, error)
    return Table(tuple(columns), name, tuple(labels))


def _read_column(cells: Any) -> Column:
    cells = nw.to_native(cells, pass_through=True)
    if (pandas := nw.dependencies.get_pandas()) and isinstance(cells, pandas.Series):
        if isinstance(cells.dtype, np.dtype):  # narwhals would guess the type of objects
            return make_column(cells.to_numpy())
        if isinstance(cells.dtype, pandas.PeriodDtype):
            return make_column(cells.dt.to_timestamp().to_numpy())
        if isinstance(cells.dtype, pandas.ArrowDtype):
            cells = nw.dependencies.get_pyarrow().array(cells)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(cells, arrow.Array):
        cells = arrow.chunked_array([cells])
    series = nw.from_native(cells, series_only=True)
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _read_categories(series)
    if dtype in (nw.List, nw.Array):
        return _read_vectors(series)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _read_numbers(series)
    if dtype == nw.Time:  # as the duration since midnight
        native = series.to_native()
        is_polars = series.implementation.is_polars()
        ticks = native.to_physical() if is_polars else native.cast("time64[ns]").cast("int64")
        series = nw.from_native(ticks, series_only=True).cast(nw.Duration("ns"))
    if dtype.is_temporal():
        return make_column(series.to_numpy())
    return make_column(make_object_array(series.to_list()))


def _read_numbers(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    has_no_numpy_dtype = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
    if has_no_numpy_dtype or (series.null_count() and not dtype.is_float()):
        present = series.drop_nulls()
        if len(present) and max(-int(present.min()), int(present.max())) > MAX_EXACT_INTEGER:
            return make_column(make_object_array(series.to_list()))
        # A direct cast of a decimal is not correctly rounded, so 19.99 would not equal the float.
        series = (series.cast(nw.String) if dtype.is_decimal() else series).cast(nw.Float64)
    return make_column(_to_numpy(series))


def _to_numpy(series: nw.Series[Any]) -> Array:
    """Return a numeric series as an array, with NaN for nulls."""
    native = series.to_native()
    if series.implementation.is_pyarrow() and series.dtype != nw.Boolean and not native.null_count:
        # Arrow's own conversion imports pandas, which is slow.
        return np.from_dlpack(
            native.chunk(0) if native.num_chunks == 1 else native.combine_chunks()
        )
    return series.to_numpy()


def _read_categories(series: nw.Series[Any]) -> Column:
    """Factorize with the series' own library, which creates no Python string per row."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        encoded = native.combine_chunks().dictionary_encode()
        codes = encoded.indices.cast("int64")
        codes = np.from_dlpack(codes.fill_null(-1) if codes.null_count else codes)
        return make_category_column(codes, encoded.dictionary.to_pylist())
    if series.implementation.is_polars():
        text = native.cast(str)
        labels = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(nw.get_native_namespace(series).Enum(labels)).to_physical()
        return make_category_column(codes.cast(int).fill_null(-1).to_numpy(), labels.to_list())
    codes, labels = native.factorize()
    return make_category_column(np.asarray(codes), labels.tolist())


def _read_vectors(series: nw.Series[Any]) -> Column:
    is_present = ~series.is_null().to_numpy() if series.null_count() else np.ones(len(series), bool)
    if not is_present.any():
        return infer_column_type(make_category_column(np.full(len(series), -1), []))
    lists = series.drop_nulls()
    if lists.implementation.is_polars():
        native = lists.to_native()
        entries = native.explode()
        lengths = (native.list if lists.dtype == nw.List else native.arr).len()
    else:
        native = lists.to_arrow()
        entries = native.flatten()
        lengths = nw.dependencies.get_pyarrow().compute.list_value_length(native)
    check_vector_lengths(_read_column(lengths).values)
    values = _read_column(entries).decode()
    return make_vector_column(values.reshape(len(lists), -1, *values.shape[1:]), is_present)
