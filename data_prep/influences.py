"""Make and read the influence files that EIGEN trains on, generates for and is scored on."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from data_prep.datasets import wiqa
from data_prep.reading import Row, loose, text, whole
from data_prep.tables import read_records
from minicoco.influences import RELATIONS, Influence
from minicoco.support.files import atomic_together, dump_jsonl, refuse_overwrite
from minicoco.support.messages import InputError, say

COLUMNS = {
    "source": ("head", "from"),
    "relation": ("rel", "polarity", "sign"),
    "target": ("tail", "to"),
    "passage": ("paragraph", "context"),
    "hop": ("hops",),
}
# A relation may be spelled as it is named or as the question words it.
NAMES = {loose(name): name for name in RELATIONS} | {loose(words): name for name, words in RELATIONS.items()}
# A causal diagram signs its links. Spreadsheets save +1 as 1, and word processors lengthen the minus.
SIGNS = {"helps": re.compile(r"\+|\+?1([.,]0+)?"), "hurts": re.compile(r"[-−–](1([.,]0+)?)?")}


def make_influences(
    out: Path,
    *,
    graphs: Path | None = None,
    split_of: Path | None = None,
    questions: Path | None = None,
    table: Path | None = None,
    dev_out: Path | None = None,
    dev_topics: list[str] | None = None,
    reverse: bool | None = None,
) -> None:
    """Write the samples of `graphs`, `questions` or `table`, whichever is given."""
    outputs = [out, dev_out] if dev_out else [out]
    for output in outputs:
        refuse_overwrite(output, graphs, split_of, questions, table)

    samples = []
    if graphs:
        samples = wiqa.read_graphs(graphs, split_of)
    elif questions:
        samples = wiqa.read_questions(questions)
    elif table:
        samples = read_influences(table)
    if not samples:
        raise InputError("the input gives no samples")

    parts = list(hold_out(samples, dev_topics)) if dev_out else [samples]
    if reverse is None:
        reverse = graphs is not None  # the paper reverses the samples of its graphs (§3.2)
    if reverse:
        parts = [with_reverses(part) for part in parts]

    # New training samples beside old dev samples would leak.
    with atomic_together(outputs) as scratches:
        for part, scratch in zip(parts, scratches, strict=True):
            dump_influences(scratch, part)
    for part, output in zip(parts, outputs, strict=True):
        say(f"{output}: {describe(part)}")
        for line in describe_hops(part):
            say(f"  {line}")


def dump_influences(scratch: Path, samples: list[Influence]) -> None:
    records = (
        {"passage": x.passage, "source": x.source, "relation": x.relation, "hop": x.hop, "target": x.target}
        for x in samples
    )
    dump_jsonl(scratch, records)


def with_reverses(samples: list[Influence]) -> list[Influence]:
    own_relations = {sample.relation for sample in samples} - RELATIONS.keys()
    if own_relations:
        name = min(own_relations)
        raise InputError(f"--reverse knows no reverse of {name!r}; add such rows to the table instead")
    present = set(samples)
    reverses = [sample.reversed() for sample in samples]
    return samples + [sample for sample in reverses if sample not in present]


def hold_out(samples: list[Influence], words: list[str] | None) -> tuple[list[Influence], list[Influence]]:
    """(train, dev). Dev gets the passages in which a word starts with one of `words`, or every tenth.
    A sample with no passage goes by its source.

    "Rain helps mud" gives away "mud is helped by rain", so no pair of events is left on both sides."""
    groups = list(dict.fromkeys(_group(sample) for sample in samples))
    if words:
        topics = re.compile("|".join(rf"\b{re.escape(word)}" for word in words), re.IGNORECASE)
        dev_groups = {group for group in groups if topics.search(group)}
    else:
        dev_groups = set(groups[::10])
    if len(dev_groups) in (0, len(groups)):
        share = f"{len(dev_groups)} of {len(groups)} passages"
        raise InputError(f"{share} would be held out, which leaves a file empty")

    dev_pairs = {_pair(sample) for sample in samples if _group(sample) in dev_groups}
    train, dev = [], []
    for sample in samples:
        if _pair(sample) not in dev_pairs:
            train.append(sample)
        elif _group(sample) in dev_groups or not sample.passage:
            dev.append(sample)
        # Any other sample fits neither side: its pair is dev's, and its passage is training's.
    if not train:
        raise InputError("the held-out samples have every pair of events, which leaves none for training")
    left_out = len(samples) - len(train) - len(dev)
    if left_out:
        say(f"{left_out:,} samples are left out of training, since a dev passage has the same two events")
    return train, dev


def _group(sample: Influence) -> str:
    return sample.passage or sample.source


def _pair(sample: Influence) -> frozenset[str]:
    return frozenset([plain(sample.source), plain(sample.target)])


def plain(words: str) -> str:
    """For telling whether two texts say the same: a capital or a final stop makes no difference."""
    return words.casefold().rstrip(". ")


def describe(samples: list[Influence]) -> str:
    counts = Counter(sample.relation for sample in samples)
    relations = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{len(samples):,} samples: {relations}"


def describe_hops(samples: list[Influence]) -> Iterator[str]:
    """A line for each relation, with its samples by hop, as in EIGEN's Table 1. Nothing if none has a hop."""
    counts = Counter((sample.relation, sample.hop) for sample in samples if sample.hop is not None)
    for relation in sorted({relation for relation, _ in counts}):
        hops = sorted(hop for name, hop in counts if name == relation)
        yield f"{relation}: " + ", ".join(f"{counts[relation, hop]:,} at {hop}-hop" for hop in hops)


def _relation(value: object) -> str:
    """A name that spells neither a sign nor one of the paper's four relations is the user's own."""
    is_number = type(value) in (int, float)  # JSON may hold a sign as one
    name = str(value) if is_number and value in (1, -1) else text(value, "relation")
    if loose(name) in NAMES:
        return NAMES[loose(name)]
    for relation, sign in SIGNS.items():
        if sign.fullmatch(name):
            return relation
    return name.lower()


def kind(row: Row) -> tuple[str, int | None]:
    """A row's relation and hop."""
    relation = _relation(row["relation"])
    hop = row.get("hop")
    if hop is None or loose(str(hop)) in ("", "null", "na"):
        return relation, None
    return relation, whole(hop, "hop", 1)


def query(row: Row, target: str = "") -> Influence:
    passage = text(row.get("passage") or "", "passage", empty=True)
    source = text(row["source"], "source")
    relation, hop = kind(row)
    return Influence(passage, source, relation, hop, target)


def read_rows[T](path: Path, parse: Callable[[Row], T]) -> Iterator[T]:
    return read_records(path, COLUMNS, 2, parse, header=True)


def read_influences(path: Path) -> list[Influence]:
    samples = list(read_rows(path, lambda row: query(row, text(row["target"], "target"))))
    if any(sample.relation not in RELATIONS for sample in samples):  # so that a misspelling shows
        say(f"{path} has relations of its own among its {describe(samples)}")
    return samples
