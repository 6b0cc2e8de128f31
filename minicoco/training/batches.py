"""From a task's items to tensors: the examples of each item, a packed batch, and each objective's labels."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from minicoco.packing import Batch, Example, Label, pack, padded_size
from minicoco.task import IGNORE, Objective, Task
from minicoco.training.mistakes import blaming, check_classes, check_examples, mistake, unlisted

SURVEYED = 256  # items that are looked at to learn what each objective's labels are like
SEARCHED = 20_000  # items, if those have no target for a rare objective
REPEATED = 32  # items that are encoded twice, to see that they come out the same


class Labels(NamedTuple):
    """What one objective is given beside its vectors."""

    values: Tensor  # (N, ...) the labels themselves
    real: Tensor  # (N,) false for padding
    # An objective on sequences has a vector for each token. These two are empty for any other.
    tokens: Tensor  # the token that each vector should predict
    owners: Tensor  # the sequence that it belongs to


@dataclass
class Labelled:
    batch: Batch
    labels: dict[str, Labels]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Labelled":
        labels = {name: Labels(*map(function, parts)) for name, parts in self.labels.items()}
        return Labelled(self.batch.map(function), labels)

    def tensors(self) -> list[Tensor]:
        labels = [tensor for parts in self.labels.values() for tensor in parts]
        return [self.batch.grid.fields, self.batch.where, *labels]


def labels_in(examples: list[Example], objective: Objective) -> list[Label]:
    """One label for each target of `objective`, or for each group of them that it takes together."""
    if objective.sequences:
        labels = [example.label for example in examples if example.targets.get(objective.name)]
    else:
        labels = [label for example in examples for _, label in example.targets.get(objective.name, ())]
    return labels[:: objective.together]


class Batcher:
    def __init__(self, task: Task, items: Sequence[Any], causal: bool, fixed: bool = False) -> None:
        """`fixed` pads every shape to one of a few sizes, as in `pack`."""
        self.task = task
        self.causal = causal
        self.fixed = fixed
        # A batch may have no label for an objective, and must still give it a tensor of the right
        # type and shape. So look at some items now, which are the same on every rank.
        encoded = [self.examples(items[i], Random(i)) for i in _spread(len(items), SURVEYED)]
        self.surveyed = {
            objective.name: self._survey(objective, items, encoded) for objective in task.objectives
        }
        self.padding = {objective.name: self._padding_label(objective) for objective in task.objectives}

    def without_padding(self) -> "Batcher":
        other = copy(self)
        other.fixed = False
        return other

    def examples(self, item: Any, rng: Random) -> list[Example]:
        """The task's examples of an item, and then those that its objectives add."""
        examples = list(self.task.encode(item, rng))
        for objective in self.task.objectives:
            examples += _with_views_apart(self._own_examples(objective, item, rng))
        return examples

    def _own_examples(self, objective: Objective, item: Any, rng: Random) -> list[Example]:
        if objective.examples is None:
            return []
        with blaming(objective):
            own = objective.examples(item, rng, self.task.tokenizer)
            check_examples(objective, own, self.task)
        return own

    def _survey(
        self, objective: Objective, items: Sequence[Any], encoded: list[list[Example]]
    ) -> list[list[Label]]:
        """The labels of some items that have any. `encoded` holds the examples of a few items."""
        if objective.examples:
            self._check_repeatable(objective, items)
            if not any(labels_in(examples, objective) for examples in encoded):
                encoded = self._search(objective, items)
        examples = [example for item in encoded for example in item]
        if examples and not any(objective.name in example.targets for example in examples):
            raise unlisted(objective, examples)
        return [labels for examples in encoded if (labels := labels_in(examples, objective))]

    def _search(self, objective: Objective, items: Sequence[Any]) -> list[list[Example]]:
        """The objective's own examples of many items, up to the first item that gives it a target."""
        encoded = []
        for i in _spread(len(items), SEARCHED):
            encoded.append(self._own_examples(objective, items[i], Random(i)))
            if labels_in(encoded[-1], objective):
                break
        return encoded

    def _check_repeatable(self, objective: Objective, items: Sequence[Any]) -> None:
        """Ranks and resumed runs agree on a step only if the same `rng` gives the same examples."""
        for i in _spread(len(items), REPEATED):
            item = items[i]
            first = repr(self._own_examples(objective, item, Random(i)))
            if first != repr(self._own_examples(objective, item, Random(i))):
                problem = "its examples do not repeat; draw from `rng` alone, and leave the item unchanged"
                raise mistake(objective, problem)

    def count(self, encoded: list[list[Example]]) -> list[int]:
        """What each objective's summed loss is divided by. `encoded` holds the examples of each item."""
        examples = [example for item in encoded for example in item]
        return [
            len(encoded) if objective.per_item else len(labels_in(examples, objective))
            for objective in self.task.objectives
        ]

    def batch(self, encoded: list[list[Example]]) -> Labelled:
        examples = [example for item in encoded for example in item]
        batch = pack(examples, self.task.names, self.causal, self.fixed)
        labels = {
            objective.name: self._labels(examples, objective, batch.sizes[objective.name])
            for objective in self.task.objectives
        }
        return Labelled(batch, labels)

    def _labels(self, examples: list[Example], objective: Objective, vectors: int) -> Labels:
        tokens: list[int] = []
        owners: list[int] = []
        targets = vectors
        if objective.sequences:
            sequences = [pairs for example in examples if (pairs := example.targets.get(objective.name))]
            for number, pairs in enumerate(sequences):
                tokens += [token for _, token in pairs]
                owners += [number] * len(pairs)
            owners += [0] * (vectors - len(tokens))
            tokens += [IGNORE] * (vectors - len(tokens))  # so padding adds 0 to the first sequence
            targets = padded_size(len(sequences), self.fixed)

        labels = labels_in(examples, objective)
        size = targets // objective.together
        values = self.as_tensor(objective, labels, size)
        real = torch.arange(size) < len(labels)
        return Labels(values, real, torch.tensor(tokens).long(), torch.tensor(owners).long())

    def as_tensor(self, objective: Objective, labels: list[Label], size: int) -> Tensor:
        """The labels, padded to `size`: as int64 if they are whole numbers, and otherwise as float32."""
        if labels and not self.surveyed[objective.name] and _as_array(objective, labels).dtype != np.int64:
            problem = "too few training items have a target for it to tell the type of its labels beforehand"
            raise mistake(objective, problem)
        padding = self.padding[objective.name]
        spare = size - len(labels) + 1  # one too many, so that even no labels have a type and a shape
        values = _as_array(objective, labels + [padding.tolist()] * spare)[:size]
        if values.dtype != padding.dtype:
            problem = "some labels are whole numbers and a few are not; make every one a float"
            raise mistake(objective, problem)
        if objective.classes:
            check_classes(objective, values[: len(labels)])
        return torch.from_numpy(values)

    def _padding_label(self, objective: Objective) -> np.ndarray:
        """IGNORE among classes. No real value can say that, so there any valid label stands in."""
        seen = [label for labels in self.surveyed[objective.name] for label in labels]
        values = _as_array(objective, seen or [IGNORE])
        return np.array(IGNORE) if values.dtype == np.int64 else values[0, ...]


def _spread(total: int, wanted: int) -> range:
    """At least `wanted` of the numbers up to `total`, or all of them, at even distances."""
    return range(0, total, max(1, total // wanted))


def _as_array(objective: Objective, labels: list[Any]) -> np.ndarray:
    try:
        values = np.array(labels)
    except ValueError:  # lists of different lengths
        values = np.array(None)
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        problem = "its labels must all be finite numbers, or all be lists of them of one length"
        raise mistake(objective, problem)
    is_class = values.ndim == 1 and values.dtype.kind != "f"
    return values.astype(np.int64 if is_class else np.float32)


def _with_views_apart(examples: list[Example]) -> list[Example]:
    """`pack` stores identical examples once. But an objective that gives a text twice wants two views
    of it, which differ in their dropout."""
    seen = set()
    views = []
    for example in examples:
        tokens = tuple(example.tokens)
        views.append(replace(example, alone=True) if tokens in seen else example)
        seen.add(tokens)
    return views
