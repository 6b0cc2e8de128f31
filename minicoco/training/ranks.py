"""The processes that torchrun starts, which are called ranks, and what they tell each other."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from minicoco.runtime import devices
from minicoco.support.messages import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, items: list[T]) -> list[T]:
        """This rank's part. The parts are in order, and may be unequal or empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """Over all ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every rank's value."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values


@contextmanager
def join() -> Iterator[World]:
    """Join the ranks that torchrun started, if it did. Gradients on a GPU travel by NCCL. Counts
    travel by gloo, so that agreeing on them does not wait for the GPU."""
    device = devices.choose()
    if "RANK" not in os.environ:
        yield World(device)
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    except RuntimeError as error:  # gloo's has no type of its own
        if "by peer" not in str(error):
            raise
        raise InputError("another rank stopped; see its message") from None
    finally:
        dist.destroy_process_group()


@contextmanager
def catching_signals(world: World) -> Iterator[Callable[[], bool]]:
    """Ctrl-C and SIGTERM should not lose work, so note them and let the loop finish its step.

    This yields a function that tells whether any rank has had one. All ranks must call it together."""
    caught: list[int] = []
    before = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        before[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield lambda: bool(world.sum(torch.tensor(len(caught))))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
