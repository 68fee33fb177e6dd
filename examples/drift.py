"""Test daily batches of measurements for drift, and report which column changed.

The rows are scikit-learn's breast cancer measurements. From day 8, one column has an offset.
Usage: python examples/drift.py [FIGURE]
"""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import meanmap as mm


def main(figure_path: str = "drift.png") -> None:
    measurements = (
        load_breast_cancer(as_frame=True).data.iloc[:, :10].sample(frac=1, random_state=0)
    )
    measurements.iloc[479:, 1] += 7
    reference, batches = (
        measurements[:269],
        [measurements[start : start + 30] for start in range(269, 569, 30)],
    )

    results = mm.mmd_test_batches(reference, batches, rng=0)
    print("day  distance  adjusted p")
    for day, result in enumerate(results, 1):
        change = result.changes[0]
        note = f"  drift: {change.name}, {change.summary}" * (result.adjusted_pvalue <= 0.05)
        print(f"{day:3}{result.distance:10.3f}{result.adjusted_pvalue:12.3f}{note}")
    mm.plot.changes(results, range(1, 11), figure=Figure()).savefig(figure_path)
    print(f"Saved the figure to {figure_path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
