"""Per-column p-values, distances and summaries in `changes`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import meanmap as mm
from support.synthetic_data import sample_sales


@pytest.mark.parametrize(
    ("change", "name", "summary"),
    [
        ({"card_fraction": 0.4}, "payment", r"'ca..' \d\d% → \d\d%"),
        ({"missing_fraction": 0.3}, "price", "missing 0% → "),
    ],
)
def test_changed_column_is_ranked_first_and_summarized(change, name, summary, rng):
    X, Y = sample_sales(rng, 200), sample_sales(rng, 200, **change)
    result = mm.mmd_test(X, Y, rng=0)
    table = pd.DataFrame(result.changes)
    assert list(table) == ["name", "pvalue", "distance", "summary"]
    assert (result.pvalue, table.name[0], table.pvalue[0]) == (0.001, name, 0.001)
    assert table.summary.str.match(summary)[0]
    assert table.pvalue[1:].min() > 0.01


def test_distances_match_ks_total_variation_and_mmd(rng):
    X, Y = sample_sales(rng, 300), sample_sales(rng, 200, card_fraction=0.5)
    result = mm.mmd_test(X, Y, rng=0)
    distances = {change.name: change.distance for change in result.changes}
    for name in ("price", "items"):
        assert distances[name] == pytest.approx(stats.ks_2samp(X[name], Y[name]).statistic)
    assert distances["payment"] == pytest.approx(
        (X.payment == "card").mean() - (Y.payment == "card").mean()
    )
    assert result.distance == pytest.approx(
        mm.maximum_mean_discrepancy(X, Y, mm.Tabular().resolve(X))
    )


def test_vector_column_is_reported_as_one_change(rng):
    X, Y = (
        sample_sales(rng, 150).assign(text=list(rng.normal(k, size=(150, 16)))) for k in (0, 0.4)
    )
    result = mm.mmd_test(X, Y, rng=0)
    assert (result.pvalue, result.changes[0].name, len(result.changes)) == (0.001, "text", 4)


def test_boolean_summary_reports_fraction(rng):
    X, Y = (rng.permutation(np.arange(400) < true_count) for true_count in (120, 240))
    assert mm.mmd_test(X, Y, rng=0).changes[0].summary == "value 1: 30% → 60%"


def test_unseen_categories_are_reported_in_summary(rng):
    X, Y = (
        sample_sales(rng, 900).assign(city=rng.integers(150, size=900).astype(str)) for _ in "XY"
    )
    change = mm.mmd_test(X, Y.assign(city="new " + Y.city), rng=0).changes[0]
    assert (change.name, change.summary[-7:]) == ("city", " → 100%")
    assert change.distance > 0.95


def test_significant_columns_are_sorted_by_distance(rng):
    X, Y = rng.normal(size=(2, 2000, 4))
    changes = mm.mmd_test(X, np.add(Y, [0.2, 0, 5, 1]), rng=0).changes
    assert [change.name for change in changes] == [2, 3, 0, 1]
