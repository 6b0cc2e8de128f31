"""Run a task's objectives on held-out items, for their losses, predictions and scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from minicoco.runtime import devices
from minicoco.task import Objective, token_loss
from minicoco.training.batches import Batcher
from minicoco.training.mistakes import blaming, mistake
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer


@dataclass
class Outcome:
    """All but `order` and `cut` go by the objective's name."""

    order: list[int]  # the items, in the order that their targets come below
    losses: dict[str, float]  # the mean
    labels: dict[str, Tensor]
    predictions: dict[str, Tensor]  # what its metrics get or, for accuracy, the likeliest class
    cut: int


def has_accuracy(objective: Objective) -> bool:
    """Accuracy means something only where the labels are classes or tokens."""
    return objective.metrics is None and (bool(objective.classes) or objective.loss is token_loss)


@torch.no_grad()
def predict(
    scorer: Scorer,
    batcher: Batcher,
    items: Sequence[Any],
    size: int,
    world: World,
    precision: str | None = None,
    give_up: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Each item counts once, on one rank, and is masked the same way every time.

    Once `give_up` says so, the remaining items are left out."""
    task = batcher.task
    order = list(range(len(items)))
    if group := task.group:
        order.sort(key=lambda i: group(items[i]))
    mine = world.share(order)

    sums = torch.zeros(len(task.objectives), dtype=torch.float64)
    counts = torch.zeros_like(sums)
    labels: dict[str, list[Tensor]] = {name: [] for name in task.names}
    predictions: dict[str, list[Tensor]] = {name: [] for name in task.names}
    cut = 0
    scorer.eval()
    firsts = range(0, len(mine), size)
    for first in tqdm(firsts, unit="batch", delay=2, leave=False, disable=world.rank > 0 or None):
        if give_up():
            break
        encoded = [batcher.examples(items[i], Random(i)) for i in mine[first : first + size]]
        labelled = batcher.batch(encoded)
        with devices.autocast(world.device, precision):
            losses, outputs = scorer(labelled.map(lambda tensor: devices.send(tensor, world.device)))
        sums += losses.cpu()
        counts += torch.tensor(batcher.count(encoded))
        cut += sum(example.cut for item in encoded for example in item)
        for objective, output in zip(task.objectives, outputs, strict=True):
            values = labelled.labels[objective.name].values
            labels[objective.name].append(values)
            if objective.metrics or has_accuracy(objective):
                predictions[objective.name].append(to_keep(objective, output, values))
    scorer.train()

    def joined(parts: dict[str, list[Tensor]]) -> dict[str, Tensor]:
        whole = {}
        for objective in task.objectives:
            everyones = [part for own in world.gather(parts[objective.name]) for part in own]
            with blaming(objective):
                whole[objective.name] = torch.cat(everyones) if everyones else torch.empty(0)
        return whole

    means = world.sum(sums) / world.sum(counts).clamp(min=1)
    mean_of = dict(zip(task.names, means.tolist(), strict=True))
    return Outcome(order, mean_of, joined(labels), joined(predictions), sum(world.gather(cut)))


def to_keep(objective: Objective, output: Tensor | None, labels: Tensor) -> Tensor:
    """What the dev scores need of the predictions that a loss returned."""
    needs = "for its dev scores, `loss` must return the losses and"
    if has_accuracy(objective):
        classes = len(objective.classes)  # or none, where the classes are tokens
        is_table = output is not None and output.ndim == 2 and len(output) == len(labels)
        if output is None or not is_table or classes not in (0, output.size(1)):
            raise mistake(
                objective, f"{needs} the logits, as (N, {classes}); for no scores, set metrics={{}}"
            )
        # A vocabulary's logits for all of dev would fill the memory, and accuracy needs only the winner.
        return output.argmax(-1).cpu()
    if output is None or output.shape[:1] != (len(labels),):
        raise mistake(objective, f"{needs} the predictions, as (N, ...)")
    if output.shape == (*labels.shape, 1):  # a metric would broadcast the two, and compare all with all
        raise mistake(objective, "its predictions are (N, 1) and its labels (N,); add .squeeze(-1)")
    return output.float().cpu()


def dev_scores(outcome: Outcome, objectives: list[Objective]) -> dict[str, float]:
    """`dev_loss` is weighted as in training, and each objective's own loss is not."""
    scores = {"dev_loss": sum(objective.weight * outcome.losses[objective.name] for objective in objectives)}
    for objective in objectives:
        labels = outcome.labels[objective.name]
        predictions = outcome.predictions[objective.name]
        own: dict[str, float] = {"targets": len(labels)}
        if len(labels):
            own["loss"] = outcome.losses[objective.name]
            if not math.isfinite(own["loss"]):
                raise mistake(objective, "its loss on dev is not finite")
            with blaming(objective):
                if has_accuracy(objective):
                    own |= _accuracy(predictions, labels)
                for name, metric in (objective.metrics or {}).items():
                    own[name] = float(metric(predictions, labels))
        scores |= {f"dev_{objective.name}_{name}": value for name, value in own.items()}
    return scores


def _accuracy(predictions: Tensor, labels: Tensor) -> dict[str, float]:
    """As percentages. `majority` is the accuracy of always giving the commonest label."""
    if labels.ndim == 2:
        labels = labels.argmax(-1)  # a soft label counts as its likeliest class
    right = int((predictions == labels).sum())
    commonest = int(labels.unique(return_counts=True)[1].max())
    return {"accuracy": 100 * right / len(labels), "majority": 100 * commonest / len(labels)}
