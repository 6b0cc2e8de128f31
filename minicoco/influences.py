"""EIGEN's samples (§3.1), and how an influence graph gives them (§3.2)."""

from collections.abc import Iterator
from dataclasses import dataclass

MAX_HOPS = 3
# Each relation as the question words it. A user's own is worded as it is named.
RELATIONS = {"helps": "helps", "hurts": "hurts", "helped-by": "is helped by", "hurt-by": "is hurt by"}
REVERSE = {"helps": "helped-by", "hurts": "hurt-by"}


def is_forward(relation: str) -> bool:
    return relation not in REVERSE.values()


@dataclass(frozen=True, slots=True)
class Influence:
    """In `passage`, `source` helps (or hurts, ...) `target` over `hop` edges."""

    passage: str
    source: str
    relation: str
    hop: int | None
    target: str = ""

    def reversed(self) -> "Influence":
        opposite = REVERSE | {backward: forward for forward, backward in REVERSE.items()}
        return Influence(self.passage, self.target, opposite[self.relation], self.hop, self.source)


def from_graph(
    passage: str, texts: dict[str, list[str]], edges: list[tuple[str, str, int]]
) -> Iterator[Influence]:
    """A sample for each directed path and each pair of texts at its ends. An edge is (from, to, ±1).

    Signs multiply along a path, so an even number of "hurts" edges helps.
    """
    paths = edges = [edge for edge in edges if texts[edge[0]] and texts[edge[1]]]
    for hop in range(1, MAX_HOPS + 1):
        for first, last, sign in paths:
            for source in texts[first]:
                for target in texts[last]:
                    yield Influence(passage, source, "helps" if sign > 0 else "hurts", hop, target)
        longer = [(first, to, sign * s) for first, last, sign in paths for at, to, s in edges if at == last]
        paths = list(dict.fromkeys(longer))  # two routes with the same ends and sign say the same


Branch = tuple[Influence, list["Branch"]]


def as_tree(event: str, edges: list[Influence], hop: int = 1) -> list[Branch]:
    """A grown graph for display. A text that recurs has its edges under its first mention only."""
    first = {edge.target: edge for edge in reversed(edges)}
    return [
        (edge, as_tree(edge.target, edges, hop + 1) if first[edge.target] is edge else [])
        for edge in edges
        if (edge.source, edge.hop) == (event, hop)
    ]
