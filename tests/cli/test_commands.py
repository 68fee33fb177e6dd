import csv
import io
import os
import pty
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanmap as mm
from meanmap.cli.arguments import parse_arguments
from support import hmm_families as families

pytestmark = pytest.mark.once


@pytest.fixture
def samples(run, rng):
    """A reference, a batch like it, and a batch that has drifted."""
    arrays = [rng.normal(shift, size=(n, 3)) for shift, n in ((0, 200), (0, 40), (1, 55))]
    for name, array in zip(("ref", "same", "moved"), arrays, strict=True):
        np.save(name, array)
    return arrays


def test_results_match_mmd_test_batches(run, samples):
    completed = run("test ref.npy same.npy moved.npy --seed 3 --json")
    results = mm.mmd_test_batches(samples[0], samples[1:], rng=3)
    assert (completed.status, completed.err) == (0, "")
    for record, result in zip(completed.records, results, strict=True):
        for field in ("statistic", "mmd_squared", "pvalue", "adjusted_pvalue", "n_resamples"):
            assert record[field] == getattr(result, field)
    assert [(r["file"], r["drift"]) for r in completed.records] == [
        ("same.npy", False),
        ("moved.npy", True),
    ]


def test_reported_seed_reproduces_the_run(run, samples):
    first = run("test ref.npy same.npy --json")
    assert run(f"test ref.npy same.npy --json --seed {first.records[0]['seed']}") == first
    table = run("test ref.npy same.npy")
    assert (
        run(f"test ref.npy same.npy --seed {table.out.split('seed: ')[1].split(',')[0]}") == table
    )


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("--sigma 2", mm.RBF(2)),
        ("--kernel Laplacian", mm.Laplacian()),
        ("--kernel matern --nu 0.5 --sigma 2", mm.Matern(2, 0.5)),
        ("--kernel imq", mm.InverseMultiquadric()),
        ("--kernel polynomial --degree 2 --gamma 3 --coef0 0", mm.Polynomial(2, 3, 0)),
        ("--kernel linear", mm.Linear()),
    ],
)
def test_kernel_options_select_the_kernel(options, kernel, run, samples):
    (record,) = run(f"test ref.npy moved.npy --json --resamples 19 --threads 1 {options}").records
    expected = mm.maximum_mean_discrepancy(samples[0], samples[2], kernel, squared=True)
    assert (record["statistic"], record["n_resamples"]) == (pytest.approx(expected), 19)
    assert mm.get_num_threads() == 1


def test_delta_compares_labels(run):
    Path("a.csv").write_text("sky,n\nsun,1\nsun,1\nrain,2\n")
    Path("b.csv").write_text("n,sky\n2.0,rain\n2.0,rain\n")
    completed = run("matrix a.csv b.csv --kernel delta --biased --squared --json")
    assert completed.records[0]["matrix"][0][1] == pytest.approx(8 / 9)


def test_label_parsing_is_independent_of_other_rows(run):
    Path("a.csv").write_text("zip,ok\n10001,TRUE\n2.50,FALSE\n02139,TRUE\n")
    pd.DataFrame({"zip": [10001, 2.5], "ok": [True, False]}).to_parquet("b.parquet")
    completed = run("matrix a.csv b.parquet --kernel delta --biased --squared --json")
    assert completed.records[0]["matrix"][0][1] == pytest.approx(2 * (1 / 6) ** 2 + (1 / 3) ** 2)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("s\n10.00\n2.50\n10.00", [2.5, 10]),
        ("s\n1.10\n1.1\n1.10", ["1.1", "1.10"]),
        ("s\nStage 1\nStage 2\nStage 1", ["Stage 1", "Stage 2"]),
        ("s\nlight rain\nheavy rain\nsun\nheavy rain\nsun", ["heavy rain", "light rain", "sun"]),
        ('"s"\n"1" "a"\n"2" "b"\n"3" "a"', ["a", "b"]),
        ("s\nA\nB\nB\nA\n1\nA", ["1", "A", "B"]),
    ],
)
def test_state_labels_are_parsed_and_sorted(text, labels, run):
    Path("s.csv").write_text(text)
    (record,) = run("transitions s.csv --state s --json").records
    assert (record["labels"], record["steps"]) == (
        labels,
        len(text.split("\n")) - 2,
    )


