"""MATRES (Ning et al. 2018): annotation files, joined to the TimeML documents that they point into.

Its folder holds three annotation files and, at any depth, the documents.
"""

import re
from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

from data_prep.reading import Row, one_of, read_xml, whole
from data_prep.tables import read_table
from minicoco.items import Item
from minicoco.support.messages import InputError, say

CLASSES = ["before", "after", "equal", "vague"]
TRAIN = ["timebank.txt", "aquaint.txt"]
TEST = "platinum.txt"
COLUMNS = dict.fromkeys(["document", "verb1", "verb2", "eiid1", "eiid2", "label"], ())
# TimeML marks no sentences. One ends at a stop after a word that is no initial or title, before a capital.
SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs|\bGen|\bSen|\bRep)[.!?]["')]* (?=["'`(]*[A-Z])"""
)


def split_path(folder: Path, split: str) -> Path:
    """What to read of the folder for "train", "dev" or "test"."""
    if split == "dev":
        raise InputError("MATRES has no dev file; leave --dev out, and the last documents are held out")
    return folder / TEST if split == "test" else folder


def files(folder: Path) -> list[Path]:
    """The annotations and the documents. Stored runs know their data by these files in this order."""
    return sorted([*folder.glob("*.txt"), *folder.rglob("*.tml")])


@dataclass
class Document:
    text: str
    events: dict[str, int]  # instance id -> where its word starts
    sentences: list[int]  # where each starts, then where the last ends


def _document(path: Path) -> Document:
    root = read_xml(path)
    text = ""
    starts = {}  # event id -> where its word starts

    def add(piece: str | None) -> None:
        """Extend the text, keeping single spaces between its words."""
        nonlocal text
        piece = re.sub(r"\s+", " ", piece or "")
        after_space = not text or text.endswith(" ")
        text += piece.lstrip() if after_space else piece

    def visit(element: Element) -> None:
        if element.tag == "EVENT":
            if element.text and element.text[0].isspace():  # the word starts after that space
                add(" ")
            starts[element.get("eid")] = len(text)
        add(element.text)
        for child in element:
            visit(child)
            add(child.tail)

    for body in root.iter("TEXT"):
        visit(body)

    # An annotation names an instance, whose number need not be that of its event.
    events = {}
    for instance in root.iter("MAKEINSTANCE"):
        if instance.get("eventID") in starts:
            events[instance.get("eiid", "")] = starts[instance.get("eventID")]
    sentence_ends = [match.end() for match in SENTENCE_END.finditer(text)]
    return Document(text, events, [0, *sentence_ends, len(text)])


def _only_version(copies: list[Path]) -> Document:
    """A folder may hold a document twice, say as annotated and as some system's output."""
    document = _document(copies[0])
    for copy in copies[1:]:
        if _document(copy) != document:
            raise InputError(f"{copies[0]} and {copy} are one document with different contents; remove one")
    return document


def _name(spelling: str) -> str:
    return spelling.lower().replace("sarcozy", "sarkozy")  # copies of MATRES differ in this one name


def _item(row: Row, document: Document) -> Item | None:
    """A pair of events in the sentences from one to the other, or None if the document lacks either."""
    label = one_of(row["label"], CLASSES, "label")
    instances = [f"ei{whole(row[column], column)}" for column in ("eiid1", "eiid2")]
    if any(instance not in document.events for instance in instances):
        return None

    starts = [document.events[instance] for instance in instances]
    for start, verb in zip(starts, (row["verb1"], row["verb2"]), strict=True):
        if document.text[start : start + len(verb)].lower() != verb.lower():
            raise ValueError(f"the TimeML has {document.text[start : start + 20]!r} where {verb!r} should be")

    first = document.sentences[bisect(document.sentences, min(starts)) - 1]
    last = document.sentences[bisect(document.sentences, max(starts))]
    context = document.text[first:last].rstrip()
    marks = tuple(start - first for start in starts)
    return Item(((context,),), label, _name(row["document"]), marks)


def read(path: Path) -> list[Item]:
    """`path` is an annotation file, or their folder for the training ones."""
    folder = path if path.is_dir() else path.parent
    annotations = [folder / name for name in TRAIN] if path.is_dir() else [path]

    copies = defaultdict(list)  # a document's name -> the files that hold it
    for file in sorted(folder.rglob("*.tml")):
        copies[_name(file.stem)].append(file)

    @cache
    def document(spelling: str) -> Document:
        if _name(spelling) not in copies:
            raise ValueError(f"there is no {spelling}.tml under {folder}")
        return _only_version(copies[_name(spelling)])

    pairs: list[Item | None] = []
    for file in annotations:
        pairs += read_table(file, COLUMNS, 6, lambda row: _item(row, document(row["document"])))
    items = [item for item in pairs if item]
    if not items:
        raise InputError(f"{path}: no pair names events that the TimeML has")
    skipped = len(pairs) - len(items)
    if skipped:
        say(f"{path}: {skipped} of {len(pairs):,} pairs name an event that the TimeML lacks, and are skipped")
    return items
