"""EIGEN's LSTM baseline, and the GloVe vectors that it may start from."""

from dataclasses import asdict, replace
from functools import partial

import pytest
import torch
from torch.testing import assert_close

import generate
import train
from data_prep.datasets.glove import read_glove
from data_prep.influences import read_influences
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence
from minicoco.packing import pack
from minicoco.runtime import lstm
from minicoco.support.messages import InputError
from minicoco.training.scorer import Scorer
from tests.builders import read_rows, write_rows
from tests.oracles import labelled, loss_and_gradients
from tests.processes import call
from tests.runtime.editing import update


@pytest.fixture
def small_lstm(monkeypatch):
    monkeypatch.setattr(lstm, "HIDDEN", 64)
    monkeypatch.setattr(lstm, "WORD_SIZE", 16)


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
    lstm.create(tmp_path, [f"{x.passage} {x.source} {x.target}" for x in samples], seed=0)
    source = Checkpoint(tmp_path)
    model = source.load()
    scorer = Scorer(model, eigen.OBJECTIVES[:1])
    examples = [eigen.lay_out(sample, source.tokenizer, "lm") for sample in samples]
    alone = loss_and_gradients(scorer, [labelled(scorer, part) for part in [[], *([e] for e in examples)]])
    assert_close(loss_and_gradients(scorer, [labelled(scorer, examples)]), alone, atol=1e-4, rtol=1e-4)
    changed = replace(examples[0], tokens=[*examples[0].tokens[:-1], 0])
    before, after = (model.packed(pack([example], ["lm"], True)) for example in (examples[0], changed))
    assert torch.equal(before[:-1], after[:-1]) and not torch.equal(before[-1], after[-1])


def test_glove_vectors_start_the_lstm(small_lstm, tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_text(f"zebra{' 9' * 16}\n. . .{' 9' * 16}\nsun{' 0.5' * 16}\n")
    lstm.create(tmp_path, ["The sun warms the sea."], 0, partial(read_glove, glove))
    source = Checkpoint(tmp_path)
    words = source.load().words
    assert words[source.tokenizer.encode("Sun")].eq(0.5).all() and words.max() == 0.5
    glove.write_text("sun 1 2 3\n")
    with pytest.raises(InputError, match="line 1: expected 16 numbers"):
        read_glove(glove, ["sun"], 16)


def test_the_vocabulary_has_no_words_of_samples_that_are_left_out(small_lstm, tmp_path):
    rows = [Influence("", "sun", "helps", 1, "crops"), Influence("", "mud", "helped-by", 1, "rain")]
    data, out = write_rows(tmp_path / "data.jsonl", map(asdict, rows)), tmp_path / "out"
    call(
        train.main, "eigen", "--model lstm", "--train", data, "--out", out, "--max-steps 1 --without reverse"
    )
    tokenizer = Checkpoint(out).tokenizer
    assert tokenizer.decode(tokenizer.encode("crops rain")) == "crops <unk>"


def test_the_config_of_earlier_releases_is_read(small_lstm, tmp_path):
    lstm.create(tmp_path, ["sun rain"], seed=0)
    sizes = dict(family="lstm", vocabulary=4, hidden=64, inner=16, layers=2, heads=1, positions=1024)
    sizes |= dict(first_position=0, segments=0, gelu="none", epsilon=0, dropout=0.3)
    update(tmp_path / "config.json", sizes=sizes, minicoco={"format": 1, "task": "eigen", "without": []})
    source = Checkpoint(tmp_path, causal=True)
    assert source.load().words.shape == (4, 16)
    assert source.tokenizer.decode(source.tokenizer.ends) == "<end of text>"
