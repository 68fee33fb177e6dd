"""Print the time and peak memory of meanmap and of each baseline, as Markdown tables."""

import argparse
import csv
import dataclasses
import math
from pathlib import Path

import meanmap as mm
from bench import calibration, power, real_tables, rejection_rates
from bench.cases import GROUPS, SLOW_GROUPS
from bench.harness import Measurement, measure_case

HEADER = """\
| case | meanmap | MB | baseline | baseline time | MB | ratio | target |
|---|--:|--:|---|--:|--:|--:|--:|"""
#: These groups measure statistical accuracy instead of time.
QUALITY_GROUPS = {
    "alarms": [rejection_rates],
    "power": [power],
    "calibration": [calibration, real_tables],
}


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def format_row(measurement: Measurement) -> str:
    ratio, target = measurement.ratio, measurement.target
    cells = [measurement.case, format_duration(measurement.seconds), f"{measurement.megabytes:.0f}"]
    cells += [""] * 5
    if not math.isnan(ratio):
        cells[3:7] = (
            measurement.baseline,
            format_duration(measurement.baseline_seconds),
            f"{measurement.baseline_megabytes:.0f}",
            f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×",
        )
    if target is not None:
        cells[7] = f"{target:,g}×" + " **below target**" * (ratio < target)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    timing_groups = GROUPS | SLOW_GROUPS
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        metavar="GROUP",
        help=f"default: {', '.join(GROUPS)}; optional: {', '.join(SLOW_GROUPS | QUALITY_GROUPS)}",
    )
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only cases whose name contains TEXT"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the times as CSV")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(timing_groups | QUALITY_GROUPS):
        parser.error(f"unknown group: {', '.join(unknown)}")
    print(mm.build_info())
    results = []
    for group in options.groups or GROUPS:
        print(f"\n### {group}")
        if group in QUALITY_GROUPS:
            for module in QUALITY_GROUPS[group]:
                print(f"\n| {' | '.join(module.HEADER)} |\n{'|---' * len(module.HEADER)}|")
                for cells in module.generate_rows():
                    print(f"| {' | '.join(cells)} |", flush=True)
            continue
        print(f"\n{HEADER}")
        for case in timing_groups[group]():
            if options.k in case.name:
                for measurement in measure_case(case):
                    print(format_row(measurement), flush=True)
                    results.append({"group": group} | dataclasses.asdict(measurement))
    if options.save and results:
        with options.save.open("w", newline="") as file:
            writer = csv.DictWriter(file, results[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(results)


if __name__ == "__main__":
    main()
