"""What happens between two steps: log lines, dev scores, checkpoints, and stopping on a signal."""

import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from minicoco.checkpoint import Checkpoint
from minicoco.runtime.devices import World
from minicoco.settings import Settings
from minicoco.support.messages import InputError, say
from minicoco.task import Scorer, Task
from minicoco.training import run_folder
from minicoco.training.dev import dev_scores, predict


@dataclass
class Books:
    """Every rank keeps them, and only the first writes to `out`."""

    out: Path
    checkpoint: Checkpoint
    task: Task
    scorer: Scorer
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    dev: Sequence[Any]
    settings: Settings
    world: World
    signals: list[int] = field(default_factory=list)  # Ctrl-C and SIGTERM, noted for the loop to act on

    @contextmanager
    def open(self, steps: int, steps_per_epoch: int) -> Iterator[range]:
        """Restore what `out` holds, and yield the steps that are left."""
        settings, self.steps = self.settings, steps
        self.periods = (
            settings.log_every,
            settings.eval_every or max(25, steps_per_epoch),
            settings.save_every or (10_000 if self.world.device.type == "cuda" else 200),
        )
        self.progress = progress = run_folder.restore(self.out, self.scorer.model, self.optimizer)
        if progress.scaler:
            self.scaler.load_state_dict(progress.scaler)
        if any(step != progress.step for step in self.world.gather(progress.step)):
            raise InputError(f"the ranks see different checkpoints; put {self.out} on a shared disk")
        if progress.step:
            say(f"resuming {self.out} after step {progress.step} of {steps}")
        if self.world.rank == 0:
            run_folder.rewind_log(self.out, progress)

        self.bar = tqdm(initial=progress.step, total=steps, unit="step", disable=self.world.rank > 0 or None)
        self.started = time.perf_counter() - progress.seconds
        stops = signal.SIGINT, signal.SIGTERM
        handlers = {s: signal.signal(s, lambda number, _: self.signals.append(number)) for s in stops}
        try:
            yield range(progress.step, steps)
        finally:
            self.bar.close()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if progress.cut:
            limit = self.checkpoint.config.max_length
            say(f"{progress.cut} examples were cut to fit the model's {limit} positions")

    def record(self, result: Tensor, rate: float, cut: int, stop: bool) -> None:
        """After each step, with what its update returned."""
        progress, model, writes = self.progress, self.scorer.model, self.world.rank == 0
        progress.step += 1
        progress.cut += cut
        self.bar.update()
        logs, evaluates, saves = (progress.step % n == 0 or progress.step == self.steps for n in self.periods)
        saves |= stop
        if not (logs or evaluates or saves):
            return  # and so nothing waits for the GPU

        *losses, norm = self.world.sum(result).tolist()
        # With fp16 an infinite norm is routine, and the scaler skips that update.
        checked = sum(losses) + (0 if self.scaler.is_enabled() else norm)
        if evaluates or saves:  # an update can ruin the weights before any loss shows it
            checked += nn.utils.get_total_norm([p.detach() for p in model.parameters()]).item()
        if not math.isfinite(checked):
            raise InputError(f"the loss or a weight at step {progress.step} is not finite; try a lower --lr")
        progress.seconds = time.perf_counter() - self.started
        if logs and writes:
            self._log(losses, rate)

        best = evaluates and bool(self.dev) and self._is_best_on_dev()
        # The folder's model is the best on dev or, while there is no dev score, the latest.
        if writes and (best or (saves and progress.best is None)):
            self.checkpoint.save(model, self.out, self.task.notes)
        if writes and saves:
            progress.scaler = self.scaler.state_dict()
            run_folder.save(self.out, model, self.optimizer, progress)

    def _log(self, losses: list[float], rate: float) -> None:
        step, loss = self.progress.step, sum(losses)
        each = {f"{name}_loss": value for name, value in zip(self.scorer.losses, losses, strict=True)}
        totals = {"examples": step * self.settings.batch_size, "seconds": self.progress.seconds}
        run_folder.log(self.out, {"step": step, "loss": loss, **each, "lr": rate, **totals})
        self.bar.set_postfix(loss=loss)
        if self.bar.disable:  # no terminal
            say(f"step {step}/{self.steps}: loss {loss:.3f}")

    def _is_best_on_dev(self) -> bool:
        settings, progress, key = self.settings, self.progress, self.task.keep_by
        size = settings.micro_batch_size or math.ceil(settings.batch_size / self.world.size)
        with torch.compiler.set_stance("force_eager"):
            scores = dev_scores(
                predict(self.scorer, self.task, self.dev, size, self.world, settings.precision)
            )
        if self.world.rank == 0:
            run_folder.log(self.out, {"step": progress.step} | scores)
            self.bar.clear()
            say(f"step {progress.step}: " + ", ".join(f"{name} {x:.5g}" for name, x in scores.items()))
        merit = -scores[key] if key == "dev_loss" else scores[key]
        progress.best = merit if progress.best is None else max(merit, progress.best)
        return merit == progress.best