def test_exit_status_reports_drift_and_failure(run, samples):
    assert run("test ref.npy same.npy --seed 0 --fail-on-drift").status == 0
    assert run("test ref.npy same.npy moved.npy --fail-on-drift").status == 1
    assert run("test ref.npy moved.npy --fail-on-drift --alpha 0.0001").status == 1
    assert run("test ref.npy moved.npy gone.npy --fail-on-drift").status == 2


def test_invalid_batches_do_not_stop_valid_ones(run, samples):
    np.save("narrow", samples[1][:, :2])
    np.save("single", samples[1][:1])
    completed = run(
        "test ref.npy gone.npy same.npy narrow.npy single.npy . moved.npy --seed 0 --json"
    )
    assert completed.failed_with("4 of 6 batches failed")
    assert completed.records[0] == {
        "file": "gone.npy",
        "error": "gone.npy: No such file or directory",
    }
    good = [record for record in completed.records if "error" not in record]
    assert good == run("test ref.npy same.npy moved.npy --seed 0 --json").records
    assert "but narrow.npy has shape (40, 2)" in run("test ref.npy narrow.npy same.npy").out
    assert run("test ref.npy gone.npy --plot none.png").failed_with("1 of 1")


def test_mapped_files_can_exceed_soft_descriptor_limit(run, run_python):
    np.save("wide", np.eye(2, 70_000))
    run_python("""
        import resource, meanmap.cli
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 1000))
        assert meanmap.cli.main(["matrix", *["wide.npy"] * 30, "--sigma", "1"]) == 0
    """)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "COMMAND"),
        ("test ref.npy", "BATCH"),
        ("test gone.npy same.npy", "gone.npy: No such file"),
        ("test ref.npy same.npy --seed -1", "--seed"),
        ("test ref.npy same.npy --alpha 5", "--alpha"),
        ("test ref.npy same.npy --sigma 0", "sigma must be finite and positive"),
        ("test ref.npy same.npy --kernel linear --sigma 1", "--sigma does not apply"),
        ("test ref.npy same.npy --resamples 1000000000000", "use fewer resamples"),
        ("test ref.npy same.npy --output ref.npy", "--output"),
        ("test ref.npy same.npy --output no/out.csv", "no directory no"),
        ("test ref.npy same.npy --plot out.gif", ".png"),
        ("matrix ref.npy", "--by"),
        ("matrix ref.npy --by color", "no header"),
        ("matrix ref.npy --by 1", "has only 1 row"),
        ("transitions ref.npy", "--state"),
        ("ghmm ref.npy", "ref.npy has shape (200, 3)"),
    ],
)
def test_errors_are_one_line(arguments, message, run, samples):
    completed = run(arguments)
    assert completed.failed_with(message)
    assert completed.out == ""


def test_matrix_of_files_or_groups_matches_mmd_matrix(run, samples, rng):
    expected = mm.mmd_matrix(samples, None, mm.Tabular())
    assert run("matrix ref.npy same.npy moved.npy --json").records[0]["matrix"] == expected.tolist()
    (plain,) = run("matrix ref.npy same.npy moved.npy --json --kernel rbf").records
    assert plain["matrix"] == mm.mmd_matrix(samples).tolist()
    frame = pd.DataFrame(np.vstack(samples), columns=list("abc"))
    frame["Day"] = np.repeat([2, 9, 10], list(map(len, samples)))
    frame.sample(frac=1, random_state=0).to_csv("all.csv")
    table = pd.read_csv(io.StringIO(run("matrix all.csv --by day --csv").out), index_col=0)
    assert table.index.tolist() == [2, 9, 10]
    assert_allclose(table, expected, rtol=0, atol=1e-12)
    assert run("matrix all.csv --by day").out.splitlines()[1].split() == [
        "2",
        *(f"{value:.4f}" for value in expected[0]),
    ]


