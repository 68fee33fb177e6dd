"""Data generators under null and alternative hypotheses, for the tests and the benchmarks."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import datasets


def sample_ar1(rng, autocorrelation, row_count, column_count=3):
    """Return one independent AR(1) series of variance 1 per column."""
    innovations = rng.normal(
        0, (1 - autocorrelation**2) ** 0.5, size=(row_count + 500, column_count)
    )
    return lfilter([1], [1, -autocorrelation], innovations, axis=0)[500:]


def sample_ar1_pair(rng, autocorrelation, row_counts=(300, 300), column_count=3):
    return [sample_ar1(rng, autocorrelation, count, column_count) for count in row_counts]


def sample_repeated_measures(rng, subject_count=20, rows_per_subject=5):
    return np.repeat(rng.normal(size=subject_count), rows_per_subject) + 0.5 * rng.normal(
        size=subject_count * rows_per_subject
    )


def split_sorted_dataset(rng, name, shift):
    """Halve a data set, keeping its order by class, and add `shift` sd to one column of Y."""
    table = getattr(datasets, f"load_{name}")().data
    in_x = rng.permutation(len(table)) < len(table) // 2
    X, Y = table[in_x], table[~in_x]
    column = rng.integers(table.shape[1])
    Y[:, column] += shift * table[:, column].std()
    return X, Y


def sample_gaussian_mixture(rng, row_count, component_std):
    """Sample Gaussians at (±20, ±20): three of sd 1, one of `component_std` (Biggs et al. 2023)."""
    centers = rng.choice([-20, 20], size=(row_count, 2))
    stds = np.where((centers > 0).all(axis=1, keepdims=True), component_std, 1)
    return centers + stds * rng.normal(size=(row_count, 2))


def estimate_rejection_rate(test, sample_pair, trial_count):
    generators = map(np.random.default_rng, range(trial_count))
    return np.mean([test(*sample_pair(rng), rng=rng).pvalue <= 0.05 for rng in generators])


def sample_sales(rng, row_count, card_fraction=0.8, missing_fraction=0.0):
    """Return a table with a continuous, a categorical and a count column."""
    prices = np.where(
        rng.random(row_count) < missing_fraction, np.nan, rng.lognormal(size=row_count)
    )
    payments = np.where(rng.random(row_count) < card_fraction, "card", "cash")
    return pd.DataFrame({"price": prices, "payment": payments, "items": rng.poisson(2, row_count)})
