"""Parquet's declared types, and directories of parts."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet


def write_table(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)


def test_text_and_nulls_are_final(run):
    sizes = ["10", "12", "XL"] * 20
    write_table("x.parquet", region=["NA", "EU"] * 30, size=sizes)
    write_table("y.parquet", region=[None, "EU"] * 30, size=sizes)
    (record,) = run("test x.parquet y.parquet --json --dependence none").records
    assert (record["pvalue"], record["changes"][0]["summary"]) == (0.001, "missing 0% → 50%")


def test_directory_that_polars_partitioned_is_read(run, rng):
    table = pl.DataFrame({"a": rng.normal(size=60), "day": [1, 2] * 30, "kind": list("uvw") * 20})
    table.write_parquet("parts", partition_by=["day", "kind"])
    table.write_parquet("one.parquet")
    Path("parts/README.md").write_text("Daily sales.")
    completed = run("test one.parquet parts --json")
    assert [change["distance"] for change in completed.records[0]["changes"]] == [0, 0, 0]
    assert "skipped 'README.md'" in completed.err


def test_hive_keys_keep_their_spelling_and_parts_may_differ_in_string_type(run):
    types = {"01": pa.string(), "1": pa.large_string(), "2": pa.dictionary(pa.int8(), pa.string())}
    for key, text_type in types.items():
        write_table(f"parts/store={key}/0.parquet", kind=pa.array(list("uvu"), text_type))
    assert run("matrix parts --by store --json").records[0]["labels"] == ["01", "1", "2"]


def test_delta_lake_directory_is_refused(run):
    write_table("table/0.parquet", a=[1.0, 2.0])
    Path("table/_delta_log").mkdir()
    assert run("test table table").failed_with("_delta_log", "Delta Lake")


def test_int96_timestamps_do_not_overflow(run):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(2024, 1, 1)] * 2
    parquet.write_table(
        pa.table({"end": times, "a": range(4)}), "x.parquet", use_deprecated_int96_timestamps=True
    )
    assert run("matrix x.parquet --by end --json").records[0]["labels"][1].startswith("9999-12-31")


def test_pandas_periods_are_timestamps(run, rng):
    months = pd.period_range("2024-01", periods=4, freq="M").repeat(30)
    table = pd.DataFrame({"month": months, "a": rng.normal(size=120)}).sample(
        frac=1, random_state=0
    )
    table[table.month < "2024-03"].to_parquet("x.parquet")
    table[table.month > "2024-02"].to_parquet("y.parquet")
    (record,) = run("test x.parquet y.parquet --json").records
    assert (record["left_out"], record["columns"]) == ({"month": "timestamp"}, ["month", "a"])


@pytest.mark.parametrize("time_zone", ["Europe/Paris", "America/New_York"])
def test_batches_are_labeled_with_their_local_date(time_zone, run):
    days = pd.date_range("2024-03-01", periods=2, tz=time_zone).repeat(5)
    pd.DataFrame({"day": days, "a": np.arange(10) % 3}).to_parquet("x.parquet")
    labels = [x["batch"] for x in run("test x.parquet x.parquet --by day --json").records]
    assert labels == ["2024-03-01 00:00:00", "2024-03-02 00:00:00"]
