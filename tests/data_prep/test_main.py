import pytest

from data_prep.__main__ import main as prepare
from data_prep.sample import FOLDER
from minicoco.support.messages import InputError
from tests.builders import read_rows, write_rows
from tests.made_up import GRAPH
from tests.processes import call, python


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


def test_the_built_in_dev_passages_are_held_out(tmp_path):
    call(prepare, "sample", "eigen", "--out", tmp_path)
    train, dev = (
        {row["passage"] for row in read_rows(tmp_path / f"{x}.jsonl")} - {""} for x in ("train", "dev")
    )
    assert len(train) > len(dev) > 0 and not train & dev
