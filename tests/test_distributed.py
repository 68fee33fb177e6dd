import inspect
import os
import tracemalloc
from itertools import combinations_with_replacement

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from numpy.testing import assert_allclose

import meanmap as mm
from meanmap import distributed
from meanmap.distributed import _blocks, _reductions, _samples, _two_sample
from support.synthetic_data import sample_ar1_pair, sample_sales

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def _use_small_blocks():
    with dask.config.set({"meanmap.block-rows": 70}):
        yield


@pytest.fixture(params=["in memory", "partitioned"])
def sample_storage(request, monkeypatch):
    """Cover both paths of mmd_test, which gathers up to MAX_EXACT_ROWS rows on the client."""
    if request.param == "partitioned":
        monkeypatch.setattr(_two_sample, "MAX_EXACT_ROWS", 0)


@pytest.fixture
def pair(rng):
    return rng.normal(size=(211, 3)), rng.normal(0.2, size=(150, 3))


def to_dask(*arrays, chunks=(37, 2)):
    return [da.from_array(array, chunks[: array.ndim]) for array in arrays]


def assert_results_match(result, local):
    assert (result.pvalue, result.kernel) == (local.pvalue, local.kernel)
    for field in ("statistic", "mmd_squared", "null_distribution"):
        assert_allclose(getattr(result, field), getattr(local, field), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", distributed.__all__)
def test_signatures_match_local_functions(name):
    result, local = (
        inspect.signature(getattr(m, name)).parameters.values() for m in (distributed, mm)
    )
    assert [(p.name, p.kind, p.default) for p in result] == [
        (p.name, p.kind, p.default) for p in local
    ]


@pytest.mark.parametrize("block_count", range(1, 8))
def test_sum_pairs_visits_each_block_pair_once(block_count):
    visited = sorted(
        _reductions.sum_pairs(
            lambda a, b: [(a, a if b is None else b)], range(block_count), lambda i, j: True
        )
    )
    assert visited == list(combinations_with_replacement(range(block_count), 2))


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [None, mm.Matern([1, 2, 3], 0.5), mm.Laplacian(), mm.Polynomial(), lambda A, B: (A @ B.T) ** 2],
)
def test_mmd_matches_local(kernel, biased, pair):
    expected = mm.maximum_mean_discrepancy(*pair, kernel, biased)
    assert distributed.maximum_mean_discrepancy(*to_dask(*pair), kernel, biased) == pytest.approx(
        expected, rel=1e-10
    )


@pytest.mark.parametrize(
    ("convert", "kernel", "tolerance"),
    [
        (lambda Z: Z + 1e9, mm.Linear(), 1e-10),
        (lambda Z: Z[:, 0], mm.RBF(1), 1e-10),
        (lambda Z: Z.astype("f4"), mm.RBF(1), 1e-4),
        (lambda Z: Z.astype(int), mm.RBF(1), 1e-10),
        (lambda Z: Z.astype(int) + 2**60, mm.Delta(), 1e-10),
        (lambda Z: Z.astype(int).astype(str), mm.Delta(), 1e-10),
    ],
    ids=["offset", "1-D", "float32", "integers", "64-bit labels", "text"],
)
@pytest.mark.usefixtures("sample_storage")
def test_dtypes_and_shapes_match_local(convert, kernel, tolerance, pair):
    X, Y = map(convert, pair)
    expected = mm.maximum_mean_discrepancy(X, Y, kernel, squared=True)
    result = distributed.maximum_mean_discrepancy(*to_dask(X, Y), kernel, squared=True)
    assert result == pytest.approx(expected, rel=tolerance)
    assert_results_match(
        distributed.mmd_test(*to_dask(X, Y), kernel, rng=0), mm.mmd_test(X, Y, kernel, rng=0)
    )


def test_unknown_and_empty_chunks_with_local_array(pair):
    X, Y = pair
    (dask_array,) = to_dask(X)
    filtered = dask_array[dask_array[:, 0] > 1.8]
    expected = mm.maximum_mean_discrepancy(X[X[:, 0] > 1.8], Y)
    assert distributed.maximum_mean_discrepancy(filtered, Y) == pytest.approx(expected)
    assert np.isnan(filtered.shape[0])


@pytest.mark.usefixtures("sample_storage")
def test_frame_columns_are_matched_by_name(pair):
    X, Y = (pd.DataFrame(Z, columns=list("abc")) for Z in pair)
    frames = dd.from_pandas(X, 3), dd.from_pandas(Y[list("cab")], 2)
    assert_results_match(distributed.mmd_test(*frames, rng=0), mm.mmd_test(X, Y, rng=0))
    named = mm.RBF({"c": 1, "a": 2, "b": 3})
    result = distributed.mmd_test(pair[0], dd.from_pandas(Y, 2), named, rng=0)
    assert_results_match(result, mm.mmd_test(pair[0], Y, named, rng=0))
    with pytest.raises(ValueError, match="only X has 'b'"):
        distributed.mmd_test(frames[0], frames[1][["a", "c"]])


