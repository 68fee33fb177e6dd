"""File format variants give the clean file's result, or an error that names the cause."""

import os
import subprocess
import sys
from compression import bz2, gzip, zstd
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import meanmap as mm

pytestmark = pytest.mark.once

GENERATOR = np.random.default_rng(0)
X, Y = (
    pd.DataFrame(GENERATOR.normal(size=(n, 3)).round(4) * [1, 2, 4], columns=["a", "b", "c"])
    for n in (30, 20)
)
CLEAN = Y.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
LINES = BODY.splitlines()


def add_row_names(separator, quote=""):
    return "".join(
        f"{quote}{k}{quote},{line}\n".replace(",", separator) for k, line in enumerate(LINES, 1)
    )


def run_matrix(run, content, *options, name="y.csv"):
    X.to_csv("x.csv", index=False)
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return run("matrix x.csv", name, "--json", "--squared", "--sigma", "3", *options)


def get_distance(completed):
    assert completed.status == 0, completed.err
    return completed.records[0]["matrix"][0][1]


def compute_expected(x=X, y=Y):
    return pytest.approx(mm.maximum_mean_discrepancy(x, y, mm.RBF(3), squared=True), abs=1e-13)


CSV_VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": Y.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": Y.to_csv(index=False, sep=";", decimal=",", header=False),
    "quoted decimal commas": Y.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "everything quoted": Y.to_csv(index=False, quoting=1),
    "plus signs and exponents": Y.to_csv(index=False, float_format="%+.17E"),
    "columns reordered": Y[["c", "a", "b"]].to_csv(index=False),
    "other case and spaces": " B,C , a\n" + Y[["b", "c", "a"]].to_csv(index=False, header=False),
    "no header": BODY,
    "title": "Monday's export\n" + CLEAN,
    "title, no header": "Monday's export\n" + BODY,
    "title as wide as the table": "Export, Monday, north\n\n" + CLEAN,
    "title from a spreadsheet": "Export,,\nRows,20,\n,,\n" + CLEAN,
    "title that starts with a year": "2024\n\n" + CLEAN,
    "title wider than the table": "one, two, three, four\n" + CLEAN,
    "comments": "# made on Monday\n# by hand, mostly, sort of\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": f"\n\n{HEADER}\n\n" + BODY.replace("\n", "\n,,\n  \n\n", 3) + ",,\n\n",
    "delimiter ends each line": CLEAN.replace("\n", ",\n"),
    "delimiter ends each row": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "delimiter ends the header": f"{HEADER},\n{BODY}",
    "table starts in column B": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "pandas index": Y.to_csv(),
    "pandas index of text": Y.set_axis([f"row {k}" for k in range(20)]).to_csv(),
    "pandas index saved twice": Y.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "pandas index of two levels": Y.set_index([Y.index // 5, Y.index % 5]).to_csv(),
    "R write.csv": '"","a","b","c"\n' + add_row_names(",", '"'),
    "R write.table": '"a" "b" "c"\n' + add_row_names(" ", '"'),
    "R write.table with tabs": "a\tb\tc\n" + add_row_names("\t"),
    "numpy.savetxt": "# run 5 of 9\n# " + Y[["c", "b", "a"]].to_csv(index=False, sep=" "),
    "padded with spaces": Y.to_string(index=False),
    "title over quoted numbers": "Export\n" + Y.to_csv(index=False, header=False, quoting=1),
    "Unicode minus signs": BODY.replace("-", "\N{MINUS SIGN}"),
    "numpy.savetxt with a footer": BODY + "# 20 rows\n# end, of, file\n",
    "numpy.savetxt with commas": "# " + CLEAN,
}


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_csv_dialects_give_the_same_distance(form, run):
    assert get_distance(run_matrix(run, CSV_VARIANTS[form])) == compute_expected()


@pytest.mark.parametrize(
    ("form", "note"),
    [("pandas index", "index column"), ("title", "title"), ("empty rows", "empty rows")],
)
def test_skipped_content_is_reported(form, note, run):
    assert note in run_matrix(run, CSV_VARIANTS[form]).err
    assert run_matrix(run, CLEAN).err == ""


def insert_line(line, at=5):
    return "\n".join([HEADER, *LINES[:at], line, *LINES[at:], ""])


MALFORMED_CSV = {
    "empty cell": (insert_line("1,,3"), "missing value at line 7, column 'b'", "--kernel tabular"),
    "empty first cell": (insert_line(",2,3", 0), "missing value at line 2, column 'a'"),
    "empty last cell": (insert_line("1,2,", 0), "missing value at line 2, column 'c'"),
    "line numbers count empty lines": ("T\n\n" + insert_line(" \n\n1,NA,3"), "missing", "line 11"),
    "NaN": (insert_line("1,nan,3"), "missing value at line 7, column 'b'"),
    "infinity": (insert_line("1,2,1e999"), "infinity at line 7, column 'c'"),
    "text": (insert_line("1,2,high"), "'high' among numbers at line 7, column 'c'", "--exclude"),
    "short row": (insert_line("1,2"), "2 cells at line 7"),
    "short first row": (insert_line("1.5,2", 0), "2 cells at line 2"),
    "short first row, no header": ("1.5,2\n" + BODY, "line 1", "--skip 1"),
    "short last row": (insert_line("1", 20), "line 22"),
    "long row": (insert_line("1,2,3,4"), "4 cells at line 7"),
    "long first row, no header": ("1,2,3,4\n" + BODY, "line 1"),
    "text in the first row, no header": ("1.5,oops,2\n" + BODY, "--header or --no-header"),
    "missing first row, no header": ("NA,NA,NA\n" + BODY, "missing value at line 1, column 0"),
    "row of units": (insert_line("kg,m,s", 0), "'kg'", "--skip"),
    "second header": (CLEAN + CLEAN, "'a' among numbers at line 22, column 'a'"),
    "commas that may mark thousands": ("a;b;c\n1,234;2;3\n4;5;6\n", "column 'a'", "--decimal ,"),
    "both decimal marks": ("a;b;c\n1,5;2;3\n1.25;5;6\n", "column 'a'", "--decimal"),
    "names or data": ("2019,2020,2021\n" + BODY, "--header or --no-header"),
    "years over counts": ("2019,2020,2021\n5,6,7\n7,8,9\n9,3,4\n", "--header or --no-header"),
    "other names": (CLEAN.replace("b", "z"), "only x.csv has 'b', and only y.csv has 'z'"),
    "repeated name": (CLEAN.replace("b", "A"), "only x.csv has 'b'"),
    "other width": (Y[["a", "b"]].to_csv(index=False, header=False), "y.csv has shape (20, 2)"),
    "quote never closed": (insert_line('1,2,"3'), "quotation mark"),
    "other encoding": (CLEAN.encode("utf-16"), "--encoding"),
    "header alone": (HEADER, "no rows"),
    "one row": (f"{HEADER}\n{LINES[0]}", "only 1 row"),
    "empty": ("", "no rows"),
}


@pytest.mark.parametrize("form", MALFORMED_CSV)
def test_malformed_csv_errors_name_the_cause(form, run):
    content, *messages = MALFORMED_CSV[form]
    assert run_matrix(run, content).failed_with("y.csv", *messages)


def test_options_resolve_ambiguous_files(run):
    completed = run_matrix(run, "a;b;c\n1,234;2;3\n4;5;6\n", "--decimal", ",")
    assert get_distance(completed) == compute_expected(y=[[1.234, 2, 3], [4, 5, 6]])
    Path("y.csv").write_text("7,8,9\n" + BODY)
    np.save("x.npy", X)
    completed = run("matrix x.npy y.csv --json --squared --sigma 3 --no-header")
    assert get_distance(completed) == compute_expected(y=np.vstack([[7, 8, 9], Y]))


def test_encoding_skip_header_and_delimiter_options_apply(run):
    for name, frame in (("x", X), ("y", Y)):
        text = "1:2:3\n2019:2020:2021\n" + frame.to_csv(index=False, header=False, sep=":")
        Path(name).write_text(text, "utf-16")
    completed = run(
        "matrix x y --json --squared --sigma 3 --encoding utf-16 --skip 1 --header --delimiter :"
    )
    assert get_distance(completed) == compute_expected()
    assert completed.records[0]["columns"] == ["2019", "2020", "2021"]


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("width", [1, 3])
def test_pandas_range_header_is_detected(index, width, run):
    for name, frame in (("x.csv", X), ("y.csv", Y)):
        pd.DataFrame(frame.to_numpy()[:, :width]).to_csv(name, index=index)
    completed = run("matrix x.csv y.csv --json --squared --sigma 3")
    assert get_distance(completed) == compute_expected(X.iloc[:, :width], Y.iloc[:, :width])


def test_one_column_with_decimal_commas_requires_option(run):
    for name, frame in (("x.csv", X), ("y.csv", Y)):
        frame[["a"]].to_csv(name, index=False, sep=";", decimal=",")
    assert run("matrix x.csv y.csv").failed_with("x.csv", "'a'", "--decimal ,")
    completed = run("matrix x.csv y.csv --json --squared --sigma 3 --decimal ,")
    assert get_distance(completed) == compute_expected(X.a, Y.a)


@pytest.mark.parametrize(
    ("text", "options", "names", "values"),
    [
        ("n;k\n1.234;5\n987;1", "--decimal ,", ["n", "k"], [[1234, 5], [987, 1]]),
        ("n,k\n1.234,5\n987,1", "--decimal ,", ["n", "k"], [[1.234, 5], [987, 1]]),
        ("n\n1.234\n1.987.000", "", ["n"], [[1234], [1987000]]),
        ('n,k\n"1,234",5\n987,1', "--decimal .", ["n", "k"], [[1234, 5], [987, 1]]),
        ('n,k\n"1,234",5\n987,1.5', "", ["n", "k"], [[1234, 5], [987, 1.5]]),
        ("n\n1.234,50\n1,5E-03\n65", "--decimal ,", ["n"], [[1234.5], [0.0015], [65]]),
        ("True\nFalse\nFalse", "", ["0"], [[1], [0], [0]]),
        (",400.5,401\n0,1,2\n1,2,1\n2,1,1", "", ["400.5", "401"], [[1, 2], [2, 1], [1, 1]]),
        ("a,b,\n1,2,3\n4,5,6", "", ["a", "b", "Unnamed: 2"], [[1, 2, 3], [4, 5, 6]]),
        ("# of rooms,k\n1,2\n4,5", "", ["# of rooms", "k"], [[1, 2], [4, 5]]),
    ],
)
def test_small_files_give_expected_names_and_values(text, options, names, values, run):
    Path("y.csv").write_text(text)
    np.save("y.npy", values)
    (record,) = run(f"matrix y.csv y.npy --json --biased --kernel linear {options}").records
    assert (record["columns"], record["matrix"][0][1]) == (names, pytest.approx(0, abs=1e-5))


def test_quoted_empty_row_is_a_missing_value(run):
    pd.DataFrame({"a": [1, None, 2]}).to_csv("y.csv", index=False)
    assert run("matrix y.csv y.csv --sigma 1").failed_with("missing value at line 3, column 'a'")


def test_numbered_columns_are_the_same_in_every_format(run):
    np.save("x.npy", X)
    pd.DataFrame(Y.to_numpy()).to_csv("y.csv")
    assert get_distance(
        run("matrix x.npy y.csv --json --squared --sigma 3 --columns 1")
    ) == compute_expected(X.b, Y.b)


def test_headerless_reference_rejects_differing_column_orders(run):
    np.save("x.npy", X)
    Y.to_csv("y.csv"), Y[["c", "b", "a"]].to_csv("z.csv")
    assert run("test x.npy z.csv --seed 0 y.csv").failed_with(
        "different orders", "x.npy has no header"
    )


def test_columns_and_exclude_select_columns(run):
    labeled = Y.assign(id=range(20), note='two\nlines, "quoted"').to_csv(index=False)
    assert get_distance(run_matrix(run, labeled, "--exclude", "ID, note")) == compute_expected()
    completed = run_matrix(run, labeled, "--columns", "c", "--columns", "A")
    assert get_distance(completed) == compute_expected(X[["c", "a"]], Y[["c", "a"]])
    assert run_matrix(run, CLEAN, "--exclude", "idd").failed_with("no file has the column 'idd'")
    assert run_matrix(run, CLEAN, "--columns", "z").failed_with("x.csv has no column 'z'")


def test_extra_batch_column_is_dropped_with_a_note(run):
    completed = run_matrix(run, Y.assign(extra="x").to_csv(index=False))
    assert get_distance(completed) == compute_expected()
    assert "left out 'extra'" in completed.err


def test_spaces_match_underscores(run):
    X.add_prefix("unit price ").to_csv("x.csv", index=False)
    Y.add_prefix("Unit_Price_").iloc[:, ::-1].to_csv("y.csv", index=False)
    assert get_distance(run("matrix x.csv y.csv --json --squared --sigma 3")) == compute_expected()


def test_first_label_with_hash_prefix_is_data(run):
    Path("s.csv").write_text("#general,1\nrandom,2\nrandom,3\n")
    (record,) = run("transitions s.csv --state 0 --no-header --json").records
    assert (record["labels"], record["steps"]) == (["#general", "random"], 2)


@pytest.mark.parametrize("marks", [",.", ".,", "\N{NO-BREAK SPACE},", " ."])
def test_thousands_separators_are_parsed(marks, run):
    large = Y * [1, 1, 1000]
    text = large.to_csv(index=False, sep=";", float_format="{:,.4f}".format)
    assert get_distance(
        run_matrix(run, text.translate(str.maketrans(",.", marks)))
    ) == compute_expected(y=large)


def test_booleans_are_numbers(run):
    assert get_distance(run_matrix(run, (Y > 0).to_csv(index=False))) == compute_expected(y=Y > 0)


def test_compressed_files_and_special_file_names_are_read(run):
    assert (
        get_distance(run_matrix(run, gzip.compress(CLEAN.encode()), name="y.csv.gz"))
        == compute_expected()
    )
    assert (
        get_distance(run_matrix(run, gzip.compress(CLEAN.encode()), name="Y.CSV.GZ"))
        == compute_expected()
    )
    assert get_distance(run_matrix(run, CLEAN, name="it's [1]*; a=b.TSV")) == compute_expected()


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("zst", zstd)])
def test_compressed_file_is_read_unless_truncated(suffix, codec, run):
    name, data = f"y.csv.{suffix}", codec.compress(CLEAN.encode())
    assert get_distance(run_matrix(run, data, name=name)) == compute_expected()
    assert run_matrix(run, data[:-20], name=name).failed_with(f"{name} cannot be decompressed")


