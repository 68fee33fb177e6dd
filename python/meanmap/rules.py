"""The kernel sum, chain and Bayes rules, on Gram matrices.

For n pairs (xᵢ, yᵢ), ``K = k(X)`` and ``G = k(Y)``.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meanmap._native import core
from meanmap._native.system import check_memory
from meanmap._table import Table, read_table, read_vector, to_array, to_finite_floats, to_floats
from meanmap._types import Floats, Rows
from meanmap._validation import compute_ridge


def kernel_sum_rule(
    G: ArrayLike, K: ArrayLike, alpha: ArrayLike, regularization_param: float | None = None
) -> Floats:
    """Return the weights of P(Y) = Σₓ P(Y | x) P(x): β = (K + nλI)⁻¹ K α.

    Parameters
    ----------
    G : array_like, shape (n, n)
        The Gram matrix of the yᵢ. The weights do not depend on it, so only its shape is checked.
    K : array_like, shape (n, n)
        The Gram matrix of the xᵢ.
    alpha : array_like, shape (n,)
        Weights on the xᵢ that embed P(X).
    regularization_param : float, optional
        λ, by default 1 / n².

    Returns
    -------
    ndarray, shape (n,)
        Weights on the yᵢ.

    Examples
    --------
    >>> K = [[1, 1], [1, 1]]
    >>> meanmap.kernel_sum_rule(K, K, [1, 0], 0.5).round(3)
    array([0.333, 0.333])
    """
    gram, weights, ridge = _read_forward_arguments(
        G, K, alpha, regularization_param, workspace_matrices=1
    )
    return _run_solver("K", core.apply_sum_rule, gram, weights, ridge)


def kernel_chain_rule(
    G: ArrayLike, K: ArrayLike, alpha: ArrayLike, regularization_param: float | None = None
) -> Floats:
    """Return the weights of P(Y, X) = P(Y | X) P(X): Λ = (K + nλI)⁻¹ K diag(α).

    Parameters
    ----------
    G, K, alpha, regularization_param
        As for `kernel_sum_rule`.

    Returns
    -------
    ndarray, shape (n, n)
        Entry (i, j) weighs the pair (yᵢ, xⱼ). The row sums are the sum rule's weights.

    Examples
    --------
    >>> meanmap.kernel_chain_rule(np.eye(2), np.eye(2), [0.75, 0.25], 1e-9).round(3) + 0
    array([[0.75, 0.  ],
           [0.  , 0.25]])
    """
    gram, weights, ridge = _read_forward_arguments(
        G, K, alpha, regularization_param, workspace_matrices=2
    )
    return _run_solver("K", core.apply_chain_rule, gram, weights, ridge)


def kernel_bayes_rule(
    G: ArrayLike,
    K: ArrayLike,
    Kx: ArrayLike,
    alpha: ArrayLike,
    regularization_param: float | None = None,
) -> Floats:
    """Return the weights of the posterior P(Y | x), given a prior P(Y).

    This is the importance-weighted form of Xu et al. (2022)::

        D = diag(max(0, (G + nλI)⁻¹ G α))
        w = √D (√D K √D + δI)⁻¹ √D Kx

    Parameters
    ----------
    G, K : array_like, shape (n, n)
        The Gram matrices of the yᵢ and of the xᵢ.
    Kx : array_like, shape (n,) or (n, q)
        k(X, x) for one observation x, or for q of them.
    alpha : array_like, shape (n,)
        Weights on the yᵢ that embed the prior.
    regularization_param : float, optional
        Both λ and δ. By default λ is 1 / n² and δ is 1 / n.

    Returns
    -------
    ndarray, with the shape of `Kx`
        Weights on the yᵢ.

    Examples
    --------
    >>> k = meanmap.Delta()
    >>> sick, positive = [1, 1, 0, 0], [1, 1, 1, 0]
    >>> prior = [0.1, 0.1, 0.4, 0.4]
    >>> w = meanmap.kernel_bayes_rule(k(sick), k(positive), k(positive, [1])[:, 0], prior, 1e-8)
    >>> float(round(w @ sick, 3))
    0.333
    """
    gram = _read_gram(K, "K")
    n = len(gram)
    _check_shape(G, n)
    evidence = read_table(Kx, "Kx")
    if evidence.row_count != n:
        raise ValueError(
            f"Kx has shape {np.shape(Kx)} but K has {n:,} rows; "
            f"pass k(X, x), of shape ({n},) or ({n}, q)"
        )
    columns = to_finite_floats(evidence)
    prior = read_vector(alpha, "alpha", n, "row of G")
    check_memory(
        32 * columns.size,
        f"a result of shape {columns.shape}",
        "pass fewer columns of Kx at a time",
    )
    ridge = _resolve_ridge(regularization_param, n)
    importance_weights = _run_solver("G", core.apply_sum_rule, _read_gram(G, "G"), prior, ridge)
    update_ridge = ridge if regularization_param is None else float(regularization_param)
    weights = _run_solver(
        "K", core.apply_bayes_update, gram, importance_weights, columns, update_ridge
    )
    return weights[:, 0] if evidence.is_1d else weights


def _read_forward_arguments(
    G: ArrayLike,
    K: ArrayLike,
    alpha: ArrayLike,
    regularization_param: float | None,
    workspace_matrices: int,
) -> tuple[Rows, Floats, float]:
    gram = _read_gram(K, "K", workspace_matrices)
    n = len(gram)
    _check_shape(G, n)
    return gram, read_vector(alpha, "alpha", n, "row of K"), _resolve_ridge(regularization_param, n)


def _resolve_ridge(regularization_param: float | None, n: int) -> float:
    return 1 / n if regularization_param is None else compute_ridge(regularization_param, n)


def _check_shape(G: ArrayLike, n: int) -> None:
    if (shape := to_array(G, "G").shape) != (n, n):
        raise ValueError(
            f"G has shape {shape} but K has shape {(n, n)}; "
            "both are Gram matrices of the same pairs"
        )


def _read_gram(value: ArrayLike, name: str, workspace_matrices: int = 1) -> Rows:
    """Return a validated Gram matrix, if `workspace_matrices` more of its size fit in memory."""
    array = to_array(value, name)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}; pass a square Gram matrix, such as k(X)")
    n = len(array)
    check_memory(
        8 * workspace_matrices * n * n,
        f"a solve with {n:,} rows",
        "ConditionalEmbedding applies the rules without Gram matrices",
    )
    gram = to_floats(Table.from_array(array, name))
    row_major = gram.T if gram.flags.f_contiguous else gram
    asymmetry = core.measure_asymmetry(row_major)
    if math.isnan(asymmetry):
        to_finite_floats(Table.from_array(gram, name))  # raises, naming the entry
    if not asymmetry <= (1e-5 if gram.itemsize == 4 else 1e-9):
        raise ValueError(
            f"{name} is not symmetric: it differs from its transpose by {asymmetry:.3g} of its "
            "largest entry; pass the Gram matrix of one sample with itself"
        )
    return row_major


def _run_solver(name: str, solve: Callable[..., Floats], *arguments: Any) -> Floats:
    try:
        result = solve(*arguments)
    except np.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(
            f"{name} plus its ridge of {arguments[-1]:.3g} is not positive definite; check that it "
            "is the Gram matrix of a kernel, or increase regularization_param"
        ) from error
    if not core.all_finite(result.reshape(len(result), -1)):
        raise np.linalg.LinAlgError(
            f"the solve with {name} overflows; increase regularization_param"
        )
    return result
