import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import meanmap as mm


def test_probability_matrix_known_values():
    result = mm.probability_matrix([[0], [1], [2]], [[0], [0], [1], [2]], [[1], [2], [1], [2]])
    assert_array_equal(result, [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]])


LABEL_ENCODERS = {
    "small integers": lambda codes: codes - 3,
    "int16": lambda codes: codes.astype(np.int16),
    "large integers": lambda codes: 2**62 + codes * 7919,
    "integers beyond float64 precision": lambda codes: (
        np.uint64(2**64 - 999) + codes.astype(np.uint64)
    ),
    "floats": lambda codes: codes / 7,
    "text": lambda codes: np.char.add("s", codes.astype(str)),
    "pandas text": lambda codes: pd.Series(codes).astype(str),
    "rows": lambda codes: np.column_stack([codes % 3, codes // 3, 0 * codes]),
    "odd-width rows": lambda codes: np.column_stack([codes % 9, codes // 9, 0 * codes]).astype(
        "u1"
    ),
    "mixed frame": lambda codes: pd.DataFrame({"a": (codes % 3).astype(str), "b": codes // 3}),
}


@pytest.mark.parametrize("encode", LABEL_ENCODERS.values(), ids=LABEL_ENCODERS.keys())
@pytest.mark.parametrize(("n", "step_count"), [(5, 140_000), (500, 3000)])
def test_probability_matrix_follows_state_order(encode, n, step_count, rng):
    order, (x, y) = rng.permutation(n), rng.integers(n, size=(2, step_count))
    counts = np.full((n, n), 0.5)
    np.add.at(counts, (x, y), 1)
    expected = (counts / counts.sum(axis=1, keepdims=True))[order][:, order]
    assert_allclose(
        mm.probability_matrix(encode(order), encode(x), encode(y), pseudocount=0.5), expected
    )


def test_equal_values_match_across_dtypes():
    result = mm.probability_matrix([0, 1], np.float32([-0.0, 1]), np.array([True, False]))
    assert_array_equal(result, [[0, 1], [1, 0]])


def test_unvisited_state_policies():
    X, Y = mm.transitions([0, 0, 1, 0, 2])
    with pytest.raises(ValueError, match="no step leaves state 2;"):
        mm.probability_matrix([0, 1, 2], X, Y)
    visited_rows = [[1 / 3] * 3, [1, 0, 0]]
    assert_allclose(
        mm.probability_matrix([0, 1, 2], X, Y, unvisited="absorbing"), [*visited_rows, [0, 0, 1]]
    )
    assert_allclose(
        mm.probability_matrix([0, 1, 2], X, Y, unvisited="uniform"),
        [*visited_rows, visited_rows[0]],
    )
    assert_array_equal(mm.probability_matrix(["a", "b"], [], [], unvisited="absorbing"), np.eye(2))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((["a", "b", "a"], ["a"], ["b"]), {}, "states has 'a' at both row 0 and row 2"),
        (([0, 1], [0, 1], [1, 7]), {}, "Y has 7 at row 1, which is not among the states"),
        (([0, 1], [-(2**63), 1], [1, 0]), {}, "X has -9223372036854775808 at row 0"),
        (([0.3], [0.1 + 0.2], [0.3]), {}, "X has 0.30000000000000004"),
        (([1], ["1"], [1]), {}, "X has '1' at row 0"),
        (([0, 1], [0, np.nan], [1, 0]), {}, "X has a missing value"),
        (([0, 1], [0, 1], [1]), {}, "X has 2 rows but Y has 1"),
        (([[0, 1]], [0], [1]), {}, "same number of columns"),
        (([0], [0], [0]), {"unvisited": "zero"}, "unvisited must be one of"),
        (([0], [0], [0]), {"pseudocount": -1}, "pseudocount"),
    ],
)
def test_invalid_arguments_raise(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        mm.probability_matrix(*arguments, **options)


def test_too_many_states_raise_memory_error():
    with pytest.raises(MemoryError, match="1,000,000 states"):
        mm.probability_matrix(np.arange(10**6), [0], [0])


def test_trajectories_are_not_joined():
    assert_array_equal(mm.probability_matrix([0, 1], *mm.transitions([[0, 0], [1, 1]])), np.eye(2))


@pytest.mark.parametrize(
    ("trajectories", "lag", "before", "after"),
    [
        (["a", "b", "c"], 1, ["a", "b"], ["b", "c"]),
        (np.array([[0, 0], [1, 1]]), 1, [[0, 0]], [[1, 1]]),
        ([[0, 1, 2, 3], [], [9], [4, 5, 6]], 2, [0, 1, 4], [2, 3, 6]),
        (iter([[1, 2], ["x", "y"]]), 1, [1, "x"], [2, "y"]),
        ([np.int64([-1, 2**62 + 1]), np.uint64([1, 2**63])], 1, [-1, 1], [2**62 + 1, 2**63]),
        (pd.Series([[0, 1], [2, 3]]), 1, [0, 2], [1, 3]),
        (
            [pd.DataFrame({"a": [0, 1], "b": [2, 3]}), pd.DataFrame({"b": [6, 7], "a": [4, 5]})],
            1,
            [[0, 2], [4, 6]],
            [[1, 3], [5, 7]],
        ),
    ],
)
def test_transitions_known_values(trajectories, lag, before, after):
    assert [np.asarray(side).tolist() for side in mm.transitions(trajectories, lag)] == [
        before,
        after,
    ]


def test_transitions_keep_column_names():
    trajectory = pd.DataFrame({"a": [0, 0, 0, 1, 0], "b": [1, 1, 1, 0, 1]})
    states = pd.DataFrame({"b": [1, 0], "a": [0, 1]})
    assert mm.probability_matrix(states, *mm.transitions(trajectory)).tolist() == [
        [2 / 3, 1 / 3],
        [1, 0],
    ]


@pytest.mark.parametrize(
    ("trajectory", "gap"),
    [
        ([0, 0, 1, 1, None, 0, 0, None, 1, 1], None),
        (np.array([0, 0, 1, 1, np.nan, 0, 0, np.nan, 1, 1]), None),
        (pd.Series([0, 0, 1, 1, None, 0, 0, None, 1, 1], dtype="Int64"), None),
        ([9, 0, 0, 1, 1, 9, 9, 0, 0, None, 1, 1, 9], 9),
        ([[0, 0, 1, 1, "?"], [], ["?", 0, 0, "?", 1, 1]], "?"),
    ],
)
def test_transitions_do_not_cross_gaps(trajectory, gap):
    steps = mm.transitions(trajectory, gap=gap)
    assert mm.transition_counts([0, 1], *steps).tolist() == [[2, 1], [0, 2]]
    assert_allclose(mm.probability_matrix([0, 1], *steps), [[2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize("lag", [1, 2, 5, 40])
def test_transitions_match_reference_loop(lag, rng):
    trajectories = [rng.integers(-1, 9, size=n) for n in rng.integers(30, size=20)]
    expected = [
        (trajectory[k], trajectory[k + lag])
        for trajectory in trajectories
        for k in range(len(trajectory) - lag)
        if trajectory[k : k + lag + 1].min() >= 0
    ]
    assert list(zip(*mm.transitions(trajectories, lag, gap=-1), strict=True)) == expected


def test_probability_matrix_error_suggests_list_of_trajectories():
    trajectories = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 1, 1]])
    with pytest.raises(ValueError, match=r"pass list\(array\)"):
        mm.probability_matrix([0, 1], *mm.transitions(trajectories))
    assert_allclose(
        mm.probability_matrix([0, 1], *mm.transitions(list(trajectories))), [[0.5, 0.5], [0.2, 0.8]]
    )


def test_transitions_accept_groupby_items():
    groups = pd.DataFrame({"user": [1, 2, 1, 2], "page": list("abcd")}).groupby("user").page
    assert [x.tolist() for x in mm.transitions(list(groups))] == [["a", "b"], ["c", "d"]]


def test_transition_counts_error_suggests_list_of_trajectories():
    with pytest.raises(ValueError, match=r"pass list\(array\) to transitions"):
        mm.transition_counts([0, 1], *mm.transitions(np.zeros((3, 4), int)))


def test_transitions_preserve_record_dtype():
    records = np.array([(0, 1.5), (1, 0), (1, 1)], [("a", "i8"), ("b", "f8")])
    before, after = mm.transitions(records)
    assert (before.dtype, after.tolist()) == (records.dtype, records[1:].tolist())
    assert mm.transition_counts(records, before, after).tolist() == np.eye(3, k=1).tolist()
