"""`meanmap test` on mixed-type tables: batches, resampling options and the change report."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import meanmap as mm
from support.synthetic_data import sample_ar1, sample_sales

pytestmark = pytest.mark.once


@pytest.fixture
def tables(run, rng):
    """A reference and a day with missing prices, both with an identifier and a timestamp."""
    X, Y = sample_sales(rng, 400), sample_sales(rng, 200, missing_fraction=0.4)
    for k, table in enumerate((X, Y)):
        table["id"], table["date"] = table.index + 400 * k, pd.Timestamp(2024, 1, 1 + k)
    X.to_csv("ref.csv"), Y.to_parquet("today.parquet")
    return X, Y


def test_report_lists_changed_columns(run, tables):
    completed = run("test ref.csv today.parquet --seed 0 --fail-on-drift --plot changes.png")
    (result,) = mm.mmd_test_batches(tables[0], [tables[1]], rng=0)
    lines = [line.split() for line in completed.out.splitlines()]
    assert completed.status == 1
    assert lines[1] == [
        "today.parquet",
        "200",
        f"{result.distance:.4g}",
        "0.001",
        "0.001",
        "rows",
        "yes",
    ]
    assert (lines[5][0], " ".join(lines[5][3:])) == ("price", result.changes[0].summary)
    assert "left out: id (identifier), date (timestamp)" in completed.out
    assert Path("changes.png").read_bytes().startswith(b"\x89PNG")
    (record,) = run("test ref.csv today.parquet --seed 0 --json").records
    assert record["changes"][0] == vars(result.changes[0])
    assert (record["left_out"], record["resampled"]) == (result.left_out, "rows")
    assert (
        pd.read_csv(io.StringIO(run("test ref.csv today.parquet --csv").out))
        .changed[0]
        .startswith("price")
    )


@pytest.mark.parametrize("missing_token", ["", "NA", "n/a", "null"])
def test_missing_value_tokens_match_parquet_nulls(missing_token, run, tables):
    tables[1].to_csv("today.csv", na_rep=missing_token)
    text, typed = run("test ref.csv today.csv today.parquet --seed 0 --json").records
    assert text["changes"] == typed["changes"]


def test_min_distance_is_a_threshold_for_drift(run, tables):
    (record,) = run("test ref.csv today.parquet --json").records
    for factor, status in ((0.9, 1), (1.1, 0)):
        min_distance = factor * max(record["distance"], record["changes"][0]["distance"])
        assert (
            run(f"test ref.csv today.parquet --fail-on-drift --min-distance {min_distance}").status
            == status
        )
    assert run("test ref.csv today.parquet --min-distance 0.1 --sigma 1").failed_with(
        "default test"
    )


def test_matrix_agrees_with_the_test(run, tables):
    (record,) = run("test ref.csv today.parquet --json").records
    completed = run("matrix ref.csv today.parquet --json")
    assert completed.records[0]["matrix"][0][1] == pytest.approx(record["distance"], rel=0.2)
    assert "left out 'id' (identifier)" in completed.err


def test_by_splits_a_file_into_batches(run, tables, rng):
    days = {
        "9 May": sample_sales(rng, 90),
        "10 May": sample_sales(rng, 80, card_fraction=0.2),
        "11 May": sample_sales(rng, 1),
    }
    pd.concat(days, names=["date", "id"]).to_csv("week.csv")
    completed = run("test ref.csv week.csv --by date --seed 0 --json --plot week.svg")
    assert completed.failed_with("1 of 3 batches", "the batch '11 May' in week.csv has only 1 row")
    assert [(r["batch"], r.get("drift")) for r in completed.records] == list(
        zip(days, (False, True, None), strict=True)
    )
    assert "week.csv: 10 May\n" in run("test ref.csv week.csv --by date").out


def test_invalid_cell_fails_only_its_batch(run, tables):
    Y = tables[1]
    Y.assign(items=["many", *Y["items"][1:]][::-1]).to_csv("word.csv")
    Y.assign(items="many").to_csv("text.csv")
    Y.assign(payment=7).to_csv("number.csv")
    records = run("test ref.csv word.csv text.csv number.csv today.parquet --json").records
    assert "'many' among numbers at line 201, column 'items'" in records[0]["error"]
    assert "the text 'many' at line 2, column 'items'" in records[1]["error"]
    assert "the number 7.0 at line 2, column 'payment'" in records[2]["error"]
    assert records[3]["drift"]
    (record,) = run("test ref.csv word.csv --categories items --json").records
    assert len(record["changes"]) == 3


def test_options_select_the_resampling_unit(run, rng):
    for name in "ab":
        table = pd.DataFrame({"x": sample_ar1(rng, 0.9, 300, 1)[:, 0]})
        table.assign(user=[f"{name}{k // 10}" for k in range(300)]).to_csv(f"{name}.csv")
    for options, expected in {
        "--exclude user": ("blocks", True),
        "--exclude user --dependence none --no-exact": ("rows", False),
        "--group user --exact": ("groups", True),
    }.items():
        (record,) = run(f"test a.csv b.csv --json {options}").records
        assert (record["resampled"], record["exact"], record["columns"]) == (*expected, ["x"])


def test_columns_option_overrides_column_filter(run, tables):
    (record,) = run("test ref.csv today.parquet --columns id,items --json").records
    assert (record["left_out"], record["changes"][0]["name"]) == ({}, "id")
    np.save("plain", tables[0][["price", "items"]])
    assert run("test plain.npy plain.npy --columns 1 --json").records[0]["pvalue"] > 0.9


def test_date_format_and_unicode_form_are_ignored_but_case_is_not(run, tables):
    X, Y = (table.replace({"cash": "espèces"}) for table in tables)
    X.to_csv("ref.csv"), Y.to_csv("clean.csv")
    Y.replace({"espèces": "espe\u0300ces"}).to_csv("mac.csv", date_format="%d.%m.%Y")
    Y.replace({"card": "Card"}).to_csv("case.csv")
    completed = run("test ref.csv clean.csv mac.csv case.csv --seed 0 --json")
    clean, mac, case = (record["changes"] for record in completed.records)
    assert (mac, case[0]["name"]) == (clean, "payment")
    assert "case.csv: 'card' and 'Card' count as different labels" in completed.err


def test_options_that_could_never_report_drift(run, tables):
    (record,) = run("test ref.csv today.parquet --alpha 0.0005 --json").records
    assert (record["drift"], record["n_resamples"]) == (True, 3999)
    assert run("test ref.csv today.parquet --resamples 9").failed_with("never report drift")
    assert run("test ref.csv today.parquet --min-distance 1.5").failed_with("between 0 and 1.414")


def test_min_distance_counts_a_significant_column(run, rng):
    X, Y = rng.normal(size=(2, 300, 60))
    Y[:, 7] = np.nan
    np.save("x.npy", X)
    np.save("y.npy", Y)
    (record,) = run("test x.npy y.npy --min-distance 0.1 --json").records
    assert (record["distance"] < 0.1, record["drift"]) == (True, True)


@pytest.mark.parametrize("option", ["", "--csv", "--json", "--plot out.svg --output out.txt"])
def test_left_out_columns_appear_in_every_format(option, run, tables):
    output = run(f"test ref.csv today.parquet {option}").out or Path("out.svg").read_text()
    assert re.search(r"left.out.*\bid\b", output, re.S)


def test_pseudocount_must_be_finite(run):
    Path("states.txt").write_text("1\n2\n1\n")
    assert run("transitions states.txt --counts --pseudocount nan --json").failed_with("finite")


def test_full_disk_error_names_the_path(run, tables):
    assert run("test ref.csv today.parquet --output /dev/full").failed_with("/dev/full: No space")
