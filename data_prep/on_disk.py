"""A file of JSON lines as a sequence that stays on disk, at 8 bytes of memory a line."""

import os
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from weakref import finalize

import numpy as np

from data_prep.reading import Row, json_object, lines, read_jsonl, regular
from minicoco.support.messages import InputError

LINES_PER_PROCESS = 200_000  # fewer are checked before another process has paid off


class OnDisk[T](Sequence[T]):
    """Every line is checked at once, so that none can stop a run hours later.

    Parsing millions of lines again would double the wait, so the same pass finds the items for which
    `leave_out` is true. Both functions go to other processes, so neither can be a lambda."""

    def __init__(
        self, path: Path, parse: Callable[[Row], T], leave_out: Callable[[T], bool] | None = None
    ) -> None:
        if path.suffix.lower() == ".gz":
            raise InputError(f"{path} is read in random order; unpack it first")
        self.path = path
        self.parse = parse
        self.file = os.open(regular(path), os.O_RDONLY)  # stays this file, even if another takes its name
        finalize(self, os.close, self.file)

        # Row r lies between bounds[r] and bounds[r + 1], with any blank lines above it.
        self.bounds = array("q", [0])
        offset = 0
        for line in lines(path):
            offset += len(line.encode())
            if not line.isspace():
                self.bounds.append(offset)
        self.start = os.fstat(self.file).st_size - offset  # after any byte-order mark

        count = len(self.bounds) - 1
        unwanted = _check(path, parse, leave_out, count)
        self.left_out = len(unwanted)
        # The row of each item. A range takes no memory, and it is usual to keep every row.
        self.rows = np.delete(np.arange(count), unwanted) if unwanted else range(count)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, i: Any) -> Any:
        row = self.rows[i]
        first, end = self.bounds[row], self.bounds[row + 1]
        try:
            line = os.pread(self.file, end - first, self.start + first).decode()
            return self.parse(json_object(line.strip()))
        except (KeyError, ValueError):
            raise InputError(f"{self.path} was changed while it was in use") from None


def _check[T](
    path: Path, parse: Callable[[Row], T], leave_out: Callable[[T], bool] | None, count: int
) -> list[int]:
    """Parse all `count` rows, on several cores if they are many. Return those to leave out."""
    parts = min(os.cpu_count() or 1, 1 + count // LINES_PER_PROCESS)
    check_part = partial(_check_part, path, parse, leave_out, parts)
    if parts == 1:
        return check_part(0)
    with ProcessPoolExecutor(parts) as pool:
        return [row for rows in pool.map(check_part, range(parts)) for row in rows]


def _check_part[T](
    path: Path, parse: Callable[[Row], T], leave_out: Callable[[T], bool] | None, parts: int, part: int
) -> list[int]:
    """The same for the rows `part`, `part + parts`, `part + 2 * parts` and so on."""
    items = read_jsonl(path, parse, part, parts)
    return [part + i * parts for i, item in enumerate(items) if leave_out and leave_out(item)]
