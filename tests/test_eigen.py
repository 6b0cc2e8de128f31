from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from data_prep.datasets import wiqa
from data_prep.sample import prepare
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.growing import grow_graph
from minicoco.influences import Influence
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from tests.builders import read_rows, write_rows
from tests.made_up import GRAPH

STANDARD = {
    ("helps", 1): 6,
    ("helps", 2): 9,
    ("helps", 3): 4,
    ("hurts", 1): 9,
    ("hurts", 2): 9,
    ("hurts", 3): 4,
}
SAMPLE = Influence("The sun warms the sea.", "more heat", "hurt-by", 2, "more clouds")
REAL = Path(__file__).parents[2] / "shared/data/wiqa"


def signs(tmp_path, **changes):
    samples = wiqa.read_graphs(write_rows(tmp_path / "graphs.jsonl", [GRAPH | changes]))
    return {(s.source, s.target): (s.relation, s.hop) for s in samples}


def test_signs_multiply_along_paths(tmp_path):
    found = signs(tmp_path)
    assert Counter(found.values()) == STANDARD
    assert found["v1", "x"] == ("hurts", 1)
    assert found["v1", "w2"] == ("helps", 2)  # two hurts
    assert found["v2", "less d"] == ("helps", 3)
    assert found["z1", "more a"] == ("helps", 3)


def test_less_flips_the_outcome_edges_only(tmp_path):
    more, less = signs(tmp_path), signs(tmp_path, Y_affects_outcome="less")
    assert {target for (source, target) in more if more[source, target] != less[source, target]} == {
        "more a",
        "less d",
    }
    assert signs(tmp_path, Y_affects_outcome=True) == signs(tmp_path, Y_affects_outcome="a") == more


def test_empty_nodes_give_no_samples(tmp_path):
    assert {text for pair in signs(tmp_path, V=[""], U=[], Z=None, W=[" "]) for text in pair} == {
        "x",
        "y",
        "more a",
        "less d",
    }


def test_graphs_take_the_split_of_a_question_file(tmp_path):
    graphs = write_rows(tmp_path / "g.jsonl", [GRAPH | {"para_id": i, "paragraph": f"p{i}"} for i in "123"])
    questions = write_rows(tmp_path / "q.jsonl", [{"metadata": {"para_id": "1"}}, {"metadata_para_id": 3}])
    assert {sample.passage for sample in wiqa.read_graphs(graphs, questions)} == {"p1", "p3"}


def test_reversing_swaps_the_ends():
    assert Influence("p", "a", "hurts", 2, "b").reversed() == Influence("p", "b", "hurt-by", 2, "a")


@pytest.mark.skipif(not REAL.exists(), reason="WIQA is not at hand")
def test_real_wiqa_files():
    assert (
        Counter((s.relation, s.hop) for s in wiqa.read_graphs(REAL / "one_influence_graph.jsonl")) == STANDARD
    )
    assert len(wiqa.read_questions(REAL / "test.jsonl")) == 1748


def test_questions_in_both_layouts(tmp_path):
    stem, steps = (
        "suppose LESS  rain happens, how will it affect the tree&#x27;s growth?.",
        ["Rain falls", "", "Trees grow."],
    )
    nested = {
        "question": {"stem": stem, "para_steps": steps, "answer_label": "less"},
        "metadata": {"path_len": 3},
    }
    flat = {
        "question_stem": stem,
        "question_para_step": steps,
        "answer_label": "less",
        "metadata_path_len": 3,
    }
    unused = [
        flat | {"answer_label": "no_effect"},
        flat | {"question_stem": "suppose  happens, how will it affect x."},
    ]
    rows = [nested, flat, *unused, flat | {"metadata_path_len": None}]
    expected = Influence("Rain falls. Trees grow.", "less rain", "hurts", 2, "the tree's growth")
    assert wiqa.read_questions(write_rows(tmp_path / "q.jsonl", rows)) == [
        expected,
        expected,
        replace(expected, hop=None),
    ]
    with pytest.raises(InputError, match="line 2: the stem must read"):
        wiqa.read_questions(write_rows(tmp_path / "q.jsonl", [flat, flat | {"question_stem": "why?"}]))


def test_only_the_target_and_its_end_are_scored(tiny):
    tokenizer = Checkpoint(tiny["gpt2"]).tokenizer
    example, *_ = eigen.encode(SAMPLE, Random(0), tokenizer)
    prompt = "The sun warms the sea. what does more heat is hurt by at 2-hop?"
    assert example.tokens == tokenizer.encode(prompt + " more clouds")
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


def test_a_graph_grows_effects_forwards_and_causes_backwards():
    edges = grow_graph("p", "e", 2, lambda queries: [f"{q.source}/{q.relation}." for q in queries])
    assert [edge.hop for edge in edges] == [1] * 4 + [2] * 8
    assert {edge.target for edge in edges if edge.source == "e/hurts"} == {"e/hurts/helps", "e/hurts/hurts"}
    assert {edge.relation for edge in edges if edge.source == "e/helped-by"} == {"helped-by", "hurt-by"}


def test_a_graph_merges_repeats_and_skips_loops_and_blanks():
    answers = {"helps": "Rain", "hurts": "rain.", "helped-by": "", "hurt-by": "E"}
    edges = grow_graph("p", "e", 3, lambda queries: [answers[q.relation] for q in queries])
    assert [(e.source, e.relation, e.target) for e in edges] == [
        ("e", "helps", "Rain"),
        ("e", "hurts", "Rain"),
    ]


def test_the_built_in_dev_passages_are_held_out(tmp_path):
    prepare("eigen", tmp_path)
    train, dev = (
        {row["passage"] for row in read_rows(tmp_path / f"{x}.jsonl")} - {""} for x in ("train", "dev")
    )
    assert len(train) > len(dev) > 0 and not train & dev
