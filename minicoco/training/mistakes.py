"""Messages for mistakes in an objective, which name it. Left alone, many would give wrong numbers."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from minicoco.packing import Example
from minicoco.runtime.devices import is_out_of_memory
from minicoco.support.messages import InputError
from minicoco.task import Objective, Task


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
        if example.targets.keys().isdisjoint(task.names):
            listed = ", ".join(example.targets) or "no name"
            wanted = f"example.targets[{objective.name!r}]"
            raise mistake(objective, f"an example lists its targets under {listed}; set {wanted}")
        targets = example.targets.get(objective.name, [])
        for target in targets:
            is_pair = isinstance(target, tuple | list) and len(target) == 2
            if not (is_pair and target[0] in range(-length, length)):
                problem = f"a target must be (the index of one of the example's {length} tokens, a label)"
                raise mistake(objective, f"{problem}, not {target!r}")
        count += bool(targets) if objective.sequences else len(targets)
    if count % objective.together:
        raise mistake(objective, f"it takes {objective.together} targets together, and an item has {count}")


def checked(objective: Objective, result: Any, targets: int) -> tuple[Tensor, Tensor | None]:
    """What an objective's `loss` returned, as (the losses, any predictions)."""
    losses, predictions = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not isinstance(losses, Tensor) or not isinstance(predictions, Tensor | None):
        raise mistake(objective, "`loss` must return a tensor of losses, or that and a tensor of predictions")
    if losses.shape not in ((targets,), ()):
        problem = f"for {targets} targets, the losses have the shape {tuple(losses.shape)}, not ({targets},)"
        raise mistake(objective, problem)
    return losses, predictions
