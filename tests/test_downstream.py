from dataclasses import replace
from random import Random

import pytest
import torch
import torch.nn.functional as F

import generate
import train
from data_prep.__main__ import main as prepare
from data_prep.datasets import matres, storycloze, wiqa
from data_prep.tasks import DOWNSTREAM, Downstream
from minicoco import downstream, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.items import CHOICES, Item, copa_item
from minicoco.packing import pack
from minicoco.support.messages import InputError
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from tests import made_up
from tests.builders import read_rows, write_rows
from tests.oracles import blank
from tests.processes import call, log_of, scores, weights


def fine_tune(task, model, data, out, options="--max-steps 2"):
    call(train.main, task, "--model", model, "--train", data, "--out", out, options)
    return out


@pytest.mark.parametrize("task", DOWNSTREAM)
def test_a_tiny_model_learns_a_made_up_set(tiny, tmp_path, capsys, task):
    make = getattr(made_up, task)
    out = fine_tune(task, tiny["bert"], make(tmp_path, 200), tmp_path / "out", "--max-steps 100 --lr 5e-3")
    assert "at chance" not in capsys.readouterr().err
    result = scores(capsys, task, "--model", out, "--data", make(tmp_path, 60, seed=1))
    [baseline] = result["baselines"].values()
    assert result["n"] == 60 and result["accuracy"] > 90 > 70 > baseline["accuracy"]
    assert ("f1" in result) == (task == "matres")
    assert ("hop 2" in result["groups"]) == ("type inpara_effect" in result["groups"]) == (task == "wiqa")
    [saved] = out.glob("predictions-*.jsonl")
    assert sum(row["prediction"] == row["label"] for row in read_rows(saved)) == round(
        0.6 * result["accuracy"]
    )


def test_a_run_at_chance_says_so(tiny, tmp_path, capsys):
    fine_tune(
        "copa",
        tiny["roberta"],
        made_up.copa(tmp_path, 200),
        tmp_path / "out",
        "--max-steps 1 --lr 0 --seed 1",
    )
    assert "ended at chance" in capsys.readouterr().err


def test_unlabelled_data_gives_predictions_and_no_score(tiny, tmp_path, capsys):
    data = made_up.copa(tmp_path, 10)
    out = fine_tune("copa", tiny["bert"], data, tmp_path / "out")
    rows = [{key: value for key, value in row.items() if key != "label"} for row in read_rows(data)]
    unlabelled = write_rows(tmp_path / "test.jsonl", rows)
    result = scores(capsys, "copa", "--model", out, "--data", unlabelled)
    assert result == {"n": 10, "predictions": str(out / "predictions-test.jsonl")}
    assert [row["prediction"] in "12" for row in read_rows(out / "predictions-test.jsonl")] == [True] * 10
    with pytest.raises(InputError, match="item 1: the label is missing"):
        fine_tune("copa", tiny["bert"], unlabelled, tmp_path / "other")
    with pytest.raises(InputError, match="not fine-tuned for copa"):
        scores(capsys, "copa", "--model", tiny["bert"], "--data", data)


def test_zero_shot_copa_picks_the_choice_with_the_likelier_connective(tiny, tmp_path, capsys):
    data, out, expected = made_up.copa(tmp_path, 8), tmp_path / "p.jsonl", []
    for row in read_rows(data):
        word = "because" if row["question"] == "cause" else "so"
        filled = [blank(tiny["bert"], f"{row['premise'][:-1]} [MASK] {row[f'choice{i}']}") for i in (1, 2)]
        first, second = (p[tokenizer.vocab[word]] for p, tokenizer in filled)
        expected.append("1" if first > second else "2")
    scores(
        capsys,
        "copa",
        "--zero-shot --scorer connective",
        "--model",
        tiny["bert"],
        "--data",
        data,
        "--out",
        out,
    )
    assert [row["prediction"] for row in read_rows(out)] == expected


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("gap", [1, 300])
def test_a_context_is_encoded_once_for_all_its_pairs_and_never_loses_its_events(tiny, family, gap):
    tokenizer, text = Checkpoint(tiny[family]).tokenizer, "i run " + "the " * gap + "bus is late"
    marks = 2, text.index("late")
    pairs = [Item(((text,),), "before", "d", order) for order in (marks, marks[::-1])]
    task = downstream.task("matres", matres.CLASSES, pairs[0], tokenizer)
    examples = [task.encode(item, Random(0))[0] for item in pairs]
    batch = pack(examples, ["matres"], causal=False)
    assert batch.grid.token.numel() == len(examples[0].tokens) <= tokenizer.max_length
    assert tokenizer.decode(batch.grid.token.flatten()[batch.where].tolist()).split() == [
        "run",
        "late",
        "late",
        "run",
    ]
    assert examples[0].cut == (gap == 300)


