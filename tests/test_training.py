import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import train
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen, run_folder, trainer
from minicoco.checkpoint import Checkpoint
from minicoco.devices import World
from minicoco.errors import InputError
from minicoco.evaluation import Outcome
from minicoco.settings import Settings
from minicoco.steps import Steps
from minicoco.task import Scorer
from tests.builders import read_rows, write_rows
from tests.processes import ROOT, assert_same_log, log_of, python, torchrun

CPU = torch.device("cpu")
TASKS = ["cocolm", "eigen"]


def weights(out):
    return load_file(out / "model.safetensors")


def moments(out):
    """Adam's running mean of the gradients, which unlike the weights shows an error of scale."""
    return {key: x for key, x in load_file(out / run_folder.RESUME).items() if key.startswith("exp_avg/")}


@pytest.mark.parametrize(("task", "family"), [("cocolm", "bert"), ("cocolm", "roberta"), ("eigen", "gpt2")])
def test_a_tiny_model_learns_and_the_log_says_so(command, tmp_path, task, family):
    train.main(command(task, tmp_path, "--max-steps 60 --batch-size 32 --lr 1e-2 --eval-every 20", family))
    log, names = (
        read_rows(tmp_path / "log.jsonl"),
        ["lm"] if task == "eigen" else ["mlm", "relation", "cooccurrence"],
    )
    steps, dev = [row for row in log if "loss" in row], [row for row in log if "dev_loss" in row]
    assert [(row["step"], row["examples"]) for row in steps] == [(i, 32 * i) for i in range(1, 61)]
    assert [row["seconds"] for row in steps] == sorted(row["seconds"] for row in steps)
    assert all(row["loss"] == pytest.approx(sum(row[f"{name}_loss"] for name in names)) for row in steps)
    assert [row["step"] for row in dev] == [20, 40, 60]
    assert all(
        f"dev_{name}_{score}" in dev[0] for name in names for score in ("loss", "accuracy", "majority")
    )
    assert dev[-1]["dev_loss"] < 0.8 * steps[0]["loss"]
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert Checkpoint(tmp_path).notes["task"] == task


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_both_auxiliary_heads_learn_a_made_up_rule(command, tmp_path, family):
    """The tail gives the relation away, and the candidate its own label."""
    rows = [
        {"events": ["i am late", tail], "relations": [relation], "positive": "the bus", "negative": "the dog"}
        for tail, relation in (("i run", "Result"), ("i sleep", "Reason"))
    ]
    data, out = write_rows(tmp_path / "walks.jsonl", rows * 20), tmp_path / "out"
    options = f"--train {data} --dev {data} --max-steps 150 --eval-every 150 --batch-size 16 --lr 3e-3"
    train.main(command("cocolm", out, f"{options} --masking connectives --dropout 0", family))
    assert log_of(out)[-1]["dev_relation_accuracy"] == log_of(out)[-1]["dev_cooccurrence_accuracy"] == 100


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("ranks", "batch"), [(1, 7), (2, 7), (3, 2)])
def test_ranks_and_micro_batches_give_the_same_update(command, tmp_path, task, ranks, batch):
    """Shares are unequal, and with three ranks one has no examples."""
    options = f"--dropout 0 --clip 1e9 --batch-size {batch}"
    train.main(command(task, tmp_path / "plain", options))
    split = command(task, tmp_path / "split", f"{options} --micro-batch-size 3")
    train.main(split) if ranks == 1 else torchrun(ranks, split)
    assert_same_log(tmp_path / "split", tmp_path / "plain", rel=1e-4)
    assert_close(moments(tmp_path / "split"), moments(tmp_path / "plain"), atol=1e-5, rtol=1e-3)


def test_weights_that_no_objective_uses_are_kept_from_ddp(tiny, monkeypatch):
    monkeypatch.setattr(trainer, "DDP", lambda module: module)
    scorer = trainer._distribute(Scorer(Checkpoint(tiny["bert"]).load(), cocolm.OBJECTIVES[:1]), CPU)
    assert [name for name, p in scorer.model.named_parameters() if not p.requires_grad] == [
        "pooler.weight",
        "pooler.bias",
    ]


