"""How likely is "A because B"? Ask a model about the links of any graph.

    [link] = score(Checkpoint("out/cocolm"), [("i am late", "because", "i miss the bus")])
    print(link.probability)

A model that called every link likely would look good by its probabilities alone. So each true tail
also competes with *rivals*: the tails of other links, put after the same head and connective. They are
drawn as in training (next_event.py), to share as many words with the head as the true tail does.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import torch

from minicoco import probe, zero_shot
from minicoco.checkpoint import Checkpoint
from minicoco.graph import CONNECTIVES
from minicoco.next_event import Distractors, context_of, stems
from minicoco.runtime import devices
from minicoco.scoring.metrics import words
from minicoco.support.messages import InputError
from minicoco.walker import Walk

Link = tuple[str, str, str]  # head, relation, tail


class Candidate(NamedTuple):
    tail: str
    probability: float
    overlap: float  # the weight of the words that it shares with the head, for a baseline with no model


@dataclass(frozen=True)
class ScoredLink:
    head: str
    relation: str
    true: Candidate
    rivals: list[Candidate]
    scorer: str  # one of the three in zero_shot.py

    @property
    def probability(self) -> float:
        return self.true.probability

    @property
    def rank(self) -> int | None:
        """1 if the true tail beats all its rivals, and None if it has none. A tie counts against it."""
        if not self.rivals:
            return None
        beaten = sum(self.probability > rival.probability for rival in self.rivals)
        return 1 + len(self.rivals) - beaten


def score(
    checkpoint: Checkpoint,
    links: Iterable[Link],
    rivals: int = 4,
    also_joined: Iterable[Link] = (),
    scorer: str | None = None,
    seed: int = 0,
) -> list[ScoredLink]:
    """Each link is (head, relation or connective, tail), and gets up to so many `rivals`.

    The links of `also_joined` are not scored, and only keep their events from being rivals."""
    links = [_checked(link) for link in links]
    scorer = scorer or zero_shot.best_scorer(checkpoint)
    if not links:
        return []

    # In sorted order, so that the same links meet the same rivals however they are listed.
    distinct = sorted(set(links))
    distractors = Distractors([Walk([head, tail], [relation]) for head, relation, tail in distinct])
    joined = Joined([*distinct, *also_joined])
    rng = Random(seed)
    tails = {link: [link[2], *draw_rivals(link, rivals, distractors, joined, rng)] for link in distinct}

    asked = sorted({(head, relation, tail) for (head, relation, _), own in tails.items() for tail in own})
    probability = dict(zip(asked, probabilities(checkpoint, asked, scorer), strict=True))

    scored = []
    for link in links:
        head, relation, _ = link
        candidates = []
        for tail in tails[link]:
            overlap = distractors.weight(stems(head) & stems(tail))
            candidates.append(Candidate(tail, probability[head, relation, tail], overlap))
        scored.append(ScoredLink(head, relation, candidates[0], candidates[1:], scorer))
    return scored


def probabilities(checkpoint: Checkpoint, links: Sequence[Link], scorer: str) -> list[float]:
    """That the tail follows "head connective" or, by the scorer "connective", that it is this word
    which stands between the two events."""
    tokenizer = checkpoint.tokenizer
    if scorer == "connective":
        model = checkpoint.load(heads={}).to(devices.choose())
        pairs = [(head.rstrip("."), tail) for head, _, tail in links]
        asked = [CONNECTIVES[relation] for _, relation, _ in links]
        connectives = sorted(set(asked))
        table = probe.connective_probabilities(model, tokenizer, pairs, connectives)  # (links, connectives)
        return table[range(len(links)), [connectives.index(word) for word in asked]].tolist()

    model = zero_shot.load(checkpoint, scorer).to(devices.choose())
    pairs = [(context_of([head], [relation]), tail) for head, relation, tail in links]
    log_odds = zero_shot.log_odds(model, tokenizer, pairs)
    return torch.sigmoid(log_odds.double()).tolist()  # in 32 bits, the surest links would all tie at 1


class Joined:
    """Which events a graph joins, in either direction. "It rains." and "it rains" are one event."""

    def __init__(self, links: Iterable[Link]) -> None:
        self.spellings: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self.neighbours: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
        for head, _, tail in links:
            for event, other in ((head, tail), (tail, head)):
                self.spellings[words(event)].add(event)
                self.neighbours[words(event)].add(words(other))

    def same_as(self, event: str) -> set[str]:
        return self.spellings[words(event)]

    def with_neighbours(self, event: str) -> set[str]:
        return self.same_as(event).union(*(self.spellings[other] for other in self.neighbours[words(event)]))


def draw_rivals(link: Link, count: int, distractors: Distractors, joined: Joined, rng: Random) -> list[str]:
    """An event that the graph joins to the head may well be right too, so it is no rival. A small graph
    can therefore have fewer than `count` to offer."""
    head, relation, tail = link
    avoid = joined.with_neighbours(head)
    rivals = []
    for _ in range(count):
        rival = distractors.draw(context_of([head], [relation]), tail, avoid, rng)
        if rival is not None:
            rivals.append(rival)
            avoid |= joined.same_as(rival)
    return rivals


def _checked(link: Link) -> Link:
    """With the relation's name in place of a connective."""
    is_three = isinstance(link, tuple | list) and len(link) == 3
    if not (is_three and all(isinstance(part, str) and part.strip() for part in link)):
        raise InputError(f"a link is three texts, (head, relation, tail), and not {link!r}")
    head, name, tail = (" ".join(part.split()) for part in link)
    for relation, connective in CONNECTIVES.items():
        if name.lower() in (relation.lower(), connective):
            return head, relation, tail
    raise InputError(f"{name!r} has no connective; a link takes one of {', '.join(CONNECTIVES.values())}")
