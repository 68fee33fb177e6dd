"""Learn a controlled double integrator from transitions, and find the policy that stays safest.

The model is fitted to samples (x, u, x′). Backward recursion on a grid of states then maximizes the
probability of staying in the safe set (Abate et al. 2008), with the expectation of the value
function taken by the model. Monte Carlo simulation of the true system checks that policy, and the
optimal one, which the same recursion finds from the true transition density.
Usage: python examples/safe_set.py [FIGURE]
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from meanmap import ConditionalEmbedding

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]

STEP_COUNT, TIME_STEP, NOISE = 15, 0.25, 0.05
CONTROLS = np.array([-0.5, 0, 0.5])
#: The safe set is the square [−1, 1]² of positions and velocities. These are its cells' centers.
AXIS = np.linspace(-0.98, 0.98, 50)
STATES = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), axis=-1).reshape(-1, 2)
#: Each pair of a state and a control, as a row (position, velocity, control).
PAIRS = np.column_stack([STATES.repeat(len(CONTROLS), axis=0), np.tile(CONTROLS, len(STATES))])


def compute_next_means(pairs: Array) -> Array:
    return pairs @ np.array([[1, 0], [TIME_STEP, 1], [TIME_STEP**2 / 2, TIME_STEP]])


def find_cells(states: Array) -> Indices:
    """Return the index of each state's cell, or len(STATES) outside the safe set."""
    row, column = np.moveaxis(((states + 1) * len(AXIS) / 2).astype(np.intp), -1, 0)
    is_safe = np.maximum(abs(states[..., 0]), abs(states[..., 1])) < 1
    return np.where(is_safe, row * len(AXIS) + column, len(STATES))


def solve_recursion(expect_value: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return each state's probability of staying safe, and its control at each step."""
    values, policy = np.ones(len(STATES)), np.empty((STEP_COUNT, len(STATES)))
    for step in reversed(range(STEP_COUNT)):
        by_control = expect_value(values).reshape(len(STATES), len(CONTROLS))
        values, policy[step] = (
            by_control.max(axis=1).clip(0, 1),
            CONTROLS[by_control.argmax(axis=1)],
        )
    return values, policy


def learn_policy(rng: np.random.Generator) -> tuple[Array, Array]:
    pairs = rng.uniform([-1, -1, CONTROLS[0]], [1, 1, CONTROLS[-1]], size=(2000, 3))
    next_states = rng.normal(compute_next_means(pairs), NOISE)
    weights = ConditionalEmbedding().fit(pairs, next_states).weights(PAIRS)
    cells = find_cells(next_states)
    return solve_recursion(lambda values: weights @ np.append(values, 0)[cells])


def compute_optimal_policy() -> tuple[Array, Array]:
    offsets = (AXIS - compute_next_means(PAIRS).T[:, :, None]) / NOISE
    position, velocity = (
        np.exp(-(offsets**2) / 2) * (AXIS[1] - AXIS[0]) / NOISE / np.sqrt(2 * np.pi)
    )
    return solve_recursion(
        lambda values: (position @ values.reshape(len(AXIS), -1) * velocity).sum(axis=1)
    )


def simulate_safety(policy: Array) -> Array:
    """Return the fraction of 20 runs from each state that stay safe on the true system."""
    rng = np.random.default_rng(1)  # All policies meet the same noise.
    states = STATES.repeat(20, axis=0)
    is_safe, cells = np.ones(len(states), bool), find_cells(states)
    for controls in policy:
        pairs = np.column_stack([states, controls.take(cells, mode="clip")])
        states = rng.normal(compute_next_means(pairs), NOISE)
        cells = find_cells(states)
        is_safe &= cells < len(STATES)
    return np.asarray(is_safe.reshape(len(STATES), -1).mean(axis=1))


def main(figure_path: str = "safe_set.png") -> None:
    start = time.perf_counter()
    predicted, policy = learn_policy(np.random.default_rng(0))
    print(f"Learned the policy in {time.perf_counter() - start:.1f} s.")
    panels = {
        "predicted by the model": predicted,
        "learned policy, simulated": simulate_safety(policy),
        "optimal policy, simulated": simulate_safety(compute_optimal_policy()[1]),
    }
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (title, values) in zip(axes, panels.items(), strict=True):
        print(f"{title}: {values.mean():.1%} safe")
        mesh = ax.pcolormesh(AXIS, AXIS, values.reshape(len(AXIS), -1).T, vmin=0, vmax=1)
        ax.set(title=title, xlabel="initial position")
    axes[0].set_ylabel("initial velocity")
    figure.colorbar(mesh, ax=axes, label=f"P(safe for {STEP_COUNT} steps)")
    figure.savefig(figure_path)
    print(f"Saved the figure to {figure_path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
