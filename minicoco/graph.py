"""The event graph that CoCoLM walks (§2.1), and its split into training and dev edges.

The paper's graph, ASER, has millions of edges. So events and relations are numbered, and the edges
are the rows of one numpy table, whose columns are `edges["head"]`, `edges["tail"]` and so on.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from minicoco.support.sorting import group_numbers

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
CO_OCCURRENCE = "Co_Occurrence"  # two events that often go together, with no connective between them
CONVERSES = {"Result": "Reason", "Reason": "Result", "Precedence": "Succession", "Succession": "Precedence"}

RELATIONS = [*CONNECTIVES, CO_OCCURRENCE]
NUMBER = {name: i for i, name in enumerate(RELATIONS)}

Edge = tuple[str, str, str, float]  # head, relation, tail, weight
EDGE = np.dtype([("head", "i4"), ("relation", "i1"), ("tail", "i4"), ("weight", "f8")])  # in 17 bytes


@dataclass(frozen=True)
class Graph:
    events: tuple[str, ...]  # the text of each; a list would slow every garbage collection
    frequencies: np.ndarray  # how often each event was seen in a corpus, and NaN where unknown
    edges: np.ndarray  # a table of EDGE, with no edge twice

    @staticmethod
    def of(edges: Iterable[Edge], frequencies: Iterable[tuple[str, float]] = ()) -> "Graph":
        """Events with the same text are one node. Their frequencies add up, as do repeated edges."""
        numbers: dict[str, int] = defaultdict(count().__next__)  # a new text gets the next number
        rows = ((numbers[head], NUMBER[name], numbers[tail], weight) for head, name, tail, weight in edges)
        table = np.fromiter(rows, EDGE)

        totals = array("d", [math.nan]) * len(numbers)
        for event, frequency in frequencies:
            number = numbers.get(event)
            if number is not None:
                so_far = 0 if math.isnan(totals[number]) else totals[number]
                totals[number] = so_far + frequency
        events = tuple(numbers)
        del numbers  # a gigabyte for ASER
        return Graph(events, np.array(totals), _merged(table))

    @property
    def walkable(self) -> np.ndarray:
        """Whether each edge has a connective."""
        return self.edges["relation"] != NUMBER[CO_OCCURRENCE]

    def turned(self, share: float, rng: np.random.Generator) -> "Graph":
        """With `share` of the edges that have a converse read backwards: "a so b" as "b because a"."""
        converse_of = np.array([NUMBER[CONVERSES.get(name, name)] for name in RELATIONS], "i1")
        turned = backwards(self.edges)
        turned["relation"] = converse_of[self.edges["relation"]]
        has_converse = turned["relation"] != self.edges["relation"]
        chosen = has_converse & (rng.random(len(turned)) < share)
        return replace(self, edges=_merged(np.where(chosen, turned, self.edges)))

    def split(self, share: float, rng: np.random.Generator) -> tuple["Graph", "Graph"]:
        """(train, dev), with `share` of the pairs of events in dev.

        "a so b" in training would give away "b because a" in dev. So all edges between two events go
        to the same side, whatever their direction."""
        head, tail = self.edges["head"], self.edges["tail"]
        pair_of_edge = group_numbers(np.minimum(head, tail), np.maximum(head, tail))
        pair_is_walkable = np.bincount(pair_of_edge, self.walkable) > 0

        # Pairs with and without a connective are drawn apart, so that both sides get walks.
        held_out = np.zeros_like(pair_is_walkable)
        for pairs in (np.flatnonzero(pair_is_walkable), np.flatnonzero(~pair_is_walkable)):
            if share and len(pairs) > 1:
                size = np.clip(round(share * len(pairs)), 1, len(pairs) - 1)  # neither side is left empty
                held_out[rng.choice(pairs, size, replace=False)] = True
        in_dev = held_out[pair_of_edge]
        return replace(self, edges=self.edges[~in_dev]), replace(self, edges=self.edges[in_dev])


def backwards(edges: np.ndarray) -> np.ndarray:
    other = edges.copy()
    other["head"], other["tail"] = edges["tail"], edges["head"]
    return other


def _merged(edges: np.ndarray) -> np.ndarray:
    """Each distinct edge once, with the sum of its weights."""
    group = group_numbers(edges["head"], edges["relation"], edges["tail"])
    weights = np.bincount(group, edges["weight"])
    merged = np.empty(len(weights), EDGE)
    merged[group] = edges
    merged["weight"] = weights
    return merged
