"""Each ablation and baseline changes what it claims to."""

from dataclasses import asdict, replace
from random import Random

import pytest
from safetensors.torch import load_file

import generate
import train
from data_prep.datasets.edge_lists import read_graph
from data_prep.sample import FOLDER
from data_prep.walks import make_walks, read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from minicoco.training import loop
from minicoco.walker import Walk
from tests import made_up
from tests.builders import weights_of, write_rows
from tests.processes import call, log_of

WALK = Walk(
    ["i miss the bus", "i am late", "the road is icy"], ["Result", "Reason"], "i run", "the dog barks"
)
SAMPLE = Influence("The sun warms the sea.", "more heat", "helps", 2, "more clouds")


def spy_on_the_loop(monkeypatch):
    handed, real = {}, loop.train

    def spy(checkpoint, task, items, dev, *rest):
        handed.update(items=items, dev=dev)
        return real(checkpoint, task, items, dev, *rest)

    monkeypatch.setattr(loop, "train", spy)
    return handed


@pytest.mark.parametrize("without", ["mlm", "relation", "cooccurrence", "relation cooccurrence"])
def test_a_loss_that_is_left_out_is_neither_trained_nor_saved(command, tmp_path, without):
    train.main(command("cocolm", tmp_path, f"--without {without}"))
    kept = {"mlm", "relation", "cooccurrence"} - set(without.split())
    assert {key.removesuffix("_loss") for key in log_of(tmp_path)[0] if key.endswith("_loss")} == kept
    heads = {
        name.split(".")[1] for name in load_file(tmp_path / "model.safetensors") if name.startswith("heads.")
    }
    assert heads == kept - {"mlm"}


def test_without_co_occurrence_no_candidate_is_appended(tiny):
    tokenizer = Checkpoint(tiny["bert"]).tokenizer
    [example] = cocolm.task(tokenizer, without=["cooccurrence"]).encode(WALK, Random(0))
    assert len(example.tokens) == 15 and example.text_b is None


def test_token_masking_takes_a_quarter_anywhere_and_no_whole_event(tiny):
    task = cocolm.task(Checkpoint(tiny["bert"]).tokenizer, ["tokens"], ["relation", "cooccurrence"])
    masks = [{i for i, _ in task.encode(WALK, Random(seed))[0].targets["mlm"]} for seed in range(60)]
    assert {len(mask) for mask in masks} == {3} and set().union(*masks) == set(range(1, 14))
    assert masks.count({6, 7, 8}) < 2  # "i am late", which eventuality masking would take each time


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cocolm", "--masking tokens", "add --without relation"),
        ("cocolm", "--without mlm relation cooccurrence", "no loss"),
        ("cocolm", "--without hop", "unknown name 'hop'"),
        ("eigen", "--without mlm", "unknown name 'mlm'"),
    ],
)
def test_switches_that_make_no_sense_are_refused(command, tmp_path, task, options, message):
    with pytest.raises(InputError, match=message):
        train.main(command(task, tmp_path, options))


def test_single_hop_walks(tmp_path):
    make_walks([FOLDER / "events.tsv"], tmp_path, 200, max_hops=1)
    assert {len(walk.relations) for walk in read_walks(tmp_path / "train.jsonl")} == {1}


def test_atomic_fragments_become_events(tmp_path):
    tails = [
        "xIntent\tTo win",
        "xWant\trest",
        "oReact\tproud",
        "xEffect\tPersonX sweats",
        "xNeed\tto train",
        "oWant\tnone",
    ]
    (tmp_path / "atomic.tsv").write_text("".join(f"PersonX runs\t{tail}\n" for tail in tails))
    assert {edge[1:] for edge in weights_of(read_graph([tmp_path / "atomic.tsv"]))} == {
        ("Reason", "PersonX wants to win"),
        ("Result", "PersonX wants to rest"),
        ("Result", "others feel proud"),
        ("Result", "PersonX sweats"),
        ("Succession", "PersonX manages to train"),
    }


@pytest.mark.parametrize(
    ("without", "prompt"),
    [
        ("passage", " what does more heat helps at 2-hop?"),
        ("hop", "The sun warms the sea. what does more heat helps?"),
        ("reverse", "The sun warms the sea. what does more heat helps at 2-hop?"),
    ],
)
def test_a_checkpoint_generates_from_the_prompt_that_it_was_trained_on(
    command, tmp_path, monkeypatch, without, prompt
):
    handed = spy_on_the_loop(monkeypatch)
    train.main(command("eigen", tmp_path, f"--without {without}"))
    source = Checkpoint(tmp_path)
    assert handed["items"] == eigen.ablate(handed["items"], [without])
    [sample] = eigen.ablate([SAMPLE], [without])
    example, *_ = eigen.task(source.tokenizer, [SAMPLE], [without]).encode(sample, Random(0))
    assert source.tokenizer.decode(example.tokens) == prompt + " more clouds"
    monkeypatch.setattr(
        eigen, "complete", lambda _, tokenizer, prompts, *rest: map(tokenizer.decode, prompts)
    )
    assert list(eigen.answer(source.load(), source, [SAMPLE], Decoding())) == [prompt.strip()]


def test_a_model_is_not_asked_for_what_its_data_lacked(command, tmp_path, capsys):
    data, out = write_rows(tmp_path / "d.jsonl", [asdict(replace(SAMPLE, hop=None))]), tmp_path / "out"
    train.main(command("eigen", out, f"--train {data}"))
    assert Checkpoint(out).notes["without"] == ["hop", "reverse"]
    call(generate.main, "--model", out, "--passage p --event e --max-new-tokens 2")
    printed = capsys.readouterr().out
    assert "  helps: " in printed and "helped by" not in printed
    with pytest.raises(InputError, match="asks for causes .* knows helps, hurts"):
        call(generate.main, "--model", out, "--questions", made_up.wiqa(tmp_path, 1), "--out", tmp_path / "q")


def test_without_reverse_trains_on_the_forward_half(command, tmp_path, monkeypatch):
    handed = spy_on_the_loop(monkeypatch)
    train.main(command("eigen", tmp_path, "--without reverse"))
    assert len(handed["items"]) == 32 * 41
    assert {sample.relation for sample in handed["items"] + handed["dev"]} == {"helps", "hurts"}
