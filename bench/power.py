"""Power of each test against changes to real tables, at the 5% level, with 400 + 400 rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier

import meanmap as mm
from bench.data import load_r_dataset
from support.synthetic_data import estimate_rejection_rate, sample_gaussian_mixture

HEADER = ("tables", "change", "default", "boosted classifier", "KS and χ² per column")
ROW_COUNT = 400
TRIAL_COUNT = 25
Frame, Generator = pd.DataFrame, np.random.Generator
#: The default test was designed on the first set. The second was held out until it was final.
TABLES = {
    "design": {
        "diamonds": "ggplot2",
        "credit_data": "modeldata",
        "ames": "modeldata",
        "loans_full_schema": "openintro",
    },
    "held out": {
        "Wage": "ISLR",
        "attrition": "modeldata",
        "Computers": "Ecdat",
        "txhousing": "ggplot2",
    },
}


def select_continuous_columns(table: Frame) -> list[str]:
    return [name for name in table.select_dtypes("number") if table[name].nunique() > 10]


def leave_unchanged(Y: Frame, table: Frame, rng: Generator) -> Frame:
    return Y


def warp_quantiles(Y: Frame, table: Frame, rng: Generator) -> Frame:
    name = rng.choice(select_continuous_columns(table))
    values = np.sort(table[name].dropna())
    low, high = (np.searchsorted(values, Y[name], side) for side in ("left", "right"))
    ranks = rng.uniform(low, high) / len(values)
    warped = values[np.minimum(ranks**0.75 * len(values), len(values) - 1).astype(int)]
    return Y.assign(**{name: np.where(Y[name].isna(), np.nan, warped)})


def overwrite_category(Y: Frame, table: Frame, rng: Generator) -> Frame:
    name = rng.choice(table.select_dtypes(exclude=["number", "bool"]).columns)
    category = rng.choice(table[name].dropna())
    return Y.assign(**{name: Y[name].mask(rng.random(len(Y)) < 0.12, category)})


def insert_missing_values(Y: Frame, table: Frame, rng: Generator) -> Frame:
    name = rng.choice(select_continuous_columns(table))
    return Y.assign(**{name: Y[name].mask(rng.random(len(Y)) < 0.04)})


def shuffle_columns(Y: Frame, names: list[str], fraction: float, rng: Generator) -> Frame:
    indices, Y = np.flatnonzero(rng.random(len(Y)) < fraction), Y.reset_index(drop=True)
    for name in names:
        order = np.arange(len(Y))
        order[indices] = rng.permutation(indices)
        Y[name] = Y[name].take(order).array
    return Y


def shuffle_correlated_column(Y: Frame, table: Frame, rng: Generator) -> Frame:
    max_correlations = (
        table[select_continuous_columns(table)][:2000].corr("spearman").abs().replace(1, 0).max()
    )
    return shuffle_columns(
        Y,
        [rng.choice(max_correlations.index[max_correlations >= min(0.6, max_correlations.max())])],
        0.3,
        rng,
    )


def shuffle_every_column(Y: Frame, table: Frame, rng: Generator) -> Frame:
    return shuffle_columns(Y, list(Y), 0.15, rng)


def reweight_rows(Y: Frame, table: Frame, rng: Generator) -> Frame:
    weights = np.exp(table[rng.choice(select_continuous_columns(table))].rank(pct=True).fillna(0.5))
    return table.iloc[rng.choice(len(table), len(Y), replace=False, p=weights / weights.sum())]


def increase_scale(Y: Frame, table: Frame, rng: Generator) -> Frame:
    name = rng.choice(select_continuous_columns(table))
    return Y.assign(**{name: table[name].median() + 1.4 * (Y[name] - table[name].median())})


def rescale_some_rows(Y: Frame, table: Frame, rng: Generator) -> Frame:
    name = rng.choice(select_continuous_columns(table))
    return Y.assign(**{name: Y[name] * np.where(rng.random(len(Y)) < 0.08, 100, 1)})


def repeat_one_record(Y: Frame, table: Frame, rng: Generator) -> Frame:
    return Y.iloc[np.where(rng.random(len(Y)) < 0.05, 0, np.arange(len(Y)))]


#: The changes on which the default test was designed.
DESIGN_CHANGES = {
    "quantiles warped": warp_quantiles,
    "category overwritten": overwrite_category,
    "missing values inserted": insert_missing_values,
    "correlated column shuffled": shuffle_correlated_column,
    "every column shuffled": shuffle_every_column,
    "rows reweighted": reweight_rows,
}
HELD_OUT_CHANGES = {
    "scale increased": increase_scale,
    "wrong unit in some rows": rescale_some_rows,
    "one record repeated": repeat_one_record,
}
CHANGES = {"unchanged": leave_unchanged} | DESIGN_CHANGES | HELD_OUT_CHANGES


def run_classifier_test(X: Frame, Y: Frame) -> float:
    """Train on half the rows, and return the Mann–Whitney p-value of the other half's scores."""
    pooled = pd.concat([X, Y], ignore_index=True)
    for name in pooled.select_dtypes(exclude="number"):
        pooled[name] = (
            pooled[name]
            .mask(~pooled[name].isin(pooled[name].value_counts().index[:200]))
            .astype("category")
        )
    labels, train = np.arange(len(pooled)) >= len(X), np.arange(len(pooled)) % 2 == 0
    pooled = pooled.loc[:, pooled[train].nunique() > 0]
    scores = (
        HistGradientBoostingClassifier()
        .fit(pooled[train], labels[train])
        .decision_function(pooled[~train])
    )
    return stats.mannwhitneyu(
        scores[labels[~train]], scores[~labels[~train]], alternative="greater"
    ).pvalue


