"""Speed for GPUs, applied from outside the model and the loop.

These sequences are so short that Python launches kernels more slowly than a GPU runs them.
Compiling fuses the small kernels, and a CUDA graph launches a whole step at once.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental import _config as shape_config
from torch.nn.attention import SDPBackend, sdpa_kernel

from minicoco.model import Transformer
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.training.batches import Labelled
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer

MIN_STEPS = 1000  # a shorter run is over before compiling has paid
MAX_GRAPHS = 128  # shapes beyond these run without a graph

Update = Callable[[list[Labelled], Tensor], Tensor]


def choose_mode(settings: Settings, model: nn.Module, steps: int, world: World) -> str:
    """One of "off", "parts" and "graphs": what was asked for, or else the fastest that applies."""
    on_gpu = world.device.type == "cuda"
    has_blocks = isinstance(model, Transformer)
    if settings.compile == "graphs" and not (on_gpu and world.size == 1):
        raise InputError("--compile graphs needs exactly one rank, on a GPU")
    if settings.compile in ("parts", "graphs") and not has_blocks:
        raise InputError("only a transformer can be compiled; run this model with --compile off")
    if settings.compile:
        return settings.compile
    if not (on_gpu and has_blocks and steps >= MIN_STEPS):
        return "off"
    # Micro-batches rarely repeat all their shapes, and graphs hold on to the memory they should save.
    return "parts" if world.size > 1 or settings.micro_batch_size else "graphs"


def speed_up(update: Update, scorer: Scorer, mode: str) -> Update:
    if mode == "off":
        return update
    compile_parts(scorer)
    update = with_advice(with_cudnn(update))
    return graphed(update) if mode == "graphs" else update


def compile_parts(scorer: Scorer, **options: Any) -> None:
    """All blocks share one compiled program for every shape, so this takes seconds at any depth."""
    torch._dynamo.config.specialize_float = True  # the dropout rate is a constant
    torch._dynamo.config.optimize_ddp = False  # DDP already overlaps its work between the parts
    shape_config.use_duck_shape = False  # sizes that are equal in the first batch need not stay so
    for module in (scorer.model.embeddings, *scorer.model.blocks):
        module.compile(dynamic=True, **options)
    for name, loss in scorer.losses.items():
        scorer.losses[name] = torch.compile(loss, dynamic=True, **options)
    scorer.token_loss = torch.compile(scorer.token_loss, dynamic=True, **options)


def with_cudnn(update: Update) -> Update:
    """cuDNN's attention is the fastest on a recent GPU, but plans anew for each shape. So
    `devices.choose` turns it off, and only steps with fixed shapes turn it on. `fill_rows` gives them
    only widths at which its gradients are sound."""
    backends = [SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

    def run(batches: list[Labelled], counts: Tensor) -> Tensor:
        with sdpa_kernel(backends):
            return update(batches, counts)

    return run


def with_advice(update: Update) -> Update:
    """PyTorch compiles during the first step, and only then finds that the machine lacks a tool."""

    def run(batches: list[Labelled], counts: Tensor) -> Tensor:
        try:
            return update(batches, counts)
        except torch._dynamo.exc.ShortenTraceback as error:  # the base of all failures of the compiler
            cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
            advice = "install Triton and a C compiler, or run with --compile off"
            raise InputError(f"cannot compile the model; {advice} ({cause:.300})") from None

    return run


def graphed(update: Update) -> Update:
    """Run `update` as usual on a new shape and record its kernels. On a known shape, copy the
    inputs into the recorded tensors and replay. The result is valid until the next call."""
    graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
    pool = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they share their memory

    def replay(batches: list[Labelled], counts: Tensor) -> Tensor:
        inputs = [counts, *(tensor for batch in batches for tensor in batch.tensors())]
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes in graphs:
            graph, recorded, result = graphs[shapes]
            for old, new in zip(recorded, inputs, strict=True):
                old.copy_(new)
            graph.replay()
            return result
        result = update(batches, counts)
        if len(graphs) < MAX_GRAPHS:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # runs nothing
                graphs[shapes] = graph, inputs, update(batches, counts)
        return result

    return replay
