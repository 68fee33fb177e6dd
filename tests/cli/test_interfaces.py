"""Seeded properties of one random table with every column type, through every interface."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import meanmap as mm

ROW_COUNT = 150
COLUMN_GENERATORS = {
    "float": lambda rng, n: pa.array(rng.normal(size=n)),
    "float32": lambda rng, n: pa.array(rng.integers(999, size=n) / 8, pa.float32()),
    "integer": lambda rng, n: pa.array(rng.poisson(20, n)),
    "boolean": lambda rng, n: pa.array(rng.random(n) < 0.5),
    "decimal": lambda rng, n: pa.array(
        [Decimal(int(k)) / 100 for k in rng.integers(9999, size=n)], pa.decimal128(8, 2)
    ),
    "label": lambda rng, n: pa.array(rng.choice(["card", "cash", "check"], n)),
    "dictionary": lambda rng, n: pa.array(rng.choice(list("uvw"), n)).dictionary_encode(),
    "many_labels": lambda rng, n: pa.array([f"shop {k}" for k in rng.integers(70, size=n)]),
    "token": lambda rng, n: pa.array([f"t{k:x}" for k in rng.integers(2**60, size=n)]),
    "user_id": lambda rng, n: pa.array(rng.integers(10**9, size=n)),
    "timestamp": lambda rng, n: pa.array(rng.integers(2 * 10**9, size=n), pa.timestamp("s")),
    "zoned": lambda rng, n: pa.array(
        rng.integers(2 * 10**12, size=n), pa.timestamp("ms", "Europe/Paris")
    ),
    "date": lambda rng, n: pa.array(rng.integers(20_000, size=n, dtype="i4"), pa.date32()),
    "duration": lambda rng, n: pa.array(1000 * rng.integers(10**6, size=n), pa.duration("ms")),
    "time": lambda rng, n: pa.array(10**6 * rng.integers(86_400, size=n), pa.time64("us")),
    "large_integer": lambda rng, n: pa.array(2**62 + rng.integers(50, size=n)),
    "vector": lambda rng, n: pa.array(rng.normal(size=(n, 3)).tolist()),
}


def sample_table(rng, row_count=ROW_COUNT, missing_fraction=0.05):
    """Return an Arrow table with one column of each type, and nulls in each."""
    indices = np.arange(row_count)
    return pa.table(
        {
            name: generate(rng, row_count).take(
                pa.array(indices, mask=rng.random(row_count) < missing_fraction)
            )
            for name, generate in COLUMN_GENERATORS.items()
        }
    )


def to_pandas(table):
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def summarize(record):
    changes = [
        (c["name"], c["pvalue"], round(c["distance"], 9), c["summary"]) for c in record["changes"]
    ]
    return record["pvalue"], round(record["distance"], 9), record["left_out"], changes


def summarize_result(result):
    return summarize(vars(result) | {"changes": map(vars, result.changes)})


@pytest.mark.parametrize("seed", range(4))
def test_every_interface_gives_the_same_result(seed, run):
    rng = np.random.default_rng(seed)
    tables = [sample_table(rng), sample_table(rng)]
    expected = summarize_result(mm.mmd_test(*tables, rng=0))
    assert list(expected[2]) == ["token", "user_id", "timestamp", "zoned", "date"]
    for convert in (
        to_pandas,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow,
        lambda table: pl.from_arrow(table).lazy(),
    ):
        assert summarize_result(mm.mmd_test(*map(convert, tables), rng=0)) == expected
    with dd.dask.config.set({"dataframe.convert-string": False}):
        frames = [dd.from_pandas(to_pandas(table), 3) for table in tables]
        assert summarize_result(mm.distributed.mmd_test(*frames, rng=0)) == expected

    for name, table in zip("xy", tables, strict=True):
        parquet.write_table(table, f"{name}.parquet")
        to_pandas(table.drop_columns("vector")).to_csv(f"{name}.csv", index=False)
    assert summarize(*run("test x.parquet y.parquet --json --seed 0").records) == expected
    expected = summarize_result(mm.mmd_test(*(x.drop_columns("vector") for x in tables), rng=0))
    assert summarize(*run("test x.csv y.csv --json --seed 0").records) == expected


@pytest.mark.parametrize("reference_rows", [ROW_COUNT, 2000])
@pytest.mark.parametrize("name", COLUMN_GENERATORS)
def test_null_or_constant_column_is_detected_and_named(name, reference_rows, rng):
    reference, batch = sample_table(rng, reference_rows, 0), sample_table(rng, ROW_COUNT, 0)
    index = batch.column_names.index(name)
    replacements = [
        batch[name].take([0] * ROW_COUNT),
        pa.nulls(ROW_COUNT, batch[name].type),
        pa.nulls(ROW_COUNT),
    ]
    batches = [batch.set_column(index, name, cells) for cells in replacements]
    results = mm.mmd_test_batches(reference, batches, rng=0)
    assert [(x.pvalue, x.changes[0].name) for x in results] == [(0.001, name)] * 3
