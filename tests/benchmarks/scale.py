"""From a generated KG.db of ASER-core's size to walks, and to the first training step on them.

python -m tests.benchmarks.scale out/scale --shares 0.1 1

The folder keeps the databases, which take 7 GB, for the next run.
"""

import argparse
import hashlib
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from data_prep.datasets.aser import WEIGHTS
from tests.builders import WORDS, create_aser
from tests.processes import ROOT

EVENTS, ROWS, WALKS = 27_565_673, 8_834_257, 4_041_572
CHUNK = 200_000


def identifier(number):
    return hashlib.sha1(b"%d" % number).hexdigest()


def generate(path, events, rows):
    """An end of a row is the event of rank r with a chance of r^-0.8, so the largest hub has about 1% of
    all ends. Frequency falls with rank too. Three rows in four hold Co_Occurrence alone."""
    rng, words, scratch = np.random.default_rng(0), np.array(WORDS, object), path.with_suffix(".partial")
    scratch.unlink(missing_ok=True)
    with closing(sqlite3.connect(scratch)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -3000000")
        create_aser(database, version=1)
        for ranks in np.array_split(rng.permutation(events), events // CHUNK + 1):
            texts, lengths = rng.choice(words, (len(ranks), 7)).tolist(), rng.integers(3, 8, len(ranks))
            frequencies = np.floor(2 * (events / (ranks + 1)) ** 0.8).tolist()
            database.executemany(
                "INSERT INTO Eventualities VALUES (?, ?, ?, ?, ?, 's-v-o', ?)",
                (
                    (
                        identifier(rank),
                        text[1],
                        " ".join(text[1:3]),
                        " ".join(text[:3]),
                        " ".join(text[:n]),
                        f,
                    )
                    for rank, text, n, f in zip(ranks.tolist(), texts, lengths, frequencies, strict=True)
                ),
            )
        columns = ", ".join(["_id", "event1_id", "event2_id", *WEIGHTS])
        for numbers in np.array_split(np.arange(rows), rows // CHUNK + 1):
            ends = (events * rng.random((len(numbers), 2)) ** 5).astype(int).tolist()
            weights, discourse = np.zeros((len(numbers), 15)), np.flatnonzero(rng.random(len(numbers)) < 0.25)
            weights[:, WEIGHTS.index("Co_Occurrence")] = 1 + rng.pareto(1.5, len(numbers))
            for _ in range(2):  # most such rows in ASER have more than one relation
                weights[discourse, rng.integers(15, size=len(discourse))] += rng.pareto(1.5, len(discourse))
            database.executemany(
                f"INSERT INTO Relations ({columns}) VALUES ({'?, ' * 17}?)",
                (
                    (identifier(-i), identifier(head), identifier(tail), *row)
                    for i, (head, tail), row in zip(numbers.tolist(), ends, weights.tolist(), strict=True)
                ),
            )
        database.commit()
    scratch.rename(path)


def measure(arguments, until=None):
    """Seconds to the command's end, or to the line that has `until`, and its peak memory in MB."""
    started, seconds = time.perf_counter(), None
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            print("   ", line, end="", flush=True)
            if until and until in line:
                seconds = time.perf_counter() - started
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{seconds or time.perf_counter() - started:.1f} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1], help="of ASER-core's size")
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for share in args.shares:
        graph, count = args.folder.resolve() / f"KG-{share:g}.db", int(share * WALKS)
        if not graph.exists():
            with ProcessPoolExecutor(1) as pool:  # or the commands below would inherit its peak memory
                pool.submit(generate, graph, int(share * EVENTS), int(share * ROWS)).result()
        with TemporaryDirectory(dir=graph.parent) as scratch:
            walks = ["-m", "data_prep", "walks", "--graph", graph, "--count", count, "--out", scratch]
            print(f"{graph.name} to {count:,} walks: {measure(walks)}", flush=True)
            for name in ("dev", "train"):  # the small file shows what the model and optimiser take
                data = f"--train {scratch}/{name}.jsonl --out {scratch}/{name} --max-steps 2 --log-every 1"
                cost = measure(["train.py", "cocolm", "--model", args.model, *data.split()], until="step 1/")
                print(f"the first step on {name}.jsonl: {cost}", flush=True)


if __name__ == "__main__":
    main()
