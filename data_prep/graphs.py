"""Edge lists: head, relation, tail and an optional weight."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from data_prep.reading import Row, loose, read_table, text, weight
from minicoco.cli import say
from minicoco.graph import CO_OCCURRENCE, CONNECTIVES, Graph

COLUMNS = {
    "head": ("source", "from"),
    "relation": ("rel",),
    "tail": ("target", "to"),
    "weight": ("weights", "count", "score"),
}
# Each reads "head connective tail": you eat (head) after (Succession) you cook (its prerequisite).
CONCEPTNET = {
    "Causes": "Result",
    "CausesDesire": "Result",
    "MotivatedByGoal": "Reason",
    "HasPrerequisite": "Succession",
    "HasLastSubevent": "Precedence",
    "HasSubevent": "Synchronous",
    "HasFirstSubevent": "Synchronous",
}
NO_CONNECTIVE = ["Instantiation", "Restatement", "ChosenAlternative", "Exception"]  # in ASER, not in Table 9
NAMES = (
    {name: name for name in (*CONNECTIVES, CO_OCCURRENCE, *NO_CONNECTIVE)}
    | {word: name for name, word in CONNECTIVES.items()}
    | CONCEPTNET
)


@cache
def relation(name: str) -> str:
    for known, ours in NAMES.items():
        if loose(known) == loose(name.removeprefix("/r/")):
            return ours
    raise ValueError(f"unknown relation {name!r}; the accepted names are {', '.join(NAMES)}")


def _edge(row: Row) -> tuple[str, str, str, float]:
    name = relation(row["relation"])
    return text(row["head"], "head"), name, text(row["tail"], "tail"), weight(row.get("weight") or "1")


def read_graph(paths: Sequence[Path]) -> Graph:
    """Merge edge lists. Events with the same text are one node, and repeated edges add up."""
    graph = Graph()
    for path in paths:
        outcomes = Counter[str]()
        for head, name, tail, value in read_table(path, COLUMNS, 3, _edge):
            if name in NO_CONNECTIVE:
                outcomes["dropped for a relation with no connective"] += 1
            elif head == tail:
                outcomes["dropped as loops"] += 1
            elif not value:
                outcomes["dropped for a weight of 0"] += 1
            else:
                outcomes["kept"] += 1
                graph.add(head, name, tail, value)
        say(
            f"{path}: of {outcomes.total():,} edges, "
            + ", ".join(f"{n:,} {why}" for why, n in outcomes.most_common())
        )
    return graph
