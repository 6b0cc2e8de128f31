"""Numbers written as text. 1.250 is 1.25 in London and 1250 in Berlin, so its column has to say which."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

# For each decimal mark, a number with its thousands set apart: 1,250.5 and 1.250,5.
GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}([,\s']\d{3})+(\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}([.\s']\d{3})+(,\d+)?"),
}


@lru_cache(4096)
def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes a number of it."""
    values = {}
    for mark, other_mark in (".,", ",."):
        digits = re.sub(rf"[^\d{mark}]", "", cell) if GROUPED[mark].fullmatch(cell) else cell
        if other_mark not in digits:
            try:
                values[mark] = float(digits.replace(mark, "."))
            except ValueError:
                continue
    return values


def marks_shown(column: Iterable[str]) -> set[str]:
    """The decimal marks that a column's cells give away. 0,5 gives away the comma, and 1,250 nothing."""
    marks: set[str] = set()
    for values in map(readings, column):
        if len(values) == 1:
            marks.update(values)
    return marks


def number(cell: str, marks_of_column: Callable[[], set[str]]) -> float | None:
    """The cell's value, if it has one. The column is looked at only for a cell that reads two ways."""
    values = readings(cell)
    if len(values) < 2 or not ("." in cell or "," in cell):
        return values.get(".", values.get(","))
    marks = marks_of_column()
    if marks == {","}:
        return values[","]
    # Where nothing speaks for a comma, 2.828 has the decimal point that every program writes.
    if marks == {"."} or (not marks and "." in cell):
        return values["."]
    why = "has both decimal marks" if marks else "does not show its decimal mark"
    whole = re.sub("[.,]", "", cell)
    decimal = cell.replace(",", ".") + "0"  # four decimals cannot be taken for thousands
    raise ValueError(f"{cell} is ambiguous, since its column {why}; write {whole} or {decimal}")
