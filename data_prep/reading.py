"""Lines, JSON lines and the fields in them. Every error names the file and the line."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import Any
from xml.etree import ElementTree

from minicoco.support.messages import InputError

Row = dict[str, Any]
MAX_WEIGHT = 1e100  # so that sums of weights stay finite
# Python decodes a file in blocks, so its own error knows no line. "surrogateescape" marks bad bytes instead.
BAD_BYTE = re.compile(r"[\udc80-\udcff]")


def regular(path: Path) -> Path:
    """Files are opened more than once, and a pipe would lose what each earlier look took."""
    if not S_ISREG(path.stat().st_mode):
        raise InputError(f"{path} is not a regular file")
    return path


def lines(path: Path) -> Iterator[str]:
    """With their line ends as they are. A name that ends in .gz is unpacked on the way."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(regular(path), "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                if not line.isascii() and BAD_BYTE.search(line):
                    raise InputError(f"{path}, line {number}: not UTF-8 text; save it as UTF-8")
                yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is damaged or incomplete: {error}") from None


def parse_rows[R, T](
    path: Path, rows: Iterable[tuple[int, R]], parse: Callable[[R], T], unit: str = "line"
) -> Iterator[T]:
    """Parse each numbered row, and add the file and the number to any complaint about it.

    `parse` raises KeyError for a missing field and ValueError for a bad one.
    """
    number = 0
    for number, row in rows:
        try:
            yield parse(row)
        except KeyError as error:
            raise InputError(f"{path}, {unit} {number}: the field {error} is missing") from None
        except ValueError as error:
            raise InputError(f"{path}, {unit} {number}: {error}") from None
        except RecursionError:  # Python reads and prints nested JSON by recursion
            raise InputError(f"{path}, {unit} {number}: the JSON is nested too deeply") from None
    if not number:
        raise InputError(f"{path} holds no data")


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(regular(path)).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, ValueError) as error:
        problem = f"cannot read the encoding that it declares ({error})"
        raise InputError(f"{path}, line 1: {problem}; save it as UTF-8, and declare that") from None


def json_object(line: str) -> Row:
    try:
        row = json.loads(line.strip())
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise ValueError("expected one JSON object on each line")
    return row


def numbered(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number."""
    return ((number, line) for number, line in enumerate(lines(path), 1) if not line.isspace())


def read_jsonl[T](path: Path, parse: Callable[[Row], T], first: int = 0, every: int = 1) -> Iterator[T]:
    """Parse each line's object. With `first` and `every`, several processes can share the lines."""
    rows = islice(numbered(path), first, None, every)
    return parse_rows(path, rows, lambda line: parse(json_object(line)))


def text(value: Any, name: str, *, empty: bool = False) -> str:
    """A field as text with single spaces. It may be empty only if `empty` says so."""
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, not {json.dumps(value)[:40]}")
    if not value.isascii():
        value.encode()  # JSON can spell half a character, which no tokenizer takes, and this refuses
    words = value.split()
    if not words and not empty:
        raise ValueError(f"{name} is empty")
    return " ".join(words)


def one_of(value: Any, choices: Collection[str], name: str) -> str:
    """The choice that a field spells, however loosely."""
    spelling = str(value).strip()
    if spelling in choices:
        return spelling
    for choice in choices:
        # Only a word may be spelled loosely, since without its hyphen -1 would pass for 1.
        is_word = any(character.isalpha() for character in choice)
        if (is_word and loose(spelling) == loose(choice)) or _number(spelling) == _number(choice):
            return choice
    raise ValueError(f"unknown {name} {value!r}; the accepted names are {', '.join(choices)}")


def whole(value: Any, name: str, least: int = 0) -> int:
    number = _number(str(value))
    if not (number >= least and number.is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(number)


def _number(cell: str) -> float:
    """A spreadsheet may turn 1 into 1.0, 1,00 or 1E+00. Other text gives NaN, which equals nothing."""
    try:
        return float(re.sub(r",0{1,2}$", "", cell))
    except ValueError:
        return math.nan


def weight(value: Any) -> float:
    """An edge's weight, from a field that should hold a number."""
    if type(value) not in (int, float) or not 0 <= value <= MAX_WEIGHT:
        raise ValueError(f"the weight must be a number from 0 to {MAX_WEIGHT}, not {value!r}")
    return float(value)


@lru_cache(1024)
def loose(name: str) -> str:
    """A name without its letter case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", name).lower()
