"""Time how long minicoco and the paper's recipe on the expert peer train to reach the same held-out score.

python -m tests.benchmarks.quality cocolm --train walks/train.jsonl --dev walks/dev.jsonl
python -m tests.benchmarks.quality eigen    # on the built-in sample

Both sides have the same batch size, schedule, rates and seconds. Scoring is not timed, nor is the first step.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
import transformers

from data_prep import sample
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import devices
from minicoco.settings import DEFAULTS
from minicoco.training.batches import Batcher
from minicoco.training.dev import dev_scores, predict
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer
from tests.benchmarks import peer
from tests.benchmarks.speed import PEERS, isolated, our_training

BATCH = 32
WARMUP = 0.03  # the papers have none, but a high rate needs it, and the peer should be able to use one
ABLATED = ["reverse", "hop"]  # as in the demo
# `score` is the least that counts as learnt. Chance is 50 for a sign, and any run gets there at once.
SIZED = {
    "cocolm": dict(
        model="distilbert/distilroberta-base", rates=[1e-4, 2e-4, 4e-4], seconds=20, held_out=400, score=0
    ),
    "eigen": dict(model="distilbert/distilgpt2", rates=[2e-4, 4e-4], seconds=40, held_out=240, score=65),
}


class Work:
    """The data, the paper's task, and the held-out score."""

    def __init__(self, args):
        self.args, self.source = args, Checkpoint(args.model)
        tokenizer = self.source.tokenizer
        if args.task == "cocolm":
            self.items, dev = read_walks(args.train), list(read_walks(args.dev))
            self.task = cocolm.task(tokenizer)
            scoring, self.objective = cocolm.task(tokenizer, ["connectives"]), "relation"
        else:
            self.items, dev = (eigen.ablate(read_influences(x), ABLATED) for x in (args.train, args.dev))
            self.task = eigen.task(tokenizer, self.items, ["sign", *ABLATED])
            scoring, self.objective = eigen.task(tokenizer, self.items, ABLATED), "sign"
            # Scoring costs a pass over each passage, so take many samples of a few.
            passages = list(dict.fromkeys(x.passage for x in dev))[:12]
            dev = [x for x in dev if x.passage in passages]
        self.dev = Random(0).sample(dev, min(len(dev), args.held_out))
        scoring = replace(scoring, objectives=[x for x in scoring.objectives if x.name == self.objective])
        self.batcher = Batcher(scoring, self.dev, self.source.config.causal)

    def score(self, model):
        objectives, world = self.batcher.task.objectives, World(devices.of(model))
        outcome = predict(Scorer(model, objectives), self.batcher, self.dev, 64, world, self.args.precision)
        return dev_scores(outcome, objectives)[f"dev_{self.objective}_accuracy"]

    def score_peer(self, network):
        """Its weights are opened in minicoco, so that the same code scores both sides."""
        with TemporaryDirectory() as folder, torch.random.fork_rng():
            network.model.save_pretrained(folder)
            self.source.tokenizer_files.save(Path(folder))
            model = Checkpoint(folder).load().to(devices.of(network))
            model.heads = getattr(network, "heads", model.heads)
            return self.score(model)


def run(args, side, rate, enough):
    """The (seconds, step, score) of one run, which ends after its seconds, or at the score `enough`."""
    work, curve = Work(args), []
    score = work.score if side == "minicoco" else work.score_peer
    seconds, since = 0, None

    def after_step(step, model):
        nonlocal seconds, since
        next(model.parameters()).flatten()[0].item()  # waits for a GPU
        seconds += time.perf_counter() - since if since else 0
        is_last = seconds >= args.seconds or step == args.steps
        if is_last or seconds >= args.seconds * (len(curve) + 1) / args.checks:
            curve.append((seconds, step, score(model)))
            if is_last or curve[-1][2] >= enough:
                raise peer.Stop
        since = time.perf_counter()

    if side == "minicoco":
        layers = args.freeze_layers or work.source.config.layers // 2
        ours = {"cocolm": ["--freeze-layers", layers, "--without", "next"], "eigen": ["--without", *ABLATED]}
        arguments = [args.task, "--model", args.model, "--train", args.train, *ours[args.task]]
        arguments += ["--lr", rate, "--warmup", WARMUP, "--batch-size", BATCH, "--precision", args.precision]
        arguments += ["--max-steps", args.steps, "--save-every", args.steps, "--log-every", args.steps]
        our_training(arguments, after_step)
    else:
        settings = replace(DEFAULTS[args.task], lr=rate, warmup=WARMUP, precision=args.precision)
        rng, batches = Random(0), []
        while len(batches) < args.steps:
            batches += rng.sample(peer.pool(work.task, work.items, BATCH, PEERS["expert"], rng), peer.POOL)
        peer.train(work.source, work.task, batches[: args.steps], settings, PEERS["expert"], after_step)
    return curve


def grid(args, side, enough):
    """The points of all the rates' curves."""
    points = []
    for rate in args.rates:
        curve, _ = isolated(run, args, side, rate, enough)
        scores = ", ".join(f"{score:.1f} at {seconds:.0f} s" for seconds, _, score in curve)
        print(f"  {side:9} rate {rate:g}: {scores} ({curve[-1][1]} steps)", flush=True)
        points += curve
    return points


def verdict(ours, theirs, target):
    """Each side is timed at its best rate."""
    lines, times = [], []
    for side, points in (("minicoco", ours), ("the peer", theirs)):
        times.append(min((seconds for seconds, _, score in points if score >= target), default=None))
        longest, _, best = map(max, zip(*points, strict=True))
        if times[-1] is None:
            lines.append(f"{side} did not reach {target:.1f} in {longest:.0f} s; its best was {best:.1f}")
        else:
            lines.append(f"{side} reached {target:.1f} in {times[-1]:.1f} s")
    if times[0] and times[1]:
        lines.append(f"ratio: {times[1] / times[0]:.1f}x")
    elif times[0]:
        lines.append(f"ratio: more than {longest / times[0]:.1f}x; a higher --seconds can say how much more")
    return "\n".join(lines)


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("task", choices=SIZED)
    add("--model")
    add("--train", type=Path, help="with --dev (default: the built-in sample)")
    add("--dev", type=Path)
    add("--rates", nargs="+", type=float)
    add("--seconds", type=float, help="of training, for each side and rate")
    add("--steps", type=int, default=300, help="of the whole schedule, which --seconds cuts short")
    add("--checks", type=int, default=6, help="scores in a run")
    add("--held-out", type=int, help="items to score")
    add("--score", type=float, help="the target is the peer's best score, or this if it is higher")
    add("--freeze-layers", type=int, help="for minicoco's cocolm (default: half of them)")
    add("--precision", choices=["fp32", "bf16"], default="bf16")
    parser.set_defaults(**SIZED[parser.parse_args().task])
    args = parser.parse_args()
    if bool(args.train) != bool(args.dev):
        parser.error("give both --train and --dev, or neither")
    return args


def main():
    args = parse()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with TemporaryDirectory() as scratch:
        if not args.train:
            sample.prepare(args.task, Path(scratch))
            args.train, args.dev = Path(scratch, "train.jsonl"), Path(scratch, "dev.jsonl")
        print(f"{args.task}: held-out {'relation' if args.task == 'cocolm' else 'sign'} accuracy", flush=True)
        theirs = grid(args, "peer", enough=float("inf"))
        target = max(args.score, *(score for _, _, score in theirs))
        print(verdict(grid(args, "minicoco", enough=target), theirs, target))


if __name__ == "__main__":
    main()