def test_csv_is_read_from_a_pipe(run):
    reader, writer = os.pipe()
    os.write(writer, CLEAN.encode())
    os.close(writer)
    assert get_distance(run_matrix(run, None, name=f"/dev/fd/{reader}")) == compute_expected()
    os.close(reader)


PARQUET = {
    "plain": Y,
    "filtered, so the index is stored": Y.set_axis(np.arange(20) ** 2),
    "named index": Y.set_axis(pd.Index(np.arange(20) ** 2, name="id")),
    "reordered, in upper case": Y[["c", "b", "a"]].rename(columns=str.upper),
    "categories": Y.astype("category"),
}


@pytest.mark.parametrize("form", PARQUET)
def test_parquet_variants_give_the_same_distance(form, run):
    PARQUET[form].to_parquet("y.parquet", row_group_size=7)
    assert get_distance(run_matrix(run, None, name="y.parquet")) == compute_expected()


@pytest.mark.parametrize("name", ["y.parq", "y.parquet.zst", "part-0", "y.csv"])
def test_parquet_is_detected_by_magic_bytes(name, run):
    assert (
        get_distance(run_matrix(run, Y.to_parquet(compression="zstd"), name=name))
        == compute_expected()
    )


def test_parquet_directory_is_read_in_part_order(run):
    os.mkdir("y")
    Path("y/_SUCCESS").touch()
    for k in range(20):
        Y[k : k + 1].assign(s=min(k, 18)).to_parquet(f"y/part.{k}.parquet")
    assert get_distance(run_matrix(run, None, name="y")) == compute_expected()
    assert run("transitions y --state s --json").records[0]["matrix"][1][2] == 1


