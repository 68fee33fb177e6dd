"""A kernel Bayes filter, learned from one trajectory, compared with a Kalman filter.

Usage: python examples/bayes_filter.py [FIGURE]
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import meanmap as mm

Array = NDArray[np.float64]
ROTATION = np.array([[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]])


def run_kernel_filter(states: Array, observations: Array, new_observations: Array) -> Array:
    """Return the state's posterior mean and its 5% and 95% quantiles, per new observation."""
    transition_model = mm.ConditionalEmbedding().fit(states[:-1], states[1:])
    observation_model = mm.ConditionalEmbedding().fit(states, observations)
    belief, estimates = mm.Embedding(states), []
    for observation in new_observations:
        belief = observation_model.posterior(belief, observation)  # Bayes' rule
        estimates.append([belief.mean(), *belief.quantile([0.05, 0.95])])
        belief = transition_model.marginalize(belief)  # the sum rule
    return np.stack(estimates, axis=1)


class System(NamedTuple):
    """x' = transition(x) + noise and y = observe(x) + noise, in two dimensions."""

    transition: Callable[[Array], Array]
    observe: Callable[[Array], Array]
    transition_std: float
    observation_std: float

    def simulate(self, step_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        states = np.ones((step_count + 50, 2))
        for t in range(1, len(states)):
            states[t] = self.transition(states[t - 1]) + rng.normal(0, self.transition_std, 2)
        return states[50:], self.observe(states[50:]) + rng.normal(
            0, self.observation_std, (step_count, 2)
        )


LINEAR = System(lambda x: 0.9 * ROTATION @ x, lambda x: x, 0.4, 0.5)
# The state rotates on a circle, and the observation function is nonlinear and not injective.
RING = System(
    lambda x: 2 * ROTATION @ x / np.linalg.norm(x),
    lambda x: np.column_stack([np.sin(1.5 * x[:, 0]), x[:, 0] * x[:, 1] / 2]),
    0.2,
    0.25,
)

#: A linear map and the covariance of the noise that is added to its result.
LinearGaussianModel = tuple[Array, Array]


def fit_least_squares(inputs: Array, outputs: Array) -> LinearGaussianModel:
    solution = np.linalg.lstsq(inputs, outputs, rcond=None)[0]
    return solution.T, np.cov((outputs - inputs @ solution).T)


def run_kalman_filter(
    transition_model: LinearGaussianModel,
    observation_model: LinearGaussianModel,
    observations: Array,
) -> Array:
    (A, Q), (H, R) = transition_model, observation_model
    mean, covariance, estimates = np.zeros(2), np.eye(2), []
    for observation in observations:
        gain = covariance @ H.T @ np.linalg.inv(H @ covariance @ H.T + R)
        mean = mean + gain @ (observation - H @ mean)
        estimates.append(mean)
        mean, covariance = A @ mean, A @ (covariance - gain @ H @ covariance) @ A.T + Q
    return np.array(estimates)


def run_filters(system: System, seed: int = 0) -> tuple[Array, Array, Array]:
    """Return the true states of a new trajectory, and the kernel and Kalman filters' estimates."""
    rng = np.random.default_rng(seed)
    states, observations = system.simulate(1000, rng)
    true_states, new_observations = system.simulate(200, rng)
    if system is LINEAR:  # With the true model, the Kalman filter is optimal.
        eye = np.eye(2)
        models = (
            (0.9 * ROTATION, system.transition_std**2 * eye),
            (eye, system.observation_std**2 * eye),
        )
    else:
        models = fit_least_squares(states[:-1], states[1:]), fit_least_squares(states, observations)
    kernel_estimates = run_kernel_filter(states, observations, new_observations)
    return true_states, kernel_estimates, run_kalman_filter(*models, new_observations)


def compute_rmse(estimates: Array, true_states: Array) -> float:
    return float(np.sqrt(np.mean((estimates - true_states) ** 2)))


def main(figure_path: str = "bayes_filter.png") -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    systems = {"linear": LINEAR, "non-linear": RING}
    for ax, (name, system) in zip(figure.subplots(2), systems.items(), strict=True):
        true_states, (kernel_estimates, low, high), kalman_estimates = run_filters(system)
        coverage = np.mean((low <= true_states) & (true_states <= high))
        errors = (
            compute_rmse(kernel_estimates, true_states),
            compute_rmse(kalman_estimates, true_states),
        )
        title = "{} system, error: kernel {:.3f}, Kalman {:.3f}".format(name, *errors)
        title += f"; the 90% intervals cover {coverage:.0%}"
        print(title)
        ax.fill_between(range(80), low[:80, 0], high[:80, 0], color="#f4c7c3", label="90% interval")
        ax.plot(true_states[:80, 0], "o", color="0.3", markersize=3, label="true state")
        ax.plot(kalman_estimates[:80, 0], "--", color="#2166ac", label="Kalman filter")
        ax.plot(kernel_estimates[:80, 0], color="#b2182b", label="kernel Bayes filter")
        ax.set(title=title, ylabel="first coordinate")
    ax.set_xlabel("step")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(figure_path)
    print(f"Saved the figure to {figure_path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
