"""Weighted random walks over an event graph (CoCoLM §2.1), and their co-occurrence candidates (§2.3).

An edge is (head, relation, tail, weight), and reads "head connective tail". The relation Result has
the connective "so", as in "i miss the bus so i am late"; Reason has "because", and Condition "if".
Such edges are *walkable*. Co_Occurrence edges have no connective, and only supply candidates.

A walk chains several edges, and so shows the model how events relate that no single edge joins. The
paper's graph, ASER, was mined from text and is noisy, so there are three rules for which walks to take.

Within this file, an event is its number in `graph.events`. Three helpers make it quick on millions of edges:

    Lottery.draw()                    an index, with a chance in proportion to its weight
    EdgeLottery.draw(event, allowed)  likewise the (relation, tail) of an edge out of the event, or None
    Neighbours.joins(event, path)     whether an edge in either direction links the event to the path
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from minicoco.graph import Graph, backwards
from minicoco.support.draws import EdgeLottery, Lottery, Neighbours, garbage_collection_paused

MAX_HOPS = 5  # edges in the longest walk (§3.1)
RARE_UP_TO = 5  # sightings in the corpus, for rule 1
TRANSITIVE = {"Precedence", "Succession", "Result", "Reason"}  # for rule 2: "a so b so c" makes sense
BOOST = 3  # for rule 3; the paper gives no number
HUB = 10.0  # an event whose edges weigh more than this many times the mean is down-sampled
CHUNK = 10_000  # walks that are held in memory to exchange their candidates
TRIES = 20  # at finding a partner for that


@dataclass(slots=True)
class Walk:
    events: list[str]
    relations: list[str]  # relations[i] joins events[i] to events[i + 1]
    # The two candidates for the co-occurrence loss. A walk has both or neither.
    positive: str | None = None  # co-occurs with one of the events
    negative: str | None = None  # has no edge to any of them


def can_start(graph: Graph) -> np.ndarray:
    """Rule 1: a rare event may be a mistake of the mining, so no walk starts at one.

    Returns whether each edge may be the first of a walk."""
    is_rare = graph.frequencies <= RARE_UP_TO  # an unknown frequency is NaN, for which this is false
    return graph.walkable & ~is_rare[graph.edges["head"]]


def weight_factor(previous: str | None, relation: str) -> float:
    """Rules 2 and 3: a factor on the weight of an edge, given the relation of the edge before it."""
    if relation == previous and relation not in TRANSITIVE:
        return 0  # rule 2: no "a but b but c"
    if (previous, relation) == ("Condition", "Reason"):
        return BOOST  # rule 3: favour "a if b because c", a pattern of reasoning
    return 1


def down_sampling(graph: Graph) -> np.ndarray:
    """§3.1: an event such as "i see" has edges to everything, and would fill the walks with nothing.

    Returns a factor on the chance of visiting each event. The paper gives no formula, so this is
    word2vec's for frequent words: min(1, √(threshold / strength))."""
    edges = graph.edges
    leaving = np.bincount(edges["head"], edges["weight"], minlength=len(graph.events))
    arriving = np.bincount(edges["tail"], edges["weight"], minlength=len(graph.events))
    strength = leaving + arriving  # for each event, the total weight of its edges
    threshold = HUB * strength[strength > 0].mean()
    return np.sqrt(threshold / np.maximum(strength, threshold))


@dataclass(slots=True)
class Unpaired:
    """A walk for which a positive has been drawn, and which still needs a negative."""

    walk: Walk
    path: list[int]
    positive: int


