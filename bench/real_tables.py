"""Conditional distributions on real tables, against LightGBM with its default parameters."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import meanmap as mm
from bench.data import load_r_dataset
from bench.harness import Baseline, Case

HEADER = ("use", "table", "training rows", "loss", "LightGBM", "ratio", "coverage", "by quintile")
HEADER += ("by subgroup",)
QUANTILE_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
SEEDS = range(3)
MAX_TEST_ROWS = 10_000
#: Coverage is reported for the subgroups with this many test rows over all seeds.
MIN_SUBGROUP_ROWS = 300


class Task(NamedTuple):
    package: str
    name: str
    target: str
    #: Columns that are computed from the target.
    leaky_columns: tuple[str, ...] = ()
    max_rows: int = 3000


class Split(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


DIAMONDS = Task("ggplot2", "diamonds", "price")
#: The estimator's constants were chosen on the "design" tables only.
REGRESSION_TASKS = {
    "design": [
        DIAMONDS,
        DIAMONDS._replace(max_rows=40_000),
        Task("modeldata", "concrete", "compressive_strength"),
        Task("ISLR", "Wage", "wage", ("logwage",)),
        Task("MASS", "Boston", "medv"),
        Task("Ecdat", "Computers", "price"),
        Task("datasets", "quakes", "stations"),
        Task("modeldata", "ames", "Sale_Price"),
        Task("modeldata", "Sacramento", "price"),
        Task("modeldata", "hotel_rates", "avg_price_per_room", max_rows=10_000),
    ],
    "held out": [
        Task("AER", "HousePrices", "price"),
        Task("mosaicData", "SaratogaHouses", "price"),
        Task("ISLR", "College", "Outstate"),
        Task("modeldata", "biomass", "HHV", ("sample", "dataset")),
        Task("AER", "CASchools", "read", ("math",)),
        Task("modeldata", "car_prices", "Price"),
        Task("modeldata", "Chicago", "ridership"),
        Task("ggplot2", "txhousing", "median", ("volume",)),
        Task("Ecdat", "Males", "wage"),
        Task("ISLR", "Hitters", "Salary"),
    ],
}
CLASSIFICATION_TASKS = [
    Task("modeldata", "hpc_data", "class"),
    Task("modeldata", "mlc_churn", "churn"),
    Task("modeldata", "credit_data", "Status"),
    Task("ISLR", "Default", "default"),
]


def split_table(task: Task, seed: int) -> Split:
    """Return a random split that trains on at most three quarters of the rows."""
    table = load_r_dataset(task.package, task.name).drop(columns=list(task.leaky_columns))
    table = table.dropna(subset=task.target).sample(frac=1, random_state=seed)
    y = table.pop(task.target).to_numpy()
    # Both libraries get categorical columns in their fastest form, and dates as numbers.
    for name in table.select_dtypes(exclude="number"):
        is_date = "date" in name
        table[name] = (
            pd.to_datetime(table[name]).astype(int) if is_date else pd.Categorical(table[name])
        )
    n = min(task.max_rows, len(y) * 3 // 4)
    return Split(table[:n], y[:n], table[n:][:MAX_TEST_ROWS], y[n:][:MAX_TEST_ROWS])


def fit_lightgbm_quantiles(split: Split) -> list:
    from lightgbm import LGBMRegressor

    return [
        LGBMRegressor(objective="quantile", alpha=level, verbose=-1).fit(split.X, split.y)
        for level in QUANTILE_LEVELS
    ]


def predict_lightgbm_quantiles(models: list, X: pd.DataFrame) -> np.ndarray:
    return np.sort(np.transpose([model.predict(X) for model in models]), axis=1)


def compute_pinball_loss(quantiles: np.ndarray, y: np.ndarray) -> float:
    residuals = y[:, None] - quantiles
    return float(np.maximum(QUANTILE_LEVELS * residuals, (QUANTILE_LEVELS - 1) * residuals).mean())


def format_coverage_range(is_covered: pd.Series, groupings: list[pd.Series], min_rows: int) -> str:
    groups = pd.concat([is_covered.groupby(labels).agg(["mean", "size"]) for labels in groupings])
    coverages = groups["mean"][groups["size"] >= min_rows]
    return f"{coverages.min():.0%} to {coverages.max():.0%}"


def evaluate_regression(task: Task) -> tuple[int, float, float, list[str]]:
    """Return the training rows, both pinball losses, and the coverages of our 90% intervals.

    The quintiles are those of the predicted median and of the interval's width. The subgroups are
    the values of each column with at most 10, and the quartiles of every other numeric column.
    """
    losses, tests, results = [], [], []
    for seed in SEEDS:
        split = split_table(task, seed)
        model = mm.ConditionalEmbedding().fit(split.X, split.y)
        quantiles = model.predict_quantiles(split.X_test, QUANTILE_LEVELS)
        boosted = predict_lightgbm_quantiles(fit_lightgbm_quantiles(split), split.X_test)
        losses.append([compute_pinball_loss(q, split.y_test) for q in (quantiles, boosted)])
        low, median, high = quantiles[:, ::2].T
        is_covered = (low <= split.y_test) & (split.y_test <= high)
        results.append(pd.DataFrame({"covered": is_covered, "median": median, "width": high - low}))
        tests.append(split.X_test)
    result, X = (pd.concat(frames, ignore_index=True) for frames in (results, tests))
    quintiles = [pd.qcut(result[name], 5, duplicates="drop") for name in ("median", "width")]
    subgroups = [X[name] for name in X if X[name].nunique() <= 10]
    subgroups += [pd.qcut(X[name], 4, duplicates="drop") for name in X.select_dtypes("number")]
    coverages = [
        f"{result.covered.mean():.0%}",
        format_coverage_range(result.covered, quintiles, 1),
        format_coverage_range(result.covered, subgroups, min(MIN_SUBGROUP_ROWS, len(X) // 5)),
    ]
    return len(split.y), *np.mean(losses, axis=0), coverages


def evaluate_classification(task: Task) -> tuple[int, float, float, list[str]]:
    """Return the training rows and both log losses."""
    from lightgbm import LGBMClassifier
    from sklearn.metrics import log_loss

    losses = []
    for seed in SEEDS:
        split = split_table(task, seed)
        for model in (mm.ConditionalEmbeddingClassifier(), LGBMClassifier(verbose=-1)):
            probabilities = model.fit(split.X, split.y).predict_proba(split.X_test)
            losses.append(log_loss(split.y_test, probabilities, labels=model.classes_))
    return len(split.y), *np.reshape(losses, (-1, 2)).mean(axis=0), [""] * 3


def generate_rows() -> Iterator[tuple[str, ...]]:
    groups = [(use, tasks, evaluate_regression) for use, tasks in REGRESSION_TASKS.items()]
    for use, tasks, evaluate in [
        *groups,
        ("labels", CLASSIFICATION_TASKS, evaluate_classification),
    ]:
        ratios = []
        for task in tasks:
            row_count, loss, boosted_loss, coverages = evaluate(task)
            ratios.append(loss / boosted_loss)
            figures = [
                f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
                for value in (row_count, loss, boosted_loss)
            ]
            yield use, f"`{task.name}`", *figures, f"{ratios[-1]:.2f}", *coverages
        yield use, "**mean**", "", "", "", f"**{np.mean(ratios):.2f}**", "", "", ""


def generate_cases() -> Iterator[Case]:
    def fit_and_predict(split: Split) -> np.ndarray:
        model = mm.ConditionalEmbedding().fit(split.X, split.y)
        return model.predict_quantiles(split.X_test, QUANTILE_LEVELS)

    def fit_and_predict_lightgbm(split: Split) -> np.ndarray:
        return predict_lightgbm_quantiles(fit_lightgbm_quantiles(split), split.X_test)

    for row_count in (3000, 40_000):
        split = split_table(DIAMONDS._replace(max_rows=row_count), 0)
        yield Case(
            f"fit and five quantiles, {row_count:,} diamonds",
            partial(fit_and_predict, split),
            [Baseline("LightGBM", partial(fit_and_predict_lightgbm, split), 1, None)],
        )
        model = mm.ConditionalEmbedding().fit(split.X, split.y)
        predict = partial(model.predict_quantiles, q=QUANTILE_LEVELS)
        boosted = partial(predict_lightgbm_quantiles, fit_lightgbm_quantiles(split), split.X_test)
        yield Case(
            f"five quantiles of 10,000 rows, trained on {row_count:,}",
            partial(predict, split.X_test),
            [Baseline("LightGBM", boosted, 2, None)],
        )
    yield Case(
        "the same with an unseen category",
        partial(predict, split.X_test.assign(cut=pd.Categorical(["new"] * MAX_TEST_ROWS))),
        [Baseline("a known category", partial(predict, split.X_test), 1 / 3, None)],
    )
    X, noise = np.random.default_rng(0).normal(size=(2, 20_000, 3))
    model = mm.ConditionalEmbedding().fit(X[:2000], np.sin(X[:2000, 0]) + 0.3 * noise[:2000, 0])
    yield Case(
        "expect, 20,000 rows",
        partial(model.expect, np.square, X),
        [
            Baseline(
                "a loop over condition",
                lambda: [model.condition(x).expect(np.square) for x in X],
                10,
            )
        ],
    )
