"""Probability with kernel mean embeddings."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

from meanmap.distances import (
    cmmd,
    hsic,
    kid,
    maximum_mean_discrepancy,
    mmd_matrix,
    witness_function,
)
from meanmap.embedding import Embedding
from meanmap.hmm import ghmm_score, ghmm_score_matrix, ghmm_word_score, symbol_matrices
from meanmap.hypothesis_tests import hsic_test, mmd_test, mmd_test_batches
from meanmap.kernels import (
    RBF,
    Delta,
    InverseMultiquadric,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
)
from meanmap.markov import probability_matrix, transition_counts, transitions
from meanmap.results import BatchTestResult, Change, HSICTestResult, MMDTestResult
from meanmap.rules import kernel_bayes_rule, kernel_chain_rule, kernel_sum_rule
from meanmap.runtime import build_info, get_num_threads, progress, set_num_threads
from meanmap.scoring import joint_probs_euclidean_scorer, joint_probs_hilbert_schmidt_scorer
from meanmap.tabular import Tabular

__version__ = "0.2.1"

__all__ = [
    "RBF",
    "BatchTestResult",
    "Change",
    "ConditionalEmbedding",
    "ConditionalEmbeddingClassifier",
    "Delta",
    "Embedding",
    "HSICTestResult",
    "InverseMultiquadric",
    "Kernel",
    "Laplacian",
    "Linear",
    "MMDTestResult",
    "Matern",
    "Polynomial",
    "Tabular",
    "build_info",
    "cmmd",
    "get_num_threads",
    "ghmm_score",
    "ghmm_score_matrix",
    "ghmm_word_score",
    "hsic",
    "hsic_test",
    "joint_probs_euclidean_scorer",
    "joint_probs_hilbert_schmidt_scorer",
    "kernel_bayes_rule",
    "kernel_chain_rule",
    "kernel_sum_rule",
    "kid",
    "maximum_mean_discrepancy",
    "mmd_matrix",
    "mmd_test",
    "mmd_test_batches",
    "probability_matrix",
    "progress",
    "set_num_threads",
    "symbol_matrices",
    "transition_counts",
    "transitions",
    "witness_function",
]

if _TYPE_CHECKING:
    from meanmap.conditional import ConditionalEmbedding, ConditionalEmbeddingClassifier
else:
    _ESTIMATORS = ("ConditionalEmbedding", "ConditionalEmbeddingClassifier")
    if _find_spec("sklearn") is None:  # so that `import *` works on the base install
        __all__ = [name for name in __all__ if name not in _ESTIMATORS]

    def __getattr__(name: str) -> object:
        """Import the names that need an extra on first access.

        A `lazy` import would list them in `dir`, and so break `help` on the base install.
        """
        from importlib import import_module

        if name in _ESTIMATORS:
            return getattr(import_module("meanmap.conditional"), name)
        if name in ("plot", "distributed"):
            return import_module(f"meanmap.{name}")
        raise AttributeError(f"module 'meanmap' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
