"""Make and read the walk files that CoCoLM trains on."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import repeat
from pathlib import Path
from random import Random

import numpy as np
from tqdm import tqdm

from data_prep.datasets.edge_lists import NAMES, read_graph, spelling
from data_prep.on_disk import OnDisk
from data_prep.reading import Row, text
from minicoco.graph import CONNECTIVES
from minicoco.support.files import atomic, json_line, refuse_overwrite
from minicoco.support.messages import InputError, say
from minicoco.walker import MAX_HOPS, MIN_FREQUENCY, Walk, Walker, can_start

DEV_SHARE = 0.05  # of the event pairs
MAX_DEV = 20_000  # walks; more would only slow evaluation down


class Tally:
    """Counts what kinds of walks pass through."""

    def __init__(self) -> None:
        self.hops, self.relations, self.hashes = Counter[int](), Counter[str](), array("q")
        self.candidates = 0

    def records(self, walks: Iterable[Walk]) -> Iterator[Row]:
        for walk in walks:
            self.hops[len(walk.relations)] += 1
            for relation in walk.relations:
                self.relations[relation] += 1
            self.candidates += walk.positive is not None
            self.hashes.append(hash((*walk.events, *walk.relations)))
            yield dict(
                events=walk.events, relations=walk.relations, positive=walk.positive, negative=walk.negative
            )

    def __str__(self) -> str:
        count, distinct = len(self.hashes), len(np.unique(self.hashes))
        hops = self.relations.total() / count
        shares = f"{distinct / count:.1%} of them distinct, {self.candidates / count:.1%} with candidates"
        return f"{count:,} walks of {hops:.2f} hops on average, {shares}"


def make_walks(
    graphs: Sequence[Path],
    out: Path,
    count: int | None = None,
    seed: int = 0,
    dev_share: float = DEV_SHARE,
    max_hops: int = MAX_HOPS,
    turn: float = 0.0,
) -> None:
    """Write train.jsonl, dev.jsonl and walks.png. `count` covers both files, and defaults to two an edge."""
    for name in ("train.jsonl", "dev.jsonl", "walks.png"):
        refuse_overwrite(out / name, *graphs)
    if out.is_file():
        raise InputError(f"{out} is a file; --out names a folder")
    graph, numpy_rng, rng = read_graph(graphs), np.random.default_rng(seed), Random(seed)
    train, dev = (graph.turned(turn, numpy_rng) if turn else graph).split(dev_share, numpy_rng)
    if not can_start(train).any():
        need = (
            f"starts at an event of frequency above {MIN_FREQUENCY}"
            if train.walkable.any()
            else "has a connective"
        )
        raise InputError(f"the graph has no path to walk: no training edge {need}")
    count = count or 2 * int(graph.walkable.sum())
    dev_count = min(max(1, round(dev_share * count)), MAX_DEV, count - 1) if can_start(dev).any() else 0
    say(f"{len(graph.events):,} events, {len(train.edges):,} edges for training, {len(dev.edges):,} for dev")
    del graph

    tallies = Tally(), Tally()
    # Both files or neither: new training walks beside old dev walks would leak.
    with atomic(out / "train.jsonl") as train_file, atomic(out / "dev.jsonl") as dev_file:
        parts = (train_file, train, dev, count - dev_count), (dev_file, dev, train, dev_count)
        for (file, own, other, n), tally in zip(parts, tallies, strict=True):
            walks = Walker(own, other, rng, max_hops).walks(n) if n else ()
            bar = tqdm(walks, total=n, unit=" walks", unit_scale=True, delay=2, leave=False, disable=None)
            with file.open("wb") as lines:
                lines.writelines(map(json_line, tally.records(bar)))
    say(f"{out / 'train.jsonl'}: {tallies[0]}")
    say(f"{out / 'dev.jsonl'}: {tallies[1] if dev_count else 'empty, so train without --dev'}")

    from minicoco.plots import plot_walks  # matplotlib is slow to import

    plot_walks(tallies[0].hops, tallies[0].relations, out / "walks.png")


@cache
def _relation(name: str) -> str:
    if (relation := NAMES[spelling(name)]) not in CONNECTIVES:
        raise ValueError(f"{relation} has no connective, so a walk cannot use it")
    return relation


def _walk(row: Row) -> Walk:
    events, names = row["events"], row["relations"]
    positive, negative = row.get("positive"), row.get("negative")
    if not (isinstance(events, list) and isinstance(names, list) and len(events) == len(names) + 1 > 1):
        raise ValueError("a walk needs a list of two or more events, and a list of one relation fewer")
    if (positive is None) != (negative is None):
        raise ValueError("a walk needs both a positive and a negative, or neither")
    walk = Walk([*map(text, events, repeat("an event"))], [*map(_relation, map(str, names))])
    if positive is not None:
        walk.positive, walk.negative = text(positive, "positive"), text(negative, "negative")
    return walk


def read_walks(path: Path) -> Sequence[Walk]:
    return OnDisk(path, _walk)
