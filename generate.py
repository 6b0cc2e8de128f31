"""Generate influences with an EIGEN model, or continue any text. The same command resumes a stopped --out.

python generate.py --model out/eigen --input test.jsonl --out predictions.jsonl
python generate.py --model out/eigen --passage "Plants use light." --event "more sun" --plot graph.png
python generate.py --model openai-community/gpt2 --prompt "The rain stopped, so" --decode greedy
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from data_prep.datasets import wiqa
from data_prep.influences import query, read_rows
from data_prep.reading import Row, read_jsonl, regular
from minicoco.influences import RELATIONS, Branch, Influence, as_tree
from minicoco.items import wiqa_queries
from minicoco.settings import Decoding
from minicoco.support.arguments import PRECISION, Parser, number, run
from minicoco.support.files import checksum, refuse_overwrite, stream_jsonl, write_json
from minicoco.support.messages import InputError, say

if TYPE_CHECKING:
    from minicoco.checkpoint import Checkpoint

Ask = Callable[..., Iterator[str]]


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--model", required=True, help="a GPT-2 or EIGEN model, by Hugging Face name or folder")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--input", type=Path, help="influences to generate targets for")
    mode.add_argument(
        "--questions", type=Path, help="WIQA questions to add four influences to, for train.py wiqa"
    )
    mode.add_argument("--passage", help="a process, in which to grow a graph around --event")
    mode.add_argument("--prompt", help="plain text to continue")
    add(
        "--out",
        type=Path,
        help='JSON lines: --input with "prediction", or --questions with "influences"; or a graph as JSON',
    )
    add("--event", help="with --passage: the centre of the graph")
    add("--hops", type=number(int, 1, 5), default=2, help="with --passage: how far the graph grows")
    add("--plot", type=Path, help="with --passage: draw the graph to a .png, .svg or .pdf file")
    add(
        "--decode",
        choices=["nucleus", "greedy", "consensus"],
        help="default: greedy for --input without --top-p or --seed; otherwise nucleus, as in the paper",
    )
    add("--max-new-tokens", type=number(int, 1), default=Decoding.max_new_tokens, help="the longest text")
    add("--top-p", type=number(float, 1e-6, 1), help=f"what the nucleus covers (default: {Decoding.top_p})")
    add(
        "--samples",
        type=number(int, 1, 1000),
        default=Decoding.samples,
        help="nucleus samples that a consensus chooses from",
    )
    add("--seed", type=number(int, 0), help="for sampling (default: 0)")
    add("--batch-size", type=number(int, 1), help="texts at a time (default: 512 on a CPU, 2048 on a GPU)")
    add("--precision", **PRECISION)
    args = parser.parse_args(argv)
    if args.passage is None and bool(args.input or args.questions) != bool(args.out):
        parser.error("--input and --questions need --out, and --prompt takes none")
    if (args.passage is not None) != bool(args.event and args.event.strip()):
        parser.error("--passage and a non-empty --event go together")
    if path := args.input or args.questions:
        regular(path)  # before a model is loaded for nothing
    if args.plot and (args.passage is None or args.plot.suffix.lower() not in (".png", ".svg", ".pdf")):
        parser.error("--plot needs --passage, and a name that ends in .png, .svg or .pdf")
    return args


def print_tree(branches: list[Branch]) -> None:
    for edge, more in branches:
        print(f"{'  ' * (edge.hop or 1)}{RELATIONS.get(edge.relation, edge.relation)}: {edge.target}")
        print_tree(more)


def annotate(args: argparse.Namespace, checkpoint: "Checkpoint", decoding: Decoding, ask: Ask) -> None:
    """Copy --input or --questions to --out with the generated texts. The input is read as it is needed."""
    from minicoco.eigen import relations_of

    path, known, notes = args.input or args.questions, relations_of(checkpoint), checkpoint.notes
    if args.questions and not RELATIONS.keys() <= set(known):
        raise InputError(
            f"--questions asks for causes and effects, and {args.model} knows {', '.join(known)}"
        )

    def parse_row(row: Row) -> tuple[Row, list[Influence]]:
        if args.questions:
            return row, wiqa_queries(wiqa.question(row))
        asked = query(row)
        if notes.get("task") == "eigen":
            # Unlike `known`, this lets a model without reverses be scored on them (Table 6).
            if asked.relation not in notes.get("relations", RELATIONS):
                raise ValueError(f"unknown relation {asked.relation!r}; the model knows {', '.join(known)}")
            if "passage" not in row and "passage" not in notes["without"]:
                raise KeyError("passage")
        return row, [asked]

    read = partial(read_rows if args.input else read_jsonl, path, parse_row)
    total = sum(1 for _ in read())  # so a bad line stops it before any work

    def records_after(done: int) -> Iterator[Row]:
        if done:
            say(f"resuming {args.out} after row {done:,} of {total:,}")
        each = 1 if args.input else 4
        texts = ask((asked for _, queries in read() for asked in queries), skip=each * done)
        rows = tqdm(islice(read(), done, None), initial=done, total=total, unit="row", delay=2, disable=None)
        for (row, _), *answers in zip(rows, *[texts] * each, strict=True):
            yield row | ({"prediction": answers[0]} if args.input else {"influences": answers})

    model = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in checkpoint.files]
    job = checksum([path]), bool(args.input), model, replace(decoding, batch_size=None, precision=None)
    stream_jsonl(args.out, job, records_after)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)

    from minicoco import eigen  # here, so that --help answers at once
    from minicoco.checkpoint import Checkpoint
    from minicoco.runtime import devices
    from minicoco.sampling import complete

    checkpoint = Checkpoint(args.model, causal=True)
    model, tokenizer = checkpoint.load().to(devices.choose()), checkpoint.tokenizer
    # Greedy text scores best against a target. A graph needs the variety of samples.
    method = args.decode or (
        "greedy" if args.input and args.top_p is None and args.seed is None else "nucleus"
    )
    top_p, seed = args.top_p or Decoding.top_p, args.seed or 0
    decoding = Decoding(
        method, args.max_new_tokens, top_p, args.samples, seed, args.batch_size, args.precision
    )
    ask = partial(eigen.answer, model, checkpoint, decoding=decoding)
    if args.out:
        refuse_overwrite(args.out, args.input, args.questions, *checkpoint.files)
    if args.input or args.questions:
        annotate(args, checkpoint, decoding, ask)
    elif args.event:
        event, passage = " ".join(args.event.split()), " ".join(args.passage.split())
        edges = eigen.grow_graph(passage, event, args.hops, ask, eigen.relations_of(checkpoint))
        print(event)
        print_tree(as_tree(event, edges))
        if args.out:
            links = [dict(source=e.source, relation=e.relation, target=e.target, hop=e.hop) for e in edges]
            nodes = list(dict.fromkeys([event, *(edge.target for edge in edges)]))
            write_json(args.out, {"passage": passage, "event": event, "nodes": nodes, "edges": links})
        if args.plot:
            from minicoco.support.drawing import plot_graph

            plot_graph(event, edges, args.plot)
    else:
        tokens = tokenizer.encode(args.prompt) or [tokenizer.first]
        print(args.prompt + next(complete(model, tokenizer, [tokens], decoding)))


if __name__ == "__main__":
    run(main)
