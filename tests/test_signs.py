"""EIGEN's sign objective, and asking a model for a sign."""

import json
import math
from dataclasses import asdict, replace
from random import Random

import pytest
import torch
import transformers

import eval as evaluation
import generate
import train
from data_prep.datasets import wiqa
from data_prep.sample import FOLDER
from minicoco import eigen, signs
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence, agreement
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer
from minicoco.training.steps import Steps
from tests.builders import read_rows, write_rows
from tests.made_up import FILLERS
from tests.oracles import reference_model
from tests.processes import call, log_of, scores

SAMPLES = [
    Influence("the sea is cold", "more sun", "helps", 1, "more rain"),
    Influence("the dog barks", "less rain", "hurt-by", 2, "the sun is out"),
    Influence("the sea is cold", "more sun", "hurts", 1, "more wind"),
]
PROMPTS = [
    ("the sea is cold what does more sun {} at 1-hop?", "helps", "hurts"),
    ("the dog barks what does less rain is {} by at 2-hop?", "hurt", "helped"),
    ("the sea is cold what does more sun {} at 1-hop?", "hurts", "helps"),
]


@pytest.fixture(scope="module")
def expected(tiny):
    """From `transformers`: each target's log-probability under its relation, and under the opposite."""
    model, tokenizer = (
        reference_model(tiny["gpt2"], True),
        transformers.AutoTokenizer.from_pretrained(tiny["gpt2"]),
    )

    def log_p(prompt, target):
        start, ids = len(tokenizer.encode(prompt)), tokenizer.encode(f"{prompt} {target}<|endoftext|>")
        table = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        return sum(table[i - 1, ids[i]].item() for i in range(start, len(ids)))

    return [
        [log_p(prompt.format(relation), sample.target) for relation in relations]
        for sample, (prompt, *relations) in zip(SAMPLES, PROMPTS, strict=True)
    ]


def test_the_loss_is_minus_the_log_probability_of_the_true_sign(tiny, expected):
    checkpoint, samples = Checkpoint(tiny["gpt2"]), [*SAMPLES, replace(SAMPLES[0], relation="costs")]
    task = eigen.task(checkpoint.tokenizer, samples)
    batcher = Batcher(task, samples, causal=True)
    encoded = [batcher.examples(sample, Random(0)) for sample in samples]
    (_, total), _ = Scorer(checkpoint.load(), task.objectives)(batcher.batch(encoded))
    assert batcher.count(encoded)[1] == 3  # "costs" has no opposite
    assert total.item() == pytest.approx(sum(math.log(1 + math.exp(b - a)) for a, b in expected), abs=1e-3)


def test_eval_saves_both_log_probabilities_and_scores_by_them(tiny, tmp_path, capsys, expected):
    rows = [asdict(sample) for sample in (*SAMPLES, replace(SAMPLES[0], relation="costs"))]
    data, out = write_rows(tmp_path / "data", rows), tmp_path / "signs.jsonl"
    result = scores(capsys, "signs", "--model", tiny["gpt2"], "--data", data, "--out", out)
    saved = [[row["log_probability"], row["opposite_log_probability"]] for row in read_rows(out)]
    assert sum(saved, []) == pytest.approx(sum(expected, []), abs=1e-3)
    assert (result["n"], result["accuracy"]) == (3, pytest.approx(100 * sum(a > b for a, b in expected) / 3))
    assert {name: group["n"] for name, group in result["groups"].items()} == dict.fromkeys(
        ["sign spelt out", "sign implied", "sign against the words"], 1
    )
    assert scores(capsys, "compare", out, out)["a"]["accuracy"] == result["accuracy"]


def test_one_pair_gets_a_sign_and_a_probability(tiny, capsys, expected):
    pair = ["--passage", "the sea is cold", "--source", "more sun", "--target", "more rain"]
    result = scores(capsys, "signs", "--model", tiny["gpt2"], *pair)
    helps = 1 / (1 + math.exp(expected[0][1] - expected[0][0]))
    assert result["helps"] == pytest.approx(helps, abs=1e-3)
    assert result["relation"] == ("helps" if helps > 0.5 else "hurts")
    assert result["probability"] == pytest.approx(max(helps, 1 - helps), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relation": "hrts"}, "unknown relation"),
        ({"relation": "costs"}, "no opposite"),
        ({"target": " "}, "target"),
    ],
)
def test_a_sign_cannot_be_asked_of_just_anything(tiny, change, message):
    checkpoint = Checkpoint(tiny["gpt2"])
    with pytest.raises(InputError, match=message):
        signs.confidence(checkpoint.load(), checkpoint, [replace(SAMPLES[0], **change)])


def ruled(things):
    """More of a thing helps more rain, and all the other signs follow from that."""
    return [
        {"source": f"{a} {thing}", "relation": "helps" if a == b else "hurts", "target": f"{b} rain"}
        for thing in things
        for a in ("more", "less")
        for b in ("more", "less")
    ]


