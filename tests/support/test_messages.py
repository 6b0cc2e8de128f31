import pytest

from minicoco.support.messages import printable, say
from tests.processes import python


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[2J\x00\x07\x08\r", r"\x1b[2J\x00\x07\x08\r"),
        ("\x7f\x85\x9b", r"\x7f\x85\x9b"),
        ("\u2028\u202e\u2066", r"\u2028\u202e\u2066"),
        ("\udcff\uffff", r"\udcff\uffff"),
        ("a\tb\nc \\ café − 雨 👩‍🌾", "a\tb\nc \\ café − 雨 👩‍🌾"),
    ],
)
def test_only_control_characters_are_spelt_out(text, expected):
    assert printable(text) == expected


def test_a_message_is_printable(capsys):
    say("one\x1b[0m\ntwo")
    assert capsys.readouterr().err == "one\\x1b[0m\ntwo\n"


@pytest.mark.parametrize("fault", ["missing file", "empty file", "unknown option"])
def test_an_error_is_one_printable_line(tmp_path, fault):
    path = tmp_path / "a\x1b[2J\nb"
    if fault == "empty file":
        path.touch()
    result = python("eval.py", "generations", *["x"] * (fault == "unknown option"), path)
    [line] = result.stderr.splitlines()
    assert result.returncode and line.startswith("error: ") and r"a\x1b[2J\nb" in line
