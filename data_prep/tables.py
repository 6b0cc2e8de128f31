"""Tables as people save them: any separator, letter case or column order, under a title or not."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, islice
from pathlib import Path

from data_prep.reading import Row, T, lines, loose, parse_rows, read_jsonl
from minicoco.cli import say
from minicoco.errors import InputError

Columns = Mapping[str, tuple[str, ...]]  # each column's other names
SEPARATORS = "\t;,|"
HEADER_WITHIN = 30  # lines
OPEN_CELL = re.compile(r'(^|\t)"([^"\t]|"")*\Z')  # a TSV line that ends inside quotes,
REST_OF_CELL = re.compile(r'([^"\t]|"")*("[\t\r\n]|"?\Z)')  # and a line that can go on from there
_say_once = cache(say)  # a file may be read more than once


def read_records(
    path: Path, columns: Columns, required: int, parse: Callable[[Row], T], header: bool = False
) -> Iterator[T]:
    """JSON lines or a table, with the same names for their fields."""
    if not next(filter(str.strip, lines(path)), "").lstrip().startswith(('{"', '{ "')):
        return read_table(path, columns, required, parse, header)
    known = _known(columns)

    def rename(row: Row) -> Row:
        return row | {name: row[key] for key in row if (name := known.get(loose(key), key)) not in row}

    return read_jsonl(path, lambda row: parse(rename(row)))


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


def _known(columns: Columns) -> dict[str, str]:
    return {loose(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}


def _layout(path: Path, top: list[str], columns: Columns, required: int) -> tuple[str, list[str], int]:
    """(separator, the name of each column, the number of lines before the data)."""
    known, needed = _known(columns), list(columns)[:required]
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            cells = [cell.strip() for cell in _split(line, separator)]
            names = [known.get(loose(cell), cell) for cell in cells]
            if set(needed) <= set(names):
                if twice := [name for name in columns if names.count(name) > 1]:
                    raise InputError(f"{path}, line {number}: two columns mean {twice[0]}")
                if ignored := [cell for cell in cells if cell and loose(cell) not in known]:
                    _say_once(f"{path}: these columns are not used: {', '.join(ignored)}")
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
        number, record = 0, ""
        for following, line in enumerate(chain(text, ["\t"]), skipped + 1):
            if '"' in record and OPEN_CELL.search(record) and REST_OF_CELL.match(line):
                record += line
            else:
                yield number, [cell.strip() for cell in _split(record, separator)]
                number, record = following, line
        return
    reader, number = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True), skipped + 1
    try:
        for cells in reader:  # a quoted cell may span lines
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: broken quoting ({error})") from None
