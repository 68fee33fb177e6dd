"""Scores between hidden Markov models.

A model is an array of shape (symbols, states, states). Entry (x, i, j) is the probability that
state i emits symbol x and moves to state j. Generalized models may have negative entries.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanmap._native import core
from meanmap._native.system import check_memory
from meanmap._table import Table, read_vector, to_array, to_finite_floats, to_floats
from meanmap._types import Floats
from meanmap._validation import check_integer, check_matrix_items

_SUM_TOLERANCE = 1e-6
#: The core rounds subnormal results to zero. The stationary distribution is scale-invariant.
_SUBNORMAL_SCALE = 2.0**100


class NamedModel(NamedTuple):
    """A validated model, with the parameter or file name that error messages use."""

    name: str
    matrices: Floats


def ghmm_score(P: ArrayLike, Q: ArrayLike) -> float:
    """Return λ(P, Q) / √(λ(P, P) λ(Q, Q)), which lies between 0 and 1.

    λ(P, Q) is the largest modulus of an eigenvalue of Σₓ P⁽ˣ⁾ ⊗ Q⁽ˣ⁾. The score is the factor by
    which the cosine between the models' distributions of long words falls with each symbol. For
    non-negative models it is certified to 1e-9.

    Parameters
    ----------
    P, Q : array_like, shapes (symbols, n, n) and (symbols, m, m)
        Rows need not be normalized.

    Raises
    ------
    numpy.linalg.LinAlgError
        If an eigenvalue cannot be found to that accuracy.

    Examples
    --------
    >>> fair, biased = [[[0.5]], [[0.5]]], [[[0.9]], [[0.1]]]
    >>> round(meanmap.ghmm_score(fair, biased), 4)
    0.7809
    """
    return float(compute_score_matrix(read_models([("P", P), ("Q", Q)]), 1)[0, 0])


def ghmm_score_matrix(
    models: Iterable[ArrayLike], others: Iterable[ArrayLike] | None = None
) -> Floats:
    """Return `ghmm_score` for all pairs of models.

    Parameters
    ----------
    models : sequence of array_like
        Models over the same symbols, with any numbers of states.
    others : sequence of array_like, optional
        Models to score `models` against. Without them, the result is exactly symmetric and has a
        unit diagonal.

    Examples
    --------
    >>> meanmap.ghmm_score_matrix([[[[0.5]], [[0.5]]], [[[0.9]], [[0.1]]]]).round(2)
    array([[1.  , 0.78],
           [0.78, 1.  ]])
    """
    items, row_count = check_matrix_items(models, others, "models", "model")
    return compute_score_matrix(read_models(items.items()), row_count)


def compute_score_matrix(named_models: Sequence[NamedModel], row_count: int) -> Floats:
    """Score the first `row_count` models against the rest or, if there are none, each other."""
    models = [model.matrices for model in named_models]
    column_count = len(models) - row_count or row_count
    max_state_count = max(model.shape[1] for model in models)
    size = 8 * (
        row_count * column_count + 3 * sum(model.size for model in models) + 50 * max_state_count**2
    )
    check_memory(
        size,
        f"scoring {row_count:,} x {column_count:,} models of up to {max_state_count:,} states",
        "score fewer at a time with `others`",
    )
    scores, nilpotent_index = core.compute_score_matrix(models[:row_count], models[row_count:])
    if nilpotent_index is not None:
        raise ValueError(
            f"{named_models[nilpotent_index].name} gives every long word probability zero, so its "
            "own eigenvalue is 0 and it has no score; a model needs a cycle of states"
        )
    return scores


def ghmm_word_score(
    P: ArrayLike,
    Q: ArrayLike,
    length: int,
    start_p: ArrayLike | None = None,
    start_q: ArrayLike | None = None,
) -> float:
    """Return the cosine between two models' distributions over the words of one length.

    Unlike `ghmm_score`, it depends on the start distributions and on all reachable states.

    Parameters
    ----------
    P, Q : array_like, shapes (symbols, n, n) and (symbols, m, m)
        Each state's probabilities must sum to 1, to within 1e-6.
    length : int
        The time taken is linear in it.
    start_p, start_q : array_like, shapes (n,) and (m,), optional
        The distributions of the first state. Each defaults to the stationary one, and is required
        where that is not unique, or is zero for some state.

    Examples
    --------
    >>> round(meanmap.ghmm_word_score([[[0.5]], [[0.5]]], [[[0.9]], [[0.1]]], 2), 4)
    0.6098
    """
    length = check_integer(length, "length", minimum=0)
    p, q = read_models([("P", P), ("Q", Q)])
    start_p = resolve_start_distribution(p, start_p, "start_p")
    start_q = resolve_start_distribution(q, start_q, "start_q")
    return core.compute_word_score(p.matrices, start_p, q.matrices, start_q, length)


def compute_word_score_matrix(
    models: Sequence[NamedModel], starts: Sequence[Floats], length: int
) -> Floats:
    """Return `ghmm_word_score` for all pairs, given each model's resolved start distribution."""
    length = check_integer(length, "length", minimum=0)
    scores = np.empty((len(models), len(models)))
    for i, j in combinations_with_replacement(range(len(models)), 2):
        scores[i, j] = scores[j, i] = core.compute_word_score(
            models[i].matrices, starts[i], models[j].matrices, starts[j], length
        )
    return scores