@pytest.mark.parametrize("writer", [pd.DataFrame.to_parquet, pl.DataFrame.write_parquet])
def test_list_column_is_read_as_vectors(writer, run):
    for name, frame in (("x.parquet", X), ("y.parquet", Y)):
        vectors = {"embedding": frame.to_numpy().tolist()}
        writer((pd if writer is pd.DataFrame.to_parquet else pl).DataFrame(vectors), name)
    assert (
        get_distance(run("matrix x.parquet y.parquet --json --squared --sigma 3"))
        == compute_expected()
    )
    assert run("test x.parquet y.parquet").status == 0


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (Y.b.where(Y.index != 4), "missing value at row 4, column 'b'"),
        (pd.Timestamp("2020-01-01"), "the time 2020"),
        ("low", "the text 'low' at row 0, column 'b'"),
        ([[1.0], [1.0, 2.0]] * 10, "lists of 1 to 2 values"),
    ],
)
def test_invalid_parquet_cells_are_located(column, message, run):
    Y.assign(b=column).to_parquet("y.parquet")
    assert run_matrix(run, None, name="y.parquet").failed_with("y.parquet", message)


@pytest.mark.parametrize("name", ["y.parquet", "y.npy", "y.xlsx", "y.csv.gz"])
def test_content_that_mismatches_suffix_is_rejected(name, run):
    assert run_matrix(run, CLEAN, name=name).failed_with(name)


