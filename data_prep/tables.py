"""Tables as people save them: any separator, letter case or column order, under a title or not."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from data_prep.reading import Row, T, lines, loose, numbered, parse_rows, read_jsonl
from minicoco.support.messages import InputError, say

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
    _, first = next(numbered(path), (0, ""))
    if not first.lstrip().startswith(('{"', '{ "')):
        return read_table(path, columns, required, parse, header)
    names = cache(partial(_names, columns=columns, path=path))
    return read_jsonl(path, lambda row: parse(row | dict(zip(names(tuple(row)), row.values(), strict=True))))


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
        records = _tsv if separator == "\t" else partial(_csv, path, separator)
        for number, raw in records(chain(top[skip:], text), skip + 1):
            cells = [cell.strip() for cell in raw]
            if any(cells[len(names) :]):
                problem = f"more than {len(names)} cells; quote text that holds {separator!r}"
                raise InputError(f"{path}, line {number}: {problem}")
            if any(cells):
                yield number, dict(zip(names, cells, strict=False))

    return parse_rows(path, rows(), parse)


def _meanings(cells: Sequence[str], columns: Columns) -> list[str | None]:
    """The column that each cell names. Its other names count only where its own is absent."""
    spellings, known = list(map(loose, cells)), dict[str, str]()
    for name, aliases in columns.items():
        known |= dict.fromkeys(map(loose, [name] if loose(name) in spellings else aliases), name)
    return [known.get(spelling) for spelling in spellings]


def _names(cells: Sequence[str], columns: Columns, path: Path) -> list[str]:
    """A header's cells, with each that names a column spelled as that column."""
    meanings = _meanings(cells, columns)
    if twice := [name for name in columns if meanings.count(name) > 1]:
        raise ValueError(f"two columns mean {twice[0]}")
    if ignored := [cell for cell, name in zip(cells, meanings, strict=True) if cell and not name]:
        _say_once(f"{path}: these columns are not used: {', '.join(ignored)}")
    return [name or cell for cell, name in zip(cells, meanings, strict=True)]


def _layout(path: Path, top: list[str], columns: Columns, required: int) -> tuple[str, list[str], int]:
    """(separator, the name of each column, the number of lines before the data)."""
    needed = list(columns)[:required]
    for number, line in enumerate(top, 1):
        for separator in SEPARATORS:
            cells = [cell.strip() for cell in _split(line.rstrip(f"{separator} \r\n"), separator)]
            if set(needed) <= set(_meanings(cells, columns)):
                [names] = parse_rows(path, [(number, cells)], partial(_names, columns=columns, path=path))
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
    if '"' not in line:
        return line.split(separator)
    cell = rf'(?: *"((?:[^"]|"")*)" *[\r\n]*|([^{separator}]*))[{separator}]'
    return [quoted.replace('""', '"') or plain for quoted, plain in re.findall(cell, line + separator)]


def _tsv(text: Iterable[str], first: int) -> Iterator[tuple[int, list[str]]]:
    """Each record's line number and cells. csv.reader would take a stray quote for the start of a cell,
    so a record is held back until the next line shows whether it goes on."""
    number, record = first, ""
    for following, line in enumerate(text, first):
        if '"' in record and OPEN_CELL.search(record) and REST_OF_CELL.match(line):
            record += line
        else:
            yield number, _split(record, "\t")
            number, record = following, line
    yield number, _split(record, "\t")


def _csv(path: Path, separator: str, text: Iterable[str], first: int) -> Iterator[tuple[int, list[str]]]:
    reader, number = csv.reader(text, delimiter=separator, strict=True, skipinitialspace=True), first
    try:
        for cells in reader:  # a quoted cell may span lines
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: broken quoting ({error})") from None
