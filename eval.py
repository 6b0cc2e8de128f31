"""Score a model or its predictions. Every score comes with an interval and a trivial baseline.

python eval.py generations predictions.jsonl
python eval.py signs --model out/eigen --data test.jsonl
python eval.py signs --model out/eigen --passage "Plants use light." --source "more sun" --target "growth"
python eval.py probe --model out/cocolm --text "Jim yells at Bob [MASK] Bob is upset."
python eval.py probe --model out/cocolm --data walks/dev.jsonl --json
python eval.py copa --model out/copa --data copa-test.xml
python eval.py compare out/base/predictions-test.jsonl out/ours/predictions-test.jsonl
python eval.py compare out/base*/predictions-test.jsonl --against out/ours*/predictions-test.jsonl
"""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_prep.datasets import predictions
from data_prep.tasks import DOWNSTREAM, data_files, read_items
from minicoco.influences import Influence
from minicoco.scoring import comparison, reports
from minicoco.scoring.answers import with_meteor
from minicoco.scoring.reports import Report
from minicoco.support.arguments import Parser, number, run
from minicoco.support.files import refuse_overwrite, write_jsonl
from minicoco.support.messages import printable, say

# torch takes a second to import. --help and scoring a file do not need it, so whatever imports it is
# itself imported inside the commands that run a model.
if TYPE_CHECKING:
    from minicoco.checkpoint import Checkpoint


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=purpose, description=__doc__)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    scoring = command("generations", "BLEU, ROUGE-L and polarity")
    scoring.set_defaults(handle=generations)
    scoring.add_argument("file", type=Path, metavar="FILE", help="what generate.py wrote")

    comparing = command("compare", "B minus A, paired")
    comparing.set_defaults(handle=compare)
    add = comparing.add_argument
    files: dict[str, Any] = {"type": Path, "nargs": "+", "metavar": "FILE"}
    add("files", **files, help="predictions A and B for the same items; with --against, the runs of A")
    add("--against", **files, action="extend", help="the runs of B, one file for each training seed")
    add("--show", type=number(int, 0), default=10, help="examples on which they differ")

    for add in (scoring.add_argument, comparing.add_argument):
        add("--brief", action="store_true", help="no scores by relation, hop or type")
        add("--meteor", action="store_true", help="add METEOR, which needs pycocoevalcap and Java")

    signing = command("signs", "does one event help or hurt another?")
    signing.set_defaults(handle=signs)
    add = signing.add_argument
    add("--model", required=True, help="a GPT-2 or EIGEN model, by Hugging Face name or folder")
    asked = signing.add_mutually_exclusive_group(required=True)
    asked.add_argument("--data", type=Path, help="influences: how often is the true sign the likelier?")
    asked.add_argument("--source", help="one cause, to judge with --target")
    add("--target", help="with --source: the effect")
    add("--passage", help="with --source: the process, unless the model was trained without passages")
    add("--hop", type=number(int, 1), default=1, help="with --source: the edges from it to the target")
    add("--out", type=Path, help="with --data: save both log-probabilities of each sample")

    probing = command("probe", "fill a [MASK]")
    probing.set_defaults(handle=probe)
    probing.add_argument("--model", required=True, help="BERT or RoBERTa, by Hugging Face name or folder")
    what = probing.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="text with one [MASK], whatever the model calls it")
    what.add_argument("--data", type=Path, help="walks, whose connectives the model must predict")
    probing.add_argument("--top", type=number(int, 1), default=5, help="with --text: tokens to show")
    probing.add_argument("--out", type=Path, help="with --data: save the predictions")

    for name in DOWNSTREAM:
        task = command(name, f"a model that train.py {name} made")
        task.set_defaults(handle=downstream_task, zero_shot=False)
        add = task.add_argument
        add("--model", required=True, help="the --out of that run")
        add("--data", type=Path, required=True, help="the task's own file or folder")
        add(
            "--out",
            type=Path,
            help="for the predictions (default: predictions-DATA.jsonl in the model's folder)",
        )
        add("--batch-size", type=number(int, 1), default=32, help="items at a time")
        if name == "copa":
            add("--zero-shot", action="store_true", help="any encoder: choose by how likely because or so is")

    args = parser.parse_args(argv)
    if args.command == "compare" and not args.against:
        if len(args.files) != 2:
            parser.error("give two files, or the runs of each side, as in A1 A2 A3 --against B1 B2 B3")
        args.against = [args.files.pop()]
    if args.command in ("probe", "signs") and args.out and not args.data:
        parser.error("--out needs --data")
    if args.command == "signs" and (args.source is None) != (args.target is None):
        parser.error("--source and --target go together")
    if args.command == "signs" and args.data and args.passage is not None:
        parser.error("--passage goes with --source; the rows of --data have their own")
    return args


