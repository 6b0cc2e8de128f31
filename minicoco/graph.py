"""The event graph that CoCoLM walks (§2.1), and its split into training and dev edges."""

from collections import defaultdict
from dataclasses import dataclass, field
from random import Random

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

Edge = tuple[str, str, str]  # head, relation, tail


@dataclass
class Graph:
    weights: dict[Edge, float] = field(default_factory=dict)
    frequencies: dict[str, float] = field(default_factory=dict)  # of events, where known

    def add(self, head: str, relation: str, tail: str, weight: float = 1.0) -> None:
        edge = head, relation, tail
        self.weights[edge] = self.weights.get(edge, 0.0) + weight

    def neighbours(self) -> dict[str, set[str]]:
        """Which events an edge of any kind or direction joins to each event."""
        near = defaultdict(set)
        for head, _, tail in self.weights:
            near[head].add(tail)
            near[tail].add(head)
        return dict(near)

    def turned(self, share: float, rng: Random) -> "Graph":
        """With `share` of the edges that have a converse read backwards: "a so b" as "b because a"."""
        graph = Graph(frequencies=self.frequencies)
        for (head, relation, tail), weight in self.weights.items():
            if relation in CONVERSES and rng.random() < share:
                head, relation, tail = tail, CONVERSES[relation], head
            graph.add(head, relation, tail, weight)
        return graph

    def split(self, share: float, rng: Random) -> tuple["Graph", "Graph"]:
        """(train, dev). All edges between two events go the same way, whatever their direction."""
        walkable: dict[tuple[str, str], bool] = defaultdict(bool)
        for head, relation, tail in self.weights:
            walkable[min(head, tail), max(head, tail)] |= relation != CO_OCCURRENCE
        held_out = set()
        for kind in (True, False):  # apart, so that both sides get something to walk
            pairs = [pair for pair in walkable if walkable[pair] == kind]
            if share and len(pairs) > 1:
                count = min(max(1, round(share * len(pairs))), len(pairs) - 1)
                held_out.update(rng.sample(pairs, count))
        train, dev = Graph(frequencies=self.frequencies), Graph(frequencies=self.frequencies)
        for edge, weight in self.weights.items():
            head, _, tail = edge
            side = dev if (min(head, tail), max(head, tail)) in held_out else train
            side.weights[edge] = weight
        return train, dev
