"""ConceptNet (Speer et al. 2017): its relations between events, and version 5's file of assertions."""

from collections.abc import Iterator
from pathlib import Path

from data_prep.reading import json_object, numbered, parse_rows, text, weight
from minicoco.graph import Edge

# Each reads "head connective tail": you eat (head) after (Succession) you cook (its prerequisite).
RELATIONS = {
    "Causes": "Result",
    "CausesDesire": "Result",
    "MotivatedByGoal": "Reason",
    "HasPrerequisite": "Succession",
    "HasLastSubevent": "Precedence",
    "HasSubevent": "Synchronous",
    "HasFirstSubevent": "Synchronous",
}
# The other relations of versions 4 and 5 are listed, so that a misspelt name can be told from them.
NO_CONNECTIVE = """
    Antonym AtLocation CapableOf ConceptuallyRelatedTo CreatedBy DefinedAs DerivedFrom DesireOf Desires
    DistinctFrom Entails EtymologicallyDerivedFrom EtymologicallyRelatedTo ExternalURL FormOf HasA HasContext
    HasPainCharacter HasPainIntensity HasProperty InheritsFrom InstanceOf IsA LocatedNear LocationOfAction
    MadeOf MannerOf NotCapableOf NotDesires NotHasA NotHasProperty NotIsA NotMadeOf NotUsedFor ObstructedBy
    PartOf ReceivesAction RelatedTo SimilarSize SimilarTo SymbolOf Synonym UsedFor
    dbpedia/capital dbpedia/field dbpedia/genre dbpedia/genus dbpedia/influencedBy dbpedia/knownFor
    dbpedia/language dbpedia/leader dbpedia/occupation dbpedia/product
""".split()


def edge(head: str, relation: str, tail: str, value: float) -> Edge | str:
    """The edge between two terms, or why it is dropped. The term /c/en/get_wet/v is the event "get wet"."""
    if not (head.startswith("/c/en/") and tail.startswith("/c/en/")):
        return "as not English"
    return _words(head, "head"), relation, _words(tail, "tail"), value


def _words(term: str, name: str) -> str:
    return text(term.split("/")[3].replace("_", " "), name)


def is_assertions(path: Path) -> bool:
    _, first = next(numbered(path), (0, ""))
    return first.startswith("/a/[")


def _assertion(line: str) -> Edge | str:
    """A line holds a name, /r/Causes, /c/en/rain, /c/en/get_wet/v, and JSON with the weight."""
    cells = line.split("\t")
    if len(cells) != 5:
        raise ValueError(f"expected ConceptNet's 5 cells, parted by tabs, and found {len(cells)}")
    _, name, head, tail, details = cells
    relation = RELATIONS.get(name.removeprefix("/r/"))
    if relation is None:
        return "for a relation that is not between events"
    return edge(head, relation, tail, weight(json_object(details)["weight"]))


def edges(path: Path) -> Iterator[Edge | str]:
    """Each edge of a file of assertions, or why it is dropped."""
    return parse_rows(path, numbered(path), _assertion)
