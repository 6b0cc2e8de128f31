"""The one training loop, for every task, on one device or under torchrun."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel as DDP

from minicoco.checkpoint import Checkpoint
from minicoco.packing import Batch, pack
from minicoco.runtime import devices
from minicoco.settings import Settings
from minicoco.task import Scorer, Task
from minicoco.training.bookkeeping import Books
from minicoco.training.compiling import Update, compile_mode, compile_parts, graphed, with_cudnn
from minicoco.training.steps import Steps


def learning_rate(step: int, steps: int, settings: Settings) -> float:
    """Linear warm-up, then linear decay towards zero. `step` counts from 0."""
    warmup = int(settings.warmup * steps)
    return settings.lr * ((step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup))


def make_optimizer(model: nn.Module, settings: Settings, device: torch.device) -> torch.optim.AdamW:
    """Matrices decay; biases and norms do not. The rate is a tensor so that a CUDA graph sees it change."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    rate = torch.tensor(settings.lr, device=device)
    return torch.optim.AdamW(groups, rate, fused=True, capturable=device.type == "cuda")


def make_update(
    net: nn.Module,
    optimizer: torch.optim.Optimizer,
    scaler: torch.GradScaler,
    settings: Settings,
    world: devices.World,
) -> Update:
    parameters = list(net.parameters())

    def update(batches: list[Batch], counts: Tensor) -> Tensor:
        """One optimiser step. Returns this rank's part of each loss, then the gradient norm."""
        total = torch.zeros_like(counts)
        for batch in batches:
            with net.no_sync() if isinstance(net, DDP) and batch is not batches[-1] else nullcontext():
                with devices.autocast(world.device, settings.precision):
                    losses = net(batch)[0] / counts  # counts cover every micro-batch and rank
                scaler.scale(losses.sum() * world.size).backward()  # DDP divides by the ranks
            total += losses.detach()
        scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(parameters, settings.clip, foreach=True)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return torch.cat([total, norm[None]])

    return update


def train(
    checkpoint: Checkpoint,
    task: Task,
    items: Sequence[Any],
    dev: Sequence[Any],
    settings: Settings,
    out: Path,
    world: devices.World,
) -> bool:
    """Train `checkpoint` on `items`, or resume from `out`. False if a signal stopped it early."""
    device = world.device
    steps = settings.max_steps or math.ceil(settings.epochs * len(items) / settings.batch_size)
    mode = compile_mode(settings, checkpoint.config, steps, world)
    batcher = Steps(task, items, settings, world, checkpoint.config.causal, fixed=mode != "off")

    torch.manual_seed(settings.seed)
    scorer = Scorer(checkpoint.load(task.heads, settings.dropout).to(device), task.objectives).train()
    optimizer = make_optimizer(scorer, settings, device)
    scaler = torch.GradScaler(device.type, enabled=devices.dtype(device, settings.precision) == torch.float16)
    net = _distribute(scorer, device) if dist.is_initialized() and mode != "graphs" else scorer
    update = make_update(net, optimizer, scaler, settings, world)
    if mode != "off":
        compile_parts(scorer)
        update = graphed(with_cudnn(update)) if mode == "graphs" else with_cudnn(update)

    books = Books(out, checkpoint, task, scorer, optimizer, scaler, dev, settings, world)
    with books.open(steps, math.ceil(len(items) / settings.batch_size)) as remaining:
        for step, data in zip(remaining, batcher.stream(remaining), strict=True):
            # The ranks add up their targets, and agree on whether a signal came.
            *counts, cut, stop = world.sum(
                torch.tensor([*data.counts, data.cut, len(books.signals)])
            ).tolist()
            rate = learning_rate(step, steps, settings)
            for group in optimizer.param_groups:
                group["lr"].fill_(rate)
            torch.manual_seed(hash((settings.seed, step, world.rank)))  # for dropout
            divisors = devices.send(torch.tensor(counts).clamp(min=1).float(), device)
            result = update([devices.move(batch, device) for batch in data.batches], divisors)
            books.record(result, rate, cut, stop > 0)
            if stop:
                return step + 1 == steps
    return True


def _distribute(scorer: Scorer, device: torch.device) -> DDP:
    """DDP waits for a gradient of every weight, so first freeze those that no objective reaches."""
    empty = pack([], scorer.losses, scorer.model.config.causal, fixed=True)
    scorer(devices.move(empty, device))[0].sum().backward()
    for parameter in scorer.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    scorer.zero_grad()
    return DDP(scorer)
