"""Make and read the walk files that CoCoLM trains on."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from data_prep.graphs import read_graph, relation
from data_prep.reading import Row, read_jsonl, text
from minicoco.cli import say
from minicoco.files import refuse_overwrite, write_jsonl
from minicoco.graph import CO_OCCURRENCE, CONNECTIVES
from minicoco.walker import Walk, Walker

MAX_DEV = 20_000  # walks; more would only slow evaluation down


def make_walks(
    graphs: Sequence[Path],
    out: Path,
    count: int | None = None,
    seed: int = 0,
    dev_share: float = 0.05,
    max_hops: int = 5,
    turn: float = 0.0,
) -> None:
    """Write out/train.jsonl and out/dev.jsonl. `count` covers both, and defaults to two for each edge."""
    for name in ("train", "dev"):
        refuse_overwrite(out / f"{name}.jsonl", *graphs)
    rng, graph = Random(seed), read_graph(graphs)
    count = count or 2 * sum(name != CO_OCCURRENCE for _, name, _ in graph.weights)
    train, dev = (graph.turned(turn, rng) if turn else graph).split(dev_share, rng)
    has_dev = any(name != CO_OCCURRENCE for _, name, _ in dev.weights)
    dev_count = min(max(1, round(dev_share * count)), MAX_DEV, count - 1) if has_dev else 0
    for name, own, other, n in (("train", train, dev, count - dev_count), ("dev", dev, train, dev_count)):
        walks = Walker(own, other, rng, max_hops).walks(n) if n or name == "train" else iter(())
        write_jsonl(out / f"{name}.jsonl", map(_record, walks))
        say(f"{out / name}.jsonl: {n:,} walks over {len(own.weights):,} edges")


def _record(walk: Walk) -> Row:
    return {
        "events": walk.events,
        "relations": walk.relations,
        "positive": walk.positive,
        "negative": walk.negative,
    }


def _walk(row: Row) -> Walk:
    events, names = row["events"], row["relations"]
    if not (isinstance(events, list) and isinstance(names, list) and len(events) == len(names) + 1 > 1):
        raise ValueError("a walk needs a list of two or more events, and a list of one relation fewer")
    relations = [relation(text(name, "a relation")) for name in names]
    if unusable := set(relations) - CONNECTIVES.keys():
        raise ValueError(f"{unusable.pop()} has no connective, so a walk cannot use it")
    candidates = [text(row[key], key) for key in ("positive", "negative") if row.get(key) is not None]
    if len(candidates) == 1:
        raise ValueError("a walk needs both a positive and a negative, or neither")
    return Walk([text(event, "an event") for event in events], relations, *candidates)


def read_walks(path: Path) -> list[Walk]:
    return list(read_jsonl(path, _walk))
