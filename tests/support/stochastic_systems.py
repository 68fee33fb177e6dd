"""Stochastic systems with known distributions, and the error of a model fitted to each.

The tests run small versions of these, and the benchmark group `calibration` prints them in full.
"""

import numpy as np

import meanmap as mm


def _sample_low_noise(X, rng):
    return X[:, 0] + 0.03 * rng.normal(size=len(X))


def _sample_heteroscedastic(X, rng):
    return np.sin(2 * X[:, 0]) + (0.05 + 0.3 * np.abs(X[:, 0])) * rng.normal(size=len(X))


def _sample_bimodal(X, rng):
    return rng.choice([-1, 1], len(X)) * (1 + X[:, 0] ** 2 / 2) + 0.1 * rng.normal(size=len(X))


def _sample_skewed(X, rng):
    return np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.5 * rng.exponential(size=len(X))


def _sample_heavy_tailed(X, rng):
    return np.tanh(X[:, 0] + X[:, 1]) + 0.2 * rng.standard_t(2.5, size=len(X))


def _sample_multiplicative(X, rng):
    return np.exp(X[:, 0] / 2 - X[:, 1] / 3 + 0.3 * rng.normal(size=len(X)))


def _sample_step(X, rng):
    return 2.0 * (X[:, 0] > 0.3) + rng.uniform(-0.4, 0.4, len(X))


#: Each value is the number of features and a function that samples y given X.
REGRESSION_MODELS = {
    "y = x + 0.03 noise": (1, _sample_low_noise),
    "heteroscedastic noise": (1, _sample_heteroscedastic),
    "two branches": (1, _sample_bimodal),
    "skewed noise in 6-D": (6, _sample_skewed),
    "heavy tails in 2-D": (2, _sample_heavy_tailed),
    "multiplicative noise in 3-D": (3, _sample_multiplicative),
    "a step": (1, _sample_step),
}


def evaluate_intervals(name, rng, row_count=2000):
    """Return the coverage of 90% intervals, and the ratio of their mean width to the true width."""
    feature_count, sample_targets = REGRESSION_MODELS[name]
    X, X_new = rng.normal(size=(2, row_count, feature_count))
    low, high = (
        mm.ConditionalEmbedding()
        .fit(X, sample_targets(X, rng))
        .predict_quantiles(X_new, [0.05, 0.95])
        .T
    )
    targets = np.array([sample_targets(X_new, rng) for _ in range(400)])
    true_width = np.diff(np.quantile(targets, [0.05, 0.95], axis=0), axis=0).mean()
    return np.mean((low <= targets) & (targets <= high)), (high - low).mean() / true_width


def step_pendulums(states, rng):
    """Advance a ring of coupled noisy pendulums by one step. Columns: angles, then velocities."""
    angles, velocities = np.split(states, 2, axis=1)
    acceleration = (
        -2 * np.sin(angles) - 0.2 * velocities + 0.3 * np.sin(np.roll(angles, 1, axis=1) - angles)
    )
    velocities = velocities + 0.2 * acceleration + 0.1 * rng.normal(size=velocities.shape)
    return np.hstack(
        [angles + 0.2 * velocities + 0.02 * rng.normal(size=velocities.shape), velocities]
    )


def estimate_rare_event(feature_count, rng, row_count=2000):
    """Return the model's five-step-ahead probability of an event whose true probability is 5%."""
    X = rng.normal(size=(row_count, feature_count))
    model = mm.ConditionalEmbedding().fit(X, step_pendulums(X, rng))
    true_states = rng.normal(0.5, 0.1, size=(100_000, feature_count))
    belief = mm.Embedding(true_states[:1000])
    for _ in range(5):
        true_states, belief = step_pendulums(true_states, rng), model.marginalize(belief)
    return belief.probability(lambda states: states[:, 0] > np.quantile(true_states[:, 0], 0.95))


def evaluate_gaussian_posteriors(
    feature_count, noise_std, rng, prior_stds=(0.02, 0.1, 0.3, 1), row_count=2000
):
    """Yield, per prior sd, the error of the mean and the estimated sd, in true posterior sds."""
    X = rng.normal(size=(row_count, feature_count))
    model = mm.ConditionalEmbedding().fit(X, X + noise_std * rng.normal(size=X.shape))
    for prior_std in prior_stds:
        variance = 1 / (prior_std**-2 + noise_std**-2)
        observation = 0.5 + np.hypot(prior_std, noise_std) * rng.choice([-1, 1], feature_count)
        mean = variance * (0.5 / prior_std**2 + observation / noise_std**2)
        posterior = model.posterior(
            mm.Embedding(rng.normal(0.5, prior_std, (row_count, feature_count))), observation
        )
        error = np.sqrt(np.mean((posterior.mean() - mean) ** 2) / variance)
        yield error, posterior.std().mean() / variance**0.5


def evaluate_bimodal_posterior(rng, row_count=2000):
    """Return P(x > 0), truly 0.65, and P(x near ±1), given y = x² + noise observed at 1."""
    X = rng.normal(0, 1.3, size=(row_count, 1))
    model = mm.ConditionalEmbedding().fit(X, X[:, 0] ** 2 + 0.2 * rng.normal(size=row_count))
    posterior = model.posterior(mm.Embedding(rng.normal(0.31, 1, (row_count, 1))), 1.0)
    return posterior.probability(lambda x: x > 0), posterior.probability(
        lambda x: abs(abs(x) - 1) < 0.35
    )


