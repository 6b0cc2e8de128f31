from collections import Counter
from pathlib import Path

import pytest

from data_prep.datasets import copa, storycloze, wiqa
from data_prep.tasks import read_items
from minicoco.support.messages import InputError
from tests import made_up
from tests.builders import write_rows

REAL = Path(__file__).parents[3] / "shared/data"


def test_copa_reads_the_same_in_both_formats_and_shows_what_is_asked(tmp_path):
    row = dict(premise="It fell.", choice1="A & b.", choice2="C.", question="cause", label=1)
    item = '<item asks-for="cause" most-plausible-alternative="2">'
    item += "<p>It fell.</p><a1>A &amp; b.</a1><a2>C.</a2></item>"
    (tmp_path / "c.xml").write_text(f"<copa-corpus>{item}</copa-corpus>")
    cause, effect = copa.read(write_rows(tmp_path / "c.jsonl", [row, row | {"question": "Effect"}]))
    assert copa.read(tmp_path / "c.xml") == [cause] and cause.label == "2"
    assert cause.sequences == (("It fell because", "A & b."), ("It fell because", "C."))
    assert effect.sequences[0][0] == "It fell so"
    with pytest.raises(InputError, match="line 1: unknown label 2"):
        copa.read(write_rows(tmp_path / "c.jsonl", [row | {"label": 2}]))


def test_story_cloze_as_people_save_it(tmp_path):
    data = made_up.storycloze(tmp_path, 5)
    clean, text = storycloze.read(data), data.read_text()
    data.write_text(
        "\ufeffMy stories\n" + text.replace("AnswerRightEnding", "Label").replace(",", ";") + ";;;\n"
    )
    assert storycloze.read(data) == clean
    data.write_text(text.partition("\n")[2])
    with pytest.raises(InputError, match="found no header"):
        storycloze.read(data)


def test_matres_joins_through_instances_and_keeps_the_sentences_of_both_events(tmp_path):
    body = (
        'It was late. Mr. Lee of the U.S. Army <EVENT eid="e1">ran</EVENT> '
        'and<EVENT eid="e2"> fell</EVENT>.\n\n'
        '"Ow," he <EVENT eid="e3">said</EVENT> <TIMEX3>today</TIMEX3>. That is all.'
    )
    made_up.timeml(tmp_path / "deep/folder/nyt_sarkozy.tml", body, {2: 1, 1: 2, 7: 3})
    rows = ["ran\t fell\t2\t1\tBEFORE", "said\tran\t7\t2\tafter", "ran\tx\t2\t0\tVAGUE"]
    (tmp_path / "platinum.txt").write_text("".join(f"nyt_sarcozy\t{row}\n" for row in rows))
    assert [(item.show(), item.label) for item in read_items("matres", tmp_path, "test")] == [
        ("Mr. Lee of the U.S. Army <1>ran and <2>fell.", "before"),
        ('Mr. Lee of the U.S. Army <2>ran and fell. "Ow," he <1>said today.', "after"),
    ]
    (tmp_path / "platinum.txt").write_text("nyt_sarcozy\tran\tfell\t1\t2\tBEFORE\n")
    with pytest.raises(InputError, match="line 1: the TimeML has 'fell"):
        read_items("matres", tmp_path, "test")
    (tmp_path / "platinum.txt").write_text("nyt_sarcozy\tran\tfell\t2.0\tn/a\tBEFORE\n")
    with pytest.raises(InputError, match="line 1: eiid2 must be a whole number"):
        read_items("matres", tmp_path, "test")
    with pytest.raises(InputError, match="no dev file"):
        read_items("matres", tmp_path, "dev")


@pytest.mark.skipif(not REAL.exists(), reason="the official files are not at hand")
def test_the_official_files():
    assert copa.read(REAL / "copa/copa-dev.xml")[400:] == copa.read(REAL / "copa/val.jsonl")
    assert len(copa.read(REAL / "copa/copa-test.xml")) == 500
    assert len(storycloze.read(next(REAL.glob("storycloze/*test__*")))) == 1871
    assert len(wiqa.read(REAL / "wiqa/test.jsonl")) == 3003
    assert len(read_items("matres", REAL / "matres", "train")) == 12_736
    labels = Counter(item.label for item in read_items("matres", REAL / "matres", "test"))
    assert (labels.total(), round(100 * labels["before"] / labels.total(), 1)) == (837, 50.7)
