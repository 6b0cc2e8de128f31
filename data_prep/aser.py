"""ASER's KG.db (Zhang et al. 2020), versions 1.0 and 2.x: an SQLite file, which is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, compress
from pathlib import Path
from typing import Any

from data_prep.reading import parse_rows, text, weight
from data_prep.relations import NO_CONNECTIVE
from minicoco.errors import InputError
from minicoco.graph import RELATIONS, Edge

WEIGHTS = RELATIONS + NO_CONNECTIVE  # a row of Relations has all 15, and 0 means absent


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _query(path: Path, query: str) -> Iterator[tuple[Any, ...]]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("PRAGMA cache_size = -200000")  # kB, for the upper levels of the index
            yield from database.execute(query)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read as ASER's KG.db: {error}") from None


def _edges(row: tuple[Any, ...]) -> list[Edge | str]:
    head, tail, *weights = row
    present = compress(zip(WEIGHTS, weights, strict=True), weights)
    if not (head and tail):
        return ["for an event that is missing or has no words" for _ in present]
    head, tail = text(head, "words"), text(tail, "words")
    return [(head, name, tail, weight(value)) for name, value in present]


def edges(path: Path) -> Iterator[Edge | str]:
    """Each edge, or why it is dropped. SQLite looks the texts up, so no id is ever held in memory."""
    columns = {name for (name,) in _query(path, "SELECT name FROM pragma_table_info('Relations')")}
    head, tail = ("hid", "tid") if "hid" in columns else ("event1_id", "event2_id")
    query = f"""SELECT h.words, t.words, {", ".join(f"r.{name}" for name in WEIGHTS)} FROM Relations r
        LEFT JOIN Eventualities h ON h._id = r.{head} LEFT JOIN Eventualities t ON t._id = r.{tail}"""
    return chain.from_iterable(parse_rows(path, enumerate(_query(path, query), 1), _edges, "relation row"))


def frequencies(path: Path) -> Iterator[tuple[str, float]]:
    query = """SELECT words, frequency FROM Eventualities
        WHERE typeof(words) = 'text' AND typeof(frequency) IN ('real', 'integer')"""
    return ((text(words, "words", empty=True), frequency) for words, frequency in _query(path, query))
