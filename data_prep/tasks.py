"""The downstream tasks, and the items of any task from its files."""

import glob
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from data_prep.datasets import copa, matres, storycloze, wiqa
from data_prep.influences import plain, read_influences
from data_prep.walks import read_walks
from minicoco.influences import Influence, is_forward
from minicoco.items import CHOICES, Item, split
from minicoco.support.messages import InputError, say
from minicoco.walker import Walk


def _every_file(folder: Path) -> list[Path]:
    """The files beneath `folder` that are not hidden. A run that is kept among them is not data."""
    paths = [folder / name for name in glob.glob("**", root_dir=folder, recursive=True)]
    runs = {path.parent for path in paths if path.name == "run.json"} - {folder}
    return sorted(path for path in paths if path.is_file() and path.parent not in runs)


@dataclass(frozen=True)
class Downstream:
    """All that train.py and eval.py need to know of a task."""

    read: Callable[[Path], list[Item]]
    classes: list[str]
    dev_documents: int = -100  # without --dev, the first so many are held out; the last, if negative
    head: str | None = None  # "classify", "choose" or "mark"; None leaves it to the shape of the items
    f1_without: str | None = None  # adds F1 to the scores, with this label as "no relation"

    # For data that is a folder: what `read` gets for "train", "dev" or "test" (by default, the folder),
    # and the files that count as the data.
    split_path: Callable[[Path, str], Path] | None = None
    files: Callable[[Path], list[Path]] = _every_file


DOWNSTREAM = {
    "copa": Downstream(copa.read, CHOICES, head="choose"),
    "storycloze": Downstream(storycloze.read, CHOICES, dev_documents=100, head="choose"),
    "matres": Downstream(
        matres.read,
        matres.CLASSES,
        dev_documents=-21,
        head="mark",
        f1_without="vague",
        split_path=matres.split_path,
        files=matres.files,
    ),
    "wiqa": Downstream(wiqa.read, wiqa.CLASSES, dev_documents=-77, head="classify"),
}


def data_files(task: str, path: Path | None) -> list[Path]:
    """The files behind --train, --dev or --data, to take their checksum or to keep outputs off them."""
    if path is None:
        return []
    if task in DOWNSTREAM and path.is_dir():
        return DOWNSTREAM[task].files(path)
    return [path]


def read_items(task: str, path: Path, split: str) -> Sequence[Any]:
    """`split` is "train", "dev" or "test". Only test items may lack labels, and then all of them."""
    if task not in DOWNSTREAM:
        return read_walks(path) if task == "cocolm" else read_influences(path)

    downstream = DOWNSTREAM[task]
    if downstream.split_path and path.is_dir():
        path = downstream.split_path(path, split)
    items = downstream.read(path)
    if not items:
        raise InputError(f"{path} holds no data")
    unlabelled = [number for number, item in enumerate(items, 1) if item.label is None]
    is_blind_test = split == "test" and len(unlabelled) == len(items)
    if unlabelled and not is_blind_test:
        raise InputError(f"{path}, item {unlabelled[0]}: the label is missing")
    if len({item.augmented for item in items}) > 1:
        raise InputError(f"{path}: only some items have retrieved events or generated influences")
    return items


def read_splits(
    task: str, train: Path, dev: Path | None, *, keep_shared: bool = False
) -> tuple[Sequence[Any], Sequence[Any]]:
    """The training items and the dev items. Without `dev`, a downstream task holds some documents out.

    A dev item that was trained on measures memory, so it is taken out of training unless `keep_shared`."""
    if task == "cocolm":
        return _read_walk_splits(train, dev, keep_shared)

    items = read_items(task, train, "train")
    dev_items = read_items(task, dev, "dev") if dev else []
    if task in DOWNSTREAM:
        if not dev:
            items, dev_items = split(items, DOWNSTREAM[task].dev_documents)
        if items[0].augmented != dev_items[0].augmented:
            raise InputError("only one of --train and --dev has retrieved events or generated influences")
    if keep_shared or not dev_items:
        return items, dev_items

    key: Callable[[Any], Hashable] = _item_key if task in DOWNSTREAM else _influence_key
    dev_keys = {key(item) for item in dev_items}
    kept = [item for item in items if key(item) not in dev_keys]
    _report_shared(train, len(kept), len(items) - len(kept))
    return kept, dev_items


def _read_walk_splits(
    train: Path, dev: Path | None, keep_shared: bool
) -> tuple[Sequence[Walk], Sequence[Walk]]:
    """Training walks stay on disk, so dev comes first and they are sifted as they are checked."""
    dev_walks = read_walks(dev) if dev else []
    if keep_shared or not dev:
        return read_walks(train), dev_walks
    if train.samefile(dev):  # which would otherwise bring millions of walks into memory
        _report_shared(train, kept=0, shared=len(dev_walks))
    dev_keys = {_walk_key(walk) for walk in dev_walks}
    walks = read_walks(train, leave_out=partial(_walk_is_among, dev_keys))
    _report_shared(train, len(walks), walks.left_out)
    return walks, dev_walks


def _report_shared(train: Path, kept: int, shared: int) -> None:
    if not kept:
        raise InputError(
            f"every training item of {train} is also in dev, so none would be left; "
            "give --dev other items, or leave it out"
        )
    if shared:
        say(f"{shared:,} of {kept + shared:,} training items are also in dev, and are taken out of training")


def _walk_key(walk: Walk) -> str:
    """Two walks are the same if their events and relations are, whatever their candidates."""
    return "\n".join(walk.events + walk.relations)


def _walk_is_among(keys: set[str], walk: Walk) -> bool:
    return _walk_key(walk) in keys


def _influence_key(sample: Influence) -> Hashable:
    """An influence says the same as its reverse, whatever the hop."""
    if not is_forward(sample.relation):
        sample = sample.reversed()
    return plain(sample.passage), plain(sample.source), sample.relation, plain(sample.target)


def _item_key(item: Item) -> Hashable:
    """Two items are the same if their own texts are, whatever the order of their choices or marks."""
    sequences = set()
    for sequence in item.sequences:
        sequences.add(tuple(plain(text) for text in sequence if text != item.added))
    return frozenset(sequences), frozenset(item.marks)