def run_per_column_tests(X: Frame, Y: Frame) -> float:
    """Return the Bonferroni-corrected minimum of Kolmogorov–Smirnov and χ² p-values."""
    pvalues = []
    for name in X:
        x, y = X[name].dropna(), Y[name].dropna()
        if pd.api.types.is_numeric_dtype(x) and min(len(x), len(y)):
            pvalues.append(stats.ks_2samp(x, y, method="asymp").pvalue)
        elif min(len(x), len(y)):
            counts = pd.concat([x.value_counts(), y.value_counts()], axis=1).fillna(0)
            pvalues.append(stats.chi2_contingency(counts).pvalue)
    return min(pvalues) * len(pvalues)


TESTS = [lambda X, Y: mm.mmd_test(X, Y, rng=0).pvalue, run_classifier_test, run_per_column_tests]


def estimate_power(tables: list[Frame], change: object) -> np.ndarray:
    rng, rejections = np.random.default_rng(0), []
    for table in tables:
        for _ in range(TRIAL_COUNT):
            order = rng.permutation(len(table))
            X, remaining = table.iloc[order[:ROW_COUNT]], table.iloc[order[ROW_COUNT:]]
            Y = change(remaining[:ROW_COUNT], remaining, rng)
            rejections.append([test(X, Y) <= 0.05 for test in TESTS])
    return np.mean(rejections, axis=0)


def generate_rows() -> Iterator[tuple[str, ...]]:
    for label, names in TABLES.items():
        tables, powers = [load_r_dataset(package, name) for name, package in names.items()], []
        for change_name, change in CHANGES.items():
            powers.append(estimate_power(tables, change))
            yield label, change_name, *(f"{x:.0%}" for x in powers[-1])
            if change_name == list(DESIGN_CHANGES)[-1]:
                yield (
                    label,
                    "**mean of these six**",
                    *(f"**{x:.0%}**" for x in np.mean(powers[1:], axis=0)),
                )
    rejection_rate = estimate_rejection_rate(
        mm.mmd_test,
        lambda rng: (sample_gaussian_mixture(rng, 500, 1), sample_gaussian_mixture(rng, 500, 1.6)),
        16 * TRIAL_COUNT,
    )
    yield "four Gaussians, 500 + 500", "one sd increased to 1.6", f"{rejection_rate:.0%}", "", ""
