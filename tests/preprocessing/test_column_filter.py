"""Detection of identifier and timestamp columns."""

import re

import numpy as np
import pandas as pd
import pytest

import meanmap as mm
from support.synthetic_data import sample_sales


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("order", np.cumsum(np.arange(400) % 3 + 1), "row counter"),
        ("user_id", np.arange(400) * 37 % 200 + np.arange(400) // 200 * 200, "identifier"),
        ("stamp", 1.7e9 + np.arange(400) * 0.5, "timestamp"),
        ("when", pd.date_range("2020", periods=400, freq="h"), "timestamp"),
        ("day", pd.date_range("2020", periods=400, freq="h").strftime("%d/%m/%Y"), "timestamp"),
        ("token", [f"k{k}" for k in range(400)], "mostly unique text"),
    ],
)
def test_identifier_and_timestamp_columns_are_excluded(name, values, reason, rng):
    table = sample_sales(rng, 400).assign(**{name: values})
    X, Y = table[:200], table[200:]
    result = mm.mmd_test(X, Y, rng=0)
    assert result.left_out == {name: reason}
    assert result.pvalue == mm.mmd_test(X.drop(columns=name), Y.drop(columns=name), rng=0).pvalue
    selected = mm.mmd_test(X, Y, rng=0, columns=[name, "price"])
    assert ({c.name for c in selected.changes}, selected.left_out) == ({name, "price"}, {})


DAYS = pd.date_range("2024-01-01", periods=20).repeat(10)
EXCLUDED_COLUMNS = {
    "period": DAYS.to_period("D"),
    "category": pd.Categorical(DAYS),
    "digits": DAYS.strftime("%Y%m%d"),
    "number": DAYS.strftime("%Y%m%d").astype(int)[::-1][np.arange(200) * 7 % 200],
    "SAS": DAYS.strftime("%d%b%Y"),
    "id": np.where(np.arange(200) == 5, np.nan, np.arange(200)),
    "customerid": np.arange(200) * 7 % 200,
    "order_no": np.arange(200) * 7 % 200,
    "huge": 2**62 + np.arange(200),
    "with a jump": np.r_[0:500:10, 9000:10500:10],
    "sampled": np.cumsum(np.random.default_rng(0).geometric(0.02, 200)),
}


@pytest.mark.parametrize("name", EXCLUDED_COLUMNS)
def test_identifier_and_timestamp_formats_are_detected(name, rng):
    table = sample_sales(rng, 200).assign(**{name: EXCLUDED_COLUMNS[name]})
    assert list(mm.mmd_test(table[:100], table[100:], rng=0).left_out) == [name]


def test_columns_resembling_identifiers_or_timestamps_are_kept(rng):
    X = pd.DataFrame(
        {"arrow_no": rng.permutation(99), "bay": ["1MARK10", "2DECK12", "3MARK20"] * 33}
    )
    assert mm.Tabular().resolve(X.assign(size=rng.normal(size=99))).left_out == {}


@pytest.mark.parametrize("scale", [1e6, 1e8])
def test_sorted_integer_amounts_are_not_identifiers(scale, rng):
    X, Y = (
        sample_sales(rng, 150).assign(
            people=-np.sort(-scale * rng.lognormal(mean, size=150)).astype(int)
        )
        for mean in (0, 1)
    )
    result = mm.mmd_test(X, Y, rng=0)
    assert (result.left_out, result.changes[0].name, result.pvalue) == ({}, "people", 0.001)


def test_selected_dates_compare_as_timestamps_in_any_format():
    days = pd.Series(pd.date_range("1990-01-01", periods=400, freq="7D")).to_frame("day")
    text = days.astype(str)
    results = [
        mm.mmd_test(a[:200], b[200:], columns=["day"], rng=0)
        for a, b in [(days, days), (text, text), (text, days), (days, text)]
    ]
    assert len({result.changes for result in results}) == 1
    assert (results[0].pvalue, results[0].changes[0].distance) == (0.001, 1)
    assert results[0].changes[0].summary == "median 1991-12-02 → 1995-10-02"
    for placeholder in ("unknown", "0000-00-00"):
        with_missing = text.assign(day=text.day.mask(np.arange(400) % 2 == 0, placeholder))
        assert mm.mmd_test(text, with_missing, rng=0).changes[0].summary == "missing 0% → 50%"
    with pytest.raises(ValueError, match="Y has the text '8/1/90' at row 1, column 'day'"):
        mm.mmd_test(text, text.replace("1990-01-08", "8/1/90"))


def test_columns_argument_keeps_identifier_with_explicit_tabular(rng):
    X, Y = (sample_sales(rng, 50).assign(id=np.arange(50) + start) for start in (0, 50))
    result = mm.mmd_test(X, Y, mm.Tabular(), columns=["id", "price"], rng=0)
    assert (result.left_out, result.pvalue) == ({}, 0.001)
    with pytest.raises(ValueError, match="columns names the values of sigma"):
        mm.RBF(columns=["price"])
    with pytest.raises(ValueError, match=r"groups is 1\.5; pass a column's name"):
        mm.mmd_test(X, Y, groups=1.5)


def make_times(hour, rng):
    seconds = rng.integers(3600 * hour - 1800, 3600 * hour + 1800, 1000)
    return pd.to_datetime(seconds, unit="s").time


def make_cancellations(fraction, rng):
    times = pd.Series(pd.to_datetime(rng.integers(10**9, 2 * 10**9, 1000), unit="s"))
    return times.where(rng.random(1000) < fraction)


def make_duration_texts(scale, rng):
    return pd.to_timedelta(scale * rng.exponential(3e4, 1000), "s").astype(str)


