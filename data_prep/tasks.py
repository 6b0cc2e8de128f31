"""The downstream tasks, and the items of any task from its files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.datasets import copa, matres, storycloze, wiqa
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco.items import CHOICES, Item
from minicoco.support.messages import InputError


@dataclass(frozen=True)
class Downstream:
    """All that train.py and eval.py need to know of a task. The shape of its items picks the head."""

    read: Callable[[Path], list[Item]]
    classes: list[str]
    dev_documents: int = -100  # without --dev, the first so many are held out; the last, if negative
    f1_without: str | None = None  # adds F1 to the scores, with this label as "no relation"


DOWNSTREAM = {
    "copa": Downstream(copa.read, CHOICES),
    "storycloze": Downstream(storycloze.read, CHOICES, 100),
    "matres": Downstream(matres.read, matres.CLASSES, -21, f1_without="vague"),
    "wiqa": Downstream(wiqa.read, wiqa.CLASSES, -77),
}


def read_items(task: str, path: Path, split: str) -> Sequence[Any]:
    """`split` is "train", "dev" or "test". Only test items may lack labels, and then all of them."""
    if task not in DOWNSTREAM:
        return read_walks(path) if task == "cocolm" else read_influences(path)
    if task == "matres" and path.is_dir() and split != "train":
        if split == "dev":
            raise InputError("MATRES has no dev file: leave --dev out, or name one annotation file")
        path /= matres.TEST
    items = DOWNSTREAM[task].read(path)
    missing = [number for number, item in enumerate(items, 1) if item.label is None]
    if missing and (split != "test" or len(missing) < len(items)):
        raise InputError(f"{path}, item {missing[0]}: the label is missing")
    if len({item.augmented for item in items}) > 1:
        raise InputError(f"{path}: only some items have retrieved events or generated influences")
    return items