def generations(args: argparse.Namespace) -> Report:
    answers, metric = predictions.read_answers(args.file, args.brief)
    with with_meteor(metric) if args.meteor else nullcontext(metric) as metric:
        return reports.score(answers, metric)


def compare(args: argparse.Namespace) -> Report:
    a, metric = predictions.read_runs(args.files, args.brief)
    b, _ = predictions.read_runs(args.against, args.brief)
    with with_meteor(metric) if args.meteor else nullcontext(metric) as metric:
        return comparison.compare(a, b, metric, args.show)


def open_model(args: argparse.Namespace, causal: bool = False) -> "Checkpoint":
    from minicoco.checkpoint import Checkpoint

    checkpoint = Checkpoint(args.model, causal)
    if args.out:
        refuse_overwrite(args.out, *data_files(args.command, args.data), *checkpoint.files)
    return checkpoint


def signs(args: argparse.Namespace) -> Report:
    from data_prep.queries import judge_file, passage_for
    from minicoco.runtime import devices
    from minicoco.signs import confidence

    checkpoint = open_model(args, causal=True)
    model = checkpoint.load(heads={}).to(devices.choose())
    if not args.data:
        sample = Influence(passage_for(checkpoint, args.passage), args.source, "helps", args.hop, args.target)
        [helps] = confidence(model, checkpoint, [sample])
        return reports.sign(args.source, args.target, helps)
    records = judge_file(model, checkpoint, args.data)
    if args.out:
        write_jsonl(args.out, records)
    return reports.score(*predictions.label_answers(records))


def probe(args: argparse.Namespace) -> Report:
    walks = read_items("cocolm", args.data, "test") if args.data else None

    from minicoco.probe import probe_connectives, probe_text
    from minicoco.runtime import devices

    checkpoint = open_model(args)
    model = checkpoint.load(heads={}).to(devices.choose())
    if walks is None:
        return reports.tokens(probe_text(model, checkpoint.tokenizer, args.text, args.top))
    items, connectives = probe_connectives(model, checkpoint.tokenizer, walks)
    records = predictions.label_records(predictions.PROBE, items, connectives)
    if args.out:
        write_jsonl(args.out, records)
    return reports.score(*predictions.label_answers(records))


def downstream_task(args: argparse.Namespace) -> Report:
    items = read_items(args.command, args.data, "test")
    classes = DOWNSTREAM[args.command].classes

    from minicoco.probe import copa_zero_shot
    from minicoco.runtime import devices
    from minicoco.training.classifying import classify

    checkpoint = open_model(args)
    if args.zero_shot:
        chosen = copa_zero_shot(checkpoint.load(heads={}).to(devices.choose()), checkpoint.tokenizer, items)
    else:
        chosen = classify(checkpoint, args.command, classes, items, args.batch_size, devices.choose())
    records = predictions.label_records(args.command, items, [classes[i] for i in chosen])
    out = args.out
    if out:
        write_jsonl(out, records)
    else:
        out = predictions.save_by_default(records, args.model, args.data, args.zero_shot)
    say(f"the predictions are in {out}")
    if items[0].label is None:
        return reports.unscored(len(items), out)
    return reports.score(*predictions.label_answers(records))


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    report = args.handle(args)
    print(json.dumps(report.result) if args.json else printable(report.text))


if __name__ == "__main__":
    run(main)
