"""Plain text as sentences, and a test for whether some words state an event. There is no parser."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from data_prep import english

MAX_SENTENCE = 600  # characters; text that runs on for longer is skipped, and so cannot fill the memory
MAX_EVENT = 160  # characters, or about 30 words
CLASS_OF = {word: letter for letter, words in english.CLASSES.items() for word in words.split()}
TOKEN = re.compile(r"\d ?[ap]m\b|'?\w+(?:-\w+)*|,")
QUOTE = re.compile('["“”]')
PUNCTUATION = " .!;:,…*_#>/–—-"

# A stop ends a sentence, with any closing quote after it, unless it ends an abbreviation or an initial.
NO_ABBREVIATION = "".join(rf"(?<!\b(?i:{re.escape(word)})\.)" for word in english.ABBREVIATIONS)
STOP = re.compile(rf"""[.!?;:…]{NO_ABBREVIATION}(?<!\b[A-HJ-Z]\.)["'”’)\]]*(?: |$|(?=[A-Z][a-z ]))""")

# The shape of a clause, in the letters of `word_class`. "After lunch, the dog barked" is "Pn,DnV".
OPENER = "(?:A,?|P[^VIX,]{1,5},?|[DQ]n(?:,|(?=[IN])))"  # "luckily", "after lunch", "one day"
NOUNS = "(?:[DQ]{1,2}A?[nNSGVB]|[nNSGB])[nNSGB']{0,3}"  # "the old dog", "Tom's keys"
SUBJECT = f"(?:[OQ]|O?{NOUNS})(?:P(?:[OX]|{NOUNS}))?"  # "it", "one of the dogs"
CLAUSE = re.compile(
    f"{OPENER}{{0,2}}(?:"
    "IA*[^,XPID]"  # whatever follows "she" is her verb
    f"|{SUBJECT}Q?A*V"
    f"|(?:O|(?:{NOUNS}|[DQ])?S)A*B"  # "you know", "the dogs eat"
    "|O'"  # "it's"
    ")"
)
FRAGMENT = re.compile("(?:X|V(?!A*V))[^,]*")  # "which he liked", "was glad he came"; not "Will left"
CLAUSE_BREAK = re.compile(",|--|—| - | and | but ")  # where a new clause may start


def sentences(lines: Iterable[str]) -> Iterator[str]:
    """The sentences of a text, which may span lines. An empty one marks a break: a blank line or the end."""
    unfinished = ""
    for line in chain(lines, [""]):
        words = line.split()
        *finished, rest = STOP.sub("\\g<0>\n", " ".join(words)).split("\n")
        if not words:
            finished = ["", ""]  # one ends a sentence that has no stop, and one marks the break
        for ending in finished:
            sentence = f"{unfinished} {ending}"
            yield sentence.strip() if len(sentence) <= MAX_SENTENCE else ""
            unfinished = ""
        unfinished = f"{unfinished} {rest}"[:MAX_SENTENCE] if rest else ""


@lru_cache(100_000)
def word_class(word: str) -> str:
    """A letter of english.CLASSES, or else N for a name, G for -ing, S for a plural and n for the rest."""
    lower = word.lower()
    if lower in CLASS_OF:
        return CLASS_OF[lower]
    if word[0].isupper():
        return "S" if lower.endswith("s") else "N"
    stems = (lower.removesuffix("s"), lower.removesuffix("es"), lower.removesuffix("ies") + "y")
    if lower.endswith("ed") or any(CLASS_OF.get(stem) == "B" for stem in stems if lower.endswith("s")):
        return "V"
    if lower.endswith("ly"):
        return "A"
    if lower.endswith("ing"):
        return "G"
    return "S" if lower.endswith("s") or lower in ("people", "children", "men", "women") else "n"


def shape(text: str) -> str:
    return "".join(map(word_class, TOKEN.findall(text.replace("’", "'"))))


def starts_clause(text: str) -> bool:
    """Whether a subject and its verb come first. "Pears", "hot" and "of rain" have none."""
    return CLAUSE.match(shape(text)) is not None


def is_event(text: str) -> bool:
    """Whether there is a subject and its verb anywhere, and neither end of the text is cut off."""
    classes = shape(text)
    if not CLAUSE.search(classes) or FRAGMENT.fullmatch(classes):
        return False
    last_word = text.rstrip(", ").rpartition(" ")[2].lower()
    is_closed = text.count("(") == text.count(")") and len(QUOTE.findall(text)) % 2 == 0
    return is_closed and last_word not in english.UNFINISHED


def is_single_event(text: str) -> bool:
    """Whether exactly one clause starts at the front or after a break, and the text is short enough.

    The fragment "the oldest cow we ever fed" has none, and the run-on "it was late, we left" has two.
    """
    clauses = sum(starts_clause(piece) for piece in CLAUSE_BREAK.split(text))
    return clauses == 1 and len(text) <= MAX_EVENT and is_event(text)


def tidy(text: str) -> str:
    """Without the punctuation around it or a sentence's capital, so that "He left." and "he left" are one."""
    text = text.strip(PUNCTUATION)
    if QUOTE.search(text):
        # Only the marks of a quotation inside the event stay: not of one around it, or in another sentence.
        text = re.sub(r'[.!, ]+(?=["”]$)', "", text).lstrip('"“” ')
        if len(QUOTE.findall(text)) % 2:
            text = text.rstrip('"”')
    first_word = text.partition(" ")[0].partition("'")[0].partition("’")[0].rstrip(",")
    return text[0].lower() + text[1:] if first_word in english.NEVER_A_NAME else text
