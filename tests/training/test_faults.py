"""Kills, signals, full disks and wrong folders: nothing that was saved is lost."""

import errno
import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, redirect_stderr
from io import StringIO

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch.testing import assert_close

import train
from minicoco.checkpoint import Checkpoint
from minicoco.support import files
from minicoco.support.messages import InputError
from minicoco.training import loop, run_folder
from minicoco.training.scorer import Scorer
from tests.builders import read_rows, write_rows
from tests.pausing import PAUSE
from tests.processes import ROOT, contents, fail_at, launcher, log_of, moments, weights


def assert_same_bits(out, other):
    assert_close(weights(out) | moments(out), weights(other) | moments(other), atol=0, rtol=0)
    assert log_of(out) == log_of(other) and contents(out).keys() == contents(other).keys()


def saved_step(out):
    with safe_open(out / run_folder.RESUME, "pt") as file:
        return json.loads(file.metadata()["progress"])["step"]


@contextmanager
def paused(arguments, ranks=1):
    """A run that waits after PAUSE steps, and the ids of its ranks and workers. After the block it goes
    on, and all of them must end, since each holds its output open."""
    command = [sys.executable, *(launcher(ranks) if ranks > 1 else []), "-m", "tests.pausing", *arguments]
    process = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        lines = [process.stdout.readline() for _ in range(ranks)]
        assert all(lines), "the run ended before its pause"
        yield process, [int(word) for line in lines for word in line.split()]
    except BaseException:
        process.terminate()
        raise
    finally:
        process.communicate(timeout=300)


@pytest.mark.parametrize(("task", "stop"), [("cocolm", signal.SIGKILL), ("eigen", signal.SIGINT)])
def test_a_stopped_run_resumes_to_the_same_bits(command, tmp_path, task, stop):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    options = "--max-steps 20 --eval-every 9 --save-every 7 --dropout 0.1"
    train.main(command(task, whole, options))
    with paused(command(task, broken, options)) as (process, _):
        with pytest.raises(InputError, match="in use"):
            train.main(command(task, broken, options))
        process.send_signal(stop)
    assert process.returncode == (-9 if stop == signal.SIGKILL else 130)
    train.main(command(task, broken, options))
    assert_same_bits(broken, whole)


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("last", [False, True])
def test_a_signal_puts_off_the_dev_score_until_the_run_resumes(command, tmp_path, monkeypatch, last):
    """It comes during the second step, or while the last one is being scored."""
    whole, broken, options = tmp_path / "whole", tmp_path / "broken", "--eval-every 2"
    train.main(command("eigen", whole, options))
    dev_batches, forward = [], Scorer.forward

    def counting(scorer, batch):
        if not scorer.training and log_of(broken)[-1]["step"] == (4 if last else 2):
            dev_batches.append(batch)
            terminate()
        return forward(scorer, batch)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Scorer, "forward", counting)
        if not last:
            fail_at(patch, loop, "learning_rate", 2, terminate)
        train.main(command("eigen", broken, options))
    assert (saved_step(broken), len(dev_batches)) == ((4, 1) if last else (2, 0))
    assert "dev_loss" not in log_of(broken)[-1]
    train.main(command("eigen", broken, options))
    assert_same_bits(broken, whole)


def test_after_a_signal_the_resume_file_is_written_before_the_model(command, tmp_path, monkeypatch):
    """The time runs out just as the model is to be written."""
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train.main(command("eigen", whole))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        fail_at(patch, loop, "learning_rate", 3, terminate)
        fail_at(patch, Checkpoint, "save", 1, lambda: 1 / 0)
        train.main(command("eigen", broken))
    assert saved_step(broken) == 3
    train.main(command("eigen", broken))
    assert_same_bits(broken, whole)


