"""COPA, Story Cloze and WIQA's graphs, as small made-up files in the layouts that people have them in."""

import json

import pytest

from data_prep.datasets import copa, storycloze, wiqa
from minicoco.support.files import write_jsonl
from minicoco.support.messages import InputError

GRAPH = {node: node for node in "VZXUWY"} | {
    "para_outcome_accelerate": "A",
    "para_outcome_decelerate": "D",
    "paragraph": "Ice melts.",
    "Y_affects_outcome": "more",
}


def copa_xml(path, premise, encoding="UTF-8"):
    choices = "<a1>It was old.</a1><a2>It was red.</a2>"
    item = f'<item asks-for="cause" most-plausible-alternative="1">{premise}{choices}</item>'
    path.write_text(f'<?xml version="1.0" encoding="{encoding}"?><copa-corpus>{item}</copa-corpus>')
    return path


@pytest.mark.parametrize(
    "premise",
    ["The rope <b>sn<i>ap</i></b>ped.", "<i>The</i> rope<br/>snapped.", "The <!-- x -->rope snapped."],
)
def test_markup_takes_no_word_from_a_premise(tmp_path, premise):
    [marked] = copa.read(copa_xml(tmp_path / "marked.xml", f"<p>{premise}</p>"))
    assert [marked] == copa.read(copa_xml(tmp_path / "plain.xml", "<p>The rope snapped.</p>"))
    assert "The rope snapped" in marked.show()


@pytest.mark.parametrize(
    ("premise", "encoding", "message"),
    [
        ("<p>a</p>", "no-such-code", "line 1: cannot read the encoding"),
        ("<p>a</p>", "Shift_JIS", "line 1: cannot read the encoding"),
        ("<p>a</p><p>b</p>", "UTF-8", "item 1: expected one <p>, and found 2"),
    ],
)
def test_bad_xml(tmp_path, premise, encoding, message):
    with pytest.raises(InputError, match=f"bad.xml, {message}"):
        copa.read(copa_xml(tmp_path / "bad.xml", premise, encoding))


def test_story_cloze_reads_alike_with_hugging_faces_names(tmp_path):
    official = ["InputStoryid", *(f"InputSentence{i}" for i in "1234")]
    official += ["RandomFifthSentenceQuiz1", "RandomFifthSentenceQuiz2", "AnswerRightEnding"]
    hub = ["story_id", *(f"input_sentence_{i}" for i in "1234")]
    hub += ["sentence_quiz1", "sentence_quiz2", "answer_right_ending"]
    cells = ["s1", "One.", "Two.", "Three.", "Four.", "Nine.", "Five.", 2]
    for name, header in (("official.csv", official), ("hub.csv", hub)):
        (tmp_path / name).write_text(",".join(header) + "\n" + ",".join(map(str, cells)))
    (tmp_path / "hub.jsonl").write_text(json.dumps(dict(zip(hub, cells, strict=True))))
    [item] = storycloze.read(tmp_path / "official.csv")
    assert storycloze.read(tmp_path / "hub.csv") == storycloze.read(tmp_path / "hub.jsonl") == [item]
    assert item.label == "2"


def samples_of(tmp_path, graph):
    write_jsonl(tmp_path / "graphs.jsonl", [graph])
    return wiqa.read_graphs(tmp_path / "graphs.jsonl")


@pytest.mark.parametrize("gap", ["absent", None, ""])
@pytest.mark.parametrize(
    ("field", "pairs"),
    [
        ("X", "UY UA UD YA YD WA WD"),
        ("Y_affects_outcome", "VX VY VW ZX ZY ZW XY XW UY"),
    ],
)
def test_a_graph_with_a_gap_gives_the_samples_that_remain(tmp_path, capsys, field, pairs, gap):
    graph = GRAPH | {field: gap}
    if gap == "absent":
        del graph[field]
    assert sorted(s.source + s.target for s in samples_of(tmp_path, graph)) == sorted(pairs.split())
    assert f"of 1 graphs, 1 without {field};" in capsys.readouterr().err


def test_a_graph_without_a_paragraph_gives_samples_without_a_passage(tmp_path, capsys):
    samples = samples_of(tmp_path, GRAPH | {"paragraph": None, "Y_affects_outcome": "-"})
    assert [sample.passage for sample in samples] == [""] * 9
    assert "1 without paragraph, 1 without Y_affects_outcome" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (GRAPH | {"Y_affects_outcome": "mroe"}, "Y_affects_outcome must be more or less"),
        (GRAPH | {"V": [f"cause {i}" for i in range(101)]}, "V has 101 texts, and a node may have 100"),
        ({"question_stem": "suppose"}, "expected a graph"),
    ],
)
def test_bad_graphs(tmp_path, graph, message):
    with pytest.raises(InputError, match=f"line 1: {message}"):
        samples_of(tmp_path, graph)
