"""Cluster real time series by hidden Markov models fitted to the signs of their differences.

The series come with statsmodels. Each is split in two, and its halves should share a cluster.
"""

import logging

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from statsmodels import datasets

import meanmap as mm

Array = NDArray[np.float64]
# With a prior, an EM iteration may lower the likelihood, which hmmlearn logs as a warning.
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def load_series() -> dict[str, Array]:
    economy = datasets.macrodata.load_pandas().data
    return {
        "sunspots": datasets.sunspots.load_pandas().data["SUNACTIVITY"].to_numpy(),
        "sea temperature": datasets.elnino.load_pandas().data.iloc[:, 1:].to_numpy().ravel(),
        "Nile flow": datasets.nile.load_pandas().data["volume"].to_numpy(),
        "US inflation": economy["infl"].to_numpy(),
        "US GDP": economy["realgdp"].to_numpy(),
        "US consumption": economy["realcons"].to_numpy(),
    }


def fit_hmm(series: Array) -> Array:
    """Fit a model to the signs of the differences, and return the best of 4 initializations."""
    symbols = (np.diff(series) > 0).astype(int)[:, None]
    candidates = [
        CategoricalHMM(2, transmat_prior=1.5, emissionprob_prior=1.5, n_iter=50, random_state=seed)
        for seed in range(4)
    ]
    best = max(candidates, key=lambda model: model.fit(symbols).score(symbols))
    return mm.symbol_matrices(best.transmat_, best.emissionprob_)


def cluster_series() -> tuple[list[str], Array, list[list[str]]]:
    models = {
        f"{name}, {half}": fit_hmm(part)
        for name, series in load_series().items()
        for half, part in zip(("early", "late"), np.array_split(series, 2), strict=True)
    }
    names, scores = list(models), mm.ghmm_score_matrix(models.values())
    tree = linkage(squareform(1 - scores), "average")
    labels = fcluster(tree, 3, "maxclust")
    return names, scores, [np.array(names)[labels == label].tolist() for label in np.unique(labels)]


if __name__ == "__main__":
    names, scores, clusters = cluster_series()
    for name, row in zip(names, scores, strict=True):
        print(f"{name:24}", *(f"{score:.2f}" for score in row))
    for members in clusters:
        print("\ncluster:", *members, sep="\n   ")
