"""Weighted draws and neighbour tests on a graph, by bisection, so that a hub costs little more than a leaf.

numpy sorts the edges by their head once. The answers read Python's own arrays, which are as compact,
and whose items are much quicker to get one at a time.
"""

import gc
from array import array
from bisect import bisect, bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random

import numpy as np

from minicoco.graph import RELATIONS
from minicoco.support.sorting import sorted_order

Span = tuple[int, int, float]  # the edges from `start` up to `end`, and a factor on their weights
Rule = Callable[[str | None, str], float]  # (the relation before, an edge's relation) -> that factor
MAX_SPANS = 100  # about one for each refused edge; choosing among them gets slower with each


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Walks hold no cycles, but their many small lists make Python search all its memory for some."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _plain(values: np.ndarray) -> array:
    return array(values.dtype.char, values.tobytes())


def _firsts(heads: np.ndarray, events: int) -> array:
    """Once sorted by head, the edges of event e are firsts[e] up to firsts[e + 1]."""
    return _plain(np.cumulative_sum(np.bincount(heads, minlength=events), dtype="i4", include_initial=True))


class Neighbours:
    """Does one of these edges, in either direction, join an event to any of some others?"""

    def __init__(self, edges: np.ndarray, events: int) -> None:
        heads = np.concatenate([edges["head"], edges["tail"]])
        tails = np.concatenate([edges["tail"], edges["head"]])
        self.first = _firsts(heads, events)
        self.tails = _plain(tails[sorted_order(heads, tails)])

    def joins(self, event: int, others: list[int]) -> bool:
        start, end = self.first[event], self.first[event + 1]
        if start < end:
            for other in others:
                if self.tails[bisect_left(self.tails, other, start, end - 1)] == other:
                    return True
        return False


class Lottery:
    """Draws an index, each with a chance in proportion to its weight."""

    def __init__(self, weights: np.ndarray, rng: Random) -> None:
        self.totals = _plain(np.cumulative_sum(weights, include_initial=True))
        self.random = rng.random

    def draw(self) -> int:
        return self.draw_between(0, len(self.totals) - 1)

    def draw_between(self, start: int, end: int) -> int:
        """Lay the weights end to end, and see which of them a uniform point falls on."""
        totals = self.totals
        point = totals[start] + self.random() * (totals[end] - totals[start])
        return bisect(totals, point, start + 1, end) - 1


class EdgeLottery:
    """Draws an edge out of an event, with a chance in proportion to its weight times `rule`'s factor."""

    def __init__(self, edges: np.ndarray, events: int, rng: Random, rule: Rule = lambda *_: 1) -> None:
        edges = edges[sorted_order(edges["head"], edges["relation"])]
        self.first = _firsts(edges["head"], events)
        self.relations = _plain(edges["relation"])
        self.tails = _plain(edges["tail"])
        self.random = rng.random
        # Each event's weights sum to 1, or the running total of heavy events would swamp a light one.
        shares = edges["weight"] / np.bincount(edges["head"], edges["weight"])[edges["head"]]
        self.lottery = Lottery(shares, rng)
        # Most factors are 1, so ask the rule once, and note for each relation before only those that are not.
        self.exceptions: dict[str | None, list[tuple[int, float]]] = {}
        for previous in (None, *RELATIONS):
            factors = enumerate(rule(previous, relation) for relation in RELATIONS)
            self.exceptions[previous] = [(number, factor) for number, factor in factors if factor != 1]

    def draw(
        self, event: int, allowed: Callable[[int], bool], previous: str | None = None
    ) -> tuple[str, int] | None:
        """The relation and tail of an edge whose tail is allowed, or None if there is no such edge.

        An edge that is not allowed is cut out. Drawing again gives each of the rest exactly its share."""
        start, end = self.first[event], self.first[event + 1]
        if start == end:
            return None
        spans = self._spans(start, end, previous) if self.exceptions[previous] else []
        if len(spans) < 2:
            # Nearly always, all the edges have one factor and the first draw is allowed. So this is the
            # first round of the loop below, with `draw_between` written out, which saves time.
            totals = self.lottery.totals
            point = totals[start] + self.random() * (totals[end] - totals[start])
            edge = bisect(totals, point, start + 1, end) - 1
            tail = self.tails[edge]
            if allowed(tail):
                return RELATIONS[self.relations[edge]], tail
            spans = [(start, edge, 1), (edge + 1, end, 1)]
        while spans:
            start, end, factor = spans.pop(self._choose(spans) if len(spans) > 1 else 0)
            if start < end:
                edge = self.lottery.draw_between(start, end)
                if allowed(self.tails[edge]):
                    return RELATIONS[self.relations[edge]], self.tails[edge]
                spans += [(start, edge, factor), (edge + 1, end, factor)]
                if len(spans) > MAX_SPANS:
                    spans = self._sifted(spans, allowed)
        return None

    def _sifted(self, spans: list[Span], allowed: Callable[[int], bool]) -> list[Span]:
        """A span for each allowed edge. Where few are, one look at each beats cutting the others out."""
        edges = ((edge, factor) for start, end, factor in spans for edge in range(start, end))
        return [(edge, edge + 1, factor) for edge, factor in edges if allowed(self.tails[edge])]

    def _spans(self, start: int, end: int, previous: str | None) -> list[Span]:
        """An event's edges, in stretches that have one factor. Those with a factor of 0 are left out."""
        spans: list[Span] = []
        for relation, factor in self.exceptions[previous]:
            low = bisect_left(self.relations, relation, start, end)
            high = bisect(self.relations, relation, low, end)
            if low < high:
                spans.append((start, low, 1))
                if factor:
                    spans.append((low, high, factor))
                start = high
        spans.append((start, end, 1))
        return spans

    def _choose(self, spans: list[Span]) -> int:
        totals = self.lottery.totals
        mass = 0.0
        masses = []  # the running total over the spans
        for start, end, factor in spans:
            mass += (totals[end] - totals[start]) * factor
            masses.append(mass)
        return bisect(masses, self.random() * mass, 0, len(spans) - 1)