def test_transitions_do_not_join_trajectories(run):
    Path("visits.csv").write_text("user,page\nann,home\nbo,shop\nann,home\nbo,shop\n")
    (record,) = run("transitions visits.csv --state page --by user --json").records
    assert (record["labels"], record["matrix"]) == (["home", "shop"], [[1, 0], [0, 1]])
    assert run("transitions visits.csv --state PAGE --json").records[0]["matrix"] == [
        [0, 1],
        [1, 0],
    ]
    assert run("transitions visits.csv --state page --lag 2 --json").records[0]["steps"] == 2


@pytest.mark.parametrize("name", ["path.csv", "path.npy", "path.parquet"])
def test_unvisited_state_requires_a_policy(name, run):
    frame = pd.DataFrame({"state": [0, 0, 1, 0, 2]})
    frame.to_csv("path.csv"), frame.to_parquet("path.parquet"), np.save("path", frame.state)
    arguments = f"transitions {name}" + " --state state" * (name != "path.npy")
    assert run(arguments).failed_with("leaves 2", "--unvisited absorbing")
    (record,) = run(f"{arguments} --unvisited absorbing --json").records
    assert record["labels"] == [0, 1, 2]
    assert_allclose(record["matrix"], [[1 / 3] * 3, [1, 0, 0], [0, 0, 1]])


def test_state_labels_are_normalized_and_validated(run):
    Path("s.csv").write_text("state\n007\n7\n 7\nNA\n007\n")
    assert run("transitions s.csv --state state --json").records[0]["labels"] == ["007", "7", "NA"]
    Path("s.csv").write_text("state\ncaf\u00e9\ncafe\u0301\nCaf\u00e9\ncaf\u00e9\n", "utf-8")
    completed = run("transitions s.csv --state state --json")
    assert completed.records[0]["labels"] == ["Café", "café"]
    assert "'Café' and 'café' count as different labels" in completed.err
    Path("s.csv").write_text("light rain\nsun\nsun\nlight rain\n")
    assert run("transitions s.csv").failed_with("'light rain'", "--header or --no-header")
    assert run("transitions s.csv --no-header --json").records[0]["steps"] == 3
    Path("s.csv").write_text("day,state\n1,a\n2,\n3,a\n")
    assert run("transitions s.csv --state day --by state").failed_with("a missing value", "line 3")


def test_gap_counts_and_per_options_give_expected_counts(run):
    states = ["a", "a", "b", "b", "", "a", "a", "?", "b", "b", "b", "a"]
    pd.DataFrame({"s": states, "site": [1] * 10 + [2] * 2}).to_csv("log.csv", index=False)
    arguments = "transitions log.csv --state s --gap ? --counts"
    assert run(f"{arguments} --json").records[0]["matrix"] == [[2, 1], [1, 3]]
    records = run(f"{arguments} --per site --json --plot sites.png").records
    assert [(r["group"], r["matrix"], r["steps"]) for r in records] == [
        (1, [[2, 1], [0, 2]], 5),
        (2, [[0, 0], [1, 0]], 1),
    ]
    assert run(f"{arguments} --per site --csv").out.split()[::2] == [
        "group,,a,b",
        "1,b,0,2",
        "2,b,1,0",
    ]
    assert run(f"{arguments} --per site").out.split("\n\n")[1] == "2\n   a  b\na  0  0\nb  1  0\n"
    assert run("transitions log.csv --state s --per site").failed_with("the group 2 of log.csv")
    np.save("coded", [0, 1, -1.0, 1, 0, np.nan, 0])
    (record,) = run("transitions coded.npy --gap=-1 --json").records
    assert (record["labels"], record["matrix"]) == ([0, 1], [[0, 1], [1, 0]])


