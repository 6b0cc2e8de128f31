"""What the commands tell their user."""

import os
import sys


class InputError(Exception):
    """Something the user can fix. The scripts print it as one line, without a traceback."""


def say(message: str) -> None:
    """Progress goes to stderr, and under torchrun comes from the first rank only."""
    if os.environ.get("RANK", "0") == "0":
        print(message, file=sys.stderr)
