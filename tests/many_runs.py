"""Several runs in one launch of torchrun, which is slow to start.

Each argument is a run, with a word on each line. It is a run of train.py, unless the first word names
a user's script. A refused run prints its message, and the next one goes ahead."""

import sys
from contextlib import nullcontext

import train
from minicoco.training import ranks
from tests.scripts import run_script

if __name__ == "__main__":
    with ranks.join() as world:
        ranks.join = lambda: nullcontext(world)
        for words in (arguments.split("\n") for arguments in sys.argv[1:]):
            if not words[0].endswith(".py"):
                train.main(words)
            elif message := run_script(*words):
                print(f"{words[0]}: {message}\n", end="", flush=True)