def run_learned_filter(states, observations, new_observations):
    transition_model = mm.ConditionalEmbedding().fit(states[:-1], states[1:])
    observation_model = mm.ConditionalEmbedding().fit(states, observations)
    belief, means = mm.Embedding(states), []
    for observation in new_observations:
        belief = observation_model.posterior(belief, observation)
        means.append(belief.mean())
        belief = transition_model.marginalize(belief)
    return np.array(means)


def simulate(sample_transition, sample_observation, feature_count, step_count, rng):
    states = [np.ones((1, feature_count))]
    for _ in range(step_count + 49):
        states.append(sample_transition(states[-1]))
    return np.vstack(states[50:]), sample_observation(np.vstack(states[50:]))


def compare_with_kalman_filter(feature_count, noise_std, rng, step_count=100):
    """Return the ratio of the learned filter's error to that of the exact Kalman filter."""
    A = 0.9 * np.linalg.qr(rng.normal(size=(feature_count, feature_count)))[0]
    system = (
        lambda x: x @ A.T + 0.4 * rng.normal(size=x.shape),
        lambda x: x + noise_std * rng.normal(size=x.shape),
    )
    training, (true_states, observations) = (
        simulate(*system, feature_count, 1000, rng),
        simulate(*system, feature_count, step_count, rng),
    )
    mean, variance, kalman = np.zeros(feature_count), 0.16 / 0.19, []
    for observation in observations:  # A is a scaled rotation, so the covariance stays isotropic.
        gain = variance / (variance + noise_std**2)
        kalman.append(mean + gain * (observation - mean))
        mean, variance = A @ kalman[-1], 0.81 * (1 - gain) * variance + 0.16
    estimates = run_learned_filter(*training, observations)
    return np.linalg.norm(estimates - true_states) / np.linalg.norm(kalman - true_states)


#: The transition's mean function and sd, the observation's mean function and sd, and the dimension.
NONLINEAR_SYSTEMS = {
    "pendulum, sine observation": (
        lambda x: np.column_stack([x[:, 0] + 0.3 * x[:, 1], 0.8 * x[:, 1] - 0.4 * np.sin(x[:, 0])]),
        0.12,
        lambda x: np.sin(x[:, :1]),
        0.1,
        2,
    ),
    "double well, cubic observation": (
        lambda x: 1.5 * np.tanh(x),
        0.5,
        lambda x: x**3 / 4,
        0.5,
        1,
    ),
}


def compare_with_particle_filter(name, rng, step_count=100):
    """Return the ratio of the learned filter's error to that of 20,000 true-model particles."""
    transition_mean, transition_std, observation_mean, noise_std, feature_count = NONLINEAR_SYSTEMS[
        name
    ]
    sample_transition, sample_observation = (
        lambda x: transition_mean(x) + transition_std * rng.normal(size=x.shape),
        lambda x: observation_mean(x) + noise_std * rng.normal(size=observation_mean(x).shape),
    )
    training, (true_states, observations) = (
        simulate(sample_transition, sample_observation, feature_count, n, rng)
        for n in (1000, step_count)
    )
    particles, means = rng.choice(training[0], 20_000), []
    for observation in observations:
        weights = np.exp(
            -0.5 * ((observation_mean(particles) - observation) ** 2).sum(axis=1) / noise_std**2
        )
        means.append(weights @ particles / weights.sum())
        particles = sample_transition(rng.choice(particles, 20_000, p=weights / weights.sum()))
    estimates = run_learned_filter(*training, observations)
    return np.linalg.norm(estimates - true_states) / np.linalg.norm(means - true_states)


def compute_sunspot_rmse():
    """Return the test RMSE of predicting yearly sunspots from 3 lags, with 220 training rows."""
    from statsmodels.datasets import sunspots

    series = sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    X, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 3), series[3:]
    predicted = mm.ConditionalEmbedding().fit(X[:220], y[:220]).predict(X[220:])
    return np.sqrt(np.mean((predicted - y[220:]) ** 2))


def compute_coverage(model, X, y):
    """Return which rows the 90% intervals cover, and the intervals' mean width."""
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return (low <= y) & (y <= high), np.mean(high - low)


def evaluate_noisy_subgroup(feature_count, rng):
    """Return the coverage in a flagged 10% of rows with 6 times the noise, and in the rest."""
    X = rng.normal(size=(22_000, feature_count))
    X[:, -1] = is_flagged = rng.random(len(X)) < 0.1
    y = rng.normal(np.sin(2 * X[:, 0]) + X[:, 1], np.where(is_flagged, 1.2, 0.2))
    model = mm.ConditionalEmbedding().fit(X[:2000], y[:2000])
    is_covered, is_flagged = compute_coverage(model, X[2000:], y[2000:])[0], is_flagged[2000:]
    return is_covered[is_flagged].mean(), is_covered[~is_flagged].mean()