def test_a_tiny_model_learns_the_rule_and_then_needs_no_passage(tiny, tmp_path, capsys):
    data, dev = (
        write_rows(tmp_path / "a", ruled(FILLERS[:32])),
        write_rows(tmp_path / "b", ruled(FILLERS[32:])),
    )
    out = tmp_path / "out"
    files = f"--train {data} --dev {dev} --out {out}"
    call(train.main, "eigen", "--model", tiny["gpt2"], files, "--max-steps 150 --eval-every 150 --lr 5e-3")
    assert log_of(out)[-1]["dev_sign_accuracy"] == 100
    assert scores(capsys, "signs", "--model", out, "--data", dev)["accuracy"] == 100
    event = f"less {FILLERS[-1]}"
    call(generate.main, "--model", out, "--event", event, f"--hops 1 --decode greedy --out {tmp_path}/graph")
    edges = json.loads((tmp_path / "graph").read_text())["edges"]
    assert {(edge["relation"], edge["target"]) for edge in edges} == {
        ("helps", "less rain"),
        ("hurts", "more rain"),
    }
    assert all(edge["confidence"] > 0.9 for edge in edges)
    assert "```\n what does EVENT RELATION?\n```" in (out / "README.md").read_text()


def test_a_model_that_learnt_with_passages_asks_for_one_and_leaves_a_users_readme(command, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    train.main(command("eigen", tmp_path, "--max-steps 1"))
    assert (tmp_path / "README.md").read_text() == "mine"
    for main, options in ((generate.main, ["--event e"]), (evaluation.main, ["--source a --target b"])):
        with pytest.raises(InputError, match="trained with passages"):
            call(main, *["signs"] * (main is evaluation.main), "--model", tmp_path, *options)


@pytest.mark.parametrize(
    ("relation", "options", "losses", "lr", "dropout"),
    [
        ("helps", "", ["lm", "sign"], 2e-4, 0),
        ("helps", "--without sign", ["lm"], 5e-5, None),
        ("costs", "", ["lm"], 5e-5, None),
    ],
)
def test_without_signs_the_papers_recipe_is_left(tiny, tmp_path, relation, options, losses, lr, dropout):
    data = write_rows(tmp_path / "data", [asdict(replace(SAMPLES[0], relation=relation))])
    call(train.main, "eigen", "--model", tiny["gpt2"], f"--train {data} --out {tmp_path}/out {options}")
    run = json.loads((tmp_path / "out/run.json").read_text())
    assert (run["losses"], run["lr"], run["dropout"]) == (losses, lr, dropout)


@pytest.mark.parametrize(("steps", "easing_steps"), [(40, 20), (9000, 200)])
def test_a_run_starts_with_spelt_out_samples_and_lets_the_rest_in_by_degrees(tiny, steps, easing_steps):
    samples = [Influence("p", f"more {i}", "hurts" if i else "helps", 1, "more x") for i in range(5000)]

    def spelt_out_in(step, without=()):
        task = eigen.task(Checkpoint(tiny["gpt2"]).tokenizer, samples, without)
        batcher = Batcher(task, [], causal=True)
        batcher.examples = lambda sample, rng: sample
        return (
            Steps(batcher, samples, Settings(8, 0, max_steps=steps), World(None))
            .encoded(step)
            .count(samples[0])
        )

    assert [spelt_out_in(easing_steps * quarter // 4) for quarter in range(6)] == [8, 6, 4, 2, 0, 0]
    assert spelt_out_in(0, without=["sign"]) == 0


@pytest.mark.parametrize(
    ("options", "is_frozen"), [("", True), ("--no-freeze-embeddings", False), ("--without sign", False)]
)
def test_the_token_embeddings_stay_only_while_signs_are_learnt(command, tiny, tmp_path, options, is_frozen):
    train.main(command("eigen", tmp_path, options))
    before, after = (Checkpoint(folder).load().embeddings for folder in (tiny["gpt2"], tmp_path))
    assert torch.equal(before.tokens, after.tokens) == is_frozen
    assert not torch.equal(before.positions, after.positions)


@pytest.mark.parametrize(
    ("sample", "kind"),
    [
        (("less rain", "hurts", "more growth"), 1),
        (("Less growth.", "helped-by", "less rain"), 1),
        (("more pests", "hurts", "more growth"), -1),
        (("a drought", "hurts", "more growth"), 0),
        (("more rain", "costs", "more money"), 0),
    ],
)
def test_the_three_kinds_of_sign(sample, kind):
    source, relation, target = sample
    assert agreement(Influence("", source, relation, 1, target)) == kind


def test_the_built_in_sample_has_every_kind_of_sign_and_holds_processes_out():
    train_part, dev = (wiqa.read_graphs(FOLDER / f"processes_{name}.jsonl") for name in ("train", "dev"))
    trained, held_out = ({sample.passage for sample in part} for part in (train_part, dev))
    assert len(trained) >= 300 and len(held_out) >= 30 and not trained & held_out
    for kind in (1, 0, -1):
        assert sum(agreement(sample) == kind for sample in dev) > len(dev) / 10
