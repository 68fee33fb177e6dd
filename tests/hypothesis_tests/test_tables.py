"""The default test on tables with mixed types, missing values and sentinels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanmap as mm
from support.assertions import assert_calibrated
from support.synthetic_data import estimate_rejection_rate, sample_gaussian_mixture, sample_sales


@pytest.mark.once
def test_global_and_column_pvalues_are_calibrated(rng):
    results = [
        mm.mmd_test(
            sample_sales(rng, 60, missing_fraction=0.1),
            sample_sales(rng, 40, missing_fraction=0.1),
            n_resamples=39,
            rng=rng,
        )
        for _ in range(300)
    ]
    assert_calibrated([result.pvalue for result in results])
    assert_calibrated([result.changes[0].pvalue for result in results], ties=True)


def test_detects_dependence_change_with_equal_marginals(rng):
    X, Y = np.exp(rng.normal(size=(2, 400, 1)) + 0.1 * rng.normal(size=(2, 400, 6)))
    Y[:100, 0] = rng.permutation(Y[:100, 0])
    assert mm.mmd_test(X, rng.permutation(Y), rng=0).pvalue == 0.001


@pytest.mark.once
def test_detects_change_far_below_median_distance():
    assert (
        estimate_rejection_rate(
            mm.mmd_test,
            lambda rng: (
                sample_gaussian_mixture(rng, 500, 1),
                sample_gaussian_mixture(rng, 500, 1.6),
            ),
            50,
        )
        > 0.65
    )


def test_sentinel_values_do_not_mask_effects(rng):
    X, Y = rng.normal(size=(2, 500, 2))
    Y[:, 0] += 3
    related = X[:, 0] + rng.normal(size=500)
    X[:10, 0] = Y[:10, 0] = -9999
    assert mm.mmd_test(X, Y, rng=0).pvalue == mm.hsic_test(X, related, rng=0).pvalue == 0.001


@pytest.mark.parametrize("row_count", [40, 300])
def test_batch_result_is_independent_of_other_batches(row_count, rng):
    reference, batch, anomalous_batch = (
        sample_sales(rng, 1000),
        sample_sales(rng, row_count, card_fraction=0.2),
        sample_sales(rng, row_count, missing_fraction=0.5),
    )
    anomalous_batch["price"] = (1000 * anomalous_batch.price).round()
    (individual,) = mm.mmd_test_batches(reference, [batch], rng=0)
    _, batched = mm.mmd_test_batches(reference, [anomalous_batch, batch], rng=0)
    assert (batched.pvalue, batched.changes) == (0.001, individual.changes)
    for field in ("distance", "mmd_squared", "null_distribution"):
        assert_allclose(getattr(batched, field), getattr(individual, field), rtol=1e-9, atol=1e-9)


@pytest.mark.once
def test_power_with_high_cardinality_and_high_dimension(rng):
    X, Y = (pd.DataFrame({"word": rng.zipf(a, 100_000).astype(str)}) for a in (1.1, 1.11))
    assert mm.mmd_test(X, Y, rng=0, exact=False).pvalue == 0.001
    X, Y = rng.normal(size=(2, 150, 2000))
    Y[:, 1234] += 1
    assert mm.mmd_test(X, Y, rng=0).changes[0].name == 1234


def test_hsic_test_and_conditional_embedding_accept_mixed_tables(rng):
    X = sample_sales(rng, 400, missing_fraction=0.1).assign(token=[f"k{k}" for k in range(400)])
    y = (X.payment == "card") + 2 * X.price.isna() + rng.normal(0, 0.1, 400)
    result = mm.hsic_test(X, y, rng=0)
    assert (result.pvalue, list(result.left_out)) == (0.001, ["token"])
    assert mm.ConditionalEmbedding().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


def test_invalid_tables_raise(rng):
    X, Y = sample_sales(rng, 30), sample_sales(rng, 30)
    with pytest.raises(ValueError, match=r"no row occurs twice.*Tabular"):
        mm.mmd_test(X, Y, mm.Delta())
    with pytest.raises(ValueError, match="Y has the text 'free' at row 0, column 'price'"):
        mm.mmd_test(X, Y.assign(price="free"))
    with pytest.raises(ValueError, match="Y has the number 1 at row 0, column 'payment'"):
        mm.mmd_test(X, Y.assign(payment=1))


def test_accepts_record_arrays_and_rejects_complex_numbers(rng):
    with pytest.raises(ValueError, match="column 0 holds complex numbers"):
        mm.mmd_test(*1j * rng.normal(size=(2, 20)))
    X, Y = sample_sales(rng, 100), sample_sales(rng, 100, card_fraction=0.3)
    records = (table.to_records(index=False) for table in (X, Y.iloc[:, ::-1]))
    assert mm.mmd_test(*records, rng=0).changes == mm.mmd_test(X, Y, rng=0).changes
