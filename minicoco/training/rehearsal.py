"""Try each objective out before training, to be sure that its update does not depend on the hardware.

Ranks and micro-batches each see a part of a step, and compiled code sees padding too. That changes
nothing if a target's loss depends on its own item alone. No rule on paper can ensure that, so this
computes a loss whole, in two parts and padded, and compares.
"""

import torch
from torch import Tensor

from minicoco.packing import Label
from minicoco.task import Objective
from minicoco.training.batches import Batcher, labels_in
from minicoco.training.mistakes import mistake
from minicoco.training.scorer import Scorer

ITEMS = 4  # that have a target for the objective


def rehearse(scorer: Scorer, batcher: Batcher, splits: bool) -> None:
    """`scorer` is on the CPU and has dropout off. `splits` says whether the run divides its steps."""
    for objective in scorer.objectives:
        by_item = [labels_in(examples, objective) for examples in batcher.surveyed]
        by_item = [labels for labels in by_item if labels][:ITEMS]
        if by_item:
            labels = [label for item in by_item for label in item]
            _try_out(objective, scorer, batcher, labels, len(by_item[0]), splits)


def _try_out(
    objective: Objective, scorer: Scorer, batcher: Batcher, labels: list[Label], first: int, splits: bool
) -> None:
    """The `first` labels are those of one item."""
    count = len(labels)
    padded = count + 2
    values = batcher.as_tensor(objective, labels, padded)
    # Random inputs are quicker to get than the model's, and show any dependence just as well.
    shape = [padded]
    shape += [objective.together] if objective.together > 1 else []
    shape += [] if objective.sequences else [scorer.model.config.hidden]
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()

    def losses(start: int, end: int) -> Tensor:
        return scorer.apply_loss(objective, x[start:end], values[start:end])[0]

    whole = losses(0, count)
    if not whole.requires_grad:
        raise mistake(objective, "its loss has no gradient; detach only the predictions")

    def differs(total: Tensor) -> bool:
        return not torch.isclose(total, whole.sum(), rtol=1e-3, atol=1e-7, equal_nan=True)

    if first < count and differs(losses(0, first).sum() + losses(first, count).sum()):
        if whole.ndim == 0:
            raise mistake(objective, "its loss is not a sum over targets; return the loss of each, as (N,)")
        if splits:
            raise mistake(
                objective,
                "a target's loss depends on the other items of its batch, so dividing a step would "
                "change it; run it on one rank and without --micro-batch-size",
            )
    if batcher.fixed:
        with_padding = losses(0, padded)
        if differs(with_padding if with_padding.ndim == 0 else with_padding[:count].sum()):
            raise mistake(
                objective,
                "its loss changes with the padding that compiled code needs; return the loss of each "
                "target, and let none depend on those whose label is IGNORE, or run with --compile off",
            )
