import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import eval as evaluation
import train
from minicoco import probe
from minicoco.checkpoint import Checkpoint
from minicoco.graph import CONNECTIVES
from minicoco.scoring import reports
from minicoco.support.messages import InputError
from tests import made_up
from tests.builders import build_model, read_rows, write_rows
from tests.oracles import blank
from tests.processes import call, scores

PAIRS = [("i run", "i am late"), ("i am late", "i run"), ("the sun", "more rain"), ("the bus", "less light")]


def write_walks(folder, edges):
    walks = [{"events": [head, tail], "relations": [connective]} for head, connective, tail in edges]
    return write_rows(folder / "walks.jsonl", walks)


def ranked(folder, pair, connectives):
    """From the likeliest down, according to `transformers`."""
    probabilities, tokenizer = blank(folder, " [MASK] ".join(pair))
    token = {word: tokenizer.encode(" " + word, add_special_tokens=False)[0] for word in connectives}
    return sorted(connectives, key=lambda word: -probabilities[token[word]])


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_probe_fills_the_mask_as_transformers_does(tiny, capsys, family):
    probabilities, tokenizer = blank(tiny[family], "i run [MASK] i am late.")
    result = scores(capsys, "probe", "--model", tiny[family], "--text", "i run [MASK] i am late.")
    assert result["predictions"] == [
        {"token": tokenizer.decode([i]).strip(), "probability": pytest.approx(p.item(), rel=1e-4)}
        for p, i in zip(*probabilities.topk(5), strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("no blank", "exactly one"), ("[MASK] [MASK]", "exactly one"), ("i " * 126 + "[MASK]", "129 tokens")],
)
def test_a_text_needs_one_mask_and_must_fit(tiny, capsys, text, message):
    with pytest.raises(InputError, match=message):
        scores(capsys, "probe", "--model", tiny["bert"], "--text", text)


def test_a_text_may_fill_every_position(tiny, capsys):
    result = scores(capsys, "probe", "--model", tiny["bert"], "--text", "i " * 125 + "[MASK]", "--top 2")
    assert len(result["predictions"]) == 2


def test_the_order_of_the_questions_is_the_same_in_every_run(tiny, tmp_path, capsys):
    """Or `compare` could not pair them."""
    edges = [(head, "so" if head < "e" else "if", "z") for head in "hgfedcba"]
    walks, out = write_walks(tmp_path, edges), tmp_path / "p.jsonl"
    scores(capsys, "probe", "--model", tiny["bert"], "--data", walks, "--out", out)
    assert [row["text"][0] for row in read_rows(out)] == list("abcdefgh")


def test_rows_past_the_tokenizers_end_are_no_answer(tmp_path):
    checkpoint = Checkpoint(build_model(tmp_path, "bert", vocabulary=3000))
    best = probe.probe_text(checkpoint.load(), checkpoint.tokenizer, "i [MASK]", top=5000)
    assert len(best) == checkpoint.tokenizer.size < 3000 and all(token for token, _ in best)


def test_a_token_is_printed_on_one_line_without_control_characters():
    assert reports.tokens([("\x1b", 0.5), ("a\nb", 0.25)]).text == " 50.0%  \\x1b\n 25.0%  a\\nb"


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_the_answer_is_the_likeliest_connective_of_those_in_the_data(
    tiny, tmp_path, capsys, monkeypatch, family
):
    monkeypatch.setattr(probe, "BATCH", 3)
    competing = ranked(tiny[family], PAIRS[0], CONNECTIVES.values())[1:4]  # its favourite is left out
    best = {pair: ranked(tiny[family], pair, competing)[0] for pair in PAIRS}
    edges = [
        (head, label, tail) for (head, tail), label in zip(PAIRS, competing + competing[:1], strict=True)
    ]
    walks, out = write_walks(tmp_path, edges + edges[:1]), tmp_path / "p.jsonl"
    result = scores(capsys, "probe", "--model", tiny[family], "--data", walks, "--out", out)

    rows = read_rows(out)
    assert sorted((row["text"], row["label"], row["prediction"]) for row in rows) == sorted(
        (f"{head} [MASK] {tail}", label, best[head, tail]) for head, label, tail in edges
    )
    assert len({row["document"] for row in rows}) == 3  # a pair and its reverse are one
    right = sum(label == best[head, tail] for head, label, tail in edges)
    assert (result["n"], result["accuracy"]) == (4, 25 * right)


