"""Examples as text, to see exactly what a model gets and what is asked of it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from minicoco.packing import Example
from minicoco.runtime.devices import World
from minicoco.settings import Settings
from minicoco.task import Task, token_loss
from minicoco.training.steps import Steps

SHOWN = 6  # items


def show(example: Example, task: Task) -> str:
    decode, asked = task.tokenizer.decode, defaultdict(list)
    for objective in task.objectives:
        for index, label in example.targets.get(objective.name, ()):
            if objective.loss is token_loss:
                name = decode([label]).strip()
            else:
                name = objective.classes[label] if objective.classes else str(label)
            asked[index].append(f"{objective.name}: {name}")
    text = decode(example.tokens)
    for index in sorted(asked, reverse=True):
        end = len(decode(example.tokens[: index + 1]))
        text = f"{text[:end]}{{{', '.join(asked[index])}}}{text[end:]}"
    return text


def first_examples(task: Task, items: Sequence[Any], settings: Settings) -> str:
    """The very items and masks that training starts with."""
    steps = Steps(task, items, replace(settings, batch_size=SHOWN), World(torch.device("cpu")), False, False)
    shown = ("\n".join(show(example, task) for example in item) for item in steps.encoded(0))
    return "\n\n".join(["{objective: label} follows each token whose vector is scored.", *shown])
