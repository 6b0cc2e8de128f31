"""Time the training of minicoco and of `transformers` on the same work, with the papers' losses.

python -m tests.benchmarks.speed                    # random weights and generated input
python -m tests.benchmarks.speed cocolm --encoder google-bert/bert-base-uncased --walks walks/train.jsonl
python -m tests.benchmarks.speed eigen --rows minicoco expert --precision bf16
"""

import argparse
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers

import train
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import cpu, devices
from minicoco.settings import DEFAULTS
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.recorder import Recorder
from minicoco.training.steps import Steps
from tests.benchmarks import inputs, peer
from tests.builders import build_model, write_rows

WORKS = ["cocolm", "eigen", "cocolm-large", "eigen-large"]
SIZES = {"base": dict(hidden=768, layers=12, heads=12), "large": dict(hidden=1024, layers=24, heads=16)}
TABLES = {"bert": dict(vocabulary=30522, positions=512), "gpt2": dict(vocabulary=50257, positions=1024)}
WHOLE_RUN = {"cocolm": 4_041_572 * 10, "eigen": 119_200 * 5}  # examples, in the papers
OUR_ADDITION = {"cocolm": "next", "eigen": "sign"}  # without which the losses are the papers'
PEERS = {
    "expert": peer.Setup(expert=True),
    "compiled": peer.Setup(expert=True, compiled="model"),
    "graphed": peer.Setup(expert=True, compiled="layers"),
    "stock": peer.Setup(expert=False),
}


def together(calls):
    """Each call's result and peak memory in GB, from fresh processes that run side by side."""
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_with_peak, calls))


def isolated(*call):
    return together([call])[0]


def _with_peak(call):
    return call[0](*call[1:]), peak_memory()


def peak_memory():
    if torch.cuda.is_available():
        return torch.cuda.max_memory_reserved() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def machine(precision=None):
    """Whether there is a GPU, the device's name, and its best FLOP/s on a large matrix product."""
    device = devices.choose()
    dtype = devices.dtype(device, precision)
    gpu, best = device.type == "cuda", 0
    n, repeats = (8192, 20) if gpu else (2048, 3)
    a, b = torch.randn(2, n, n, device=device, dtype=dtype)
    cpu.keep_freed_memory()
    for product in [torch.matmul] * 4 if gpu else [torch.matmul, cpu.linear] * 3:
        started = time.perf_counter()
        for _ in range(repeats):
            c = product(a, b)
        c[0, 0].item()
        best = max(best, repeats * 2 * n**3 / (time.perf_counter() - started))
    name = torch.cuda.get_device_name() if gpu else f"{torch.get_num_threads()} CPU threads"
    return gpu, f"{name}, {dtype}", best


def report(setup, rate, memory, ours, extra=""):
    ratio = f"{ours / rate:6.2f}x" if ours else " " * 7
    print(f"  {setup:38}{rate:9.1f}/s {ratio} {memory:6.1f} GB  {extra}", flush=True)


def our_training(arguments, after_step):
    """Run train.py, and call `after_step(step, model)` as `peer.train` does."""
    record = Recorder.after_step

    def record_and_call(recorder, *args, **kwargs):
        record(recorder, *args, **kwargs)
        after_step(recorder.state.progress.step, recorder.state.model)

    with TemporaryDirectory() as out, patch.object(Recorder, "after_step", record_and_call):  # noqa: SIM117
        with suppress(peer.Stop):
            train.main([*map(str, arguments), "--out", out])


def useful_flop(config, batches):
    """6 for each weight that a real token meets, with shared tokens counted once, and the vocabulary
    and the end of the last layer only at its targets."""
    tokens = sum(labelled.batch.grid.start.ge(0).sum().item() for labelled in batches)
    scored = sum(next(iter(labelled.labels.values())).real.sum().item() for labelled in batches)
    attention, rest = 3 * config.hidden**2, config.hidden * (config.hidden + 2 * config.inner)
    at_every_token = config.layers * (attention + rest) - rest
    return 6 * (tokens * at_every_token + scored * (rest + config.hidden * config.vocabulary))


