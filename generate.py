"""Generate influences with an EIGEN model, or continue any text. The same command resumes a stopped --out.

python generate.py --model out/eigen --input test.jsonl --out predictions.jsonl
python generate.py --model out/eigen --passage "Plants use light." --event "more sun" --plot graph.png
python generate.py --model openai-community/gpt2 --prompt "The rain stopped, so" --decode greedy
"""

import argparse
from pathlib import Path

from data_prep.reading import regular
from minicoco.settings import METHODS, Decoding
from minicoco.support.arguments import PRECISION, Parser, number, run
from minicoco.support.files import refuse_overwrite
from minicoco.support.messages import printable


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--model", required=True, help="a GPT-2 or EIGEN model, by Hugging Face name or folder")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--input", type=Path, help="influences to generate targets for")
    mode.add_argument(
        "--questions", type=Path, help="WIQA questions to add four influences to, for train.py wiqa"
    )
    mode.add_argument("--event", help="grow a graph around this event")
    mode.add_argument("--prompt", help="plain text to continue")
    add(
        "--out",
        type=Path,
        help='JSON lines: --input with "prediction", or --questions with "influences"; or a graph as JSON',
    )
    add("--passage", help="with --event: the process, unless the model was trained without passages")
    add("--hops", type=number(int, 1, 5), default=2, help="with --event: how far the graph grows")
    add("--plot", type=Path, help="with --event: draw the graph to a .png, .svg or .pdf file")
    add(
        "--decode",
        choices=METHODS,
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
    if args.event is None and bool(args.input or args.questions) != bool(args.out):
        parser.error("--input and --questions need --out, and --prompt takes none")
    if (args.passage is not None or args.event is not None) and not (args.event or "").strip():
        parser.error("a graph needs an --event that is not empty")
    if path := args.input or args.questions:
        regular(path)  # before a model is loaded for nothing
    if args.plot and (args.event is None or args.plot.suffix.lower() not in (".png", ".svg", ".pdf")):
        parser.error("--plot needs --event, and a name that ends in .png, .svg or .pdf")
    if args.plot and args.out and args.plot.resolve() == args.out.resolve():
        parser.error("--plot and --out are the same file")
    return args


def decoding_of(args: argparse.Namespace) -> Decoding:
    # Greedy text scores best against a target. A graph needs the variety of samples.
    asks_for_samples = args.top_p is not None or args.seed is not None
    default = "greedy" if args.input and not asks_for_samples else "nucleus"
    return Decoding(
        method=args.decode or default,
        max_new_tokens=args.max_new_tokens,
        top_p=args.top_p or Decoding.top_p,
        samples=args.samples,
        seed=args.seed or 0,
        batch_size=args.batch_size,
        precision=args.precision,
    )


def main(argv: list[str] | None = None) -> None:
    args = parse(argv)
    decoding = decoding_of(args)

    # These import torch, which --help need not wait for.
    from data_prep.queries import answer_file, passage_for
    from minicoco.checkpoint import Checkpoint
    from minicoco.growing import grow_with_model
    from minicoco.runtime import devices
    from minicoco.runtime.decoding import continue_text
    from minicoco.support.graph_output import show_graph

    checkpoint = Checkpoint(args.model, causal=True)
    for output in filter(None, (args.out, args.plot)):
        refuse_overwrite(output, args.input, args.questions, *checkpoint.files)
    model = checkpoint.load(heads={}).to(devices.choose())
    if path := args.input or args.questions:
        answer_file(model, checkpoint, path, args.out, decoding, is_wiqa=bool(args.questions))
    elif args.event:
        passage = passage_for(checkpoint, args.passage)
        graph = grow_with_model(model, checkpoint, passage, args.event, args.hops, decoding)
        show_graph(graph, args.out, args.plot)
    else:
        print(printable(continue_text(model, checkpoint.tokenizer, args.prompt, decoding)))


if __name__ == "__main__":
    run(main)