def test_partitions_with_different_column_orders(pair):
    X = pd.DataFrame(pair[0], columns=list("abc")).assign(c=2**60 + np.arange(211) % 3)
    parts = dd.from_map(lambda k: [X[:99], X[99:][list("cba")]][k], [0, 1], enforce_metadata=False)
    for kernel in (mm.RBF(1), mm.Delta()):
        other = X.assign(c=2**60)
        expected = mm.maximum_mean_discrepancy(X, other, kernel, biased=True)
        result = distributed.maximum_mean_discrepancy(parts, other, kernel, biased=True)
        assert result == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kernel", [None, mm.RBF(), [mm.RBF(1), mm.Linear(), mm.Delta()]])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.usefixtures("sample_storage")
def test_mmd_test_matches_local(kernel, order, pair):
    X, Y = pair[::order]
    assert_results_match(
        distributed.mmd_test(*to_dask(X, Y), kernel, rng=5), mm.mmd_test(X, Y, kernel, rng=5)
    )


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("split", [None, 1, 3, 7])
def test_mmd_matrix_matches_local(split, biased, rng):
    samples = [rng.normal(size=(n, 2)) for n in (5, 9, 200, 2, 30, 30, 71, 4, 4, 70)]
    sides = [samples] if split is None else [samples[:split], samples[split:]]
    result = distributed.mmd_matrix(
        *(to_dask(*side) for side in sides), biased=biased, squared=True
    )
    assert_allclose(result, mm.mmd_matrix(*sides, biased=biased, squared=True), rtol=0, atol=1e-13)
    assert split or (result == result.T).all()


@pytest.mark.usefixtures("sample_storage")
def test_pilot_sample_is_bounded_and_independent_of_chunking(rng):
    X, Y = np.sort(rng.normal(size=(2, 6000, 1)), axis=1)
    kernels = []
    for row_count in (1500, 2500):
        with dask.config.set({"meanmap.block-rows": row_count}):
            samples = to_dask(X, Y, chunks=(row_count + 1, 1))
            kernels.append(distributed.mmd_test(*samples, mm.RBF(), n_resamples=1, rng=0).kernel)
            tables = _samples.read_samples(dict(zip("XY", samples, strict=True)), 2)
            pilot_tables = _blocks.fetch_pilot(_blocks.split_into_blocks(tables, row_count), 1)
    assert sum(table.row_count for table in pilot_tables) == 8192
    assert kernels[0] == kernels[1]
    assert kernels[0].sigma == pytest.approx(mm.RBF().resolve(X, Y).sigma, rel=0.1)


@pytest.mark.usefixtures("sample_storage")
def test_invalid_samples_raise(pair):
    X, Y = pair
    Y[133, 1] = np.nan
    for kernel in (None, mm.RBF(1), mm.Delta()):
        with pytest.raises(ValueError, match=r"Y has a missing value at row 133, column 1"):
            distributed.maximum_mean_discrepancy(*to_dask(X, Y), kernel)
    with pytest.raises(ValueError, match=r"X has shape \(211, 3\) but Y has shape \(211, 2\)"):
        distributed.mmd_test(*to_dask(X, X[:, :2]))
    with pytest.raises(ValueError, match="Y has only 1 row"):
        distributed.mmd_test(*to_dask(X, X[:1]))
    with pytest.raises(ValueError, match=r"X has shape \(2, 2, 2\)"):
        distributed.mmd_test(da.ones((2, 2, 2)), X)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.usefixtures("sample_storage")
def test_cluster_results_match_local_after_worker_crash(pair, tmp_path):
    X, Y = pair
    client_pid, marker, crash_row = os.getpid(), tmp_path / "crashed", Y[-1].copy()

    def crash_worker_once(A, B):
        if os.getpid() != client_pid and (crash_row == B).all(axis=1).any() and not marker.exists():
            marker.touch()
            os._exit(1)
        return mm.RBF(1)(A, B)

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        samples = to_dask(X, Y, X[:9])
        assert_results_match(distributed.mmd_test(*samples[:2], rng=0), mm.mmd_test(X, Y, rng=0))
        assert_allclose(
            distributed.mmd_matrix(samples), mm.mmd_matrix([X, Y, X[:9]]), rtol=0, atol=1e-10
        )
        recovered = distributed.maximum_mean_discrepancy(*samples[:2], crash_worker_once)
    assert marker.exists()
    assert recovered == pytest.approx(mm.maximum_mean_discrepancy(X, Y, mm.RBF(1)))


