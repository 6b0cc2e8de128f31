"""A file of JSON lines as a sequence that stays on disk, at 8 bytes of memory a line."""

import os
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from weakref import finalize

from data_prep.reading import Row, T, json_object, lines, read_jsonl, regular
from minicoco.support.messages import InputError

LINES_PER_PROCESS = 200_000  # fewer are checked before another process has paid off


class OnDisk(Sequence[T]):
    """Every line is checked at once, so that none can stop a run hours later."""

    def __init__(self, path: Path, parse: Callable[[Row], T]) -> None:
        if path.suffix.lower() == ".gz":
            raise InputError(f"{path} is read in random order; unpack it first")
        self.path, self.parse = path, parse
        self.file = os.open(regular(path), os.O_RDONLY)  # stays this file, even if another takes its name
        finalize(self, os.close, self.file)
        self.ends, offset = array("q"), 0
        for line in lines(path):
            offset += len(line.encode())
            if not line.isspace():
                self.ends.append(offset)
        self.start = os.fstat(self.file).st_size - offset  # after any byte-order mark

        parts = min(os.cpu_count() or 1, 1 + len(self) // LINES_PER_PROCESS)
        with ProcessPoolExecutor(parts) as pool:
            deque((pool.map if parts > 1 else map)(partial(_check, path, parse, parts), range(parts)))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, i: Any) -> Any:
        end, first = self.ends[i], self.ends[i - 1] if i % len(self) else 0
        try:
            return self.parse(json_object(os.pread(self.file, end - first, self.start + first).decode()))
        except (KeyError, ValueError):
            raise InputError(f"{self.path} was changed while it was in use") from None


def _check(path: Path, parse: Callable[[Row], Any], parts: int, part: int) -> None:
    deque(read_jsonl(path, parse, part, parts), maxlen=0)
