"""EIGEN's samples (§3.1), and how an influence graph gives them (§3.2).

A passage describes a process, such as how a plant grows. Its *influence graph* says which changes
make which others likelier ("helps") or less likely ("hurts"):

    dust covers the leaves  —hurts→  the leaves absorb more light  —helps→  more sugar is made
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from minicoco.scoring.metrics import polarity, words

MAX_HOPS = 3  # edges in the longest path that gives a sample
# Each relation's name, and its wording in a question. A user's own relation is worded as it is named.
RELATIONS = {"helps": "helps", "hurts": "hurts", "helped-by": "is helped by", "hurt-by": "is hurt by"}
# The same link, read from its other end.
REVERSE = {"helps": "helped-by", "hurts": "hurt-by", "helped-by": "helps", "hurt-by": "hurts"}
# The relation with the other sign.
OPPOSITE = {"helps": "hurts", "hurts": "helps", "helped-by": "hurt-by", "hurt-by": "helped-by"}


def is_forward(relation: str) -> bool:
    """Whether it leads from a cause to an effect. A user's own relations count as forward."""
    return relation not in ("helped-by", "hurt-by")


@dataclass(frozen=True, slots=True)
class Influence:
    """One sample: in `passage`, the event `source` helps (or hurts, ...) the event `target`."""

    passage: str
    source: str
    relation: str
    hop: int | None  # the number of edges on the path from source to target, if it is known
    target: str = ""  # empty in a query, where the model is to write it

    def reversed(self) -> "Influence":
        """If a helps b, then b is helped by a. Training on both lets a model answer in both directions."""
        return Influence(self.passage, self.target, REVERSE[self.relation], self.hop, self.source)

    def opposite(self) -> "Influence":
        """The same events with the other sign, which is false if this sample is true."""
        return replace(self, relation=OPPOSITE[self.relation])


class Path(NamedTuple):
    """One or more edges in a row, from the node `first` to the node `last`."""

    first: str
    last: str
    sign: int  # 1 for helps and -1 for hurts


def from_graph(
    passage: str, texts: dict[str, list[str]], edges: list[tuple[str, str, int]]
) -> Iterator[Influence]:
    """A sample for each path of a graph. An edge is (from, to, sign), and `texts` gives each node's
    events: a node may stand for several that have the same effects, or for none.

    The graph has no cycle, and two routes between the same nodes never differ in sign."""
    steps = [Path(first, last, sign) for first, last, sign in edges if texts[first] and texts[last]]
    paths = steps
    for hop in range(1, MAX_HOPS + 1):
        for path in paths:
            relation = "helps" if path.sign > 0 else "hurts"
            for source in texts[path.first]:
                for target in texts[path.last]:
                    yield Influence(passage, source, relation, hop, target)

        # Make each path one edge longer. Signs multiply: what hurts something that hurts x, helps x.
        longer = []
        for path in paths:
            for step in steps:
                if step.first == path.last:
                    longer.append(Path(path.first, step.last, path.sign * step.sign))
        paths = list(
            dict.fromkeys(longer)
        )  # drops repeats: two routes with the same ends and sign say the same


def sign_of(relation: str) -> int:
    """1 or -1 for the paper's relations, and 0 for a user's own."""
    return {"helps": 1, "helped-by": 1, "hurts": -1, "hurt-by": -1}.get(relation, 0)


def has_signs(samples: Iterable[Influence]) -> bool:
    return any(sample.relation in OPPOSITE for sample in samples)


def agreement(sample: Influence) -> int:
    """Not in the paper. Whether the events' direction words, such as "more" and "less", give the sign.

         1   spelt out           less rain    hurts   more growth
        -1   against the words   more pests   hurts   more growth
         0   implied             a drought    hurts   more growth

    The first kind needs only a rule: multiply the signs. The other two need knowledge of the process."""
    return polarity(words(sample.source)) * sign_of(sample.relation) * polarity(words(sample.target))
