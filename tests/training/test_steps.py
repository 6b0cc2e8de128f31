from collections import Counter
from dataclasses import replace

import numpy as np
import torch

from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example
from minicoco.settings import Settings
from minicoco.task import Task
from minicoco.training.batches import Batcher
from minicoco.training.ranks import World
from minicoco.training.steps import Steps, grouped_order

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
    task = eigen.task(Checkpoint(tiny["gpt2"]).tokenizer, samples, ["sign"])
    task = replace(task, encode=lambda sample, _: [sample], objectives=[])
    steps = Steps(Batcher(task, [], causal=True), samples, Settings(32, 0), World(CPU))
    batches = [sum(steps.encoded(step), []) for step in range(2 * len(samples) // 32 + 1)]
    stream = [sample for batch in batches for sample in batch]
    first, second = stream[: len(samples)], stream[len(samples) : 2 * len(samples)]
    assert Counter(first) == Counter(second) == Counter(samples) and first != second
    assert 2 < sum(len({sample.passage for sample in batch}) for batch in batches) / len(batches) < 2.6


def steps_over(items, settings):
    """Each item becomes one example: the item, and a number from its `rng`."""
    task = Task(None, lambda item, rng: [Example([item, rng.randrange(10**9)])], [])
    return Steps(Batcher(task, [], causal=False), items, settings, World(CPU))


def test_each_epoch_and_each_seed_has_an_order_and_masks_of_its_own():
    epochs = [
        steps_over(range(20), Settings(20, 0, seed=seed)).encoded(epoch)
        for seed in (0, 1)
        for epoch in (0, 1)
    ]
    orders = {tuple(example.tokens[0] for [example] in epoch) for epoch in epochs}
    assert len(orders) == 4 and all(sorted(order) == list(range(20)) for order in orders)
    assert len({example.tokens[1] for epoch in epochs for [example] in epoch}) == 80


def test_a_step_is_divided_into_micro_batches():
    step = steps_over(range(20), Settings(7, 0, micro_batch_size=3))[0]
    assert [part.batch.grid.start.ge(0).sum().item() // 2 for part in step.batches] == [3, 3, 1]


def test_a_run_of_items_shares_its_source_and_runs_of_one_passage_are_scattered():
    keys = [(f"p{i % 5}", f"s{i % 50}") for i in range(200)]  # 4 items for each source, 40 for each passage
    runs = grouped_order(keys, 4, 0, np.random.default_rng(0)).reshape(50, 4)
    assert all(len({keys[i] for i in run}) == 1 for run in runs)
    assert len({keys[run[0]][0] for run in runs[:10]}) > 2
