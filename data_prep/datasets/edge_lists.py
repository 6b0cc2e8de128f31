"""Event graphs from their files: edge lists of any origin, and ASER, ConceptNet and ATOMIC as published."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from data_prep import decimals
from data_prep.datasets import aser, atomic, conceptnet
from data_prep.reading import Row, loose, one_of, text, weight
from data_prep.tables import Columns, field_names, read_records
from minicoco.graph import CONNECTIVES, RELATIONS, Edge, Graph
from minicoco.support.messages import say

# Each name that an edge list may give a relation, and the relation that it stands for.
USABLE = (
    {name: name for name in RELATIONS}
    | {connective: name for name, connective in CONNECTIVES.items()}
    | conceptnet.RELATIONS
    | atomic.RELATIONS
)
NO_CONNECTIVE = {*aser.NO_CONNECTIVE, *conceptnet.NO_CONNECTIVE, *atomic.NO_CONNECTIVE}
NAMES = USABLE | {name: name for name in NO_CONNECTIVE}
SPELLINGS = {loose(name): name for name in NAMES}

COLUMNS = {
    "head": ("source", "from"),
    "relation": ("rel",),
    "tail": ("target", "to"),
    "weight": ("weights", "count", "score"),
}
# A table of causes and effects needs no column for the relation: each row reads "cause so effect".
CAUSE_COLUMNS = {"cause": (), "effect": (), "relation": COLUMNS["relation"], "weight": COLUMNS["weight"]}
Found = Edge | str  # an edge, or why one was dropped


@cache
def spelling(name: str) -> str:
    """The key of NAMES that `name` stands for. The error for an unknown one lists only the usable names."""
    name = name.strip().removeprefix("/r/")
    return SPELLINGS.get(loose(name)) or one_of(name, USABLE, "relation")


def _is_cause_table(path: Path) -> bool:
    if field_names(path, COLUMNS, 3):
        return False
    names = field_names(path, CAUSE_COLUMNS, 2)
    # The row "cause, so, effect" is an edge between two words, and no header.
    return bool(names) and loose(names[1]) not in SPELLINGS


def _edge(row: Row, ends: tuple[str, str], name: str, value: float) -> Found:
    """`ends` are the columns of the head and the tail, and `name` is the relation as NAMES spells it."""
    head_column, tail_column = ends
    if name in NO_CONNECTIVE:
        return "for a relation with no connective"
    head = text(row[head_column], head_column)
    if name in atomic.RELATIONS:
        return atomic.edge(head, name, text(row[tail_column], tail_column, empty=True), value)
    tail = text(row[tail_column], tail_column)
    if head.startswith("/c/") and tail.startswith("/c/"):
        return conceptnet.edge(head, NAMES[name], tail, value)
    return head, NAMES[name], tail, value


def _weight(field: Any, decimal_marks: Callable[[], set[str]]) -> float:
    if field is None or field == "":
        return 1.0
    number = decimals.number(field, decimal_marks) if isinstance(field, str) else None
    return weight(field if number is None else number)


def _edge_list(path: Path) -> Iterator[Found]:
    columns: Columns = COLUMNS
    required = 3
    ends = ("head", "tail")
    if _is_cause_table(path):
        columns = CAUSE_COLUMNS
        required = 2
        ends = ("cause", "effect")

    def relation(row: Row) -> str:
        if columns is CAUSE_COLUMNS and "relation" not in row:
            return "Result"
        return spelling(text(row["relation"], "relation"))

    def weight_cell(row: Row) -> Any:
        relation(row)  # a title must fail here too, or it would be taken for data
        return row.get("weight")

    @cache
    def decimal_marks() -> set[str]:
        """This takes a pass of its own, since the cell that shows the mark may be the last."""
        cells = read_records(path, columns, required, weight_cell)
        return decimals.marks_shown(cell for cell in cells if isinstance(cell, str))

    def parse(row: Row) -> Found:
        return _edge(row, ends, relation(row), _weight(row.get("weight"), decimal_marks))

    return read_records(path, columns, required, parse)


def _read(path: Path) -> Iterator[Found]:
    """What is in a file tells its format."""
    if aser.is_database(path):
        return aser.edges(path)
    if conceptnet.is_assertions(path):
        return conceptnet.edges(path)
    if atomic.is_table(path):
        return atomic.edges(path)
    return _edge_list(path)


def usable_edges(path: Path) -> Iterator[Edge]:
    """The edges that a walk can use. A message counts the others, so that none goes missing unseen."""
    kept = 0
    dropped = Counter[str]()
    for found in tqdm(_read(path), unit=" edges", unit_scale=True, delay=2, leave=False, disable=None):
        if isinstance(found, str):
            dropped[found] += 1
            continue
        head, relation, tail, value = found
        if relation in NO_CONNECTIVE:
            dropped["for a relation with no connective"] += 1
        elif head == tail:
            dropped["as loops"] += 1
        elif value == 0:
            dropped["for a weight of 0"] += 1
        else:
            kept += 1
            yield found
    reasons = "".join(f", {n:,} dropped {why}" for why, n in dropped.most_common())
    say(f"{path}: of {kept + dropped.total():,} edges, {kept:,} kept{reasons}")


def read_graph(paths: Sequence[Path]) -> Graph:
    """Merge the files into one graph."""
    # This opens every file, so a missing one is found before minutes are spent on the others.
    databases = [path for path in paths if aser.is_database(path)]
    edges = chain.from_iterable(map(usable_edges, paths))
    frequencies = chain.from_iterable(map(aser.frequencies, databases))
    return Graph.of(edges, frequencies)
