"""Use a model that was fine-tuned on a downstream task, and notice a run that learnt nothing."""

import math
from collections.abc import Sequence

import torch

from minicoco import downstream
from minicoco.checkpoint import Checkpoint
from minicoco.items import Item
from minicoco.runtime.devices import memory_advice
from minicoco.support.messages import InputError, say
from minicoco.training.batches import Batcher
from minicoco.training.dev import predict
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer


def classify(
    checkpoint: Checkpoint,
    name: str,
    classes: list[str],
    items: Sequence[Item],
    size: int,
    device: torch.device,
) -> list[int]:
    """The class that a fine-tuned model gives each item."""
    notes = checkpoint.notes
    if notes.get("task") != name:
        raise InputError(f"{checkpoint.name} is not fine-tuned for {name}; run train.py {name} first")
    if notes["augmented"] != items[0].augmented:
        trained, given = ("with", "lacks") if notes["augmented"] else ("without", "has")
        raise InputError(
            f"{checkpoint.name} was trained {trained} retrieved or generated text, which this data {given}"
        )
    task = downstream.task(name, classes, items[0], checkpoint.tokenizer, notes.get("head"))
    scorer = Scorer(checkpoint.load(task.heads).to(device), task.objectives)
    with memory_advice("--batch-size"):
        outcome = predict(scorer, Batcher(task, items[:1], causal=False), items, size, World(device))
    if outcome.cut:
        say(f"{outcome.cut} sequences were cut to fit the model's {checkpoint.config.max_length} positions")
    prediction_of = dict(zip(outcome.order, outcome.predictions[name].tolist(), strict=True))
    return [prediction_of[i] for i in range(len(items))]


def at_chance(name: str, log: list[dict[str, float]]) -> str | None:
    """A warning, unless the best dev accuracy beats the commonest label in a one-sided 5% test."""
    best = max((line for line in log if "dev_loss" in line), key=lambda line: line[f"dev_{name}_accuracy"])
    accuracy, majority, n = (best[f"dev_{name}_{key}"] for key in ("accuracy", "majority", "targets"))
    if accuracy > majority + 1.645 * math.sqrt(majority * (100 - majority) / n):
        return None
    return (
        f"warning: this run ended at chance: {accuracy:.1f}% on {n} dev items is not clearly above the "
        f"{majority:.1f}% of the commonest label. Try another --seed or --lr, and count no gain over it."
    )
