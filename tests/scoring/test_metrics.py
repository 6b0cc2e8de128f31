from random import Random

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from minicoco.scoring import metrics


def score(items):
    """Each item is a prediction and then its references."""
    rows = [metrics.counts(prediction, tuple(references)) for prediction, *references in items]
    return metrics.scores(np.sum(rows, axis=0))


@pytest.mark.parametrize("most_references", [1, 4])
@pytest.mark.parametrize("seed", range(40))
def test_bleu_and_rouge_equal_pycocoevalcap(seed, most_references):
    rng = Random(seed)
    vocabulary = "more less rain the sun falls a".split()[: rng.randint(2, 7)]
    longest = rng.choice([1, 3, 8, 14])

    def sentence(low, high):
        return " ".join(rng.choices(vocabulary, k=rng.randint(low, high)))

    predictions = {i: [sentence(0, longest)] for i in range(rng.choice([1, 5, 60]))}
    references = {i: [sentence(1, 8) for _ in range(rng.randint(1, most_references))] for i in predictions}
    bleu, _ = Bleu(4).compute_score(references, predictions, verbose=0)
    rouge, _ = Rouge().compute_score(references, predictions)
    ours = score(predictions[i] + references[i] for i in predictions)
    actual = [ours[key] for key in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")]
    assert actual == pytest.approx([100 * value for value in [*bleu, rouge]], abs=1e-4)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The hive makes less, so bees starve.", "The hive makes less, so bees starve."),
        (" MORE  rain falls\ntoday. ", "more rain falls Today"),
        ("the owls (all of them) hunt less!", "the owls—all of them—hunt “less” ."),
        ("the owls don’t hunt…", "the owls don't hunt"),
        ("the caf\u00e9 sells more", "the cafe\u0301 sells more"),
        (". . ? !", ". . ? !"),
    ],
)
def test_case_spaces_and_punctuation_count_on_neither_side(one, other):
    for scores in (score([(one, other)]), score([(other, one)])):
        assert scores == pytest.approx(dict.fromkeys(scores, 100))


def test_punctuation_inside_a_word_or_a_number_stays():
    text = "'Well-fed' cats don't cost $3.50, or 1,000% -- less.Then बारिश"
    assert " ".join(metrics.words(text)) == "well-fed cats don't cost $3.50 or 1,000% less then बारिश"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("more rain", 1),
        ("fewer bees", -1),
        ("more or less", -1),
        ("it eats less.", -1),
        ("less, not the same", -1),
        ('"Faster!"', 1),
        ("moreover rain", 0),
        ("", 0),
    ],
)
def test_polarity(text, expected):
    assert metrics.polarity(metrics.words(text)) == expected


def test_each_word_of_the_papers_appendix_has_its_polarity():
    up = "faster greater helping helps higher increase increases larger longer more stronger"
    down = "decrease decreases fewer hurting hurts less lower slower smaller softer weaker"
    assert [metrics.polarity((word,)) for word in f"{up} {down}".split()] == [1] * 11 + [-1] * 11


def test_polarity_is_three_way():
    items = [("rain", "snow"), ("rain", "more rain"), ("higher", "more"), ("less", "more")]
    assert score(items)["polarity"] == 50


def test_the_polarity_of_any_reference_is_right():
    assert score([("less", "more", "fewer", "rain"), ("less", "more", "rain")])["polarity"] == 50
