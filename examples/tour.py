"""A two-sample test on a real table, and a probabilistic forecast from a conditional embedding.

The data are scikit-learn's diabetes study (Efron et al. 2004), and statsmodels' yearly sunspot
numbers, from the National Geophysical Data Center.
"""

import numpy as np
from sklearn.datasets import load_diabetes
from statsmodels.datasets import sunspots

import meanmap as mm


def compare_patients() -> None:
    patients = load_diabetes(as_frame=True, scaled=False).data
    older = patients.pop("age") >= 50
    result = mm.mmd_test(patients[~older], patients[older], rng=0)
    print(f"mmd_test: do patients over 50 differ from the younger ones? p = {result.pvalue}")
    for change in result.changes:
        if change.pvalue <= 0.05:
            print(f"   {change.name:5}p = {change.pvalue:.3f}   {change.summary}")


def forecast_sunspots() -> None:
    counts = sunspots.load_pandas().data.set_index("YEAR").SUNACTIVITY
    windows = np.lib.stride_tricks.sliding_window_view(counts.loc[:1980], 4)
    model = mm.ConditionalEmbedding().fit(windows[:, :3], windows[:, 3])
    print("\nConditionalEmbedding, trained up to 1980: the probability of over 100 sunspots")
    for year in range(1986, 1994):
        forecast = model.condition(counts.loc[year - 3 : year - 1].to_numpy())
        probability = forecast.probability(lambda count: count > 100)
        print(f"   {year}: {probability:4.0%}, observed {counts.loc[year]:.0f}")


if __name__ == "__main__":
    compare_patients()
    forecast_sunspots()
    print()
