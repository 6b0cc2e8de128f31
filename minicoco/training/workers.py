"""Worker processes that prepare steps ahead, so that a GPU does not wait for Python.

PyTorch's DataLoader does the same, but it ends the run as soon as a worker dies, and Slurm's SIGTERM goes
to the workers too. It also keeps a file open for each tensor, and micro-batches have thousands.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from minicoco.support.messages import say

MAX_WORKERS = 8  # for each rank


def how_many(device: torch.device) -> int:
    """One for each of this rank's cores but the loop's own. A CPU needs all of them for the model."""
    if device.type == "cpu":
        return 0
    cores = len(os.sched_getaffinity(0))  # a job on a cluster may use only some of the machine's
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(0, min(MAX_WORKERS, cores // ranks_here - 1))


@contextmanager
def ahead[T](make: Callable[[int], T], steps: range, workers: int) -> Iterator[Iterator[T]]:
    """Yield what `map(make, steps)` gives. The workers take the steps in turn, and each has a pipe."""
    if not workers:
        yield map(make, steps)
        return
    forking = multiprocessing.get_context("fork")  # a fork already has the data, and a user's objectives
    pipes: list[Connection] = []
    with ExitStack() as stack:
        for number in range(workers):
            our_end, their_end = forking.Pipe()
            pipes.append(stack.enter_context(our_end))
            worker = forking.Process(target=_work, args=(make, steps[number::workers], their_end, pipes))
            with their_end:
                worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)  # callbacks run in reverse, so this comes first
        yield (_receive(pipe, make, step) for step, pipe in zip(steps, cycle(pipes)))


def _work(make: Callable[[int], Any], steps: range, pipe: Connection, loops_ends: list[Connection]) -> None:
    """`send` waits while the pipe is full, so a worker stays just a little ahead. It has the
    loop's signal handlers, which only take note, so it works on until the loop ends it."""
    for end in loops_ends:
        end.close()  # now `send` fails once the loop is gone, so not even kill -9 leaves a worker behind
    torch.set_num_threads(1)
    # Send a tensor's numbers themselves, where PyTorch would send an open file of shared memory.
    ForkingPickler.register(torch.Tensor, lambda tensor: (torch.as_tensor, (tensor.numpy(),)))
    with suppress(Exception):  # the loop then makes the step itself, and so meets the same error
        for step in steps:
            pipe.send(make(step))


def _receive[T](pipe: Connection, make: Callable[[int], T], step: int) -> T:
    """Any process can make any step, so the loss of a worker costs only time."""
    with suppress(EOFError, OSError):
        return pipe.recv()
    made = make(step)
    if not pipe.closed:
        say("a worker process has ended, so training goes on more slowly")
        pipe.close()
    return made
