"""Lines, JSON lines and tables, as people save them. Every error names the file and the line."""

import csv
import gzip
import json
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from minicoco.cli import say
from minicoco.errors import InputError

T = TypeVar("T")
Row = dict[str, Any]
Columns = Mapping[str, tuple[str, ...]]  # each column's other names
SEPARATORS = "\t;,|"
HEADER_WITHIN = 30  # lines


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
    path: Path, rows: Iterable[tuple[int, Row]], parse: Callable[[Row], T], unit: str = "line"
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


def read_jsonl(path: Path, parse: Callable[[Row], T]) -> Iterator[T]:
    def rows() -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(lines(path), 1):
            if line.strip():
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError):
                    row = None
                if not isinstance(row, dict):
                    raise InputError(f"{path}, line {number}: expected one JSON object on each line")
                yield number, row

    return parse_rows(path, rows(), parse)


def read_table(
    path: Path, columns: Columns, required: int, parse: Callable[[Row], T], header: bool = False
) -> Iterator[T]:
    """The first `required` columns must be there. Without a header, if none is needed, they come in
    the order given. Anything above a header is a title."""
    text = lines(path)
    top = list(islice(text, HEADER_WITHIN))
    separator, names, skip = _layout(path, top, columns, required)
    if header and not skip:
        raise InputError(f"{path}: found no header with the columns {', '.join(list(columns)[:required])}")

    def rows() -> Iterator[tuple[int, Row]]:
        for number, cells in _cells(path, chain(top[skip:], text), separator, skip):
            if any(cells[len(names) :]):
                problem = f"more than {len(names)} cells; quote text that holds {separator!r}"
                raise InputError(f"{path}, line {number}: {problem}")
            if any(cells):
                yield number, dict(zip(names, cells, strict=False))

    return parse_rows(path, rows(), parse)


def _layout(path: Path, top: list[str], columns: Columns, required: int) -> tuple[str, list[str], int]:
    """(separator, the name of each column, the number of lines before the data)."""
    known = {loose(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}
    needed = list(columns)[:required]
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            cells = [cell.strip() for cell in _split(line, separator)]
            names = [known.get(loose(cell), "") for cell in cells]
            if set(needed) <= set(names):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns mean {twice[0]}")
                if ignored := [cell for cell in cells if cell and loose(cell) not in known]:
                    say(f"{path}: these columns are not used: {', '.join(ignored)}")
                return separator, names, number
    if not any(line.strip() for line in top):
        return SEPARATORS[0], list(columns), 0
    votes = {s: sum(len(_split(line, s)) >= required for line in top) for s in SEPARATORS}
    if not any(votes.values()):
        raise InputError(
            f"{path}, line 1: expected the columns {', '.join(needed)}, parted by tabs, commas or semicolons"
        )
    return max(votes, key=lambda s: votes[s]), list(columns), 0


def _split(line: str, separator: str) -> list[str]:
    """One line's cells. Quotes that do not enclose a cell are text, as in most TSV files."""
    try:
        return (
            next(csv.reader([line], delimiter=separator, strict=True))
            if '"' in line
            else line.split(separator)
        )
    except csv.Error:
        return line.split(separator)


def _cells(path: Path, text: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":
        for number, line in enumerate(text, skipped + 1):
            yield number, [cell.strip() for cell in _split(line, separator)]
        return
    reader, number = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True), skipped + 1
    try:
        for cells in reader:  # a quoted cell may span lines
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: broken quoting ({error})") from None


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
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not (number >= least and number.is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(number)


def weight(cell: str) -> float:
    """A finite number from 0 up, with a decimal point or comma."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(
            f"the weight {cell} is ambiguous; write {cell.replace(',', '')} or {cell.replace(',', '.')}"
        )
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"the weight must be a number from 0 up, not {cell!r}")
    return value


def loose(name: str) -> str:
    """A name without its letter case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]", "", name).lower()
