"""What the training loop needs to know about a method: how to encode its data, and what to score.

An *item* is one unit of data, such as a walk. A task encodes it as one or more *examples*, which are
token sequences. An example lists *targets*: the tokens whose vectors are scored, each with a label.
An *objective* turns the vectors and labels of its targets into a loss.

Shapes: N targets in a batch, D hidden size, C classes, V vocabulary.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.support.messages import InputError

IGNORE = -100  # PyTorch's label for a target that is only padding

Scored = tuple[Tensor, Tensor]  # the loss of each target (N,), and what the model predicted for it
Heads = dict[str, Callable[[int], nn.Module]]  # name -> a function that builds that head, given D
Metric = Callable[[Tensor, Tensor], Any]  # the predictions and labels of all dev targets -> a number


def cross_entropy(logits: Tensor, labels: Tensor) -> Scored:
    """-log P(label) for each target, where P = softmax(logits) and the logits are (N, C).

    A label is the number of a class, or a probability for each class."""
    losses = F.cross_entropy(logits.float(), labels, ignore_index=IGNORE, reduction="none")
    return losses, logits.detach()


def token_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """-log P(token | x) over the vocabulary: of a masked token for BERT, of the next one for GPT-2."""
    return cross_entropy(model.logits(x), labels)


def margin_accuracy(margins: Tensor, labels: Tensor) -> Tensor:
    """The dev score of a loss that compares two examples: how often the right one is ahead, in percent."""
    return 100 * (margins > 0).float().mean()


def next_head(hidden: int) -> nn.Module:
    """A head with one score, for how well text B follows text A. A checkpoint may already have learnt
    that, so `Checkpoint.load` starts such a head from CoCoLM's head "next" or BERT's next-sentence head."""
    return nn.Linear(hidden, 1)


@dataclass(frozen=True)
class Objective:
    """A loss on the targets that examples list under `name`. docs/extending.md has one of each kind."""

    name: str
    # Gets the model, the targets' vectors x (N, D) and their labels (N,). Returns the loss of each
    # target, alone or with the predictions. The loop takes the mean over all targets of an update.
    loss: Callable[[Transformer, Tensor, Tensor], Scored | Tensor]
    heads: Heads = field(default_factory=dict)  # the loss finds these in `model.heads`
    # Makes extra examples of an item for this objective, beside those of `Task.encode`.
    examples: Callable[[Any, Random, Tokenizer], list[Example]] | None = None
    classes: Sequence[str] = ()  # the names of its labels; an objective that has them gets a dev accuracy
    weight: float = 1.0  # its factor in the total loss
    per_item: bool = False  # sum the losses within an item, and take the mean over items, not targets
    metrics: Mapping[str, Metric] | None = None  # dev scores by name, in place of accuracy

    # The last two serve losses that compare, such as EIGEN's `sign`, and can wait until eigen.py.
    # With together=2, the loss gets an item's targets in pairs: x is (N, 2, D), with the first's label.
    together: int = 1
    # With sequences=True, x holds no vectors, but one number for each example: the sum of the
    # log-probabilities of the tokens that it lists. Its label is then `example.label`.
    sequences: bool = False


@dataclass(frozen=True)
class Task:
    """A method, such as CoCoLM. Its loss is the weighted sum of its objectives."""

    tokenizer: Tokenizer
    encode: Callable[[Any, Random], list[Example]]  # all randomness comes from that `Random`
    objectives: list[Objective]
    # For speed, items that begin alike are trained together, so that their beginning is computed once.
    # This gives the first two texts of an item: for EIGEN, (passage, source).
    group: Callable[[Any], tuple[str, str]] | None = None
    is_easy: Callable[[Any], bool] | None = None  # picks the items that a run starts with
    keep_by: str = "dev_loss"  # the dev score that picks the model to keep; or an accuracy
    notes: dict[str, Any] = field(default_factory=dict)  # saved with the model, in its config.json

    @property
    def names(self) -> list[str]:
        return [objective.name for objective in self.objectives]

    @property
    def heads(self) -> Heads:
        heads: Heads = {}
        for objective in self.objectives:
            heads |= objective.heads
        return heads


def switched_on(
    objectives: list[Objective], without: Collection[str], others: Collection[str] = ()
) -> list[Objective]:
    """The objectives that `--without` leaves. `others` are further names that it takes for this task."""
    known = [*(objective.name for objective in objectives), *others]
    for name in known:
        if known.count(name) > 1:
            raise InputError(f"the objective {name} needs a name of its own, and that one is taken")
    for name in without:
        if name not in known:
            raise InputError(f"unknown name {name!r}: --without takes {', '.join(known)}")
    left = [objective for objective in objectives if objective.name not in without]
    if not left:
        raise InputError("--without leaves no loss to train on")
    return left
