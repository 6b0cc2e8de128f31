import shutil
from random import Random

import numpy as np
import pytest
from pycocoevalcap.meteor.meteor import Meteor

from minicoco.scoring import meteor, metrics
from minicoco.scoring.intervals import intervals
from minicoco.support.messages import InputError
from tests.builders import write_rows
from tests.processes import scores

LABELS = ["before", "after", "equal", "vague"]


def coin_flips(count):
    return np.array([[1, i % 2] for i in range(count)], float)


def test_matres_accuracy_and_f1(tmp_path, capsys):
    confusion = [[363, 62, 0, 2], [48, 218, 0, 5], [15, 14, 0, 1], [71, 34, 0, 4]]
    rows = [
        {"task": "matres", "text": "t", "document": str(i), "label": gold, "prediction": guess}
        for gold, counts in zip(LABELS, confusion, strict=True)
        for guess, count in zip(LABELS, counts, strict=True)
        for i in range(count)
    ]
    path = write_rows(tmp_path / "p.jsonl", rows)
    result = scores(capsys, "compare", path, path)
    assert (result["a"]["accuracy"], result["a"]["f1"]) == pytest.approx((69.89, 74.82), abs=0.005)
    assert (result["differing"], result["intervals"]["f1"]) == (0, [0, 0])


@pytest.mark.parametrize("count", [400, 10_000])
def test_the_interval_of_independent_items_is_the_textbook_one(count):
    low, high = intervals(coin_flips(count), list(map(str, range(count))), metrics.accuracy)["accuracy"]
    assert (high - low) / 2 == pytest.approx(196 * (0.25 / count) ** 0.5, rel=0.12) and low < 50 < high


def test_items_of_one_document_are_resampled_together():
    rows, documents = np.repeat(coin_flips(100), 16, axis=0), [str(i // 16) for i in range(1600)]
    low, high = intervals(rows, documents, metrics.accuracy)["accuracy"]
    assert (high - low) / 2 == pytest.approx(9.8, rel=0.12)  # that of 100 items, not 1,600
    assert intervals(rows, ["one"] * 1600, metrics.accuracy) == {}


def test_compare_finds_a_small_paired_gain_and_shows_where(tmp_path, capsys):
    rows = [
        {"source": f"s{i}", "target": "more rain", "prediction": "more rain" if i % 2 else "sun"}
        for i in range(200)
    ]
    better = [row | {"prediction": "more rain"} if i < 20 else row for i, row in enumerate(rows)]
    a, b = write_rows(tmp_path / "a.jsonl", rows), write_rows(tmp_path / "b.jsonl", better)
    result = scores(capsys, "compare", a, b, "--show 1")
    assert result["rouge_l"] == pytest.approx(5) and result["differing"] == 10
    assert (
        result["intervals"]["rouge_l"][0] > 0
        and result["b"]["intervals"]["rouge_l"][0] < result["a"]["rouge_l"]
    )
    assert result["examples"] == [{"question": "s0", "reference": "more rain", "a": "sun", "b": "more rain"}]
    for other, message in ((better[1:], "hold 200 and 199 items"), (better[::-1], "item 1 differs")):
        with pytest.raises(InputError, match=message):
            scores(capsys, "compare", a, write_rows(b, other))


def test_copying_the_source_is_a_baseline(tmp_path, capsys):
    path = write_rows(
        tmp_path / "p.jsonl", [{"source": "less rain", "target": "less rain", "prediction": "x"}]
    )
    assert scores(capsys, "generations", path)["baselines"]["copy the source"]["rouge_l"] == 100


@pytest.mark.skipif(not shutil.which("java"), reason="no Java")
def test_meteor_equals_pycocoevalcap(tmp_path, capsys):
    rng, words = Random(0), "more less rain rains falls the big large café".split()
    rows = [
        {key: " ".join(rng.choices(words, k=rng.randint(1, 4))) for key in ("target", "prediction")}
        for _ in range(40)
    ]
    rows += [{"target": "more rain falls", "prediction": text} for text in ("more rain falls", "")]
    result = scores(capsys, "generations", write_rows(tmp_path / "p.jsonl", rows), "--meteor")
    sides = ({i: [row[key]] for i, row in enumerate(rows)} for key in ("target", "prediction"))
    assert result["meteor"] == pytest.approx(100 * Meteor().compute_score(*sides)[0], abs=1e-6)
    assert result["intervals"]["meteor"][0] < result["meteor"] < result["intervals"]["meteor"][1]


def test_meteor_says_what_it_lacks(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs Java"):
        meteor.Meteor()
    monkeypatch.setattr(meteor, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs the package pycocoevalcap"):
        meteor.Meteor()
