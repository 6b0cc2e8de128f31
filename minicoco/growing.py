"""Grow an influence graph around one event, by asking an EIGEN model again and again (Figure 1)."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import RELATIONS, Influence, is_forward
from minicoco.model import Transformer
from minicoco.settings import Decoding
from minicoco.support.messages import InputError

MAX_LINKS = 1000  # each hop multiplies them by the number of relations


@dataclass(frozen=True)
class Link:
    source: str
    relation: str
    target: str
    hop: int  # the number of edges from the graph's central event to the target


@dataclass(frozen=True)
class GrownGraph:
    passage: str
    event: str  # at the centre
    links: list[Link]  # the nearer ones first


def grow_graph(
    passage: str,
    event: str,
    hops: int,
    ask: Callable[[list[Influence]], Iterable[str]],
    relations: Collection[str] = RELATIONS,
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
    queries = [Influence(passage, event, relation, hop=1) for relation in forwards + backwards]
    for hop in range(1, hops + 1):
        next_queries = []
        for query, answer in zip(queries, ask(queries), strict=True):
            text = " ".join(answer.split()).rstrip(". ")
            if not text or text.casefold() == query.source.casefold():
                continue
            if text.casefold() not in spelling:
                spelling[text.casefold()] = text
                onwards = forwards if is_forward(query.relation) else backwards
                next_queries += [Influence(passage, text, relation, hop=1) for relation in onwards]
            links.append(Link(query.source, query.relation, spelling[text.casefold()], hop))
        queries = next_queries
    return links


def grow_with_model(
    model: Transformer, checkpoint: Checkpoint, passage: str, event: str, hops: int, decoding: Decoding
) -> GrownGraph:
    passage = " ".join(passage.split())
    event = " ".join(event.split())

    def ask(queries: list[Influence]) -> Iterable[str]:
        return eigen.answer(model, checkpoint, queries, decoding)

    return GrownGraph(passage, event, grow_graph(passage, event, hops, ask, eigen.relations_of(checkpoint)))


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
