import json
from xml.etree import ElementTree

import pytest

import eval as evaluation
import generate
import train
from data_prep.__main__ import main as prepare
from minicoco import eigen
from minicoco.influences import RELATIONS
from minicoco.runtime import decoding
from minicoco.support.messages import InputError
from tests import made_up
from tests.builders import read_rows, write_rows
from tests.processes import call, contents, fail_at, scores


def test_a_users_table_trains_generates_and_draws_with_its_own_relations(tiny, tmp_path, capsys):
    table, train_file, dev, out = (tmp_path / name for name in ("mine.csv", "train", "dev", "out"))
    rows = "".join(
        f"{i};p{i};rain {i};Prevents;fire\n{i};p{i};rain {i};costs $5 or $6;mud\n" for i in range(11)
    )
    table.write_text(f"ID;Passage;Source;Relation;Target\n{rows}")
    call(prepare, "influences", "--table", table, "--out", train_file, "--dev-out", dev)
    assert [row["passage"] for row in read_rows(dev)] == ["p0", "p0", "p10", "p10"] and len(
        read_rows(train_file)
    ) == 18
    call(prepare, "influences", "--table", table, "--out", train_file, "--dev-out", dev, "--dev-topics P1 2")
    assert {row["passage"] for row in read_rows(dev)} == {"p1", "p10"}
    call(train.main, "eigen", "--model", tiny["gpt2"], "--train", table, "--out", out, "--max-steps 1")
    call(generate.main, "--model", out, "--input", table, "--out", tmp_path / "p", "--max-new-tokens 2")
    assert read_rows(tmp_path / "p")[-1]["ID"] == "10"
    assert scores(capsys, "generations", tmp_path / "p")["groups"]["prevents"]["n"] == 11
    call(generate.main, "--model", out, f"--passage p --event e --max-new-tokens 2 --plot {tmp_path}/g.svg")
    assert "  prevents: " in capsys.readouterr().out and "costs $5 or $6" in (tmp_path / "g.svg").read_text()
    for row, message in (
        (
            {"passage": "p", "source": "s", "relation": "helps"},
            "line 1: unknown relation 'helps'; .* prevents",
        ),
        ({"source": "s", "relation": "prevents"}, "line 1: the field 'passage' is missing"),
    ):
        with pytest.raises(InputError, match=message):
            call(generate.main, "--model", out, "--input", write_rows(dev, [row]), "--out", tmp_path / "p")


def test_generate_keeps_each_row_and_eval_scores_it(tiny, data, tmp_path, capsys):
    rows = [row | {"id": i} for i, row in enumerate(read_rows(data["eigen"] / "dev.jsonl")[::9])]
    rows[0]["passage"] *= 9
    queries, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    call(generate.main, "--model", tiny["gpt2"], "--input", queries, "--out", out, "--max-new-tokens", 3)
    written = read_rows(out)
    assert all(row.pop("prediction") for row in written) and written == rows
    assert "prompts were cut" in capsys.readouterr().err
    call(evaluation.main, "generations", out, "--json")
    assert json.loads(capsys.readouterr().out)["n"] == len(rows)
    with pytest.raises(InputError, match="also an input"):
        call(generate.main, "--model", tiny["gpt2"], "--input", queries, "--out", queries)


def test_input_is_decoded_greedily_unless_an_option_asks_for_sampling(tiny, data, tmp_path):
    queries, out = write_rows(tmp_path / "in", read_rows(data["eigen"] / "dev.jsonl")[:5]), tmp_path / "out"

    def run(options):
        call(
            generate.main,
            "--model",
            tiny["gpt2"],
            f"--input {queries} --out {out} --max-new-tokens 3 {options}",
        )
        return out.read_text()

    assert (
        run("") == run("--decode greedy") != run("--decode nucleus") == run("--seed 0") == run("--top-p 0.9")
    )


@pytest.mark.parametrize(
    ("mode", "decode"), [("input", "nucleus"), ("input", "consensus"), ("questions", "nucleus")]
)
def test_generation_streams_and_resumes(tiny, data, tmp_path, monkeypatch, capsys, mode, decode):
    rows = read_rows(data["eigen"] / "dev.jsonl" if mode == "input" else made_up.wiqa(tmp_path, 5))[:5]
    if mode == "questions":  # so that not every row has as many queries
        rows[0]["question"]["stem"] = "suppose happens, how will it affect more rain."
    source, folder = write_rows(tmp_path / "in.jsonl", rows * 4), tmp_path / "out"  # repeats draw anew

    def run(name, more="--seed 0"):
        options = f"--decode {decode} --samples 3 --max-new-tokens 3 --batch-size 3"
        call(
            generate.main, "--model", tiny["gpt2"], f"--{mode}", source, "--out", folder / name, options, more
        )

    def interrupt():
        raise KeyboardInterrupt

    run("whole")
    monkeypatch.setattr(decoding, "BLOCK", 2)  # so that these few rows are several blocks
    fail_at(monkeypatch, decoding, "_batches", 3, interrupt)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    [partial] = folder.glob("broken*")
    done = read_rows(partial)
    assert partial.suffix == ".partial" and 0 < len(done) < 20
    partial.write_text(partial.read_text() + '{"half a li')
    run("broken", "--seed 1")
    assert "resuming" not in capsys.readouterr().err and read_rows(folder / "broken")[: len(done)] != done
    run("broken", "--batch-size 5")
    assert f"after row {len(done)} of 20" in capsys.readouterr().err
    assert contents(folder) == dict.fromkeys(["whole", "broken"], (folder / "whole").read_bytes())