def test_word_scores_use_start_option(run):
    models = [mm.symbol_matrices([[p, 1 - p], [0, 1]], np.eye(2)) for p in (0.9, 0.2)]
    np.save("p", models[0]), np.save("q", models[1]), np.save("start", [1, 0])
    assert run("ghmm p.npy q.npy --length 5").failed_with(
        "p.npy has the transient state 0", "pass --start"
    )
    expected = mm.ghmm_word_score(*models, 5, [1, 0], [1, 0])
    for starts in ("--start 0", "--start start.npy --start 0"):
        (record,) = run(f"ghmm p.npy q.npy --length 5 --json {starts}").records
        assert_allclose(record["matrix"], [[1, expected], [expected, 1]])
    assert run("ghmm p.npy q.npy --length 5 --start 2").failed_with("no state 2")
    assert run("ghmm p.npy q.npy --start 0").failed_with("pass --length")


def test_ghmm_matches_library_and_names_files_in_errors(run, rng):
    models = [families.make_dense(rng, n, 2) for n in (2, 5)]
    np.save("p", models[0]), np.save("q", models[1]), np.save("r", families.make_dense(rng, 2, 3))
    (record,) = run("ghmm p.npy q.npy --json").records
    assert record == {"labels": ["p.npy", "q.npy"], "matrix": mm.ghmm_score_matrix(models).tolist()}
    assert run("ghmm p.npy r.npy").failed_with("p.npy has shape (2, 2, 2) but r.npy has")


def test_ghmm_accepts_a_repeated_file(run, rng):
    np.save("p", families.make_dense(rng, 3, 2))
    for options in ("", "--length 3"):
        (record,) = run(f"ghmm p.npy p.npy --json {options}").records
        assert_allclose(record["matrix"], np.ones((2, 2)))


def test_info_prints_build_info_and_version(run):
    assert mm.build_info().items() <= run("info --json").records[0].items()
    assert mm.__version__ in run("info").out


def test_labels_are_escaped_in_terminal_csv_and_figure(run):
    labels = ["=1+1", r"$\nonsense$", "\x1b[2Jgone"]
    pd.DataFrame({"state": labels * 2}).to_csv("s.csv")
    assert "\x1b" not in run("transitions s.csv --state state").out
    assert run("transitions s.csv --state state -o out.csv --plot out.svg").status == 0
    assert "'=1+1" in next(csv.reader(Path("out.csv").read_text().splitlines()))
    assert r"$\nonsense$" in Path("out.svg").read_text()


def test_output_file_is_written_atomically(run, samples, monkeypatch):
    assert run("test ref.npy same.npy moved.npy --seed 0 -o out.json --plot out.png").out == ""
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    written, files = Path("out.json").read_text(), sorted(os.listdir())
    assert written == run("test ref.npy same.npy moved.npy --seed 0 --json").out

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert run("test ref.npy same.npy -o out.json").failed_with("out.json: No space left")
    assert (Path("out.json").read_text(), sorted(os.listdir())) == (written, files)


def test_output_never_replaces_an_input(run):
    Path("s.csv").write_text("state\n1\n1\n")
    assert run("transitions s.csv -o ./s.csv").failed_with("would overwrite an input")


@pytest.mark.parametrize("name", ["test", "matrix", "transitions", "ghmm", "info"])
def test_each_help_has_an_example_that_parses(name, run, capsys):
    with pytest.raises(SystemExit, match="0"):
        run(f"{name} --help")
    example = capsys.readouterr().out.split("example:")[1].split()
    assert parse_arguments(example[1:]).command == name


def test_base_install_reads_npy_and_names_missing_extras(run, samples, run_python):
    completed = run_python("""
        import sys
        sys.modules["pyarrow"] = sys.modules["matplotlib"] = sys.modules["tqdm"] = None
        from meanmap.cli import main
        assert main("test ref.npy same.npy".split()) == 0
        assert main("test ref.csv same.npy".split()) == 2
        assert main("test ref.npy same.npy --plot out.png".split()) == 2
    """)
    tables, plot = completed.stderr.splitlines()
    assert "meanmap[tables]" in tables
    assert "meanmap[plot]" in plot


