"""What train.py does once it has its data: set the task up, claim the folder, and run the loop."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from minicoco import cocolm, downstream, eigen, plots
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import devices
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.settings import Settings
from minicoco.support.files import atomic
from minicoco.support.messages import InputError, say
from minicoco.task import Task
from minicoco.training import classifying, loop, ranks, showing
from minicoco.training.identity import FORMAT, read_identity
from minicoco.training.model_card import write_card
from minicoco.training.run_folder import PLOT, RunFolder


@dataclass
class Job:
    task: str
    model: str | Path
    items: Sequence[Any]
    dev: Sequence[Any]
    settings: Settings
    origins: dict[str, str]  # the name of the model, and checksums of what the run is made from
    to_keep: Sequence[Path] = ()  # files to copy into the run's folder, under "sample"
    classes: Sequence[str] = ()  # of a downstream task
    head: str | None = None  # likewise

    def show(self) -> str:
        checkpoint = Checkpoint(self.model, causal=self.task == "eigen")
        task, job = _set_up(self, checkpoint.tokenizer, stored={})
        return showing.first_examples(task, job.items, job.settings)

    def run(self, out: Path) -> None:
        checkpoint = Checkpoint(self.model, causal=self.task == "eigen")
        if checkpoint.folder.resolve() == out.resolve():
            raise InputError("--out is also --model; to resume, run the first command again")
        stored = read_identity(out)
        if stored.get("task") == self.task and RunFolder(out).has_model:
            # A run goes on with the tokens that it began with, however a later version reads its model.
            checkpoint.tokenizer_files = Checkpoint(out).tokenizer_files
        task, job = _set_up(self, checkpoint.tokenizer, stored)
        say(f"{len(job.items):,} training items, {len(job.dev):,} for dev")

        identity = {"format": FORMAT, "task": job.task, "model weights": checkpoint.checksum()}
        identity |= job.origins | asdict(job.settings)
        identity |= {"without": [], "masking": []} | task.notes  # as the task has completed them
        folder = RunFolder(out)
        folder.check(identity, also_writes=[f"sample/{file.name}" for file in job.to_keep])

        with ranks.join() as world, folder.claim(identity) if world.rank == 0 else nullcontext():
            for file in job.to_keep if world.rank == 0 else ():
                with atomic(out / "sample" / file.name) as copy:
                    shutil.copyfile(file, copy)
            with devices.memory_advice("--micro-batch-size"):
                finished = loop.train(checkpoint, task, job.items, job.dev, job.settings, folder, world)
            if not finished:
                say("stopped and saved; run the same command to resume")
                sys.exit(130)
            if world.rank == 0:
                write_card(out)
                log = folder.read_log()
                plots.plot_losses(log, task.names, out / PLOT)
                if job.classes and (warning := classifying.at_chance(job.task, log)):
                    say(warning)


def _set_up(job: Job, tokenizer: Tokenizer, stored: dict[str, Any]) -> tuple[Task, Job]:
    """The task, and the job with the data and weights that it trains on."""
    settings = job.settings
    without = list(settings.without)
    if stored:  # a run goes on with the objectives that it began with, whatever has been added since
        objectives = {"cocolm": cocolm.OBJECTIVES, "eigen": eigen.OBJECTIVES}.get(job.task, [])
        left_out = [x.name for x in objectives if x.name not in [*stored["losses"], *without]]
        if left_out and stored["task"] == job.task:
            say(f"this run began without {', '.join(left_out)}, and goes on so")
            without += left_out

    if job.task == "cocolm":
        task = cocolm.task(tokenizer, settings.masking or cocolm.MASKING, without, job.items)
    elif job.task == "eigen":
        task = eigen.task(tokenizer, job.items, without)
        ablated = task.notes["without"]
        job = replace(job, items=eigen.ablate(job.items, ablated), dev=eigen.ablate(job.dev, ablated))
    else:
        task = downstream.task(job.task, job.classes, job.items[0], tokenizer, job.head, without)

    for name in settings.loss_weights:
        if name not in [*task.names, *stored.get("losses", ())]:
            raise InputError(f"unknown name {name!r}: --loss-weight takes {', '.join(task.names)}")
    weights = {x.name: float(settings.loss_weights.get(x.name, x.weight)) for x in task.objectives}
    objectives = [replace(x, weight=weights[x.name]) for x in task.objectives]
    task = replace(task, objectives=objectives, notes=task.notes | {"losses": task.names})
    return task, replace(job, settings=replace(settings, loss_weights=weights))
