"""Time greedy generation of 8 tokens by minicoco and its peers.

python -m tests.benchmarks.generation --model distilbert/distilgpt2 --queries test.jsonl
python -m tests.benchmarks.generation --rows stock sorted    # random weights and generated input

On a CPU each side's whole command is timed, and the peers include CTranslate2 (pip install ctranslate2).
On a GPU, starting Python would be most of that, so there each side is timed once it is warm.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from data_prep.influences import read_influences
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import devices
from minicoco.settings import Decoding
from tests.benchmarks import inputs
from tests.benchmarks.generation_peers import PEERS, TOKENS
from tests.benchmarks.speed import SIZES, TABLES
from tests.builders import build_model, read_rows, write_rows
from tests.processes import ROOT


def whole_command(name, source, queries, prompts, scratch):
    """The seconds that a side takes from a cold start, and its texts."""
    out = scratch / f"{name}.jsonl"
    if name == "minicoco":
        arguments = ["generate.py", "--model", source.folder, "--input", queries, "--out", out]
        arguments += ["--max-new-tokens", TOKENS]
    else:
        folder = converted(source, scratch) if name.startswith("ctranslate2") else source.folder
        (scratch / "prompts.json").write_text(json.dumps(prompts))
        arguments = ["-m", "tests.benchmarks.generation_peers", name, folder, scratch / "prompts.json", out]
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, check=True)
    return time.perf_counter() - started, [row["prediction"] for row in read_rows(out)]


def converted(source, scratch):
    """The model in CTranslate2's format. A user converts it once, so this is not timed."""
    from ctranslate2.converters import TransformersConverter

    folder = scratch / "converted"
    if not folder.exists():
        TransformersConverter(str(source.folder)).convert(str(folder))
        shutil.copy(source.folder / "tokenizer.json", folder)
    return folder


def warm(name, source, queries, prompts, scratch):
    """The seconds of the faster of two calls, tokenising included, and the texts."""
    ours = source.load().to(devices.choose()) if name == "minicoco" else None
    theirs = None if ours else PEERS[name](source.folder)
    samples, times = read_influences(queries), []
    for _ in range(2):
        fresh = Checkpoint(source.folder)  # whose tokenizer remembers no text yet
        started = time.perf_counter()
        decoding = Decoding("greedy", max_new_tokens=TOKENS)
        texts = list(eigen.answer(ours, fresh, samples, decoding)) if ours else theirs(prompts)
        times.append(time.perf_counter() - started)
    return min(times), [text.strip() for text in texts]


def main():
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a GPT-2 model")
    parser.add_argument("--queries", type=Path, help="a prepared file of influences")
    default = ["stock", "sorted", "paged"] if gpu else ["ctranslate2-fp32", "ctranslate2-int8", "stock"]
    parser.add_argument("--rows", nargs="+", choices=PEERS, default=default)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        source = Checkpoint(
            args.model or build_model(scratch / "gpt2", "gpt2", **SIZES["base"], **TABLES["gpt2"])
        )
        queries = (args.queries or write_rows(scratch / "queries.jsonl", inputs.influences(1748))).resolve()
        samples = [eigen.as_trained(sample, source) for sample in read_influences(queries)]
        prompts = [(sample.passage, eigen.question(sample)) for sample in samples]

        print(f"{len(prompts):,} texts: seconds, texts a second, minicoco's ratio, the same text as minicoco")
        for name in ["minicoco", *args.rows]:
            seconds, texts = (warm if gpu else whole_command)(name, source, queries, prompts, scratch)
            if name == "minicoco":
                our_seconds, our_texts = seconds, texts
            same = sum(a == b for a, b in zip(texts, our_texts, strict=True)) / len(texts)
            ratio = seconds / our_seconds
            print(
                f"  {name:18}{seconds:8.2f} s{len(texts) / seconds:9.1f}/s{ratio:7.2f}x{same:7.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