def test_an_edge_list_is_probed_as_its_walks_are(tiny, tmp_path, capsys):
    edges = [(head, word, tail) for (head, tail), word in zip(PAIRS, ["so", "but", "if", "so"], strict=True)]
    table = tmp_path / "edges.csv"
    table.write_text("".join(",".join(edge) + "\n" for edge in [*edges, ("a", "Co_Occurrence", "b")]))
    result = scores(capsys, "probe", "--model", tiny["bert"], "--data", table)
    assert result["n"] == 4
    assert result == scores(capsys, "probe", "--model", tiny["bert"], "--data", write_walks(tmp_path, edges))


def test_each_pair_gets_its_own_answer(tiny, tmp_path, capsys, monkeypatch):
    def by_head(model, tokenizer, pairs, connectives):
        liked = {"a": "so", "b": "but", "c": "if"}
        return torch.tensor([[float(liked[head] == word) for word in connectives] for head, _ in pairs])

    monkeypatch.setattr(probe, "connective_probabilities", by_head)
    walks = write_rows(tmp_path / "w", [{"events": list("abcd"), "relations": ["so", "but", "if"]}])
    result = scores(capsys, "probe", "--model", tiny["bert"], "--data", walks)
    assert (result["n"], result["accuracy"]) == (3, 100)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_connective_probabilities_equal_those_of_transformers(tiny, family):
    checkpoint = Checkpoint(tiny[family])
    ours = probe.connective_probabilities(checkpoint.load(), checkpoint.tokenizer, PAIRS, ["so", "but"])
    for pair, row in zip(PAIRS, ours, strict=True):
        probabilities, tokenizer = blank(tiny[family], " [MASK] ".join(pair))
        tokens = tokenizer.encode(" so but", add_special_tokens=False)
        assert row.tolist() == pytest.approx(probabilities[tokens].tolist(), rel=1e-4)


@pytest.mark.parametrize("other", [1, 2])
def test_a_pair_with_several_relations_counts_once_and_any_is_right(tiny, tmp_path, capsys, other):
    first, second = (ranked(tiny["bert"], pair, ["so", "but", "if"]) for pair in PAIRS[:2])
    (a, b), out = PAIRS[0], tmp_path / "p.jsonl"
    edges = [(a, first[0], b), (a, first[other], b), (b, second[1], a), (b, second[2], a)]
    edges += [("c", connective, "d") for connective in first]
    result = scores(
        capsys, "probe", "--model", tiny["bert"], "--data", write_walks(tmp_path, edges), "--out", out
    )
    assert (result["n"], result["accuracy"]) == (3, pytest.approx(200 / 3))
    assert scores(capsys, "generations", out) == result


@pytest.mark.parametrize(
    "edges", [[("a", "so", "b"), ("c", "so", "d")], [("a", "so", "b"), ("a", "if", "b")]]
)
def test_walks_that_leave_no_wrong_answer_are_refused(tiny, tmp_path, capsys, edges):
    with pytest.raises(InputError, match="no answer could be wrong"):
        scores(capsys, "probe", "--model", tiny["bert"], "--data", write_walks(tmp_path, edges))


def test_one_pair_that_can_be_wrong_is_enough(tiny, tmp_path, capsys):
    walks = write_walks(tmp_path, [("a", "so", "b"), ("a", "if", "b"), ("c", "if", "d")])
    result = scores(capsys, "probe", "--model", tiny["bert"], "--data", walks)
    assert result["n"] == 2 and result["baselines"]['always "if"']["accuracy"] == 100


@pytest.mark.parametrize("lost", [["so"], ["so", "s"]], ids=["in pieces", "unknown"])
def test_only_the_connectives_in_play_need_be_single_tokens(tiny, tmp_path, capsys, lost):
    model = shutil.copytree(tiny["bert"], tmp_path / "model")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    for token in lost:
        vocabulary[f"[unused {token}]"] = vocabulary.pop(token)
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))

    def probabilities(folder, connectives):
        checkpoint = Checkpoint(folder)
        return probe.connective_probabilities(checkpoint.load(), checkpoint.tokenizer, PAIRS, connectives)

    assert torch.equal(probabilities(model, ["but", "if"]), probabilities(tiny["bert"], ["but", "if"]))
    with pytest.raises(InputError, match='no single token for "so"'):
        probabilities(model, ["but", "so"])
    causes = [row for row in read_rows(made_up.copa(tmp_path, 6)) if row["question"] == "cause"]
    data = write_rows(tmp_path / "causes.jsonl", causes)
    assert scores(capsys, "copa", "--zero-shot --scorer connective", "--model", model, "--data", data)[
        "n"
    ] == len(causes)


