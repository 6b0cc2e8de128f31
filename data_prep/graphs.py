"""Edge lists: head, relation, tail and an optional weight."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from data_prep.reading import Row, loose, one_of, read_table, text, weight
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
ATOMIC = {  # the relation, and the words that make the tail an event
    "xEffect": ("Result", "PersonX"),
    "oEffect": ("Result", "others"),
    "xReact": ("Result", "PersonX feels"),
    "oReact": ("Result", "others feel"),
    "xWant": ("Result", "PersonX wants to"),
    "oWant": ("Result", "others want to"),
    "xIntent": ("Reason", "PersonX wants to"),
    "xAttr": ("Reason", "PersonX is"),
    "xNeed": ("Succession", "PersonX manages to"),
}
ATOMIC_NAMES = {loose(name): name for name in ATOMIC}
NO_CONNECTIVE = ["Instantiation", "Restatement", "ChosenAlternative", "Exception"]  # in ASER, not in Table 9
NAMES = (
    {name: name for name in (*CONNECTIVES, CO_OCCURRENCE, *NO_CONNECTIVE)}
    | {word: name for name, word in CONNECTIVES.items()}
    | CONCEPTNET
    | {name: ours for name, (ours, _) in ATOMIC.items()}
)


@cache
def relation(name: str) -> str:
    return NAMES[one_of(name.removeprefix("/r/"), NAMES, "relation")]


def _atomic_event(name: str, tail: str) -> str:
    """ATOMIC's tails are fragments: the xIntent "to win" is the event "PersonX wants to win"."""
    subject, verb = ATOMIC[name][1].partition(" ")[::2]
    if re.match(r"(person ?[xyz]|s?he|they)\b", tail, re.IGNORECASE):
        return tail
    if verb.endswith(" to"):
        tail = re.sub(r"^to ", "", tail, flags=re.IGNORECASE)
    return " ".join(filter(None, [subject, verb, tail]))


def _edge(row: Row) -> tuple[str, str, str | None, float]:
    name, tail = row["relation"], text(row["tail"], "tail", empty=True)
    ours, head, value = relation(name), text(row["head"], "head"), weight(row.get("weight") or "1")
    if atomic := ATOMIC_NAMES.get(loose(name)):
        absent = tail.lower().rstrip(".") in ("", "none")
        return head, ours, None if absent else _atomic_event(atomic, tail), value
    return head, ours, text(tail, "tail"), value


def read_graph(paths: Sequence[Path]) -> Graph:
    """Merge edge lists. Events with the same text are one node, and repeated edges add up."""
    graph = Graph()
    for path in paths:
        outcomes = Counter[str]()
        for head, name, tail, value in read_table(path, COLUMNS, 3, _edge):
            if name in NO_CONNECTIVE:
                outcomes["dropped for a relation with no connective"] += 1
            elif tail is None:
                outcomes["dropped for the tail none"] += 1
            elif head == tail:
                outcomes["dropped as loops"] += 1
            elif not value:
                outcomes["dropped for a weight of 0"] += 1
            else:
                outcomes["kept"] += 1
                graph.add(head, name, tail, value)
        summary = ", ".join(f"{n:,} {why}" for why, n in outcomes.most_common())
        say(f"{path}: of {outcomes.total():,} edges, {summary}")
    return graph
