import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import meanmap as mm


def compute_mmd_squared(X, Y, kernel=None):
    return mm.maximum_mean_discrepancy(X, Y, kernel, squared=True)


def make_unaligned(X):
    records = np.zeros(X.shape, dtype=[("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


CONVERTERS = {
    "list": np.ndarray.tolist,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": make_unaligned,
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "long double": lambda X: X.astype(np.longdouble),
    "objects": lambda X: [[Decimal(value) for value in row] for row in X.tolist()],
    "masked array": np.ma.masked_invalid,
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "Arrow": lambda X: pa.table({f"c{k}": column for k, column in enumerate(X.T)}),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS.keys())
def test_mmd_is_independent_of_container_dtype_and_layout(convert, rng):
    X, Y = rng.integers(50, size=(2, 70, 11)).astype(float)
    assert compute_mmd_squared(convert(X), Y) == pytest.approx(compute_mmd_squared(X, Y), abs=1e-14)


def test_accepts_booleans_and_broadcast_arrays():
    assert compute_mmd_squared([True, False, True], np.broadcast_to(2.0, 4)) == compute_mmd_squared(
        [1, 0, 1], [2, 2, 2, 2]
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_read_only_memory_maps_are_not_copied(dtype, order, rng, tmp_path):
    np.save(tmp_path / "x.npy", rng.normal(size=(1000, 500)).astype(dtype, order=order))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    value = compute_mmd_squared(X, X[:10], mm.RBF(30))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 10
    assert value == compute_mmd_squared(np.array(X, order="C"), X[:10], mm.RBF(30))


def test_frame_columns_are_matched_by_name(rng):
    A, B = (pd.DataFrame(rng.normal(size=(1500, 3)) * [1, 5, 9], columns=list("zax")) for _ in "AB")
    swapped = B[["x", "z", "a"]]
    assert mm.maximum_mean_discrepancy(B, swapped, biased=True) == 0
    expected = compute_mmd_squared(A.to_numpy(), B.to_numpy())
    assert compute_mmd_squared(A, swapped) == pytest.approx(expected, abs=1e-14)
    assert compute_mmd_squared(swapped, A) == pytest.approx(expected, abs=1e-14)
    assert compute_mmd_squared(A, pa.Table.from_pandas(swapped)) == pytest.approx(
        expected, abs=1e-14
    )


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([0, np.nan, 2], ValueError, r"X has a missing value at row 1;"),
        ([[0, 1], [2, -np.inf]], ValueError, "X has infinity at row 1, column 1"),
        (np.r_[np.zeros(70_000), np.nan], ValueError, "row 70000"),
        (np.asfortranarray([[0, np.nan], [np.nan, 0]]), ValueError, "row 0, column 1"),
        ([0, None], ValueError, "missing value .* row 1"),
        (pd.DataFrame({"age": pd.array([1, None], "Int64")}), ValueError, "row 1, column 'age'"),
        (np.ma.array([0, 1, 2], mask=[0, 0, 1]), ValueError, "X has a masked value at row 2"),
        ([np.ma.array([0]), np.ma.array([1], mask=True)], ValueError, "masked value at row 1"),
        ([1j, 2], ValueError, "X holds complex numbers"),
        ([0, "1.5"], ValueError, "X has the text '1.5' at row 1"),
        (pd.DataFrame({"city": ["Oslo", "Bern"]}), ValueError, "'Oslo' at row 0, column 'city'"),
        (np.array(["2020", "2021"], "M8[Y]"), ValueError, "X has the time 2020 at row 0"),
        ([10**400, 1], ValueError, "too large"),
        ([[0, 1], [2]], ValueError, "X has rows of different lengths"),
        (np.zeros((3, 2, 2)), ValueError, r"X has shape \(3, 2, 2\)"),
        (np.zeros((3, 0)), ValueError, r"X has shape \(3, 0\)"),
        (np.zeros((3, 2)), ValueError, r"X has shape \(3, 2\) but Y has shape \(2,\)"),
        ([], ValueError, "X has no rows"),
        ([0], ValueError, "X has only 1 row"),
        (3.0, ValueError, r"X has shape \(\)"),
        (None, TypeError, "X is a NoneType"),
        ("data.csv", TypeError, "X is the text 'data.csv'"),
        ({"a": [1, 2]}, TypeError, "X is a dict"),
        (scipy.sparse.eye(3), TypeError, "toarray"),
    ],
)
def test_invalid_sample_error_names_argument_and_position(X, error, message):
    with pytest.raises(error, match=message):
        compute_mmd_squared(X, X if "row" in message else [0, 1])


def test_column_mismatch_error_lists_names():
    A = pd.DataFrame(np.eye(3), columns=["a", "b", "index"])
    with pytest.raises(ValueError, match="only X has 'index', and only Y has 'c'"):
        compute_mmd_squared(A, A.rename(columns={"index": "c"}))
    with pytest.raises(ValueError, match="'a' is repeated"):
        compute_mmd_squared(A[["a", "a", "b"]], A[["a", "b", "a"]])


def test_boolean_parameters_reject_strings():
    with pytest.raises(TypeError, match="biased must be True or False"):
        mm.maximum_mean_discrepancy([0, 1], [2, 3], biased="False")


def test_bandwidth_series_is_matched_by_index(rng):
    X, Y = (pd.DataFrame(Z * [1, 50]) for Z in rng.normal(size=(2, 30, 2)))
    kernel, expected = mm.RBF(X.std()), mm.RBF(X.std().to_numpy())(X.to_numpy(), Y.to_numpy())
    assert np.allclose(kernel(X[[1, 0]], Y[[1, 0]]), expected)
    assert np.allclose(kernel(*(Z.set_axis(["a", "b"], axis=1) for Z in (X, Y))), expected)


def test_position_dependent_callable_rejects_reordered_columns(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    assert mm.maximum_mean_discrepancy(X, X[["b", "a"]], lambda A, B: A @ B.T, biased=True) < 1e-7
    with pytest.raises(ValueError, match="treats columns by their position"):
        mm.maximum_mean_discrepancy(X, X[["b", "a"]], lambda A, B: A[:, :1] @ B[:, :1].T)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_dates_compare_equal_across_types(unit):
    dates = np.array(["2020-01-01", "2020-01-02"], f"M8[{unit}]")
    days = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]
    for other in (list(map(pd.Timestamp, dates)), days, pl.Series(days), pa.array(days)):
        assert (mm.Delta()(dates, other) == np.eye(2)).all()


def test_arrow_table_preserves_large_integers():
    table = pa.table({"a": [2**60, 2**60 + 1], "b": [1.0, 1.0]})
    assert (mm.Delta()(table) == np.eye(2)).all()


def test_groupby_and_3d_array_errors_suggest_conversion():
    grouped = pd.DataFrame({"g": [0, 0, 1, 1], "s": range(4)}).groupby("g")
    for call, value in [(mm.mmd_matrix, grouped), (mm.transitions, grouped.s)]:
        with pytest.raises(TypeError, match="is a groupby"):
            call(value)
    with pytest.raises(ValueError, match=r"list\(array\)"):
        mm.transitions(np.zeros((2, 3, 2)))


def test_delta_on_variable_width_strings():
    x = np.array(["state_number_one", "state_number_two"] * 3000, "T")
    assert mm.Delta()(x, [x[1]]).sum() == 3000


def test_float16_is_promoted_and_0d_arrays_are_scalars(rng):
    X, Y = rng.normal(size=(2, 300, 5)).astype(np.float16)
    assert (
        compute_mmd_squared(X, Y)
        == compute_mmd_squared(X.astype("f4"), Y.astype("f4"))
        != compute_mmd_squared(X.astype("f8"), Y.astype("f8"))
    )
    assert mm.witness_function([0], [1], np.array(0.3)) == mm.witness_function([0], [1], 0.3)
    assert mm.mmd_test([0, 1], [2, 3], n_resamples=np.array(9)).n_resamples == 9
