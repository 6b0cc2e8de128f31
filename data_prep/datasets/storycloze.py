"""The Story Cloze Test (Mostafazadeh et al. 2016), and a copy of it with retrieved events."""

import csv
from collections.abc import Callable
from pathlib import Path

from data_prep.reading import Row, one_of, text
from data_prep.tables import read_records
from minicoco.items import CHOICES, Item, story_item
from minicoco.support.files import atomic

SENTENCES = [f"InputSentence{i}" for i in (1, 2, 3, 4)]
ENDINGS = [f"RandomFifthSentenceQuiz{i}" for i in (1, 2)]
LABEL = "AnswerRightEnding"
COLUMNS = {  # Hugging Face's input_sentence_1 and answer_right_ending are only other spellings
    **dict.fromkeys(SENTENCES, ()),
    ENDINGS[0]: ("sentence_quiz1",),
    ENDINGS[1]: ("sentence_quiz2",),
    LABEL: ("label",),
    "InputStoryid": ("story_id",),
    "Retrieved": (),
}
REQUIRED = len(SENTENCES) + len(ENDINGS)


def _item(row: Row) -> Item:
    story = " ".join(text(row[key], key) for key in SENTENCES)
    endings = [text(row[key], key) for key in ENDINGS]
    label = None if row.get(LABEL) in (None, "") else one_of(row[LABEL], CHOICES, LABEL)
    retrieved = None if row.get("Retrieved") is None else text(row["Retrieved"], "Retrieved", empty=True)
    return story_item(story, endings, retrieved, label)


def read(path: Path) -> list[Item]:
    return list(read_records(path, COLUMNS, REQUIRED, _item, header=True))


def add_retrieved(path: Path, out: Path, retrieve: Callable[[str], list[str]]) -> None:
    """Copy the stories with one more column: what `retrieve` finds for each of their four sentences."""

    def extend(row: Row) -> Row:
        _item(row)  # checks the row
        found = dict.fromkeys(event for key in SENTENCES for event in retrieve(row[key]))
        return row | {"Retrieved": " ".join(f"{event.rstrip('.')}." for event in found)}

    with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(
            file, ["InputStoryid", *SENTENCES, *ENDINGS, LABEL, "Retrieved"], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows(read_records(path, COLUMNS, REQUIRED, extend, header=True))
