"""Train CoCoLM or EIGEN, or fine-tune on a downstream task. Running the same command again resumes.

python train.py cocolm --model google-bert/bert-base-uncased --out out/cocolm
python train.py eigen --model openai-community/gpt2 --train train.jsonl --dev dev.jsonl --out out/eigen
python train.py copa --model out/cocolm --train train.jsonl --dev val.jsonl --out out/copa
python train.py cocolm --model google-bert/bert-base-uncased --show
torchrun --nproc-per-node 8 train.py cocolm --model FacebookAI/roberta-large --train train.jsonl --out out
"""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from data_prep import sample
from data_prep.datasets.glove import read_glove
from data_prep.tasks import DOWNSTREAM, data_files, read_splits
from minicoco.items import debiased
from minicoco.settings import DEFAULTS, FINE_TUNING, LSTM_RATE, WITH_SIGN, Settings, defaults_for
from minicoco.support.arguments import PRECISION, Parser, named_number, number, run
from minicoco.support.files import checksum
from minicoco.support.messages import printable, say
from minicoco.training.identity import read_identity, resolve

if TYPE_CHECKING:
    from minicoco.training.launch import Job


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
        help="objectives, such as cocolm's relation or eigen's sign; for eigen also passage, reverse, hop",
    )
    switch(
        "--loss-weight",
        dest="loss_weights",
        nargs="+",
        action="extend",
        type=named_number,
        metavar="NAME=X",
        help="an objective's factor in the total loss",
    )
    switch("--masking", **names, help="cocolm: of connectives, eventuality, tokens (default: the first two)")
    switch(
        "--debiased",
        action="store_true",
        default=None,
        help="storycloze: train on other stories' endings as the wrong ones",
    )
    switch("--glove", type=Path, help="with --model lstm: 300-dimensional word vectors to start from")

    def setting(name: str, meaning: str, **kind: Any) -> None:
        tasks = DEFAULTS | {"eigen": WITH_SIGN, "eigen --without sign": DEFAULTS["eigen"]}
        tasks["other tasks"] = FINE_TUNING
        values = {task: getattr(settings, name.replace("-", "_")) for task, settings in tasks.items()}
        default = ", ".join(f"{task} {value}" for task, value in values.items() if value is not None)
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
        "everywhere in the model, where it is otherwise the checkpoint's",
        type=number(float, 0, 0.9),
        metavar="X",
    )
    setting(
        "freeze-embeddings", "leave the token embeddings as they are", action=argparse.BooleanOptionalAction
    )
    setting(
        "freeze-layers",
        "leave all embeddings and this many of the lowest layers as they are, which saves time and memory",
        type=number(int, 0),
        metavar="N",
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
    if args.loss_weights:
        args.loss_weights = dict(args.loss_weights)
    for option, applies in {
        "masking": args.task == "cocolm",
        "debiased": args.task == "storycloze",
        "glove": args.model == "lstm",
        "freeze-embeddings": args.model != "lstm",
        "freeze-layers": args.model != "lstm",
    }.items():
        if getattr(args, option.replace("-", "_")) and not applies:
            parser.error(f"--{option} does not apply to this task and model")
    if not (args.out or args.show):
        parser.error("--out is required")
    if args.model == "lstm" and args.task != "eigen":
        parser.error("--model lstm is a baseline for eigen only")
    if args.task in DOWNSTREAM and not args.train:
        parser.error(f"{args.task} needs --train")
    return args


def settings_of(args: argparse.Namespace, stored: dict[str, Any], items: Sequence[Any]) -> Settings:
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    given = {name: value for name, value in given.items() if value is not None}
    return resolve(defaults_for(args.task, args.model, args.without or (), items), stored, given)


def read_job(args: argparse.Namespace, scratch: Path) -> "Job":
    """Read the data that the options name. What has to be made first is made in `scratch`."""
    stored = {} if args.show else read_identity(args.out)
    stored = stored if stored.get("task") == args.task else {}

    train, dev, to_keep = args.train, args.dev, []
    if not train:
        say("no --train, so training on the built-in, model-written sample")
        # The sample changes with the code, so a run keeps a copy of the one that it began with.
        folder = args.out / "sample" if stored else scratch
        if not (folder / "dev.jsonl").exists():
            if stored:
                say("this run kept no copy of the sample; if 0.2 began it, CHANGELOG.md says how to resume")
            folder = scratch
            sample.prepare(args.task, folder)
            to_keep = [folder / "train.jsonl", folder / "dev.jsonl"]
        train, dev = folder / "train.jsonl", dev or folder / "dev.jsonl"
    items, dev_items = read_splits(args.task, train, dev, keep_shared=stored.get("keep_shared", False))
    settings = settings_of(args, stored, items)
    if settings.debiased:
        items = debiased(items, Random(settings.seed))

    paths = {"train data": train, "dev data": dev, "glove": args.glove}
    origins = {name: checksum(data_files(args.task, path)) for name, path in paths.items()}
    origins["model"] = str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model

    # From here on torch is imported, which --help and bad input need not wait for.
    from minicoco.training.launch import Job

    job = Job(args.task, args.model, items, dev_items, settings, origins, to_keep)
    if args.task in DOWNSTREAM:
        job.classes = DOWNSTREAM[args.task].classes
        job.head = DOWNSTREAM[args.task].head
    if args.model == "lstm":
        from minicoco import eigen
        from minicoco.runtime import lstm

        # Its vocabulary is the words of the samples that it will train on.
        samples = eigen.ablate(items, {"reverse"} & set(settings.without))
        texts = (text for x in samples for text in (x.passage, eigen.question(x), x.target))
        lstm.create(scratch, texts, settings.seed, partial(read_glove, args.glove) if args.glove else None)
        job.model = scratch
        origins["model weights"] = "made from the data and the seed"
    return job


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    with TemporaryDirectory() as scratch:
        job = read_job(args, Path(scratch))
        if args.show:
            print(printable(job.show()))
        else:
            job.run(args.out)


if __name__ == "__main__":
    run(main)
