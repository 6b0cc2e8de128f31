"""A task's files, and training items that share nothing with dev."""

import shutil

import pytest

from data_prep import on_disk
from data_prep.tasks import DOWNSTREAM, Downstream, data_files, read_items, read_splits
from minicoco.support.messages import InputError
from tests import made_up
from tests.builders import read_rows, write_rows


def walk(number, relation="Result", **candidates):
    return {"events": [f"é{number}", "b"], "relations": [relation], **candidates}


@pytest.mark.parametrize("lines_per_process", [3, 100])
def test_dev_walks_leave_training_whatever_their_candidates(tmp_path, monkeypatch, capsys, lines_per_process):
    monkeypatch.setattr(on_disk, "LINES_PER_PROCESS", lines_per_process)
    train = write_rows(tmp_path / "train", [walk(i) for i in (0, 1, 2, 3, 0, 4, 5)])
    train.write_text(train.read_text().replace("\n", "\n\n", 2))
    dev_rows = [walk(0, "so"), walk(3, positive="c", negative="d"), walk(5), walk(2, "Reason")]
    dev = write_rows(tmp_path / "dev", dev_rows)
    items, dev_items = read_splits("cocolm", train, dev)
    assert [item.events[0] for item in items] == ["é1", "é2", "é4"] and len(dev_items) == 4
    assert items[-1] == items[2] and "4 of 7 training items are also in dev" in capsys.readouterr().err


def test_an_influence_leaves_training_if_dev_has_it_or_its_reverse(tmp_path):
    header = "passage,source,relation,target,hop\n"
    (tmp_path / "train").write_text(
        header + "p,a,helps,b,1\np,b,helped-by,a,\np,c,cures,d,1\np,a,hurts,b,1\nq,a,helps,b,1\n"
    )
    (tmp_path / "dev").write_text(header + "p,B.,helped-by,a,2\np,c,cures,d,3\n")
    items, _ = read_splits("eigen", tmp_path / "train", tmp_path / "dev")
    assert [(item.passage, item.relation) for item in items] == [("p", "hurts"), ("q", "helps")]


def test_a_question_leaves_training_whatever_the_order_of_its_choices(tmp_path):
    train = made_up.copa(tmp_path, 4)
    first, second, *_ = read_rows(train)
    swapped = first | {"choice1": first["choice2"], "choice2": first["choice1"], "label": 1 - first["label"]}
    dev = write_rows(tmp_path / "dev.jsonl", [swapped, second | {"choice1": "Something else."}])
    assert read_splits("copa", train, dev)[0] == read_items("copa", train, "train")[1:]


def test_a_question_is_the_same_whatever_was_generated_for_it(tmp_path):
    rows = read_rows(made_up.wiqa(tmp_path, 3))
    train = write_rows(tmp_path / "train", [row | {"influences": ["rain"]} for row in rows])
    dev = write_rows(tmp_path / "dev", [rows[0] | {"influences": ["sun"]}])
    assert len(read_splits("wiqa", train, dev)[0]) == 2


@pytest.mark.parametrize("task", ["cocolm", "eigen", "copa"])
def test_dev_equal_to_train_is_refused_unless_shared_items_are_kept(tmp_path, task):
    row = walk(0) | {"source": "a", "relation": "helps", "target": "b"}
    train = made_up.copa(tmp_path, 2) if task == "copa" else write_rows(tmp_path / "train", [row, row])
    for dev in (train, shutil.copy(train, tmp_path / "copy")):
        with pytest.raises(InputError, match="none would be left"):
            read_splits(task, train, dev)
    items, dev_items = read_splits(task, train, train, keep_shared=True)
    assert len(items) == len(dev_items) == 2


def test_a_matres_training_file_given_as_dev_is_not_trained_on(tmp_path):
    folder = made_up.matres(tmp_path, 4)
    items, dev = read_splits("matres", folder, folder / "aquaint.txt")
    assert [item.document for item in items] == ["timebank0"] * 2 + ["timebank1"] * 2 and len(dev) == 4


def test_two_pairs_in_one_sentence_are_different_items(tmp_path):
    folder = made_up.matres(tmp_path, 2)
    (folder / "dev.txt").write_text((folder / "aquaint.txt").read_text().splitlines()[0])
    items, _ = read_splits("matres", folder / "aquaint.txt", folder / "dev.txt")
    assert items == read_items("matres", folder / "aquaint.txt", "train")[1:]


def test_copies_of_a_timeml_file_must_agree(tmp_path):
    folder = made_up.matres(tmp_path, 2)
    clean = read_items("matres", folder, "test")
    copy = shutil.copytree(folder / "text/platinum", folder / "system") / "platinum0.tml"
    assert read_items("matres", folder, "test") == clean
    copy.write_text(copy.read_text().replace('eiid="ei3"', 'eiid="ei4"'))
    with pytest.raises(InputError, match="system/platinum0.tml and .*text/platinum/platinum0.tml"):
        read_items("matres", folder, "test")


def test_the_files_of_a_task(tmp_path, monkeypatch):
    monkeypatch.setitem(DOWNSTREAM, "mine", Downstream(list, ["yes", "no"]))
    for name in "z.txt a/b.tml a/notes.txt c.csv .DS_Store .git/HEAD out/run.json out/log.jsonl".split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(task, path):
        return [str(file.relative_to(tmp_path)) for file in data_files(task, path)]

    assert names("matres", tmp_path) == ["a/b.tml", "z.txt"]
    assert names("mine", tmp_path) == ["a/b.tml", "a/notes.txt", "c.csv", "z.txt"]
    assert names("matres", tmp_path / "z.txt") == names("eigen", tmp_path / "z.txt") == ["z.txt"]
    assert names("eigen", None) == []
