"""Mine an event graph from plain text, as ASER was made (CoCoLM §2.1), but with no parser.

    Tom ran because he was late, but the bus had left. He walked.

A text is a chain of parts, and each is linked to the one before: by a word such as "but", or else by
Co_Occurrence. Within a part, a word such as "because" hangs one event on the main one. That gives:

    Tom ran            Reason         he was late
    Tom ran            Contrast       the bus had left
    the bus had left   Co_Occurrence  he walked

The same words also join things that are not events, as in "apples and pears", "so hot" and "after lunch".
So a connective counts only if an event comes before it, and a subject and its verb come after it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from data_prep import english
from data_prep.prose import is_event, is_single_event, sentences, shape, starts_clause, tidy
from data_prep.reading import lines
from minicoco.graph import CO_OCCURRENCE, RELATIONS
from minicoco.support.files import atomic, refuse_overwrite
from minicoco.support.messages import InputError, say

Link = tuple[str, str, str]  # head, relation, tail
TEXT_FILES = (".txt", ".md", ".txt.gz", ".md.gz")  # what is read of a folder


def _any_of(*tables: dict[str, str]) -> str:
    """A pattern for the tables' phrases, with a group for each relation: `match.lastgroup` names it."""
    phrases = {name: "|".join(table[name] for table in tables if name in table) for name in RELATIONS}
    return "(?:" + "|".join(f"(?P<{name}>{either})" for name, either in phrases.items() if either) + ")"


END = r"(?: ?,)? "  # of a connective
LINK = re.compile(rf"(?:and )?{_any_of(english.ADVERBS, english.CONJUNCTIONS)}{END}", re.I)
MAY_LINK = re.compile(rf" (?:(?<=, )|(?=(?:{'|'.join(english.CONJUNCTIONS.values())})\b))", re.I)
SUBORDINATOR = re.compile(rf"(?<!\S){_any_of(english.SUBORDINATORS)} ", re.I)
LOOK_ALIKE = re.compile(rf"\b(?:{'|'.join(english.LOOK_ALIKES)})(?!\w)", re.I)


def mined(text: Iterable[str]) -> Iterator[Link]:
    """The edges of a text, which is given as its lines."""
    previous = None  # the main event of the part before
    for sentence in sentences(text):
        for relation, part in parts(sentence):
            links: list[Link] = []
            event = main_event(part, links)
            if previous and event:
                yield previous, relation, event
            yield from links
            previous = event  # None after a blank line or a fragment, so that no edge crosses those


def parts(sentence: str) -> Iterator[tuple[str, str]]:
    """Cut "So A, but B" into (Result, A) and (Contrast, B): each part with its relation to the one before."""
    if not sentence or "?" in sentence:  # a question states no event
        yield CO_OCCURRENCE, ""
        return
    sentence = tidy(sentence)
    relation, start = CO_OCCURRENCE, 0
    for place in [0, *(space.end() for space in MAY_LINK.finditer(sentence))]:
        link = LINK.match(sentence, place)
        if place < start or not link or not opens_event(link):
            continue
        if place > 0:
            if main_event(sentence[start:place], []) is None:
                continue  # as in "Tom and his dog left"
            yield relation, sentence[start:place]
        relation, start = str(link.lastgroup), link.end()
    yield relation, sentence[start:]


def main_event(part: str, links: list[Link]) -> str | None:
    """The A of "A because B" or "Because B, A", or None for no event. It adds their edge to `links`."""
    part = part.strip(", ")
    for word in SUBORDINATOR.finditer(part):
        if not opens_event(word):
            continue
        main, dependent = part[: word.start()], part[word.end() :]
        if not main:
            dependent, main = cut_in_two(dependent)
        elif not is_event(main):
            continue
        head, tail = main_event(main, links), main_event(dependent, links)  # each may have its own "because"
        if not head or not tail:
            return None  # the cut may be in the wrong place, so neither side can be trusted
        links.append((head, str(word.lastgroup), tail))
        return head
    event = tidy(part)
    return event if is_single_event(event) else None


def opens_event(connective: re.Match[str]) -> bool:
    """Whether a clause follows, and the word is not part of a phrase such as "asked if"."""
    text = connective.string
    rest = text[connective.end() :]
    nested = SUBORDINATOR.match(rest)  # "but when B, A"
    if not (starts_clause(rest) or (nested and starts_clause(rest[nested.end() :]))):
        return False
    if connective[0] in ("and ", "or ") and shape(rest)[0] in "nSG":
        return False  # a bare noun more often ends a list: "she said the shops and bars were shut"
    return not any(
        phrase.start() <= connective.start() < phrase.end() for phrase in LOOK_ALIKE.finditer(text)
    )


def cut_in_two(text: str) -> tuple[str, str]:
    """The B and A of "B, A" or "B then A". People often leave the comma out, so a new subject will do too."""
    for boundary in (", (?:then )?| then ", " "):
        for cut in re.finditer(boundary, text):
            first, second = text[: cut.start()], text[cut.end() :]
            if boundary == " " and (shape(second)[:1] not in "IO" or first.split()[-1] in english.REPORTING):
                continue
            if starts_clause(second) and is_event(first):
                return first, second
    return text, ""


def text_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, with the text files of a folder, at any depth, in the order of their names."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = [file for file in sorted(path.rglob("*")) if file.is_file()]
        visible = [
            file for file in inside if not any(x.startswith(".") for x in file.relative_to(path).parts)
        ]
        texts = [file for file in visible if file.name.lower().endswith(TEXT_FILES)]
        if not texts:
            raise InputError(f"{path} holds no file whose name ends in {', '.join(TEXT_FILES)}")
        if others := len(visible) - len(texts):
            say(f"{path}: skipped {others:,} of {len(visible):,} files, as not {', '.join(TEXT_FILES)}")
        files += texts
    return list({file.resolve(strict=True): file for file in files}.values())


def text_lines(path: Path) -> Iterator[str]:
    """Joined files have a byte-order mark inside, and some exports pad with NUL. Both would hide a stop."""
    return (line.replace("\ufeff", "").replace("\0", "") for line in lines(path))


def mine(texts: Sequence[Path], out: Path) -> None:
    """Write each edge as it is found, with weight 1. Whatever reads the list adds the repeats up."""
    files = text_files(texts)
    refuse_overwrite(out, *files)
    counts = Counter[str]()
    examples: dict[str, str] = {}

    found = (link for file in files for link in mined(text_lines(file)))
    bar = tqdm(found, unit=" edges", unit_scale=True, delay=2, leave=False, disable=None)
    with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as table:
        writer = csv.writer(table, delimiter="\t", lineterminator="\n")
        writer.writerow(["head", "relation", "tail", "weight"])
        for head, relation, tail in bar:
            if head != tail:
                writer.writerow([head, relation, tail, 1])
                counts[relation] += 1
                examples.setdefault(relation, f"{head} | {tail}")
        if not counts:
            raise InputError("found no edges: the text must be English sentences that end in full stops")

    say(f"{out}: {counts.total():,} edges. By relation, with the head and tail of the first:")
    for relation, count in counts.most_common():
        say(f"{count:>9,}  {relation:13}  {examples[relation]}")
