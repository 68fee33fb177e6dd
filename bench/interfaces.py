"""The command line and the Dask layer, compared with the library calls that they wrap."""

import contextlib
import io
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import meanmap as mm
from bench import baselines
from bench.data import compute_mmd_squared, sample_gaussian_pair
from bench.harness import Baseline, Case
from meanmap.cli import main
from support import hmm_families as families


def run_command(*arguments: str) -> list[dict[str, Any]]:
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        main([*arguments, "--json"])
    return [json.loads(line) for line in output.getvalue().splitlines()]


def compute_cli_statistics(paths: list[str], resample_count: int) -> list[float]:
    return [
        r["statistic"]
        for r in run_command("test", *paths, "--seed=0", f"--resamples={resample_count}")
    ]


def compute_library_statistics(samples: list[np.ndarray], resample_count: int) -> list[float]:
    results = mm.mmd_test_batches(samples[0], samples[1:], n_resamples=resample_count, rng=0)
    return [result.statistic for result in results]


def generate_batch_file_cases(directory: Path) -> Iterator[Case]:
    reference, rows, _ = sample_gaussian_pair(500, 1000 * 30, 4)
    samples = [reference, *np.split(rows, 1000)]
    writers = {
        "npy": lambda sample, path: np.save(path, sample),
        "csv": lambda sample, path: pd.DataFrame(sample, columns=list("abcd")).to_csv(path),
        "parquet": lambda sample, path: pd.DataFrame(sample, columns=list("abcd")).to_parquet(path),
    }
    for suffix, write in writers.items():
        paths = [str(directory / f"{k}.{suffix}") for k in range(len(samples))]
        for sample, path in zip(samples, paths, strict=True):
            write(sample, path)
        for resample_count in (999, 19_999) if suffix == "npy" else (999,):
            yield Case(
                f"test, 1,000 {suffix} files, {resample_count:,} resamples",
                partial(compute_cli_statistics, paths, resample_count),
                [
                    Baseline(
                        "library call", partial(compute_library_statistics, samples, resample_count)
                    )
                ],
            )


def generate_subcommand_cases(directory: Path) -> Iterator[Case]:
    rng, path = np.random.default_rng(0), str(directory / "table.csv")

    def run_matrix_command(*arguments: str) -> list[list[float]]:
        return run_command(*arguments)[0]["matrix"]

    def compute_crosstab() -> pd.DataFrame:
        table = pd.read_csv(path)
        return pd.crosstab(table.page, table.groupby("user").page.shift(-1), normalize="index")

    pages, users = rng.integers(50, size=10**6), rng.integers(10_000, size=10**6)
    pd.DataFrame({"user": users, "page": np.char.add("page ", pages.astype(str))}).to_csv(path)
    meanmap_call = partial(run_matrix_command, "transitions", path, "--state=page", "--by=user")
    yield Case(
        "transitions, 10⁶ rows of CSV", meanmap_call, [Baseline("pandas", compute_crosstab, 1)]
    )

    def compute_distances() -> np.ndarray:
        groups = pd.read_csv(path).groupby("day")
        return baselines.compute_mmd_matrix([g.iloc[:, :-1].to_numpy() for _, g in groups], 6.0)

    table = pd.DataFrame(rng.normal(size=(10_000, 20))).add_prefix("x")
    table.assign(day=rng.integers(30, size=10_000)).to_csv(path, index=False)
    meanmap_call = partial(run_matrix_command, "matrix", path, "--by=day", "--sigma=6", "--squared")
    yield Case(
        "matrix, 10,000 × 20 CSV, 30 groups",
        meanmap_call,
        [Baseline("pandas, NumPy", compute_distances, 1)],
    )

    paths = [str(directory / f"model{k}.npy") for k in range(50)]
    for name in paths:
        np.save(name, families.make_classical(rng, 6, 4))
    baseline = Baseline(
        "dense loop", lambda: baselines.compute_ghmm_score_matrix(list(map(np.load, paths))), 1
    )
    yield Case(
        "ghmm, 50 files of 6 states", partial(run_matrix_command, "ghmm", *paths), [baseline]
    )


def generate_dask_cases() -> Iterator[Case]:
    import dask.array as da
    from dask.distributed import Client

    X, Y, sigma = sample_gaussian_pair(50_000, 50_000, 8)
    dask_arrays = [da.from_array(Z, chunks=(7000, 8)) for Z in (X, Y)]
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        mm.distributed.mmd_matrix(np.split(X[:16_000], 2))  # Warm-up: workers import meanmap.
        meanmap_call = partial(
            mm.distributed.maximum_mean_discrepancy, *dask_arrays, mm.RBF(sigma), squared=True
        )
        yield Case(
            "Dask MMD 100,000 rows, 2 workers",
            meanmap_call,
            [
                Baseline(
                    "two local threads", partial(compute_mmd_squared, X, Y, mm.RBF(sigma)), 0.75
                )
            ],
        )
        rows = da.random.default_rng(0).normal(size=(10**7, 8), chunks=(250_000, 8))
        test = partial(mm.distributed.mmd_test, rows[: 5 * 10**6], rows[5 * 10**6 :])
        yield Case("Dask default mmd_test, 10⁷ rows, 2 workers", test)


def generate_cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as directory:
        yield from generate_batch_file_cases(Path(directory))
        yield from generate_subcommand_cases(Path(directory))
    yield from generate_dask_cases()