def test_progress_bars_appear_only_on_a_terminal(run, rng):
    np.save("big", rng.normal(size=(16_000, 2)))
    command = [sys.executable, "-m", "meanmap", "test", "big.npy", "big.npy", "--threads", "1"]
    controller, terminal = pty.openpty()
    # A job in the background inherits an ignored SIGINT, but not a handled one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.DEVNULL) as process:
        signal.signal(signal.SIGINT, before)
        os.close(terminal)
        output = b""
        while b"%" not in output:
            output += os.read(controller, 100)  # raises if the command ends without a bar
        process.send_signal(2)
        assert process.wait() == 130
    os.close(controller)
    assert (
        subprocess.run([*command, "--resamples", "19"], capture_output=True, check=True).stderr
        == b""
    )


@pytest.mark.parametrize(
    ("script", "status", "log"),
    [
        ("m --fail-on-drift >/dev/full 2>&1", 2, ""),
        ("m >&- 2>>log", 2, "standard output is closed"),
        ("m >>log 2>&-", 0, "moved.npy"),
        ("m --output out >&- && cat out >>log", 0, "moved.npy"),
        ("{ m --output /dev/stdout; echo later; } >>log", 0, "alpha: 0.05\nlater"),
    ],
)
def test_exit_status_with_full_closed_or_shared_streams(script, status, log, samples):
    Path("log").write_text("earlier\n")
    command = f'm() {{ "{sys.executable}" -m meanmap test ref.npy moved.npy "$@"; }}; {script}'
    assert subprocess.run(["bash", "-c", command], check=False).returncode == status
    assert Path("log").read_text().startswith("earlier\n")
    assert log in Path("log").read_text()


def test_a_carriage_return_in_a_label_is_quoted(run):
    pd.DataFrame({"s": ["a\rb", "c"] * 2}).to_parquet("s.parquet")
    rows = list(csv.reader(io.StringIO(run("transitions s.parquet --state s --csv").out)))
    assert [row[0] for row in rows] == ["", "a\rb", "c"]


@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.json"])
def test_large_matrix_is_written_with_bounded_memory(name, run):
    np.save("s", np.tile(np.arange(700), 2))
    tracemalloc.start()
    assert run("transitions s.npy -o", name).status == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * 700**2


def test_an_internal_error_can_show_its_traceback(run, samples, monkeypatch):
    monkeypatch.setattr(mm, "mmd_matrix", lambda *arguments: {}["oops"])
    assert run("matrix ref.npy same.npy").failed_with("KeyError('oops')", "MEANMAP_TRACEBACK=1")
    monkeypatch.setenv("MEANMAP_TRACEBACK", "1")
    assert "matrix.py" in run("matrix ref.npy same.npy").err


def test_empty_line_in_one_column_file_is_a_missing_state(run):
    for end in ("\n", "\r\r\n"):
        Path("log.csv").write_bytes("state\na\nb\n\nb\na\n".replace("\n", end).encode())
        completed = run("transitions log.csv --state state --counts --json")
        assert completed.records[0]["matrix"] == [[0, 1], [1, 0]]
        assert "an empty line splits the trajectory" in completed.err


def test_missing_or_singleton_group_does_not_stop_other_groups(run, rng):
    days = ["2024-01-02", None, "2024-01-01", "(missing)"] * 15 + ["2024-01-03"]
    pd.DataFrame({"x": rng.normal(size=61), "day": days}).to_parquet("days.parquet")
    completed = run("matrix days.parquet --by day --json")
    assert completed.records[0]["labels"] == ["(missing)", "2024-01-01", "2024-01-02"]
    assert "groups of one row, '2024-01-03'" in completed.err
    records = run("test days.parquet days.parquet --by day --json").records
    assert [record.get("rows") for record in records] == [30, 15, 15, None]


def test_min_distance_may_exceed_one_and_errors_name_options(run, rng):
    pd.DataFrame({"x": rng.normal(size=50), "g": np.arange(50) // 2}).to_csv("a.csv", index=False)
    pd.DataFrame({"x": rng.normal(9, 0.1, 50), "g": 0}).to_csv("b.csv", index=False)
    assert run("test a.csv b.csv --min-distance 1.05 --columns x --fail-on-drift").status == 1
    assert run("test a.csv b.csv --kernel delta").failed_with(
        "omit --kernel, or use --kernel tabular"
    )
    assert run("test a.csv b.csv --group g --dependence serial").failed_with("--dependence serial")
