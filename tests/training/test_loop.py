from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch.testing import assert_close

import train
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.task import Objective
from minicoco.training import loop, ranks
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer
from tests.builders import read_rows, write_rows
from tests.processes import log_of, moments, python, stop, weights

CPU = torch.device("cpu")


@pytest.mark.parametrize(("task", "family"), [("cocolm", "bert"), ("cocolm", "roberta"), ("eigen", "gpt2")])
def test_a_tiny_model_learns_and_the_log_says_so(command, tmp_path, task, family):
    options = "--max-steps 60 --batch-size 32 --lr 1e-2 --eval-every 20 --no-freeze-embeddings"
    train.main(command(task, tmp_path, options, family))
    log, names = (
        read_rows(tmp_path / "log.jsonl"),
        ["lm"] if task == "eigen" else ["mlm", "relation", "cooccurrence"],
    )
    weight = {
        objective.name: objective.weight for objective in (eigen if task == "eigen" else cocolm).OBJECTIVES
    }
    steps, dev = [row for row in log if "loss" in row], [row for row in log if "dev_loss" in row]
    assert [(row["step"], row["examples"]) for row in steps] == [(i, 32 * i) for i in range(1, 61)]
    assert [row["seconds"] for row in steps] == sorted(row["seconds"] for row in steps)
    assert all(
        row["loss"] == pytest.approx(sum(w * row[f"{name}_loss"] for name, w in weight.items()))
        for row in steps
    )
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

    def walks(name, heads):
        rows = [
            {"events": [head, tail], "relations": [relation], "positive": "the bus", "negative": "the dog"}
            for head in heads
            for tail, relation in (("i run", "Result"), ("i sleep", "Reason"))
        ]
        return write_rows(tmp_path / name, rows * 10)

    data, dev = walks("train", ["i am late", "we are tired"]), walks("dev", ["i am tired"])
    out = tmp_path / "out"
    options = f"--train {data} --dev {dev} --max-steps 150 --eval-every 150 --batch-size 16 --lr 3e-3"
    train.main(command("cocolm", out, f"{options} --masking connectives --dropout 0", family))
    assert log_of(out)[-1]["dev_relation_accuracy"] == log_of(out)[-1]["dev_cooccurrence_accuracy"] == 100


def test_weights_that_no_objective_uses_are_kept_from_ddp(tiny, monkeypatch):
    monkeypatch.setattr(loop, "DDP", lambda module, **_: module)
    source = Checkpoint(tiny["bert"])
    task = cocolm.task(source.tokenizer, without=["relation", "cooccurrence"])
    scorer = loop._distribute(Scorer(source.load(), task.objectives), Batcher(task, [], causal=False), CPU)
    assert [name for name, p in scorer.model.named_parameters() if not p.requires_grad] == [
        "pooler.weight",
        "pooler.bias",
    ]


@pytest.mark.parametrize("task", ["cocolm", "eigen"])
def test_frozen_layers_stay_as_they_are_also_over_a_resume(command, tiny, tmp_path, task):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train.main(command(task, whole, "--freeze-layers 1 --dropout 0.1"))
    before = Checkpoint(tiny["bert" if task == "cocolm" else "gpt2"]).load().state_dict()
    after = Checkpoint(whole).load().state_dict()
    unchanged = {name for name in before if torch.equal(before[name], after[name])}
    assert unchanged == {name for name in before if name.startswith(("embeddings.", "blocks.0."))}
    assert not {f"exp_avg/{name}" for name in unchanged} & moments(whole).keys()

    stop(command(task, broken, "--freeze-layers 1 --dropout 0.1 --save-every 2"))
    with pytest.raises(InputError, match="freeze_layers was 1"):
        train.main(command(task, broken, "--freeze-layers 0"))
    train.main(command(task, broken))
    assert_close(weights(broken) | moments(broken), weights(whole) | moments(whole), atol=0, rtol=0)


