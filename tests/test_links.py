import math

import pytest

from data_prep.tasks import DOWNSTREAM, Downstream
from minicoco import links
from minicoco.checkpoint import Checkpoint
from minicoco.support.messages import InputError
from tests.builders import read_rows
from tests.oracles import blank
from tests.processes import scores
from tests.scoring.test_reports import printed
from tests.test_next_event import berts_log_odds

# No head shares a word with a tail.
EDGES = [(f"cause{i}", "so", f"effect{i}") for i in range(12)]


@pytest.fixture
def ask(tiny, tmp_path):
    """The arguments of eval.py for these edges."""

    def arguments(edges, *options):
        (tmp_path / "edges.tsv").write_text("".join("\t".join(edge) + "\n" for edge in edges))
        return "links", "--model", tiny["bert"], "--data", tmp_path / "edges.tsv", *options

    return arguments


def believe(monkeypatch, probability):
    """Put a function of the head and the tail in the model's place."""
    monkeypatch.setattr(links, "probabilities", lambda _, asked, __: [probability(h, t) for h, _, t in asked])


def test_a_probability_is_that_of_berts_next_sentence_head(tiny, capsys):
    expected = 1 / (1 + math.exp(-berts_log_odds(tiny["bert"], "i am late because", "I run.")))
    [link] = links.score(Checkpoint(tiny["bert"]), [("i am late.", "because", "i run")])
    assert (link.probability, link.rank) == (pytest.approx(expected, abs=1e-4), None)
    assert scores(capsys, "links", "--model", tiny["bert"], "--text", "i am late because i run") == {
        "head": "i am late",
        "relation": "Reason",
        "tail": "i run",
        "probability": pytest.approx(expected, abs=1e-4),
        "scorer": "next-sentence",
    }


def test_a_model_with_no_such_head_is_asked_for_the_connective(tiny):
    checkpoint, edges = (
        Checkpoint(tiny["roberta"]),
        [("i run", "so", "i am late"), ("i am", "but", "more rain")],
    )
    for (head, word, tail), link in zip(edges, links.score(checkpoint, edges), strict=True):
        probabilities, tokenizer = blank(tiny["roberta"], f"{head} [MASK] {tail}")
        [token] = tokenizer.encode(f" {word}", add_special_tokens=False)
        assert link.probability == pytest.approx(probabilities[token].item(), rel=1e-4)
        assert link.scorer == "connective"


@pytest.mark.parametrize(
    ("family", "link", "scorer", "message"),
    [
        ("roberta", ("a", "so", "b"), "next", "has no head"),
        ("bert", ("a", "so", "b"), "next", "it can by next-sentence"),
        ("gpt2", ("a", "so", "b"), None, "only a BERT or RoBERTa"),
        ("bert", ("a", "Co_Occurrence", "b"), None, "has no connective"),
        ("bert", "a so b", None, "three texts"),
        ("bert", ("a", "so", " "), None, "three texts"),
    ],
)
def test_what_cannot_be_scored_is_refused(tiny, family, link, scorer, message):
    with pytest.raises(InputError, match=message):
        links.score(Checkpoint(tiny[family]), [link], scorer=scorer)


def test_no_event_that_the_file_joins_to_the_head_is_a_rival(ask, tmp_path, capsys, monkeypatch):
    believe(monkeypatch, lambda head, tail: 0.5)
    joined = [
        ("cause0", "if", "effect1"),
        ("effect2", "because", "Cause0."),
        ("cause0", "Co_Occurrence", "effect3"),
        ("other", "so", "Effect0."),
        ("other", "so", "Effect4."),
    ]
    result = scores(capsys, *ask(EDGES[:6] + joined, "--rivals 9 --out", tmp_path / "p"))
    first = read_rows(tmp_path / "p")[0]
    assert sorted(rival["tail"].lower().strip(".") for rival in first["rivals"]) == ["effect4", "effect5"]
    assert first["rank"] == 3 and result["accuracy"] == 0  # a tie is no win
    assert scores(capsys, "generations", tmp_path / "p")["accuracy"] == 0


