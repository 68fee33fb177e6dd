"""Codes of categories: their spelling, their types, and rare labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanmap as mm


def make_shops(codes, prefix="a"):
    return pd.DataFrame({"shop": [f"{prefix}{code}" for code in codes]})


@pytest.mark.parametrize("label_count", [60, 300])
def test_results_do_not_depend_on_the_spelling_of_labels(label_count, rng):
    codes, y = rng.integers(label_count, size=(2, 600)), rng.normal(size=600)

    def compute_results(prefix):
        X, Y = (make_shops(x, prefix) for x in codes)
        return [
            mm.mmd_test(X, Y, rng=0).pvalue,
            mm.mmd_test_batches(X, [Y[:50]], rng=0)[0].pvalue,
            mm.hsic_test(X, Y, rng=0).pvalue,
            mm.maximum_mean_discrepancy(X, Y, mm.Tabular(), squared=True),
            *mm.ConditionalEmbedding().fit(X, y + codes[0] % 3).predict(Y[:5]),
        ]

    assert_allclose(compute_results("a"), compute_results("b"), rtol=1e-12)


def test_ties_among_rare_labels_do_not_raise_false_alarms(rng):
    pvalues = [
        mm.mmd_test(
            *map(make_shops, rng.integers(400, size=(2, 100))), n_resamples=99, rng=0
        ).pvalue
        for _ in range(200)
    ]
    assert np.mean(np.array(pvalues) <= 0.1) < 0.15


def test_new_label_in_part_of_a_small_batch_is_detected(rng):
    reference = make_shops(rng.integers(3000, size=20_000))
    (result,) = mm.mmd_test_batches(reference, [make_shops([-1] * 20 + [*range(80)])], rng=0)
    assert result.pvalue == 0.001


@pytest.mark.parametrize(
    "convert",
    [lambda x: x.astype(str), lambda x: x.astype(str).str.encode("utf-8"), lambda x: x[x != "3+"]],
)
def test_labels_of_mixed_types_match_their_text(convert, rng):
    X = pd.Series([0, 1, 2] * 100 + ["3+"], dtype=object).sample(frac=1, random_state=0)
    result = mm.mmd_test(X, convert(X), rng=0)
    assert result.pvalue > 0.9
    assert result.changes[0].distance < 0.01


def test_delta_kernel_rejects_bytes_against_text():
    with pytest.raises(ValueError, match="bytes in one sample and text in another"):
        mm.mmd_test(["a", "b"] * 9, [b"a", b"b"] * 9, mm.Delta())
