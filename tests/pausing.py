"""train.py with worker processes, as beside a GPU, and a pause in which a test can send signals.

Before step PAUSE + 1, each rank prints its process id and those of its workers, and waits until its
input is closed."""

import multiprocessing
import os
import sys

import train
from minicoco.support.arguments import run
from minicoco.training import loop, workers

PAUSE = 10
learning_rate = loop.learning_rate


def pausing(step, *rest):
    if step == PAUSE:
        ids = [os.getpid(), *(worker.pid for worker in multiprocessing.active_children())]
        os.write(sys.stdout.fileno(), f"{' '.join(map(str, ids))}\n".encode())
        sys.stdin.read()
    return learning_rate(step, *rest)


if __name__ == "__main__":
    loop.learning_rate = pausing
    workers.how_many = lambda _: 2
    run(train.main)
