"""Speed for GPUs, applied from outside the model and the loop.

These sequences are so short that Python launches kernels more slowly than a GPU runs them.
Compiling fuses the small kernels, and a CUDA graph launches a whole step at once.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental import _config as shape_config

from minicoco.packing import Batch
from minicoco.task import Scorer

MAX_GRAPHS = 128  # shapes beyond these run without a graph

Update = Callable[[list[Batch], Tensor], Tensor]


def compile_parts(scorer: Scorer, **options: Any) -> None:
    """All blocks share one compiled program for every shape, so this takes seconds at any depth."""
    torch._dynamo.config.specialize_float = True  # the dropout rate is a constant
    shape_config.use_duck_shape = False  # sizes that are equal in the first batch need not stay so
    for module in (scorer.model.embeddings, *scorer.model.blocks):
        module.compile(dynamic=True, **options)
    scorer.losses = {
        name: torch.compile(loss, dynamic=True, **options) for name, loss in scorer.losses.items()
    }


def graphed(update: Update) -> Update:
    """Run `update` as usual on a new shape and record its kernels. On a known shape, copy the
    inputs into the recorded tensors and replay. The result is valid until the next call."""
    graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}
    pool = torch.cuda.graph_pool_handle()  # graphs run one at a time, so they share their memory

    def replay(batches: list[Batch], counts: Tensor) -> Tensor:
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
