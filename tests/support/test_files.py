"""Outputs are whole, have one writer, and cost the user no file that they did not mean to replace."""

import hashlib
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from minicoco.support import files
from minicoco.support.messages import InputError

ROOT = Path(__file__).parents[2]


def write_pair(path):
    with files.atomic_together([path.with_name("other"), path]) as scratches:
        for scratch in scratches:
            scratch.write_text("{}\n")


WRITERS = {
    "json": lambda path: files.write_json(path, {}),
    "jsonl": lambda path: files.write_jsonl(path, [{}]),
    "stream": lambda path: files.stream_jsonl(path, "job", lambda done: [{}]),
    "pair": write_pair,
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@every_writer
@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, write, exists):
    link, target = tmp_path / "link", tmp_path / "disk" / "file"
    target.parent.mkdir()
    if exists:
        target.write_text("old")
    link.symlink_to("disk/file")
    write(link)
    assert link.is_symlink() and texts(target.parent) == {"file": "{}\n"}


@every_writer
def test_a_read_only_file_is_refused(tmp_path, write):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(0o444)
    with pytest.raises(InputError, match="file is read-only"):
        write(tmp_path / "file")
    assert texts(tmp_path) == {"file": "old"}


@every_writer
def test_a_replaced_file_keeps_its_mode(tmp_path, write):
    path = tmp_path / "file"
    path.write_text("old")
    path.chmod(0o660)
    write(path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("{}\n", 0o660)


@contextmanager
def another_writer(path):
    """A process that is halfway through writing `path`, until its input is closed."""
    code = """
import pathlib, sys
from minicoco.support.files import write_jsonl
def records():
    yield {"first": 1}
    print(flush=True)
    sys.stdin.read()
write_jsonl(pathlib.Path(sys.argv[1]), records())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        yield process


@every_writer
def test_a_second_writer_is_refused_and_the_first_ends_well(tmp_path, write):
    with another_writer(tmp_path / "file") as first, pytest.raises(InputError, match="file is in use"):
        write(tmp_path / "file")
    assert first.returncode == 0 and texts(tmp_path) == {"file": '{"first": 1}\n'}


def test_a_killed_writer_bars_nobody_and_its_scraps_go(tmp_path):
    with another_writer(tmp_path / "file") as first:
        first.kill()
    files.write_jsonl(tmp_path / "file", [{}])
    assert texts(tmp_path) == {"file": "{}\n"}


@pytest.mark.parametrize("failing", range(4))
def test_a_pair_is_never_mixed_and_comes_back_if_a_rename_fails(tmp_path, monkeypatch, failing):
    pair, calls, replace = [tmp_path / "file", tmp_path / "other"], count(), Path.replace
    for path in pair:
        path.write_text("old")

    def unreliable(source, destination):
        if next(calls) == failing:
            raise KeyboardInterrupt
        replace(source, destination)
        assert len({path.read_text() for path in pair if path.exists()}) <= 1  # what a kill would leave

    monkeypatch.setattr(Path, "replace", unreliable)
    with pytest.raises(KeyboardInterrupt):
        write_pair(pair[0])
    assert texts(tmp_path) == {"file": "old", "other": "old"}


def test_a_pair_must_be_two_files(tmp_path):
    (tmp_path / "file").symlink_to("other")
    with pytest.raises(InputError, match="are the same file"):
        write_pair(tmp_path / "file")


@pytest.mark.parametrize("marker", ["config.json", "run.json"])
@pytest.mark.parametrize(
    "name", ["config.json", "run.json", "resume.safetensors", "vocab.txt", "log.jsonl", "loss.png"]
)
def test_no_output_may_be_a_file_of_any_model_or_run(tmp_path, marker, name):
    run = tmp_path / "run"
    run.mkdir()
    for present in (marker, name, "tokenizer.json", "predictions.jsonl"):
        (run / present).touch()
    (tmp_path / "link").symlink_to(run / name)
    (tmp_path / name).touch()
    for harmless in (run / "predictions.jsonl", tmp_path / name):
        files.refuse_overwrite(harmless, None)
    for output in (run / name, tmp_path / "link"):
        with pytest.raises(InputError, match="a file of the model or run in"):
            files.refuse_overwrite(output, None)


def test_a_checksum_is_the_hash_of_the_hashes_of_the_files(tmp_path):
    (tmp_path / "a").write_text("rain")
    (tmp_path / "b").write_text("sun")
    digests = hashlib.sha256(b"sun").digest() + hashlib.sha256(b"rain").digest()
    assert files.checksum([tmp_path / "b", tmp_path / "a"]) == hashlib.sha256(digests).hexdigest()[:16]
