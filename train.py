"""Train CoCoLM or EIGEN. Running the same command again resumes.

python train.py cocolm --model google-bert/bert-base-uncased --out out/cocolm
python train.py eigen --model openai-community/gpt2 --train train.jsonl --dev dev.jsonl --out out/eigen
torchrun --nproc-per-node 8 train.py cocolm --model FacebookAI/roberta-large --train train.jsonl --out out
"""

import argparse
import hashlib
import sys
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from data_prep import built_in
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco.cli import Parser, number, run, say
from minicoco.errors import InputError
from minicoco.settings import PAPERS, Settings


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    parser.add_argument("task", choices=PAPERS)
    parser.add_argument(
        "--model", required=True, help="a Hugging Face name, or a folder such as an earlier --out"
    )
    parser.add_argument("--train", type=Path, help="prepared data (default: the built-in sample)")
    parser.add_argument(
        "--dev", type=Path, help="held-out data; the model with the lowest loss on it is kept"
    )
    parser.add_argument(
        "--out", type=Path, required=True, help="the folder for the model, log and checkpoint"
    )

    def setting(name: str, meaning: str, **kind: Any) -> None:
        values = {task: getattr(settings, name.replace("-", "_")) for task, settings in PAPERS.items()}
        default = ", ".join(f"{value} for {task}" for task, value in values.items())
        default = values["cocolm"] if len(set(values.values())) == 1 else default
        parser.add_argument(
            f"--{name}", help=meaning if default is None else f"{meaning} (default: {default})", **kind
        )

    count = {"type": number(int, 1), "metavar": "N"}
    setting("batch-size", "examples in an optimiser step, over all ranks", **count)
    setting("micro-batch-size", "examples in a forward pass; lower it to save memory (default: all)", **count)
    setting("epochs", "passes over the data", type=number(float, 0.001), metavar="X")
    setting("max-steps", "train for this many steps instead of --epochs", **count)
    setting("lr", "the peak learning rate, which decays linearly", type=number(float, 0), metavar="X")
    setting("warmup", "share of the steps over which the rate rises", type=number(float, 0, 1), metavar="X")
    setting("weight-decay", "AdamW's, on matrices", type=number(float, 0), metavar="X")
    setting("clip", "the largest gradient norm", type=number(float, 1e-6), metavar="X")
    setting(
        "dropout",
        "everywhere in the model (default: the checkpoint's)",
        type=number(float, 0, 0.9),
        metavar="X",
    )
    setting("group-size", "eigen: samples of a passage that are kept together", **count)
    setting(
        "seed", "for the order, the masks, new heads and dropout", type=number(int, 0, 2**32), metavar="S"
    )
    setting(
        "precision",
        "default: bf16 on a GPU that has it, else fp16; fp32 on a CPU",
        choices=["fp32", "bf16", "fp16"],
    )
    setting(
        "compile",
        "default: graphs on one GPU, parts on several, off on a CPU",
        choices=["off", "parts", "graphs"],
    )
    setting("log-every", "steps between log lines", **count)
    setting("eval-every", "steps between dev scores (default: an epoch, at least 100)", **count)
    setting("save-every", "steps between checkpoints (default: 200 on a CPU, 10000 on a GPU)", **count)
    return parser.parse_args(argv)


def read_data(args: argparse.Namespace) -> tuple[dict[str, list[Any]], dict[str, str | None]]:
    """The items of "train" and "dev", and a checksum of each, by which a resumed run knows its data."""
    read = read_walks if args.task == "cocolm" else read_influences
    with TemporaryDirectory() as scratch:
        paths = {"train": args.train, "dev": args.dev}
        if not args.train:
            say("no --train, so training on the built-in, model-written sample")
            built_in.prepare(args.task, Path(scratch))
            paths = {split: path or Path(scratch, f"{split}.jsonl") for split, path in paths.items()}
        items: dict[str, list[Any]] = {split: read(path) if path else [] for split, path in paths.items()}
        return items, {f"{split} data": checksum(path) if path else None for split, path in paths.items()}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    given = {field.name: getattr(args, field.name) for field in fields(Settings)}
    settings = replace(
        PAPERS[args.task], **{name: value for name, value in given.items() if value is not None}
    )
    items, checksums = read_data(args)

    import torch  # here, so that --help and bad input answer at once

    from minicoco import cocolm, devices, eigen, plots, run_folder, trainer
    from minicoco.checkpoint import Checkpoint

    source = Checkpoint(args.model, causal=args.task == "eigen")
    if source.folder.resolve() == args.out.resolve():
        raise InputError("--out is also --model; to resume, run the first command again")
    task = (cocolm if args.task == "cocolm" else eigen).task(source.tokenizer)
    model = str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model
    identity = task.notes | {"model": model} | checksums | settings.binding()
    run_folder.check(args.out, identity)
    with devices.join() as world, run_folder.claim(args.out, identity) if world.rank == 0 else nullcontext():
        try:
            finished = trainer.train(source, task, items["train"], items["dev"], settings, args.out, world)
        except torch.OutOfMemoryError:
            raise InputError("out of memory; run the same command with a lower --micro-batch-size") from None
        if not finished:
            say("stopped and saved; run the same command to resume")
            sys.exit(130)
        if world.rank == 0:
            names = [objective.name for objective in task.objectives]
            plots.plot_losses(run_folder.read_log(args.out), names, args.out / "loss.png")
            say(f"the model is in {args.out}")


if __name__ == "__main__":
    run(main)
