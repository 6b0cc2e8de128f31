"""Grow an influence graph around one event, by asking an EIGEN model again and again (Figure 1)."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from minicoco import eigen, signs
from minicoco.checkpoint import Checkpoint
from minicoco.influences import OPPOSITE, RELATIONS, Influence, is_forward, sign_of
from minicoco.model import Transformer
from minicoco.scoring.metrics import Words, polarity, topic, words
from minicoco.settings import Decoding
from minicoco.support.messages import InputError

MAX_LINKS = 1000  # each hop multiplies them by the number of relations

Ask = Callable[[list[Influence]], Iterable[str]]  # queries -> the event that is written for each
Judge = Callable[[list[Influence]], list[float]]  # samples -> how likely each one's sign is


@dataclass(frozen=True)
class Link:
    source: str
    relation: str
    target: str
    hop: int  # the number of edges from the graph's central event to the target
    confidence: float | None = None  # that the sign is right, if the relation has one


@dataclass(frozen=True)
class GrownGraph:
    passage: str
    event: str  # at the centre
    links: list[Link]  # the nearer ones first


def grow_graph(
    passage: str, event: str, hops: int, ask: Ask, judge: Judge, relations: Collection[str] = RELATIONS
) -> list[Link]:
    """Ask what the event helps and hurts, and is helped and hurt by. Then ask the same of each answer,
    following effects forwards and causes backwards."""
    forwards = [relation for relation in relations if is_forward(relation)]
    backwards = [relation for relation in relations if not is_forward(relation)]
    most = sum(len(forwards) ** hop + len(backwards) ** hop for hop in range(1, hops + 1))
    if most > MAX_LINKS:
        size = f"{hops} hops with {len(relations)} relations could give {most:,} edges"
        raise InputError(f"{size}, and the limit is {MAX_LINKS:,}; lower --hops")

    links = []
    spelling = {event.casefold(): event}  # of each node, since "Rain" and "rain" are the same
    claims = Claims()
    queries = [Influence(passage, event, relation, hop=1) for relation in forwards + backwards]
    for hop in range(1, hops + 1):
        written = []
        for query, answer in zip(queries, ask(queries), strict=True):
            text = " ".join(answer.split()).rstrip(". ")
            if text and topic(text) != topic(query.source):  # "more rain hurts less rain" says nothing
                written.append(replace(query, target=text))

        queries = []
        for sample, confidence in _judged(written, judge):
            if not claims.add(sample):
                continue
            if sample.target.casefold() not in spelling:
                spelling[sample.target.casefold()] = sample.target
                onwards = forwards if is_forward(sample.relation) else backwards
                queries += [Influence(passage, sample.target, relation, hop=1) for relation in onwards]
            target = spelling[sample.target.casefold()]
            links.append(Link(sample.source, sample.relation, target, hop, confidence))
    return links


def _judged(written: list[Influence], judge: Judge) -> list[tuple[Influence, float | None]]:
    """A model may write for "helps" an event that it finds likelier under "hurts". So each event goes
    under its likelier sign. The surest come first, since they should win if two disagree."""
    signed = [sample for sample in written if sample.relation in OPPOSITE]
    judged = []
    for sample, confidence in zip(signed, judge(signed), strict=True):
        judged.append((sample, confidence) if confidence >= 0.5 else (sample.opposite(), 1 - confidence))
    judged.sort(key=lambda pair: -pair[1])
    return [*judged, *((sample, None) for sample in written if sample.relation not in OPPOSITE)]


class Claims:
    """What a graph says so far, so that it never says that an event both helps and hurts one thing."""

    def __init__(self) -> None:
        self.pairs: set[tuple[Words, Words]] = set()
        self.direction_of: dict[tuple[Words, Words], int] = {}

    def add(self, sample: Influence) -> bool:
        """False if the sample contradicts an earlier one, or repeats it."""
        if sample.relation not in OPPOSITE:
            return True
        if not is_forward(sample.relation):
            sample = sample.reversed()
        cause = words(sample.source)
        effect = words(sample.target)
        # "helps more rain" and "hurts less rain" both say that rain goes up, and "helps less rain"
        # says the opposite. So compare the effects without their direction words.
        thing = topic(sample.target)
        direction = sign_of(sample.relation) * (polarity(effect) or 1)
        if (cause, effect) in self.pairs or self.direction_of.get((cause, thing)) == -direction:
            return False
        self.pairs.add((cause, effect))
        self.direction_of[cause, thing] = direction
        return True


def grow_with_model(
    model: Transformer, checkpoint: Checkpoint, passage: str, event: str, hops: int, decoding: Decoding
) -> GrownGraph:
    passage = " ".join(passage.split())
    event = " ".join(event.split())
    ask = partial(eigen.answer, model, checkpoint, decoding=decoding)
    judge = partial(signs.confidence, model, checkpoint)
    links = grow_graph(passage, event, hops, ask, judge, eigen.relations_of(checkpoint))
    return GrownGraph(passage, event, links)


@dataclass
class Branch:
    link: Link
    further: list["Branch"] = field(default_factory=list)


def as_tree(event: str, links: list[Link]) -> list[Branch]:
    """A grown graph for display. A text that recurs has its links under its first mention only."""
    branches_of: dict[str, list[Branch]] = defaultdict(list)
    mentioned = {event}
    for link in links:
        further = [] if link.target in mentioned else branches_of[link.target]  # filled by later links
        mentioned.add(link.target)
        branches_of[link.source].append(Branch(link, further))
    return branches_of[event]
