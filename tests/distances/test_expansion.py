"""The linear-time expansion of low-dimensional Gaussian sums, compared with sums over all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import meanmap as mm
from meanmap._kernels.inputs import KernelInputs
from meanmap._native import core
from meanmap.distances import may_use_expansion
from support import oracles


def sample_with_sentinels(rng, size):
    return np.where(rng.random(size) < 0.01, -9999, rng.normal(size=size))


def compute_tiled_fraction(kernel, *samples):
    specs = KernelInputs(kernel, list(samples), None).make_specs()
    return core.estimate_tiled_fraction(specs, samples, sum(map(len, samples)) ** 2 / 2)


SAMPLERS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "timestamps": lambda rng, size: 1e9 + rng.normal(size=size),
    "integers at 2**52": lambda rng, size: 2.0**52 + rng.integers(3, size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size=size),
    "sentinels": sample_with_sentinels,
    "float32": lambda rng, size: rng.normal(size=size).astype("f4"),
    "constant": lambda rng, size: np.full(size, 7.0),
}


@pytest.mark.parametrize("feature_count", [1, 2, 3])
@pytest.mark.parametrize("distribution", SAMPLERS)
def test_mmd_and_witness_match_oracle(distribution, feature_count, rng):
    X, Y = (
        SAMPLERS[distribution](rng, (1900, feature_count)),
        SAMPLERS[distribution](rng, (1501, feature_count)),
    )
    kernel = mm.RBF(np.linspace(1.5, 3, feature_count))
    assert compute_tiled_fraction(kernel, X, Y) < 0.5
    K = oracles.compute_gram(kernel, np.vstack([X, Y], dtype=float) - X[0])
    expected = oracles.compute_mmd_from_gram(K, np.arange(3401) < 1900)
    assert mm.maximum_mean_discrepancy(X, Y, kernel, squared=True) == pytest.approx(
        expected, abs=1e-13
    )
    witness = K[:, :1900].mean(axis=1) - K[:, 1900:].mean(axis=1)
    assert_allclose(
        mm.witness_function(X, Y, np.vstack([X, Y]), kernel), witness, rtol=0, atol=1e-12
    )
    assert mm.maximum_mean_discrepancy(X, X, kernel, biased=True) == 0


@pytest.mark.parametrize("sigma", [1e-3, 0.5, 1, 1e3, 1e200])
def test_single_kernel_values_are_accurate_at_any_bandwidth(sigma, rng):
    """One-hot weights isolate single kernel values, so errors cannot average out."""
    X, kernel = rng.uniform(-4, 4, size=(4000, 1)), mm.RBF(sigma)
    assert (compute_tiled_fraction(kernel, X, X) == 1) == (sigma == 1e-3)
    for index in (0, X.argmax()):
        result = core.compute_weighted_sums(
            KernelInputs(kernel, [X], None).make_specs(), X, X, np.eye(4000, 1, -index), False
        )
        assert_allclose(result, np.exp(-(((X - X[index]) / sigma) ** 2) / 2), rtol=0, atol=1e-12)


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("split", [None, 3])
def test_mmd_matrix_matches_tiled_path(split, biased, rng):
    samples = [sample_with_sentinels(rng, (n, 2)) for n in (900, 2, 700, 40, 1200, 300, 5)]
    sides = [samples, None] if split is None else [samples[:split], samples[split:]]
    # Zero-padding to 7 columns disables the expansion and preserves all distances.
    padded = [side and [np.pad(X, ((0, 0), (0, 5))) for X in side] for side in sides]
    result, tiled = (
        mm.mmd_matrix(*arguments, mm.RBF(2), biased, True) for arguments in (sides, padded)
    )
    assert_allclose(result, tiled, rtol=0, atol=1e-12)


def test_embedding_distance_with_signed_weights(rng):
    X, weights, kernel = (
        sample_with_sentinels(rng, (2, 1500, 2)),
        rng.normal(size=(2, 1500)) / 50,
        mm.RBF(2),
    )
    a, b = (mm.Embedding(x, w, kernel) for x, w in zip(X, weights, strict=True))
    signed = np.concatenate([a.weights, -b.weights])
    assert a.distance(b) ** 2 == pytest.approx(
        signed @ oracles.compute_gram(kernel, np.vstack(X)) @ signed, rel=1e-11
    )


def test_four_dimensions_match_tiled_path_on_any_thread_count(rng, check_thread_invariance):
    X, Y = rng.uniform(size=(2, 12_000, 4))
    kernel = mm.RBF(1)
    assert compute_tiled_fraction(kernel, X, Y) == 0
    result = check_thread_invariance(
        lambda: mm.maximum_mean_discrepancy(X, Y, kernel, squared=True)
    )
    padded = (np.pad(Z, ((0, 0), (0, 3))) for Z in (X, Y))
    assert result == pytest.approx(
        mm.maximum_mean_discrepancy(*padded, kernel, squared=True), abs=1e-13
    )
    check_thread_invariance(lambda: mm.witness_function(X, Y, X, kernel))


@pytest.mark.parametrize("feature_count", [6, 7])
def test_python_feature_limit_matches_native_limit(feature_count):
    X, kernel = np.zeros((100, feature_count)), mm.RBF(1)
    specs = KernelInputs(kernel, [X], None).make_specs()
    is_expanded = core.estimate_tiled_fraction(specs, [X], 1e14) < 1
    assert may_use_expansion(kernel, feature_count) == is_expanded


@pytest.mark.once
def test_expansion_is_exempt_from_tiled_pair_limit(rng):
    X = rng.standard_normal(8_000_000, dtype=np.float32)
    expected = 2 / 3**0.5 * (1 - np.exp(-1 / 6))
    assert mm.maximum_mean_discrepancy(X, X + 1, mm.RBF(1), squared=True) == pytest.approx(
        expected, rel=2e-3
    )
    with pytest.raises(ValueError, match="random subset"):
        mm.maximum_mean_discrepancy(X, X, mm.RBF(1e-6))


@pytest.mark.once
def test_tiled_pair_count_beyond_32_bits_with_bounded_memory(run_python):
    """The cross sum has 66,000² > 2³² terms. The Laplacian kernel has no expansion."""
    assert compute_tiled_fraction(mm.Laplacian(1), np.zeros((66_000, 1)), np.ones((66_000, 1))) == 1
    process = run_python("""
        X, Y = np.zeros(66_000), np.ones(66_000)
        print(mm.maximum_mean_discrepancy(X, Y, mm.Laplacian(1), squared=True))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """)
    mmd_squared, peak_kilobytes = map(float, process.stdout.split())
    assert mmd_squared == pytest.approx(2 - 2 * np.exp(-1), abs=1e-11)
    assert peak_kilobytes < 150_000
