"""``meanmap ghmm``."""

from argparse import Namespace

import numpy as np

from meanmap import hmm
from meanmap._types import Floats
from meanmap.cli.readers.npy import load_array
from meanmap.cli.writers import ResultWriter


def run_ghmm(options: Namespace) -> int:
    """Print the score between all pairs of hidden Markov models.

    A score is 1 for models of the same process, and 0 if they share no long word.
    With --length it is the cosine between their distributions of words of that length.
    """
    writer, paths = ResultWriter(options), options.files
    if options.start and options.length is None:
        raise ValueError("the score for long words does not depend on --start; pass --length")
    if len(arguments := options.start or [None]) not in (1, len(paths)):
        raise ValueError(
            f"--start is given {len(arguments)} times; give one, or one for each model"
        )
    models = hmm.read_models([(path, load_array(path)) for path in paths])
    if options.length is None:
        quantity, metadata, scores = "score", {}, hmm.compute_score_matrix(models, len(models))
    else:
        quantity, metadata = "word score", {"length": options.length}
        starts = list(map(_read_start, models, arguments * len(paths), strict=False))
        scores = hmm.compute_word_score_matrix(models, starts, options.length)
    writer.write_matrices([(None, scores, metadata)], paths, quantity, ("model", "model"))
    return 0


def _read_start(model: hmm.NamedModel, argument: str | None) -> Floats:
    """Return the start distribution for a --start `argument`: a state index or a .npy path."""
    if argument is None or not argument.isdecimal():
        start = None if argument is None else load_array(argument)
        return hmm.resolve_start_distribution(model, start, "--start")
    if int(argument) >= (state_count := model.matrices.shape[-1]):
        raise ValueError(
            f"{model.name} has no state {argument} for --start; they are 0 to {state_count - 1}"
        )
    return hmm.resolve_start_distribution(
        model, np.eye(1, state_count, int(argument))[0], "--start"
    )
