"""ATOMIC (Sap et al. 2019) and ATOMIC 2020 (Hwang et al. 2021): their relations, and their tails as events.

Crowd workers wrote a tail to finish a prompt such as "PersonX wanted ...", so most tails are fragments.
Some repeat the prompt's verb, and some are whole sentences. A few rules on the first word sort them.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from data_prep.reading import Row, text
from data_prep.tables import field_names, read_table
from minicoco.graph import Edge

# Our relation, and the subject and verb that make the tail an event. An effect brings its own verb.
FRAGMENTS = {
    "xEffect": ("Result", "PersonX", ""),
    "oEffect": ("Result", "others", ""),
    "xReact": ("Result", "PersonX", "feels"),
    "oReact": ("Result", "others", "feel"),
    "xWant": ("Result", "PersonX", "wants to"),
    "oWant": ("Result", "others", "want to"),
    "xIntent": ("Reason", "PersonX", "wants to"),
    "xAttr": ("Reason", "PersonX", "is"),
    "xNeed": ("Succession", "PersonX", "manages to"),
}
RELATIONS = {name: relation for name, (relation, _, _) in FRAGMENTS.items()}
RELATIONS |= {"isAfter": "Succession", "isBefore": "Precedence"}  # ATOMIC 2020's, with whole events as tails
# The rest of ATOMIC 2020's relations, apart from those that it shares with ConceptNet.
NO_CONNECTIVE = ["HinderedBy", "isFilledBy", "MadeUpOf", "ObjectUse", "xReason"]

COLUMNS = dict.fromkeys(["event", *FRAGMENTS, "prefix", "split"], ())
REQUIRED = 1 + len(FRAGMENTS)

PERSON = re.compile(r"person ?([xyz])\b|([xyz])(?=[ '])", re.IGNORECASE)
SUBJECT = re.compile(
    r"(Person[XYZ]|person|s?he|they|i|we|you|it|there|others|people|someone|everyone)( |'|$)"
)
NOUN_PHRASE = re.compile(r"(an?|the|his|her|their|its|my|some|something|them|him)( |$)")

# No rule tells the verb in "get tired" from the noun in "heart races", so the commonest verbs are listed.
REGULAR_VERBS = """
    get make take give become feel learn lose gain receive find buy see hear look think know say tell ask
    talk listen laugh smile yell eat drink sleep run walk drive fall leave stay start sit put pay play work
    win meet keep enjoy avoid spend want need
""".split()
SINGULAR = {verb: verb + "s" for verb in REGULAR_VERBS}
SINGULAR |= {"have": "has", "do": "does", "go": "goes", "cry": "cries", "try": "tries", "be": "is"}
INFINITIVE = {singular: verb for verb, singular in SINGULAR.items()}
SINGULAR |= {"are": "is", "were": "was", "don't": "doesn't"}
VERBS = {*SINGULAR, *SINGULAR.values()}


def _tidy(tail: str) -> str:
    """Workers differ in their capitals and stops, and write PersonX as "person x" or "X" too."""
    tail = tail.lower() if tail.isupper() else tail
    first, space, rest = tail.rstrip(". ").partition(" ")
    tail = (first.lower() + space + rest).removeprefix("because ")
    person = PERSON.match(tail)
    if person:
        return "Person" + (person[1] or person[2]).upper() + tail[person.end() :]
    return tail


def _clause(subject: str, predicate: str) -> str:
    """A subject and a predicate that starts with its verb, made to agree."""
    verb, space, rest = predicate.removeprefix("to ").partition(" ")
    if subject == "PersonX":
        verb = SINGULAR.get(verb, verb)
    elif verb == "be":
        verb = "are"
    elif re.search(r"[^su]s(n't)?$", verb):  # "smiles" and "isn't", but not "kiss" or "focus"
        subject = "PersonY"  # whoever wrote "smiles" had one other person in mind
    return f"{subject} {verb}{space}{rest}"


def _effect(subject: str, tail: str) -> str:
    has_subject = SUBJECT.match(tail) or NOUN_PHRASE.match(tail)  # "they laugh", "his heart races"
    return tail if has_subject else _clause(subject, tail)


def _state(subject: str, verb: str, tail: str) -> str:
    """The event for a `verb` that takes an adjective, as "feels" and "is" do."""
    if SUBJECT.match(tail):
        return tail
    first, _, rest = tail.removeprefix("to ").partition(" ")
    if rest and (first in VERBS or first == "felt"):  # "feels guilty" has a verb already
        return _clause(subject, tail)
    return f"{subject} {verb} {tail}"


def _wish(subject: str, verb: str, tail: str) -> str:
    """The event for a `verb` that takes an infinitive, as "wants to" and "manages to" do."""
    is_need = verb == "manages to"
    repeated = re.match(r"need(s|ed)? " if is_need else r"(want|need)(s|ed)? ", tail)
    if repeated:
        tail = _tidy(tail[repeated.end() :])
    tail = re.sub(r"^not to ", "to not ", tail)

    # A wish for a thing, or for what another does, takes no "to": PersonX wants a laugh, or PersonY to go.
    own_subject = SUBJECT.match(tail)
    is_for_another = own_subject and tail.startswith("to ", own_subject.end())
    is_for_a_thing = NOUN_PHRASE.match(tail) or (repeated and not tail.startswith("to "))
    if is_for_another or is_for_a_thing or tail.startswith("for "):
        transitive = "gets" if is_need else verb.removesuffix(" to")
        return f"{subject} {transitive} {_tidy(tail.removeprefix('for '))}"
    if own_subject:
        return tail
    first, space, rest = tail.removeprefix("to ").partition(" ")
    return f"{subject} {verb} {INFINITIVE.get(first, first)}{space}{rest}"


def event(name: str, tail: str) -> str:
    """A tail of the relation `name` as an event: the xIntent "to win" is "PersonX wants to win"."""
    if name not in FRAGMENTS:
        return tail
    _, subject, verb = FRAGMENTS[name]
    if not verb:
        return _effect(subject, _tidy(tail))
    if verb.endswith(" to"):
        return _wish(subject, verb, _tidy(tail))
    return _state(subject, verb, _tidy(tail))


def edge(head: str, name: str, tail: str, value: float = 1.0) -> Edge | str:
    """The edge for a triple, or why it is dropped."""
    if tail.lower().strip(". ") in ("", "none"):
        return "for the tail none"
    return head, RELATIONS[name], event(name, tail), value


def is_table(path: Path) -> bool:
    """Two columns are enough to tell, so that a file which lacks another gets a message about ATOMIC."""
    return bool(field_names(path, COLUMNS, required=2))


def _row_edges(row: Row) -> list[Edge | str]:
    """A row of ATOMIC's CSV has an event, and a JSON list of tails for each relation."""
    head = text(row["event"], "event")
    found = []
    for name in FRAGMENTS:
        cell = row[name] or "[]"
        if not (cell.startswith("[") and cell.endswith("]")):
            raise ValueError(f'{name} must be a list such as ["to win"], not {cell[:40]!r}')
        for tail in json.loads(cell):
            found.append(edge(head, name, text(tail, f"a tail of {name}", empty=True)))
    return found


def edges(path: Path) -> Iterator[Edge | str]:
    """Each edge of ATOMIC's CSV, or why it is dropped."""
    return chain.from_iterable(read_table(path, COLUMNS, REQUIRED, _row_edges, header=True))
