"""Loss and accuracy of every objective on held-out items."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any

import torch

from minicoco import devices
from minicoco.packing import pack
from minicoco.settings import Settings
from minicoco.steps import count_targets
from minicoco.task import Scorer, Task


@torch.no_grad()
def evaluate(
    scorer: Scorer, task: Task, items: Sequence[Any], settings: Settings, world: devices.World
) -> dict[str, float]:
    """Each item counts once, and is masked the same way every time. Accuracies are percentages,
    and `majority` is that of always giving the commonest label."""
    order, group = list(range(len(items))), task.group
    if group:
        order.sort(key=lambda i: group(items[i]))
    order, names = world.share(order), [objective.name for objective in task.objectives]
    size = settings.micro_batch_size or -(-settings.batch_size // world.size)
    sums = torch.zeros(2, len(names), dtype=torch.float64)  # losses, and what they are divided by
    pairs = {name: Counter[tuple[int, int]]() for name in names}  # (label, prediction)
    scorer.eval()
    for first in range(0, len(order), size):
        examples = [task.encode(items[i], Random(i)) for i in order[first : first + size]]
        batch = pack(examples, names, scorer.model.config.causal)
        with devices.autocast(world.device, settings.precision):
            losses, predictions = scorer(devices.move(batch, world.device))
        sums += torch.tensor([losses.tolist(), count_targets(task, examples)])
        for name, predicted in zip(names, predictions, strict=True):
            pairs[name].update(zip(batch.labels[name].tolist(), predicted.tolist(), strict=True))
    scorer.train()

    totals, counts = world.sum(sums)
    means = (totals / counts.clamp(min=1)).tolist()
    record = {"dev_loss": sum(means)}
    for name, loss in zip(names, means, strict=True):
        labels, right = Counter[int](), 0
        for (label, prediction), n in sum(world.gather(pairs[name]), Counter()).items():
            labels[label] += n
            right += n * (label == prediction)
        record[f"dev_{name}_targets"] = labels.total()
        if labels:
            record[f"dev_{name}_loss"] = loss
            record[f"dev_{name}_accuracy"] = 100 * right / labels.total()
            record[f"dev_{name}_majority"] = 100 * max(labels.values()) / labels.total()
    return record
