"""Try each objective out before training, to be sure that its update does not depend on the hardware.

Ranks and micro-batches each see a part of a step, and compiled code sees padding too. That changes
nothing if a target's loss depends on its own item alone. No rule on paper can ensure that, so this
computes a loss whole, in two parts, for no targets and padded, and compares.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from minicoco.support.messages import InputError
from minicoco.task import IGNORE, Objective
from minicoco.training.batches import Batcher
from minicoco.training.dev import has_accuracy, to_keep
from minicoco.training.mistakes import mistake
from minicoco.training.scorer import Scorer

ITEMS = 4  # that have a target for the objective
PADDING = 2  # targets
UNDIVIDED = "run it on one rank and without --micro-batch-size"

Losses = Callable[[int, int], Tensor]  # of the targets from `start` up to `end`


def rehearse(scorer: Scorer, batcher: Batcher, is_divided: bool) -> None:
    """`scorer` is on the CPU and has dropout off. `is_divided` says whether the run divides its steps."""
    with warnings.catch_warnings():
        # PyTorch only warns where a loss broadcasts (N, 1) against (N,), and so compares all with all.
        warnings.filterwarnings("error", "Using a target size")
        for objective in scorer.objectives:
            if batcher.surveyed[objective.name]:
                _try_out(objective, scorer, batcher, is_divided)


def _try_out(objective: Objective, scorer: Scorer, batcher: Batcher, is_divided: bool) -> None:
    by_item = (batcher.surveyed[objective.name] * ITEMS)[:ITEMS]  # a rare objective's items repeat
    labels = [label for item in by_item for label in item]
    count = len(labels)
    values = batcher.as_tensor(objective, labels, count + PADDING)
    x = _random_inputs(objective, count, scorer.model.config.hidden)

    def losses(start: int, end: int) -> Tensor:
        return scorer.apply_loss(objective, x[start:end], values[start:end])[0]

    whole, predictions = scorer.apply_loss(objective, x[:count], values[:count])
    if not whole.requires_grad:
        raise mistake(objective, "its loss has no gradient; detach only the predictions")
    if objective.metrics or has_accuracy(objective):
        to_keep(objective, predictions, values[:count])  # or this mistake would wait for the first dev score

    if _differ(losses(0, count), whole):  # and then no other comparison would mean anything
        if is_divided:
            problem = "its loss is random even with dropout off; use an nn.Dropout within a head"
            raise mistake(objective, f"{problem}, or {UNDIVIDED}")
        return

    first = len(by_item[0])
    parts = [losses(0, first), losses(first, count)]
    if whole.ndim == 0 and _differ(parts[0] + parts[1], whole):
        raise mistake(objective, "its loss is not a sum over targets; return the loss of each, as (N,)")
    if is_divided:
        if (whole.ndim and _differ(torch.hstack(parts), whole)) or _has_batch_norm(objective, scorer):
            problem = "a target's loss depends on the other items of its batch"
            raise mistake(objective, f"{problem}, so dividing a step would change it; {UNDIVIDED}")
        # DDP would stop training the weights that an empty batch does not reach.
        if _weights_behind(whole) - _weights_behind(losses(0, 0)):
            raise mistake(objective, "its loss must take the same steps for no targets; remove the branch")
    if batcher.fixed:
        try:
            padded = losses(0, count + PADDING)
        except InputError as error:
            raise InputError(f"{error}; compiled code adds padding, whose label is {IGNORE}") from None
        # The loop drops the padding's losses, but an infinite one would still ruin the gradient.
        overflows = whole.isfinite().all() and not padded.isfinite().all()
        if overflows or _differ(padded[:count] if padded.ndim else padded, whole):
            raise mistake(
                objective,
                "its loss changes with the padding that compiled code needs; return a finite loss for each "
                "target that depends on no other, or run with --compile off",
            )


def _random_inputs(objective: Objective, count: int, hidden_size: int) -> Tensor:
    """They are quicker to get than the model's, and show any dependence just as well."""
    shape = [count + PADDING]
    if objective.together > 1:
        shape.append(objective.together)
    if not objective.sequences:
        shape.append(hidden_size)
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    if objective.sequences:
        x = -x.abs()  # log-probabilities
        x[count:] = 0  # padding has no tokens
    return x.requires_grad_()


def _differ(a: Tensor, b: Tensor) -> bool:
    return a.shape != b.shape or not torch.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)


def _has_batch_norm(objective: Objective, scorer: Scorer) -> bool:
    """Such a layer mixes the targets of a batch only while training, so no comparison here would show it."""
    heads = nn.ModuleList(scorer.model.heads[name] for name in objective.heads)
    return any(isinstance(layer, nn.BatchNorm1d) for layer in heads.modules())


def _weights_behind(losses: Tensor) -> set[Tensor]:
    """What a backward pass would give a gradient, found by following the graph that autograd recorded."""
    seen = set()
    pending = [losses.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
