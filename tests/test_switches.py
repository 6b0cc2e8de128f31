"""Each ablation and baseline changes what it claims to."""

from dataclasses import asdict, replace
from random import Random

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import generate
import train
from data_prep.datasets import glove as word_model
from data_prep.datasets.edge_lists import read_graph
from data_prep.influences import read_influences
from data_prep.sample import FOLDER
from data_prep.walks import make_walks, read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence
from minicoco.packing import pack
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from minicoco.task import Scorer
from minicoco.walker import Walk
from tests import made_up
from tests.builders import read_rows, weights_of, write_rows
from tests.oracles import loss_and_gradients
from tests.processes import call, log_of

WALK = Walk(
    ["i miss the bus", "i am late", "the road is icy"], ["Result", "Reason"], "i run", "the dog barks"
)
SAMPLE = Influence("The sun warms the sea.", "more heat", "helps", 2, "more clouds")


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
    assert len(example.tokens) == 15 and example.second is None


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
    train.main(command("eigen", tmp_path, f"--without {without}"))
    source = Checkpoint(tmp_path)
    [example] = eigen.task(source.tokenizer, [without]).encode(SAMPLE, Random(0))
    assert source.tokenizer.decode(example.tokens) == prompt + " more clouds"
    monkeypatch.setattr(
        eigen, "complete", lambda _, tokenizer, prompts, *rest: map(tokenizer.decode, prompts)
    )
    assert list(eigen.answer(source.load(), source, [SAMPLE], Decoding())) == [prompt.strip()]


def test_without_reverse_trains_on_the_forward_half(command, tmp_path):
    items, dev = train.read_data(train.parse(command("eigen", tmp_path, "--without reverse")), 0, tmp_path)
    assert len(items) == 32 * 41 and {sample.relation for sample in items + dev} == {"helps", "hurts"}


def test_a_model_is_not_asked_for_what_its_data_lacked(command, tmp_path, capsys):
    data, out = write_rows(tmp_path / "d.jsonl", [asdict(replace(SAMPLE, hop=None))]), tmp_path / "out"
    train.main(command("eigen", out, f"--train {data}"))
    assert Checkpoint(out).notes["without"] == ["hop", "reverse"]
    call(generate.main, "--model", out, "--passage p --event e --max-new-tokens 2")
    printed = capsys.readouterr().out
    assert "  helps: " in printed and "helped by" not in printed
    with pytest.raises(InputError, match="asks for causes .* knows helps, hurts"):
        call(generate.main, "--model", out, "--questions", made_up.wiqa(tmp_path, 1), "--out", tmp_path / "q")


@pytest.fixture
def small_lstm(monkeypatch):
    monkeypatch.setattr(word_model, "HIDDEN", 64)
    monkeypatch.setattr(word_model, "WORD_SIZE", 16)


def test_the_lstm_learns_and_generates(small_lstm, tmp_path):
    rows = [
        {
            "passage": passage,
            "source": f"more {word}",
            "relation": relation,
            "hop": 1,
            "target": f"{sign} {word} here",
        }
        for passage in ("It rains.", "The sun is out today.")
        for word in ("wind", "snow", "mud")
        for relation, sign in (("helps", "more"), ("hurts", "less"))
    ]
    data, out = write_rows(tmp_path / "data.jsonl", rows), tmp_path / "out"
    call(
        train.main,
        "eigen",
        "--model lstm",
        "--train",
        data,
        "--out",
        out,
        "--max-steps 600 --batch-size 12 --lr 1e-2 --dropout 0",
    )
    call(generate.main, "--model", out, "--input", data, "--out", tmp_path / "p.jsonl", "--decode greedy")
    assert [row["prediction"] for row in read_rows(tmp_path / "p.jsonl")] == [row["target"] for row in rows]


def test_the_lstm_sees_one_example_at_a_time_and_never_ahead(small_lstm, data, tmp_path):
    samples = read_influences(data["eigen"] / "dev.jsonl")[30:50]
    word_model.create(tmp_path, samples, None, 0)
    source = Checkpoint(tmp_path)
    task, model = eigen.task(source.tokenizer), source.load()
    examples, scorer = (
        [task.encode(sample, Random(0))[0] for sample in samples],
        Scorer(model, task.objectives),
    )
    alone = loss_and_gradients(scorer, [pack(part, ["lm"], True) for part in [[], *([e] for e in examples)]])
    assert_close(loss_and_gradients(scorer, [pack(examples, ["lm"], True)]), alone, atol=1e-4, rtol=1e-4)
    changed = replace(examples[0], tokens=[*examples[0].tokens[:-1], 0])
    before, after = (model(pack([example], ["lm"], True)) for example in (examples[0], changed))
    assert torch.equal(before[:-1], after[:-1]) and not torch.equal(before[-1], after[-1])


def test_glove_vectors_start_the_lstm(small_lstm, tmp_path):
    (tmp_path / "glove.txt").write_text(f"zebra{' 9' * 16}\n. . .{' 9' * 16}\nsun{' 0.5' * 16}\n")
    word_model.create(tmp_path, [SAMPLE], tmp_path / "glove.txt", 0)
    source = Checkpoint(tmp_path)
    words = source.load().words
    assert words[source.tokenizer.encode("Sun")].eq(0.5).all() and words.max() == 0.5
    (tmp_path / "glove.txt").write_text("sun 1 2 3\n")
    with pytest.raises(InputError, match="line 1: expected 16 numbers"):
        word_model.create(tmp_path, [SAMPLE], tmp_path / "glove.txt", 0)