CHANGED_COLUMNS = {
    "email": lambda rng: ([f"user{k}@example.com" for k in range(1000)], [None] * 1000),
    "cancelled_at": lambda rng: (make_cancellations(0.02, rng), make_cancellations(0.9, rng)),
    "user_id": lambda rng: (rng.permutation(1000), [0] * 1000),
    "order_id": lambda rng: (
        rng.permutation(1000),
        rng.permutation(1000) * (rng.random(1000) > 0.4),
    ),
    "quota_bytes": lambda rng: ([2**30] * 1000, [0] * 1000),
    "limit_bytes": lambda rng: ([2**30] * 1000, [2**31] * 1000),
    "version": lambda rng: (rng.choice(["1.2.10", "1.3.10"], 1000), ["2.1.10"] * 1000),
    "price_index": lambda rng: rng.integers(10**6, size=(2, 1000)) * [[1], [100]],
    "salary": lambda rng: np.sort(rng.integers(30_000, 90_000, (2, 30))) * [[1], [3]],
    "sorted_amount": lambda rng: np.sort(rng.integers(30_000, 90_000, (2, 500))) * [[1], [3]],
    "time_of_day": lambda rng: (make_times(8, rng), make_times(20, rng)),
    "duration_text": lambda rng: (make_duration_texts(1, rng), make_duration_texts(10, rng)),
    "large_integer": lambda rng: 2**62 + rng.integers(100, size=(2, 1000)) + [[0], [200]],
    "nullable_large_integer": lambda rng: [
        pd.array([None, *(2**62 + start + rng.integers(100, size=999)).tolist()], "Int64")
        for start in (0, 200)
    ],
    "ratio": lambda rng: np.where(
        rng.random((2, 1000)) < [[0], [0.3]], np.inf, rng.random((2, 1000))
    ),
}
EXPECTED_SUMMARIES = {
    "email": "missing 0% → 100%",
    "large_integer": r"median 46116860184273879\d\d → 46116860184273881\d\d",
    "ratio": r"infinite 0% → [23]\d%",
}


@pytest.mark.parametrize("name", CHANGED_COLUMNS)
def test_changed_column_is_detected_and_named(name, rng):
    X, Y = (
        pd.DataFrame({name: values, "noise": rng.normal(size=len(values))})
        for values in CHANGED_COLUMNS[name](rng)
    )
    result = mm.mmd_test(X, Y, rng=0, dependence="none")
    assert (result.pvalue, result.changes[0].name) == (0.001, name)
    assert re.fullmatch(EXPECTED_SUMMARIES.get(name, ".+"), result.changes[0].summary)


def test_repeated_column_name_is_classified_by_index(rng):
    X, Y = (
        pd.DataFrame(
            np.c_[start + np.arange(200), rng.normal(shift, size=(200, 2))], columns=list("aab")
        )
        for start, shift in ((0, 0), (200, [5, 0]))
    )
    result = mm.mmd_test(X, Y, rng=0)
    assert (result.pvalue, result.changes[0].name, len(result.changes)) == (0.001, "a", 2)


@pytest.mark.parametrize("template", ["${:,.2f}", "{:.3f}", "{:.1f} %", "[{0} {0}]"])
def test_numbers_stored_as_text_raise(template, rng):
    X = sample_sales(rng, 100).assign(amount=list(map(template.format, rng.uniform(0, 9999, 100))))
    with pytest.raises(
        ValueError, match=r"X has numbers stored as text, .* column 'amount'; convert"
    ):
        mm.mmd_test(X, X)


@pytest.mark.parametrize(
    ("frequency", "format"),
    [
        *(("MS", format) for format in ("%b %Y", "%B %Y", "%m/%Y", "%Y/%m", "%b-%y", "%YM%m")),
        ("W", "%G-W%V"),
        *(("D", format) for format in ("%d.%m.%y", "%m/%d/%y", "%d %B %Y", "%A, %B %d, %Y")),
        ("h", "%Y-%m-%d %H"),
        ("h", "%Y%m%dT%H%M%SZ"),
        ("h", "%a %b %d %H:%M:%S %Y"),
        ("h", "%d/%b/%Y:%H:%M:%S +0000"),
        ("h", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_consecutive_periods_as_text_are_timestamps(frequency, format, rng):
    periods = pd.date_range("2024-01-01", periods=10, freq=frequency).strftime(format)
    table = sample_sales(rng, 200).assign(period=periods.repeat(20))
    assert mm.Tabular().resolve(table[:100], table[100:]).left_out == {"period": "timestamp"}


def test_date_that_is_constant_in_a_daily_batch_stays_excluded(rng):
    table = sample_sales(rng, 200).assign(day=DAYS)
    assert mm.mmd_test(table[:190], table[190:], rng=0).left_out == {"day": "timestamp"}


def test_each_batch_confirms_the_exclusions_separately(rng):
    table = sample_sales(rng, 2200).assign(user_id=np.arange(2200))
    batches = [table[2000:2100], table[2100:].assign(user_id=0), table[2100:].assign(user_id=None)]
    normal, constant, null = mm.mmd_test_batches(table[:2000], batches, rng=0)
    assert (normal.left_out, constant.left_out) == ({"user_id": "identifier"}, {})
    assert normal.pvalue > 0.05
    assert {(x.pvalue, x.changes[0].name) for x in (constant, null)} == {(0.001, "user_id")}
    assert "left_out={'user_id': 'identifier'}" in repr(normal)
    assert normal.kernel(table[:3].drop(columns="user_id")).shape == (3, 3)
