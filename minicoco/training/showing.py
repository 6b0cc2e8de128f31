"""Examples as text, to see exactly what a model gets and what is asked of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.settings import Settings
from minicoco.task import Objective, Task, token_loss
from minicoco.training.batches import Batcher
from minicoco.training.mistakes import mistake
from minicoco.training.ranks import World
from minicoco.training.steps import Steps

SHOWN = 6  # items


def _name(label: Any, objective: Objective, tokenizer: Tokenizer) -> str:
    if objective.loss is token_loss or objective.sequences:
        return tokenizer.decode([label]).strip()
    value = np.array(label)
    if value.ndim or value.dtype.kind == "f":
        return " ".join(f"{number:.3g}" for number in value.flat)
    if not objective.classes:
        return str(int(label))
    if not 0 <= label < len(objective.classes):
        raise mistake(objective, f"it has {len(objective.classes)} classes, and a label is {label}")
    return objective.classes[label]


def show(example: Example, task: Task) -> str:
    asked = defaultdict(list)  # by token index
    for objective in task.objectives:
        for index, label in example.targets.get(objective.name, ()):
            name = _name(label, objective, task.tokenizer)
            asked[index % len(example.tokens)].append(f"{objective.name}: {name}")
    text = task.tokenizer.decode(example.tokens)
    for index in sorted(asked, reverse=True):  # from the end, so that the earlier places stay right
        end = len(task.tokenizer.decode(example.tokens[: index + 1]))
        text = text[:end] + "{" + ", ".join(asked[index]) + "}" + text[end:]
    return text


def first_examples(task: Task, items: Sequence[Any], settings: Settings) -> str:
    """The very items and masks that training starts with."""
    batcher = Batcher(task, items, causal=False)
    steps = Steps(batcher, items, replace(settings, batch_size=SHOWN), World(torch.device("cpu")))
    paragraphs = ["{objective: label} follows each token whose vector is scored."]
    for examples in steps.encoded(0):
        paragraphs.append("\n".join(show(example, task) for example in examples))
    return "\n\n".join(paragraphs)
