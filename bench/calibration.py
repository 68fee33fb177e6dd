"""Calibration of ConditionalEmbedding: interval coverage, tail probabilities and posteriors."""

from collections.abc import Iterator

import numpy as np

from support import stochastic_systems as systems

HEADER = ("case", "measure", "result")
SEEDS = range(5)


def format_mean_and_range(values: object, format_spec: str) -> str:
    mean, low, high = np.mean(values), np.min(values), np.max(values)
    return f"{mean:{format_spec}} ({low:{format_spec}} to {high:{format_spec}})"


def evaluate_seeds(evaluate: object, *arguments: object) -> np.ndarray:
    return np.array([evaluate(*arguments, np.random.default_rng(seed)) for seed in SEEDS])


def generate_rows() -> Iterator[tuple[str, str, str]]:
    for name in systems.REGRESSION_MODELS:
        coverage, width = evaluate_seeds(systems.evaluate_intervals, name).T
        yield name, "coverage of 90% intervals", format_mean_and_range(coverage, ".0%")
        yield name, "width / true width", format_mean_and_range(width, ".2f")
    for feature_count in (2, 4, 6):
        results = evaluate_seeds(systems.estimate_rare_event, feature_count)
        yield (
            f"pendulums in {feature_count}-D",
            "five-step probability of a 5% event",
            format_mean_and_range(results, ".1%"),
        )
    errors, std_ratios = np.transpose(
        [
            metrics
            for feature_count in (1, 2, 4)
            for noise in (0.05, 0.2, 0.5)
            for metrics in systems.evaluate_gaussian_posteriors(
                feature_count, noise, np.random.default_rng(feature_count)
            )
        ]
    )
    case = "priors of sd 0.02 to 1, noise 0.05 to 0.5, 1-D to 4-D"
    yield case, "error of the posterior mean / true sd", format_mean_and_range(errors, ".2f")
    yield case, "posterior sd / true sd", format_mean_and_range(std_ratios, ".2f")
    positive_mass, mass_near_modes = evaluate_seeds(systems.evaluate_bimodal_posterior).T
    yield (
        "y = x² + noise",
        "mass of the positive mode, true 0.65",
        format_mean_and_range(positive_mass, ".2f"),
    )
    yield (
        "y = x² + noise",
        "mass near either mode, true 0.99",
        format_mean_and_range(mass_near_modes, ".2f"),
    )
    for feature_count in (1, 3, 6):
        results = evaluate_seeds(systems.compare_with_kalman_filter, feature_count, 0.05)
        yield (
            f"linear system in {feature_count}-D",
            "error / Kalman filter error",
            format_mean_and_range(results, ".2f"),
        )
    for name in systems.NONLINEAR_SYSTEMS:
        results = evaluate_seeds(systems.compare_with_particle_filter, name)
        yield name, "error / particle filter error", format_mean_and_range(results, ".2f")
    for feature_count in (10, 30):
        case = f"a tenth of the rows with 6 times the noise, {feature_count} columns"
        flagged, other = evaluate_seeds(systems.evaluate_noisy_subgroup, feature_count).T
        yield case, "coverage in that tenth", format_mean_and_range(flagged, ".0%")
        yield case, "coverage in the other rows", format_mean_and_range(other, ".0%")
    yield "yearly sunspots", "root mean square error", f"{systems.compute_sunspot_rmse():.1f}"