def test_freezing_every_layer_is_refused_and_leaves_the_folder_free(command, tmp_path):
    with pytest.raises(InputError, match="must leave one of the model's 2 layers"):
        train.main(command("eigen", tmp_path, "--freeze-layers 2"))
    train.main(command("eigen", tmp_path, "--freeze-layers 1 --max-steps 1"))
    assert weights(tmp_path)


def test_a_run_says_what_it_runs_on(command, tmp_path, capsys):
    train.main(command("eigen", tmp_path, "--max-steps 1"))
    assert "training on the CPU, 1 rank, in fp32, with --compile off\n" in capsys.readouterr().err


def test_the_rate_warms_up_and_decays():
    rates = [loop.learning_rate(step, 6, Settings(1, 4.0, warmup=0.34)) for step in range(6)]
    assert rates == [2, 4, 4, 3, 2, 1]


def test_without_train_the_built_in_sample_is_used(tiny, tmp_path):
    result = python("train.py", "cocolm", "--model", tiny["bert"], "--out", tmp_path, "--max-steps", 1)
    assert result.returncode == 0 and "model-written" in result.stderr
    assert [row["step"] for row in log_of(tmp_path)] == [1, 1]


def test_only_matrices_decay(command, tiny, tmp_path):
    """With a weight of 0 there is no gradient, so the decay is all that a step does."""
    silent = " ".join(f"{objective.name}=0" for objective in eigen.OBJECTIVES)
    options = "--max-steps 1 --lr 0.5 --weight-decay 0.5 --no-freeze-embeddings"
    train.main(command("eigen", tmp_path, f"{options} --loss-weight {silent}"))
    after = Checkpoint(tmp_path).load().state_dict()
    for name, before in Checkpoint(tiny["gpt2"]).load().state_dict().items():
        assert_close(after[name], 0.75 * before if before.ndim > 1 else before)


def test_fp16_clips_the_true_gradient_and_not_the_scaled_one(command, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "GradScaler", partial(torch.GradScaler, init_scale=256))  # so none overflows
    for precision in ("fp32", "fp16"):
        train.main(
            command(
                "eigen", tmp_path / precision, f"--max-steps 1 --dropout 0 --clip 0.1 --precision {precision}"
            )
        )
        length = torch.cat([x.flatten() for x in moments(tmp_path / precision).values()]).norm()
        assert length.item() == pytest.approx(0.1 * (1 - 0.9), rel=1e-3)  # Adam keeps a tenth of a gradient


def test_epochs_are_rounded_up_to_whole_steps_and_each_ends_with_a_dev_score(command, data, tmp_path):
    few = write_rows(tmp_path / "few", read_rows(data["cocolm"] / "train.jsonl")[:59])
    dev = write_rows(tmp_path / "dev", [{"events": ["a", "b"], "relations": ["Result"]}])
    train.main(
        [*command("cocolm", tmp_path)[:9], *f"--train {few} --dev {dev} --batch-size 2 --epochs 1.1".split()]
    )
    assert [row["step"] for row in log_of(tmp_path) if "dev_loss" in row] == [30, 33]


def test_every_step_of_every_rank_has_dropout_of_its_own(command, tmp_path, monkeypatch):
    """Dev is scored between the steps, and must leave dropout on."""
    drawn = []

    def loss(model, x, labels):
        if model.training:
            drawn.append(torch.rand(1).item())
        return x[:, 0]

    spy = Objective("spy", loss, examples=lambda *_: [Example([5], {"spy": [(0, 0)]})])
    monkeypatch.setattr(cocolm, "OBJECTIVES", [spy])
    monkeypatch.setattr(cocolm, "encode", lambda *_, **__: [])
    train.main(command("cocolm", tmp_path / "0", "--max-steps 3 --eval-every 1"))
    # The second rank writes nothing, so it can be played alone.
    monkeypatch.setattr(World, "share", lambda self, items: items)
    monkeypatch.setattr(ranks, "join", lambda: nullcontext(World(CPU, rank=1)))
    train.main(command("cocolm", tmp_path / "1", "--max-steps 3 --eval-every 1"))
    assert len(set(drawn)) == len(drawn) == 6
