"""Run a task's objectives on held-out items, for their losses and predictions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from tqdm import tqdm

from minicoco.packing import pack
from minicoco.runtime import devices
from minicoco.task import Scorer, Task
from minicoco.training.steps import count_targets


@dataclass
class Outcome:
    order: list[int]  # the items, in the order that their targets come below
    losses: dict[str, float]  # objective -> its mean loss
    answers: dict[str, list[tuple[int, int]]]  # objective -> (label, prediction) for each target
    cut: int


@torch.no_grad()
def predict(
    scorer: Scorer,
    task: Task,
    items: Sequence[Any],
    size: int,
    world: devices.World,
    precision: str | None = None,
) -> Outcome:
    """Each item counts once, on one rank, and is masked the same way every time."""
    order, group = list(range(len(items))), task.group
    if group:
        order.sort(key=lambda i: group(items[i]))
    mine, names = world.share(order), list(scorer.losses)
    sums = torch.zeros(2, len(names), dtype=torch.float64)  # losses, and what they are divided by
    answers, cut = {name: list[tuple[int, int]]() for name in names}, 0
    scorer.eval()
    for first in tqdm(
        range(0, len(mine), size), unit="batch", delay=2, leave=False, disable=world.rank > 0 or None
    ):
        encoded = [task.examples(items[i], Random(i)) for i in mine[first : first + size]]
        examples = [example for item in encoded for example in item]
        batch = pack(examples, names, scorer.model.config.causal)
        with devices.autocast(world.device, precision):
            losses, pairs = scorer(devices.move(batch, world.device))
        sums += torch.tensor([losses.tolist(), count_targets(task, encoded)])
        cut += sum(example.cut for example in examples)
        for name, pair in zip(names, pairs, strict=True):
            answers[name] += map(tuple, pair.tolist())
    scorer.train()
    totals, counts = world.sum(sums)
    means = dict(zip(names, (totals / counts.clamp(min=1)).tolist(), strict=True))
    return Outcome(
        order, means, {name: sum(world.gather(answers[name]), []) for name in names}, sum(world.gather(cut))
    )


def dev_scores(outcome: Outcome) -> dict[str, float]:
    """Accuracies are percentages, and `majority` is that of always giving the commonest label."""
    scores = {"dev_loss": sum(outcome.losses.values())}
    for name, answers in outcome.answers.items():
        scores[f"dev_{name}_targets"] = len(answers)
        if answers:
            commonest = max(Counter(label for label, _ in answers).values())
            scores[f"dev_{name}_loss"] = outcome.losses[name]
            scores[f"dev_{name}_accuracy"] = 100 * sum(a == b for a, b in answers) / len(answers)
            scores[f"dev_{name}_majority"] = 100 * commonest / len(answers)
    return scores
