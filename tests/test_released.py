"""What a released version stored still opens. `released/N` was written with format N: never edit it."""

import json
import shutil

import pytest

import generate
import train
from tests.builders import read_rows
from tests.processes import ROOT, assert_same_log, call, scores

RELEASED = ROOT / "tests" / "released" / "1"


@pytest.mark.parametrize("task", ["cocolm", "eigen"])
def test_a_half_finished_run_resumes_to_the_same_losses(tmp_path, task):
    stored, run = RELEASED / task, shutil.copytree(RELEASED / task / "run", tmp_path / "run")
    identity = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(identity | {"model": str(stored / "model")}))  # an absolute path
    data = ["--train", stored / "data.jsonl", "--dev", stored / "data.jsonl"]
    options = "--batch-size 4 --max-steps 4 --lr 0.01 --dropout 0 --log-every 1 --eval-every 2"
    call(train.main, task, "--model", stored / "model", *data, "--out", run, options)
    assert_same_log(run, stored, rel=1e-4)
    assert read_rows(run / "log.jsonl")[:3] == read_rows(stored / "run" / "log.jsonl")  # not trained anew


def test_a_model_generates_the_same_text(tmp_path):
    stored, out = RELEASED / "eigen", tmp_path / "predictions.jsonl"
    files = ["--model", stored / "run", "--input", stored / "data.jsonl", "--out", out]
    call(generate.main, *files, "--max-new-tokens 3 --decode nucleus")
    assert read_rows(out) == read_rows(stored / "predictions.jsonl")


@pytest.mark.parametrize(("task", "count"), [("cocolm", 17), ("eigen", 8)])
def test_predictions_are_scored(capsys, task, count):
    predictions = RELEASED / task / "predictions.jsonl"
    assert scores(capsys, "compare", predictions, predictions)["n"] == count
