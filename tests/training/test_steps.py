import os
from collections import Counter
from dataclasses import replace

import pytest
import torch

from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.task import Task
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.steps import Steps

CPU = torch.device("cpu")


def test_examples_and_masks_do_not_depend_on_the_ranks(tiny, data):
    task, walks = cocolm.task(Checkpoint(tiny["bert"]).tokenizer), read_walks(data["cocolm"] / "dev.jsonl")
    batcher = Batcher(task, walks, causal=False)

    def examples(step, rank=0, size=1, seed=0):
        return Steps(batcher, walks, Settings(8, 0, seed=seed), World(CPU, rank, size)).encoded(step)

    assert examples(12) == [example for rank in range(3) for example in examples(12, rank, 3)]
    assert examples(12) != examples(13) and examples(12) != examples(12, seed=1)


def test_each_epoch_has_every_sample_once_and_a_step_has_few_passages(tiny, data):
    samples = read_influences(data["eigen"] / "train.jsonl")[:-3]
    task = eigen.task(Checkpoint(tiny["gpt2"]).tokenizer, samples)
    task = replace(task, encode=lambda sample, _: [sample], objectives=[])
    steps = Steps(Batcher(task, [], causal=True), samples, Settings(32, 0), World(CPU))
    batches = [sum(steps.encoded(step), []) for step in range(2 * len(samples) // 32 + 1)]
    stream = [sample for batch in batches for sample in batch]
    first, second = stream[: len(samples)], stream[len(samples) : 2 * len(samples)]
    assert Counter(first) == Counter(second) == Counter(samples) and first != second
    assert 2 < sum(len({sample.passage for sample in batch}) for batch in batches) / len(batches) < 2.6


def test_workers_give_the_same_steps_and_a_message_without_a_traceback(monkeypatch):
    """Workers run only beside a GPU, but do not use it."""

    def encode(item, rng):
        if item is None:
            raise InputError("a bad item")
        return [Example([item, rng.randrange(99)])]

    def stream(items, device):
        steps = Steps(
            Batcher(Task(None, encode, []), [], False), items, Settings(2, 0), World(torch.device(device))
        )
        return [step.batches[0].batch.grid.token.tolist() for step in steps.stream(range(1, 4))]

    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    assert stream([5, 6, 7], "cuda") == stream([5, 6, 7], "cpu")
    with pytest.raises(InputError, match="^a bad item$"):
        stream([5, None], "cuda")
