"""Write and read the influence files that EIGEN trains on, generates for and is scored on."""

from dataclasses import asdict
from functools import cache
from pathlib import Path

from data_prep.reading import Row, one_of, read_jsonl, text, whole
from minicoco.cli import say
from minicoco.errors import InputError
from minicoco.files import write_jsonl
from minicoco.influences import RELATIONS, Influence

NAMES = {spelling: name for name, wording in RELATIONS.items() for spelling in (name, wording)}


def write_influences(forward: list[Influence], out: Path, reverse: bool) -> None:
    if not forward:
        raise InputError("the input gives no samples")
    samples = forward + [influence.reversed() for influence in forward if reverse]
    write_jsonl(out, map(asdict, samples))
    say(f"{out}: {len(samples):,} samples")


@cache
def _relation(name: str) -> str:
    return NAMES[one_of(name, NAMES, "relation")]


def kind(row: Row) -> tuple[str, int | None]:
    """A row's relation and hop."""
    relation, hop = _relation(text(row["relation"], "relation")), row.get("hop")
    return relation, None if hop is None else whole(hop, "hop", 1)


def query(row: Row, target: str = "") -> Influence:
    return Influence(
        text(row["passage"], "passage", empty=True), text(row["source"], "source"), *kind(row), target
    )


def read_influences(path: Path) -> list[Influence]:
    return list(read_jsonl(path, lambda row: query(row, text(row["target"], "target"))))
