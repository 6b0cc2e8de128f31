"""What happens between two steps: log lines, dev scores and checkpoints."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from minicoco.checkpoint import Checkpoint
from minicoco.settings import Settings
from minicoco.support.messages import InputError, say
from minicoco.training.batches import Batcher
from minicoco.training.dev import dev_scores, predict
from minicoco.training.ranks import Signals, World
from minicoco.training.run_folder import RunFolder, TrainingState
from minicoco.training.scorer import Scorer


@dataclass
class Recorder:
    """Every rank has one, since they score dev together. Only the first writes to the folder."""

    folder: RunFolder
    state: TrainingState
    checkpoint: Checkpoint
    scorer: Scorer
    batcher: Batcher
    dev: Sequence[Any]
    settings: Settings
    world: World
    signals: Signals

    @contextmanager
    def resuming(self, steps: int, steps_per_epoch: int) -> Iterator[range]:
        """Restore what the folder holds, and yield the steps that are left."""
        self.steps = steps
        self.eval_every = self.settings.eval_every or max(25, steps_per_epoch)
        self.save_every = self.settings.save_every or (10_000 if self.world.device.type == "cuda" else 200)
        self.writes = self.world.rank == 0
        self.cut = 0  # on this rank, since the ranks last added theirs up
        self.stopping = False  # whether the ranks have agreed to stop for a signal

        self.folder.restore(self.state)
        progress = self.state.progress
        if any(step != progress.step for step in self.world.gather(progress.step)):
            raise InputError(f"the ranks see different checkpoints; put {self.folder.path} on a shared disk")
        if progress.step:
            say(f"resuming {self.folder.path} after step {progress.step} of {steps}")
        if self.writes:
            self.folder.rewind_log(progress)
        if progress.step and not all(self.world.gather(self.folder.has_model)):
            self._replace_lost_model()
        if progress.interrupted:
            self._score_and_save(self._dev_is_due(), saves=True)

        self.started = time.perf_counter() - progress.seconds
        with tqdm(
            initial=progress.step, total=steps, unit="step", disable=not self.writes or None
        ) as self.bar:
            yield range(progress.step, steps)

        if progress.cut:
            limit = self.checkpoint.config.max_length
            say(f"{progress.cut} examples were cut to fit the model's {limit} positions")
        if progress.step == steps and not self.stopping:
            why = "" if progress.best is None or progress.exported == steps else ", the best on dev"
            say(f"the model is in {self.folder.path}, from step {progress.exported} of {steps}{why}")

    def after_step(self, result: Tensor, rate: float, cut: int) -> None:
        """`result` is what the update returned. If this sets `stopping`, the run is saved and must end."""
        progress = self.state.progress
        progress.step += 1
        self.cut += cut
        self.bar.update()
        self.stopping = self.signals.caught_by_any_rank()

        logs = self._is_due(self.settings.log_every)
        evaluates = self._dev_is_due()
        saves = self._is_due(self.save_every) or self.stopping
        if not (logs or evaluates or saves):
            return  # and so nothing waits for the GPU

        *losses, norm = self.world.sum(result).tolist()
        self._check_finite(losses, norm, weights_too=evaluates or saves)
        progress.seconds = time.perf_counter() - self.started
        if logs and self.writes:
            self._log(losses, rate)
        self._score_and_save(evaluates, saves)

    def _is_due(self, every: int) -> bool:
        step = self.state.progress.step
        return step % every == 0 or step == self.steps

    def _dev_is_due(self) -> bool:
        return bool(self.dev) and self._is_due(self.eval_every)

    def _score_and_save(self, evaluates: bool, saves: bool) -> None:
        """The folder's model is the best on dev or, while there is no dev score, the latest."""
        progress = self.state.progress
        is_best = evaluates and not self.stopping and self._score_dev()
        progress.interrupted = self.stopping
        if self.stopping:
            # torchrun kills a rank 30 s after a signal. So first write the file that holds all the work.
            # If there is no time for the rest, resuming makes up for it.
            self._save()
            if progress.best is None:
                self._export()
            return
        if is_best or (saves and progress.best is None):
            self._export()
        if saves:
            self._save()

    def _save(self) -> None:
        self.state.progress.cut += sum(self.world.gather(self.cut))
        self.cut = 0
        if self.writes:
            self.folder.save(self.state)

    def _check_finite(self, losses: list[float], norm: float, weights_too: bool) -> None:
        step = self.state.progress.step
        broken = [
            name for name, x in zip(self.batcher.task.names, losses, strict=True) if not math.isfinite(x)
        ]
        if broken:
            raise InputError(
                f"the loss of {', '.join(broken)} at step {step} is not finite; try a lower --lr"
            )
        # With fp16 an infinite norm is routine, and the scaler skips that update.
        total = 0 if self.state.scaler.is_enabled() else norm
        if weights_too:  # an update can ruin the weights before any loss shows it
            total += nn.utils.get_total_norm([p.detach() for p in self.state.model.parameters()]).item()
        if not math.isfinite(total):
            raise InputError(f"a gradient or a weight at step {step} is not finite; try a lower --lr")

    def _log(self, losses: list[float], rate: float) -> None:
        """`loss` is the weighted total that is trained on. Each objective's own is unweighted."""
        progress = self.state.progress
        record: dict[str, float] = {"step": progress.step, "loss": 0}
        for objective, loss in zip(self.scorer.objectives, losses, strict=True):
            record["loss"] += objective.weight * loss
            record[f"{objective.name}_loss"] = loss
        examples = progress.step * self.settings.batch_size
        self.folder.log(record | {"lr": rate, "examples": examples, "seconds": progress.seconds})
        self.bar.set_postfix(loss=record["loss"])
        if self.bar.disable:  # no terminal
            say(f"step {progress.step}/{self.steps}: loss {record['loss']:.3f}")

    def _score_dev(self) -> bool:
        """Log the dev scores, and return whether they are the best so far. A signal cuts this short."""
        settings = self.settings
        progress = self.state.progress
        size = settings.micro_batch_size or math.ceil(settings.batch_size / self.world.size)
        with torch.compiler.set_stance("force_eager"):
            batcher = self.batcher.without_padding()
            outcome = predict(
                self.scorer,
                batcher,
                self.dev,
                size,
                self.world,
                settings.precision,
                lambda: self.signals.caught,
            )
        self.stopping = self.signals.caught_by_any_rank()
        if self.stopping:
            return False
        scores = dev_scores(outcome, self.scorer.objectives)
        if self.writes:
            self.folder.log({"step": progress.step} | scores)
        with tqdm.external_write_mode():
            say(f"step {progress.step}: " + ", ".join(f"{name} {x:.5g}" for name, x in scores.items()))

        key = self.batcher.task.keep_by
        merit = -scores[key] if key == "dev_loss" else scores[key]  # so that higher is better
        progress.best = merit if progress.best is None else max(merit, progress.best)
        return merit == progress.best

    def _export(self) -> None:
        self.state.progress.exported = self.state.progress.step
        if self.writes:
            self.checkpoint.save(self.state.model, self.folder.path, self.batcher.task.notes)

    def _replace_lost_model(self) -> None:
        """Only the latest weights are left, so they become the model, and the score to beat."""
        progress = self.state.progress
        say(f"the model of step {progress.exported} is gone, so that of step {progress.step} takes its place")
        if progress.best is not None and progress.exported != progress.step:
            progress.best = None
            self._score_dev()
        self._export()
        self._save()
