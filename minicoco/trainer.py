"""The one training loop, for every task, on one device or under torchrun."""

import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel as DDP
from tqdm import tqdm

from minicoco import devices, run_folder
from minicoco.checkpoint import Checkpoint
from minicoco.cli import say
from minicoco.compiling import Update, compile_mode, compile_parts, graphed, with_cudnn
from minicoco.errors import InputError
from minicoco.evaluation import dev_scores, predict
from minicoco.packing import Batch, pack
from minicoco.settings import Settings
from minicoco.steps import Steps
from minicoco.task import Scorer, Task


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
    source: Checkpoint,
    task: Task,
    items: Sequence[Any],
    dev: Sequence[Any],
    settings: Settings,
    out: Path,
    world: devices.World,
) -> bool:
    """Train `source` on `items`, or resume from `out`. False if a signal stopped it early."""
    device, gpu, first_rank = world.device, world.device.type == "cuda", world.rank == 0
    names = [objective.name for objective in task.objectives]
    steps = settings.max_steps or math.ceil(settings.epochs * len(items) / settings.batch_size)
    periods = (
        settings.log_every,
        settings.eval_every or max(25, len(items) // settings.batch_size),
        settings.save_every or (10_000 if gpu else 200),
    )
    mode = compile_mode(settings, source.config, steps, world)
    dev_batch = settings.micro_batch_size or math.ceil(settings.batch_size / world.size)

    torch.manual_seed(settings.seed)
    model = source.load(task.heads, settings.dropout).to(device)
    scorer = Scorer(model, task.objectives).train()
    optimizer = make_optimizer(model, settings, device)
    scaler = torch.GradScaler(device.type, enabled=devices.dtype(device, settings.precision) == torch.float16)
    progress = run_folder.restore(out, model, optimizer)
    if progress.scaler:
        scaler.load_state_dict(progress.scaler)
    if any(step != progress.step for step in world.gather(progress.step)):
        raise InputError(f"the ranks see different checkpoints; put {out} on a disk that all nodes share")
    if progress.step:
        say(f"resuming {out} after step {progress.step} of {steps}")
    if first_rank:
        run_folder.rewind_log(out, progress)

    net = _distribute(scorer, device) if dist.is_initialized() and mode != "graphs" else scorer
    update = make_update(net, optimizer, scaler, settings, world)
    if mode != "off":
        compile_parts(scorer)
        update = graphed(with_cudnn(update)) if mode == "graphs" else with_cudnn(update)
    batcher = Steps(task, items, settings, world, model.config.causal, fixed=mode != "off")

    bar = tqdm(initial=progress.step, total=steps, unit="step", disable=None if first_rank else True)
    started = time.perf_counter() - progress.seconds
    with bar, _signals() as signals:
        for data in batcher.stream(range(progress.step, steps)):
            # The ranks add up their targets, and agree on whether a signal came.
            *counts, cut, stop = world.sum(torch.tensor([*data.counts, data.cut, len(signals)])).tolist()
            rate = learning_rate(progress.step, steps, settings)
            for group in optimizer.param_groups:
                group["lr"].fill_(rate)
            torch.manual_seed(hash((settings.seed, progress.step, world.rank)))  # for dropout
            divisors = devices.send(torch.tensor(counts).clamp(min=1).float(), device)
            result = update([devices.move(batch, device) for batch in data.batches], divisors)
            step = progress.step = progress.step + 1
            progress.cut += cut
            bar.update()

            logs, evaluates, saves = (step % n == 0 or step == steps for n in periods)
            if not (logs or evaluates or saves or stop):
                continue  # nothing above waits for the GPU
            *losses, norm = world.sum(result).tolist()
            # With fp16 an infinite norm is routine, and the scaler skips that update.
            checked = sum(losses) + (0 if scaler.is_enabled() else norm)
            if evaluates or saves or stop:  # an update can ruin the weights before any loss shows it
                checked += nn.utils.get_total_norm([p.detach() for p in model.parameters()]).item()
            if not math.isfinite(checked):
                raise InputError(f"the loss or a weight at step {step} is not finite; try a lower --lr")
            progress.seconds = time.perf_counter() - started
            if logs and first_rank:
                record = {"step": step, "loss": sum(losses)}
                record |= {f"{name}_loss": loss for name, loss in zip(names, losses, strict=True)}
                record |= {"lr": rate, "examples": step * settings.batch_size, "seconds": progress.seconds}
                run_folder.log(out, record)
                bar.set_postfix(loss=sum(losses))
                if bar.disable:  # no terminal
                    say(f"step {step}/{steps}: loss {sum(losses):.3f}")

            best = False
            if evaluates and dev:
                with torch.compiler.set_stance("force_eager"):
                    scores = dev_scores(predict(scorer, task, dev, dev_batch, world, settings.precision))
                merit = -scores["dev_loss"] if task.keep_by == "dev_loss" else scores[task.keep_by]
                if progress.best is None or merit >= progress.best:
                    best, progress.best = True, merit
                if first_rank:
                    run_folder.log(out, {"step": step} | scores)
                    bar.clear()
                    say(f"step {step}: " + ", ".join(f"{key} {value:.5g}" for key, value in scores.items()))
            # The folder's model is the best on dev or, while there is no dev score, the latest.
            if (best or (saves or stop) and progress.best is None) and first_rank:
                source.save(model, out, task.notes)
            if (saves or stop) and first_rank:
                progress.scaler = scaler.state_dict()
                run_folder.save(out, model, optimizer, progress)
            if stop:
                break

    if progress.cut:
        say(f"{progress.cut} examples were cut to fit the model's {model.config.max_length} positions")
    return progress.step == steps


def _distribute(scorer: Scorer, device: torch.device) -> DDP:
    """DDP waits for a gradient of every weight, so first freeze those that no objective reaches."""
    empty = pack([], scorer.losses, scorer.model.config.causal, fixed=True)
    scorer(devices.move(empty, device))[0].sum().backward()
    for parameter in scorer.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    scorer.zero_grad()
    return DDP(scorer)


@contextmanager
def _signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the loop can save and stop between two steps."""
    caught: list[int] = []
    old = {
        s: signal.signal(s, lambda number, _: caught.append(number)) for s in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield caught
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)
