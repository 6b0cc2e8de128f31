"""Weighted random walks over an event graph (CoCoLM §2.1), and their co-occurrence pairs (§2.3)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from minicoco.graph import EDGE, NUMBER, RELATIONS, Graph, backwards
from minicoco.support.draws import Choices, Neighbours, Span

MAX_HOPS = 5  # §3.1
MIN_FREQUENCY = 5  # rule 1: a walk starts at an event seen more often than this
TRANSITIVE = {"Precedence", "Succession", "Result", "Reason"}  # rule 2: only these may repeat
BOOST = 3  # rule 3: on the weight of a Reason edge that follows a Condition edge
HUB = 10.0  # an event with more than this many times the mean weight is down-sampled
CHUNK = 10_000  # walks that exchange co-occurrence candidates
TRIES = 20  # at finding a partner for that


@dataclass(slots=True)
class Walk:
    events: list[str]
    relations: list[str]  # relations[i] joins events[i] to events[i + 1]
    positive: str | None = None  # co-occurs with one of the events
    negative: str | None = None  # is a neighbour of none


def can_start(graph: Graph) -> np.ndarray:
    """Rule 1: whether each edge may be the first of a walk. An unknown frequency does not bar it."""
    return graph.walkable & ~(graph.frequencies <= MIN_FREQUENCY)[graph.edges["head"]]


def down_sampling(graph: Graph) -> np.ndarray:
    """A factor on the chance of visiting each event: word2vec's min(1, √(threshold / weight))."""
    edges, size = graph.edges, len(graph.events)
    strength = sum(np.bincount(edges[end], edges["weight"], size) for end in ("head", "tail"))
    threshold = HUB * np.sum(strength) / np.count_nonzero(strength)
    return np.sqrt(threshold / np.maximum(strength, threshold))


class Walker:
    """Walks `graph` and never puts two events that `other`, the other split, joins in one walk."""

    def __init__(self, graph: Graph, other: Graph, rng: Random, max_hops: int = MAX_HOPS) -> None:
        self.events, self.random, self.max_hops = graph.events, rng.random, max_hops
        self.in_this_split, self.in_other_split = Neighbours(graph), Neighbours(other)
        keep = down_sampling(graph)

        def choices(edges: np.ndarray) -> Choices:
            edges["weight"] *= keep[edges["tail"]]
            return Choices(edges, len(graph.events), rng)

        self.steps = choices(graph.edges[graph.walkable])
        # Positives come from Co_Occurrence edges or, in a graph that has none, from any edge.
        has_none = graph.walkable.all() and other.walkable.all()
        together = graph.edges if has_none else graph.edges[~graph.walkable]
        self.companions = choices(np.concatenate([together, backwards(together)]))
        # Starting is a step too: from a made-up event 0 to the head of each edge that may come first.
        first = graph.edges[can_start(graph)]
        starts = np.zeros(len(first), EDGE)
        starts["tail"], starts["weight"] = first["head"], first["weight"] * keep[first["tail"]]
        self.starts = choices(starts)

    def _options(self, event: int, previous: str | None) -> list[Span]:
        """The edges out of `event` after the relation `previous`."""
        start, end = self.steps.span(event)
        if previous is None or previous in TRANSITIVE:
            return [(start, end)]
        first, last = self.steps.span(event, NUMBER[previous])
        spans = [(start, first), (last, end)]  # rule 2
        if previous == "Condition":  # rule 3: a span that is listed again is likelier
            spans += [self.steps.span(event, NUMBER["Reason"])] * (BOOST - 1)
        return spans

    def _may_join(self, path: list[int], event: int) -> bool:
        return event not in path and not self.in_other_split.joins(event, path)

    def walk(self) -> tuple[list[int], list[str]]:
        """Aims for 1 to `max_hops` hops, all equally likely, and stops early at a dead end."""
        path = [self.starts.tails[self.starts.pick(*self.starts.span(0))]]
        relations, relation, allowed = [], None, partial(self._may_join, path)
        for _ in range(1 + int(self.random() * self.max_hops)):
            edge = self.steps.draw(self._options(path[-1], relation), allowed)
            if edge is None:
                break
            relation = RELATIONS[self.steps.relations[edge]]
            path.append(self.steps.tails[edge])
            relations.append(relation)
        return path, relations

    def _positive(self, path: list[int]) -> int | None:
        first, allowed = int(self.random() * len(path)), partial(self._may_join, path)
        for event in path[first:] + path[:first]:
            edge = self.companions.draw([self.companions.span(event)], allowed)
            if edge is not None:
                return self.companions.tails[edge]
        return None

    def _is_negative(self, event: int, path: list[int]) -> bool:
        return self._may_join(path, event) and not self.in_this_split.joins(event, path)

    def _pair_up(self, unpaired: list[tuple[Walk, list[int], int]]) -> None:
        """Each walk, given with its path and positive, takes a partner's positive as its negative.

        So every event is as often one as the other, and the candidate alone says nothing about the label."""
        while len(unpaired) > 1:
            walk, path, positive = unpaired.pop()
            for _ in range(TRIES):
                i = int(self.random() * len(unpaired))
                partner, its_path, negative = unpaired[i]
                if self._is_negative(negative, path) and self._is_negative(positive, its_path):
                    walk.positive = partner.negative = self.events[positive]
                    walk.negative = partner.positive = self.events[negative]
                    unpaired[i] = unpaired[-1]  # removes the partner without shifting the list
                    unpaired.pop()
                    break

    def walks(self, count: int) -> Iterator[Walk]:
        """Drawn with replacement, since removing repeats would flatten the weights."""
        for done in range(0, count, CHUNK):
            walks, unpaired = [], []
            for _ in range(min(CHUNK, count - done)):
                path, relations = self.walk()
                walks.append(Walk([self.events[event] for event in path], relations))
                if (positive := self._positive(path)) is not None:
                    unpaired.append((walks[-1], path, positive))
            self._pair_up(unpaired)
            yield from walks
