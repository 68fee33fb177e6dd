"""Plain NumPy versions of the library's formulas: direct differences and dense matrices."""

import itertools

import numpy as np

import meanmap as mm

DISTANCE_KERNELS = [
    mm.RBF(1.3),
    mm.Laplacian(2.1),
    mm.Matern(1.7, 0.5),
    mm.Matern(1.7, 1.5),
    mm.Matern(1.7, 2.5),
    mm.InverseMultiquadric(0.9),
]
KERNELS = [*DISTANCE_KERNELS, mm.Polynomial(), mm.Polynomial(2, 0.3, 0.0), mm.Linear(), mm.Delta()]


def to_matrix(X):
    X = np.asarray(X, dtype=np.float64)
    return X.reshape(len(X), -1)


def compute_gram(kernel, X, Y=None):
    X, Y = to_matrix(X), to_matrix(X if Y is None else Y)
    if isinstance(kernel, mm.Linear):
        return X @ Y.T
    if isinstance(kernel, mm.Polynomial):
        return ((kernel.gamma or 1 / X.shape[1]) * (X @ Y.T) + kernel.coef0) ** kernel.degree
    if isinstance(kernel, mm.Delta):
        return np.array([(x == Y).all(axis=1) for x in X], dtype=float)
    order = 1 if isinstance(kernel, mm.Laplacian) else 2
    r = np.array([np.linalg.norm((x - Y) / np.asarray(kernel.sigma), order, axis=1) for x in X])
    if isinstance(kernel, mm.RBF):
        return np.exp(-(r**2) / 2)
    if isinstance(kernel, mm.Laplacian):
        return np.exp(-r)
    if isinstance(kernel, mm.InverseMultiquadric):
        return (1 + r**2) ** -0.5
    s = np.sqrt(2 * kernel.nu) * r
    return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[kernel.nu] * np.exp(-s)


def compute_max_diagonal(kernel, *samples):
    """Return max k(x, x) over the samples. The documented error bounds are relative to it."""
    pooled = np.concatenate([to_matrix(sample) for sample in samples])
    return compute_gram(kernel, pooled[[np.argmax((pooled**2).sum(axis=1))]]).item()


def compute_median_distance(X, order=2):
    X = to_matrix(X)
    distances = np.concatenate([np.linalg.norm(x - X[:i], order, axis=1) for i, x in enumerate(X)])
    return np.median(distances[distances > 0]) if distances.any() else 1.0


def compute_robust_scales(X):
    X = to_matrix(X)
    return np.array([compute_median_distance(column) for column in X.T])


def compute_mmd_from_gram(K, in_x, biased=False):
    def average_block(block):
        n = len(block)
        return block.mean() if biased else (block.sum() - np.trace(block)) / (n * (n - 1))

    return (
        average_block(K[in_x][:, in_x])
        + average_block(K[~in_x][:, ~in_x])
        - 2 * K[in_x][:, ~in_x].mean()
    )


def compute_mmd_squared(kernel, X, Y, biased=False):
    K = compute_gram(kernel, np.concatenate([to_matrix(X), to_matrix(Y)]))
    return compute_mmd_from_gram(K, np.arange(len(K)) < len(X), biased)


def enumerate_split_mmds(kernel, X, Y):
    """Return the unbiased MMD² of every split of the pooled rows into len(X) and len(Y) rows."""
    K = compute_gram(kernel, np.concatenate([to_matrix(X), to_matrix(Y)]))
    indices = np.arange(len(K))
    subsets = itertools.combinations(indices, len(X))
    return np.array([compute_mmd_from_gram(K, np.isin(indices, subset)) for subset in subsets])


def compute_hsic_from_grams(K, L, biased=False):
    n = len(K)
    if biased:
        H = np.eye(n) - 1 / n
        return np.sum((H @ K @ H) * L) / n**2

    def u_center(A):
        A = A - np.diag(np.diag(A))
        A = A - (A.sum(0) + A.sum(1)[:, None]) / (n - 2) + A.sum() / ((n - 1) * (n - 2))
        return A - np.diag(np.diag(A))

    return np.sum(u_center(K) * u_center(L)) / (n * (n - 3))


def solve_ridge(K, ridge, B):
    return np.linalg.solve(K + ridge * np.eye(len(K)), B)


def compute_kriging_weights(kernel, ridge, X, X_new):
    """Solve the bordered system of ridge regression with an unpenalized linear trend."""
    P, p = (np.column_stack([np.ones(len(Z)), Z]) for Z in (X, X_new))
    system = np.block(
        [[compute_gram(kernel, X) + ridge * np.eye(len(X)), P], [P.T, np.zeros((len(P.T),) * 2)]]
    )
    return np.linalg.solve(system, np.vstack([compute_gram(kernel, X, X_new), p.T]))[: len(X)].T


def compute_bayes_weights(K, weights, likelihood, ridge):
    sqrt_weights = np.sqrt(np.maximum(weights, 0))[:, None]
    return sqrt_weights * solve_ridge(
        sqrt_weights * K * sqrt_weights.T, ridge, sqrt_weights * to_matrix(likelihood)
    )


def compute_paired_radius(P, Q):
    """Return the spectral radius of Σₓ P[x] ⊗ Q[x].

    Each irreducible block is solved separately, because the computed eigenvalues of a defective
    matrix are inaccurate.
    """
    from scipy.sparse.csgraph import connected_components

    paired = sum(np.kron(p, q) for p, q in zip(P, Q, strict=True))
    component_count, labels = connected_components(paired != 0, connection="strong")
    blocks = (paired[labels == k][:, labels == k] for k in range(component_count))
    return max(np.abs(np.linalg.eigvals(block)).max() for block in blocks)


def compute_ghmm_score(P, Q):
    return compute_paired_radius(P, Q) / np.sqrt(
        compute_paired_radius(P, P) * compute_paired_radius(Q, Q)
    )
