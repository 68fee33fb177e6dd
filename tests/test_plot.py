import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import meanmap as mm

pytestmark = pytest.mark.once


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO())


def get_texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("test", [mm.mmd_test, mm.hsic_test])
@pytest.mark.parametrize("is_constant", [False, True])
def test_null_distribution_draws_histogram_and_statistic(test, is_constant, ax, rng):
    result = test(*rng.normal(size=(2, 30)) * (not is_constant), rng=0)
    assert mm.plot.null_distribution(result, ax=ax) is ax
    assert sum(bar.get_height() for bar in ax.patches) == 999
    assert ax.lines[0].get_xdata()[0] == result.statistic


def test_default_axes_are_current_axes():
    assert mm.plot.heatmap(np.zeros((2, 2))) is pyplot.gca()
    pyplot.close("all")


def test_witness_draws_curve_for_one_column(ax, rng):
    X, Y = rng.normal(size=3000), rng.normal(1, size=50)
    curve, x_marks, y_marks = mm.plot.witness(X, Y, ax=ax).lines
    assert_allclose(curve.get_ydata(), mm.witness_function(X, Y, curve.get_xdata()))
    assert (len(x_marks.get_xdata()), len(y_marks.get_xdata())) == (1000, 50)


def test_witness_aligns_and_labels_two_columns(ax, rng):
    X = pd.DataFrame(rng.normal(size=(40, 2)), columns=["$a", r"$\b$"])
    Y = X + 1
    mm.plot.witness(X, Y.iloc[:, ::-1], ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(X.columns)
    assert_allclose(ax.lines[1].get_xydata(), Y)


def test_heatmap_uses_frame_labels(ax):
    frame = pd.DataFrame([[0.25, 0.75, 0], [1, 0, 0]], ["p", r"$\q$"], ["x", "y", "z"])
    mm.plot.heatmap(frame, ax=ax)
    assert_allclose(ax.images[0].get_array(), frame)
    assert get_texts(ax.get_yticklabels()) == ["p", r"$\q$"]
    assert get_texts(ax.get_xticklabels()) == ["x", "y", "z"]
    assert get_texts(ax.texts)[:2] == ["0.25", "0.75"]


def test_large_heatmap_subsamples_tick_labels(ax):
    mm.plot.heatmap(np.eye(200), [f"state {k}" for k in range(200)], ax=ax)
    assert get_texts(ax.get_xticklabels()) == [f"state {k}" for k in range(0, 200, 7)]
    assert len(ax.texts) == 0


def test_heatmap_color_limits_and_axis_titles(ax):
    mm.plot.heatmap([[1, 0.9984], [0.9984, 1]], titles=("from", "to"), ax=ax)
    assert ax.images[0].get_clim() == (0.9984, 1)
    assert (ax.get_ylabel(), ax.get_xlabel(), ax.texts[1].get_text()) == ("from", "to", "0.9984")


@pytest.mark.parametrize("first_value", [1.0, np.nan])
def test_witness_accepts_kernel_from_test_result(first_value, ax, rng):
    X, Y = (
        pd.DataFrame(rng.normal(k, size=(60, 2)) * [1, 1e4], columns=["a", "b"]) for k in (0, 1)
    )
    Y.loc[0, "a"] = first_value
    mm.plot.witness(X, Y, mm.mmd_test(X, Y, rng=0).kernel, labels=("May", "June"), ax=ax)
    assert get_texts(ax.get_legend().get_texts()) == ["May", "June"]
    assert_allclose(ax.lines[1].get_xydata(), Y.dropna())


def test_changes_draws_distances_and_changed_columns(rng):
    def sample_sales(n, card_fraction=0.8, missing_fraction=0.0):
        prices = np.where(rng.random(n) < missing_fraction, np.nan, rng.lognormal(size=n))
        payments = np.where(rng.random(n) < card_fraction, "$card", r"$\\cash$")
        return pd.DataFrame({"price": prices, "$pay$": payments, "items": rng.poisson(2, n)})

    results = mm.mmd_test_batches(
        sample_sales(500), [sample_sales(200), sample_sales(200, 0.3, 1), sample_sales(200)], rng=0
    )
    figure = mm.plot.changes(results, ["Mon", "Tue", "Wed"], alpha=0.01, figure=Figure())
    figure.savefig(io.BytesIO())
    line, grid, _, *panels = figure.axes
    assert_allclose(line.lines[0].get_ydata(), [result.distance for result in results])
    assert line.lines[1].get_xdata().tolist() == [1]
    assert get_texts(grid.get_yticklabels()) == ["price", "$pay$", "items"]
    assert [ax.get_title().split("\n")[0] for ax in panels] == ["price", "$pay$"]
    assert len(mm.plot.changes(results[0], figure=Figure()).axes) == 1
    with pytest.raises(ValueError, match="with no kernel given"):
        mm.plot.changes(mm.mmd_test([0, 1], [2, 3], mm.RBF()))


def test_invalid_arguments_raise(ax):
    with pytest.raises(ValueError, match="3 columns, but at most 2 can be plotted"):
        mm.plot.witness(np.eye(3), np.eye(3), ax=ax)
    with pytest.raises(ValueError, match="labels has 2 items"):
        mm.plot.heatmap(np.eye(3), "ab", ax=ax)
    with pytest.raises(TypeError, match="must be a test result"):
        mm.plot.null_distribution([1, 2], ax=ax)


@pytest.mark.parametrize("shape", [(20,), (20, 2)])
def test_witness_legend_shows_any_labels(shape, rng):
    ax = mm.plot.witness(rng.normal(size=shape), rng.normal(size=shape), labels=(2023, "_old"))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["2023", "_old"]
