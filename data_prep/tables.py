"""Tables as people save them: any separator, letter case or column order, under a title or not."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, tee
from pathlib import Path

from data_prep.reading import Row, lines, loose, numbered, parse_rows, read_jsonl
from minicoco.support.messages import InputError, say

Columns = Mapping[str, tuple[str, ...]]  # each column's other names
Records = Iterator[tuple[int, list[str]]]  # the line on which each starts, and its cells
SEPARATORS = "\t;,|"
HEADER_WITHIN = 30  # lines
MAX_TSV_RECORD = 1000  # lines, over which the quote that closes a cell is sought
_say_once = cache(say)  # a file may be read more than once


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]


def read_records[T](
    path: Path, columns: Columns, required: int, parse: Callable[[Row], T], header: bool = False
) -> Iterator[T]:
    """JSON lines or a table, with the same names for their fields."""
    if not _is_jsonl(path):
        return read_table(path, columns, required, parse, header)
    names_of = cache(partial(_names, columns=columns, path=path))

    def renamed(row: Row) -> Row:
        return row | dict(zip(names_of(tuple(row)), row.values(), strict=True))

    return read_jsonl(path, lambda row: parse(renamed(row)))


def read_table[T](
    path: Path, columns: Columns, required: int, parse: Callable[[Row], T], header: bool = False
) -> Iterator[T]:
    """Parse each row, which is given as a dict from the name of a column to its cell.

    The first `required` columns must be there. If `header` is false, the file need not have one,
    and its columns then come in the order of `columns`.
    """
    needed = ", ".join(list(columns)[:required])
    top = list(islice(lines(path), HEADER_WITHIN))
    found = _find_header(top, columns, required)
    if found:
        # A header's faults get a file and a line in the same way as a row's.
        [names] = parse_rows(path, [(found.line, found.cells)], partial(_names, columns=columns, path=path))
        for number, line in enumerate(top[: found.line - 1], 1):
            if _is_data(_split(line, found.separator), [names, list(columns)], required, parse):
                problem = f"this looks like data, but the header comes later, on line {found.line}"
                raise InputError(f"{path}, line {number}: {problem}; move the header to the top")
        return parse_rows(path, _rows(path, found.separator, names, found), parse)
    if header:
        raise InputError(f"{path}: found no header with the columns {needed}")

    def rows_with_enough_cells(separator: str) -> int:
        return sum(len(_split(line, separator)) >= required for line in top)

    separator = max(SEPARATORS, key=rows_with_enough_cells)
    if "".join(top).strip() and not rows_with_enough_cells(separator):
        problem = f"expected the columns {needed}, parted by tabs, commas or semicolons"
        raise InputError(f"{path}, line 1: {problem}")
    return parse_rows(path, _rows(path, separator, list(columns), None), parse)


def field_names(path: Path, columns: Columns, required: int) -> list[str]:
    """The header's cells, or the first JSON line's keys, if they name the required columns; else none.

    A reader that takes several kinds of table can tell them apart by this.
    """
    if _is_jsonl(path):
        keys = next(read_jsonl(path, list))
        return keys if _has_columns(keys, columns, required) else []
    found = _find_header(list(islice(lines(path), HEADER_WITHIN)), columns, required)
    return found.cells if found else []


def _is_jsonl(path: Path) -> bool:
    _, first = next(numbered(path), (0, ""))
    return first.lstrip().startswith(('{"', '{ "'))


def _find_header(top: list[str], columns: Columns, required: int) -> Header | None:
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            cells = _split(line.rstrip(f"{separator} \r\n"), separator)
            if _has_columns(cells, columns, required):
                return Header(number, separator, cells)
    return None


def _has_columns(cells: Sequence[str], columns: Columns, required: int) -> bool:
    return set(list(columns)[:required]) <= set(_meanings(cells, columns))


def _meanings(cells: Sequence[str], columns: Columns) -> list[str | None]:
    """The column that each cell names. Its other names count only where its own is absent."""
    spellings = [loose(cell) for cell in cells]
    column_of = {}
    for name, other_names in columns.items():
        for accepted in [name] if loose(name) in spellings else other_names:
            column_of[loose(accepted)] = name
    return [column_of.get(spelling) for spelling in spellings]


def _names(cells: Sequence[str], columns: Columns, path: Path) -> list[str]:
    """A header's cells, with each that names a column spelled as that column."""
    meanings = _meanings(cells, columns)
    for name in columns:
        if meanings.count(name) > 1:
            raise ValueError(f"two columns mean {name}")
    unused = [cell for cell, name in zip(cells, meanings, strict=True) if cell and not name]
    if unused:
        _say_once(f"{path}: these columns are not used: {', '.join(unused)}")
    return [name or cell for cell, name in zip(cells, meanings, strict=True)]


def _is_data[T](cells: list[str], orders: list[list[str]], required: int, parse: Callable[[Row], T]) -> bool:
    """A title is skipped, but data must not be. A line is data if it parses, in some order of the columns."""
    if len([cell for cell in cells if cell]) < required:
        return False
    for names in orders:
        try:
            parse(dict(zip(names, cells, strict=False)))
        except (KeyError, ValueError, RecursionError):
            continue
        return True
    return False


def _rows(path: Path, separator: str, names: list[str], header: Header | None) -> Iterator[tuple[int, Row]]:
    """The rows below any header, without the blank ones."""
    skip = header.line if header else 0
    text = islice(lines(path), skip, None)
    records = _tsv(text, skip + 1) if separator == "\t" else _csv(text, skip + 1, separator, path)
    for number, record in records:
        cells = [cell.strip() for cell in record]
        if len(cells) > len(names):
            if any(cells[len(names) :]):
                problem = f"more than {len(names)} cells; quote text that holds {separator!r}"
                raise InputError(f"{path}, line {number}: {problem}")
            del cells[len(names) :]
        repeats_header = header is not None and cells == header.cells  # as where two files were joined
        if any(cells) and not repeats_header:
            yield number, dict(zip(names, cells, strict=False))


def _csv(text: Iterable[str], first: int, separator: str, path: Path) -> Records:
    reader = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True)
    number = first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num  # a quoted cell may span lines
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: broken quoting or too long a cell ({error})") from None


def _tsv(text: Iterable[str], first: int) -> Records:
    """Spreadsheets quote a tab-separated cell as in CSV, but most programs write a quote as plain text.

    One csv.reader for the whole file would let such a stray quote swallow the rows after it. So each
    record with a quote is tried as CSV on its own, and is split at its tabs if that makes no sense.
    """
    [remaining] = tee(enumerate(text, first), 1)  # a copy of this can read ahead, and uses nothing up
    for number, line in remaining:
        if '"' not in line:
            yield number, line.split("\t")
            continue
        following = (later for _, later in copy(remaining))
        cells, length = _try_csv(chain([line], islice(following, MAX_TSV_RECORD - 1)), "\t")
        swallowed_rows = any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in cells)
        if not cells or swallowed_rows:
            yield number, _split(line, "\t")
            continue
        yield number, cells
        for _ in range(length - 1):
            next(remaining)


def _split(line: str, separator: str) -> list[str]:
    """The cells of one line. Quotes that do not enclose a cell are text."""
    cells, _ = _try_csv([line], separator)
    if not cells:
        for piece in line.split(separator):
            unquoted, _ = _try_csv([piece.strip()], separator)
            cells += unquoted or [piece]
    return [cell.strip() for cell in cells]


def _try_csv(text: Iterable[str], separator: str) -> tuple[list[str], int]:
    """The first record's cells, and how many lines it takes. There are no cells if its quoting is broken."""
    reader = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], 0
