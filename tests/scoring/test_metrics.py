from random import Random

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from minicoco.scoring import metrics


def score(pairs):
    rows = [metrics.counts(prediction=p, reference=r) for p, r in pairs]
    return metrics.scores([sum(column) for column in zip(*rows, strict=True)])


@pytest.mark.parametrize("seed", range(40))
def test_bleu_and_rouge_equal_pycocoevalcap(seed):
    rng = Random(seed)
    vocabulary, longest = (
        "more less rain the sun falls a".split()[: rng.randint(2, 7)],
        rng.choice([1, 3, 8, 14]),
    )

    def sentence(low, high):
        return " ".join(rng.choices(vocabulary, k=rng.randint(low, high)))

    pairs = [(sentence(0, longest), sentence(1, 8)) for _ in range(rng.choice([1, 5, 60]))]
    predictions, references = ({i: [pair[side]] for i, pair in enumerate(pairs)} for side in (0, 1))
    expected = [
        *Bleu(4).compute_score(references, predictions, verbose=0)[0],
        Rouge().compute_score(references, predictions)[0],
    ]
    ours = score(pairs)
    actual = [ours[key] for key in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")]
    assert actual == pytest.approx([100 * value for value in expected], abs=1e-4)


def test_case_spaces_and_a_final_stop_do_not_count():
    scores = score([(" MORE  rain falls\ntoday. ", "more rain falls Today")])
    assert scores == pytest.approx(dict.fromkeys(scores, 100))


@pytest.mark.parametrize(
    ("text", "expected"),
    [("more rain", 1), ("fewer bees", -1), ("more or less", -1), ("moreover rain", 0), ("", 0)],
)
def test_polarity(text, expected):
    assert metrics.polarity(metrics.words(text)) == expected


def test_polarity_is_three_way():
    assert (
        score([("rain", "snow"), ("rain", "more rain"), ("higher", "more"), ("less", "more")])["polarity"]
        == 50
    )
