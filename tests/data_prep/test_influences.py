"""The `influences` command: signs, which graphs, and a dev file that training does not give away."""

from pathlib import Path

import pytest

from data_prep.__main__ import main
from data_prep.influences import read_influences
from data_prep.sample import FOLDER
from minicoco.support.messages import InputError
from tests.builders import read_rows, write_rows
from tests.made_up import GRAPH

SPLIT = "--table table.csv --out train --dev-out dev"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def influences(options):
    main(["influences", *options.split()])


def write_table(rows):
    Path("table.csv").write_text("passage,source,relation,target\n" + "\n".join(rows))


def pairs(name):
    rows = read_rows(Path(name))
    return {frozenset(row[end].lower().strip(".") for end in ("source", "target")) for row in rows}


@pytest.mark.parametrize("reverse", ["", "--reverse"])
@pytest.mark.parametrize(("there", "back"), [("", ""), ("p{}", "p{}"), ("p{}", "q{}"), ("p{}", "")])
def test_no_pair_of_events_is_on_both_sides(there, back, reverse):
    rows = [f"{there.format(i)},rain {i},helps,mud {i}" for i in range(15)]
    rows += [f"{back.format(i)},Mud {i}.,hurts,rain {i}" for i in range(15)]
    write_table(rows)
    influences(f"{SPLIT} {reverse}")
    assert pairs("dev") and not pairs("train") & pairs("dev")
    assert len(pairs("train") | pairs("dev")) == 15


def test_a_row_without_a_passage_follows_its_pair_and_one_of_another_passage_is_counted(capsys):
    write_table(["p,a,helps,b", ",b,helped-by,a", "q,b,hurts,a", "q,c,helps,d"])
    influences(SPLIT)
    assert [row["relation"] for row in read_rows(Path("dev"))] == ["helps", "helped-by"]
    assert [row["source"] for row in read_rows(Path("train"))] == ["c"]
    assert "1 samples are left out of training" in capsys.readouterr().err
    write_table([",a,helps,b", ",b,helped-by,a"])
    with pytest.raises(InputError, match="none for training"):
        influences(SPLIT)


def test_a_dev_file_that_cannot_be_written_leaves_the_old_train_file():
    write_table(["p,a,helps,b", "q,c,helps,d"])
    Path("train").write_text("old")
    Path("dev").symlink_to("train")
    for dev_out, message in (("dev", "the same file"), ("dev.gz", "not packed"), (".", "not a regular")):
        with pytest.raises(InputError, match=message):
            influences(f"{SPLIT} --dev-out {dev_out}")
        assert Path("train").read_text() == "old"


def test_the_user_chooses_between_one_split_of_the_graphs_and_all():
    graphs = read_rows(FOLDER / "processes_dev.jsonl")[:2]
    write_rows(Path("graphs"), [graph | {"para_id": str(i)} for i, graph in enumerate(graphs)])
    write_rows(Path("questions"), [{"metadata": {"para_id": "1"}}])
    with pytest.raises(InputError, match="--split-of .* or --all-graphs"):
        influences("--graphs graphs --out out")
    for choice, expected in (("--all-graphs", graphs), ("--split-of questions", graphs[1:])):
        influences(f"--graphs graphs --out out {choice}")
        assert {row["passage"] for row in read_rows(Path("out"))} == {g["paragraph"] for g in expected}


@pytest.mark.parametrize("header", ["From,To,Polarity", "source,target,sign", "head,tail,relation"])
@pytest.mark.parametrize(("plus", "minus"), [("+", "-"), ("+1", "−"), ("1", "-1"), ("1.0", "–1.0")])
def test_signed_links_help_and_hurt(header, plus, minus):
    Path("links.csv").write_text(f"{header}\nrain,mud,{plus}\nsun,mud,{minus}\n", "utf-8")
    samples = read_influences(Path("links.csv"))
    assert [(x.source, x.relation, x.target) for x in samples] == [
        ("rain", "helps", "mud"),
        ("sun", "hurts", "mud"),
    ]


def test_a_sign_may_be_a_number_in_json():
    path = write_rows(Path("links"), [{"from": "a", "to": "b", "sign": sign} for sign in (1, -1)])
    assert [sample.relation for sample in read_influences(path)] == ["helps", "hurts"]


def test_the_samples_are_counted_by_relation_and_hop(capsys):
    """The counts are those of WIQA's standard graph, with two events on four of its nodes."""
    write_rows(Path("graph.jsonl"), [GRAPH])
    influences("--graphs graph.jsonl --all-graphs --out train")
    assert capsys.readouterr().err.splitlines()[1:] == [
        "  helped-by: 6 at 1-hop, 9 at 2-hop, 4 at 3-hop",
        "  helps: 6 at 1-hop, 9 at 2-hop, 4 at 3-hop",
        "  hurt-by: 9 at 1-hop, 9 at 2-hop, 4 at 3-hop",
        "  hurts: 9 at 1-hop, 9 at 2-hop, 4 at 3-hop",
    ]

    Path("table.csv").write_text("source,relation,target,hop\na,helps,b,\nb,hurts,c,10\nc,hurts,d,2\n")
    influences("--table table.csv --out train")
    assert capsys.readouterr().err.splitlines()[1:] == ["  hurts: 1 at 2-hop, 1 at 10-hop"]