def without_head(folder, copy):
    weights = load_file(shutil.copytree(folder, copy) / "model.safetensors")
    kept = {name: x.clone() for name, x in weights.items() if not name.startswith(("cls.", "lm_head."))}
    (copy / "model.safetensors").unlink()
    save_file(kept, copy / "model.safetensors")
    return copy


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_made_up_vocabulary_head_is_refused_until_it_is_trained(tiny, tmp_path, capsys, family):
    bare, copa = without_head(tiny[family], tmp_path / "bare"), made_up.copa(tmp_path, 10)
    walks = write_walks(tmp_path, [("i run", "so", "i am late"), ("i am late", "but", "i run")])
    tuned, trained = tmp_path / "tuned", tmp_path / "trained"
    call(train.main, "copa", "--model", bare, "--train", copa, "--out", tuned, "--max-steps 2")
    call(train.main, "cocolm", "--model", bare, "--train", walks, "--out", trained, "--max-steps 2")

    for command in (
        ["probe", "--text", "i [MASK]"],
        ["probe", "--data", walks],
        ["copa", "--zero-shot", "--data", copa],
        ["links", "--data", walks],
    ):
        for model in (bare, tuned):
            with pytest.raises(InputError, match="no trained vocabulary head"):
                scores(capsys, *command, "--model", model)
        assert scores(capsys, *command, "--model", trained)
    assert scores(capsys, "copa", "--model", tuned, "--data", copa)["n"] == 10


def test_an_untrained_model_is_probed_as_a_baseline_if_it_has_a_head(tiny, tmp_path):
    folder = shutil.copytree(tiny["bert"], tmp_path / "untrained")
    transformers.BertForMaskedLM(transformers.BertConfig.from_pretrained(folder)).save_pretrained(folder)

    def ask(folder):
        checkpoint = Checkpoint(folder)
        return probe.probe_text(checkpoint.load(), checkpoint.tokenizer, "i [MASK]", top=2)

    assert len(ask(folder)) == 2
    with pytest.raises(InputError, match="no trained vocabulary head"):
        ask(without_head(folder, tmp_path / "bare"))
    with pytest.raises(InputError, match="only a BERT or RoBERTa"):
        ask(tiny["gpt2"])


def test_zero_shot_copa_joins_the_sentences_and_asks_for_the_questions_connective(tiny, tmp_path, capsys):
    rows = read_rows(made_up.copa(tmp_path, 24))
    expected = []
    for row in rows:
        clauses = row["choice1"], f"I {row['choice2']}"
        row.update(choice1=clauses[0].capitalize(), choice2=clauses[1])
        word = {"cause": " because", "effect": " so"}[row["question"]]
        filled = [blank(tiny["roberta"], f"{row['premise'][:-1]} [MASK] {clause}") for clause in clauses]
        first, second = (p[tokenizer.encode(word, add_special_tokens=False)] for p, tokenizer in filled)
        expected.append("1" if first > second else "2")
    data, out = write_rows(tmp_path / "copa.jsonl", rows), tmp_path / "p.jsonl"
    scores(capsys, "copa", "--zero-shot", "--model", tiny["roberta"], "--data", data, "--out", out)
    assert [row["prediction"] for row in read_rows(out)] == expected


def test_zero_shot_names_its_scorer_and_keeps_a_forced_ones_predictions_apart(tiny, tmp_path, capsys):
    model = shutil.copytree(tiny["bert"], tmp_path / "model")
    copa = ["copa", "--model", model, "--data", made_up.copa(tmp_path, 4)]
    assert scores(capsys, *copa, "--zero-shot")["scorer"] == "next-sentence"
    assert scores(capsys, *copa, "--zero-shot --scorer connective")["scorer"] == "connective"
    assert {path.name: read_rows(path)[0]["scorer"] for path in model.glob("predictions-*")} == {
        "predictions-copa0-zero-shot.jsonl": "next-sentence",
        "predictions-copa0-zero-shot-connective.jsonl": "connective",
    }
    call(
        evaluation.main, "storycloze", "--zero-shot --model", model, "--data", made_up.storycloze(tmp_path, 3)
    )
    assert "scorer: next-sentence" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        scores(capsys, *copa, "--scorer next")


def test_out_needs_data_and_may_not_be_it(tiny, tmp_path):
    walks = write_walks(tmp_path, [("a", "so", "b"), ("c", "if", "d")])
    with pytest.raises(InputError, match="also an input"):
        call(evaluation.main, "probe", "--model", tiny["bert"], "--data", walks, "--out", walks)
    with pytest.raises(SystemExit):
        call(evaluation.main, "probe", "--model", tiny["bert"], "--text", "[MASK]", "--out", walks)
