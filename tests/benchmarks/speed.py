"""Time minicoco and `transformers` on the same work, each set-up in a process of its own.

python -m tests.benchmarks.speed                    # random weights and generated input
python -m tests.benchmarks.speed cocolm --encoder google-bert/bert-base-uncased --walks walks/train.jsonl
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import torch
import transformers

import train
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import devices
from minicoco.settings import DEFAULTS, Decoding
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer
from minicoco.training.steps import Steps
from tests.benchmarks import inputs, peer
from tests.builders import build_model, read_rows, write_rows

WORKS = ["cocolm", "eigen", "generation", "cocolm-large", "eigen-large"]
SIZES = {"base": dict(hidden=768, layers=12, heads=12), "large": dict(hidden=1024, layers=24, heads=16)}
TABLES = {"bert": dict(vocabulary=30522, positions=512), "gpt2": dict(vocabulary=50257, positions=1024)}
WHOLE_RUN = {"cocolm": 4_041_572 * 10, "eigen": 119_200 * 5}  # examples, in the papers


def together(calls):
    """Each call's result and peak memory in GB, from fresh processes that run side by side."""
    with ProcessPoolExecutor(len(calls), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_with_peak, calls))


def isolated(*call):
    return together([call])[0]


def _with_peak(call):
    result = call[0](*call[1:])
    if torch.cuda.is_available():
        return result, torch.cuda.max_memory_reserved() / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def machine():
    """Whether there is a GPU, the device's name, and its FLOP/s on a large matrix product."""
    device = devices.choose()
    gpu, best = device.type == "cuda", 0
    n, repeats = (8192, 20) if gpu else (2048, 3)
    a, b = torch.randn(2, n, n, device=device, dtype=devices.dtype(device))
    for _ in range(4):
        started = time.perf_counter()
        for _ in range(repeats):
            c = a @ b
        c[0, 0].item()
        best = max(best, repeats * 2 * n**3 / (time.perf_counter() - started))
    name = torch.cuda.get_device_name() if gpu else f"{torch.get_num_threads()} CPU threads"
    return gpu, f"{name}, {devices.dtype(device)}", best


def open_task(name, model, data):
    source = Checkpoint(model)
    if name == "cocolm":
        return source, cocolm.task(source.tokenizer), read_walks(data)
    samples = read_influences(data)
    return source, eigen.task(source.tokenizer, samples, ["sign"]), samples


def our_training(name, model, data, warmup, steps, options=""):
    """Examples a second through train.py, by its own log, and the seconds that warming up took."""
    with TemporaryDirectory() as out:
        options += f" --max-steps {warmup + steps} --log-every {10 if warmup >= 10 else 1}"
        if name == "eigen":  # the peer has the paper's loss alone
            options += " --without sign"
        train.main([name, "--model", str(model), "--train", str(data), "--out", out, *options.split()])
        log = {row["step"]: row for row in read_rows(Path(out, "log.jsonl"))}
    first, last = log[warmup], log[warmup + steps]
    rate = (last["examples"] - first["examples"]) / (last["seconds"] - first["seconds"])
    return rate, first["seconds"] - first["examples"] / rate


def their_training(name, model, data, timed, *options):
    """The peer draws its batches from the examples of minicoco's `timed` steps."""
    source, task, items = open_task(name, model, data)
    bare = replace(task, encode=lambda item, _: [item], objectives=[])
    steps = Steps(Batcher(bare, [], causal=False), items, DEFAULTS[name], World(None))
    return peer.train(
        source, task, [item for step in timed for (item,) in steps.encoded(step)], DEFAULTS[name], *options
    )


def costs(name, model, data, activations):
    """Useful FLOP for an example: 6 for each weight that a real token meets, with shared tokens
    counted once and the vocabulary only at targets. Then the GB of activations that each side keeps
    for the backward pass of its widest batch in 10, with no compilation."""
    source, task, items = open_task(name, model, data)
    config, device, size = source.config, devices.choose(), DEFAULTS[name].batch_size
    batcher = Batcher(task, items, config.causal, fixed=device.type == "cuda")
    steps = Steps(batcher, items, DEFAULTS[name], World(device))
    batches = [steps[i].batches[0] for i in range(50)]
    tokens = sum(labelled.batch.grid.start.ge(0).sum().item() for labelled in batches)
    scored = sum(labelled.labels[task.names[0]].real.sum().item() for labelled in batches)
    attention, rest = 3 * config.hidden**2, config.hidden * (config.hidden + 2 * config.inner)
    weights = tokens * (config.layers * (attention + rest) - rest) + scored * (
        rest + config.hidden * config.vocabulary
    )
    flop = 6 * weights / (50 * size)
    if not activations:
        return flop, None, None

    def kept(net, *inputs):
        weights = {shape for p in net.parameters() if p.ndim == 2 for shape in (p.shape, p.t().shape)}
        storages = {}

        def note(tensor):
            if tensor.shape not in weights:
                storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), devices.autocast(device):
            net.to(device)(*inputs)
        return sum(storages.values()) / 1e9

    ours = max(batches[:10], key=lambda labelled: labelled.batch.grid.token.numel())
    padded = [
        peer.pad([task.encode(items[i], Random(i))[0] for i in b])
        for b in peer.plan(task, items, size, 10, False)
    ]
    return (
        flop,
        kept(
            Scorer(source.load(task.heads), task.objectives).train(),
            ours.map(lambda tensor: tensor.to(device)),
        ),
        kept(peer.network(source), *max(padded, key=torch.numel).to(device)),
    )


