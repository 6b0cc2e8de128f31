"""Score a model or its predictions. Every score comes with an interval and a trivial baseline.

python eval.py generations predictions.jsonl
python eval.py probe --model out/cocolm --text "Jim yells at Bob [MASK] Bob is upset."
python eval.py probe --model out/cocolm --data walks/dev.jsonl --json
python eval.py copa --model out/copa --data copa-test.xml
python eval.py compare out/base/predictions-test.jsonl out/ours/predictions-test.jsonl
"""

import argparse
import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from data_prep.predictions import label_answer, label_metric, label_record, read_answers
from data_prep.tasks import DOWNSTREAM, data_files, read_items
from minicoco.graph import CONNECTIVES
from minicoco.items import Item
from minicoco.scoring import reports
from minicoco.scoring.meteor import Meteor
from minicoco.support.arguments import Parser, number, run
from minicoco.support.files import refuse_overwrite, write_jsonl
from minicoco.support.messages import InputError, say


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=purpose, description=__doc__)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    scoring = command("generations", "BLEU, ROUGE-L and polarity")
    comparing = command("compare", "B minus A, paired")
    scoring.add_argument("files", type=Path, nargs=1, metavar="FILE", help="what generate.py wrote")
    comparing.add_argument(
        "files", type=Path, nargs=2, metavar="FILE", help="predictions A and B for the same items"
    )
    comparing.add_argument("--show", type=number(int, 0), default=10, help="examples on which they differ")
    for files in (scoring, comparing):
        files.add_argument("--brief", action="store_true", help="no scores by relation, hop or type")
        files.add_argument(
            "--meteor", action="store_true", help="add METEOR, which needs pycocoevalcap and Java"
        )

    probing = command("probe", "fill a [MASK]")
    probing.add_argument("--model", required=True, help="BERT or RoBERTa, by Hugging Face name or folder")
    what = probing.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="text with one [MASK], whatever the model calls it")
    what.add_argument("--data", type=Path, help="walks, whose connectives the model must predict")
    probing.add_argument("--top", type=number(int, 1), default=5, help="with --text: tokens to show")
    probing.add_argument("--out", type=Path, help="with --data: save the predictions")

    for name in DOWNSTREAM:
        add = command(name, f"a model that train.py {name} made").add_argument
        add("--model", required=True, help="the --out of that run")
        add("--data", type=Path, required=True, help="the task's own file, or for matres its folder")
        add(
            "--out",
            type=Path,
            help="for the predictions (default: predictions-DATA.jsonl in the model's folder)",
        )
        add("--batch-size", type=number(int, 1), default=32, help="items at a time")
        if name == "copa":
            add("--zero-shot", action="store_true", help="any encoder: choose by how likely because or so is")
    args = parser.parse_args(argv)
    if args.command == "probe" and args.out and not args.data:
        parser.error("--out needs --data")
    return args


def score_files(args: argparse.Namespace) -> reports.Report:
    (answers, metric), *other = (read_answers(path, args.brief) for path in args.files)
    if args.meteor and not metric.generative:
        raise InputError("--meteor scores generated text, and these are labels")
    with Meteor() if args.meteor else nullcontext() as meteor:
        metric = metric.with_meteor(meteor) if meteor else metric
        if other:
            return reports.compare(answers, other[0][0], metric, args.show)
        return reports.score(answers, metric)


def save_and_score(
    task: str, items: Sequence[Item], predictions: list[str], out: Path | None
) -> reports.Report:
    records = [label_record(task, *pair) for pair in zip(items, predictions, strict=True)]
    if out:
        write_jsonl(out, records)
    if items[0].label is None:
        message = f"the data has no labels; {len(items)} predictions are in {out}"
        return {"n": len(items), "predictions": str(out)}, message
    return reports.score([label_answer(record) for record in records], label_metric(task))


def probe(args: argparse.Namespace) -> reports.Report:
    walks = read_items("cocolm", args.data, "test") if args.data else []
    edges = sorted({edge for w in walks for edge in zip(w.events, w.relations, w.events[1:], strict=False)})

    from minicoco.checkpoint import Checkpoint
    from minicoco.probe import connective_probabilities, probe_text
    from minicoco.runtime import devices  # here, so that --help and scoring need no torch

    checkpoint = Checkpoint(args.model, causal=False)
    if args.out:
        refuse_overwrite(args.out, args.data, *checkpoint.files)
    model = checkpoint.load().to(devices.choose())
    if not edges:
        best = probe_text(model, checkpoint.tokenizer, args.text, args.top)
        result = {"predictions": [{"token": token, "probability": p} for token, p in best]}
        return result, "\n".join(f"{p:6.1%}  {token}" for token, p in best)
    # Only connectives that the data has compete, or a model would gain by learning which those are.
    present = sorted({relation for _, relation, _ in edges})
    probabilities = connective_probabilities(model, checkpoint.tokenizer, [(a, b) for a, _, b in edges])
    chosen = probabilities[:, [list(CONNECTIVES).index(relation) for relation in present]].argmax(-1)
    items = [Item(((f"{a} [MASK] {b}",),), CONNECTIVES[r], " | ".join(sorted((a, b)))) for a, r, b in edges]
    return save_and_score("probe", items, [CONNECTIVES[present[i]] for i in chosen.tolist()], args.out)


def downstream_task(args: argparse.Namespace) -> reports.Report:
    name, zero_shot = args.command, getattr(args, "zero_shot", False)
    items, classes = read_items(name, args.data, "test"), DOWNSTREAM[name].classes
    model, stem = Path(args.model), f"predictions-{args.data.resolve().stem}{'-zero-shot' * zero_shot}"
    out = args.out or (model / f"{stem}.jsonl" if model.is_dir() else Path(f"{stem}-{model.name}.jsonl"))

    from minicoco import downstream
    from minicoco.checkpoint import Checkpoint
    from minicoco.probe import copa_zero_shot
    from minicoco.runtime import devices

    checkpoint, device = Checkpoint(args.model, causal=False), devices.choose()
    refuse_overwrite(out, *data_files(name, args.data), *checkpoint.files)
    if zero_shot:
        chosen = copa_zero_shot(checkpoint.load().to(device), checkpoint.tokenizer, items)
    else:
        chosen = downstream.classify(checkpoint, name, classes, items, args.batch_size, device)
    report = save_and_score(name, items, [classes[i] for i in chosen], out)
    say(f"the predictions are in {out}")
    return report


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    handle = (
        downstream_task if args.command in DOWNSTREAM else probe if args.command == "probe" else score_files
    )
    result, readable = handle(args)
    print(json.dumps(result) if args.json else readable)


if __name__ == "__main__":
    run(main)
