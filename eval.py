"""Score a model or its predictions. Every score comes with an interval and a trivial baseline.

python eval.py generations predictions.jsonl
python eval.py signs --model out/eigen --data test.jsonl
python eval.py signs --model out/eigen --passage "Plants use light." --source "more sun" --target "growth"
python eval.py probe --model out/cocolm --text "Jim yells at Bob [MASK] Bob is upset."
python eval.py probe --model out/cocolm --data walks/dev.jsonl --json
python eval.py links --model out/cocolm --text "i am late because i miss the bus"
python eval.py links --model out/cocolm --data edges.tsv --out links.jsonl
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
from data_prep.edges import read_links, typed_link
from data_prep.tasks import DOWNSTREAM, data_files, read_items
from minicoco.influences import Influence
from minicoco.scoring import comparison, ranking, reports
from minicoco.scoring.answers import with_meteor
from minicoco.scoring.reports import Report
from minicoco.support.arguments import Parser, number, run
from minicoco.support.files import refuse_overwrite, write_jsonl
from minicoco.support.messages import printable, say
from minicoco.walker import Walk

# torch takes a second to import. --help and scoring a file do not need it, so whatever imports it is
# itself imported inside the commands that run a model.
if TYPE_CHECKING:
    from minicoco.checkpoint import Checkpoint


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        # A user's own task may have the name of a built-in command, and then takes its place.
        replaces = name in commands.choices
        if replaces:
            del commands.choices[name]
        parser = commands.add_parser(name, help=purpose, description=__doc__)
        parser.set_defaults(replaces=replaces)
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
    what.add_argument(
        "--data", type=Path, help="an edge list or walks, whose connectives the model must predict"
    )
    probing.add_argument("--top", type=number(int, 1), default=5, help="with --text: tokens to show")
    probing.add_argument("--out", type=Path, help="with --data: save the predictions")

    scorer: dict[str, Any] = {
        "choices": list(reports.SCORERS),
        "help": "default: the first that the model has",
    }
    linking = command("links", 'how likely is "A because B"?')
    linking.set_defaults(handle=links)
    add = linking.add_argument
    add("--model", required=True, help="a CoCoLM, BERT or RoBERTa model, by Hugging Face name or folder")
    what = linking.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="one link; if it has several connectives, put one in [brackets]")
    what.add_argument("--data", type=Path, help="an edge list or walks")
    add(
        "--rivals", type=number(int, 0, 1000), default=4, help="with --data: other tails to rank each against"
    )
    add("--seed", type=int, default=0, help="with --data: for drawing the rivals")
    add("--scorer", **scorer)
    add("--out", type=Path, help="with --data: save each link's probability and rank")

    for name in DOWNSTREAM:
        task = command(name, f"a model that train.py {name} made")
        task.set_defaults(handle=downstream_task, zero_shot=False, scorer=None)
        add = task.add_argument
        add("--model", required=True, help="the --out of that run")
        add("--data", type=Path, required=True, help="the task's own file or folder")
        add(
            "--out",
            type=Path,
            help="for the predictions (default: predictions-DATA.jsonl in the model's folder)",
        )
        add("--batch-size", type=number(int, 1), default=32, help="items at a time")
        if name in ("copa", "storycloze"):
            add("--zero-shot", action="store_true", help="ask an encoder that was not fine-tuned on the task")
            add("--scorer", **scorer)

    args = parser.parse_args(argv)
    if args.replaces:
        say(f"your task {args.command} hides the built-in command of that name; rename it to have both")
    if args.handle is downstream_task and args.scorer and not args.zero_shot:
        parser.error("--scorer goes with --zero-shot")
    if args.handle is compare and not args.against:
        if len(args.files) != 2:
            parser.error("give two files, or the runs of each side, as in A1 A2 A3 --against B1 B2 B3")
        args.against = [args.files.pop()]
    if args.handle in (probe, signs, links) and args.out and not args.data:
        parser.error("--out needs --data")
    if args.handle is signs and (args.source is None) != (args.target is None):
        parser.error("--source and --target go together")
    if args.handle is signs and args.data and args.passage is not None:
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
    edges, _ = read_links(args.data) if args.data else ([], [])

    from minicoco.probe import probe_connectives, probe_text
    from minicoco.runtime import devices

    checkpoint = open_model(args)
    model = checkpoint.load(heads={}).to(devices.choose())
    if not args.data:
        return reports.tokens(probe_text(model, checkpoint.tokenizer, args.text, args.top))
    walks = [Walk([head, tail], [relation]) for head, relation, tail in edges]
    items, connectives = probe_connectives(model, checkpoint.tokenizer, walks)
    records = predictions.label_records(predictions.PROBE, items, connectives)
    if args.out:
        write_jsonl(args.out, records)
    return reports.score(*predictions.label_answers(records))


def links(args: argparse.Namespace) -> Report:
    edges, cooccurring = read_links(args.data) if args.data else ([typed_link(args.text)], [])

    from minicoco.links import score

    scored = score(open_model(args), edges, args.rivals, cooccurring, args.scorer, args.seed)
    if not args.data:
        return reports.with_scorer(ranking.one(scored[0]), scored[0].scorer)
    records = [predictions.link_record(link) for link in scored]
    if args.out:
        write_jsonl(args.out, records)
    answers, _ = predictions.label_answers(records)
    return reports.with_scorer(ranking.report(scored, answers), scored[0].scorer)


def downstream_task(args: argparse.Namespace) -> Report:
    items = read_items(args.command, args.data, "test")
    classes = DOWNSTREAM[args.command].classes

    from minicoco import zero_shot
    from minicoco.runtime import devices
    from minicoco.training.classifying import classify

    checkpoint = open_model(args)
    scorer = None
    if args.zero_shot:
        chosen, scorer = zero_shot.choose(checkpoint, args.command, items, args.scorer, devices.choose())
    else:
        chosen = classify(checkpoint, args.command, classes, items, args.batch_size, devices.choose())
    records = predictions.label_records(args.command, items, [classes[i] for i in chosen])
    if scorer:
        records = [record | {"scorer": scorer} for record in records]
    out = args.out
    if out:
        write_jsonl(out, records)
    else:
        out = predictions.save_by_default(records, args.model, args.data, args.zero_shot, args.scorer)
    say(f"the predictions are in {out}")
    if items[0].label is None:
        report = reports.unscored(len(items), out)
    else:
        report = reports.score(*predictions.label_answers(records))
    return reports.with_scorer(report, scorer) if scorer else report


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    report = args.handle(args)
    print(json.dumps(report.result) if args.json else printable(report.text))


if __name__ == "__main__":
    run(main)
