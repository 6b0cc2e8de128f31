import json
import os
import shutil
import socket
from itertools import combinations
from random import Random

import pytest
from matplotlib.patches import FancyBboxPatch

import eval as evaluation
import generate
import train
from data_prep.__main__ import main as prepare
from data_prep.sample import FOLDER
from minicoco.growing import Link, grow_graph
from minicoco.support import drawing
from minicoco.support.drawing import plot_graph
from minicoco.support.messages import InputError
from tests.builders import WORDS, read_rows, write_rows
from tests.made_up import GRAPH
from tests.oracles import beyond_lm
from tests.processes import call, python, scores

SCRIPTS = [["train.py"], ["generate.py"], ["eval.py"], ["-m", "data_prep"]]


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_shows_an_example_without_importing_torch(script):
    result = python("-X", "importtime", *script, "--help")
    assert result.returncode == 0 and f"python {' '.join(script)} " in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m data_prep walks --graph missing.tsv --out {out}", "missing.tsv: No such file"),
        ("-m data_prep walks --graph {bad}/negative.tsv --out {out}", "line 1: the weight must be"),
        ("eval.py generations pyproject.toml", "pyproject.toml, line 1: expected one JSON object"),
        ("train.py eigen --model x --out {out} --batch-size 0", "must be at least 1"),
        ("train.py eigen --model x --out {out} --lr nan", "must be at least 0"),
        ("train.py cocolm --model x --out {out} --train {bad}/empty", "holds no data"),
        ("generate.py --model x --passage p", "go together"),
        ("generate.py --model {bad}/cut --prompt p", "damaged or incomplete"),
        ("generate.py --model {bert} --prompt p", "needs a GPT-2"),
        ("generate.py --model some/model --prompt p", "hub did not supply it"),
    ],
)
def test_bad_input_gives_one_line(tiny, tmp_path, monkeypatch, arguments, message):
    bad = shutil.copytree(tiny["gpt2"], tmp_path / "bad" / "cut").parent
    os.truncate(bad / "cut" / "model.safetensors", 9000)
    (bad / "negative.tsv").write_text("a\tso\tb\t-1")
    (bad / "empty").touch()
    with socket.socket() as deaf:  # no network: the hub is at a port of ours that does not listen
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        result = python(*arguments.format(out=tmp_path / "out", bad=bad, bert=tiny["bert"]).split())
    [line] = result.stderr.splitlines()
    assert result.returncode and line.startswith("error: ") and message in line
    assert not (tmp_path / "out").exists()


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


def test_a_table_without_passages_is_split_by_source_and_reversed_once(tmp_path):
    table, out, dev = (tmp_path / name for name in ("mine.csv", "train", "dev"))
    table.write_text("source,relation,target\na,helps,b\nc,hurts,d\nd,hurt by,c\n")
    call(prepare, "influences", "--table", table, "--out", out, "--dev-out", dev, "--reverse")
    assert [[row["source"] for row in read_rows(path)] for path in (out, dev)] == [["c", "d"], ["a", "b"]]


def test_walks_repeat_with_the_seed_in_any_process(tmp_path):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        python(
            "-m",
            "data_prep",
            "walks",
            "--graph",
            FOLDER / "events.tsv",
            "--out",
            tmp_path / out,
            "--count",
            200,
            "--seed",
            seed,
        )
    a, b, c = (
        read_rows(tmp_path / out / "train.jsonl") + read_rows(tmp_path / out / "dev.jsonl") for out in "abc"
    )
    assert len(a) == 200 and a == b != c


def test_a_graph_gives_82_influences_with_its_reverses(tmp_path):
    graph = write_rows(tmp_path / "graph.jsonl", [GRAPH])
    for options, count in (([], 82), (["--no-reverse"], 41)):
        call(prepare, "influences", "--graphs", graph, "--all-graphs --out", tmp_path / "out.jsonl", *options)
        rows = read_rows(tmp_path / "out.jsonl")
        assert len(rows) == count and list(rows[0]) == ["passage", "source", "relation", "hop", "target"]
    with pytest.raises(InputError, match="also an input"):
        call(prepare, "influences", "--graphs", graph, "--all-graphs --out", graph)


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


def test_a_graph_is_printed_and_drawn(tiny, tmp_path, capsys):
    graph = ["--passage", "It rains.", "--event", "more rain", "--plot", tmp_path / "graph.png"]
    call(
        generate.main,
        "--model",
        tiny["gpt2"],
        *graph,
        "--out",
        tmp_path / "graph.json",
        "--max-new-tokens",
        3,
    )
    lines, saved = capsys.readouterr().out.splitlines(), json.loads((tmp_path / "graph.json").read_text())
    assert sorted(line.split(": ", 1)[-1] for line in lines) == sorted(saved["nodes"])
    assert saved["edges"][0] == dict(source="more rain", relation="helps", target=lines[1][9:], hop=1)
    assert len(lines) == 13 and lines[0] == "more rain"
    assert lines[1].startswith("  helps: ") and lines[2].startswith("    helps: ")
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_long_texts_stay_whole_inside_boxes_that_do_not_overlap(monkeypatch):
    rng, figures = Random(0), []
    edges = grow_graph(
        "p", "e", 3, lambda asked: [" ".join(rng.choices(WORDS, k=rng.randint(1, 30))) for _ in asked]
    )
    monkeypatch.setattr(drawing, "save", lambda figure, _: figures.append(figure))
    plot_graph("e", edges, None)
    [axes] = figures[0].axes
    boxes = [patch.get_window_extent() for patch in axes.patches if isinstance(patch, FancyBboxPatch)]
    assert {" ".join(text.get_text().split()) for text in axes.texts} == {"e", *(x.target for x in edges)}
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    for box, text in zip(boxes, axes.texts, strict=True):
        assert all(box.contains(*corner) for corner in text.get_window_extent().corners())
        assert all(figures[0].bbox.contains(*corner) for corner in box.corners())


@pytest.mark.parametrize(("task", "family"), [("cocolm", "roberta"), ("eigen", "gpt2")])
def test_show_prints_the_examples_with_their_labels_and_trains_nothing(
    command, tmp_path, capsys, task, family
):
    walk = {"events": ["i run", "i am late"], "relations": ["Reason"]}
    influence = {"passage": "the sea", "source": "sun", "relation": "helps", "hop": 1, "target": "more rain"}
    data = write_rows(tmp_path / "data", [walk | influence])
    only_lm = "".join(f" --without {name}" for name in beyond_lm())
    options = f"--train {data} --show" + (" --masking connectives" if task == "cocolm" else only_lm)
    train.main(command(task, tmp_path / "out", options, family))
    assert (
        capsys.readouterr().out.splitlines()[-1]
        == {
            "cocolm": "<s>i run<mask>{mlm: because, relation: Reason} i am late</s>",
            "eigen": "the sea what does sun helps at 1-hop?{lm: more} more{lm: rain} rain{lm: <|endoftext|>}",
        }[task]
    )
    assert not (tmp_path / "out").exists()


def test_a_reader_that_has_left_is_no_error_to_report(tmp_path):
    predictions = write_rows(tmp_path / "p.jsonl", [{"target": "more rain", "prediction": "rain"}])
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = python("eval.py", "generations", predictions, stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")


def test_dollars_in_a_plot_are_text(tmp_path):
    plot_graph(r"$\oops$", [Link(r"$\oops$", "hurt-by", "$5 or $6", 1)], tmp_path / "graph.svg")
    assert "$5 or $6" in (tmp_path / "graph.svg").read_text()
