"""What the training loop needs to know about a task: how to encode an item, and what to score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minicoco.model import Transformer
from minicoco.packing import IGNORE, Batch, Example
from minicoco.runtime.tokenizer import Tokenizer

Scored = tuple[Tensor, Tensor]  # the loss summed over the targets, and the logits (N, classes)
Heads = dict[str, Callable[[int], nn.Module]]  # name -> builds `model.heads[name]` from the hidden size


@dataclass(frozen=True)
class Objective:
    """A loss on the vectors (N, D) and labels (N,) of the targets that examples list under `name`.

    The loop divides the sum by the number of targets in the whole step, or with `per_item` by
    the number of items. Downstream tasks set `vectors` above 1: that many consecutive entries then
    make one target, whose vectors come as (N, vectors, D).
    """

    name: str
    loss: Callable[[Transformer, Tensor, Tensor], Scored]
    heads: Heads = field(default_factory=dict)
    per_item: bool = False
    vectors: int = 1
    examples: Callable[[Any, Random, Tokenizer], list[Example]] | None = None  # of its own, for each item
    classes: Sequence[str] = ()  # the names of its labels, for --show


@dataclass(frozen=True)
class Task:
    tokenizer: Tokenizer
    encode: Callable[[Any, Random], list[Example]]  # an item, as one or more token sequences
    objectives: list[Objective]
    # Items with equal keys are trained together; a second key brings items closer within a group.
    group: Callable[[Any], tuple[str, str]] | None = None
    keep_by: str = "dev_loss"  # or an accuracy: the dev score that picks the model to keep
    notes: dict[str, Any] = field(default_factory=dict)  # kept in the checkpoint's config.json

    def examples(self, item: Any, rng: Random) -> list[Example]:
        own = (o.examples(item, rng, self.tokenizer) for o in self.objectives if o.examples)
        return sum(own, self.encode(item, rng))

    @property
    def heads(self) -> Heads:
        return {name: build for objective in self.objectives for name, build in objective.heads.items()}


def cross_entropy(logits: Tensor, labels: Tensor) -> Scored:
    """A sum, which is 0 for no targets where a mean would be NaN."""
    return F.cross_entropy(logits.float(), labels, ignore_index=IGNORE, reduction="sum"), logits.detach()


def token_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """-Σ log P(label | x) over the vocabulary: a masked token for BERT, the next one for GPT-2."""
    return cross_entropy(model.logits(x), labels)


class Scorer(nn.Module):
    """The model and its objectives as one module, which is what DDP needs to wrap.

    Every objective runs on every batch, even with no targets, so all ranks use the same weights.
    """

    def __init__(self, model: Transformer, objectives: list[Objective]) -> None:
        super().__init__()
        self.model = model
        self.losses = {objective.name: objective.loss for objective in objectives}
        self.vectors = {objective.name: objective.vectors for objective in objectives}

    def forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Each objective's summed loss and, when evaluating, its (N, 2) labels and predictions."""
        parts = self.model(batch).split([len(labels) for labels in batch.labels.values()])
        losses, answers = [], []
        for x, (name, labels) in zip(parts, batch.labels.items(), strict=True):
            if (vectors := self.vectors[name]) > 1:
                whole = len(x) // vectors * vectors  # any rest is padding
                x, labels = x[:whole].unflatten(0, (-1, vectors)), labels[:whole:vectors]
            loss, logits = self.losses[name](self.model, x, labels)
            losses.append(loss)
            if not self.training:
                answers.append(torch.stack([labels, logits.argmax(-1)], dim=1))
        return torch.stack(losses), answers