class Walker:
    """Walks `graph`, which is the training or the dev part of a split, and `other` is the other part.

    Two events that `other` joins never meet in a walk, or training would give dev's answers away."""

    def __init__(self, graph: Graph, other: Graph, rng: Random, max_hops: int = MAX_HOPS) -> None:
        self.events = graph.events
        self.random = rng.random  # gives a number from 0 up to 1
        self.max_hops = max_hops
        size = len(graph.events)
        keep = down_sampling(graph)

        def down_sampled(edges: np.ndarray) -> np.ndarray:
            edges["weight"] *= keep[edges["tail"]]  # `edges` is a copy, so the graph keeps its weights
            return edges

        # A walk starts at an event in proportion to the weight of the edges that leave it.
        first_edges = down_sampled(graph.edges[can_start(graph)])
        start_weights = keep * np.bincount(first_edges["head"], first_edges["weight"], minlength=size)
        self.starts = Lottery(start_weights, rng)
        self.steps = EdgeLottery(down_sampled(graph.edges[graph.walkable]), size, rng, weight_factor)

        # §2.3: two events co-occur if they appear together with no connective between them.
        # Most graphs other than ASER have no such edges in either part, and there any neighbour has to do.
        self.has_co_occurrence = (~graph.walkable).any() or (~other.walkable).any()
        together = graph.edges[~graph.walkable] if self.has_co_occurrence else graph.edges
        both_ways = np.concatenate([together, backwards(together)])
        self.companions = EdgeLottery(down_sampled(both_ways), size, rng)

        self.any_edge = Neighbours(graph.edges, size)
        self.connective = Neighbours(graph.edges[graph.walkable], size)
        self.edge_of_other = Neighbours(other.edges, size)

    def walk(self) -> tuple[list[int], list[str]]:
        """The events on one path, and the relations between them."""
        hops = 1 + int(self.random() * self.max_hops)  # from 1 to `max_hops`, all equally likely
        path = [self.starts.draw()]
        relations: list[str] = []
        previous = None
        allowed = partial(self._may_join, path)  # it sees `path` grow
        for _ in range(hops):
            # Each edge out of the last event has a chance of weight · weight_factor(previous, its relation).
            step = self.steps.draw(path[-1], allowed, previous)
            if step is None:
                break  # a dead end; the first step has none, since a walk starts where an edge leaves
            relation, event = step
            relations.append(relation)
            path.append(event)
            previous = relation
        return path, relations

    def walks(self, count: int) -> Iterator[Walk]:
        """Walks with their candidates. Some repeat, since removing repeats would flatten the weights."""
        for done in range(0, count, CHUNK):
            with garbage_collection_paused():  # only for speed
                walks = self._chunk(min(CHUNK, count - done))
            yield from walks

    def _chunk(self, count: int) -> list[Walk]:
        walks = []
        unpaired = []
        for _ in range(count):
            path, relations = self.walk()
            walk = Walk([self.events[event] for event in path], relations)
            walks.append(walk)
            positive = self._draw_positive(path)
            if positive is not None:
                unpaired.append(Unpaired(walk, path, positive))
        self._pair_up(unpaired)
        return walks

    def _may_join(self, path: list[int], event: int) -> bool:
        return event not in path and not self.edge_of_other.joins(event, path)

    def _may_be_positive(self, path: list[int], event: int) -> bool:
        # ASER gives "a so b" a Co_Occurrence edge as well, but §2.3 wants pairs with no connective.
        if self.has_co_occurrence and self.connective.joins(event, path):
            return False
        return self._may_join(path, event)

    def _may_be_negative(self, path: list[int], event: int) -> bool:
        return self._may_join(path, event) and not self.any_edge.joins(event, path)

    def _draw_positive(self, path: list[int]) -> int | None:
        """An event that co-occurs with a random event of the path or, failing that, with another."""
        first = int(self.random() * len(path))
        allowed = partial(self._may_be_positive, path)
        for event in path[first:] + path[:first]:
            found = self.companions.draw(event, allowed)
            if found is not None:
                _, companion = found
                return companion
        return None

    def _pair_up(self, unpaired: list[Unpaired]) -> None:
        """Give the walks their candidates: two walks each take the other's positive as their negative.

        The paper draws a negative at random. But positives tend to be common events, and random ones
        rare, so a model could tell the label from the candidate alone. By swapping, every event is as
        often one as the other. A walk that finds no partner gets no candidates."""
        while len(unpaired) > 1:
            one = unpaired.pop()
            for _ in range(TRIES):
                i = int(self.random() * len(unpaired))
                partner = unpaired[i]
                suits_one = self._may_be_negative(one.path, partner.positive)
                if suits_one and self._may_be_negative(partner.path, one.positive):
                    one.walk.positive = partner.walk.negative = self.events[one.positive]
                    partner.walk.positive = one.walk.negative = self.events[partner.positive]
                    # Remove the partner by moving the last walk into its place, which shifts no others.
                    unpaired[i] = unpaired[-1]
                    unpaired.pop()
                    break