def generation(model, data, count, decoding, repeats, peer_setup):
    """Texts a second, tokenising included: the best of `repeats`, each with a fresh tokenizer."""
    source, queries, best = Checkpoint(model), read_influences(data), 0
    passages = list(dict.fromkeys(query.passage for query in queries))
    queries = sorted(queries, key=lambda query: passages.index(query.passage))[:count]  # whole passages
    Random(0).shuffle(queries)
    ours = None if peer_setup else source.load().to(devices.choose())
    theirs = peer_setup and peer.generator(source, decoding, *peer_setup)
    for _ in range(repeats):
        answer = theirs or partial(eigen.answer, ours, Checkpoint(model), decoding=decoding)
        started = time.perf_counter()
        assert len(list(answer(queries))) == len(queries)
        best = max(best, len(queries) / (time.perf_counter() - started))
    return best


def report(setup, rate, memory, ours, extra=""):
    print(f"  {setup:38}{rate:9.1f}/s {ours / rate:6.2f}x {memory:6.1f} GB  {extra}", flush=True)


def rehearse(trainings):
    """Compile everything at once, so that the timed runs find it cached. The seconds that minicoco
    took are an upper bound for a first run, since here it competes for the cores."""
    ours = [(our_training, *work, 10, 10, "--compile graphs") for work in trainings.values()]
    theirs = [
        (their_training, *trainings[w], range(50), 3, 3, True, True) for w in trainings if w in WORKS[:2]
    ]
    return {work: result[1] for work, (result, _) in zip(trainings, together(ours + theirs), strict=False)}


def compare_training(work, gpu, matmul, compiling, peers):
    (flop, *activations), _ = isolated(costs, *work, peers)
    warmup, steps = (400, 600) if gpu else (1, 8)
    (ours, lost), memory = isolated(our_training, *work, warmup, steps)
    report("minicoco", ours, memory, ours, f"{ours * flop / matmul:.0%} of the matmul rate")
    if gpu:
        start = f"{lost:.0f} s to start ({compiling:.0f} s uncached)"
        print(f"  the paper's whole run: {WHOLE_RUN[work[0]] / ours / 60:.1f} min, and {start}")
    if not peers:
        return
    setups = {"dynamic padding": (False, False), "length-grouped": (True, False)}
    length = range(warmup, warmup + steps), *((100, 100) if gpu else (1, 5))
    for setup, options in (setups | ({"length-grouped, compiled": (True, True)} if gpu else {})).items():
        rate, memory = isolated(their_training, *work, *length, *options)
        report(f"transformers, {setup}", rate, memory, ours, f"{rate * flop / matmul:.0%}")
    print("  activations: {:.2f} GB against {:.2f} GB with dynamic padding".format(*activations), flush=True)


def compare_generation(model, data, count, decoding, gpu):
    measure = partial(isolated, generation, model, data, count, decoding, 4 if gpu else 1)
    ours, memory = measure(None)
    report("minicoco", ours, memory, ours)
    for setup in [(512, False), (512, True), (2048, False)] if gpu else [(32, False), (32, True)]:
        report(
            f"transformers, {'length-grouped' if setup[1] else 'dynamic padding'}, {setup[0]}",
            *measure(setup),
            ours,
        )


def prepare(args, works, scratch):
    """Each work's (task, model, data): as given, or else random weights and generated input."""
    walks = args.walks or write_rows(scratch / "walks.jsonl", inputs.walks(20_000))
    influences = args.influences or write_rows(scratch / "influences.jsonl", inputs.influences(20_000))
    prepared, builds = {}, {}
    for work in works:
        task, size = work.removesuffix("-large"), "large" if work.endswith("-large") else "base"
        family, data = ("bert", walks) if task == "cocolm" else ("gpt2", influences)
        model = {"cocolm": args.encoder, "eigen": args.decoder, "generation": args.generator}.get(work)
        if not model:
            model = scratch / f"{family}-{size}"
            builds[model] = (partial(build_model, **SIZES[size], **TABLES[family]), model, family)
        prepared[work] = task, model, data
    if builds:
        together(list(builds.values()))
    return prepared


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "works", nargs="*", help=f"of {', '.join(WORKS)}; the large ones by default on a GPU only"
    )
    for name, meaning in {
        "encoder": "a BERT model",
        "decoder": "a GPT-2 model",
        "generator": "a trained EIGEN model",
    }.items():
        parser.add_argument(f"--{name}", help=meaning)
    for name in ("walks", "influences", "queries"):
        parser.add_argument(f"--{name}", type=Path, help="a prepared file")
    parser.add_argument("--count", type=int, default=1748, help="queries to generate for")
    parser.add_argument("--decode", choices=["nucleus", "greedy"], default="nucleus")
    parser.add_argument("--tests", action="store_true", help="run the GPU tests while compiling")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    (gpu, name, matmul), _ = isolated(machine)
    if args.tests and not gpu:
        sys.exit("no CUDA device")
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{name}, {matmul / 1e9:,.0f} GFLOP/s; {versions}", flush=True)
    tests = args.tests and subprocess.Popen(
        [sys.executable, *"-m pytest -q tests/training/test_gpu.py".split()]
    )

    with TemporaryDirectory() as scratch:
        works = prepare(args, args.works or WORKS[: 5 if gpu else 3], Path(scratch))
        trainings = {work: given for work, given in works.items() if work != "generation"}
        compiling = rehearse(trainings) if gpu and trainings else {}
        failed = tests and tests.wait()
        for work, (task, model, data) in works.items():
            print(f"{work}: examples a second, minicoco's ratio, peak memory", flush=True)
            if work in trainings:
                compare_training((task, model, data), gpu, matmul, compiling.get(work), peers=work == task)
            else:  # random weights never write the end token, so stop them at 8
                decoding = Decoding(args.decode) if args.generator else Decoding(args.decode, 8)
                compare_generation(model, args.queries or data, args.count, decoding, gpu)
    sys.exit(failed)


if __name__ == "__main__":
    main()