def test_unexpected_block_length_raises(pair):
    X, Y = pair
    mismatched = da.concatenate(
        [da.from_array(X[:10]), da.from_delayed(dask.delayed(X[:50]), (40, 3), float)]
    )
    with pytest.raises(ValueError, match="block 1 of X has 50 rows where 40 were expected"):
        distributed.maximum_mean_discrepancy(mismatched, Y)
    lengths = iter(range(200, 0, -1))
    shrinking = dd.from_pandas(pd.DataFrame(X), 1).map_partitions(
        lambda part: part[: next(lengths)], meta=pd.DataFrame(X[:0])
    )
    with pytest.raises(ValueError, match=r"block 0 of X has 199 rows.*persist"):
        distributed.maximum_mean_discrepancy(shrinking, Y)


def test_vector_column_matches_local(pair):
    frames = [pd.DataFrame({"v": list(Z[:, :2]), "a": Z[:, 2]}) for Z in pair]
    with dask.config.set({"dataframe.convert-string": False}):
        result = distributed.maximum_mean_discrepancy(*(dd.from_pandas(f, 3) for f in frames))
    assert result == pytest.approx(mm.maximum_mean_discrepancy(*pair))


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("kernel", [None, mm.RBF(1)])
@pytest.mark.usefixtures("sample_storage")
def test_serial_order_is_preserved_across_partitions(kernel, exact, rng):
    X, Y = sample_ar1_pair(rng, 0.9)
    result = distributed.mmd_test(*to_dask(X, Y), kernel, rng=0, exact=exact)
    local = mm.mmd_test(X, Y, kernel, rng=0, exact=exact)
    assert (result.resampled, result.n_units) == ("blocks", local.n_units)
    assert_allclose(result.null_distribution, local.null_distribution, rtol=0, atol=1e-3)


@pytest.mark.usefixtures("sample_storage")
def test_mixed_tables_with_groups_match_local(rng):
    X, Y = (
        pd.DataFrame(
            {
                "id": np.arange(300) + 300 * k,
                "user": rng.integers(40, size=300) + 40 * k,
                "pay": rng.choice(["card", "cash", None], 300, p=[0.7 - k / 3, 0.2 + k / 3, 0.1]),
            }
        )
        for k in (0, 1)
    )
    frames = dd.from_pandas(X, 3), dd.from_pandas(Y, 2)
    result = distributed.mmd_test(*frames, rng=0, groups="user")
    assert_results_match(result, local := mm.mmd_test(X, Y, rng=0, groups="user"))
    assert (result.changes, result.left_out) == (local.changes, {"id": "identifier"})


def test_peak_memory_is_independent_of_row_count():
    def measure_peak_bytes(row_count):
        X = da.random.default_rng(0).normal(size=(row_count, 4), chunks=(50_000, 4))
        tracemalloc.start()
        result = distributed.mmd_test(
            X[: row_count // 2], X[row_count // 2 :] + 0.05, rng=0, exact=False
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.pvalue == 0.001
        return peak_bytes

    with dask.config.set(scheduler="synchronous"):
        assert (
            measure_peak_bytes(2_000_000) - measure_peak_bytes(500_000) < 12e6
        )  # The additional rows occupy 48 MB.


def test_pair_limit_matches_local(rng):
    oversized = da.zeros((10**8, 10), chunks=(10**5, 10))
    with pytest.raises(ValueError, match=r"needs 2.0e\+16 kernel values.*subset"):
        distributed.maximum_mean_discrepancy(oversized, oversized)
    X, Y = rng.normal(size=(2, 7_500_000, 1))
    with dask.config.set({"meanmap.block-rows": None}):
        result = distributed.maximum_mean_discrepancy(
            *to_dask(X, Y, chunks=(10**6, 1)), mm.RBF(1), squared=True
        )
    local = mm.maximum_mean_discrepancy(X, Y, mm.RBF(1), squared=True)
    assert result == pytest.approx(local, abs=1e-12)


def test_mmd_with_missing_values_in_one_block(rng):
    X, Y = sample_sales(rng, 200), sample_sales(rng, 150)
    Y.loc[140:, "price"] = np.nan
    kernel = mm.Tabular().resolve(X)
    result = distributed.maximum_mean_discrepancy(
        dd.from_pandas(X, 3), dd.from_pandas(Y, 2), kernel, squared=True
    )
    assert result == pytest.approx(
        mm.maximum_mean_discrepancy(X, Y, kernel, squared=True), abs=1e-12
    )
