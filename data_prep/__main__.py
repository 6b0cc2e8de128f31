"""Prepare training data.

python -m data_prep mine --text stories.txt --text notes/ --out edges.tsv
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

from data_prep import download, sample
from data_prep.datasets import downloads
from data_prep.influences import make_influences
from data_prep.mine import mine
from data_prep.retrieve import retrieve
from data_prep.walks import DEV_SHARE, make_walks
from minicoco.support.arguments import Parser, number, run
from minicoco.support.messages import InputError
from minicoco.walker import MAX_HOPS


def mine_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--text",
        type=Path,
        action="append",
        required=True,
        metavar="PATH",
        help="English text, packed as .gz or not, or a folder of .txt and .md files; repeat for several",
    )
    add("--out", type=Path, required=True, metavar="FILE", help="the edge list to write")


def walks_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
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


def influences_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--graphs", type=Path, help="influence graphs, one JSON object a line")
    source("--questions", type=Path, help="WIQA questions, one JSON object a line")
    source("--table", type=Path, help="your own: source, relation or sign, target, and any passage and hop")

    which = parser.add_mutually_exclusive_group().add_argument
    which("--split-of", type=Path, help="with --graphs: keep the paragraphs of this question file")
    which("--all-graphs", action="store_true", help="with --graphs: keep every graph in the file")

    add = parser.add_argument
    add("--out", type=Path, required=True, help="the file to write")
    add("--dev-out", type=Path, help="hold every tenth passage out, in this file")
    add("--dev-topics", nargs="+", metavar="WORD", help="with --dev-out: hold out passages with these words")
    add(
        "--reverse",
        action=argparse.BooleanOptionalAction,
        help="add helped-by and hurt-by samples (default: for --graphs only)",
    )


def check_influences_options(args: argparse.Namespace) -> None:
    chose_graphs = args.split_of or args.all_graphs
    if args.graphs and not chose_graphs:
        raise InputError(
            "WIQA's file of graphs holds its test passages too, so --graphs needs either "
            "--split-of QUESTIONS, to keep one split, or --all-graphs"
        )
    if chose_graphs and not args.graphs:
        raise InputError("--split-of and --all-graphs need --graphs")
    if args.dev_topics and not args.dev_out:
        raise InputError("--dev-topics needs --dev-out")


def download_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", type=str.lower, choices=[*downloads.SOURCES, *downloads.BY_HAND])
    add("--out", type=Path, required=True, help="the folder for its files")


def sample_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", choices=["cocolm", "eigen"])
    add("--out", type=Path, required=True, help="the folder for train.jsonl and dev.jsonl")


def retrieve_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--graph", type=Path, action="append", required=True, help="an edge list, whose events are searched")
    add("--stories", type=Path, required=True, help="a Story Cloze file")
    add("--out", type=Path, required=True, help="a copy with the five best events for each sentence")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(prog="python -m data_prep" if __name__ == "__main__" else None, description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=__doc__)

    mine_options(command("mine", "find an event graph in plain text"))
    walks_options(command("walks", "walk an event graph, for CoCoLM"))
    influences_options(command("influences", "make samples for EIGEN"))
    download_options(command("download", "fetch a public data set"))
    sample_options(command("sample", "prepare the built-in sample"))
    retrieve_options(command("retrieve", "add graph events to Story Cloze"))

    args = parser.parse_args(argv)
    if args.command == "influences":
        check_influences_options(args)
    return args


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    if args.command == "mine":
        mine(args.text, args.out)
    elif args.command == "walks":
        make_walks(args.graph, args.out, args.count, args.seed, args.dev_share, args.max_hops, args.turn)
    elif args.command == "influences":
        make_influences(
            args.out,
            graphs=args.graphs,
            split_of=args.split_of,
            questions=args.questions,
            table=args.table,
            dev_out=args.dev_out,
            dev_topics=args.dev_topics,
            reverse=args.reverse,
        )
    elif args.command == "download":
        download.download(args.name, args.out)
    elif args.command == "sample":
        sample.prepare(args.task, args.out)
    else:
        retrieve(args.graph, args.stories, args.out)


if __name__ == "__main__":
    run(main)