def test_ranks_are_saved_and_two_models_can_be_compared(ask, tmp_path, capsys, monkeypatch):
    def evaluate(name, known, *options):
        believe(monkeypatch, lambda h, t: 0.5 if h[5:] != t[6:] else 0.9 if int(h[5:]) < known else 0.1)
        return scores(capsys, *ask(EDGES, "--out", tmp_path / name, *options))

    result = evaluate("a", known=3)
    assert (result["n"], result["accuracy"], result["mean_rank"]) == (12, 25, 4)
    assert result["intervals"]["accuracy"][0] < 25 < result["intervals"]["accuracy"][1]
    assert [x["accuracy"] for x in result["baselines"].values()] == pytest.approx([20, 20])
    for rows in (read_rows(tmp_path / "a"), result["links"]):
        assert [(row["head"], row["probability"], row["rank"]) for row in rows] == [
            (f"cause{i}", *((0.9, 1) if i < 3 else (0.1, 5))) for i in range(12)
        ]
    evaluate("b", known=9)
    assert scores(capsys, "compare", tmp_path / "a", tmp_path / "b")["accuracy"] == 50
    evaluate("b", 9, "--seed 1")
    with pytest.raises(InputError, match="differs"):
        scores(capsys, "compare", tmp_path / "a", tmp_path / "b")


def test_the_rivals_do_not_depend_on_the_order_of_the_links(tiny, monkeypatch):
    believe(monkeypatch, lambda head, tail: 0.5)
    checkpoint = Checkpoint(tiny["bert"])
    assert links.score(checkpoint, EDGES) == links.score(checkpoint, EDGES[::-1])[::-1]


@pytest.mark.parametrize(("topics", "least", "most"), [(40, 100, 100), (2, 20, 25)])
def test_word_overlap_wins_only_where_no_rival_has_the_word(ask, capsys, monkeypatch, topics, least, most):
    believe(monkeypatch, lambda head, tail: 0.5)
    edges = [(f"cause{i} topic{i % topics}", "so", f"effect{i} topic{i % topics}") for i in range(40)]
    assert least <= round(scores(capsys, *ask(edges))["baselines"]["word overlap"]["accuracy"]) <= most


def test_a_lone_edge_gets_its_probability_and_no_accuracy(ask, tmp_path, capsys, monkeypatch):
    believe(monkeypatch, lambda head, tail: 0.25)
    arguments = ask([("a\x1b[2J", "so", "b")], "--out", tmp_path / "p")
    result = scores(capsys, *arguments)
    assert (result["n"], result["accuracy"], result["links"][0]["probability"]) == (0, None, 0.25)
    assert printed(capsys, *arguments)[0] == r"25.0% a\x1b[2J [so] b"
    with pytest.raises(InputError, match="has a rival"):
        scores(capsys, "compare", tmp_path / "p", tmp_path / "p")


def test_a_link_without_rivals_is_left_out_of_the_accuracy(ask, tmp_path, capsys, monkeypatch):
    believe(monkeypatch, lambda head, tail: 0.75 if tail == "x" else 0.25)
    arguments = ask([("a", "so", "x"), ("a", "so", "y"), ("b", "so", "x")], "--out", tmp_path / "p")
    result = scores(capsys, *arguments)
    assert (result["n"], result["accuracy"], result["baselines"]["chance"]["accuracy"]) == (1, 100, 50)
    assert scores(capsys, "compare", tmp_path / "p", tmp_path / "p")["n"] == 1
    lines = printed(capsys, *arguments)
    assert lines[:3] == ["75.0% a [so] x", "25.0% a [so] y", "75.0% rank 1 of 2 b [so] x"]
    assert any(line.startswith("not ranked: 2 of 3") for line in lines)


def test_out_may_not_be_the_data(ask, tmp_path, capsys):
    with pytest.raises(InputError, match="also an input"):
        scores(capsys, *ask(EDGES, "--out", tmp_path / "edges.tsv"))


@pytest.mark.parametrize("name", ["links", "signs", "compare"])
def test_a_users_task_takes_the_place_of_a_command_with_its_name(tmp_path, capsys, monkeypatch, name):
    monkeypatch.setitem(DOWNSTREAM, name, Downstream(lambda path: [], ["yes", "no"]))
    with pytest.raises(InputError, match="mine holds no data"):  # so the user's reader was asked
        scores(capsys, name, "--model m --data", tmp_path / "mine")
    assert f"your task {name} hides the built-in command" in capsys.readouterr().err