@dataclass(frozen=True)
class Row:
    work: str
    setup: str  # "minicoco", or one of PEERS
    task: str
    model: str | Path
    data: Path
    precision: str | None
    timed: range  # minicoco's timed steps, counted from 0. The peers draw their examples from these.
    gpu: bool

    def measure(self, wait_for_turn):
        """Examples a second, and for minicoco the useful FLOP of an example."""
        source = Checkpoint(self.model)
        if self.task == "cocolm":
            items, task = read_walks(self.data), cocolm.task(source.tokenizer)
        else:
            items = read_influences(self.data)
            task = eigen.task(source.tokenizer, items, ["sign"])
        settings = replace(DEFAULTS[self.task], precision=self.precision)
        times = []

        def clock(warmup, timed, step, _):
            if step in (warmup, warmup + timed):
                if self.gpu:
                    torch.cuda.synchronize()
                if step == warmup:
                    wait_for_turn()
                times.append(time.perf_counter())
            if step == warmup + timed:
                raise peer.Stop

        if self.setup == "minicoco":
            count = len(self.timed)
            steps = Steps(Batcher(task, items, source.config.causal), items, settings, World(None))
            batches = [steps[i].batches[0] for i in self.timed[:50]]
            flop = useful_flop(source.config, batches) / (len(batches) * settings.batch_size)
            arguments = [self.task, "--model", self.model, "--train", self.data]
            arguments += ["--without", OUR_ADDITION[self.task], "--max-steps", 10_000]
            arguments += ["--precision", self.precision] if self.precision else []
            our_training(arguments, partial(clock, self.timed.start, count))
        else:
            warmup, timed = self._peers_batches(task, items, settings)
            count, flop = len(timed), None
            after_step = partial(clock, len(warmup), count)
            peer.train(source, task, warmup + timed, settings, PEERS[self.setup], after_step)
        return count * settings.batch_size / (times[1] - times[0]), flop

    def _peers_batches(self, task, items, settings):
        """Those to warm up on, and those to time. The warm-up has met every shape, or on a CPU the
        largest, so that no compiling and no growth of memory is timed."""
        setup = PEERS[self.setup]
        bare = replace(task, encode=lambda item, _: [item], objectives=[])
        steps = Steps(Batcher(bare, [], causal=False), items, settings, World(None))
        ours = [item for step in self.timed for (item,) in steps.encoded(step)]
        batches = peer.pool(task, ours, settings.batch_size, setup, Random(0))
        if self.gpu:
            Random(0).shuffle(batches)
            return (batches * 3, batches * 3) if setup.compiled else (batches[:20], batches)
        count = len(self.timed) if setup.expert else -(-len(self.timed) // 3)  # the stock one is slow
        timed = [batches[int((i + 0.5) * peer.POOL / count)] for i in range(count)]  # evenly spread

        def longest(batch):
            return max(len(peer.encode(task, *pair).tokens) for pair in batch)

        return [max(timed, key=longest)] * (2 if setup.expert else 1), timed


def _serve(row, pipe):
    """A row's process. It says when it has warmed up, and is then told when to start the clock."""
    os.setpgrp()  # so that it can be paused along with its compilers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may still write to the terminal
    if row.gpu:
        torch.set_num_threads(2)  # the rows share the cores

    def wait_for_turn():
        pipe.send("warm")
        pipe.recv()

    try:
        pipe.send((*row.measure(wait_for_turn), peak_memory()))
    except Exception:
        traceback.print_exc()
        pipe.send(None)
    pipe.recv()  # until it is ended


def measure_all(rows, at_once):
    """Yield each row as soon as it is measured, with its result or None, and the seconds to warm it up.

    Compiling takes minutes, so `at_once` rows warm up side by side. While one is timed, the rest pause."""
    context, waiting, running = multiprocessing.get_context("fork"), list(rows), {}

    def tell(pipes, number):
        for pipe in pipes:
            with suppress(ProcessLookupError):
                os.killpg(running[pipe][1].pid, number)

    def end(pipe):
        tell([pipe], signal.SIGKILL)
        running.pop(pipe)[1].join()

    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                pipe, other_end = context.Pipe()
                process = context.Process(target=_serve, args=(waiting[0], other_end))
                process.start()
                other_end.close()
                running[pipe] = waiting.pop(0), process, time.perf_counter()
            pipe = wait(list(running))[0]
            row, _, started = running[pipe]
            seconds, result = time.perf_counter() - started, None
            others = running.keys() - {pipe}
            tell(others, signal.SIGSTOP)
            with suppress(EOFError, OSError):  # its process was killed, as for want of memory
                if pipe.recv() == "warm":
                    pipe.send("go")
                    result = pipe.recv()
            end(pipe)
            tell(others, signal.SIGCONT)
            yield row, result, seconds
    finally:
        for pipe in list(running):
            end(pipe)


def prepare(args, works, scratch):
    """Each work's (task, model, data): as given, or else random weights and generated input."""
    walks = args.walks or write_rows(scratch / "walks.jsonl", inputs.walks(20_000))
    influences = args.influences or write_rows(scratch / "influences.jsonl", inputs.influences(20_000))
    prepared, builds = {}, {}
    for work in works:
        task, size = work.removesuffix("-large"), "large" if work.endswith("-large") else "base"
        family, data = ("bert", walks) if task == "cocolm" else ("gpt2", influences)
        model = {"cocolm": args.encoder, "eigen": args.decoder}.get(work)
        if not model:
            model = scratch / f"{family}-{size}"
            builds[model] = (partial(build_model, **SIZES[size], **TABLES[family]), model, family)
        prepared[work] = task, model, data
    if builds:
        together(list(builds.values()))
    return prepared


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "works",
        nargs="*",
        help=f"of {', '.join(WORKS)}; the large ones have no peer (default: the first two)",
    )
    add("--rows", nargs="+", choices=["minicoco", *PEERS], help="default: all, but on a CPU none compiled")
    add("--precision", choices=["fp32", "bf16"], help="default: bf16 on a GPU, fp32 on a CPU")
    add("--steps", type=int, help="to time minicoco for (default: 300 on a GPU, 8 on a CPU)")
    add("--at-once", type=int, default=10, help="rows that warm up side by side on a GPU, at about 6 GB each")
    add("--encoder", help="a BERT or RoBERTa model")
    add("--decoder", help="a GPT-2 model")
    add("--walks", type=Path, help="a prepared file")
    add("--influences", type=Path, help="a prepared file")
    add("--tests", action="store_true", help="first run the GPU tests")
    args = parser.parse_args()
    if not set(args.works) <= set(WORKS):
        parser.error(f"the works are {', '.join(WORKS)}")
    return args


