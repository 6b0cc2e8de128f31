"""Generate influences with an EIGEN model, or continue any text.

python generate.py --model out/eigen --input test.jsonl --out predictions.jsonl
python generate.py --model out/eigen --passage "Plants use light." --event "more sun" --plot graph.png
python generate.py --model openai-community/gpt2 --prompt "The rain stopped, so" --decode greedy
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from data_prep import wiqa
from data_prep.influences import query
from data_prep.reading import Row, read_jsonl
from minicoco.cli import Parser, number, run
from minicoco.errors import InputError
from minicoco.files import refuse_overwrite, write_jsonl
from minicoco.influences import RELATIONS, Influence
from minicoco.items import wiqa_queries
from minicoco.settings import Decoding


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
    add("--out", type=Path, help='a copy of --input with "prediction", or of --questions with "influences"')
    add("--event", help="with --passage: the centre of the graph")
    add("--hops", type=number(int, 1, 5), default=2, help="with --passage: how far the graph grows")
    add("--plot", type=Path, help="with --passage: draw the graph to a .png, .svg or .pdf file")
    add(
        "--decode",
        choices=["nucleus", "greedy", "consensus"],
        default=Decoding.method,
        help="how to choose the text",
    )
    add("--max-new-tokens", type=number(int, 1), default=Decoding.max_new_tokens, help="the longest text")
    add(
        "--top-p",
        type=number(float, 1e-6, 1),
        default=Decoding.top_p,
        help="the probability that the nucleus covers",
    )
    add(
        "--samples",
        type=number(int, 1, 1000),
        default=Decoding.samples,
        help="nucleus samples that a consensus chooses from",
    )
    add("--seed", type=number(int, 0), default=0, help="for sampling (default: 0)")
    add("--batch-size", type=number(int, 1), help="texts at a time (default: 512 on a CPU, 2048 on a GPU)")
    add(
        "--precision",
        choices=["fp32", "bf16", "fp16"],
        help="default: bf16 on a GPU that has it, else fp16; fp32 on a CPU",
    )
    args = parser.parse_args(argv)
    if bool(args.input or args.questions) != bool(args.out):
        parser.error("--input or --questions and --out go together")
    if (args.passage is not None) != bool(args.event and args.event.strip()):
        parser.error("--passage and a non-empty --event go together")
    if args.plot and (args.passage is None or args.plot.suffix.lower() not in (".png", ".svg", ".pdf")):
        parser.error("--plot needs --passage, and a name that ends in .png, .svg or .pdf")
    return args


def influence_row(row: Row) -> tuple[Row, list[Influence]]:
    return row, [query(row)]


def question_row(row: Row) -> tuple[Row, list[Influence]]:
    return row, wiqa_queries(wiqa.question(row))


def print_graph(event: str, edges: list[Influence], hop: int = 1) -> None:
    for edge in edges:
        if edge.source == event and edge.hop == hop:
            print(f"{'  ' * hop}{RELATIONS[edge.relation]}: {edge.target}")
            if edge is next(e for e in edges if e.target == edge.target):  # each node's edges once
                print_graph(edge.target, edges, hop + 1)


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    if path := args.input or args.questions:
        rows = list(read_jsonl(path, influence_row if args.input else question_row))
        refuse_overwrite(args.out, path)

    from minicoco import devices, eigen  # here, so that --help and bad input answer at once
    from minicoco.checkpoint import Checkpoint
    from minicoco.sampling import complete

    source = Checkpoint(args.model, causal=True)
    knows_causes = "reverse" not in source.notes.get("without", ())
    if args.questions and not knows_causes:
        raise InputError(f"--questions asks for causes, and {args.model} was trained without reverse samples")
    model, tokenizer = source.load().to(devices.choose()), source.tokenizer
    decoding = Decoding(
        args.decode, args.max_new_tokens, args.top_p, args.samples, args.seed, args.batch_size, args.precision
    )

    def ask(queries: list[Influence]) -> list[str]:
        return eigen.answer(model, source, queries, decoding)

    if path:

        def predicted() -> Iterator[Row]:  # lazy, so that an unwritable --out fails before the work
            texts = iter(ask([query for _, queries in rows for query in queries]))
            for row, queries in rows:
                answers = [next(texts) for _ in queries]
                yield row | ({"prediction": answers[0]} if args.input else {"influences": answers})

        write_jsonl(args.out, predicted())
    elif args.event:
        event = " ".join(args.event.split())
        edges = eigen.grow_graph(" ".join(args.passage.split()), event, args.hops, ask, knows_causes)
        print(event)
        print_graph(event, edges)
        if args.plot:
            from minicoco.plots import plot_graph

            plot_graph(event, edges, args.plot)
    else:
        tokens = tokenizer.encode(args.prompt) or [tokenizer.first]
        print(args.prompt + complete(model, tokenizer, [tokens], decoding)[0])


if __name__ == "__main__":
    run(main)
