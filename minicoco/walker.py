"""Weighted random walks over an event graph (CoCoLM §2.1), and their co-occurrence pairs (§2.3)."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from minicoco.errors import InputError
from minicoco.graph import CO_OCCURRENCE, Graph

MIN_FREQUENCY = 5  # rule 1: a walk starts at an event seen more often than this
TRANSITIVE = {"Precedence", "Succession", "Result", "Reason"}  # rule 2: only these may repeat
BOOST = 3.0  # rule 3: on the weight of a Reason edge that follows a Condition edge
HUB = 10.0  # an event with more than this many times the mean weight is down-sampled
CHUNK = 50_000  # walks that exchange co-occurrence candidates
TRIES = 20  # at finding a negative
NOBODY: frozenset[str] = frozenset()

Step = tuple[str, str, float]  # relation, next event, weight


@dataclass(slots=True)
class Walk:
    events: list[str]
    relations: list[str]  # relations[i] joins events[i] to events[i + 1]
    positive: str | None = None  # co-occurs with one of the events
    negative: str | None = None  # is a neighbour of none


class Choices:
    """Draws a step in proportion to its weight."""

    __slots__ = ("steps", "totals")

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.totals = list(accumulate([weight for _, _, weight in steps]))

    def draw(self, uniform: float) -> Step:
        return self.steps[bisect(self.totals, uniform * self.totals[-1], 0, len(self.steps) - 1)]


class Walker:
    """Walks `graph` and never puts two events that `other`, the other split, joins in one walk."""

    def __init__(self, graph: Graph, other: Graph, rng: Random, max_hops: int = 5) -> None:
        self.rng, self.max_hops = rng, max_hops
        self.near, self.apart = graph.neighbours(), other.neighbours()
        keep = _down_sampling(graph)
        has_co_occurrence = any(r == CO_OCCURRENCE for g in (graph, other) for _, r, _ in g.weights)
        self.edges: dict[str, list[Step]] = defaultdict(list)
        companions: dict[str, list[Step]] = defaultdict(list)
        for (head, relation, tail), weight in graph.weights.items():
            if head == tail:
                continue
            if relation != CO_OCCURRENCE:
                self.edges[head].append((relation, tail, weight * keep[tail]))
            if relation == CO_OCCURRENCE or not has_co_occurrence:
                companions[head].append((relation, tail, weight * keep[tail]))
                companions[tail].append((relation, head, weight * keep[head]))
        self.companions = {event: Choices(steps) for event, steps in companions.items()}
        # A start weighs as much as its edges, so the first edge of a walk follows the weights too.
        self.starts = Choices([
            ("", event, keep[event] * sum(weight for _, _, weight in steps))
            for event, steps in self.edges.items()
            if graph.frequencies.get(event, MIN_FREQUENCY + 1) > MIN_FREQUENCY
        ])  # fmt: skip
        if not self.starts.steps:
            raise InputError("the graph has no edge that a walk can start on")
        self.options: dict[tuple[str, str], Choices] = {}

    def _options(self, previous: str, event: str) -> Choices:
        """The steps out of `event` after the relation `previous`, under rules 2 and 3."""
        choices = self.options[previous, event] = Choices([
            (relation, tail, weight * (BOOST if (previous, relation) == ("Condition", "Reason") else 1))
            for relation, tail, weight in self.edges.get(event, ())
            if relation != previous or relation in TRANSITIVE
        ])  # fmt: skip
        return choices

    def _may_join(self, event: str, events: list[str]) -> bool:
        return event not in events and self.apart.get(event, NOBODY).isdisjoint(events)

    def _draw(self, choices: Choices, events: list[str]) -> Step | None:
        """A step to an event that may join the walk. If the first draw may not, drawing once more
        among those that may gives each exactly its share."""
        while choices.steps:
            step = choices.draw(self.rng.random())
            if self._may_join(step[1], events):
                return step
            choices = Choices([step for step in choices.steps if self._may_join(step[1], events)])
        return None

    def walk(self) -> Walk:
        """Aims for 1 to `max_hops` hops, all equally likely, and stops early at a dead end."""
        relation, event, _ = self.starts.draw(self.rng.random())
        events, relations = [event], []
        for _ in range(1 + int(self.rng.random() * self.max_hops)):
            step = self._draw(self.options.get((relation, event)) or self._options(relation, event), events)
            if step is None:
                break
            relation, event, _ = step
            events.append(event)
            relations.append(relation)
        return Walk(events, relations)

    def walks(self, count: int) -> Iterator[Walk]:
        """Drawn with replacement, since removing repeats would flatten the weights."""
        for done in range(0, count, CHUNK):
            walks = [self.walk() for _ in range(min(CHUNK, count - done))]
            self._add_candidates(walks)
            yield from walks

    def _positive(self, events: list[str]) -> str | None:
        first = int(self.rng.random() * len(events))
        for event in events[first:] + events[:first]:
            if event in self.companions and (step := self._draw(self.companions[event], events)):
                return step[1]
        return None

    def _add_candidates(self, walks: list[Walk]) -> None:
        """The negatives are the positives, dealt out again. So every event is as often one as the
        other, and the candidate alone says nothing about the label."""
        positives = [self._positive(walk.events) for walk in walks]
        pool = [event for event in positives if event]
        for walk, positive in zip(walks, positives, strict=True):
            for _ in range(TRIES if positive else 0):
                i = int(self.rng.random() * len(pool))
                if self._may_join(pool[i], walk.events) and self.near[pool[i]].isdisjoint(walk.events):
                    walk.positive, walk.negative = positive, pool[i]
                    pool[i] = pool[-1]
                    pool.pop()
                    break


def _down_sampling(graph: Graph) -> dict[str, float]:
    """A factor on the chance of visiting each event: word2vec's min(1, √(threshold / weight))."""
    strength: dict[str, float] = defaultdict(float)
    for (head, _, tail), weight in graph.weights.items():
        strength[head] += weight
        strength[tail] += weight
    threshold = HUB * sum(strength.values()) / max(1, len(strength))
    return {event: min(1.0, (threshold / weight) ** 0.5) for event, weight in strength.items()}
