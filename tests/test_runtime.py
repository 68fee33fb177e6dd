import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

import meanmap as mm
from meanmap import _native
from meanmap._native import system

UNSET_THREAD_VARIABLES = {"MEANMAP_NUM_THREADS": None, "OMP_NUM_THREADS": None}


def test_build_info_reports_isa_threads_and_eigen():
    isa = os.environ.get("MEANMAP_ISA") or _native.list_runnable_variants()[-1]
    assert mm.build_info() == {"isa": isa, "threads": 2, "eigen": "5.0.1"}


@pytest.mark.once
def test_unsupported_isa_raises_import_error(run_python):
    for isa in {"neon", "avx2", "avx512"} - set(_native.list_runnable_variants()):
        assert (
            f"ImportError: MEANMAP_ISA is '{isa}'"
            in run_python("", check=False, MEANMAP_ISA=isa).stderr
        )


@pytest.mark.once
def test_import_is_silent_and_loads_no_optional_packages(run_python):
    process = run_python("""
        import sys
        mm.mmd_test([0, 1], [2, 3])
        optional_packages = {"scipy", "sklearn", "pandas", "matplotlib", "dask", "duckdb", "tqdm"}
        assert not optional_packages & set(sys.modules)
        assert sum("_meanmap_" in name for name in sys.modules) == 1
    """)
    assert process.stdout == process.stderr == ""


@pytest.mark.once
@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"MEANMAP_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "many"}, system.count_usable_cpus()),
    ],
)
def test_default_thread_count_follows_environment(environment, expected, run_python):
    assert (
        int(
            run_python("print(mm.get_num_threads())", **UNSET_THREAD_VARIABLES | environment).stdout
        )
        == expected
    )


