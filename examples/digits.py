"""The eight core functions, on scikit-learn's 1,797 handwritten digits of 8 × 8 pixels."""

import timeit

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor

import meanmap as mm

Array = NDArray[np.float64]
images, digits = load_digits(return_X_y=True)
kernel = mm.RBF().resolve(images)


def print_images(*pixel_arrays: Array) -> None:
    shades = np.array(list(" .:*#"))[np.clip(np.array(pixel_arrays) / 3.3, 0, 4).astype(int)]
    for row in shades.reshape(-1, 8, 8).transpose(1, 0, 2):
        print("   " + "    ".join("".join(cells.repeat(2)) for cells in row))


def compute_numpy_mmd(X: Array, Y: Array) -> float:
    def compute_gram(A: Array, B: Array) -> Array:
        squares = (A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - 2 * A @ B.T
        return np.exp(squares / (-2 * kernel.sigma**2))

    xx, yy = ((compute_gram(Z, Z).sum() - len(Z)) / (len(Z) * (len(Z) - 1)) for Z in (X, Y))
    return float(np.sqrt(xx + yy - 2 * compute_gram(X, Y).mean()))


def compare_distributions() -> None:
    print("maximum_mean_discrepancy: the distance between two sets of images")
    threes, eights = images[digits == 3], images[digits == 8]
    for name, X, Y in [
        ("half the 3s and the other half", threes[::2], threes[1::2]),
        ("3s and 8s", threes, eights),
        ("3s and 4s", threes, images[digits == 4]),
    ]:
        print(f"   {name:32}{mm.maximum_mean_discrepancy(X, Y, kernel):.3f}")
    even, odd = images[digits % 2 == 0], images[digits % 2 == 1]
    for name, call in [
        ("meanmap", lambda: mm.maximum_mean_discrepancy(even, odd, kernel)),
        ("NumPy", lambda: compute_numpy_mmd(even, odd)),
    ]:
        seconds = min(timeit.repeat(call, number=1, repeat=10))
        print(f"   {'even and odd digits, ' + name:32}{call():.3f} in {1000 * seconds:.1f} ms")

    print(
        "\nwitness_function: the most typical 3, the most ambiguous image, and the most typical 8"
    )
    pooled = np.vstack([threes, eights])
    witness = mm.witness_function(threes, eights, pooled, kernel)
    print_images(*pooled[[witness.argmax(), np.abs(witness).argmin(), witness.argmin()]])


def apply_kernel_rules() -> None:
    train, test = slice(0, None, 2), slice(1, None, 2)
    labels = digits[train]
    label_gram, image_gram = mm.Delta()(labels), kernel(images[train])

    def make_prior_weights(class_probabilities: list[float]) -> Array:
        return np.array(class_probabilities)[labels] / np.bincount(labels)[labels]

    print("\nkernel_sum_rule: the mean image if all digits are 0s, if half are 1s, if all are")
    priors = [
        make_prior_weights([1 - one_fraction, one_fraction] + [0] * 8)
        for one_fraction in (0, 0.5, 1)
    ]
    print_images(
        *(mm.kernel_sum_rule(image_gram, label_gram, alpha) @ images[train] for alpha in priors)
    )

    print("\nkernel_chain_rule: P(digit, center pixel) if half the digits are 0s and half are 1s")
    joint = mm.kernel_chain_rule(image_gram, label_gram, priors[1])
    is_dark = images[train, 36] > 8
    for digit in (0, 1):
        p_dark, p_light = (
            abs(joint[rows][:, labels == digit].sum()) for rows in (is_dark, ~is_dark)
        )
        print(f"   digit {digit}: dark {p_dark:.2f}, light {p_light:.2f}")

    print("\nkernel_bayes_rule: classifying held-out images of odd digits")
    odd = digits[test] % 2 == 1
    test_gram = kernel(images[train], images[test][odd])
    for name, class_probabilities in [("all digits", [0.1] * 10), ("odd digits", [0, 0.2] * 5)]:
        weights = mm.kernel_bayes_rule(
            label_gram, image_gram, test_gram, make_prior_weights(class_probabilities)
        )
        predictions = (np.eye(10)[labels].T @ weights).argmax(axis=0)
        print(f"   prior on {name:14}{np.mean(predictions == digits[test][odd]):.1%} accuracy")


def fit_markov_chains() -> None:
    print("\nprobability_matrix: transitions between light and dark pixels down a column")
    models = {}
    for digit in (0, 1, 2, 3):
        columns = images[digits == digit].reshape(-1, 8, 8).transpose(0, 2, 1)[:, 2:6] > 8
        chain = mm.probability_matrix([False, True], *mm.transitions(list(columns.reshape(-1, 8))))
        models[digit] = mm.symbol_matrices(chain, np.eye(2))
        print(
            f"   digit {digit}: P(dark | light) = {chain[0, 1]:.2f}, "
            f"P(dark | dark) = {chain[1, 1]:.2f}"
        )

    print("\nghmm_score: the similarity of those Markov chains (1 if identical)")
    for other in (0, 1, 2):
        print(f"   digits 3 and {other}: {mm.ghmm_score(models[3], models[other]):.3f}")


def score_predictions() -> None:
    print("\njoint_probs scorers: predicting the lower half of an image from the upper half")
    upper, lower = np.hsplit(images - images.mean(axis=0), 2)
    print(f"   {'':22}Euclidean (best 0)   Hilbert-Schmidt (best 1)")
    for name, model in [
        ("the mean", DummyRegressor()),
        ("nearest neighbors", KNeighborsRegressor()),
    ]:
        held_out = model.fit(upper[::2], lower[::2]), upper[1::2], lower[1::2]
        distance = mm.joint_probs_euclidean_scorer(*held_out)
        cosine = mm.joint_probs_hilbert_schmidt_scorer(*held_out)
        print(f"   {name:22}{distance:9.1f}{cosine:27.3f}")


if __name__ == "__main__":
    print("meanmap {} ({isa}, {threads} threads)\n".format(mm.__version__, **mm.build_info()))
    compare_distributions()
    apply_kernel_rules()
    fit_markov_chains()
    score_predictions()
