"""Score generated influences, or probe what an encoder knows.

python eval.py generations predictions.jsonl
python eval.py probe --model out/cocolm --text "Jim yells at Bob [MASK] Bob is upset."
python eval.py probe --model out/cocolm --data walks/dev.jsonl --json
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from data_prep.influences import kind
from data_prep.reading import Row, read_jsonl, text
from data_prep.walks import read_walks
from minicoco import metrics
from minicoco.cli import Parser, number, run
from minicoco.influences import REVERSE

Report = tuple[dict[str, Any], str]  # for --json, and for people
CONSTANT = "more"  # the trivial answer, which gets many polarities right


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    scoring = commands.add_parser("generations", help="BLEU, ROUGE-L and polarity", description=__doc__)
    scoring.add_argument("file", type=Path, help="what generate.py wrote")
    scoring.add_argument("--brief", action="store_true", help="no scores by relation and hop")
    probing = commands.add_parser("probe", help="fill a [MASK]", description=__doc__)
    probing.add_argument("--model", required=True, help="BERT or RoBERTa, by Hugging Face name or folder")
    what = probing.add_mutually_exclusive_group(required=True)
    what.add_argument("--text", help="text with one [MASK], whatever the model calls it")
    what.add_argument("--data", type=Path, help="walks, whose connectives the model must predict")
    probing.add_argument("--top", type=number(int, 1), default=5, help="with --text: tokens to show")
    for command in (scoring, probing):
        command.add_argument("--json", action="store_true", help="print one JSON object")
    return parser.parse_args(argv)


def generations(path: Path, brief: bool) -> Report:
    """EIGEN's Tables 2 and 3, with forward and reverse relations apart."""
    overall, constant, groups = [], [], defaultdict(list)

    def read(row: Row) -> tuple[str, str, list[str]]:
        names = []
        if row.get("relation") is not None:
            relation, hop = kind(row)
            names = ["forward" if relation in REVERSE else "reverse", relation, f"{relation} {hop}-hop"]
            names = names[: 1 if brief else 3 if hop else 2]
        return text(row["prediction"], "prediction", empty=True), text(row["target"], "target"), names

    for prediction, target, names in read_jsonl(path, read):
        overall.append(metrics.counts(prediction=prediction, reference=target))
        constant.append(metrics.counts(prediction=CONSTANT, reference=target))
        for name in names:
            groups[name].append(overall[-1])
    order = sorted(groups, key=lambda name: (name not in ("forward", "reverse"), "-by" in name, name))
    by_group = {name: metrics.scores(groups[name]) for name in order}
    scores, baseline = metrics.scores(overall), metrics.scores(constant)
    lines = [f"{'':16}" + "".join(f"{key:>9}" for key in scores)]
    for name, row in {"all": scores, f'always "{CONSTANT}"': baseline, **by_group}.items():
        lines.append(f"{name:16}{row['n']:9}" + "".join(f"{value:9.2f}" for value in list(row.values())[1:]))
    result = scores | {"constant": baseline, "groups": by_group, "settings": metrics.SETTINGS}
    return result, "\n".join([*lines, metrics.SETTINGS])


def probe(args: argparse.Namespace) -> Report:
    walks = read_walks(args.data) if args.data else None

    from minicoco import devices  # here, so that --help and scoring need no torch
    from minicoco.checkpoint import Checkpoint
    from minicoco.probe import probe_connectives, probe_text

    source = Checkpoint(args.model, causal=False)
    model = source.load().to(devices.choose())
    if walks:
        scores = probe_connectives(model, source.tokenizer, walks)
        return (
            scores,
            "connective P@1 {accuracy:.1f} on {n} edges (the commonest connective: {majority:.1f})".format(
                **scores
            ),
        )
    best = probe_text(model, source.tokenizer, args.text, args.top)
    result = {"predictions": [{"token": token, "probability": p} for token, p in best]}
    return result, "\n".join(f"{p:6.1%}  {token}" for token, p in best)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    result, readable = generations(args.file, args.brief) if args.command == "generations" else probe(args)
    print(json.dumps(result) if args.json else readable)


if __name__ == "__main__":
    run(main)
