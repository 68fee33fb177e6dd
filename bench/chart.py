"""Plot the output of `python -m bench --save RESULTS`: `python -m bench.chart RESULTS FIGURE`."""

import sys

import pandas as pd
from matplotlib.figure import Figure


def main(results_path: str, figure_path: str) -> None:
    """Plot each case's speedup over its fastest baseline, excluding meanmap's own calls."""
    table = pd.read_csv(results_path).dropna(subset="baseline")
    table = table[~table.baseline.str.match(r"meanmap|one thread|two local|library|\d")]
    table["ratio"] = table.baseline_seconds / table.seconds
    best = table.loc[table.groupby("case", sort=False).ratio.idxmin()]
    fastest = {row.case: (row.ratio, row.baseline) for row in best.itertuples()}
    ratios = [ratio for ratio, _ in fastest.values()]
    figure = Figure(figsize=(9, 1 + 0.24 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    colors = ["#2166ac" if ratio >= 1 else "#b2182b" for ratio in ratios]
    bars = ax.barh(list(fastest), [ratio - 1 for ratio in ratios], left=1, color=colors)
    for bar, (ratio, baseline) in zip(bars, fastest.values(), strict=True):
        ax.text(
            max(ratio, 1) * 1.05,
            bar.get_center()[1],
            f"{ratio:.3g}× {baseline}",
            va="center",
            size=8,
        )
    ax.set(
        xscale="log", xlim=(0.8 * min(*ratios, 1), 6 * max(ratios)), ylim=(len(ratios) - 0.4, -0.6)
    )
    ax.set_xlabel("speedup over the fastest baseline")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.tick_params(labelsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    figure.savefig(figure_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
