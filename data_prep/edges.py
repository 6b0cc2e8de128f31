"""The links that `eval.py probe` and `eval.py links` ask about: from an edge list, walks or a typed text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.datasets import aser, edge_lists
from data_prep.reading import json_object, numbered
from data_prep.tables import HEADER_WITHIN
from data_prep.walks import read_walks
from minicoco.graph import CONNECTIVES
from minicoco.support.messages import InputError, say

if TYPE_CHECKING:  # links.py imports torch
    from minicoco.links import Link


def read_links(path: Path) -> tuple[list["Link"], list["Link"]]:
    """The distinct links of a file in its order: those with a connective, and those of Co_Occurrence."""
    # Walks pass over a common edge again and again, and it should still count once.
    distinct = dict.fromkeys(_every_link(path))
    links = [link for link in distinct if link[1] in CONNECTIVES]
    cooccurring = [link for link in distinct if link[1] not in CONNECTIVES]
    if not links:
        raise InputError(f"{path} has no edge with a connective, so there is nothing to ask the model")
    if cooccurring:
        say(f"{path}: Co_Occurrence has no connective to ask about; edges left out: {len(cooccurring):,}")
    return links, cooccurring


def _every_link(path: Path) -> Iterator["Link"]:
    if _holds_walks(path):
        for walk in read_walks(path):
            yield from zip(walk.events, walk.relations, walk.events[1:], strict=False)
    else:
        for head, relation, tail, _ in edge_lists.usable_edges(path):
            yield head, relation, tail


def _holds_walks(path: Path) -> bool:
    if aser.is_database(path):
        return False
    # Not only the first line counts, so that a stray one above walks is named as what is wrong.
    for _, line in islice(numbered(path), HEADER_WITHIN):
        with suppress(ValueError):
            return "events" in json_object(line)
    return False


def typed_link(text: str) -> "Link":
    """Split "A because B" at its connective. Where a text has several, brackets mark the one to split at."""
    text = " ".join(text.split())
    connective = "|".join(CONNECTIVES.values())
    marked = list(re.finditer(rf"\[({connective})\]", text, re.IGNORECASE))
    plain = list(re.finditer(rf"(?<= )({connective}),?(?= )", text, re.IGNORECASE))
    # Beside another connective, these two mostly join words, as in "bread and milk".
    strong = [match for match in plain if match[1].lower() not in ("and", "or")]
    found = marked or strong or plain
    if len(found) > 1:
        example = f"{text[: found[-1].start()]}[{found[-1][1]}]{text[found[-1].end() :]}"
        advice = "leave only one in brackets" if marked else f'put one in brackets, as in "{example}"'
        raise InputError(f"--text has several connectives; {advice}")

    for match in found:
        head = text[: match.start()].strip(" ,;")
        tail = text[match.end() :].strip(" ,;")
        if head and tail:
            return head, edge_lists.NAMES[match[1].casefold()], tail
    raise InputError(
        f"--text needs two events with one of these between them: {', '.join(CONNECTIVES.values())}"
    )
