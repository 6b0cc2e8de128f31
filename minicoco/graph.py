"""The event graph that CoCoLM walks (§2.1), and its split into training and dev edges."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

# Table 9. An edge reads "head connective tail": (a, Reason, b) is "a because b".
CONNECTIVES = {
    "Precedence": "before",
    "Succession": "after",
    "Synchronous": "meanwhile",
    "Reason": "because",
    "Result": "so",
    "Condition": "if",
    "Conjunction": "and",
    "Contrast": "but",
    "Alternative": "or",
    "Concession": "although",
}
CO_OCCURRENCE = "Co_Occurrence"
CONVERSES = {"Result": "Reason", "Reason": "Result", "Precedence": "Succession", "Succession": "Precedence"}

RELATIONS = [*CONNECTIVES, CO_OCCURRENCE]
NUMBER = {name: i for i, name in enumerate(RELATIONS)}

Edge = tuple[str, str, str, float]  # head, relation, tail, weight
EDGE = np.dtype([("head", "i4"), ("relation", "i1"), ("tail", "i4"), ("weight", "f8")])  # in 17 bytes


@dataclass(frozen=True)
class Graph:
    events: tuple[str, ...]  # edges name one by its place here; a list would slow every garbage collection
    frequencies: np.ndarray  # of the events in a corpus, and NaN where unknown
    edges: np.ndarray  # of EDGE, sorted, with no edge twice

    @staticmethod
    def of(edges: Iterable[Edge], frequencies: Iterable[tuple[str, float]] = ()) -> "Graph":
        """Events with the same text are one node. Their frequencies add up, as do repeated edges."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        table = np.fromiter(((numbers[a], NUMBER[r], numbers[b], w) for a, r, b, w in edges), EDGE)
        totals = array("d", [math.nan]) * len(numbers)
        for event, frequency in frequencies:
            if (i := numbers.get(event)) is not None:
                totals[i] = frequency + (totals[i] if totals[i] > 0 else 0)
        events = tuple(numbers)
        del numbers  # a gigabyte for ASER
        return Graph(events, np.array(totals), _merged(table))

    @property
    def walkable(self) -> np.ndarray:
        """Whether each edge has a connective."""
        return self.edges["relation"] != NUMBER[CO_OCCURRENCE]

    def turned(self, share: float, rng: np.random.Generator) -> "Graph":
        """With `share` of the edges that have a converse read backwards: "a so b" as "b because a"."""
        converse = np.array([NUMBER[CONVERSES.get(name, name)] for name in RELATIONS], "i1")
        other = backwards(self.edges)
        other["relation"] = converse[other["relation"]]
        turn = (other["relation"] != self.edges["relation"]) & (rng.random(len(other)) < share)
        return replace(self, edges=_merged(np.where(turn, other, self.edges)))

    def split(self, share: float, rng: np.random.Generator) -> tuple["Graph", "Graph"]:
        """(train, dev). All edges between two events go the same way, whatever their direction."""
        head, tail = self.edges["head"], self.edges["tail"]
        pair = np.unique(sort_key(np.minimum(head, tail), np.maximum(head, tail)), return_inverse=True)[1]
        walkable = np.bincount(pair, self.walkable) > 0  # for each pair
        held_out = np.zeros_like(walkable)
        for pairs in map(np.flatnonzero, (walkable, ~walkable)):  # apart, so that both sides get walks
            if share and len(pairs) > 1:
                size = min(max(1, round(share * len(pairs))), len(pairs) - 1)
                held_out[rng.choice(pairs, size, replace=False)] = True
        dev = held_out[pair]
        return replace(self, edges=self.edges[~dev]), replace(self, edges=self.edges[dev])


def backwards(edges: np.ndarray) -> np.ndarray:
    other = edges.copy()
    other["head"], other["tail"] = edges["tail"], edges["head"]
    return other


def sort_key(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two numbers as one that sorts like the pair. 29 bits each leave room for a relation too."""
    return first.astype("i8") << 29 | second


def _merged(edges: np.ndarray) -> np.ndarray:
    keys = sort_key(edges["head"].astype("i8") * len(RELATIONS) + edges["relation"], edges["tail"])
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    merged = edges[first]
    merged["weight"] = np.bincount(which, edges["weight"])
    return merged
