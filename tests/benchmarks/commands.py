"""Time the walker, and whole commands from a cold start.

python -m tests.benchmarks.commands [--graph edges.tsv] [--only signs]
"""

import argparse
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from numpy.random import default_rng

from data_prep.datasets.edge_lists import read_graph
from data_prep.sample import FOLDER
from minicoco.walker import Walker
from tests import made_up
from tests.benchmarks import inputs
from tests.builders import write_rows
from tests.processes import python

ENCODER, DECODER = "google-bert/bert-base-uncased", "openai-community/gpt2"
THEIR_PROBE = f"""
import torch, transformers as t
tokenizer = t.AutoTokenizer.from_pretrained("{ENCODER}")
model = t.AutoModelForMaskedLM.from_pretrained("{ENCODER}")
with torch.no_grad():
    logits = model(**tokenizer("Birds can [MASK].", return_tensors="pt")).logits
print(tokenizer.decode(logits[0, 3].topk(5).indices))
"""
THEIR_QUERY = f"""
import transformers as t
tokenizer = t.AutoTokenizer.from_pretrained("{DECODER}")
model = t.AutoModelForCausalLM.from_pretrained("{DECODER}")
tokens = model.generate(**tokenizer("It rained, so", return_tensors="pt"), max_new_tokens=20)
print(tokenizer.decode(tokens[0]))
"""


def seconds(work, runs=2):
    """The fastest of the runs."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


# Each of these writes an input of a given size, and returns the command that reads it.


def mine(folder, count):
    (folder / "text.txt").write_text("".join(inputs.text(count)))
    return ["-m", "data_prep", "mine", "--text", folder / "text.txt", "--out", folder / "mined.tsv"]


def signs(folder, count):
    data = write_rows(folder / "influences.jsonl", inputs.influences(count))
    return ["eval.py", "signs", "--model", DECODER, "--data", data]


def links(folder, count):
    (folder / "edges.tsv").write_text("".join("\t".join(edge) + "\n" for edge in inputs.edges(count)))
    return ["eval.py", "links", "--model", ENCODER, "--data", folder / "edges.tsv"]


def copa(folder, count):
    return ["eval.py", "copa", "--zero-shot", "--model", ENCODER, "--data", made_up.copa(folder, count)]


def predictions(folder, count, seed=0):
    rng = Random(seed)
    rows = [
        row | {"prediction": f"{rng.choice(['more', 'less'])} {row['target']}"}
        for row in inputs.influences(count)
    ]
    return write_rows(folder / f"predictions{seed}.jsonl", rows)


def generations(folder, count):
    return ["eval.py", "generations", predictions(folder, count)]


def compare(folder, count):
    files = [predictions(folder, count, seed) for seed in range(6)]
    return ["eval.py", "compare", *files[:3], "--against", *files[3:]]


SIZED = {  # a small size and a large one
    "data_prep mine, {:,} sentences": (mine, 100, 50_000),
    "eval.py generations, {:,} pairs": (generations, 100, 20_000),
    "eval.py compare, 3 runs a side of {:,}": (compare, 100, 5_000),
    "eval.py signs, {:,} samples": (signs, 10, 400),
    "eval.py links, {:,} edges": (links, 10, 100),
    "eval.py copa --zero-shot, {:,} questions": (copa, 10, 250),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", type=Path, default=FOLDER / "events.tsv")
    parser.add_argument("--only", default="", help="time just the commands with this in their name")
    args, count = parser.parse_args(), 200_000
    if not args.only:
        walker = Walker(*read_graph([args.graph]).split(0.05, default_rng(0)), Random(0))
        print(f"walks a second: {count / seconds(lambda: [walker.walk() for _ in range(count)]):,.0f}")
        print(f"with co-occurrence candidates: {count / seconds(lambda: list(walker.walks(count))):,.0f}")

    def report(name, arguments, runs=2):
        def run():
            if (result := python(*arguments)).returncode:
                sys.exit(f"{name} failed: {result.stderr}")

        if args.only in name:
            print(f"{name:44}{seconds(run, runs):6.2f} s", flush=True)

    with TemporaryDirectory() as scratch:
        query = ["--prompt", "It rained, so", "--decode", "greedy", "--max-new-tokens", 20]
        walks = ["--graph", args.graph, "--count", count, "--out", scratch]
        commands = {
            f"data_prep walks --count {count}": ["-m", "data_prep", "walks", *walks],
            "data_prep --help": ["-m", "data_prep", "--help"],
            **{f"{script} --help": [script, "--help"] for script in ("train.py", "generate.py", "eval.py")},
            "eval.py probe": ["eval.py", "probe", "--model", ENCODER, "--text", "Birds can [MASK]."],
            "a probe with transformers": ["-c", THEIR_PROBE],
            "generate.py --prompt": ["generate.py", "--model", DECODER, *query],
            "a prompt with transformers": ["-c", THEIR_QUERY],
        }
        for name, arguments in commands.items():
            report(name, arguments)
    for name, (command, *sizes) in SIZED.items():
        for size in sizes:
            with TemporaryDirectory() as scratch:  # the models are downloaded by now, so one run will do
                report(name.format(size), command(Path(scratch), size), runs=1)


if __name__ == "__main__":
    main()
