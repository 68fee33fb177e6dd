import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (loads SciPy's own BLAS)
import threadpoolctl

import meanmap as mm

os.environ.setdefault("MPLBACKEND", "agg")
# Idle BLAS threads busy-wait, which slows tests that run in parallel.
threadpoolctl.threadpool_limits(1, "blas")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _use_two_threads():
    mm.set_num_threads(2)


@pytest.fixture(params=[1, 2], ids=["1 thread", "2 threads"])
def thread_count(request):
    mm.set_num_threads(request.param)


@pytest.fixture
def check_thread_invariance():
    """Assert that a function's result is bit-identical on 1, 2 and 5 threads, and return it."""

    def run(function):
        results = []
        for count in (1, 2, 5):
            mm.set_num_threads(count)
            results.append(np.asarray(function()))
        assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()
        return results[0]

    return run


@pytest.fixture
def run_python():
    """Run a script in a new interpreter, and return the completed process."""

    def run(script, check=True, **environment):
        source = "import numpy as np, meanmap as mm\n" + textwrap.dedent(script)
        merged_environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
        process = subprocess.run(
            [sys.executable, "-c", source],
            env=merged_environment,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert not check or process.returncode == 0, process.stderr
        return process

    return run