def test_a_kill_inside_any_write_resumes_to_the_same_bits(command, tmp_path, monkeypatch):
    """kill -9 leaves the disk as it is at that moment. So copy the folder in the middle of every write,
    with that file cut in half and a stray one beside it, and resume from each copy."""
    whole, options, sync, copies = tmp_path / "whole", "--save-every 2 --eval-every 3", os.fsync, []

    def copy_and_sync(descriptor):
        copies.append(shutil.copytree(whole, tmp_path / str(len(copies))))
        for file in list(copies[-1].glob(".*.partial/*")):
            os.truncate(file, file.stat().st_size // 2)
            (file.parent / ".tmpABC").touch()
        if (copies[-1] / run_folder.RESUME).exists() and not list(copies[-1].glob(".loss.png.*")):
            with (copies[-1] / "log.jsonl").open("a") as log:
                log.write('{"step": 3, "lo')
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_and_sync)
        train.main(command("eigen", whole, options))
    assert len(copies) > 8
    for copy in copies:
        train.main(command("eigen", copy, options))
        assert_same_bits(copy, whole)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_under_torchrun_saves_the_last_step(command, tmp_path, monkeypatch, stop):
    """Ctrl-C reaches torchrun alone, which passes it on. Slurm sends SIGTERM to every process."""
    monkeypatch.setenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "300")
    arguments = command("eigen", tmp_path, "--max-steps 100000 --save-every 100000")
    with paused(arguments, ranks=2) as (process, ranks_and_workers):
        assert len(ranks_and_workers) == 6
        for target in ranks_and_workers if stop == signal.SIGTERM else ():
            os.kill(target, stop)
        process.send_signal(stop)
    assert saved_step(tmp_path) == log_of(tmp_path)[-1]["step"] > PAUSE and weights(tmp_path)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_is_used_after_one_warning(command, tmp_path, monkeypatch, capsys, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "lockf", refuse)
    files._warn_of_no_locks.cache_clear()
    train.main(command("eigen", tmp_path, "--max-steps 1"))
    assert saved_step(tmp_path) == 1 and capsys.readouterr().err.count("has no locks") == 1


@contextmanager
def disk_with_room_for(size):
    """No file may grow past `size` bytes. Writes then fail as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("file", ["log.jsonl", "model.safetensors", run_folder.RESUME])
def test_a_full_disk_leaves_the_last_checkpoint_good(command, tmp_path, monkeypatch, capsys, file):
    whole, broken, options = tmp_path / "whole", tmp_path / "broken", "--save-every 2 --eval-every 2"
    options += " --no-freeze-embeddings"  # so that the resume file is far larger than the model
    train.main(command("eigen", whole, options))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the limit would cut a late import's cache short
    with capsys.disabled(), redirect_stderr(StringIO()), ExitStack() as stack:
        disk = disk_with_room_for((whole / file).stat().st_size * 3 // 5)
        fail_at(monkeypatch, loop, "learning_rate", 3, lambda: stack.enter_context(disk))
        with pytest.raises((InputError, OSError), match=file):
            train.main(command("eigen", broken, options))
    train.main(command("eigen", broken, options))
    assert "after step 2 of 4" in capsys.readouterr().err
    assert_same_bits(broken, whole)


def test_running_out_of_memory_names_the_option_and_the_run_goes_on_with_it(command, tmp_path, monkeypatch):
    fail_at(monkeypatch, Scorer, "forward", 3, lambda: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InputError, match="out of memory.* --micro-batch-size"):
        train.main(command("eigen", tmp_path, "--save-every 2"))
    before = read_rows(tmp_path / "log.jsonl")
    train.main(command("eigen", tmp_path, "--micro-batch-size 2 --log-every 2"))
    assert read_rows(tmp_path / "log.jsonl")[:2] == before and log_of(tmp_path)[2]["step"] == 4


@pytest.mark.parametrize("every", [1, 2])
def test_a_non_finite_update_reaches_no_checkpoint(command, tmp_path, monkeypatch, every):
    monkeypatch.setattr(loop, "learning_rate", lambda step, *_: 1e-3 if step < 2 else float("inf"))
    with pytest.raises(InputError, match="not finite"):
        train.main(command("eigen", tmp_path, f"--max-steps 8 --save-every {every} --log-every 100"))
    assert all(
        x.isfinite().all() for x in (weights(tmp_path) | load_file(tmp_path / run_folder.RESUME)).values()
    )


def test_a_finished_run_is_left_alone_and_another_is_refused(command, data, tiny, tmp_path):
    fewer = write_rows(tmp_path / "fewer.jsonl", read_rows(data["eigen"] / "train.jsonl")[:20])
    train.main(command("eigen", tmp_path))
    before = contents(tmp_path)
    train.main(command("eigen", tmp_path, "--micro-batch-size 2 --log-every 3"))
    for options, message in (
        ("--lr 0.5", "lr was 0.001"),
        (f"--train {fewer}", "train data was"),
    ):
        with pytest.raises(InputError, match=message):
            train.main(command("eigen", tmp_path, options))
    with pytest.raises(InputError, match="also --model"):
        train.main(command("eigen", tmp_path, f"--model {tmp_path}"))
    with pytest.raises(InputError, match="not from this run"):
        train.main(command("eigen", tiny["bert"]))
    assert contents(tmp_path) == before
    (tmp_path / run_folder.RESUME).unlink()
    with pytest.raises(InputError, match="finished run"):
        train.main(command("eigen", tmp_path))


@pytest.mark.parametrize("name", ["run.json", "tokenizer.json", "loss.png", "log.jsonl"])
def test_a_users_file_in_out_is_not_replaced(command, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"{name} that is not from this run"):
        train.main(command("eigen", tmp_path))
    assert contents(tmp_path) == {name: b"{}"}
