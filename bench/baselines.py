"""Optimized NumPy, SciPy and scikit-learn implementations of each benchmarked operation."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigs
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import rbf_kernel

import meanmap as mm
from bench.harness import Call

Array = np.ndarray


def compute_mmd_from_sums(xx: Array, yy: Array, xy: Array, m: int, n: int) -> Array:
    """Return the unbiased MMD² from kernel sums that exclude the diagonals."""
    return xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * xy / (m * n)


def compute_exponent_factors(X: Array, sigma: float) -> tuple[Array, Array]:
    """Append the squared norms, so that left @ right.T is the exponent of the Gaussian kernel."""
    X = np.divide(X, sigma, dtype=X.dtype if X.dtype == np.float32 else float)
    half, one = -0.5 * np.einsum("ij,ij->i", X, X)[:, None], np.ones_like(X[:, :1])
    return np.hstack([X, half, one]), np.hstack([X, one, half])


def compute_gaussian_gram(left: Array, right: Array) -> Array:
    tile = left @ right.T
    return np.exp(tile, out=tile)


def iterate_tiles(
    left: Array, right: Array, block_size: int, upper: bool
) -> Iterator[tuple[slice, slice, Array]]:
    height = max(block_size, block_size * block_size // len(right)) if not upper else block_size
    width = max(block_size, block_size * block_size // len(left)) if not upper else block_size
    buffer = np.empty(height * width, left.dtype)
    for i in range(0, len(left), height):
        for j in range(i if upper else 0, len(right), width):
            a, b = left[i : i + height], right[j : j + width]
            tile = np.matmul(a, b.T, out=buffer[: len(a) * len(b)].reshape(len(a), len(b)))
            yield slice(i, i + height), slice(j, j + width), np.exp(tile, out=tile)


def compute_blocked_mmd(X: Array, Y: Array, sigma: float, block_size: int) -> float:
    x, y = compute_exponent_factors(X, sigma), compute_exponent_factors(Y, sigma)
    xx, yy = (
        sum(
            float(t.sum()) * (1 if i == j else 2) for i, j, t in iterate_tiles(*z, block_size, True)
        )
        - len(z[0])
        for z in (x, y)
    )
    xy = sum(float(tile.sum()) for _, _, tile in iterate_tiles(x[0], y[1], block_size, False))
    return compute_mmd_from_sums(xx, yy, xy, len(X), len(Y))


def compute_witness(kernel: mm.Kernel, X: Array, Y: Array, t: Array) -> Array:
    return compute_gram(kernel, t, X).mean(axis=1) - compute_gram(kernel, t, Y).mean(axis=1)


def compute_mmd_from_grams(gram_function: Call, X: Array, Y: Array) -> float:
    xx, yy = (
        K.sum(dtype=float) - K.trace(dtype=float) for K in (gram_function(Z, Z) for Z in (X, Y))
    )
    return compute_mmd_from_sums(xx, yy, gram_function(X, Y).sum(dtype=float), len(X), len(Y))


def compute_sklearn_mmd(X: Array, Y: Array, sigma: float) -> float:
    return compute_mmd_from_grams(partial(rbf_kernel, gamma=0.5 / sigma**2), X, Y)


def compute_gram(kernel: mm.Kernel, X: Array, Y: Array) -> Array:
    """Return the Gram matrix of any kernel, using matrix products and in-place operations."""
    if isinstance(kernel, mm.Delta):
        codes = np.unique(np.vstack([X, Y]), axis=0, return_inverse=True)[1].ravel()
        return np.equal(codes[: len(X), None], codes[len(X) :]).astype(float)
    if isinstance(kernel, mm.Laplacian):
        K = cdist(X, Y, "cityblock")
        return np.exp(np.multiply(K, -1 / kernel.sigma, out=K), out=K)
    X, Y = (Z if Z.dtype.kind == "f" else Z.astype(float) for Z in (X, Y))
    K = X @ Y.T
    if isinstance(kernel, mm.Linear):
        return K
    if isinstance(kernel, mm.Polynomial):
        K /= X.shape[1]
        K += 1
        return np.multiply(K, K * K, out=K)
    K -= 0.5 * np.einsum("ij,ij->i", X, X)[:, None]
    K -= 0.5 * np.einsum("ij,ij->i", Y, Y)
    if isinstance(kernel, mm.RBF):
        return np.exp(np.multiply(K, kernel.sigma**-2, out=K), out=K)
    K *= -2 / kernel.sigma**2
    if isinstance(kernel, mm.InverseMultiquadric):
        return np.reciprocal(np.sqrt(np.add(K, 1, out=K), out=K), out=K)
    s = np.sqrt(np.maximum(K, 0, out=K) * (2 * kernel.nu), out=K)
    return (
        np.exp(-s)
        if kernel.nu == 0.5
        else np.exp(-s) * (1 + s if kernel.nu == 1.5 else 1 + s * (1 + s / 3))
    )


def compute_median_distance(X: Array) -> float:
    if X.shape[1] < 32:
        return float(np.median(pdist(X)))
    squares = np.einsum("ij,ij->i", X, X)
    return (
        float(np.median((squares + squares[:, None] - 2 * (X @ X.T))[np.triu_indices(len(X), 1)]))
        ** 0.5
    )


def compute_mmd_matrix(samples: Sequence[Array], sigma: float, block_size: int = 256) -> Array:
    factor_pairs = [compute_exponent_factors(sample, sigma) for sample in samples]

    def sum_kernel(i: int, j: int) -> float:
        left, right = factor_pairs[i][0], factor_pairs[j][1]
        if len(left) * len(right) <= block_size * block_size:
            return compute_gaussian_gram(left, right).sum()
        return sum(
            t.sum() * (2 if i == j and a != b else 1)
            for a, b, t in iterate_tiles(left, right, block_size, i == j)
        )

    within_sums = [sum_kernel(i, i) - len(sample) for i, sample in enumerate(samples)]
    out = np.zeros((len(samples), len(samples)))
    for i, j in zip(*np.triu_indices(len(samples), 1), strict=True):
        out[i, j] = out[j, i] = compute_mmd_from_sums(
            within_sums[i], within_sums[j], sum_kernel(i, j), len(samples[i]), len(samples[j])
        )
    return out


def run_mmd_test(
    X: Array, Y: Array, sigma: float, block_size: int, resample_count: int = 999
) -> float:
    """Compute all resamples with one product per upper-triangle tile. Return the statistic."""
    m, n = len(X), len(Y)
    labels = np.tile(np.arange(m + n) < m, (resample_count + 1, 1))
    np.random.default_rng(0).permuted(labels[1:], axis=1, out=labels[1:])
    labels = np.ascontiguousarray(labels.T, dtype=float)
    within, row_sums = np.zeros(resample_count + 1), np.zeros(m + n)
    for i, j, tile in iterate_tiles(
        *compute_exponent_factors(np.vstack([X, Y]), sigma), block_size, True
    ):
        if i == j:
            np.fill_diagonal(tile, 0)
        else:
            row_sums[j] += tile.sum(axis=0)
        row_sums[i] += tile.sum(axis=1)
        within += np.einsum("ir,ir->r", labels[i], tile @ labels[j]) * (1 if i == j else 2)
    cross = row_sums @ labels - within
    return compute_mmd_from_sums(within, row_sums.sum() - within - 2 * cross, cross, m, n)[0]


def run_hsic_test(X: Array, Y: Array, sigma: float, resample_count: int = 999) -> float:
    """Permute stored Gram matrices, of which K is centered once. Return the statistic."""
    n, rng = len(X), np.random.default_rng(0)
    K, L = (compute_gaussian_gram(*compute_exponent_factors(Z, sigma)) for Z in (X, Y))
    np.fill_diagonal(K, 0)
    sums = K.sum(axis=0)
    K += sums.sum() / ((n - 1) * (n - 2)) - (sums + sums[:, None]) / (n - 2)
    np.fill_diagonal(K, 0)
    permutations = (rng.permutation(n) for _ in range(resample_count))
    values = [np.vdot(K, L), *(np.vdot(K, L.take(p, 0).take(p, 1)) for p in permutations)]
    return values[0] / (n * (n - 3))


def compute_kid(X: Array, Y: Array, subset_count: int, subset_size: int) -> float:
    rng, gram_function = np.random.default_rng(0), partial(compute_gram, mm.Polynomial())
    subset_pairs = (
        [Z[rng.choice(len(Z), subset_size, replace=False)] for Z in (X, Y)]
        for _ in range(subset_count)
    )
    return float(np.mean([compute_mmd_from_grams(gram_function, *pair) for pair in subset_pairs]))


def compute_cmmd(X: Array, Y: Array) -> float:
    X, Y = (Z / np.linalg.norm(Z, axis=1, keepdims=True) for Z in (X, Y))
    xx, yy, xy = (
        compute_gram(mm.RBF(10), *pair).mean(dtype=float) for pair in ((X, X), (Y, Y), (X, Y))
    )
    return 1000 * (xx + yy - 2 * xy)


def solve_ridge(K: Array, ridge: float, B: Array) -> Array:
    A = K.copy().T  # in Fortran order, so that LAPACK works in place
    A.flat[:: len(A) + 1] += ridge
    factor = scipy.linalg.cho_factor(A, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, B, check_finite=False)


def apply_sum_rule(K: Array, alpha: Array) -> Array:
    return solve_ridge(K, 1 / len(K), scipy.linalg.blas.dsymv(1, K.T, alpha))


def apply_chain_rule(K: Array, alpha: Array) -> Array:
    return solve_ridge(K, 1 / len(K), K.T * alpha)


def apply_bayes_rule(G: Array, K: Array, Kx: Array, alpha: Array) -> Array:
    sqrt_weights = np.sqrt(np.maximum(apply_sum_rule(G, alpha), 0))
    return sqrt_weights * solve_ridge(
        sqrt_weights * K * sqrt_weights[:, None], 1 / len(K), sqrt_weights * Kx
    )


def herd_points(X: Array, sigma: float, point_count: int) -> Array:
    left, right = compute_exponent_factors(X, sigma)
    target, repulsion, indices = np.zeros(len(X)), np.full(len(X), 0.5), []
    for rows, _, tile in iterate_tiles(left, right, 256, False):
        target[rows] += tile.sum(axis=1) / len(X)
    for t in range(point_count):
        indices.append(np.argmin(repulsion / (t + 1) - target))
        repulsion += np.exp(right @ left[indices[-1]])
    return X[indices]


def compute_dense_radius(P: Array, Q: Array) -> float:
    paired = np.einsum("xik,xjl->ijkl", P, Q).reshape(P.shape[1] * Q.shape[1], -1)
    return np.abs(np.linalg.eigvals(paired)).max()


def compute_eigs_radius(P: Array, Q: Array) -> float:
    (symbol_count, n, _), m = P.shape, Q.shape[1]
    left = P.transpose(1, 0, 2).reshape(-1, n)
    right = Q.transpose(0, 2, 1).reshape(-1, m)

    def matvec(v: Array) -> Array:
        return (left @ v.reshape(n, m)).reshape(n, symbol_count * m) @ right

    operator = LinearOperator((n * m, n * m), matvec, dtype=float)
    values = eigs(
        operator, k=1, v0=np.ones(n * m), tol=1e-10, maxiter=300, return_eigenvectors=False
    )
    return abs(values[0])


def compute_ghmm_score(compute_radius: Call, P: Array, Q: Array) -> float:
    return compute_radius(P, Q) / np.sqrt(compute_radius(P, P) * compute_radius(Q, Q))


def compute_ghmm_score_matrix(models: Sequence[Array]) -> Array:
    radii = np.empty((len(models), len(models)))
    for i, j in zip(*np.triu_indices(len(models)), strict=True):
        radii[i, j] = radii[j, i] = compute_dense_radius(models[i], models[j])
    return radii / np.sqrt(np.outer(radii.diagonal(), radii.diagonal()))


def compute_word_score(P: Array, Q: Array, length: int, start: Array) -> float:
    def compute_log_inner_product(A: Array, B: Array) -> float:
        forward, log_total = np.outer(start, start), 0.0
        for _ in range(length):
            forward = (A.transpose(0, 2, 1) @ forward @ B).sum(axis=0)
            log_total += np.log(mass := forward.sum())
            forward /= mass
        return log_total

    return np.exp(
        compute_log_inner_product(P, Q)
        - (compute_log_inner_product(P, P) + compute_log_inner_product(Q, Q)) / 2
    )


def compute_probability_matrix(n: int, x: Array, y: Array) -> Array:
    counts = np.bincount(x * n + y, minlength=n * n).reshape(n, n)
    return counts / counts.sum(axis=1, keepdims=True)
