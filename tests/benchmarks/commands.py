"""Time the walker, and whole commands from a cold start.

python -m tests.benchmarks.commands [--graph edges.tsv]
"""

import argparse
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from numpy.random import default_rng

from data_prep.datasets.edge_lists import read_graph
from data_prep.sample import FOLDER
from minicoco.walker import Walker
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


def seconds(work):
    """The fastest of three runs."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", type=Path, default=FOLDER / "events.tsv")
    graph, count = parser.parse_args().graph, 200_000
    walker = Walker(*read_graph([graph]).split(0.05, default_rng(0)), Random(0))
    print(f"walks a second: {count / seconds(lambda: [walker.walk() for _ in range(count)]):,.0f}")
    print(f"with co-occurrence candidates: {count / seconds(lambda: list(walker.walks(count))):,.0f}")

    with TemporaryDirectory() as scratch:
        rows = (row | {"prediction": f"more {row['target']}"} for row in inputs.influences(20_000))
        predictions = write_rows(Path(scratch, "predictions.jsonl"), rows)
        query = ["--prompt", "It rained, so", "--decode", "greedy", "--max-new-tokens", 20]
        walks = ["--graph", graph, "--count", count, "--out", scratch]
        commands = {
            f"data_prep walks --count {count}": ["-m", "data_prep", "walks", *walks],
            "data_prep --help": ["-m", "data_prep", "--help"],
            **{f"{script} --help": [script, "--help"] for script in ("train.py", "generate.py", "eval.py")},
            "eval.py generations, 20,000 pairs": ["eval.py", "generations", predictions],
            "eval.py probe": ["eval.py", "probe", "--model", ENCODER, "--text", "Birds can [MASK]."],
            "a probe with transformers": ["-c", THEIR_PROBE],
            "generate.py --prompt": ["generate.py", "--model", DECODER, *query],
            "a prompt with transformers": ["-c", THEIR_QUERY],
        }
        for name, arguments in commands.items():
            print(f"{name:36}{seconds(lambda a=arguments: python(*a).check_returncode()):6.2f} s", flush=True)


if __name__ == "__main__":
    main()
