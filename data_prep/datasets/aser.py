"""ASER's KG.db (Zhang et al. 2020), versions 1.0 and 2.x: an SQLite file, which is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.reading import parse_rows, regular, weight
from minicoco.graph import CO_OCCURRENCE, RELATIONS, Edge
from minicoco.support.messages import InputError

# CoCoLM's Table 9 gives no connective for these four, so no walk can use them.
NO_CONNECTIVE = ["Instantiation", "Restatement", "ChosenAlternative", "Exception"]
WEIGHTS = RELATIONS + NO_CONNECTIVE  # a row of Relations has all 15, and 0 means absent


def is_database(path: Path) -> bool:
    with regular(path).open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _query(path: Path, query: str) -> Iterator[tuple[Any, ...]]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            yield from database.execute(query)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as ASER's KG.db: {error}") from None


def _endpoints(path: Path) -> Iterator[tuple[str, str]]:
    """The texts of each relation row's two events; empty for one that is missing.

    Reading each table in order is several times faster than a join, which jumps about the file.
    The ids are held as 64-bit hashes, since as strings they would take gigabytes.
    """
    columns = {name for (name,) in _query(path, "SELECT name FROM pragma_table_info('Relations')")}
    ends = "hid, tid" if "hid" in columns else "event1_id, event2_id"  # version 2.x, or 1.0
    pairs = _query(path, f"SELECT {ends} FROM Relations ORDER BY rowid")
    hashes = map(hash, chain.from_iterable(pairs))  # head, tail, head, tail, ...
    distinct, which = np.unique(np.fromiter(hashes, "i8"), return_inverse=True)
    texts = iter(_texts_of(path, distinct)[which])
    return zip(texts, texts, strict=True)  # takes them two at a time


def _texts_of(path: Path, wanted: np.ndarray) -> np.ndarray:
    """The text of the event for each of the sorted hashes, in one pass over all the events."""
    texts = np.full(len(wanted), "", object)
    events = _query(path, "SELECT _id, words FROM Eventualities")
    while len(wanted):
        rows = list(islice(events, 10_000))
        if not rows:
            break
        hashes = np.array([hash(event_id) for event_id, _ in rows])
        # Where each hash would stand among the wanted ones. It is wanted if it does stand there.
        places = np.searchsorted(wanted, hashes).clip(max=len(wanted) - 1)
        found = np.flatnonzero(wanted[places] == hashes)
        texts[places[found]] = np.array([_text(rows[i][1]) for i in found.tolist()], object)
    return texts


def _text(words: Any) -> str:
    return " ".join(words.split()) if isinstance(words, str) else ""


def _edges(row: tuple[tuple[str, str], tuple[Any, ...]]) -> list[Edge | str]:
    (head, tail), weights = row
    present = compress(range(len(WEIGHTS)), weights)  # the places of the weights that are not 0
    if not (head and tail):
        return ["for an event that is missing" for _ in present]
    found: list[Edge | str] = [(head, WEIGHTS[i], tail, weight(weights[i])) for i in present]
    # The walker keeps pairs that a connective joins from being co-occurrence positives (CoCoLM §2.3).
    # It never sees the relations that Table 9 leaves out, such as "except", so those are caught here.
    if any(weights[len(RELATIONS) :]):
        marked = "for co-occurring with a discourse marker"
        return [marked if edge[1] == CO_OCCURRENCE else edge for edge in found]
    return found


def edges(path: Path) -> Iterator[Edge | str]:
    """Each edge, or why it is dropped."""
    weights = _query(path, f"SELECT {', '.join(WEIGHTS)} FROM Relations ORDER BY rowid")
    rows = enumerate(zip(_endpoints(path), weights, strict=True), 1)
    return chain.from_iterable(parse_rows(path, rows, _edges, "relation row"))


def frequencies(path: Path) -> Iterator[tuple[str, float]]:
    """How often each event occurs in the text that ASER was mined from."""
    query = "SELECT words, CAST(frequency AS REAL) FROM Eventualities WHERE frequency NOT NULL"
    return ((_text(words), frequency) for words, frequency in _query(path, query))
