"""The programs of the two methods' pages and of the exercises run, with tiny models in place of theirs."""

import re

import pytest

from tests.scripts import snippets


def printed_by(program, tiny, capsys):
    program = program.replace("distilbert/distilroberta-base", str(tiny["roberta"]))
    exec(program.replace("distilbert/distilgpt2", str(tiny["gpt2"])), {})
    return capsys.readouterr().out


@pytest.mark.parametrize("page", ["cocolm.md", "eigen.md"])
def test_a_training_step_by_hand_lowers_the_loss(page, tiny, capsys):
    [program] = snippets(page)
    lines = printed_by(program.replace("lr=1e-5", "lr=1e-3"), tiny, capsys).splitlines()
    before, after = (sum(map(float, re.findall(r"\d+\.\d+", line))) for line in lines)
    assert after < before


EXPECTED = [  # where no model is involved, what the page says to look for
    r"%.*\n.*%.*\n.*%",
    r'cause first: "so" wins for \d+%\neffect first',
    r"if ... because: [67]\d\d\nbut ... but: 0\n",
    r"random negatives: 7\d%\nour negatives: (49|50|51)%",
    r"random distractors: 5[6-9]%\nour distractors: 5[0-2]%",
    r"^(.*\n){5}more foxes helps more bees at 3-hop\n$",
    r"86%, same polarity False.*\n.*False.*\n.*True: more traffic",
    r"<\|endoftext\|>\n *[\d.]+ in all",
    r"More sunlight helps the \{0.5: \d+",
    r"spelt out: 62%.*\nimplied: 23%",
]


@pytest.mark.parametrize(
    ("program", "expected"), list(zip(snippets("exercises.md"), EXPECTED, strict=True)), ids=range(10)
)
def test_an_exercise_prints_what_it_says(program, expected, tiny, capsys):
    assert re.search(expected, printed_by(program, tiny, capsys))