@pytest.mark.once
def test_invalid_thread_counts_raise(run_python):
    assert (
        "MEANMAP_NUM_THREADS is '0'" in run_python("", check=False, MEANMAP_NUM_THREADS="0").stderr
    )
    with pytest.raises(ValueError, match="at least 1"):
        mm.set_num_threads(0)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/jobs/one",
            {
                "jobs/cpu.max": "250000 100000",
                "jobs/one/cpu.max": "max 100000",
                "jobs/memory.max": "5000",
                "jobs/memory.stat": "anon 300\nfile 3000\nshmem 700",
            },
        ),
        (
            "3:cpu,cpuacct:/\n4:memory:/",
            {
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4000",
            },
        ),
    ],
)
def test_cgroup_limits_bound_cpus_and_memory(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(system, "_PROC", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (system.count_usable_cpus(), system.get_available_memory()) == (3, 4000)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    assert system.count_usable_cpus() == 2


def test_available_memory_with_truncated_utf8_process_name(tmp_path, monkeypatch):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/status").write_bytes(b"Name:\t" + "сравнение".encode()[:15])
    monkeypatch.setattr(system, "_PROC", tmp_path)
    assert system.get_available_memory() > 0


@pytest.mark.once
def test_thread_count_is_restored_after_dask_cluster_closes():
    script = """if __name__ == "__main__":
        from dask.distributed import Client
        local = {"host": "127.0.0.1", "dashboard_address": None}
        with Client(n_workers=1, threads_per_worker=1, **local) as c:
            inside = c.submit(eval, "__import__('meanmap').get_num_threads()").result()
        import meanmap
        print(inside, meanmap.get_num_threads())
    """
    environment = {k: v for k, v in os.environ.items() if k not in UNSET_THREAD_VARIABLES}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["1", str(system.count_usable_cpus())]


@pytest.mark.once
def test_clean_exit_while_daemon_thread_writes_progress(run_python):
    for _ in range(4):
        run_python("""
            import sys, threading, time
            class SlowStream:
                def write(self, text):
                    write_started.set()
                    time.sleep(0.002)
                def flush(self):
                    time.sleep(0.002)
            sys.stderr, write_started = SlowStream(), threading.Event()
            def compute_continuously():
                with mm.progress():
                    mm.maximum_mean_discrepancy(*np.ones((2, 99_999, 9)), mm.Laplacian(1))
            threading.Thread(target=compute_continuously, daemon=True).start()
            write_started.wait()
        """)


def test_threadpoolctl_limits_thread_count():
    with threadpoolctl.threadpool_limits(1):
        assert mm.get_num_threads() == 1
    assert mm.get_num_threads() == 2


def test_concurrent_calls_match_serial_calls(rng):
    mm.set_num_threads(3)
    samples = rng.normal(size=(24, 2, 600, 3))

    def compute_statistics(pair):
        return mm.maximum_mean_discrepancy(*pair), mm.mmd_test(
            *pair, n_resamples=19, rng=0
        ).statistic

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(compute_statistics, samples)) == [
            compute_statistics(pair) for pair in samples
        ]


def test_forked_children_work_while_thread_pool_is_busy(run_python):
    run_python("""
        import os, signal, threading
        mm.set_num_threads(3)
        X, Y = np.random.default_rng(0).normal(size=(2, 1500, 3))
        expected = mm.maximum_mean_discrepancy(X, Y)
        def compute_continuously():
            while True:
                mm.maximum_mean_discrepancy(X, Y)
        threading.Thread(target=compute_continuously, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                is_equal = mm.maximum_mean_discrepancy(X, Y) == expected
                os._exit(0 if is_equal and len(os.listdir("/proc/self/task")) == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.once
@pytest.mark.parametrize(
    ("row_count", "kernel"), [(100, None), (1500, None), (30_000, None), (2000, "f")]
)
def test_clean_exit_while_daemon_threads_are_in_native_call(row_count, kernel, run_python):
    for _ in range(3):
        process = run_python(
            f"""
            import threading, time
            X, f = np.random.default_rng(0).normal(size=({row_count}, 3)), lambda A, B: A @ B.T
            def compute_continuously():
                while True:
                    mm.maximum_mean_discrepancy(X, X, {kernel})
            for _ in range(3):
                threading.Thread(target=compute_continuously, daemon=True).start()
            time.sleep(0.03)
        """,
            OPENBLAS_NUM_THREADS="1",
        )
        assert process.stderr == ""


LONG_CALLS = {
    "sums": "mm.maximum_mean_discrepancy(X, X, k)",
    "expansion": "mm.maximum_mean_discrepancy(Z, Z, mm.RBF(1))",
    "test": "mm.mmd_test(X, X, k, exact=True)",
    "batches": "mm.mmd_test_batches(X, np.split(X, 2000), k, n_resamples=99)",
    "hsic": "mm.hsic_test(X, X, k, k, exact=True)",
    "solve": "mm.kernel_chain_rule(K, K, X[:7000, 0])",
    "matrix": "mm.mmd_matrix(X[:45_000].reshape(-1, 3, 2), None, k)",
    "herding": "mm.Embedding(X[:999], None, k).herd(2 * 10**7)",
    "words": "mm.ghmm_word_score(P, P, 10**10)",
    "scores": "mm.ghmm_score_matrix([P] * 500)",
}


def test_sigint_interrupts_long_calls_and_library_stays_usable(run_python):
    """A call that ignored SIGINT would complete, and close its reporter with finished=True."""
    process = run_python(f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        X, k, K = rng.normal(size=(400_000, 2)), mm.Laplacian(1), np.eye(7000)
        P = rng.dirichlet(np.ones(200), size=100).reshape(100, 2, 100).transpose(1, 0, 2)
        Z, expected = np.hstack([X, X[::-1]]), mm.hsic(X[:900], X[:900])
        finished_flags = []
        from meanmap._native.progress import ProgressReporter
        ProgressReporter.close = lambda reporter, finished: finished_flags.append(finished)
        def update(reporter, fraction):
            # Ten polls distinguish the long native call from the short preprocessing calls.
            reporter.poll_count = getattr(reporter, "poll_count", 0) + 1
            if reporter.poll_count == 10 and timers:
                timers.pop().start()
            return True
        ProgressReporter.update = update
        for name, call in {LONG_CALLS!r}.items():
            for thread_count in (1, 2):
                mm.set_num_threads(thread_count)
                timers = [threading.Timer(0.001, os.kill, (os.getpid(), signal.SIGINT))]
                try:
                    eval(compile(call, name, "eval"))
                except KeyboardInterrupt:
                    print(name if finished_flags[-1:] == [False] else "late")
                finished_flags.clear()
                assert mm.hsic(X[:900], X[:900]) == expected
    """)
    assert process.stdout.split() == [name for name in LONG_CALLS for _ in range(2)]


def test_subnormals_are_preserved_in_callbacks_and_after_calls(rng):
    tiny = 1e-308

    def check_subnormals(A, B):
        assert tiny / 100 > 0
        return A @ B.T

    mm.maximum_mean_discrepancy(*rng.normal(size=(2, 600, 2)), check_subnormals)
    assert tiny / 100 > 0


def test_progress_bar_appears_only_inside_context(capsys):
    import time

    def compute_gram_slowly(A, B):
        time.sleep(0.02)
        return A @ B.T

    with mm.progress():
        mm.maximum_mean_discrepancy([0, 1], [2, 3])
        assert capsys.readouterr().err == ""
        mm.maximum_mean_discrepancy(range(1500), range(1500), compute_gram_slowly)
        assert "MMD: 100%" in capsys.readouterr().err
    mm.maximum_mean_discrepancy(range(1500), range(1500), compute_gram_slowly)
    assert capsys.readouterr() == ("", "")


@pytest.mark.once
def test_oversized_allocations_raise_under_address_space_limit(run_python):
    run_python("""
        import resource, pytest
        K = np.eye(6000)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20, -1))
        with pytest.raises(MemoryError, match="10,000 x 10,000 Gram matrix needs 0.80 GB"):
            mm.RBF(1)(np.zeros(10_000))
        with pytest.raises(MemoryError, match="ConditionalEmbedding"):
            mm.kernel_sum_rule(K, K, K[0])
        assert mm.maximum_mean_discrepancy(np.zeros(2000), np.ones(2000)) > 0
    """)


@pytest.mark.once
def test_repeated_calls_do_not_leak_memory_or_references(run_python):
    run_python("""
        import sys
        X, k, P = np.arange(8.0), mm.RBF(1), np.full((2, 2, 2), 0.25)
        K = k(X)
        def run_calls():
            k(X), mm.maximum_mean_discrepancy(X, X), mm.witness_function(X, X, X, k)
            mm.mmd_test(X, X, k, n_resamples=9, rng=0), mm.hsic(X, X, k, k), mm.ghmm_score(P, P)
            mm.kernel_sum_rule(K, K, X), mm.kernel_chain_rule(K, K, X)
            mm.probability_matrix(X, X, X)
            try:
                mm.kernel_sum_rule(K, -K, X)
            except np.linalg.LinAlgError:
                pass
        def measure_usage(iteration_count):
            for _ in range(iteration_count):
                run_calls()
            return int(open("/proc/self/statm").read().split()[1]), sys.getrefcount(X)
        pages, references = measure_usage(1000)
        later_pages, later_references = measure_usage(10_000)
        assert later_pages - pages < 50 and later_references == references
    """)


@pytest.mark.once
def test_missing_extra_error_names_the_extra(run_python):
    run_python("""
        import sys, pytest
        for package in ("sklearn", "tqdm", "matplotlib", "dask"):
            sys.modules[package] = None
        for extra, load_feature in {
            "sklearn": lambda: mm.ConditionalEmbedding,
            "progress": mm.progress().__enter__,
            "plot": lambda: mm.plot,
            "dask": lambda: mm.distributed,
        }.items():
            with pytest.raises(ImportError, match=f"the '{extra}' extra"):
                load_feature()
    """)
