"""What a released version stored still opens. `released/N` was written with format N: never edit it."""

import json
import shutil

import pytest

import generate
import train
from tests.builders import read_rows, write_rows
from tests.processes import ROOT, assert_same_log, call, scores

RELEASED = ROOT / "tests" / "released" / "1"


def resumable(tmp_path, task):
    """The stored folder, a copy of its half-finished run, and the arguments that name the run's files."""
    stored, run = RELEASED / task, shutil.copytree(RELEASED / task / "run", tmp_path / "run")
    identity = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(identity | {"model": str(stored / "model")}))  # an absolute path
    data = ["--train", stored / "data.jsonl", "--dev", stored / "data.jsonl"]
    return stored, run, [*map(str, [task, "--model", stored / "model", *data, "--out", run])]


@pytest.mark.parametrize("task", ["cocolm", "eigen"])
def test_a_half_finished_run_resumes_to_the_same_losses(tmp_path, capsys, task):
    stored, run, arguments = resumable(tmp_path, task)
    with (run / "log.jsonl").open("a") as log:
        log.write('{"step": 3, "lo')  # as a kill leaves it
    options = "--batch-size 4 --max-steps 4 --lr 0.01 --dropout 0 --log-every 1 --eval-every 2"
    call(train.main, *arguments, options)
    assert_same_log(run, stored, rel=1e-4)
    assert read_rows(run / "log.jsonl")[:3] == read_rows(stored / "run" / "log.jsonl")  # not trained anew
    assert capsys.readouterr().err.endswith("from step 4 of 4\n")


def test_a_model_generates_the_same_text(tmp_path):
    stored, out = RELEASED / "eigen", tmp_path / "predictions.jsonl"
    files = ["--model", stored / "run", "--input", stored / "data.jsonl", "--out", out]
    call(generate.main, *files, "--max-new-tokens 3 --decode nucleus")
    assert read_rows(out) == read_rows(stored / "predictions.jsonl")


def test_probed_connectives_are_scored(tmp_path, capsys):
    """Every third prediction is then made right, so that the comparison has a difference to find."""
    path = RELEASED / "cocolm" / "predictions.jsonl"
    rows = read_rows(path)
    better = [row | {"prediction": row["label"]} if i % 3 == 0 else row for i, row in enumerate(rows)]
    old, new = (100 * sum(row["prediction"] == row["label"] for row in x) / 17 for x in (rows, better))
    assert len({row["text"] for row in rows}) == 17 and 0 < old < new
    result = scores(capsys, "compare", path, write_rows(tmp_path / "better.jsonl", better))
    assert result["n"] == 17
    assert (result["a"]["accuracy"], result["b"]["accuracy"]) == pytest.approx((old, new))


def test_generated_texts_are_scored(tmp_path, capsys):
    """The stored texts share no word with their targets. With two words of its target in their place,
    each has a precision of 1, which gives ROUGE-L by hand."""
    path = RELEASED / "eigen" / "predictions.jsonl"
    rows = read_rows(path)
    better = [row | {"prediction": " ".join(row["target"].split()[:2])} for row in rows]
    recalls = [2 / len(row["target"].split()) for row in rows]
    expected = 100 * sum((1 + 1.2**2) * recall / (recall + 1.2**2) for recall in recalls) / 8
    result = scores(capsys, "compare", path, write_rows(tmp_path / "better.jsonl", better))
    assert result["n"] == 8
    assert (result["a"]["rouge_l"], result["b"]["rouge_l"]) == pytest.approx((0, expected))


def test_a_run_of_format_2_resumes_by_its_own_settings(tmp_path):
    stored = RELEASED.with_name("2") / "eigen"
    run = shutil.copytree(stored / "run", tmp_path / "run")
    data = ["--train", stored / "train.jsonl", "--dev", stored / "dev.jsonl"]
    call(train.main, "eigen", "--model", RELEASED / "eigen" / "model", *data, "--out", run)
    assert_same_log(run, stored, rel=1e-3)
    assert read_rows(run / "log.jsonl")[:3] == read_rows(stored / "run" / "log.jsonl")  # not trained anew
