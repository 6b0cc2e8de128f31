"""Event graphs as they are published: ASER, ConceptNet 5, ATOMIC, and edge lists of any origin."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from data_prep.datasets import aser
from data_prep.reading import Row, loose, numbered, parse_rows, text, weight
from data_prep.relations import ATOMIC, CONCEPTNET, NAMES, NO_CONNECTIVE, atomic_event, spelling
from data_prep.tables import HEADER_WITHIN, read_records, read_table
from minicoco.graph import Edge, Graph
from minicoco.support.messages import say

COLUMNS = {
    "head": ("source", "from"),
    "relation": ("rel",),
    "tail": ("target", "to"),
    "weight": ("weights", "count", "score"),
}
Found = Edge | str  # an edge, or why one was dropped


def _edge(row: Row) -> Found:
    name, head = spelling(text(row["relation"], "relation")), text(row["head"], "head")
    tail = text(row["tail"], "tail", empty=name in ATOMIC)
    value = 1.0 if row.get("weight") in (None, "") else weight(row["weight"])
    if name in ATOMIC:
        if tail.lower().rstrip(".") in ("", "none"):
            return "for the tail none"
        tail = atomic_event(name, tail)
    return head, NAMES[name], tail, value


def _atomic(row: Row) -> list[Found]:
    """A row of ATOMIC's CSV has a JSON list of tails for each relation."""
    found = []
    for name in ATOMIC:
        cell = row[name] or "[]"
        if not (cell.startswith("[") and cell.endswith("]")):
            raise ValueError(f'{name} must be a list such as ["to win"], not {cell[:40]!r}')
        found += [_edge({"head": row["event"], "relation": name, "tail": tail}) for tail in json.loads(cell)]
    return found


def _assertion(line: str) -> Found:
    """A line of ConceptNet 5: a name, /r/Causes, /c/en/rain, /c/en/get_wet/v, and JSON with the weight."""
    cells = line.split("\t")
    if len(cells) != 5:
        raise ValueError(f"expected ConceptNet's 5 cells, parted by tabs, and found {len(cells)}")
    if cells[1].removeprefix("/r/") not in CONCEPTNET:
        return "for a relation that is not between events"
    if not all(node.startswith("/c/en/") for node in cells[2:4]):
        return "as not English"
    head, tail = (node.split("/")[3].replace("_", " ") for node in cells[2:4])
    return _edge({"head": head, "relation": cells[1], "tail": tail, "weight": json.loads(cells[4])["weight"]})


def _read(path: Path) -> Iterator[Found]:
    """What is in a file tells its format."""
    if aser.is_database(path):
        return aser.edges(path)
    top = [line for _, line in islice(numbered(path), HEADER_WITHIN)]
    if top and top[0].startswith("/a/["):
        return parse_rows(path, numbered(path), _assertion)
    if any(all(loose(name) in loose(line) for name in ATOMIC) for line in top):
        columns = dict.fromkeys(["event", *ATOMIC, "prefix", "split"], ())
        return chain.from_iterable(read_table(path, columns, 1 + len(ATOMIC), _atomic, header=True))
    return read_records(path, COLUMNS, 3, _edge)


def _usable(path: Path) -> Iterator[Edge]:
    dropped, kept = Counter[str](), 0
    for edge in tqdm(_read(path), unit=" edges", unit_scale=True, delay=2, leave=False, disable=None):
        if isinstance(edge, str):
            dropped[edge] += 1
        elif edge[1] in NO_CONNECTIVE:
            dropped["for a relation with no connective"] += 1
        elif edge[0] == edge[2]:
            dropped["as loops"] += 1
        elif not edge[3]:
            dropped["for a weight of 0"] += 1
        else:
            kept += 1
            yield edge
    reasons = "".join(f", {n:,} dropped {why}" for why, n in dropped.most_common())
    say(f"{path}: of {kept + dropped.total():,} edges, {kept:,} kept{reasons}")


def read_graph(paths: Sequence[Path]) -> Graph:
    """Merge the files into one graph."""
    databases = list(filter(aser.is_database, paths))  # and so a missing file is found before any is read
    return Graph.of(chain.from_iterable(map(_usable, paths)), chain(*map(aser.frequencies, databases)))