@pytest.mark.parametrize("copies", [1, 2500], ids=["read", "mapped"])
def test_npy_is_read_and_validated(copies, run):
    values = np.array(np.tile(Y, (copies, 1)), order="F")
    np.save("y.npy", values)
    assert run("matrix y.npy y.npy --kernel linear --biased --json").records[0]["matrix"][0][1] == 0
    values[11, 2] = np.nan
    np.save("y.npy", values)
    assert run_matrix(run, None, name="y.npy").failed_with("missing value at row 11, column 2")
    os.truncate("y.npy", os.path.getsize("y.npy") - 8)
    assert run_matrix(run, None, name="y.npy").failed_with("y.npy is not a complete .npy file")


def test_npy_columns_are_matched_by_index(run):
    np.save("y.npy", Y)
    assert get_distance(run_matrix(run, None, name="y.npy")) == compute_expected()


class UnpicklingProbe:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("padding", [1, 2**21], ids=["read", "mapped"])
def test_npy_is_never_unpickled(padding, run):
    np.save("y.npy", np.array([UnpicklingProbe(), "x" * padding]))
    assert run_matrix(run, None, name="y.npy").failed_with("y.npy", "never unpickled")
    assert not os.path.exists("unpickled")


@pytest.mark.parametrize("seed", range(4))
def test_random_pandas_csv_is_read_correctly_or_rejected(seed, run):
    rng, rejected_count = np.random.default_rng(seed), 0
    for _ in range(60):
        width, scale = rng.integers(1, 5), rng.choice([1, 30, 1e4])
        values = rng.normal(size=(rng.choice([3, 9, 70]), width)) * scale
        values = values.round(2) if rng.random() < 0.7 else values.astype(int)
        header, separator = rng.random() < 0.7, rng.choice(list(",;\t|"))
        commas = separator != "," and (header or width > 1) and rng.random() < 0.4
        text = pd.DataFrame(values, columns=list("wxyz"[:width])).to_csv(
            sep=separator,
            decimal=".,"[int(commas)],
            header=bool(header),
            index=bool(header and rng.random() < 0.5),
            quoting=int(rng.integers(2)),
        )
        title = rng.choice(["", "", "Export\n\n"]) if header else ""
        Path("y.csv").write_text(title + text)
        np.save("y.npy", values)
        completed = run("matrix y.csv y.npy --json --biased --sigma 1")
        if completed.status:
            rejected_count += completed.failed_with("pass --")
        else:
            assert get_distance(completed) < 1e-6, title + text
    assert rejected_count < 8


