from dataclasses import asdict, replace
from random import Random

import pytest

import generate
import train
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence
from minicoco.probe import probe_text
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from minicoco.training import loop
from tests import made_up
from tests.builders import write_rows
from tests.processes import call

FORWARD = Influence("The sun warms the sea.", "more heat", "helps", 2, "more clouds")
SAMPLE = Influence("The sun warms the sea.", "more heat", "hurt-by", 2, "more clouds")


def test_only_the_target_and_its_end_are_scored(tiny):
    tokenizer = Checkpoint(tiny["gpt2"]).tokenizer
    example, *_ = eigen.encode(SAMPLE, Random(0), tokenizer)
    prompt = "The sun warms the sea. what does more heat is hurt by at 2-hop?"
    assert example.tokens == tokenizer.encode(prompt + " more clouds")
    assert example.text_b == len(tokenizer.encode(prompt))
    indices, labels = zip(*example.targets["lm"], strict=True)
    assert tokenizer.decode(list(labels)) == " more clouds<|endoftext|>"
    assert indices == tuple(range(len(tokenizer.encode(prompt)) - 1, len(example.tokens)))
    assert eigen.question(replace(SAMPLE, relation="helps", hop=None)) == " what does more heat helps?"


def test_a_long_passage_is_cut_and_the_question_and_target_are_kept(tiny):
    tokenizer = Checkpoint(tiny["gpt2"]).tokenizer
    example, *_ = eigen.encode(replace(SAMPLE, passage="the sea " * 200), Random(0), tokenizer)
    assert example.cut and len(example.tokens) == tokenizer.max_length
    assert tokenizer.decode(example.tokens).endswith(eigen.question(SAMPLE) + " more clouds")


def test_a_target_leaves_half_of_the_positions_to_the_prompt(tiny, capsys):
    source = Checkpoint(tiny["gpt2"])
    asked, half = (
        next(eigen.answer(source.load(), source, [SAMPLE], Decoding("greedy", n))) for n in (999, 64)
    )
    assert asked == half and capsys.readouterr().err.count("answers stop at 64 tokens") == 1


def spy_on_the_loop(monkeypatch):
    handed, real = {}, loop.train

    def spy(checkpoint, task, items, dev, *rest):
        handed.update(items=items, dev=dev)
        return real(checkpoint, task, items, dev, *rest)

    monkeypatch.setattr(loop, "train", spy)
    return handed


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
    [sample] = eigen.ablate([FORWARD], [without])
    example, *_ = eigen.task(source.tokenizer, [FORWARD], [without]).encode(sample, Random(0))
    assert source.tokenizer.decode(example.tokens) == prompt + " more clouds"
    monkeypatch.setattr(
        eigen, "complete", lambda _, tokenizer, prompts, *rest: map(tokenizer.decode, prompts)
    )
    assert list(eigen.answer(source.load(), source, [FORWARD], Decoding())) == [prompt.strip()]


def test_without_reverse_trains_on_the_forward_half(command, tmp_path, monkeypatch):
    handed = spy_on_the_loop(monkeypatch)
    train.main(command("eigen", tmp_path, "--without reverse"))
    assert len(handed["items"]) == 32 * 41
    assert {sample.relation for sample in handed["items"] + handed["dev"]} == {"helps", "hurts"}


def test_a_model_is_not_asked_for_what_its_data_lacked(command, tmp_path, capsys):
    data, out = write_rows(tmp_path / "d.jsonl", [asdict(replace(FORWARD, hop=None))]), tmp_path / "out"
    train.main(command("eigen", out, f"--train {data}"))
    assert Checkpoint(out).notes["without"] == ["hop", "reverse"]
    call(generate.main, "--model", out, "--passage p --event e --max-new-tokens 2")
    printed = capsys.readouterr().out
    assert "  helps: " in printed and "helped by" not in printed
    with pytest.raises(InputError, match="asks for causes .* knows helps, hurts"):
        call(generate.main, "--model", out, "--questions", made_up.wiqa(tmp_path, 1), "--out", tmp_path / "q")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(relation="hrts"), "unknown relation 'hrts'; the model knows helps, hurts"),
        (dict(relation="Helps"), "unknown relation 'Helps'"),
        (dict(hop=0), "hop must be a whole number"),
        (dict(hop="1"), "hop must be a whole number"),
        (dict(source=" "), "a source that is not empty"),
        (dict(passage=None), "passage and source as text"),
    ],
)
def test_a_query_from_a_notebook_is_checked(tiny, changes, message):
    source = Checkpoint(tiny["gpt2"])
    with pytest.raises(InputError, match=message):
        list(eigen.answer(source.load(), source, [replace(SAMPLE, **changes)], Decoding()))


def test_only_an_untrained_model_takes_a_relation_that_it_does_not_know(tiny):
    source, query = Checkpoint(tiny["gpt2"]), replace(SAMPLE, relation="prevents")
    assert eigen.as_trained(query, source) == query
    source.notes = {"task": "eigen", "without": ["reverse"]}
    assert eigen.as_trained(SAMPLE, source) == SAMPLE  # Table 6 scores such a model on reverses too
    with pytest.raises(InputError, match="unknown relation 'prevents'; the model knows helps, hurts$"):
        eigen.as_trained(query, source)


def test_the_notebooks_calls_refuse_the_other_methods_model(tiny):
    encoder, decoder = Checkpoint(tiny["bert"]), Checkpoint(tiny["gpt2"])
    with pytest.raises(InputError, match="needs GPT-2"):
        list(eigen.answer(encoder.load(), encoder, [SAMPLE], Decoding()))
    with pytest.raises(InputError, match="only a BERT or RoBERTa"):
        probe_text(decoder.load(), decoder.tokenizer, "i run [MASK]", 3)
    with pytest.raises(InputError, match="top must be a whole number"):
        probe_text(encoder.load(), encoder.tokenizer, "i run [MASK]", 0)


def test_a_long_answer_is_cut_only_once_the_passage_is_gone(tiny):
    tokenizer = Checkpoint(tiny["gpt2"]).tokenizer
    example = eigen.lay_out(replace(SAMPLE, target="the sea " * 200), tokenizer, "lm")
    assert example.cut and len(example.tokens) == tokenizer.max_length
    assert tokenizer.decode(example.tokens).startswith(" what does more heat is hurt by at 2-hop? the sea")


def test_a_task_notes_only_what_every_sample_lacks(tiny):
    tokenizer = Checkpoint(tiny["gpt2"]).tokenizer
    task = eigen.task(tokenizer, [SAMPLE, replace(FORWARD, passage="", hop=None)])
    assert task.notes["without"] == [] and task.group(SAMPLE) == ("The sun warms the sea.", "")
    assert eigen.task(tokenizer, [SAMPLE], ["sign"]).group(SAMPLE) == ("The sun warms the sea.", "more heat")
    with pytest.raises(InputError, match="--without reverse leaves nothing"):
        eigen.task(tokenizer, [SAMPLE], ["reverse"])
