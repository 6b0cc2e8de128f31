import shutil
from random import Random

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from minicoco.scoring import meteor
from minicoco.support.messages import InputError
from tests.builders import write_rows
from tests.processes import scores


@pytest.mark.skipif(not shutil.which("java"), reason="no Java")
def test_meteor_equals_pycocoevalcap_with_one_reference_and_with_several(tmp_path, capsys):
    rng, words = Random(0), "more less rain rains falls the big large café".split()
    pairs = [[" ".join(rng.choices(words, k=rng.randint(1, 4))) for _ in range(2)] for _ in range(40)]
    pairs += [("more rain falls", "more rain falls"), ("more rain falls", "")]
    # The oracle gets bare words, and we get sentences. Every three rows share a query.
    rows = [
        {"source": f"s{i // 3}", "target": f"{target.title()}.", "prediction": ours and f"{ours}, |||!"}
        for i, (target, ours) in enumerate(pairs)
    ]
    pairs.append(("rain", ". ||| ."))  # which parts the fields that Java is sent
    rows.append({"source": "last", "target": "rain", "prediction": ". ||| ."})
    result = scores(capsys, "generations", write_rows(tmp_path / "p.jsonl", rows), "--meteor")

    oracle, predictions = Meteor(), {i: [ours] for i, (_, ours) in enumerate(pairs)}
    for part, size in ((result, 1), (result["pooled"], 3)):
        targets = {i: [target for target, _ in pairs[i - i % size :][:size]] for i in predictions}
        assert part["meteor"] == pytest.approx(100 * oracle.compute_score(targets, predictions)[0], abs=1e-6)
        assert part["intervals"]["meteor"][0] < part["meteor"] < part["intervals"]["meteor"][1]
    assert result["rouge_l"] == scores(capsys, "generations", tmp_path / "p.jsonl")["rouge_l"]


def test_meteor_says_what_it_lacks(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs Java"):
        meteor.Meteor()
    monkeypatch.setattr(meteor, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs the package pycocoevalcap"):
        meteor.Meteor()
