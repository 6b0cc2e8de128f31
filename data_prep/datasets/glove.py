"""GloVe's word vectors (Pennington et al. 2014), which the LSTM baseline may start from."""

from collections.abc import Collection
from pathlib import Path

from data_prep.reading import lines
from minicoco.support.messages import InputError, say


def read_glove(path: Path, words: Collection[str], size: int) -> dict[str, list[float]]:
    """The vectors of those `words` that the file has. A line is a word and its numbers, parted by spaces."""
    vectors: dict[str, list[float]] = {}
    for number, line in enumerate(lines(path), 1):
        word, _, numbers = line.partition(" ")
        if word not in words or word in vectors:
            continue
        try:
            vector = [float(cell) for cell in numbers.split()]
        except ValueError:  # a few of GloVe's words hold spaces, like ". . ."
            continue
        if len(vector) != size:
            raise InputError(f"{path}, line {number}: expected {size} numbers, not {len(vector)}")
        vectors[word] = vector
    if not vectors:
        raise InputError(f"{path} has a vector for no word of the training data")
    say(f"{path}: vectors for {len(vectors):,} of {len(words):,} words")
    return vectors
