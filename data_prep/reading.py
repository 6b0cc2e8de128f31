"""Lines, JSON lines and the fields in them. Every error names the file and the line."""

import gzip
import json
import math
import os
import re
import zlib
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import finalize
from xml.etree import ElementTree

from minicoco.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Row = dict[str, Any]
MAX_WEIGHT = 1e100  # so that sums of weights stay finite


def lines(path: Path) -> Iterator[str]:
    """With their line ends as they are. A name that ends in .gz is unpacked on the way."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is damaged or incomplete: {error}") from None


def parse_rows(
    path: Path, rows: Iterable[tuple[int, R]], parse: Callable[[R], T], unit: str = "line"
) -> Iterator[T]:
    """`parse` raises KeyError for a missing field and ValueError for a bad one."""
    number = 0
    for number, row in rows:
        try:
            yield parse(row)
        except KeyError as error:
            raise InputError(f"{path}, {unit} {number}: the field {error} is missing") from None
        except ValueError as error:
            raise InputError(f"{path}, {unit} {number}: {error}") from None
    if not number:
        raise InputError(f"{path} holds no data")


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: {error}") from None


def _object(line: str) -> Row:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise ValueError("expected one JSON object on each line")
    return row


def read_lines(path: Path, parse: Callable[[str], T]) -> Iterator[T]:
    """Each line that is not blank."""
    return parse_rows(path, ((n, line) for n, line in enumerate(lines(path), 1) if not line.isspace()), parse)


def read_jsonl(path: Path, parse: Callable[[Row], T]) -> Iterator[T]:
    return read_lines(path, lambda line: parse(_object(line)))


class OnDisk(Sequence[T]):
    """JSON lines, all checked at once and then read again when asked for: 8 bytes of memory each."""

    def __init__(self, path: Path, parse: Callable[[Row], T]) -> None:
        if path.suffix.lower() == ".gz":
            raise InputError(f"{path} is read in random order; unpack it first")
        self.path, self.parse = path, parse
        self.file = os.open(path, os.O_RDONLY)  # stays this file, even if another takes its name
        finalize(self, os.close, self.file)
        for _ in read_jsonl(path, parse):
            pass
        self.ends, offset = array("q"), 0
        for line in lines(path):
            offset += len(line.encode())
            if not line.isspace():
                self.ends.append(offset)
        self.start = os.fstat(self.file).st_size - offset  # after any byte-order mark

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, i: Any) -> Any:
        first, end = self.ends[i - 1] if i % len(self) else 0, self.ends[i]
        try:
            return self.parse(_object(os.pread(self.file, end - first, self.start + first).decode().strip()))
        except (KeyError, ValueError):
            raise InputError(f"{self.path} was changed while it was in use") from None


def text(value: Any, name: str, *, empty: bool = False) -> str:
    """A field as text with single spaces."""
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, not {json.dumps(value)[:40]}")
    value.encode()  # JSON can spell half a character, which no tokenizer takes
    if not (empty or value.strip()):
        raise ValueError(f"{name} is empty")
    return " ".join(value.split())


def one_of(value: Any, choices: Collection[str], name: str) -> str:
    """The choice that a field spells, however loosely. A spreadsheet may turn 1 into 1.0."""
    spelling = str(value).strip().removesuffix(".0")
    for choice in choices:
        if spelling == choice or (loose(spelling) == loose(choice) and not choice.isdecimal()):
            return choice
    raise ValueError(f"unknown {name} {value!r}; the accepted names are {', '.join(choices)}")


def whole(value: Any, name: str, least: int = 0) -> int:
    """A spreadsheet, or a column with nulls, may turn 1 into 1.0."""
    try:
        number = float(re.sub(r",0{1,2}$", "", str(value)))
    except ValueError:
        number = math.nan
    if not (number >= least and number.is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(number)


def weight(value: Any) -> float:
    """A number from 0 up. As text, it may have a decimal comma."""
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value):
        meanings = f"{value.replace(',', '')} or {value.replace(',', '.')}"
        raise ValueError(f"the weight {value} is ambiguous; write {meanings}")
    try:
        number = value if isinstance(value, float) else float(str(value).replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 <= number <= MAX_WEIGHT:
        raise ValueError(f"the weight must be a number from 0 to {MAX_WEIGHT}, not {value!r}")
    return number


@lru_cache(1024)
def loose(name: str) -> str:
    """A name without its letter case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", name).lower()
