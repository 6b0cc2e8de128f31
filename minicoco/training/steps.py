"""Turn items into the batches of each step.

The order comes from (seed, epoch), and an item's masks from (seed, its place in the run). Nothing carries
over between steps, so any process can build any step: resuming is exact, for any number of ranks.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from random import Random
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from minicoco.packing import Batch, Example, pack
from minicoco.runtime.devices import World
from minicoco.settings import Settings
from minicoco.task import Objective, Task


@dataclass
class Step:
    """One rank's part of an optimiser step."""

    batches: list[Batch]
    counts: list[int]  # what each objective's loss is divided by, once summed over the ranks
    cut: int  # examples that lost text to the model's length limit


def count_targets(task: Task, encoded: list[list[Example]]) -> list[int]:
    """`encoded` holds the examples of each item."""

    def count(objective: Objective) -> int:
        return sum(len(example.targets.get(objective.name, ())) for example in chain(*encoded))

    return [len(encoded) if o.per_item else count(o) // o.vectors for o in task.objectives]


def grouped_order(
    keys: list[tuple[str, str]], size: int, offset: int, rng: np.random.Generator
) -> np.ndarray:
    """A random order in which runs of `size` items mostly share their key, so that a step needs
    few passages. Runs start at `offset` and every `size` after it, where the steps do."""
    lot: dict[Any, float] = defaultdict(rng.random)  # one for each passage, and each source within it
    shuffled = rng.permutation(len(keys)).tolist()
    order = np.array(sorted(shuffled, key=lambda i: (lot[keys[i][0]], lot[keys[i]])))
    runs = order[offset:]
    rng.shuffle(runs[: len(runs) // size * size].reshape(-1, size))  # a view of `order`
    return order


class Steps(Dataset[Step]):
    """Epochs follow each other without a gap, so every step has the same number of items."""

    def __init__(
        self, task: Task, items: Sequence[Any], settings: Settings, world: World, causal: bool, fixed: bool
    ) -> None:
        self.task, self.items, self.settings, self.world = task, items, settings, world
        self.causal, self.fixed = causal, fixed
        self.keys = list(map(task.group, items)) if task.group else None
        self.order: Callable[[int], np.ndarray] = lru_cache(2)(self._order)

    def _order(self, epoch: int) -> np.ndarray:
        rng, size = np.random.default_rng([self.settings.seed, epoch]), self.settings.group_size
        if self.keys is None:
            return rng.permutation(len(self.items))
        offset = -epoch * len(self.items) % size  # earlier epochs may have ended inside a run
        return grouped_order(self.keys, size, offset, rng)

    def encoded(self, step: int) -> list[list[Example]]:
        """This rank's items in a step, which counts from 0."""
        size, encoded = self.settings.batch_size, []
        for position in self.world.share(list(range(step * size, (step + 1) * size))):
            epoch, i = divmod(position, len(self.items))
            rng = Random(f"{self.settings.seed} {position}")
            encoded.append(self.task.examples(self.items[self.order(epoch)[i]], rng))
        return encoded

    def __getitem__(self, step: int) -> Step:
        encoded, names = self.encoded(step), [objective.name for objective in self.task.objectives]
        size = self.settings.micro_batch_size or self.settings.batch_size
        # A rank with no items still runs one empty batch, or the others would wait for it.
        parts = [list(chain(*encoded[i : i + size])) for i in range(0, len(encoded), size)] or [[]]
        batches = [pack(part, names, self.causal, self.fixed) for part in parts]
        return Step(batches, count_targets(self.task, encoded), sum(x.cut for x in chain(*encoded)))

    def stream(self, steps: range) -> Iterator[Step]:
        """Beside a GPU, worker processes prepare steps ahead. A CPU needs its cores for the model."""
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = min(8, cores - 1) if self.world.device.type == "cuda" else 0
        if workers < 1:
            return map(self.__getitem__, steps)
        # In a process group of its own, a worker outlives Ctrl-C until the loop has saved.
        options: dict[str, Any] = {
            "multiprocessing_context": "fork",
            "worker_init_fn": lambda _: os.setpgrp(),
        }
        return iter(DataLoader(self, batch_size=None, sampler=steps, num_workers=workers, **options))
