"""Make and read the walk files that CoCoLM trains on."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
from tqdm import tqdm

from data_prep.datasets.edge_lists import NAMES, read_graph, spelling
from data_prep.on_disk import OnDisk
from data_prep.out_folder import DEV, TRAIN, OutFolder
from data_prep.reading import Row, text
from minicoco.graph import CONNECTIVES, CONVERSES, NUMBER, Graph
from minicoco.support.files import dump_jsonl
from minicoco.support.messages import InputError, say
from minicoco.walker import MAX_HOPS, RARE_UP_TO, Walk, Walker, can_start

DEV_SHARE = 0.05  # of the event pairs
MAX_DEV = 20_000  # walks; more would only slow evaluation down
PLOT = "walks.png"


class Tally:
    """Counts what kinds of walks pass through."""

    def __init__(self) -> None:
        self.hops = Counter[int]()
        self.relations = Counter[str]()
        self.with_candidates = 0
        self.hashes = array("q")  # enough to count distinct walks, at 8 bytes each

    def counting(self, walks: Iterable[Walk]) -> Iterator[Walk]:
        for walk in walks:
            self.hops[len(walk.relations)] += 1
            for relation in walk.relations:
                self.relations[relation] += 1
            if walk.positive is not None:
                self.with_candidates += 1
            self.hashes.append(hash((*walk.events, *walk.relations)))
            yield walk

    def __str__(self) -> str:
        count = len(self.hashes)
        if count == 0:
            return "empty, so train without --dev"
        mean_hops = self.relations.total() / count
        distinct = len(np.unique(self.hashes))
        return (
            f"{count:,} walks of {mean_hops:.2f} hops on average, {distinct / count:.1%} of them distinct, "
            f"{self.with_candidates / count:.1%} with candidates"
        )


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
    folder = OutFolder(out, "walks", graphs, names=(TRAIN, DEV, PLOT))
    folder.check()

    graph = read_graph(graphs)
    if not turn:
        suggest_turning(graph)
    count = count or 2 * int(graph.walkable.sum())
    train, dev = split_graph(graph, dev_share, seed, turn)
    del graph  # its edges are in the two parts now, and ASER's take much memory

    with folder.replacing() as [train_file, dev_file, plot_file]:
        tally, dev_tally = write_walks(train, dev, train_file, dev_file, count, dev_share, seed, max_hops)

        from minicoco.plots import plot_walks  # matplotlib is slow to import

        plot_walks(tally.hops, tally.relations, plot_file)
    say(f"{out / TRAIN}: {tally}")
    say(f"{out / DEV}: {dev_tally}")


def suggest_turning(graph: Graph) -> None:
    """A graph with "so" and no "because" never shows a model the latter, though each edge implies one."""
    has_relation = np.bincount(graph.edges["relation"], minlength=len(NUMBER)) > 0
    for name, converse in CONVERSES.items():
        if has_relation[NUMBER[name]] and not has_relation[NUMBER[converse]]:
            say(
                f"the graph has {name} edges but no {converse} edges; --turn 0.5 reads half of them "
                f'backwards, "a {CONNECTIVES[name]} b" as "b {CONNECTIVES[converse]} a"'
            )


def split_graph(graph: Graph, dev_share: float, seed: int, turn: float = 0.0) -> tuple[Graph, Graph]:
    """(train, dev). Edges are held out before walking, since two walks may share an edge."""
    rng = np.random.default_rng(seed)
    if turn:
        graph = graph.turned(turn, rng)
    train, dev = graph.split(dev_share, rng)

    no_path = "the graph has no path to walk: no training edge"
    if not train.walkable.any():
        raise InputError(f"{no_path} has a connective")
    if not can_start(train).any():
        raise InputError(f"{no_path} starts at an event of frequency above {RARE_UP_TO}")
    say(f"{len(graph.events):,} events, {len(train.edges):,} edges for training, {len(dev.edges):,} for dev")
    return train, dev


def write_walks(
    train: Graph,
    dev: Graph,
    train_file: Path,
    dev_file: Path,
    count: int,
    dev_share: float,
    seed: int,
    max_hops: int = MAX_HOPS,
) -> tuple[Tally, Tally]:
    """Share `count` walks between the two parts of a graph, and write each part's to its file."""
    rng = Random(seed)

    def write(graph: Graph, other: Graph, n: int, file: Path) -> Tally:
        tally = Tally()
        walks = Walker(graph, other, rng, max_hops).walks(n) if n else ()
        bar = tqdm(walks, total=n, unit=" walks", unit_scale=True, delay=2, leave=False, disable=None)
        dump_jsonl(file, map(_record, tally.counting(bar)))
        return tally

    dev_count = 0
    if can_start(dev).any():
        wanted = max(1, round(dev_share * count))
        dev_count = min(wanted, MAX_DEV, count - 1)  # training keeps at least one
    train_tally = write(train, dev, count - dev_count, train_file)
    dev_tally = write(dev, train, dev_count, dev_file)
    return train_tally, dev_tally


def _record(walk: Walk) -> Row:
    return {
        "events": walk.events,
        "relations": walk.relations,
        "positive": walk.positive,
        "negative": walk.negative,
    }


@cache
def _relation(name: str) -> str:
    relation = NAMES[spelling(name)]
    if relation not in CONNECTIVES:
        raise ValueError(f"{relation} has no connective, so a walk cannot use it")
    return relation


def _walk(row: Row) -> Walk:
    events, names = row["events"], row["relations"]
    are_lists = isinstance(events, list) and isinstance(names, list)
    if not (are_lists and len(events) >= 2 and len(names) == len(events) - 1):
        raise ValueError("a walk needs a list of two or more events, and a list of one relation fewer")
    walk = Walk([text(event, "an event") for event in events], [_relation(str(name)) for name in names])

    positive, negative = row.get("positive"), row.get("negative")
    if (positive is None) != (negative is None):
        raise ValueError("a walk needs both a positive and a negative, or neither")
    if positive is not None:
        walk.positive = text(positive, "positive")
        walk.negative = text(negative, "negative")
    return walk


def read_walks(path: Path, leave_out: Callable[[Walk], bool] | None = None) -> OnDisk[Walk]:
    return OnDisk(path, _walk, leave_out)
