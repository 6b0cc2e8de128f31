"""The `download` command: fetch a public data set, check it, and unpack the files that are needed."""

import filecmp
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from urllib.request import urlopen

from tqdm import tqdm

from data_prep.datasets.downloads import BY_HAND, SOURCES, Source
from minicoco.support.files import sha256
from minicoco.support.messages import InputError, say

MAX_UNPACKED = 2**31  # bytes from one archive


def _fetch(source: Source, path: Path) -> None:
    try:
        with urlopen(source.url, timeout=30) as response, path.open("wb") as file:
            size = response.length
            with tqdm.wrapattr(response, "read", total=size, desc=source.name, disable=None) as body:
                shutil.copyfileobj(body, file)
    except (OSError, HTTPException) as error:
        raise InputError(f"cannot download {source.url}: {getattr(error, 'reason', error)}") from None
    if size not in (None, path.stat().st_size):
        raise InputError(f"{source.url} broke off after {path.stat().st_size:,} of {size:,} bytes; try again")
    if source.sha256 not in (None, sha256(path).hex()):
        raise InputError(f"{source.url} does not have the known checksum {source.sha256}")


def _members(archive: Path, is_zip: bool) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and contents of each file. Links are not followed."""
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, zipped.open(info)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                contents = tar.extractfile(member) if member.isfile() else None
                if contents:
                    yield member.name, member.size, contents


def _unpack(source: Source, archive: Path, folder: Path) -> None:
    """Each wanted file lands in `folder` under the last part of its name, so none can land elsewhere."""
    total = 0
    try:
        for name, size, contents in _members(archive, source.url.endswith(".zip")):
            if re.search(rf"(^|/)({source.members})\Z", name):
                total += size
                if total > MAX_UNPACKED:
                    raise InputError(f"{source.url} unpacks to more than {MAX_UNPACKED:,} bytes")
                with (folder / PurePosixPath(name).name).open("wb") as file:
                    shutil.copyfileobj(contents, file)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
        raise InputError(f"{source.url} is not a readable archive") from None
    if not total:
        raise InputError(f"{source.url} does not hold the expected files")


def download(name: str, out: Path) -> None:
    """Files get their final names only when all have arrived whole, and never replace other contents."""
    if name in BY_HAND:
        raise InputError(f"{name} has no direct download; {BY_HAND[name]}")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".download-", dir=out) as scratch:
        archive, folder = Path(scratch, "archive"), Path(scratch, "files")
        folder.mkdir()
        for source in SOURCES[name]:
            if source.members:
                _fetch(source, archive)
                _unpack(source, archive, folder)
            else:
                _fetch(source, folder / source.name)
        files = sorted(folder.iterdir())
        for file in files:
            if (out / file.name).exists() and not filecmp.cmp(file, out / file.name, shallow=False):
                raise InputError(f"{out / file.name} exists with other contents; choose another --out")
        for file in files:
            file.replace(out / file.name)
    names = ", ".join(file.name for file in files) if len(files) < 9 else f"{len(files)} files"
    say(f"{out}: {names}")
