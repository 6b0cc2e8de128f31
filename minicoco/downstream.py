"""Fine-tuning an encoder on the downstream tasks: one way to encode an item, and a loss for each."""

import math
from collections.abc import Sequence
from functools import partial
from random import Random

import torch
from torch import Tensor, nn

from minicoco.checkpoint import Checkpoint
from minicoco.items import CHOICES, Item
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.devices import World, memory_advice
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.support.messages import InputError, say
from minicoco.task import Heads, Objective, Scored, Scorer, Task, cross_entropy
from minicoco.training.dev import predict

ALPHA, BETA = 1.0, 0.9  # EIGEN §5.2


def _sequence(texts: tuple[str, ...], tokenizer: Tokenizer) -> Example:
    pieces = [tokenizer.encode(text) for text in texts]
    cut = shorten(pieces, tokenizer.max_length - 2 - len(tokenizer.between) * (len(pieces) - 1))
    tokens = [tokenizer.first]
    for piece in pieces[:-1]:
        tokens += piece + tokenizer.between
    return Example([*tokens, *pieces[-1], tokenizer.end], second=len(tokens), cut=cut)


def _marked(text: str, marks: tuple[int, ...], tokenizer: Tokenizer) -> tuple[Example, list[int]]:
    """The text and the token of each mark. Too long a text keeps the tokens nearest to the marks."""
    tokens, at = tokenizer.locate(text, marks)
    kept = sorted(
        sorted(range(len(tokens)), key=lambda i: min(abs(i - j) for j in at))[: tokenizer.max_length - 2]
    )
    example = Example(
        [tokenizer.first, *(tokens[i] for i in kept), tokenizer.end], cut=len(kept) < len(tokens)
    )
    return example, [1 + kept.index(i) for i in at]


def encode(item: Item, rng: Random, name: str, classes: list[str], tokenizer: Tokenizer) -> list[Example]:
    label = classes.index(item.label) if item.label else 0
    if item.marks:  # event pairs with the same context give the same tokens, which `pack` stores once
        example, indices = _marked(item.sequences[0][0], item.marks, tokenizer)
        examples = [example]
    else:
        examples, indices = [_sequence(texts, tokenizer) for texts in item.sequences], [0]
    for example in examples:
        example.targets[name] = [(i, label) for i in indices]
    return examples


def choice_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """x is (N, choices, D). Each choice gets a score from its own [CLS], and they compete."""
    return cross_entropy(model.heads[name](model.pool(x))[..., 0], labels)


def pair_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """x is (N, 2, D): the two events, side by side."""
    return cross_entropy(model.heads[name](x.flatten(1)), labels)


def answer_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    return cross_entropy(model.heads[name](model.pool(x)), labels)


def augmented_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """EIGEN §5.2: L = α L_i + β L_a, with a head each. The same weights combine the predictions."""
    pooled = model.pool(x)  # (N, 2, D): from the passage, and from the influences
    loss_i, logits_i = cross_entropy(model.heads[name](pooled[:, 0]), labels)
    loss_a, logits_a = cross_entropy(model.heads[f"{name}_influences"](pooled[:, 1]), labels)
    return ALPHA * loss_i + BETA * loss_a, ALPHA * logits_i + BETA * logits_a


def task(name: str, classes: list[str], like: Item, tokenizer: Tokenizer) -> Task:
    """The loss and the heads follow from the shape of the items, which are all `like` this one."""
    vectors = len(like.marks) or len(like.sequences)

    def linear(hidden: int) -> nn.Module:
        return nn.Linear(hidden, len(classes))

    def two_layers(hidden: int) -> nn.Module:
        return nn.Sequential(nn.Linear(vectors * hidden, hidden), nn.Tanh(), linear(hidden))

    heads: Heads
    if like.marks:
        loss, heads = pair_loss, {name: two_layers}
    elif vectors == 1:
        loss, heads = answer_loss, {name: linear}
    elif like.augmented and classes != CHOICES:
        loss, heads = augmented_loss, {name: linear, f"{name}_influences": linear}
    else:
        loss, heads = choice_loss, {name: lambda hidden: nn.Linear(hidden, 1)}
    return Task(
        tokenizer,
        partial(encode, name=name, classes=classes, tokenizer=tokenizer),
        [Objective(name, partial(loss, name=name), heads, vectors=vectors, classes=classes)],
        group=(lambda item: (item.sequences[0][0], "")) if like.marks else None,
        keep_by=f"dev_{name}_accuracy",
        notes={"task": name, "augmented": like.augmented},
    )


def classify(
    checkpoint: Checkpoint,
    name: str,
    classes: list[str],
    items: Sequence[Item],
    size: int,
    device: torch.device,
) -> list[int]:
    """The class that a fine-tuned model gives each item."""
    if checkpoint.notes.get("task") != name:
        raise InputError(f"{checkpoint.name} is not fine-tuned for {name}; run train.py {name} first")
    if checkpoint.notes["augmented"] != items[0].augmented:
        trained, given = ("with", "lacks") if checkpoint.notes["augmented"] else ("without", "has")
        raise InputError(
            f"{checkpoint.name} was trained {trained} retrieved or generated text, which this data {given}"
        )
    work = task(name, classes, items[0], checkpoint.tokenizer)
    with memory_advice("--batch-size"):
        outcome = predict(
            Scorer(checkpoint.load(work.heads).to(device), work.objectives), work, items, size, World(device)
        )
    if outcome.cut:
        say(f"{outcome.cut} sequences were cut to fit the model's {checkpoint.config.max_length} positions")
    return [
        prediction for _, (_, prediction) in sorted(zip(outcome.order, outcome.answers[name], strict=True))
    ]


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