@pytest.mark.parametrize(
    ("task", "stop"),
    [
        ("cocolm", signal.SIGKILL),
        ("eigen", signal.SIGKILL),
        ("eigen", signal.SIGINT),
        ("cocolm", signal.SIGTERM),
    ],
)
def test_a_stopped_run_resumes_to_the_same_bits(command, tmp_path, task, stop):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    options = "--max-steps 60 --eval-every 25 --save-every 7"
    train.main(command(task, whole, options))
    with subprocess.Popen([sys.executable, "train.py", *command(task, broken, options)], cwd=ROOT) as process:
        while not (broken / "log.jsonl").exists() or (broken / "log.jsonl").read_text().count("\n") < 10:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(InputError, match="in use"):
            train.main(command(task, broken, options))
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
    assert process.returncode == (-9 if stop == signal.SIGKILL else 130)
    train.main(command(task, broken, options))
    assert_close(weights(broken), weights(whole), atol=0, rtol=0)
    assert log_of(broken) == log_of(whole)


def test_a_finished_run_is_left_alone_and_another_is_refused(command, data, tiny, tmp_path):
    train.main(command("eigen", tmp_path))

    def contents():
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    before = contents()
    train.main(command("eigen", tmp_path, "--micro-batch-size 2 --log-every 3"))
    for options, message in (
        ("--lr 0.5", "lr was 0.001"),
        (f"--train {data['eigen']}/dev.jsonl", "train data was"),
    ):
        with pytest.raises(InputError, match=message):
            train.main(command("eigen", tmp_path, options))
    with pytest.raises(InputError, match="also --model"):
        train.main(command("eigen", tmp_path, f"--model {tmp_path}"))
    with pytest.raises(InputError, match="not from this run"):
        train.main(command("eigen", tiny["bert"]))
    assert contents() == before
    (tmp_path / run_folder.RESUME).unlink()
    with pytest.raises(InputError, match="finished run"):
        train.main(command("eigen", tmp_path))


def test_the_best_model_on_dev_is_the_one_exported(command, tmp_path, monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0, 1.5]), []

    def predict(scorer, *_):
        seen.append(scorer.model.norm.bias.detach().clone())
        return Outcome([], {"lm": next(losses)}, {}, 0)

    monkeypatch.setattr(trainer, "predict", predict)
    train.main(command("eigen", tmp_path, "--eval-every 1 --save-every 1"))
    assert [torch.equal(weights(tmp_path)["transformer.ln_f.bias"], x) for x in seen] == [
        False,
        True,
        False,
        False,
    ]


def test_a_non_finite_loss_leaves_the_last_checkpoint_good(command, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "learning_rate", lambda step, *_: 1e-3 if step < 2 else float("inf"))
    with pytest.raises(InputError, match="not finite"):
        train.main(command("eigen", tmp_path, "--max-steps 8 --save-every 2 --log-every 100"))
    assert all(x.isfinite().all() for x in (weights(tmp_path) | moments(tmp_path)).values())


def test_the_rate_warms_up_and_decays():
    rates = [trainer.learning_rate(step, 6, Settings(1, 4.0, warmup=0.34)) for step in range(6)]
    assert rates == [2, 4, 4, 3, 2, 1]


def test_examples_and_masks_do_not_depend_on_the_ranks(tiny, data):
    task, walks = cocolm.task(Checkpoint(tiny["bert"]).tokenizer), read_walks(data["cocolm"] / "dev.jsonl")

    def examples(step, rank=0, size=1, seed=0):
        return Steps(task, walks, Settings(8, 0, seed=seed), World(CPU, rank, size), False, False).encoded(
            step
        )

    assert examples(12) == [example for rank in range(3) for example in examples(12, rank, 3)]
    assert examples(12) != examples(13) and examples(12) != examples(12, seed=1)


def test_each_epoch_has_every_sample_once_and_a_step_has_few_passages(tiny, data):
    samples = read_influences(data["eigen"] / "train.jsonl")[:-3]
    task = replace(eigen.task(Checkpoint(tiny["gpt2"]).tokenizer), encode=lambda sample, _: sample)
    steps = Steps(task, samples, Settings(32, 0), World(CPU), True, False)
    batches = [steps.encoded(step) for step in range(2 * len(samples) // 32 + 1)]
    stream = [sample for batch in batches for sample in batch]
    first, second = stream[: len(samples)], stream[len(samples) : 2 * len(samples)]
    assert Counter(first) == Counter(second) == Counter(samples) and first != second
    assert 2 < sum(len({sample.passage for sample in batch}) for batch in batches) / len(batches) < 2.6


def test_without_train_the_built_in_sample_is_used(tiny, tmp_path):
    result = python("train.py", "cocolm", "--model", tiny["bert"], "--out", tmp_path, "--max-steps", 1)
    assert result.returncode == 0 and "model-written" in result.stderr
    assert [row["step"] for row in log_of(tmp_path)] == [1, 1]
