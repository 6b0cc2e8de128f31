"""The processes that torchrun starts, which are called ranks, and what they tell each other."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from minicoco.runtime import devices
from minicoco.support.messages import InputError


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share[T](self, items: list[T]) -> list[T]:
        """This rank's part. The parts are in order, and may be unequal or empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """Over all ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather[T](self, value: T) -> list[T]:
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
    _connect("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    # Leaving in good order waits for the other ranks. After an error they may never come, and the message
    # would wait too. So a rank that fails just ends, and torchrun then ends the others.
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    except SystemExit:  # no error: all ranks stop together after a signal
        dist.destroy_process_group()
        raise
    except RuntimeError as error:  # gloo's has no type of its own
        if "by peer" not in str(error):
            raise
        raise InputError("another rank stopped; see its message") from None
    dist.destroy_process_group()


def _connect(backends: str) -> None:
    try:
        dist.init_process_group(backends)
    except RuntimeError as error:
        if "gloo" not in str(error).lower():
            raise
        # Gloo goes by the machine's name, which often stands for an address that only it can reach.
        advice = "set GLOO_SOCKET_IFNAME to the network interface that joins the machines, such as eth0"
        raise InputError(f"the ranks cannot connect; {advice} ({str(error).strip()})") from None


@dataclass
class Signals:
    """Ctrl-C and SIGTERM should not lose work, so note them and let the loop finish its step."""

    world: World
    caught: bool = False  # by this rank

    @contextmanager
    def catching(self) -> Iterator[None]:
        def note(*_: object) -> None:
            self.caught = True

        before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def caught_by_any_rank(self) -> bool:
        """All ranks must ask together."""
        return bool(self.world.sum(torch.tensor(int(self.caught))))
