"""Optional baselines from third-party packages. Each runs only if its package is installed."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

import meanmap as mm
from bench import baselines
from bench.data import compute_mmd_squared, sample_gaussian_pair
from bench.harness import Baseline, Case
from support import hmm_families as families


def check_installed(package: str) -> bool:
    if find_spec(package) is None:
        print(f"{package} is not installed, so its cases are skipped", file=sys.stderr)
    return find_spec(package) is not None


def compute_torch_mmd(X: np.ndarray, Y: np.ndarray, sigma: float, block_size: int) -> float:
    import torch

    torch.set_num_threads(mm.get_num_threads())
    x, y = (
        [torch.from_numpy(side) for side in baselines.compute_exponent_factors(Z, sigma)]
        for Z in (X, Y)
    )
    buffer = torch.empty(block_size * block_size, dtype=torch.float64)

    def sum_kernel(left: torch.Tensor, right: torch.Tensor, upper: bool) -> float:
        result = 0.0
        for i, a in enumerate(left.split(block_size)):
            for j, b in enumerate(right.split(block_size)[i * upper :]):
                tile = torch.mm(a, b.T, out=buffer[: len(a) * len(b)].view(len(a), len(b)))
                result += tile.exp_().sum().item() * (2 if upper and j > 0 else 1)
        return result

    xx, yy = sum_kernel(*x, True) - len(X), sum_kernel(*y, True) - len(Y)
    return baselines.compute_mmd_from_sums(xx, yy, sum_kernel(x[0], y[1], False), len(X), len(Y))


def compute_keops_mmd(X: np.ndarray, Y: np.ndarray, sigma: float) -> float:
    from pykeops.numpy import LazyTensor

    def sum_kernel(A: np.ndarray, B: np.ndarray) -> float:
        a, b = LazyTensor(A[:, None] / sigma), LazyTensor(B[None] / sigma)
        return (-0.5 * a.sqdist(b)).exp().sum(axis=1, backend="CPU").sum()

    return baselines.compute_mmd_from_sums(
        sum_kernel(X, X) - len(X), sum_kernel(Y, Y) - len(Y), sum_kernel(X, Y), len(X), len(Y)
    )


def generate_cases() -> Iterator[Case]:
    has_torch, has_keops = check_installed("torch"), check_installed("pykeops")
    for d in (3, 16, 64, 768) if has_torch or has_keops else ():
        X, Y, sigma = sample_gaussian_pair(5000, 5000, d)
        case = Case(f"MMD 5,000 + 5,000, d={d}", partial(compute_mmd_squared, X, Y, mm.RBF(sigma)))
        if has_torch:
            call, target = partial(compute_torch_mmd, X, Y, sigma), 2 if d <= 64 else None
            case.baselines.append(
                Baseline("blocked PyTorch", call, target, block_sizes=(256, 256, 512, 1024))
            )
        if has_keops and d <= 64:
            compute_keops_mmd(X[:9], Y[:9], sigma)  # compiles the formula
            case.baselines.append(Baseline("PyKeOps", partial(compute_keops_mmd, X, Y, sigma)))
        yield case

    if check_installed("hyppo"):
        from hyppo.ksample import MMD

        X, Y, _ = sample_gaussian_pair(200, 200, 16)
        MMD().test(X[:9], Y[:9], reps=1000, auto=False)  # compiles its loops
        baseline = Baseline(
            "hyppo", lambda: MMD().test(X, Y, reps=1000, auto=False).pvalue, None, 1.0
        )
        yield Case(
            "mmd_test 200 + 200, d=16", lambda: mm.mmd_test(X, Y, mm.RBF()).pvalue, [baseline]
        )

    if check_installed("goodpoints"):
        from goodpoints.ctt import ctt

        X, Y, sigma = sample_gaussian_pair(4**9, 4**9, 10)
        baseline_call = partial(ctt, X, Y, 3, lam=sigma * 2**0.5, null_seed=0, statistic_seed=0)
        meanmap_call = partial(mm.mmd_test, X, Y, mm.RBF(sigma), exact=False)
        yield Case(
            "mmd_test 262,144 + 262,144, d=10",
            meanmap_call,
            [Baseline("goodpoints", baseline_call, 10, None)],
        )

    if check_installed("ruckus"):
        from ruckus.scoring import ghmm_score

        P, Q = (families.make_dense(np.random.default_rng(seed), 32, 4) for seed in (0, 1))
        yield Case(
            "ghmm_score dense, 32 states",
            partial(mm.ghmm_score, P, Q),
            [Baseline("ruckus", partial(ghmm_score, P, Q), 1000)],
        )
