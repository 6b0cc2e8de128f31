"""What the commands tell their user."""

import os
import re
import sys

UNPRINTABLE = re.compile(
    "["
    r"\x00-\x1f\x7f-\x9f"  # control characters
    r"\u2028-\u202e\u2066-\u2069"  # Unicode's own line ends, and the marks that reorder a line
    r"\ud800-\udfff\ufffe\uffff"  # not characters at all, so an SVG may not hold them
    "]"
)


class InputError(Exception):
    """Something the user can fix. The scripts print it as one line, without a traceback."""


def printable(text: str, keep: str = "\n\t") -> str:
    r"""A terminal obeys control characters, so a user's text or a model's token could clear the screen
    or overwrite a score. This spells them out, as in \x1b.

    Line ends and tabs stay, since our own layout is made of them. Where the text has to fit on one
    line, as in a cell of a table, pass `keep=""`.
    """

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else character.encode("unicode_escape").decode()

    return UNPRINTABLE.sub(spell, text)


def say(message: str) -> None:
    """Progress goes to stderr, and under torchrun comes from the first rank only."""
    if os.environ.get("RANK", "0") == "0":
        print(printable(message), file=sys.stderr)
