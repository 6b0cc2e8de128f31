"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from minicoco.support.messages import InputError

Records = Iterable[dict[str, Any]]
_encode = json.JSONEncoder(ensure_ascii=False).encode


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and name it in an error such as a full disk's, which names no file."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file; give a file name to write to")
    if path.suffix.lower() == ".gz":
        raise InputError(f"{path}: outputs are not packed; give a name without .gz")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename or str(path)) from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds. It lies in a folder of its own,
    so that whatever a killed writer left there goes with the next write."""
    folder = path.parent / f".{path.name}.partial"
    with writing(path):
        folder.mkdir(exist_ok=True)
        try:
            yield folder / path.name
            with (folder / path.name).open("rb") as file:
                os.fsync(file.fileno())
            (folder / path.name).replace(path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(path: Path, name: Path) -> Iterator[IO[bytes]]:
    """Open `path` for this process alone. The system drops the lock when it ends, however it does."""
    with writing(path):
        file = path.open("a+b")
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"{name} is in use by a running process") from None
        yield file


def json_line(record: dict[str, Any]) -> bytes:
    return (_encode(record) + "\n").encode(errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(
            json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace"
        )


def write_jsonl(path: Path, records: Records) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines(map(json_line, records))


def stream_jsonl(path: Path, job: object, records_after: Callable[[int], Records]) -> None:
    """Write records as they come to PATH.KEY.partial, which becomes `path` at the end. The key is a hash
    of `job`, so the same job finds the lines that it wrote before, and no other job adds to them."""
    partial = path.parent / f"{path.name}.{hashlib.sha256(repr(job).encode()).hexdigest()[:8]}.partial"
    with writing(path), locked(partial, path) as file:
        file.seek(0)
        whole = [len(line) for line in file if line.endswith(b"\n")]
        file.truncate(sum(whole))
        try:
            for record in records_after(len(whole)):
                file.write(json_line(record))
                file.flush()
            os.fsync(file.fileno())
            partial.replace(path)
        finally:
            if not os.fstat(file.fileno()).st_size:
                partial.unlink(missing_ok=True)


def data_files(path: Path | None) -> list[Path]:
    """The file, or those that are read of a MATRES folder."""
    if path and path.is_dir():
        return sorted([*path.glob("*.txt"), *path.rglob("*.tml")])
    return [path] if path else []


def sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def checksum(path: Path | None) -> str:
    """By which a resumed job knows its data, wherever that has moved."""
    return hashlib.sha256(b"".join(map(sha256, data_files(path)))).hexdigest()[:16]


def refuse_overwrite(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(output.samefile(file) for path in inputs for file in data_files(path)):
        raise InputError(f"{output} is also an input; choose another --out")
