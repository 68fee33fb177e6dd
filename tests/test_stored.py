"""Pickles from every release load with the same values. Run this file to write the current ones."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import meanmap as mm

pytestmark = pytest.mark.once
PICKLE_DIRECTORY = Path(__file__).parent / "stored"
X = np.linspace(-1, 1, 24).reshape(12, 2) ** [1, 2]


def make_numeric_objects():
    frame = pd.DataFrame(X, columns=pd.Index(["a", "b"], dtype=object))
    return {
        "kernels": [
            mm.RBF({"a": 1, "b": 2}),
            mm.Laplacian(1),
            mm.Matern(1, 2.5),
            mm.InverseMultiquadric(1),
            mm.Polynomial(2),
            mm.Linear(),
            mm.Delta(),
        ],
        "results": [
            mm.mmd_test(frame, frame + 1, n_resamples=9, rng=0),
            mm.hsic_test(X, X, n_resamples=9, rng=0),
            *mm.mmd_test_batches(X, [X + 1], n_resamples=9, rng=0),
        ],
        "embedding": mm.Embedding(frame, np.arange(12)),
        "model": mm.ConditionalEmbedding().fit(X, X[:, 1]),
    }


def evaluate_numeric_objects(objects):
    embedding, model = objects["embedding"], objects["model"]
    return [
        *(kernel(X) for kernel in objects["kernels"]),
        *([r.statistic, r.pvalue, *r.null_distribution] for r in objects["results"]),
        objects["results"][0].kernel(X),
        objects["results"][2].adjusted_pvalue,
        embedding(X),
        model.predict(X / 2),
    ]


def make_label_objects():
    weather = [["sun"], ["rain"], ["sun"], ["fog"]] * 3
    mixed = np.array([[1, 0.5], [2, 1.5]] * 6, object)
    return {
        "embedding": mm.Embedding(weather, np.arange(12), mm.Delta()),
        "from labels": mm.ConditionalEmbedding(mm.Delta()).fit(weather, X),
        "to labels": mm.ConditionalEmbedding(kernel_y=mm.Delta()).fit(mixed, weather),
        "unfitted": mm.ConditionalEmbedding(max_rank=7),
    }


def evaluate_label_objects(objects):
    return [
        objects["embedding"](["sun", "snow"]),
        objects["from labels"].predict([["rain"], ["snow"]]),
        objects["to labels"].weights([[1, 0.7]]),
        objects["unfitted"].max_rank,
    ]


def make_sales_table():
    table = pd.DataFrame({"price": np.where(X[:, 0] > 0.7, np.nan, X[:, 1]), "id": range(12)})
    return table.assign(payment=["card", "cash", "card"] * 4, size=list(X))


def make_table_objects():
    return {
        "kernel": mm.Tabular().resolve(make_sales_table()),
        "unresolved": mm.Tabular(2, columns=["price"]),
        "result": mm.mmd_test(
            make_sales_table(), make_sales_table().assign(payment="cash"), n_resamples=9, rng=0
        ),
        "model": mm.ConditionalEmbedding().fit(make_sales_table(), X[:, 0]),
    }


def evaluate_table_objects(objects):
    result, model = objects["result"], objects["model"]
    return [
        objects["kernel"](make_sales_table().assign(payment="cheque")),
        objects["unresolved"].resolve(make_sales_table())(make_sales_table()),
        result.kernel(make_sales_table()),
        [result.distance, result.n_units, result.left_out == {"id": "an id"}],
        [(c.pvalue, c.distance, len(c.summary), len(c.name)) for c in result.changes],
        *(summary.values for summary in result.column_summaries),
        model.predict(make_sales_table()),
        model.predict_quantiles(make_sales_table(), [0.2, 0.8]),
    ]


OBJECT_SETS = {
    "": (make_numeric_objects, evaluate_numeric_objects),
    "labels": (make_label_objects, evaluate_label_objects),
    "tables": (make_table_objects, evaluate_table_objects),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(PICKLE_DIRECTORY.glob("*.pickle")), ids=lambda path: path.stem
)
def test_release_pickle_loads_with_same_values(path):
    objects, stored_values = pickle.loads(path.read_bytes())
    evaluate = OBJECT_SETS[path.stem.partition("-")[2]][1]
    for loaded in (objects, pickle.loads(pickle.dumps(objects))):
        actual_values, expected_values = evaluate(loaded), list(stored_values)
        if path.stem == "0.1.0":  # The weights of a posterior, whose estimator has been replaced.
            expected_values.pop()
        if path.stem in ("0.2.0-tables", "0.2.1-tables"):
            # These formats store no residuals, so quantiles use the current model of them.
            quantiles = expected_values.pop()
            assert (abs(actual_values.pop() - quantiles) < np.diff(quantiles) / 2).all()
        for actual, expected in zip(actual_values, expected_values, strict=True):
            assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


def test_format_1_model_supports_current_methods():
    objects = pickle.loads((PICKLE_DIRECTORY / "0.1.0.pickle").read_bytes())[0]
    model = objects["model"]
    low, high = model.predict_quantiles(X, [0, 1]).T
    assert ((low <= model.predict(X)) & (model.predict(X) <= high)).all()
    assert model.posterior(objects["embedding"], 0.3).weights.min() >= 0
    assert clone(model).fit(X, X[:, 0]).trend_


def test_newer_format_raises():
    with pytest.raises(ValueError, match=r"format 99.*upgrade meanmap"):
        mm.RBF().__setstate__({"format": 99})


def test_current_release_has_stored_pickle():
    assert (PICKLE_DIRECTORY / f"{mm.__version__}.pickle").exists()


if __name__ == "__main__":
    for suffix, (make_objects, evaluate) in OBJECT_SETS.items():
        objects, stem = make_objects(), f"{mm.__version__}-{suffix}".rstrip("-")
        with (PICKLE_DIRECTORY / f"{stem}.pickle").open("xb") as file:
            pickle.dump((objects, evaluate(objects)), file)