def main():
    args = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the rows' processes are ended too
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    (gpu, name, matmul), _ = isolated(machine, args.precision)
    if args.tests and not gpu:
        sys.exit("no CUDA device")
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{name}, {matmul / 1e9:,.0f} GFLOP/s; {versions}", flush=True)
    failed = args.tests and subprocess.call(
        [sys.executable, *"-m pytest -q tests/training/test_gpu.py".split()]
    )

    setups = args.rows or ["minicoco", *(name for name, x in PEERS.items() if gpu or not x.compiled)]
    warmup, steps = (400, args.steps or 300) if gpu else (4, args.steps or 8)
    rates = {}
    with TemporaryDirectory() as scratch:
        works = prepare(args, args.works or WORKS[:2], Path(scratch))
        rows = [
            Row(work, setup, *given, args.precision, range(warmup, warmup + steps), gpu)
            for setup in setups
            for work, given in works.items()
            if setup == "minicoco" or not work.endswith("-large")
        ]
        print("examples a second, minicoco's ratio, peak memory", flush=True)
        for row, result, seconds in measure_all(rows, args.at_once if gpu else 1):
            if result is None:
                failed = True
                print(f"  {row.work}, {row.setup}: failed", flush=True)
                continue
            rate, flop, memory = result
            rates[row.work, row.setup] = rate
            notes = [f"warm after {seconds:.0f} s"]
            if row.setup == "minicoco":
                notes.append(f"{rate * flop / matmul:.0%} of the matmul rate")
                notes += [f"the paper's whole run in {WHOLE_RUN[row.task] / rate / 60:.1f} min"] * gpu
            report(
                f"{row.work}, {row.setup}", rate, memory, rates.get((row.work, "minicoco")), "; ".join(notes)
            )

    for work in works:
        if (work, "minicoco") in rates and (peers := [x for x in PEERS if (work, x) in rates]):
            ratios = (f"{rates[work, 'minicoco'] / rates[work, x]:.2f}x {x}" for x in peers)
            print(f"{work}: {', '.join(ratios)}")
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