def test_an_output_replaces_neither_the_model_nor_a_file_of_a_data_folder(tiny, data, tmp_path):
    matres, weights_file = made_up.matres(tmp_path, 2), tiny["gpt2"] / "model.safetensors"
    for main, arguments in (
        (generate.main, f"--model {tiny['gpt2']} --input {data['eigen']}/dev.jsonl --out {weights_file}"),
        (evaluation.main, f"matres --model {tiny['bert']} --data {matres} --out {matres}/platinum.txt"),
    ):
        with pytest.raises(InputError, match="also an input"):
            main(arguments.split())


def test_a_graph_is_printed_and_drawn(tiny, tmp_path, capsys):
    files = f"--plot {tmp_path}/graph.png --out {tmp_path}/graph.json --max-new-tokens 3"
    call(generate.main, "--model", tiny["gpt2"], "--passage", "It rains.", "--event", "more rain", files)
    lines, saved = capsys.readouterr().out.splitlines(), json.loads((tmp_path / "graph.json").read_text())
    assert len(lines) == len(saved["nodes"]) == 13 and lines[0] == "more rain"
    assert saved["edges"][0].items() >= dict(source="more rain", hop=1).items()
    printed = [f"{'  ' * x['hop']}{RELATIONS[x['relation']]}: {x['target']}" for x in saved["edges"]]
    assert sorted(line.rpartition(" (")[0] for line in lines[1:]) == sorted(printed)
    assert [len(line) - len(line.lstrip()) for line in lines[1:]] == [2, 4, 4] * 4
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error:Glyph")
def test_control_characters_in_an_event_stay_text(tiny, tmp_path, capsys):
    event, spelt = "a\x1b[2J\x07<b>\u202e", r"a\x1b[2J\x07<b>\u202e"
    files = f"--plot {tmp_path}/g.svg --out {tmp_path}/g.json --max-new-tokens 1 --hops 1"
    call(generate.main, "--model", tiny["gpt2"], "--passage", "p", "--event", event, files)
    printed = capsys.readouterr().out
    assert printed.startswith(spelt + "\n") and printed.replace("\n", "").isprintable()
    assert ElementTree.parse(tmp_path / "g.svg").getroot().tag.endswith("svg")
    assert r"\x1b" in (tmp_path / "g.svg").read_text()
    assert json.loads((tmp_path / "g.json").read_text())["event"] == event


def test_no_output_replaces_a_file_of_this_run_or_another(command, tiny, data, tmp_path):
    train.main(command("eigen", tmp_path))
    before = contents(tmp_path)
    names = [name for name in before if name not in (".lock", "README.md")]
    assert {"resume.safetensors", "run.json", "log.jsonl", "loss.png", "config.json"} <= set(names)
    graph = "--passage p --event e --max-new-tokens 1 --hops 1"
    outputs = [
        f"{mode} --out {tmp_path / name}"
        for name in names
        for mode in (graph, f"--input {data['eigen']}/dev.jsonl")
    ]
    for model in (tmp_path, tiny["gpt2"]):
        for options in (*outputs, f"{graph} --plot {tmp_path}/loss.png"):
            with pytest.raises(InputError, match="also an input|is a file of the model or run"):
                call(generate.main, "--model", model, options)
    assert contents(tmp_path) == before
    for _ in range(2):  # any other name is free, and may be used again
        call(generate.main, "--model", tmp_path, f"{graph} --out {tmp_path}/graph.json")
    assert contents(tmp_path).keys() - before.keys() == {"graph.json"}


def test_a_question_that_lacks_a_side_gets_the_influences_of_the_other(tiny, tmp_path, monkeypatch):
    def answer(model, checkpoint, queries, decoding, skip):
        return (f"{eigen.as_trained(query, checkpoint).source} {query.relation}" for query in queries)

    monkeypatch.setattr(eigen, "answer", answer)
    stems = ["suppose happens, how will it affect rain.", "suppose sun happens, how will it affect ."]
    rows = [{"question": {"stem": stem, "para_steps": ["It rains"]}} for stem in stems]
    questions, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    call(generate.main, "--model", tiny["gpt2"], "--questions", questions, "--out", out)
    assert [row["influences"] for row in read_rows(out)] == [
        ["", "", "rain helped-by", "rain hurt-by"],
        ["sun helps", "sun hurts", "", ""],
    ]
