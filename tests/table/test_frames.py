"""pandas, Polars and Arrow give the same results and the same errors."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import meanmap as mm
from support.synthetic_data import sample_sales

pytestmark = pytest.mark.once
UNIT_RBF = mm.RBF(1.0)
LIBRARIES = {
    "pandas": pa.Table.to_pandas,
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_arrow,
    "lazy Polars": lambda table: pl.from_arrow(table).lazy(),
    "Arrow": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "Arrow record batch": lambda table: table.to_batches()[0],
}


@pytest.fixture(params=LIBRARIES.values(), ids=LIBRARIES.keys())
def make_frame(request):
    return lambda **columns: request.param(pa.table(columns))


def test_all_numeric_dtypes_convert(make_frame):
    frame = make_frame(
        a=[0.5, 1.5],
        b=pa.array([1, 2], pa.uint8()),
        c=[True, False],
        d=[Decimal("0.25"), Decimal("0.75")],
        e=pa.array([3, 4]).dictionary_encode(),
    )
    expected = np.array([[0.5, 1, 1, 0.25, 3], [1.5, 2, 0, 0.75, 4]])
    assert_array_equal(mm.Linear()(frame, np.eye(5)), expected)


@pytest.mark.parametrize(
    "column",
    [
        [1.0, None, 2.0],
        [1, None, 2],
        [2**60, None, 2],
        [True, None, False],
        ["a", None, "b"],
        pa.array(["a", None, "b"]).dictionary_encode(),
        [datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 2)],
        [datetime.datetime(2020, 1, 1), None, datetime.datetime(2020, 1, 2)],
        [[1.0], None, [2.0]],
        [[1.0], [None], [2.0]],
    ],
)
def test_null_raises_for_every_dtype(column, make_frame):
    with pytest.raises(ValueError, match=r"X has a missing value at row 1, column \(?'c'"):
        mm.Delta()(make_frame(a=[0, 0, 0], c=column))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([datetime.date(2020, 1, 1)] * 2, "the time 2020-01-01.* at row 0, column 'c'"),
        ([datetime.timedelta(1)] * 2, "the time .* at row 0, column 'c'"),
        (["x", "y"], "the text 'x' at row 0, column 'c'"),
        ([[1.0], [1.0, 2.0]], "lists of 1 to 2 values in column 'c'"),
        ([["x"], ["y"]], "lists of something other than numbers in column 'c'"),
        ([{"k": 1}] * 2, "neither numbers, text nor times .* in column 'c'"),
    ],
)
def test_non_numeric_columns_raise(column, message, make_frame):
    with pytest.raises(ValueError, match=message):
        UNIT_RBF(make_frame(a=[0.0, 1.0], c=column))


@pytest.mark.parametrize("list_type", [pa.list_(pa.float64()), pa.list_(pa.float64(), 16)], ids=str)
def test_vector_column_matches_array_in_every_function(list_type, make_frame, rng):
    X, Y = rng.normal(size=(2, 30, 17))
    A, B = (make_frame(v=pa.array(list(Z[:, :16]), list_type), a=Z[:, 16]) for Z in (X, Y))
    for call in [
        mm.maximum_mean_discrepancy,
        mm.RBF(4),
        mm.Delta(),
        mm.hsic,
        mm.cmmd,
        lambda P, Q: mm.kid(P, Q, rng=0),
        lambda P, Q: mm.witness_function(P, Q, P),
        lambda P, Q: mm.mmd_test(P, Q, mm.RBF(), rng=0).null_distribution,
        lambda P, Q: mm.Embedding(P).herd(3, Q),
        lambda P, Q: mm.ConditionalEmbedding(mm.RBF(), mm.RBF()).fit(P, Q).predict(Q),
    ]:
        assert_array_equal(call(A, B), call(X, Y))
    assert_array_equal(mm.RBF({"a": 1, "v": 4})(A), mm.RBF([4] * 16 + [1])(X))
    with pytest.raises(ValueError, match="column 'v' has 16 values in each row of X but 1 in Y"):
        UNIT_RBF(A, make_frame(v=[[1.0]], a=[0.0]))


@pytest.mark.parametrize("make_series", [pd.Series, pl.Series, pa.array])
def test_series_of_vectors_matches_array(make_series, rng):
    X = rng.normal(size=(5, 3))
    assert_array_equal(UNIT_RBF(make_series(X.tolist())), UNIT_RBF(X))


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_arrow])
def test_stored_pandas_index_is_ignored(convert):
    data = pd.DataFrame({"a": [0.0, 1.0, 5.0]}, index=[9, 70, 3])
    assert_array_equal(UNIT_RBF(convert(pa.Table.from_pandas(data))), UNIT_RBF(data))


def test_boolean_column_needs_only_one_copy(rng):
    data = pd.DataFrame(rng.normal(size=(100_000, 7))).assign(is_active=True)
    UNIT_RBF(data[:1])
    tracemalloc.start()
    UNIT_RBF(data, data[:1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.3 * 8 * data.size


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_transitions_preserve_frame_type(make_table):
    frame = make_table({"page": ["a", "b", None, "b", "a"], "depth": [1, 2, 3, 2, 1]})
    before, after = mm.transitions(frame)
    assert before.equals(make_table({"page": ["a", "b"], "depth": [1, 2]}))
    assert after.equals(make_table({"page": ["b", "a"], "depth": [2, 1]}))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_changes_are_equal_across_frame_libraries(convert, rng):
    X, Y = sample_sales(rng, 200), sample_sales(rng, 200, card_fraction=0.4, missing_fraction=0.3)
    assert mm.mmd_test(convert(X), convert(Y), rng=0).changes == mm.mmd_test(X, Y, rng=0).changes
