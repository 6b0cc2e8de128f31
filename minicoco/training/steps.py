"""Which items each step trains on.

The order comes from (seed, epoch), and an item's masks from (seed, its place in the run). Nothing carries
over between steps, so any process can build any step: resuming is exact, for any number of ranks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from minicoco.packing import Example
from minicoco.settings import Settings
from minicoco.task import Task
from minicoco.training.batches import Batcher, Labelled
from minicoco.training.ranks import World

MAX_EASING = 200  # steps, and at most half of a run, in which easy items take the place of others


@dataclass
class Step:
    """One rank's part of an optimiser step."""

    batches: list[Labelled]
    counts: list[int]  # what each objective's loss is divided by, once summed over the ranks
    cut: int  # examples that lost text to the model's length limit


def grouped_order(
    keys: list[tuple[str, str]], size: int, offset: int, rng: np.random.Generator
) -> np.ndarray:
    """A random order in which runs of `size` items mostly share a passage, so that a step needs few.

    A key is (passage, source). Runs start at `offset` and every `size` after it, where the steps do."""
    # First sort by a random rank for each passage, and within it for each source.
    random_rank: dict[Any, float] = defaultdict(rng.random)

    def place(item: int) -> tuple[float, float]:
        passage, _ = keys[item]
        return random_rank[passage], random_rank[keys[item]]

    order = np.array(sorted(rng.permutation(len(keys)).tolist(), key=place))
    # Then cut that into runs, and shuffle those, or a long passage would fill many steps in a row.
    run_count = max(0, len(order) - offset) // size
    runs = order[offset : offset + run_count * size].reshape(run_count, size)  # a view of `order`
    rng.shuffle(runs)
    return order


class Stream:
    """Items without end, epoch after epoch. There is no gap, so every step has the same number."""

    def __init__(self, items: Sequence[Any], task: Task, settings: Settings) -> None:
        self.items = items
        self.settings = settings
        self.keys = [task.group(item) for item in items] if task.group else None
        self.order: Callable[[int], np.ndarray] = lru_cache(2)(self._order)  # a step may span two epochs

    def _order(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.settings.seed, epoch])
        if self.keys is None:
            return rng.permutation(len(self.items))
        size = self.settings.group_size
        offset = -epoch * len(self.items) % size  # earlier epochs may have ended inside a run
        return grouped_order(self.keys, size, offset, rng)

    def at(self, place: int) -> Any:
        epoch, place_in_epoch = divmod(place, len(self.items))
        return self.items[self.order(epoch)[place_in_epoch]]


class Steps:
    def __init__(self, batcher: Batcher, items: Sequence[Any], settings: Settings, world: World) -> None:
        self.batcher = batcher
        self.settings = settings
        self.world = world
        task = batcher.task
        self.everything = Stream(items, task, settings)
        self.easy = Stream(list(filter(task.is_easy, items)) if task.is_easy else [], task, settings)
        self.easing_steps = min(MAX_EASING, settings.steps_for(len(items)) // 2) if self.easy.items else 0

    def _easy_share(self, step: int) -> float:
        """It falls from all of a step to none. A model that has seen only easy items is so sure of
        their rule that a sudden change to the rest makes it drop the rule altogether."""
        return 1 - step / self.easing_steps if step < self.easing_steps else 0

    def encoded(self, step: int) -> list[list[Example]]:
        """The examples of each of this rank's items in a step, which counts from 0."""
        size = self.settings.batch_size
        first = step * size
        encoded = []
        for place in self.world.share(list(range(first, first + size))):
            stream = self.easy if place - first < size * self._easy_share(step) else self.everything
            rng = Random(f"{self.settings.seed} {place}")
            encoded.append(self.batcher.examples(stream.at(place), rng))
        return encoded

    def __getitem__(self, step: int) -> Step:
        encoded = self.encoded(step)
        size = self.settings.micro_batch_size or self.settings.batch_size
        parts = [encoded[first : first + size] for first in range(0, len(encoded), size)]
        # A rank with no items still runs one empty batch, or the others would wait for it.
        batches = [self.batcher.batch(part) for part in parts or [[]]]
        cut = sum(example.cut for item in encoded for example in item)
        return Step(batches, self.batcher.count(encoded), cut)
