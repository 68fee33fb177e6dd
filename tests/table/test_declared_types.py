"""Types that a frame declares are read without loss, and lazy frames are evaluated once."""

import datetime
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import meanmap as mm
from meanmap._table import read_table
from support.synthetic_data import sample_sales


def read_values(series):
    return read_table(series, "X").to_columns()[0].decode()


def test_decimals_equal_the_floats_that_they_print_as():
    prices = [Decimal(cents) / 100 for cents in range(3000)]
    cells = pa.array(prices, pa.decimal128(10, 2))
    for series in (cells, pl.Series(cells), cells.to_pandas(types_mapper=pd.ArrowDtype), prices):
        assert_array_equal(read_values(series), np.arange(3000) / 100)


@pytest.mark.parametrize(
    "labels",
    [
        [Decimal(2**60), Decimal(2**60 + 1)],
        pa.array([Decimal(2**60), Decimal(2**60 + 1)], pa.decimal128(20, 0)),
        pd.array([2**60, 2**60 + 1, None]),
        pl.Series([2**60, 2**60 + 1], dtype=pl.Int128),
    ],
)
def test_large_integers_stay_distinct(labels):
    assert read_values(labels)[:2].tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pl.Series([1, None]).cast(pl.Duration("ns")), np.array([1, None], "m8[ns]")),
        (pa.array([1, None], pa.duration("ns")), np.array([1, None], "m8[ns]")),
        (pl.Series([datetime.time(0, 1), None]), np.array([60, None], "m8[s]")),
        (pa.array([60, None], pa.time32("s")), np.array([60, None], "m8[s]")),
        (pa.array([1, None], pa.date32()), np.array([1, None], "M8[D]")),
        (pd.Series(["1970-02", None], dtype="period[M]"), np.array([31, None], "M8[D]")),
        (pl.Series([3, None], dtype=pl.Int128), [3, np.nan]),
        (pd.Series([None, None], dtype="Int64"), [np.nan, np.nan]),
    ],
)
def test_values_and_nulls_are_read_by_type(series, expected):
    assert_array_equal(read_values(series), expected)


def test_columns_with_only_nulls_are_missing_values_in_prediction(rng):
    X = pd.DataFrame({"count": pd.array(rng.integers(9, size=99)), "v": list(rng.random((99, 3)))})
    model = mm.ConditionalEmbedding().fit(X, X["count"])
    row = pd.DataFrame({"count": pd.array([None], "Int64"), "v": [None]})
    assert 0 < model.predict(row)[0] < 8


def test_dask_partition_with_only_null_vectors_has_missing_values(rng):
    X = pd.DataFrame({"a": rng.random(90), "v": [None] * 30 + list(rng.random((60, 3)))})
    with dd.dask.config.set({"dataframe.convert-string": False}):
        result = mm.distributed.mmd_test(dd.from_pandas(X, 3), X[30:], rng=0)
    assert result.changes == mm.mmd_test(X, X[30:], rng=0).changes
    assert result.changes[0].summary.endswith("missing 33% → 0%")


def test_vectors_that_dask_converted_to_text_raise(rng):
    X = dd.from_pandas(pd.DataFrame({"a": rng.random(90), "v": list(rng.random((90, 3)))}), 3)
    with pytest.raises(ValueError, match=r"numbers stored as text, such as '\[0\..* column 'v'"):
        mm.distributed.mmd_test(X, X)


def test_dask_collections_are_computed_in_local_calls(rng):
    X, Y = sample_sales(rng, 100), sample_sales(rng, 100)
    assert mm.mmd_test(dd.from_pandas(X, 3), Y, rng=0).changes == mm.mmd_test(X, Y, rng=0).changes
    with pytest.raises(ValueError, match="X has a masked value at row 2"):
        mm.mmd_test(da.ma.masked_equal(da.arange(9, chunks=4), 2), range(9))


@pytest.mark.parametrize(
    "call",
    [
        lambda lazy, eager: mm.hsic_test(lazy.select("a"), lazy.select("b")),
        lambda lazy, eager: mm.ConditionalEmbedding().fit(lazy.select("a"), eager["b"]),
        lambda lazy, eager: mm.mmd_test(lazy, eager, groups=[eager["a"], eager["a"]]),
    ],
)
def test_rows_of_an_unordered_lazy_frame_are_never_matched_by_index(call):
    lazy = pl.LazyFrame({"a": range(50), "b": range(50)}).group_by("a").sum()
    with pytest.raises(ValueError, match=r"X is a lazy frame .*\.collect\(\)"):
        call(lazy, lazy.collect())


def test_dask_groups_and_rows_come_from_one_evaluation(rng):
    users = np.arange(40).repeat(25)
    table = pd.DataFrame({"user": users, "a": rng.normal(rng.normal(size=40)[users], 0.1)})
    X, Y = (
        dd.from_pandas(half, 2).map_partitions(lambda part: part.sample(frac=1))
        for half in (table[:500], table[500:])
    )
    expected = mm.mmd_test(table[:500], table[500:], groups="user", rng=0).pvalue
    assert expected > 0.1
    assert mm.distributed.mmd_test(X, Y, groups="user", rng=0).pvalue == pytest.approx(
        expected, abs=0.1
    )


@pytest.mark.parametrize("run_test", [mm.mmd_test, mm.distributed.mmd_test])
def test_error_in_a_subsample_names_the_row_of_the_sample(run_test, rng):
    X = pd.DataFrame(rng.normal(size=(20_000, 2)))
    Y = X.astype(object)
    Y.loc[15_000:, 1] = "free"
    with pytest.raises(ValueError, match="Y has the text 'free' at row 15000, column 1"):
        run_test(X, Y)
