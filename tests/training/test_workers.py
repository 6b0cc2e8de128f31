"""Workers run only beside a GPU, but do not use it."""

import multiprocessing
import os
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from data_prep.walks import read_walks
from minicoco import cocolm
from minicoco.checkpoint import Checkpoint
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.training import workers
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.steps import Steps


def test_workers_take_the_steps_in_turn():
    with workers.ahead(lambda step: (step, os.getpid()), range(3, 8), 2) as made:
        steps, makers = zip(*made, strict=True)
    assert steps == (3, 4, 5, 6, 7)
    assert makers[0] == makers[2] != makers[1] == makers[3] and os.getpid() not in makers


def test_micro_batches_arrive_unchanged_and_keep_no_file_open(tiny, data, capsys):
    """With a file for each of their 1,792 tensors, the usual limit of 1,024 would not be enough."""
    task, walks = cocolm.task(Checkpoint(tiny["bert"]).tokenizer), read_walks(data["cocolm"] / "dev.jsonl")
    settings = Settings(128, 0, micro_batch_size=1)
    steps = Steps(Batcher(task, walks, causal=False), walks, settings, World(torch.device("cpu")))
    open_before = len(list(Path("/dev/fd").iterdir()))
    with workers.ahead(steps.__getitem__, range(1), 1) as made:
        [step] = made
        assert len(list(Path("/dev/fd").iterdir())) < open_before + 10
    assert len(step.batches) == 128 and step.counts == steps[0].counts
    assert_close([x.tensors() for x in step.batches], [x.tensors() for x in steps[0].batches], atol=0, rtol=0)
    assert "worker" not in capsys.readouterr().err  # so it was the worker that made them


def test_a_workers_error_comes_at_its_step_and_without_a_traceback(capfd):
    def make(step):
        if step == 2:
            raise InputError("a bad item")
        return step

    with workers.ahead(make, range(9), 2) as made:
        assert [next(made), next(made)] == [0, 1]
        with pytest.raises(InputError, match="^a bad item$"):
            next(made)
    assert "Traceback" not in capfd.readouterr().err


def test_the_loop_stands_in_for_a_killed_worker_and_leaves_none_behind(capsys):
    others = set(multiprocessing.active_children())
    # No pipe holds this much, so each worker is killed before it has sent the whole of its next step.
    with workers.ahead(lambda step: (step, os.getpid(), bytes(2**24)), range(99), 2) as made:
        _, maker, _ = next(made)
        [worker] = [child for child in multiprocessing.active_children() if child.pid == maker]
        worker.kill()
        worker.join()
        later = [next(made)[:2] for _ in range(4)]
    assert [(step, maker == os.getpid()) for step, maker in later] == [(1, 0), (2, 1), (3, 0), (4, 1)]
    assert capsys.readouterr().err.count("a worker process has ended") == 1
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.parametrize(
    ("device", "allowed", "ranks", "count"),
    [("cpu", 16, 1, 0), ("cuda", 4, 1, 3), ("cuda", 32, 8, 3), ("cuda", 4, 8, 0), ("cuda", 64, 1, 8)],
)
def test_workers_fit_the_cores_that_the_job_may_use(monkeypatch, device, allowed, ranks, count):
    monkeypatch.setattr(os, "cpu_count", lambda: 256)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert workers.how_many(torch.device(device)) == count
