"""`walks` and `sample` replace their own files and no others."""

import shutil
from pathlib import Path

import pytest

from data_prep import walks
from data_prep.__main__ import main
from data_prep.out_folder import RECORD
from minicoco import plots
from minicoco.support.messages import InputError
from minicoco.walker import Walker
from tests.builders import read_rows

WALKS = "walks --graph edges.tsv --out out --count 40"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(plots, "plot_walks", lambda hops, _, path: path.write_text(str(hops)))  # for speed
    for name in ("edges", "other"):
        Path(f"{name}.tsv").write_text("".join(f"{name} {i}\tso\t{name} {i + 1}\n" for i in range(30)))


def prepare(command):
    main(command.split())
    return contents()


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def assert_refused(command, message):
    before = contents()
    with pytest.raises(InputError, match=message):
        prepare(command)
    assert contents() == before


def test_the_same_command_works_again_after_edits_and_a_move(tmp_path, monkeypatch):
    first = prepare(WALKS)
    assert prepare(WALKS) == first
    assert prepare(f"{WALKS} --seed 1 --count 50")["train.jsonl"].count(b"\n") == 48
    shutil.copy("other.tsv", "edges.tsv")
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    assert b"other 1" in prepare(WALKS)["train.jsonl"]
    assert (
        prepare(f"{WALKS} --graph {Path('edges.tsv').resolve()} --count 20")["train.jsonl"].count(b"\n") == 19
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (WALKS, WALKS.replace("edges", "other")),
        (WALKS, "sample cocolm --out out"),
        ("sample eigen --out out", "sample cocolm --out out"),
        ("sample eigen --out out", WALKS),
    ],
)
def test_another_data_set_is_not_replaced(first, second):
    prepare(first)
    assert_refused(second, r"another data set's \(train.jsonl, dev.jsonl")


@pytest.mark.parametrize("command", [WALKS, "sample eigen --out out"])
@pytest.mark.parametrize("names", [["dev.jsonl"], ["train.jsonl", "dev.jsonl", "walks.png"]])
def test_a_users_own_files_are_not_replaced(command, names):
    Path("out").mkdir()
    for name in names:
        Path("out", name).write_text("mine")
    assert_refused(command, "another data set's")


def test_a_refusal_comes_before_a_large_graph_is_read(monkeypatch):
    prepare("sample eigen --out out")
    monkeypatch.delattr(walks, "read_graph")
    assert_refused(WALKS, "another data set's")


@pytest.mark.parametrize("name", ["train.jsonl", "dev.jsonl", "walks.png"])
def test_an_edited_file_is_kept_until_the_user_deletes_it(name):
    first = prepare(WALKS)
    Path("out", name).write_bytes(first[name] + b"\n")
    assert_refused(WALKS, f"{name} was changed")
    Path("out", name).unlink()
    assert prepare(WALKS) == first


def test_without_its_record_a_folder_is_replaced_only_by_the_same_data():
    first = prepare(WALKS)
    Path("out", RECORD).unlink()
    assert_refused(f"{WALKS} --seed 1", "another data set's")
    assert prepare(WALKS) == first
    Path("out", RECORD).write_text("[")
    assert_refused(f"{WALKS} --seed 1", "another data set's")


def test_a_failure_leaves_every_old_file(monkeypatch):
    def fail(*_):
        raise InputError("no plot")

    prepare(WALKS)
    monkeypatch.setattr(plots, "plot_walks", fail)
    assert_refused(f"{WALKS} --seed 1", "no plot")


def test_the_sample_is_walked_afresh_so_an_edit_to_the_walker_shows(monkeypatch):
    first = prepare("sample cocolm --out out")
    assert first.keys() == {"train.jsonl", "dev.jsonl", RECORD}
    assert [first[name].count(b"\n") for name in ("train.jsonl", "dev.jsonl")] == [4250, 750]
    assert prepare("sample cocolm --out out") == first

    monkeypatch.setattr(walks, "Walker", lambda graph, other, rng, _: Walker(graph, other, rng, 1))
    prepare("sample cocolm --out out")
    assert {len(row["relations"]) for row in read_rows(Path("out/train.jsonl"))} == {1}
