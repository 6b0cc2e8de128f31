"""Writing files so that a crash leaves the old version or the new one, never half of either.

A new file is written under a scratch name and then renamed, which the system does in one step. A rename
heeds neither a link nor a file's permissions, so the writers here see to those themselves.
"""

import fcntl
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from minicoco.support.messages import InputError, say

Records = Iterable[dict[str, Any]]
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode

# What the folder of a model or of a training run may hold.
MODEL_FILES = [
    *("config.json", "generation_config.json", "*.safetensors", "*.safetensors.index.json", "*model*.bin"),
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
    *("run.json", "log.jsonl", "loss.png"),
]


def sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def checksum(paths: Iterable[Path]) -> str:
    """A resumed job knows its data by this. It covers contents and not names, so the data may move."""
    digests = b"".join(sha256(path) for path in paths)
    return hashlib.sha256(digests).hexdigest()[:16]


def refuse_overwrite(output: Path, *inputs: Path | None) -> None:
    """Check an output that the user named, before the work: it must cost them no input and no model."""
    if output.exists() and any(output.samefile(path) for path in inputs if path):
        raise InputError(f"{output} is also an input; choose another --out")
    _refuse_unwritable(output)
    # A link may lead into a model's folder or, as in Hugging Face's cache, out of one.
    for path in (output, output.resolve()):
        if _is_model_file(path):
            raise InputError(f"{output} is a file of the model or run in {path.parent}; choose another name")


def _is_model_file(path: Path) -> bool:
    """A name alone proves nothing, since anyone may call an output log.jsonl. Its company does."""
    folder = path.parent
    if not any(path.match(pattern) for pattern in MODEL_FILES):
        return False
    if not ((folder / "config.json").exists() or (folder / "run.json").exists()):
        return False
    return any(file != path for pattern in MODEL_FILES for file in folder.glob(pattern))


def _refuse_unwritable(path: Path) -> None:
    if path.suffix.lower() == ".gz":
        raise InputError(f"{path}: outputs are not packed; give a name without .gz")
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISREG(mode):
        raise InputError(f"{path} is not a regular file; give a file name to write to")
    # The system lets root write anything, so the permission bits are read too.
    anyone_may_write = mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    if not (anyone_may_write and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only; make it writable, or write to another place")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and name it in an error such as a full disk's, which names no file."""
    _refuse_unwritable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename or str(path)) from None


@contextmanager
def locked(path: Path, name: Path) -> Iterator[IO[bytes]]:
    """Open `path` for this process alone. The system drops the lock when it ends, however it does."""
    with writing(path):
        file = path.open("a+b")
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the file since it was opened. That lock would bar nobody.
            is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, PermissionError, FileNotFoundError):
            is_ours = False
        except OSError:  # some file systems have no locks, such as Lustre mounted without them
            _warn_of_no_locks()
            is_ours = True
        if not is_ours:
            raise InputError(f"{name} is in use by a running process")
        yield file


@cache  # so that it is said once
def _warn_of_no_locks() -> None:
    say("warning: this file system has no locks, so take care that no other command writes the same output")


@contextmanager
def _reserved(path: Path) -> Iterator[Path]:
    """Keep other processes from writing `path`. Yield the file to replace: for a link, the one it names."""
    with writing(path):
        target = path.resolve()
        lock = target.with_name(f".{target.name}.lock")
        with locked(lock, path):
            try:
                yield target
            finally:
                lock.unlink(missing_ok=True)


def _finish(scratch: Path, target: Path) -> None:
    """Make a scratch file fit to replace `target`: safely on the disk, and with the same permissions."""
    with scratch.open("rb") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, scratch)


def _replace_together(scratches: list[Path], targets: list[Path]) -> None:
    """No system call renames several files at once. So the old files all leave before a new one comes,
    and not even a kill can leave old beside new. The last of the list leaves last and comes first."""
    pairs = list(zip(scratches, targets, strict=True))
    leaving = [(target, Path(f"{scratch}.old")) for scratch, target in pairs if target.exists()]
    moves = leaving + pairs[::-1]
    try:
        for source, destination in moves:
            source.replace(destination)
    except BaseException:  # Ctrl-C too
        for source, destination in reversed(moves):
            if not source.exists():  # this move was made, so undo it
                destination.replace(source)
        raise


@contextmanager
def atomic_together(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a scratch path for each of `paths`. If the block succeeds, all are replaced; otherwise none."""
    with ExitStack() as stack:
        scratches: list[Path] = []
        targets: list[Path] = []
        for path in paths:
            target = stack.enter_context(_reserved(path))
            if target in targets:
                raise InputError(f"{paths[targets.index(target)]} and {path} are the same file")
            # With a folder of its own, whatever a killed writer left there goes with the next write.
            folder = target.with_name(f".{target.name}.partial")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            scratches.append(folder / path.name)
            targets.append(target)

        with writing(paths[0]):
            yield scratches
            for scratch, target in zip(scratches, targets, strict=True):
                _finish(scratch, target)
            if len(paths) == 1:
                scratches[0].replace(targets[0])
            else:
                _replace_together(scratches, targets)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds."""
    with atomic_together([path]) as [scratch]:
        yield scratch


def json_line(record: dict[str, Any]) -> bytes:
    return (_encode(record) + "\n").encode(errors="backslashreplace")


def dump_jsonl(scratch: Path, records: Records) -> None:
    """The plain write, for a scratch path."""
    with scratch.open("wb") as file:
        file.writelines(map(json_line, records))


def write_jsonl(path: Path, records: Records) -> None:
    with atomic(path) as scratch:
        dump_jsonl(scratch, records)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    with atomic(path) as scratch:
        scratch.write_text(text, "utf-8", "backslashreplace")


def stream_jsonl(path: Path, job: object, records_after: Callable[[int], Records]) -> None:
    """Write records as they come to PATH.KEY.partial, which becomes `path` at the end. The key is a hash
    of `job`, so the same job finds the lines that it wrote before, and no other job adds to them."""
    key = hashlib.sha256(repr(job).encode()).hexdigest()[:8]
    with _reserved(path) as target:
        partial = target.with_name(f"{target.name}.{key}.partial")
        with partial.open("a+b") as file:
            # A kill may have cut the last line short.
            file.seek(0)
            whole_lines = [len(line) for line in file if line.endswith(b"\n")]
            file.truncate(sum(whole_lines))
            try:
                for record in records_after(len(whole_lines)):
                    file.write(json_line(record))
                    file.flush()
                _finish(partial, target)
                partial.replace(target)
            finally:
                if os.fstat(file.fileno()).st_size == 0:  # there is nothing to resume from
                    partial.unlink(missing_ok=True)
