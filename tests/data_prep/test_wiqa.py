from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from data_prep.datasets import wiqa
from minicoco.influences import Influence
from minicoco.support.messages import InputError
from tests.builders import write_rows
from tests.made_up import GRAPH

STANDARD = {
    ("helps", 1): 6,
    ("helps", 2): 9,
    ("helps", 3): 4,
    ("hurts", 1): 9,
    ("hurts", 2): 9,
    ("hurts", 3): 4,
}


REAL = Path(__file__).parents[3] / "shared/data/wiqa"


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
