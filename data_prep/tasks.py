"""The items of any task, from its files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from data_prep import copa, matres, storycloze, wiqa
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco.errors import InputError
from minicoco.items import CLASSES

READERS: dict[str, Callable[[Path], Sequence[Any]]] = {
    "cocolm": read_walks,
    "eigen": read_influences,
    "copa": copa.read,
    "storycloze": storycloze.read,
    "wiqa": wiqa.read,
}


def read_items(task: str, path: Path, split: str) -> Sequence[Any]:
    """`split` is "train", "dev" or "test". Only test items may lack labels, and then all of them."""
    if task == "matres" and split == "dev" and path.is_dir():
        raise InputError("MATRES has no dev file: leave --dev out, or name one annotation file")
    items: Sequence[Any] = matres.read(path, split) if task == "matres" else READERS[task](path)
    if task in CLASSES:
        missing = [number for number, item in enumerate(items, 1) if item.label is None]
        if missing and (split != "test" or len(missing) < len(items)):
            raise InputError(f"{path}, item {missing[0]}: the label is missing")
        if len({item.augmented for item in items}) > 1:
            raise InputError(f"{path}: only some items have retrieved events or generated influences")
    return items
