"""Train CoCoLM or EIGEN, or fine-tune on a downstream task. Running the same command again resumes.

python train.py cocolm --model google-bert/bert-base-uncased --out out/cocolm
python train.py eigen --model openai-community/gpt2 --train train.jsonl --dev dev.jsonl --out out/eigen
python train.py copa --model out/cocolm --train train.jsonl --dev val.jsonl --out out/copa
python train.py cocolm --model google-bert/bert-base-uncased --show
torchrun --nproc-per-node 8 train.py cocolm --model FacebookAI/roberta-large --train train.jsonl --out out
"""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from data_prep import sample
from data_prep.tasks import DOWNSTREAM, data_files, read_splits
from minicoco.influences import is_forward
from minicoco.items import debiased
from minicoco.settings import DEFAULTS, FINE_TUNING, LSTM_RATE, Settings
from minicoco.support.arguments import PRECISION, Parser, number, run
from minicoco.support.files import checksum
from minicoco.support.messages import InputError, say


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("task", choices=["cocolm", "eigen", *DOWNSTREAM])
    add(
        "--model",
        required=True,
        help="a Hugging Face name, a folder such as an earlier --out, or for eigen: lstm",
    )
    add("--train", type=Path, help="the data (default for cocolm and eigen: the built-in sample)")
    add("--dev", type=Path, help="picks the model to keep (default for downstream tasks: a part of --train)")
    add("--out", type=Path, help="the folder for the model, log and checkpoint")
    add("--show", action="store_true", help="print a few examples as the model gets them, and train nothing")

    switch = parser.add_argument_group("ablations and baselines").add_argument
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    switch(
        "--without",
        **names,
        default=[],
        help="cocolm: mlm, relation, cooccurrence; eigen: passage, reverse, hop",
    )
    switch("--masking", **names, help="cocolm: of connectives, eventuality, tokens (default: the first two)")
    switch(
        "--debiased",
        action="store_true",
        help="storycloze: train on other stories' endings as the wrong ones",
    )
    switch("--glove", type=Path, help="with --model lstm: 300-dimensional word vectors to start from")

    def setting(name: str, meaning: str, **kind: Any) -> None:
        tasks = DEFAULTS | {"other tasks": FINE_TUNING}
        values = {task: getattr(settings, name.replace("-", "_")) for task, settings in tasks.items()}
        default = ", ".join(f"{task} {value}" for task, value in values.items())
        default = values["cocolm"] if len(set(values.values())) == 1 else default
        add(f"--{name}", help=meaning if default is None else f"{meaning} (default: {default})", **kind)

    count = {"type": number(int, 1), "metavar": "N"}
    setting("batch-size", "items in an optimiser step, over all ranks", **count)
    setting("micro-batch-size", "items in a forward pass; lower it to save memory (default: all)", **count)
    setting("epochs", "passes over the data", type=number(float, 0.001), metavar="X")
    setting("max-steps", "train for this many steps instead of --epochs", **count)
    setting(
        "lr",
        f"the peak learning rate, which decays linearly; {LSTM_RATE} for --model lstm",
        type=number(float, 0),
        metavar="X",
    )
    setting("warmup", "share of the steps over which the rate rises", type=number(float, 0, 1), metavar="X")
    setting("weight-decay", "AdamW's, on matrices", type=number(float, 0), metavar="X")
    setting("clip", "the largest gradient norm", type=number(float, 1e-6), metavar="X")
    setting(
        "dropout",
        "everywhere in the model (default: the checkpoint's)",
        type=number(float, 0, 0.9),
        metavar="X",
    )
    setting("group-size", "eigen, matres: items of a passage that are kept together", **count)
    setting(
        "seed", "for the order, the masks, new heads and dropout", type=number(int, 0, 2**32), metavar="S"
    )
    add("--precision", **PRECISION)
    setting(
        "compile",
        "default: graphs; parts with several GPUs or micro-batches; off on a CPU or under 1000 steps",
        choices=["off", "parts", "graphs"],
    )
    setting("log-every", "steps between log lines", **count)
    setting("eval-every", "steps between dev scores (default: an epoch, at least 25)", **count)
    setting("save-every", "steps between checkpoints (default: 200 on a CPU, 10000 on a GPU)", **count)
    args = parser.parse_args(argv)
    for option, applies in {
        "without": args.task not in DOWNSTREAM,
        "masking": args.task == "cocolm",
        "debiased": args.task == "storycloze",
        "glove": args.model == "lstm",
    }.items():
        if getattr(args, option) and not applies:
            parser.error(f"--{option} does not apply to this task and model")
    if not (args.out or args.show):
        parser.error("--out is required")
    if args.model == "lstm" and args.task != "eigen":
        parser.error("--model lstm is a baseline for eigen only")
    if args.task in DOWNSTREAM and not args.train:
        parser.error(f"{args.task} needs --train")
    return args


