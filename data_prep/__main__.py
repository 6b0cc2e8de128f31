"""Prepare training data.

python -m data_prep walks --graph edges.tsv --out data/walks --count 100000
python -m data_prep influences --graphs graphs.jsonl --split-of wiqa/train.jsonl --out data/train.jsonl
python -m data_prep influences --questions test.jsonl --out data/test.jsonl
python -m data_prep influences --table mine.csv --out data/train.jsonl --dev-out data/dev.jsonl
python -m data_prep download wiqa --out data/wiqa
python -m data_prep retrieve --graph edges.tsv --stories val.csv --out data/val.csv
python -m data_prep sample eigen --out data/sample
"""

import argparse
from pathlib import Path

from data_prep import built_in, download
from data_prep.datasets import downloads, storycloze, wiqa
from data_prep.datasets.edge_lists import read_graph
from data_prep.influences import hold_out, read_influences, with_reverses, write_influences
from data_prep.retrieve import BM25
from data_prep.walks import DEV_SHARE, make_walks
from minicoco.support.arguments import Parser, number, run
from minicoco.support.files import refuse_overwrite
from minicoco.support.messages import InputError
from minicoco.walker import MAX_HOPS


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(prog="python -m data_prep" if __name__ == "__main__" else None, description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser(
        "walks", help="walk an event graph, for CoCoLM", description=__doc__
    ).add_argument
    add(
        "--graph",
        type=Path,
        action="append",
        required=True,
        help="an edge list, or ASER, ConceptNet or ATOMIC as published; repeat to merge several",
    )
    add("--out", type=Path, required=True, help="the folder for train.jsonl, dev.jsonl and walks.png")
    add("--count", type=number(int, 1), help="walks in both files together (default: two for each edge)")
    add("--seed", type=number(int, 0), default=0, help="for the split and the walks")
    add("--dev-share", type=number(float, 0, 0.5), default=DEV_SHARE, help="of the event pairs, held out")
    add("--max-hops", type=number(int, 1, 20), default=MAX_HOPS, help="edges in the longest walk")
    add(
        "--turn",
        type=number(float, 0, 1),
        default=0.0,
        help="share of so/because and before/after edges to read backwards",
    )

    command = commands.add_parser("influences", help="make samples for EIGEN", description=__doc__)
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("--graphs", type=Path, help="influence graphs, one JSON object a line")
    source.add_argument("--questions", type=Path, help="WIQA questions, one JSON object a line")
    source.add_argument(
        "--table", type=Path, help="your own: source, relation, target, and any passage and hop"
    )
    command.add_argument(
        "--split-of", type=Path, help="with --graphs: keep the paragraphs of this question file"
    )
    command.add_argument("--out", type=Path, required=True, help="the file to write")
    command.add_argument("--dev-out", type=Path, help="hold every tenth passage out, in this file")
    command.add_argument(
        "--dev-topics",
        nargs="+",
        metavar="WORD",
        help="with --dev-out: hold out the passages with these words",
    )
    command.add_argument(
        "--reverse",
        action=argparse.BooleanOptionalAction,
        help="add helped-by and hurt-by samples (default: for --graphs only)",
    )

    add = commands.add_parser("download", help="fetch a public data set", description=__doc__).add_argument
    add("name", type=str.lower, choices=[*downloads.SOURCES, *downloads.BY_HAND])
    add("--out", type=Path, required=True, help="the folder for its files")

    add = commands.add_parser("sample", help="prepare the built-in sample", description=__doc__).add_argument
    add("task", choices=["cocolm", "eigen"])
    add("--out", type=Path, required=True, help="the folder for train.jsonl and dev.jsonl")

    add = commands.add_parser(
        "retrieve", help="add graph events to Story Cloze", description=__doc__
    ).add_argument
    add("--graph", type=Path, action="append", required=True, help="an edge list, whose events are searched")
    add("--stories", type=Path, required=True, help="a Story Cloze file")
    add("--out", type=Path, required=True, help="a copy with the five best events for each sentence")
    return parser.parse_args(argv)


def make_influences(args: argparse.Namespace) -> None:
    if (args.split_of and not args.graphs) or (args.dev_topics and not args.dev_out):
        raise InputError("--split-of needs --graphs, and --dev-topics needs --dev-out")
    if args.dev_out and args.dev_out.resolve() == args.out.resolve():
        raise InputError("--out and --dev-out are the same file")
    for out in filter(None, (args.out, args.dev_out)):
        refuse_overwrite(out, args.graphs, args.questions, args.table, args.split_of)
    if args.graphs:
        samples = wiqa.read_graphs(args.graphs, args.split_of)
    else:
        samples = read_influences(args.table) if args.table else wiqa.read_questions(args.questions)
    parts = hold_out(samples, args.dev_topics) if args.dev_out else [samples]
    if args.reverse or (args.graphs and args.reverse is None):
        parts = list(map(with_reverses, parts))
    for part, out in zip(parts, (args.out, args.dev_out), strict=False):
        write_influences(part, out)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    if args.command == "walks":
        make_walks(args.graph, args.out, args.count, args.seed, args.dev_share, args.max_hops, args.turn)
    elif args.command == "influences":
        make_influences(args)
    elif args.command == "download":
        download.download(args.name, args.out)
    elif args.command == "retrieve":
        refuse_overwrite(args.out, args.stories, *args.graph)
        events = read_graph(args.graph).events
        if not events:
            raise InputError("the graph has no events to retrieve")
        storycloze.add_retrieved(args.stories, args.out, BM25(list(events)).top)
    else:
        built_in.prepare(args.task, args.out)


if __name__ == "__main__":
    run(main)
