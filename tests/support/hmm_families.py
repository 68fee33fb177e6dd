"""Random hidden Markov models with structures that are hard for eigenvalue solvers.

Each model is an array of shape (symbol_count, state_count, state_count).
"""

import numpy as np


def add_emissions(rng, transition, symbol_count, shared_emission=False):
    emission = rng.dirichlet(np.ones(symbol_count), size=1 if shared_emission else len(transition))
    return emission.T[:, :, None] * (transition / transition.sum(axis=1, keepdims=True))


def make_cyclic_shift(state_count):
    return np.roll(np.eye(state_count), 1, axis=1)


def make_dense(rng, state_count, symbol_count):
    return (
        rng.dirichlet(np.ones(symbol_count * state_count), size=state_count)
        .reshape(state_count, symbol_count, state_count)
        .transpose(1, 0, 2)
    )


def make_classical(rng, state_count, symbol_count):
    return add_emissions(
        rng,
        0.9 * np.eye(state_count) + 0.1 * rng.dirichlet(np.ones(state_count), size=state_count),
        symbol_count,
    )


def make_sticky(rng, state_count, symbol_count):
    transition = rng.dirichlet(np.ones(state_count), size=state_count)
    return add_emissions(
        rng,
        (1 - 1e-8) * np.eye(state_count) + 1e-8 * transition,
        symbol_count,
        shared_emission=rng.random() < 0.3,
    )


def make_sticky_ring(rng, state_count, symbol_count):
    return add_emissions(
        rng, (1 - 1e-8) * np.eye(state_count) + 1e-8 * make_cyclic_shift(state_count), symbol_count
    )


def make_sticky_blocks(rng, state_count, symbol_count):
    block = rng.integers(4, size=state_count)
    return add_emissions(
        rng,
        rng.random((state_count, state_count)) * np.where(block == block[:, None], 1, 1e-8),
        symbol_count,
    )


def make_left_to_right(rng, state_count, symbol_count):
    return add_emissions(
        rng,
        np.eye(state_count) + np.eye(state_count, k=1),
        symbol_count,
        shared_emission=rng.random() < 0.5,
    )


def make_cyclic(rng, state_count, symbol_count):
    return add_emissions(rng, make_cyclic_shift(state_count), symbol_count)


def make_nearly_cyclic(rng, state_count, symbol_count):
    noise = [
        np.eye(state_count),
        rng.random((state_count, state_count)),
        make_cyclic_shift(state_count) @ make_cyclic_shift(state_count),
    ][rng.integers(3)]
    return add_emissions(
        rng, make_cyclic_shift(state_count) + 10.0 ** -rng.integers(2, 10) * noise, symbol_count
    )


def make_leaky_cycle(rng, state_count, symbol_count):
    """Return a near-cycle whose skewed emissions make the paired matrix highly non-normal."""
    return rng.dirichlet([0.2] * symbol_count, state_count).T[:, :, None] * (
        (1 - 1e-8) * make_cyclic_shift(state_count) + 1e-8 / state_count
    )


def make_lazy_ring(rng, state_count, symbol_count):
    return add_emissions(
        rng,
        make_cyclic_shift(state_count) + rng.uniform(0.1, 2) * np.eye(state_count),
        symbol_count,
    )


def make_block_cyclic(rng, state_count, symbol_count):
    period = rng.integers(1, min(state_count, 7) + 1)
    phase = np.arange(state_count) % period
    return add_emissions(
        rng,
        rng.random((state_count, state_count)) * (phase == (phase[:, None] + 1) % period),
        symbol_count,
    )


def make_birth_death(rng, state_count, symbol_count):
    transition = (
        np.eye(state_count)
        + np.eye(state_count, k=1) * rng.uniform(0.2, 1)
        + np.eye(state_count, k=-1) * rng.uniform(0.2, 1)
    )
    return add_emissions(rng, transition, symbol_count)


def make_one_successor(rng, state_count, symbol_count):
    return (
        rng.dirichlet(np.ones(symbol_count), size=state_count).T[:, :, None]
        * np.eye(state_count)[rng.integers(state_count, size=(symbol_count, state_count))]
    )


def make_one_symbol_per_state(rng, state_count, symbol_count):
    return np.eye(symbol_count)[
        :, rng.integers(symbol_count, size=state_count), None
    ] * rng.dirichlet(np.ones(state_count), size=state_count)


def make_sparse(rng, state_count, symbol_count):
    return make_dense(rng, state_count, symbol_count) * (
        rng.random((symbol_count, state_count, state_count)) < 1.5 / state_count
    ) + 0.01 * make_cyclic(rng, state_count, symbol_count)


def make_reducible(rng, state_count, symbol_count):
    """Return a block upper triangular model whose two diagonal blocks are of random families."""
    if state_count == 1:
        return make_dense(rng, state_count, symbol_count)
    split_index = rng.integers(1, state_count)
    model = 0.1 * make_dense(rng, state_count, symbol_count)
    model[:, split_index:, :split_index] = 0
    model[:, :split_index, :split_index] = NON_NEGATIVE[rng.integers(len(NON_NEGATIVE))](
        rng, split_index, symbol_count
    )
    model[:, split_index:, split_index:] = NON_NEGATIVE[rng.integers(len(NON_NEGATIVE))](
        rng, state_count - split_index, symbol_count
    )
    return model


def make_signed(rng, state_count, symbol_count):
    return rng.normal(size=(symbol_count, state_count, state_count))


def permute_states(rng, model):
    order = rng.permutation(model.shape[1])
    return model[:, order][:, :, order]


NON_NEGATIVE = [
    make_dense,
    make_classical,
    make_sticky,
    make_sticky_ring,
    make_sticky_blocks,
    make_left_to_right,
    make_cyclic,
    make_nearly_cyclic,
    make_lazy_ring,
    make_block_cyclic,
    make_birth_death,
    make_one_successor,
    make_one_symbol_per_state,
    make_sparse,
    make_reducible,
]