def test_retrieved_events_follow_the_story_and_the_model_expects_them(tiny, tmp_path, capsys):
    plain, retrieved = made_up.storycloze(tmp_path, 10), tmp_path / "retrieved.csv"
    word = storycloze.read(plain)[0].document.split()[0]
    (tmp_path / "graph.tsv").write_text("".join(f"{word} x{i}\tso\tunrelated\n" for i in range(7)))
    call(prepare, "retrieve", "--graph", tmp_path / "graph.tsv", "--stories", plain, "--out", retrieved)
    old, new = storycloze.read(plain)[0], storycloze.read(retrieved)[0]
    assert new.sequences[0] == (
        old.document,
        " ".join(f"{word} x{i}." for i in range(5)),
        old.sequences[0][1],
    )
    out = fine_tune("storycloze", tiny["bert"], retrieved, tmp_path / "out")
    assert scores(capsys, "storycloze", "--model", out, "--data", retrieved)["n"] == 10
    with pytest.raises(InputError, match="trained with retrieved or generated text"):
        scores(capsys, "storycloze", "--model", out, "--data", plain)


def test_wiqa_stores_four_influences_and_trains_two_heads(tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        eigen, "answer", lambda *given, **_: (f"{q.source} {q.relation} {q.hop}" for q in given[2])
    )
    plain, stored = made_up.wiqa(tmp_path, 10), tmp_path / "stored.jsonl"
    call(generate.main, "--model", tiny["gpt2"], "--questions", plain, "--out", stored)
    (_, cause, effect), second = wiqa.read(stored)[0].sequences
    assert second == (
        f"{cause} helps 1. {cause} hurts 1. {effect} helped-by 1. {effect} hurt-by 1.",
        cause,
        effect,
    )

    outs = [fine_tune("wiqa", tiny["bert"], data, tmp_path / data.stem) for data in (plain, stored)]
    for out, data in zip(outs, (plain, stored), strict=True):
        scores(capsys, "wiqa", "--model", out, "--data", data, "--out", out / "p.jsonl")
    assert scores(capsys, "compare", *(out / "p.jsonl" for out in outs))["n"] == 10

    source = Checkpoint(outs[1])
    model = source.load(downstream.task("wiqa", wiqa.CLASSES, wiqa.read(stored)[0], source.tokenizer).heads)
    x, labels = torch.randn(5, 2, 32), torch.tensor([0, 1, 2, 1, 0])
    first, second = (head(model.pool(x[:, i])) for i, head in enumerate(model.heads.values()))
    loss, logits = downstream.augmented_loss(model, x, labels, "wiqa")
    assert torch.allclose(loss.mean(), F.cross_entropy(first, labels) + 0.9 * F.cross_entropy(second, labels))
    assert torch.allclose(logits, first + 0.9 * second, atol=1e-6)


def test_a_long_item_keeps_its_choice(tiny):
    tokenizer = Checkpoint(tiny["bert"]).tokenizer
    item = copa_item("the bus " * 200, "cause", ["i run", "i am late"], "2")
    examples = downstream.task("copa", CHOICES, item, tokenizer).encode(item, Random(0))
    assert [tokenizer.decode(e.tokens[e.text_b :]) for e in examples] == ["i run [SEP]", "i am late [SEP]"]
    assert all(e.cut and len(e.tokens) == tokenizer.max_length for e in examples)


