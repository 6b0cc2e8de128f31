"""The one training loop, for every task, on one device or under torchrun."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel as DDP

from minicoco.checkpoint import Checkpoint
from minicoco.model import Transformer
from minicoco.runtime import devices
from minicoco.settings import Settings
from minicoco.support.messages import InputError, say
from minicoco.task import Task
from minicoco.training import compiling, workers
from minicoco.training.batches import Batcher, Labelled
from minicoco.training.mistakes import check_heads
from minicoco.training.ranks import Signals, World
from minicoco.training.recorder import Recorder
from minicoco.training.rehearsal import rehearse
from minicoco.training.run_folder import RunFolder, TrainingState
from minicoco.training.scorer import Scorer
from minicoco.training.steps import Steps


def learning_rate(step: int, steps: int, settings: Settings) -> float:
    """Linear warm-up, then linear decay towards zero. `step` counts from 0."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return settings.lr * ((step + 1) / warmup)
    return settings.lr * ((steps - step) / (steps - warmup))


def freeze(model: Transformer, settings: Settings) -> None:
    """A frozen weight needs no gradient and no optimiser state. The backward pass also stops at the
    lowest weight that still learns, so a frozen layer costs only its forward pass, a third of the work."""
    if settings.freeze_embeddings:
        model.embeddings.tokens.requires_grad_(False)
    if settings.freeze_layers:
        layers = model.config.layers
        if settings.freeze_layers >= layers:
            raise InputError(f"--freeze-layers must leave one of the model's {layers} layers to train")
        model.embeddings.requires_grad_(False)
        model.blocks[: settings.freeze_layers].requires_grad_(False)


def make_optimizer(model: nn.Module, settings: Settings, device: torch.device) -> torch.optim.AdamW:
    """Matrices decay; biases and norms do not. The rate is a tensor so that a CUDA graph sees it change."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    rate = torch.tensor(settings.lr, device=device)
    return torch.optim.AdamW(groups, rate, fused=True, capturable=device.type == "cuda")


def make_update(
    net: nn.Module, weights: Tensor, state: TrainingState, settings: Settings, world: World
) -> compiling.Update:
    """`net` is the Scorer, inside DDP if there are ranks, and `weights` has one for each objective."""
    parameters = list(net.parameters())
    optimizer = state.optimizer
    scaler = state.scaler  # keeps small fp16 gradients from rounding to 0; does nothing at other precisions

    def update(batches: list[Labelled], counts: Tensor) -> Tensor:
        """One optimiser step. Returns this rank's part of each loss, and then the gradient's norm."""
        total = torch.zeros_like(counts)
        for batch in batches:  # just one, unless --micro-batch-size divides the step to save memory
            is_last = batch is batches[-1]
            # DDP exchanges the gradients during a backward pass, which only the last one need do.
            with net.no_sync() if isinstance(net, DDP) and not is_last else nullcontext():
                with devices.autocast(world.device, settings.precision):
                    sums, _ = net(batch)  # for each objective, its loss summed over the batch's targets
                losses = sums / counts  # `counts` covers the whole step, so these add up to its means

                # CoCoLM's Eq. 5: L = L_mlm + L_rel + L_occur. A weight is 1 unless it was set.
                loss = (weights * losses).sum()

                # DDP takes the mean of the ranks' gradients, where we want their sum.
                scaler.scale(loss * world.size).backward()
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
    folder: RunFolder,
    world: World,
) -> bool:
    """Train `checkpoint` on `items`, or resume from `folder`. False if a signal stopped it early."""
    device = world.device
    to_device = partial(devices.send, device=device)
    steps_per_epoch = len(items) / settings.batch_size
    steps = settings.steps_for(len(items))

    check_heads(task.objectives, checkpoint.config.hidden)
    torch.manual_seed(settings.seed)  # for the heads that start from random values
    model = checkpoint.load(task.heads, settings.dropout)
    scorer = Scorer(model, task.objectives)
    mode = compiling.choose_mode(settings, model, steps, world)
    batcher = Batcher(task, items, checkpoint.config.causal, fixed=mode != "off")
    is_divided = world.size > 1 or (settings.micro_batch_size or math.inf) < settings.batch_size
    rehearse(scorer.eval(), batcher, is_divided)
    scorer.to(device).train()
    freeze(model, settings)
    say(f"training on {devices.describe(device, world.size, settings.precision)}, with --compile {mode}")

    in_fp16 = devices.dtype(device, settings.precision) == torch.float16
    scaler = torch.GradScaler(device.type, enabled=in_fp16)
    state = TrainingState(model, make_optimizer(scorer, settings, device), scaler)
    net = _distribute(scorer, batcher, device) if dist.is_initialized() and mode != "graphs" else scorer
    weights = torch.tensor([float(objective.weight) for objective in task.objectives], device=device)
    update = compiling.speed_up(make_update(net, weights, state, settings, world), scorer, mode)

    signals = Signals(world)
    recorder = Recorder(folder, state, checkpoint, scorer, batcher, dev, settings, world, signals)
    make_step = Steps(batcher, items, settings, world).__getitem__
    with (
        recorder.resuming(steps, math.ceil(steps_per_epoch)) as remaining,
        signals.catching(),
        workers.ahead(make_step, remaining, workers.how_many(device)) as data_of_steps,
    ):
        for step, data in zip(remaining, data_of_steps, strict=True):
            # A mean of the ranks' means would favour the rank with fewer targets, so count them all first.
            counts = world.sum(torch.tensor(data.counts)).clamp(min=1).float()
            rate = learning_rate(step, steps, settings)
            for group in state.optimizer.param_groups:
                group["lr"].fill_(rate)
            torch.manual_seed(hash((settings.seed, step, world.rank)))  # so that a resumed run drops the same

            result = update([batch.map(to_device) for batch in data.batches], to_device(counts))

            recorder.after_step(result, rate, data.cut)
            if recorder.stopping:
                return False
    return True


def _distribute(scorer: Scorer, batcher: Batcher, device: torch.device) -> DDP:
    """DDP waits for a gradient of every weight, so first freeze those that no objective reaches."""
    sums, _ = scorer(batcher.batch([]).map(lambda tensor: devices.send(tensor, device)))
    sums.sum().backward()
    for parameter in scorer.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    scorer.zero_grad()
    # The gradients then stay in the buffers that DDP exchanges, which saves copying them back.
    return DDP(scorer, gradient_as_bucket_view=True)
