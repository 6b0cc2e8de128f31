"""Messages for mistakes in an objective, which name it. Left alone, many would give wrong numbers."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor, nn

from minicoco.packing import Example
from minicoco.runtime.devices import is_out_of_memory
from minicoco.support.messages import InputError
from minicoco.task import Objective, Task, token_loss


def mistake(objective: Objective, problem: str) -> InputError:
    return InputError(f"the objective {objective.name}: {problem}")


@contextmanager
def blaming(objective: Objective) -> Iterator[None]:
    """Around an objective's own code, turn an exception into a message with the line that raised it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        users = [
            frame
            for frame in frames
            if "/minicoco/training/" not in frame.filename and not frame.filename.startswith(sys.prefix)
        ]
        place = f" ({users[0].filename}, line {users[0].lineno})" if users else ""
        problem = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if isinstance(error, KeyError) and frames[-1].filename.endswith("container.py"):  # nn.ModuleDict
            problem = f"the model has no head {error}; list it in the objective's `heads`"
        raise mistake(objective, problem + place) from error


def check_heads(objectives: list[Objective], hidden_size: int) -> None:
    """Build each head once, so that one that cannot be built is not taken for a fault of the model."""
    owners: dict[str, Objective] = {}
    for objective in objectives:
        with blaming(objective):
            for name, build in objective.heads.items():
                if isinstance(build, nn.Module):
                    problem = (
                        f"`heads` holds functions, as in {{{name!r}: lambda hidden: nn.Linear(hidden, 2)}}"
                    )
                    raise mistake(objective, problem)
                nn.ModuleDict({name: build(hidden_size)})
                owner = owners.setdefault(name, objective)
                if owner.heads[name] is not build:  # to share a head, two objectives give the same function
                    raise mistake(objective, f"{owner.name} already has a head named {name!r}; rename yours")


def check_examples(objective: Objective, examples: Any, task: Task) -> None:
    """What an objective's `examples` function returned for one item."""
    if not (isinstance(examples, list) and all(isinstance(example, Example) for example in examples)):
        raise mistake(objective, "`examples` must return a list of Example")
    count = 0
    for example in examples:
        length = len(example.tokens)
        if not 0 < length <= task.tokenizer.max_length:
            limit = task.tokenizer.max_length
            raise mistake(objective, f"an example has {length} tokens, and the model takes 1 to {limit}")
        if example.targets and example.targets.keys().isdisjoint(task.names):
            raise unlisted(objective, [example])

        targets = example.targets.get(objective.name, [])
        for target in targets:
            is_pair = isinstance(target, tuple | list) and len(target) == 2
            if not (is_pair and isinstance(target[0], Integral) and -length <= int(target[0]) < length):
                problem = f"a target must be (the index of one of the example's {length} tokens, a label)"
                raise mistake(objective, f"{problem}, not {target!r}")
        count += bool(targets) if objective.sequences else len(targets)

        _check_tokens(objective, example.tokens, task)
        if targets and (objective.sequences or objective.loss is token_loss):
            _check_tokens(objective, [label for _, label in targets], task)
    if count % objective.together:
        raise mistake(objective, f"it takes {objective.together} targets together, and an item has {count}")


def _check_tokens(objective: Objective, tokens: list[int], task: Task) -> None:
    ids = np.array(tokens)
    if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= task.tokenizer.size:
        wanted = f"whole numbers from 0 to {task.tokenizer.size - 1}"
        raise mistake(objective, f"tokens, also as labels, must be {wanted}, not {tokens!r:.100}")


def unlisted(objective: Objective, examples: list[Example]) -> InputError:
    """A misspelt name would leave the objective with no targets, and so with a loss of 0."""
    listed = sorted({name for example in examples for name in example.targets})
    found = f"targets are listed under {', '.join(listed) or 'no name'}"
    return mistake(objective, f"{found}; its `examples` must set example.targets[{objective.name!r}]")


def check_classes(objective: Objective, labels: np.ndarray) -> None:
    """PyTorch would skip a label of -100, and on a GPU would end the process at any other stray one."""
    count = len(objective.classes)
    if labels.dtype == np.int64:
        for label in labels[(labels < 0) | (labels >= count)]:
            raise mistake(objective, f"it has {count} classes, and a label is {label}")
    elif labels.shape[1:] != (count,):
        problem = f"with `classes`, a label is a whole number, or a list of {count} probabilities"
        raise mistake(objective, problem)


def checked(objective: Objective, result: Any, targets: int) -> tuple[Tensor, Tensor | None]:
    """What an objective's `loss` returned, as (the losses, any predictions)."""
    losses, predictions = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not isinstance(losses, Tensor) or not isinstance(predictions, Tensor | None):
        raise mistake(objective, "`loss` must return a tensor of losses, or that and a tensor of predictions")
    if losses.shape not in ((targets,), ()):
        problem = f"for {targets} targets, the losses have the shape {tuple(losses.shape)}, not ({targets},)"
        raise mistake(objective, problem)
    return losses, predictions