def test_three_choices_have_the_same_loss_in_a_batch_of_fixed_shape(tiny):
    checkpoint = Checkpoint(tiny["bert"])
    item = Item(tuple(("rain", choice) for choice in ("more", "less", "none")), "b", "rain")
    task = downstream.task("three", ["a", "b", "c"], item, checkpoint.tokenizer)
    scorer, encoded = Scorer(checkpoint.load(task.heads), task.objectives), [task.encode(item, Random(0))]
    batches = (Batcher(task, [item], False, fixed).batch(encoded) for fixed in (False, True))
    loose, fixed = (scorer(batch)[0].item() for batch in batches)
    assert fixed == pytest.approx(loose) and loose > 0


ONE, TWO = (("a", "b"),), (("a", "b"), ("a", "c"))


@pytest.mark.parametrize(
    ("item", "classes", "head"),
    [
        (Item(ONE, "1", "d"), CHOICES, "classify"),
        (Item(TWO, "1", "d"), CHOICES, "choose"),
        (Item(TWO, "1", "d", added="a"), CHOICES, "choose"),
        (Item(TWO, "no", "d", added="a"), ["no", "yes"], "classify"),
        (Item((("a b",),), "1", "d", marks=(2,)), CHOICES, "mark"),
    ],
)
def test_by_default_the_shape_of_an_item_picks_the_head(tiny, item, classes, head):
    assert downstream.task("t", classes, item, Checkpoint(tiny["bert"]).tokenizer).notes["head"] == head


def test_a_task_may_name_its_head_and_its_model_remembers_it(tiny, tmp_path, capsys, monkeypatch):
    """These choices come with added text, so by their shape they would be classified."""
    items = [Item(((f"rain {i}", "more"), (f"rain {i}", "less")), "a", str(i), added="x") for i in range(10)]
    monkeypatch.setitem(DOWNSTREAM, "mine", Downstream(lambda path: items, ["a", "b"], head="choose"))
    data = write_rows(tmp_path / "data", [])
    out = fine_tune(
        "mine", tiny["bert"], data, tmp_path / "out", "--max-steps 20 --lr 1e-2 --loss-weight mine=2"
    )
    assert weights(out)["heads.mine.weight"].shape == (1, 32)
    assert log_of(out)[0]["loss"] == 2 * log_of(out)[0]["mine_loss"]
    monkeypatch.setitem(DOWNSTREAM, "mine", Downstream(lambda path: items, ["a", "b"]))
    assert scores(capsys, "mine", "--model", out, "--data", data)["accuracy"] == 100
    with pytest.raises(InputError, match="leaves no loss"):
        fine_tune("mine", tiny["bert"], data, tmp_path / "other", "--without mine")


@pytest.mark.parametrize(
    ("item", "head", "message"),
    [
        (Item(ONE, "1", "d"), "chose", "names the head 'chose'"),
        (Item(TWO, "1", "d"), "classify", "need 1 sequences each"),
        (Item(ONE, "1", "d"), "choose", "need 2 sequences each"),
        (Item(ONE, "1", "d"), "mark", "need 1 marks each"),
        (Item(ONE, "1", "d", marks=(0,)), "mark", "need one text"),
        (Item(ONE, "3", "d"), None, "the classes 1, 2, and an item's label is '3'"),
        (Item(ONE, 0, "d"), None, "an item's label is 0"),
    ],
)
def test_an_item_that_does_not_fit_its_head_is_refused(tiny, item, head, message):
    with pytest.raises(InputError, match=message):
        downstream.task("t", CHOICES, item, Checkpoint(tiny["bert"]).tokenizer, head).encode(item, Random(0))


def test_a_single_text_is_text_b_as_in_stored_models(tiny):
    item = Item((("i run",),), "1", "d")
    [example] = downstream.task("t", CHOICES, item, Checkpoint(tiny["bert"]).tokenizer).encode(
        item, Random(0)
    )
    assert example.text_b == 1


def test_pairs_of_one_context_are_trained_together(tiny):
    item = Item((("i run",),), "1", "d", marks=(0, 2))
    task = downstream.task("t", CHOICES, item, Checkpoint(tiny["bert"]).tokenizer)
    assert (
        task.group(item)
        == task.group(replace(item, marks=(2, 0)))
        != task.group(replace(item, sequences=(("i eat",),)))
    )
