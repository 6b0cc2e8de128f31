import pytest
import torch
from safetensors.torch import load_file

import train
from minicoco.checkpoint import Checkpoint
from minicoco.training import recorder
from tests import made_up
from tests.builders import write_rows
from tests.processes import call, contents, stop, turn_into_format_1, weights


def test_the_best_model_on_dev_is_the_one_exported(command, tmp_path, monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0, 1.5]), []

    def predict(scorer, *_):
        seen.append(scorer.model.norm.bias.detach().clone())

    monkeypatch.setattr(recorder, "predict", predict)
    monkeypatch.setattr(recorder, "dev_scores", lambda *_: {"dev_loss": next(losses)})
    train.main(command("eigen", tmp_path, "--eval-every 1 --save-every 1"))
    assert [torch.equal(weights(tmp_path)["transformer.ln_f.bias"], x) for x in seen] == [
        False,
        True,
        False,
        False,
    ]


@pytest.fixture
def best_at_step_2(command, tmp_path, monkeypatch):
    """The arguments of a finished run. A later dev score repeats that of its last step."""
    losses = iter([3.0, 1.0, 2.0, 1.5])
    monkeypatch.setattr(recorder, "dev_scores", lambda *_: {"dev_loss": next(losses, 1.5)})
    arguments = command("eigen", tmp_path, "--eval-every 1")
    train.main(arguments)
    return arguments


@pytest.mark.parametrize("format", [1, 2])
def test_a_finished_run_says_which_step_its_model_is_from(best_at_step_2, tmp_path, capsys, format):
    if format == 1:
        turn_into_format_1(tmp_path)
    before = contents(tmp_path)
    train.main(best_at_step_2)
    assert capsys.readouterr().err.endswith(
        f"the model is in {tmp_path}, from step 2 of 4, the best on dev\n"
    )
    assert contents(tmp_path) == before


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize("lost", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_lost_model_is_replaced_by_the_latest_weights(best_at_step_2, tmp_path, capsys, format, lost):
    if format == 1:
        turn_into_format_1(tmp_path)
    (tmp_path / lost).unlink()
    train.main(best_at_step_2)
    assert "the model of step 2 is gone, so that of step 4 takes its place" in capsys.readouterr().err
    latest = load_file(tmp_path / "resume.safetensors")["weight/norm.bias"]
    assert torch.equal(Checkpoint(tmp_path).load().norm.bias, latest)
    train.main(best_at_step_2)
    said = capsys.readouterr().err
    assert "is gone" not in said and said.endswith("from step 4 of 4\n")


def test_a_lost_models_score_is_no_longer_the_one_to_beat(command, tmp_path, monkeypatch, capsys):
    losses = iter([1.0, 3.0, 3.0, 2.0, 2.5])  # step 2 is scored again when its weights become the model
    monkeypatch.setattr(recorder, "dev_scores", lambda *_: {"dev_loss": next(losses)})
    stop(command("eigen", tmp_path, "--eval-every 1 --save-every 2"))
    (tmp_path / "model.safetensors").unlink()
    train.main(command("eigen", tmp_path))
    assert capsys.readouterr().err.endswith("from step 3 of 4, the best on dev\n")


@pytest.mark.parametrize("format", [1, 2])
def test_fine_tuning_keeps_the_most_accurate_model_whatever_its_loss(
    tiny, tmp_path, monkeypatch, capsys, format
):
    pairs = iter([(1.0, 50), (3.0, 70), (2.0, 60)])
    same = dict(dev_copa_majority=50, dev_copa_targets=1000)
    monkeypatch.setattr(
        recorder,
        "dev_scores",
        lambda *_: dict(zip(["dev_loss", "dev_copa_accuracy"], next(pairs), strict=True)) | same,
    )
    files = f"--model {tiny['bert']} --train {made_up.copa(tmp_path, 10)} --out {tmp_path}"
    options = f"{files} --max-steps 3 --eval-every 1"
    call(train.main, "copa", options)
    if format == 1:
        turn_into_format_1(tmp_path)
        call(train.main, "copa", options)
    assert capsys.readouterr().err.endswith("from step 2 of 3, the best on dev\n")


def test_examples_that_were_cut_are_counted_over_a_resume(command, tmp_path, capsys):
    data = write_rows(tmp_path / "long", [{"events": ["the bus " * 200, "i run"], "relations": ["Result"]}])
    arguments = command("cocolm", tmp_path, f"--train {data} --batch-size 2 --save-every 3")
    stop(arguments)
    train.main(arguments)
    assert "8 examples were cut to fit the model's 128 positions" in capsys.readouterr().err