def resolve_start_distribution(
    model: NamedModel, start: ArrayLike | None, start_name: str
) -> Floats:
    """Return the validated `start` or, if it is None, the model's stationary distribution."""
    name, transition = model.name, model.matrices.sum(axis=0)
    totals = transition.sum(axis=1)
    worst = int(np.abs(totals - 1).argmax())
    if not abs(totals[worst] - 1) <= _SUM_TOLERANCE:
        raise ValueError(
            f"{name} is not normalized: the entries for state {worst} sum to "
            f"{totals[worst]:.7g}; scale them to sum to 1"
        )
    if start is not None:
        distribution = read_vector(start, start_name, len(transition), f"state of {name}")
        if not abs(distribution.sum() - 1) <= _SUM_TOLERANCE or (
            distribution.min() < 0 <= model.matrices.min()
        ):
            raise ValueError(
                f"{start_name} must be a distribution, but sums to {distribution.sum():.7g} "
                f"with minimum {distribution.min():.3g}"
            )
        return distribution
    stationary = (
        core.compute_stationary_distribution(transition * _SUBNORMAL_SCALE)
        if transition.min() >= 0
        else _solve_signed_stationary(transition)
    )
    if stationary is None:
        raise ValueError(f"{name} has more than one stationary distribution; pass {start_name}")
    if transition.min() >= 0 and not stationary.all():
        raise ValueError(
            f"{name} has the transient state {stationary.argmin()}, which its stationary "
            f"distribution omits; pass {start_name}"
        )
    return stationary


def _solve_signed_stationary(transition: Floats) -> Floats | None:
    """Solve π(I − T) = 0 with Σπ = 1, as π(I − T + 11ᵀ/n) = 1ᵀ/n.

    The native solver needs T ≥ 0. It cannot be replaced by this one, which loses transition
    probabilities below 1e-12 to cancellation in I − T.
    """
    n = len(transition)
    system = np.eye(n) - transition + 1 / n
    solution, _, rank, _ = np.linalg.lstsq(system.T, np.full(n, 1 / n), rcond=1e-12)
    return np.asarray(solution, np.float64) if rank == n else None


def symbol_matrices(transition: ArrayLike, emission: ArrayLike) -> Floats:
    """Return a classical model in the form that the scores take.

    ``P[x, i, j] = emission[i, x] * transition[i, j]``

    Parameters
    ----------
    transition : array_like, shape (states, states)
        As hmmlearn's ``transmat_``.
    emission : array_like, shape (states, symbols)
        As hmmlearn's ``emissionprob_``.

    Examples
    --------
    >>> meanmap.symbol_matrices([[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0.5, 0.5]])[1]
    array([[0. , 0. ],
           [0.1, 0.4]])
    """
    transitions, emissions = to_array(transition, "transition"), to_array(emission, "emission")
    if (
        emissions.ndim != 2
        or emissions.size == 0
        or transitions.shape != (len(emissions), len(emissions))
    ):
        raise ValueError(
            f"transition has shape {transitions.shape} and emission has shape {emissions.shape}; "
            "they must be (states, states) and (states, symbols)"
        )
    check_memory(
        8 * emissions.size * len(transitions),
        f"a model of shape {(emissions.shape[1], *transitions.shape)}",
        "merge symbols",
    )
    by_symbol = to_finite_floats(Table.from_array(emissions, "emission")).T[:, :, np.newaxis]
    return np.multiply(
        by_symbol,
        to_finite_floats(Table.from_array(transitions, "transition")),
        dtype=np.float64,
        order="C",
    )


def read_models(items: Iterable[tuple[str, ArrayLike]]) -> list[NamedModel]:
    """Validate (name, array) pairs as models over the same symbols. Names may repeat."""
    models = [NamedModel(name, _read_model(value, name)) for name, value in items]
    first = models[0]
    for name, matrices in models:
        if len(matrices) != len(first.matrices):
            raise ValueError(
                f"{first.name} has shape {first.matrices.shape} but {name} has shape "
                f"{matrices.shape}; models need the same symbols, so add zero matrices for "
                "unused ones"
            )
    return models


def _read_model(value: ArrayLike, name: str) -> Floats:
    array = to_array(value, name)
    if array.ndim != 3 or array.shape[1] != array.shape[2] or array.size == 0:
        raise ValueError(
            f"{name} has shape {array.shape}; a model has shape (symbols, states, states), and "
            "symbol_matrices makes one from transition and emission matrices"
        )
    rows = to_floats(Table.from_array(array.reshape(-1, array.shape[2]), name))
    model = np.ascontiguousarray(rows, dtype=np.float64).reshape(array.shape)
    if not core.all_finite(rows):
        for symbol, matrix in enumerate(model):  # One of these raises, naming the entry.
            to_finite_floats(Table.from_array(matrix, f"{name}[{symbol}]"))
    return model
