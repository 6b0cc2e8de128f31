"""MATRES (Ning et al. 2018): annotation files, joined to the TimeML documents that they point into."""

import re
from bisect import bisect
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

from data_prep.reading import Row, one_of, read_xml, whole
from data_prep.tables import read_table
from minicoco.items import Item
from minicoco.support.messages import InputError, say

CLASSES = ["before", "after", "equal", "vague"]
TRAIN, TEST = ["timebank.txt", "aquaint.txt"], "platinum.txt"
COLUMNS = dict.fromkeys(["document", "verb1", "verb2", "eiid1", "eiid2", "label"], ())
# TimeML marks no sentences. One ends at a stop after a word that is no initial or title, before a capital.
SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs|\bGen|\bSen|\bRep)[.!?]["')]* (?=["'`(]*[A-Z])"""
)


@dataclass
class Document:
    text: str
    events: dict[str, int]  # instance id -> where its word starts
    sentences: list[int]  # where each starts, then where the last ends


def _document(path: Path) -> Document:
    root, starts, text = read_xml(path), {}, ""

    def add(piece: str | None) -> None:
        nonlocal text
        piece = re.sub(r"\s+", " ", piece or "")
        text += piece.lstrip() if text[-1:] in ("", " ") else piece

    def visit(element: Element) -> None:
        if element.tag == "EVENT":
            add(" " if (element.text or "")[:1].isspace() else "")
            starts[element.get("eid")] = len(text)
        add(element.text)
        for child in element:
            visit(child)
            add(child.tail)

    for body in root.iter("TEXT"):
        visit(body)
    # An annotation names an instance, whose number need not be that of its event.
    instances = {x.get("eiid", ""): x.get("eventID") for x in root.iter("MAKEINSTANCE")}
    events = {instance: starts[event] for instance, event in instances.items() if event in starts}
    return Document(text, events, [0, *(match.end() for match in SENTENCE_END.finditer(text)), len(text)])


def read(path: Path) -> list[Item]:
    """`path` is an annotation file, or their folder for the training ones. The TimeML is under it too."""
    folder, files = (path, [path / name for name in TRAIN]) if path.is_dir() else (path.parent, [path])

    def key(name: str) -> str:
        return name.lower().replace("sarcozy", "sarkozy")  # copies differ in this one name

    paths = {key(file.stem): file for file in sorted(folder.rglob("*.tml"))}
    document_of = cache(_document)

    def pair(row: Row) -> Item | None:
        if key(row["document"]) not in paths:
            raise ValueError(f"there is no {row['document']}.tml under {folder}")
        document, label = (
            document_of(paths[key(row["document"])]),
            one_of(row["label"], CLASSES, "label"),
        )
        instances = [f"ei{whole(row[name], name)}" for name in ("eiid1", "eiid2")]
        if not set(instances) <= document.events.keys():
            return None
        marks = [document.events[instance] for instance in instances]
        for mark, verb in zip(marks, (row["verb1"], row["verb2"]), strict=True):
            if not document.text[mark : mark + len(verb)].lower().startswith(verb.lower()):
                raise ValueError(
                    f"the TimeML has {document.text[mark : mark + 20]!r} where {verb!r} should be"
                )
        first = document.sentences[bisect(document.sentences, min(marks)) - 1]
        last = document.sentences[bisect(document.sentences, max(marks))]
        context = document.text[first:last].rstrip()  # the sentences from one event to the other
        return Item(((context,),), label, key(row["document"]), tuple(mark - first for mark in marks))

    pairs = [item for file in files for item in read_table(file, COLUMNS, 6, pair)]
    if not any(pairs):
        raise InputError(f"{path}: no pair names events that the TimeML has")
    if skipped := pairs.count(None):
        say(f"{path}: {skipped} of {len(pairs):,} pairs name an event that the TimeML lacks, and are skipped")
    return [item for item in pairs if item]
