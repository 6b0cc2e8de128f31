"""Two questions about a graph, answered by bisection, so that a hub costs little more than a leaf.

numpy sorts the edges by event once. The answers read those arrays through memoryviews, whose items
are plain Python numbers.
"""

from bisect import bisect, bisect_left
from collections.abc import Callable
from itertools import accumulate
from random import Random

import numpy as np

from minicoco.graph import Graph, sort_key

Span = tuple[int, int]  # the edges [start, end)


def _firsts(heads: np.ndarray, events: int) -> memoryview:
    """Once sorted by head, the edges of event e are firsts[e] up to firsts[e + 1]."""
    return np.cumulative_sum(np.bincount(heads, minlength=events), dtype="i4", include_initial=True).data


class Neighbours:
    """Does an edge of any kind or direction join an event to one of these?"""

    def __init__(self, graph: Graph) -> None:
        head, tail = graph.edges["head"], graph.edges["tail"]
        heads, tails = np.concatenate([head, tail]), np.concatenate([tail, head])
        self.first = _firsts(heads, len(graph.events))
        self.tails = tails[np.argsort(sort_key(heads, tails))].data

    def joins(self, event: int, others: list[int]) -> bool:
        start, end = self.first[event], self.first[event + 1]
        for other in others if start < end else ():
            if self.tails[bisect_left(self.tails, other, start, end - 1)] == other:
                return True
        return False


class Choices:
    """Which edge out of an event is next, if each has a chance in proportion to its weight?"""

    def __init__(self, edges: np.ndarray, events: int, rng: Random) -> None:
        edges = edges[np.argsort(sort_key(edges["head"], edges["relation"]), stable=True)]
        self.first, self.random = _firsts(edges["head"], events), rng.random
        self.relations, self.tails = edges["relation"].copy().data, edges["tail"].copy().data
        # Each event's weights sum to 1, or the running total of heavy events would swamp a light one.
        shares = edges["weight"] / np.bincount(edges["head"], edges["weight"])[edges["head"]]
        self.totals = np.cumulative_sum(shares, include_initial=True).data

    def span(self, event: int, relation: int | None = None) -> Span:
        """The edges out of an event, or those of one relation."""
        start, end = self.first[event], self.first[event + 1]
        if relation is None:
            return start, end
        return bisect_left(self.relations, relation, start, end), bisect(self.relations, relation, start, end)

    def pick(self, start: int, end: int) -> int:
        """The edge whose stretch of the running total holds a uniform point."""
        totals = self.totals
        return (
            bisect(totals, totals[start] + self.random() * (totals[end] - totals[start]), start + 1, end) - 1
        )

    def draw(self, spans: list[Span], allowed: Callable[[int], bool]) -> int | None:
        """An edge of these spans whose tail is allowed. One that is not is cut out of its span, and
        drawing again then gives each of the rest exactly its share."""
        while spans:
            which = 0
            if len(spans) > 1:
                masses = list(accumulate([self.totals[end] - self.totals[start] for start, end in spans]))
                which = bisect(masses, self.random() * masses[-1], 0, len(spans) - 1)
            start, end = spans.pop(which)
            if start < end:
                edge = self.pick(start, end)
                if allowed(self.tails[edge]):
                    return edge
                spans += [(start, edge), (edge + 1, end)]
        return None
