import pytest

from data_prep.edges import read_links, typed_link
from minicoco.support.messages import InputError
from tests.builders import write_rows

LINKS = [("z", "Result", "b"), ("b", "Reason", "c")]


def test_walks_tables_and_json_lines_give_each_link_once_in_their_order(tmp_path, capsys):
    walks = [{"events": ["z", "b", "c"], "relations": ["so", "Reason"]}] * 2
    edges = [dict(zip(("head", "relation", "tail"), link, strict=True)) for link in LINKS * 2]
    for rows in (walks, edges):
        assert read_links(write_rows(tmp_path / "rows", rows)) == (LINKS, [])
    table = tmp_path / "table"
    table.write_text("z\tso\tb\nevents\tCo_Occurrence\tc\nb\tbecause\tc\nz\tResult\tb\t3\n")
    assert read_links(table) == (LINKS, [("events", "Co_Occurrence", "c")])
    assert "edges left out: 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no data"),
        ("a\tCo_Occurrence\tb", "no edge with a connective"),
        ("a\tso\tb\nb\tthus\tc", "line 2: unknown relation"),
        ('{"events": ["a", "b"]}', "line 1: the field 'relations' is missing"),
        ('# mine\n{"events": ["a", "b"], "relations": ["so"]}', "line 1: expected one JSON object"),
    ],
)
def test_a_file_with_nothing_to_ask_is_refused(tmp_path, content, message):
    (tmp_path / "edges").write_text(content)
    with pytest.raises(InputError, match=message):
        read_links(tmp_path / "edges")


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("I am late,  because I also ran.", ("I am late", "Reason", "I also ran.")),
        ("It rains. So, we stay", ("It rains.", "Result", "we stay")),
        ("i buy bread and milk if i can", ("i buy bread and milk", "Condition", "i can")),
        ("i cook and i eat", ("i cook", "Conjunction", "i eat")),
        ("it is so hot [so] i swim", ("it is so hot", "Result", "i swim")),
    ],
)
def test_a_typed_link_is_split_at_its_connective(text, link):
    assert typed_link(text) == link


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("it is so hot so i swim", r'as in "it is so hot \[so\] i swim"'),
        ("a [so] b [if] c", "only one in brackets"),
        ("because it rains", "needs two events"),
        ("it rains [so]", "needs two events"),
        ("", "needs two events"),
    ],
)
def test_a_typed_link_is_never_guessed(text, message):
    with pytest.raises(InputError, match=message):
        typed_link(text)
