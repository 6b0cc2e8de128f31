"""The Story Cloze Test (Mostafazadeh et al. 2016), and a copy of it with retrieved events."""

import csv
from collections.abc import Callable
from pathlib import Path

from data_prep.reading import Row, one_of, text
from data_prep.tables import read_table
from minicoco.items import CHOICES, Item, story_item
from minicoco.support.files import atomic

SENTENCES = [f"InputSentence{i}" for i in (1, 2, 3, 4)]
ENDINGS = [f"RandomFifthSentenceQuiz{i}" for i in (1, 2)]
LABEL = "AnswerRightEnding"
COLUMNS = dict.fromkeys(SENTENCES + ENDINGS, ()) | {LABEL: ("label",), "InputStoryid": (), "Retrieved": ()}


def _item(row: Row) -> Item:
    label = one_of(row[LABEL], CHOICES, LABEL) if row.get(LABEL) else None
    story = " ".join(text(row[key], key) for key in SENTENCES)
    return story_item(story, [text(row[key], key) for key in ENDINGS], row.get("Retrieved"), label)


def read(path: Path) -> list[Item]:
    return list(read_table(path, COLUMNS, 6, _item, header=True))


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
        writer.writerows(read_table(path, COLUMNS, 6, extend, header=True))
