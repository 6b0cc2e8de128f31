"""Several runs of train.py in one launch of torchrun, which is slow to start. Each argument is a run."""

import sys
from contextlib import nullcontext

import train
from minicoco.training import ranks

if __name__ == "__main__":
    with ranks.join() as world:
        ranks.join = lambda: nullcontext(world)
        for arguments in sys.argv[1:]:
            train.main(arguments.split("\n"))
