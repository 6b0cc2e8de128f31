"""Several runs of train.py in one launch of torchrun, which is slow to start. Each argument is a run."""

import sys
from contextlib import nullcontext

import train
from minicoco.runtime import devices

if __name__ == "__main__":
    with devices.join() as world:
        devices.join = lambda: nullcontext(world)
        for arguments in sys.argv[1:]:
            train.main(arguments.split("\n"))
