"""Write and read the influence files that EIGEN trains on, generates for and is scored on."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from data_prep.reading import Row, T, loose, text, whole
from data_prep.tables import read_records
from minicoco.influences import RELATIONS, Influence
from minicoco.support.files import write_jsonl
from minicoco.support.messages import InputError, say

COLUMNS = {
    "source": ("head",),
    "relation": ("rel",),
    "target": ("tail",),
    "passage": ("paragraph", "context"),
    "hop": ("hops",),
}
NAMES = {loose(spelling): name for name, wording in RELATIONS.items() for spelling in (name, wording)}


def with_reverses(samples: list[Influence]) -> list[Influence]:
    if own := {sample.relation for sample in samples} - RELATIONS.keys():
        raise InputError(f"--reverse knows no reverse of {min(own)!r}; add such rows to the table instead")
    present = set(samples)
    return samples + [other for other in map(Influence.reversed, samples) if other not in present]


def write_influences(samples: list[Influence], out: Path) -> None:
    if not samples:
        raise InputError("the input gives no samples")
    write_jsonl(out, map(asdict, samples))
    say(f"{out}: {len(samples):,} samples: {_relations(samples)}")


def hold_out(samples: list[Influence], words: list[str] | None) -> list[list[Influence]]:
    """[train, dev]. Dev gets the passages in which a word starts with one of `words`, or every tenth.
    A sample with no passage goes by its source."""
    texts = list(dict.fromkeys(x.passage or x.source for x in samples))
    topics = re.compile("|".join(rf"\b{re.escape(word)}" for word in words or ()), re.IGNORECASE)
    dev = set(filter(topics.search, texts) if words else texts[::10])
    if not 0 < len(dev) < len(texts):
        raise InputError(f"{len(dev)} of {len(texts)} passages would be held out, which leaves a file empty")
    return [[x for x in samples if ((x.passage or x.source) in dev) == side] for side in (False, True)]


def _relations(samples: list[Influence]) -> str:
    return ", ".join(f"{n:,} {name}" for name, n in Counter(s.relation for s in samples).most_common())


def kind(row: Row) -> tuple[str, int | None]:
    """A row's relation and hop. A name that spells none of the paper's four is the user's own."""
    name, hop = text(row["relation"], "relation"), row.get("hop")
    no_hop = hop is None or loose(str(hop)) in ("", "null", "na")
    return NAMES.get(loose(name), name.lower()), None if no_hop else whole(hop, "hop", 1)


def query(row: Row, target: str = "") -> Influence:
    passage = text(row.get("passage") or "", "passage", empty=True)
    return Influence(passage, text(row["source"], "source"), *kind(row), target)


def read_rows(path: Path, parse: Callable[[Row], T]) -> Iterator[T]:
    return read_records(path, COLUMNS, 2, parse, header=True)


def read_influences(path: Path) -> list[Influence]:
    samples = list(read_rows(path, lambda row: query(row, text(row["target"], "target"))))
    if any(sample.relation not in RELATIONS for sample in samples):  # so that a misspelling shows
        say(f"{path} has relations of its own: {_relations(samples)}")
    return samples