@pytest.mark.parametrize("thread_count", ["1", "2", "7"])
def test_long_file_is_read_identically_for_any_thread_count(run, thread_count):
    long = Y.sample(200_000, replace=True, random_state=0)
    lines = long.to_csv(index=False).splitlines()
    lines[150_000:150_000] = ["", " ,"]
    completed = run_matrix(run, "\n".join(lines), "--threads", thread_count)
    assert get_distance(completed) == compute_expected(y=long)
    for line, cause in ("1,2", "2 cells at line 180001"), ("1,x,3", "line 180001"):
        lines[180_000] = line
        assert run_matrix(run, "\n".join(lines), "--threads", thread_count).failed_with(cause)


def test_space_separated_numbers_with_missing_values(run):
    Path("x.txt").write_text("1 2 3\n4 5 6\n2 2 1\n7 ? 9\n")
    assert run("test x.txt x.txt --json").records[0]["columns"] == ["0", "1", "2"]


def test_code_among_numbers_in_the_first_row_gets_the_advice_that_reads_it(run):
    Path("x.csv").write_text("ticket,fare\nA/5 21171,7\n113803,53\n373450,8\n17463,51\n")
    assert run("test x.csv x.csv").failed_with("'A/5 21171'", "--categories")
    assert run("test x.csv x.csv --categories ticket").status == 0


