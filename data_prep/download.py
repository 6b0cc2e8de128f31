"""Fetch the public data sets from their authors' addresses."""

import filecmp
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from urllib.request import urlopen

from tqdm import tqdm

from minicoco.support.files import sha256
from minicoco.support.messages import InputError, say

MAX_UNPACKED = 2**31  # bytes from one archive


@dataclass(frozen=True)
class Source:
    url: str
    members: str | None = None  # for an archive: how the names of the files to take from it end
    sha256: str | None = None


WIQA = "https://public-aristo-processes.s3-us-west-2.amazonaws.com"
SOURCES = {
    "wiqa": [
        Source(f"{WIQA}/wiqa_influence_graphs.jsonl"),
        Source(
            f"{WIQA}/wiqa_dataset_no_explanation_v2/wiqa-dataset-v2-october-2019.zip",
            r"(train|dev|test)\.jsonl",
            "afdab9bc33d814576f76516017f2b39dd101f8770f3f29ab6be2846ff59efb43",
        ),
    ],
    "copa": [
        Source("https://dl.fbaipublicfiles.com/glue/superglue/data/v2/COPA.zip", r"(train|val|test)\.jsonl")
    ],
    "matres": [
        Source("https://github.com/qiangning/MATRES/archive/HEAD.zip", r"(timebank|aquaint|platinum)\.txt"),
        Source(
            "https://github.com/qiangning/StructTempRel-EMNLP17/archive/HEAD.zip",
            r"TempEval3/(Training/TBAQ-cleaned/(TimeBank|AQUAINT)|Evaluation/te3-platinum)/\w[^/]*\.tml",
        ),
    ],
    "conceptnet": [
        Source("https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz")
    ],
    "atomic": [
        Source(
            "https://homes.cs.washington.edu/~msap/atomic/data/atomic_data.tgz",
            r"v4_atomic_(trn|dev|tst)\.csv",
        )
    ],
}
BY_HAND = {
    "aser": "get ASER's core graph, KG.db, through https://github.com/HKUST-KnowComp/ASER",
    "storycloze": "ask for the Story Cloze Test through the form at https://cs.rochester.edu/nlp/rocstories/",
}


def _fetch(source: Source, path: Path) -> None:
    try:
        with urlopen(source.url, timeout=30) as response, path.open("wb") as file:
            size = response.length
            with tqdm.wrapattr(
                response, "read", total=size, desc=source.url.split("/")[-1], disable=None
            ) as body:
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
            yield from ((info.filename, info.file_size, zipped.open(info)) for info in zipped.infolist())
    else:
        with tarfile.open(archive) as tar:
            yield from ((m.name, m.size, file) for m in tar if m.isfile() and (file := tar.extractfile(m)))


def _unpack(source: Source, archive: Path, folder: Path) -> None:
    """Each wanted file lands in `folder` under the last part of its name, so none can land elsewhere."""
    total = 0
    try:
        for name, size, contents in _members(archive, source.url.endswith(".zip")):
            if re.search(rf"(^|/)({source.members})\Z", name):
                if (total := total + size) > MAX_UNPACKED:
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
            _fetch(source, archive if source.members else folder / source.url.split("/")[-1])
            if source.members:
                _unpack(source, archive, folder)
        files = sorted(folder.iterdir())
        for file in files:
            if (out / file.name).exists() and not filecmp.cmp(file, out / file.name, shallow=False):
                raise InputError(f"{out / file.name} exists with other contents; choose another --out")
        for file in files:
            file.replace(out / file.name)
    say(f"{out}: {', '.join(file.name for file in files) if len(files) < 9 else f'{len(files)} files'}")
