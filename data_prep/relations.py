"""How other graphs' relations map onto the ten that have a connective."""

import re
from functools import cache

from data_prep.reading import one_of
from minicoco.graph import CONNECTIVES, RELATIONS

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
NO_CONNECTIVE = ["Instantiation", "Restatement", "ChosenAlternative", "Exception"]  # in ASER, not in Table 9
NAMES = (
    {name: name for name in RELATIONS + NO_CONNECTIVE}
    | {word: name for name, word in CONNECTIVES.items()}
    | CONCEPTNET
    | {name: ours for name, (ours, _) in ATOMIC.items()}
)


@cache
def spelling(name: str) -> str:
    """The key of NAMES that `name` stands for."""
    return one_of(name.strip().removeprefix("/r/"), NAMES, "relation")


def atomic_event(name: str, tail: str) -> str:
    """ATOMIC's tails are fragments: the xIntent "to win" is the event "PersonX wants to win"."""
    subject, verb = ATOMIC[name][1].partition(" ")[::2]
    if re.match(r"(person ?[xyz]|s?he|they)\b", tail, re.IGNORECASE):
        return tail
    if verb.endswith(" to"):
        tail = re.sub(r"^to ", "", tail, flags=re.IGNORECASE)
    return " ".join(filter(None, [subject, verb, tail]))