@pytest.mark.parametrize("closing_cell", ['b"', '"b', "b"])
def test_stray_quotation_marks_raise_with_the_line(closing_cell, run):
    cells = ["a"] * 400
    cells[100], cells[250] = '"a', closing_cell
    Path("x.csv").write_text("size,kind\n" + "".join(f"{k % 7},{x}\n" for k, x in enumerate(cells)))
    assert run("test x.csv x.csv").failed_with("quotation mark", "line 102")


def test_long_cell_with_line_breaks_is_read(run):
    Path("x.csv").write_text(f'size,note\n1,"{"word " * 28_000}\nend"\n2,b\n3,c\n')
    assert run("test x.csv x.csv --json").records[0]["rows"] == 3


@pytest.mark.parametrize("row_count", [10, 200_000])
def test_second_array_in_a_npy_file_raises(row_count, run):
    with open("x.npy", "wb") as file:
        np.save(file, np.zeros(row_count))
        np.save(file, np.ones(5))
    assert run("test x.npy x.npy").failed_with("x.npy has more data after its first array")


@pytest.mark.once
def test_truncation_of_a_mapped_file_exits_with_an_error(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(200_000))
    script = (
        "import os, sys; from meanmap.cli.readers.npy import load_array; "
        "array = load_array(sys.argv[1]); os.truncate(sys.argv[1], 0); array.sum()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, path], capture_output=True, text=True, check=False
    )
    assert (process.returncode, "file was truncated" in process.stderr) == (2, True)
