"""Fine-tuning an encoder on the downstream tasks, which test whether pre-training taught it anything.

A task has one of three heads:

    classify   reads the [CLS] of one sequence, and picks a class (WIQA)
    choose     scores the [CLS] of one sequence for each class, and picks the best (COPA, Story Cloze)
    mark       reads the tokens at marked words of one text, and picks a class (MATRES)
"""

from collections.abc import Collection, Sequence
from functools import partial
from random import Random

from torch import Tensor, nn

from minicoco.items import CHOICES, Item
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.support.messages import InputError
from minicoco.task import Heads, Objective, Scored, Task, cross_entropy, next_head, switched_on

HEADS = ["classify", "choose", "mark"]
ALPHA = 1.0  # EIGEN §5.2: the weight of the answer from the passage,
BETA = 0.9  # and of that from the generated influences


def _sequence(texts: tuple[str, ...], tokenizer: Tokenizer) -> Example:
    pieces = [tokenizer.encode(text) for text in texts]
    cut = shorten(pieces, tokenizer.room(len(pieces)))
    example = tokenizer.frame(*pieces)
    example.text_b = example.text_b or 1  # the last text is text B, even if it is the only one
    example.cut = cut
    return example


def _marked(text: str, marks: tuple[int, ...], tokenizer: Tokenizer) -> tuple[Example, list[int]]:
    """The text, and the token index of each mark. Too long a text keeps the tokens nearest to the marks."""
    tokens, marked = tokenizer.locate(text, marks)
    nearest_first = sorted(range(len(tokens)), key=lambda i: min(abs(i - mark) for mark in marked))
    kept = sorted(nearest_first[: tokenizer.room(texts=1)])
    example = tokenizer.frame([tokens[i] for i in kept])
    example.cut = len(kept) < len(tokens)
    return example, [1 + kept.index(mark) for mark in marked]  # [CLS] takes index 0


def encode(
    item: Item, rng: Random, name: str, classes: Sequence[str], head: str, size: int, tokenizer: Tokenizer
) -> list[Example]:
    """`size` is the number of marks or sequences that every item must have."""
    if item.label is not None and item.label not in classes:
        raise InputError(
            f"{name} has the classes {', '.join(map(str, classes))}, and an item's label is {item.label!r}"
        )
    if _size(item, head) != size:
        kind = "marks" if head == "mark" else "sequences"
        raise InputError(f"the items of {name} need {size} {kind} each, and this has another number: {item}")
    label = 0 if item.label is None else classes.index(item.label)  # an unlabelled item's loss is never used

    if head == "mark":  # event pairs with the same context give the same tokens, which `pack` stores once
        if [len(texts) for texts in item.sequences] != [1]:
            raise InputError(f"the marks of {name} need one text to point into, and this has several: {item}")
        [[text]] = item.sequences
        example, indices = _marked(text, item.marks, tokenizer)
        example.targets[name] = [(index, label) for index in indices]
        return [example]
    examples = [_sequence(texts, tokenizer) for texts in item.sequences]
    for example in examples:
        example.targets[name] = [(0, label)]  # at [CLS]
    return examples


def _size(item: Item, head: str) -> int:
    return len(item.marks) if head == "mark" else len(item.sequences)


def answer_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    return cross_entropy(model.heads[name](model.pool(x)), labels)


def choice_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """x is (N, choices, D). Each choice gets a score from its own [CLS], and they compete."""
    scores = model.heads[name](model.pool(x)).squeeze(-1)  # (N, choices)
    return cross_entropy(scores, labels)


def pair_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """x is (N, marks, D). The head reads the vectors of the marked events side by side."""
    return cross_entropy(model.heads[name](x.flatten(1)), labels)


def augmented_loss(model: Transformer, x: Tensor, labels: Tensor, name: str) -> Scored:
    """EIGEN §5.2: L = α L_i + β L_a, with a head each. The same weights combine the predictions."""
    from_passage, from_influences = model.pool(x).unbind(1)  # (N, 2, D) -> each (N, D)
    loss_i, logits_i = cross_entropy(model.heads[name](from_passage), labels)
    loss_a, logits_a = cross_entropy(model.heads[f"{name}_influences"](from_influences), labels)
    return ALPHA * loss_i + BETA * loss_a, ALPHA * logits_i + BETA * logits_a


def default_head(classes: Sequence[str], like: Item) -> str:
    """For a task that names no head, the shape of its items picks one."""
    if like.marks:
        return "mark"
    has_influences = like.augmented and classes != CHOICES
    return "classify" if len(like.sequences) == 1 or has_influences else "choose"


def task(
    name: str,
    classes: Sequence[str],
    like: Item,
    tokenizer: Tokenizer,
    head: str | None = None,
    without: Collection[str] = (),
) -> Task:
    """All items must be `like` this one in their number of sequences and marks."""
    head = head or default_head(classes, like)

    def linear(hidden: int) -> nn.Module:
        return nn.Linear(hidden, len(classes))

    def two_layers(hidden: int) -> nn.Module:
        return nn.Sequential(nn.Linear(len(like.marks) * hidden, hidden), nn.Tanh(), linear(hidden))

    heads: Heads
    if head == "classify" and like.augmented and len(like.sequences) == 2:
        loss, heads, size = augmented_loss, {name: linear, f"{name}_influences": linear}, 2
    elif head == "classify":
        loss, heads, size = answer_loss, {name: linear}, 1
    elif head == "choose":
        loss, heads, size = choice_loss, {name: next_head}, len(classes)
    elif head == "mark":
        loss, heads, size = pair_loss, {name: two_layers}, max(1, len(like.marks))
    else:
        raise InputError(f"{name} names the head {head!r}, and the heads are {', '.join(HEADS)}")

    objective = Objective(name, partial(loss, name=name), heads, classes=classes, together=size)
    return Task(
        tokenizer,
        partial(encode, name=name, classes=classes, head=head, size=size, tokenizer=tokenizer),
        switched_on([objective], without),
        group=(lambda item: (item.sequences[0][0], "")) if head == "mark" else None,
        keep_by=f"dev_{name}_accuracy",
        notes={"task": name, "augmented": like.augmented, "head": head},
    )
