"""What the four commands share: option types and the exit on bad input."""

import argparse
import math
import os
import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any, NoReturn, cast

from minicoco.support.messages import InputError, printable

PRECISION: dict[str, Any] = {
    "choices": ["fp32", "bf16", "fp16"],
    "help": "default: bf16 on a GPU that has it, else fp16; fp32 on a CPU",
}


class _Help(argparse.RawDescriptionHelpFormatter, argparse.ArgumentDefaultsHelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str | None:
        # "(default: None)" tells nobody anything. A default of 0 does, though it equals False.
        has_default = action.default not in (None, []) and action.default is not False
        return super()._get_help_string(action) if has_default else action.help


def _error_line(message: object) -> str:
    """A message may quote a file's name or text, which must neither steer the terminal nor add lines."""
    return printable(f"error: {message}", keep="")


class Parser(argparse.ArgumentParser):
    """Shows defaults in --help, keeps the layout of the examples, and complains in one line."""

    def _get_formatter(self, *_: object, **__: object) -> argparse.HelpFormatter:
        return _Help(self.prog)

    def error(self, message: str) -> NoReturn:
        self.exit(2, _error_line(f"{message}; see {self.prog} --help") + "\n")


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], float]:
    """An option type for a finite number from `low` to `high`."""

    def parse(text: str) -> float:
        value = kind(text)
        if not (low <= value <= high and math.isfinite(value)):
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse says "invalid int value"
    return parse


def named_number(text: str) -> tuple[str, float]:
    """An option type for NAME=X, where X is at least 0."""
    name, _, value = text.rpartition("=")
    try:
        if name:
            return name, number(float, 0)(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a name, = and a number, not {text!r}")


def run(main: Callable[[], None]) -> None:
    """Run a script, and end it with one line instead of a traceback if the user can fix the fault."""
    # A terminal that is not UTF-8 lacks some characters, and should still get the rest.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        main()
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has had enough
        os._exit(141)  # sys.exit would flush again, and complain
    except InputError as error:
        sys.exit(_error_line(error))
    except OSError as error:
        sys.exit(_error_line(f"{error.filename}: {error.strerror}" if error.filename else error))
    except KeyboardInterrupt:
        sys.exit(130)