def read_data(args: argparse.Namespace, seed: int, scratch: Path) -> tuple[Sequence[Any], Sequence[Any]]:
    """The training items and the dev items."""
    if not args.train:
        say("no --train, so training on the built-in, model-written sample")
        sample.prepare(args.task, scratch)
        args.train, args.dev = scratch / "train.jsonl", args.dev or scratch / "dev.jsonl"
    items, dev = read_splits(args.task, args.train, args.dev)
    if args.debiased:
        items = debiased(items, Random(seed))
    if args.task == "eigen" and "reverse" in args.without:
        items, dev = ([x for x in part if is_forward(x.relation)] for part in (items, dev))
        if not items:
            raise InputError(f"{args.train} holds no helps or hurts samples")
    say(f"{len(items):,} training examples, {len(dev):,} for dev")
    return items, dev


def run_training(args: argparse.Namespace, settings: Settings, scratch: Path) -> None:
    items, dev = read_data(args, settings.seed, scratch)

    from data_prep.datasets import (
        glove as word_model,  # these load torch; --help and bad input need not wait for it
    )
    from minicoco import cocolm, downstream, eigen, plots
    from minicoco.checkpoint import Checkpoint
    from minicoco.runtime import devices
    from minicoco.training import loop, run_folder, showing

    if args.model == "lstm":
        word_model.create(scratch, items, args.glove, settings.seed)
    checkpoint = Checkpoint(scratch if args.model == "lstm" else args.model, causal=args.task == "eigen")
    if args.task == "cocolm":
        task = cocolm.task(checkpoint.tokenizer, args.masking or cocolm.MASKING, args.without)
    elif args.task == "eigen":
        if lacking := [name for name in eigen.lacking(items) if name not in args.without]:
            say(f"training without {', '.join(lacking)}, which no sample has")
        task = eigen.task(checkpoint.tokenizer, args.without + lacking, {x.relation for x in items})
    else:
        task = downstream.task(args.task, DOWNSTREAM[args.task].classes, items[0], checkpoint.tokenizer)
    if args.show:
        print(showing.first_examples(task, items, settings))
        return

    if checkpoint.folder.resolve() == args.out.resolve():
        raise InputError("--out is also --model; to resume, run the first command again")
    model = str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model
    paths = {"train data": args.train, "dev data": args.dev, "glove": args.glove}
    data = {name: checksum(data_files(args.task, path)) for name, path in paths.items()}
    identity = (
        {"task": args.task, "model": model, "debiased": args.debiased}
        | data
        | task.notes
        | settings.binding()
    )
    run_folder.check(args.out, identity)
    with devices.join() as world, run_folder.claim(args.out, identity) if world.rank == 0 else nullcontext():
        with devices.memory_advice("--micro-batch-size"):
            finished = loop.train(checkpoint, task, items, dev, settings, args.out, world)
        if not finished:
            say("stopped and saved; run the same command to resume")
            sys.exit(130)
        if world.rank == 0:
            log = run_folder.read_log(args.out)
            plots.plot_losses(
                log, [objective.name for objective in task.objectives], args.out / run_folder.PLOT
            )
            say(f"the model is in {args.out}")
            if args.task in DOWNSTREAM and (warning := downstream.at_chance(args.task, log)):
                say(warning)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    defaults = DEFAULTS.get(args.task, FINE_TUNING)
    if args.model == "lstm":
        defaults = replace(defaults, lr=LSTM_RATE)
    given = {field.name: getattr(args, field.name) for field in fields(Settings)}
    settings = replace(defaults, **{name: value for name, value in given.items() if value is not None})
    with TemporaryDirectory() as scratch:
        run_training(args, settings, Path(scratch))


if __name__ == "__main__":
    run(main)
