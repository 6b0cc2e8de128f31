"""Pack examples into a few full rows, so that little is padding and what they share is computed once.

This file only adds speed: with dropout off, a packed batch gives what each example gives alone.

An encoder's token depends on its whole example, so only identical examples can share tokens. A
decoder's token depends only on what precedes it, so examples that begin alike share that
beginning, and form a *prefix tree*. The examples are sorted and numbered, and each token records
the examples that it belongs to, from `start` up to but not including `end`:

    example 0   rain falls . what helps        token      rain falls . what helps hurts
    example 1   rain falls . what hurts        position   0    1     2 3    4     4
                                               start      0    0     0 0    0     1
                                               end        2    2     2 2    1     2

`model.attention_mask` turns those fields into who may see whom.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from minicoco.support.rows import fill_rows, round_up

MIN_SHARED = 4  # a shorter common prefix is not worth tying two examples to one row
MAX_TREE = 384  # tokens; attention pays for the whole row, so a larger tree is split
MAX_LEAVES = 48  # examples in a tree; each adds its own tokens to the row when generating

Label = int | float | Sequence[float]  # a class or token, a real value, or a probability for each class


@dataclass
class Example:
    """One token sequence, and what is asked of it.

    A *target* is a token whose vector an objective scores, given as (its index, the label)."""

    tokens: list[int]
    targets: dict[str, list[tuple[int, Any]]] = field(default_factory=dict)  # by the objective's name
    text_b: int | None = None  # where a second text starts: BERT's text B, or the answer to a prompt
    cut: bool = False  # whether text was dropped to fit the model's positions
    label: Label = 0  # of the example as a whole, for an objective on sequences
    alone: bool = False  # it shares no token with other examples, and so has dropout of its own


class Slot(NamedTuple):
    """One place in a packed row."""

    token: int
    position: int  # within its example
    segment: int  # 0, or 1 within text B
    start: int
    end: int


PADDING = Slot(token=0, position=0, segment=0, start=-1, end=0)  # it forms example -1, and sees only itself


@dataclass(frozen=True)
class Grid:
    """Rows of slots. The fields lie in one tensor, so that a single copy takes them to a GPU."""

    fields: Tensor  # (5, rows, width), in the order of `Slot`

    @staticmethod
    def of(rows: int, width: int, places: Sequence[int], fields: Sequence[Sequence[int]]) -> "Grid":
        """Padding, except at `places`, which count through the rows. `fields` is (5, len(places))."""
        grid = np.repeat(np.array(PADDING)[:, None], rows * width, axis=1)
        grid[:, places] = fields
        return Grid(torch.from_numpy(grid).view(len(PADDING), rows, width))

    def __getitem__(self, index: Any) -> Tensor:
        return self.fields[index]

    @property
    def token(self) -> Tensor:
        return self[0]

    @property
    def position(self) -> Tensor:
        return self[1]

    @property
    def segment(self) -> Tensor:
        return self[2]

    @property
    def start(self) -> Tensor:
        return self[3]

    @property
    def end(self) -> Tensor:
        return self[4]


@dataclass
class Batch:
    grid: Grid
    where: Tensor  # the place of each target in the grid, objective after objective
    sizes: dict[str, int] = field(default_factory=dict)  # how many of those each objective has

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """With `function` applied to each tensor, as for moving them to a GPU."""
        return Batch(Grid(function(self.grid.fields)), function(self.where), self.sizes)


def pack(examples: list[Example], objectives: Iterable[str], causal: bool, fixed: bool = False) -> Batch:
    """The targets of the named objectives stay in the order of `examples`.

    `fixed` pads every shape up to one of a few sizes, which compiled GPU code needs."""
    # Sorting brings examples that begin alike together, in the depth-first order of their tree.
    order = sorted(range(len(examples)), key=lambda i: (examples[i].alone, examples[i].tokens))
    trees = _grow_trees([examples[i] for i in order], causal)
    rows, width, first_places = fill_rows([len(tree.token) for tree in trees], fixed)

    places: list[int] = []
    fields: list[list[int]] = [[] for _ in Slot._fields]
    paths: list[tuple[int, list[int]]] = []  # for each sorted example: its tree's first place, and its path
    for tree, first in zip(trees, first_places, strict=True):
        places += range(first, first + len(tree.token))
        for column, name in zip(fields, Slot._fields, strict=True):
            column += getattr(tree, name)
        paths += [(first, path) for path in tree.paths]
    path_of = dict(zip(order, paths, strict=True))

    where, sizes = [], {}
    for name in objectives:
        wanted = []
        for i, example in enumerate(examples):
            first, path = path_of[i]
            wanted += [first + path[index] for index, _ in example.targets.get(name, ())]
        sizes[name] = padded_size(len(wanted), fixed)
        where += wanted + [0] * (sizes[name] - len(wanted))
    return Batch(Grid.of(rows, width, places, fields), torch.tensor(where, dtype=torch.long), sizes)


def padded_size(count: int, fixed: bool) -> int:
    return round_up(count, bits=2, unit=64) if fixed else count


class Tree:
    """Examples that share tokens. It has a list for each field of `Slot`."""

    def __init__(self) -> None:
        self.token: list[int] = []
        self.position: list[int] = []
        self.segment: list[int] = []
        self.start: list[int] = []
        self.end: list[int] = []
        self.paths: list[list[int]] = []  # for each example, where its tokens are in those lists

    def has_room(self, new: int, shared: int) -> bool:
        # A tree under a long passage may grow larger, since splitting it repeats the passage.
        return len(self.token) + new <= max(MAX_TREE, 2 * shared) and len(self.paths) < MAX_LEAVES

    def add(self, example: Example, number: int, shared: int) -> None:
        """The first `shared` tokens are those of the example before. The rest are stored anew."""
        common = self.paths[-1][:shared] if shared else []
        for i in common:
            self.end[i] = number + 1  # that token now belongs to this example too
        positions = range(shared, len(example.tokens))
        text_b = len(example.tokens) if example.text_b is None else example.text_b
        self.paths.append([*common, *range(len(self.token), len(self.token) + len(positions))])
        self.token += example.tokens[shared:]
        self.position += positions
        self.segment += [int(position >= text_b) for position in positions]
        self.start += [number] * len(positions)
        self.end += [number + 1] * len(positions)


def _grow_trees(examples: list[Example], causal: bool) -> list[Tree]:
    """Each of the sorted examples joins the tree of the one before it, or starts a new tree."""
    trees: list[Tree] = []
    for number, example in enumerate(examples):
        shared = _shared(examples[number - 1], example, causal) if number else 0
        if shared < MIN_SHARED or not trees[-1].has_room(len(example.tokens) - shared, shared):
            trees.append(Tree())
            shared = 0
        trees[-1].add(example, number, shared)
    return trees


def _shared(before: Example, example: Example, causal: bool) -> int:
    """How many tokens have the same vectors in both."""
    if before.alone or example.alone:
        return 0
    if causal:
        return common_start(before.tokens, example.tokens)
    identical = before.tokens == example.tokens and before.text_b == example.text_b
    return len(example.tokens) if identical else 0


def common_start(a: list[int], b: list[int]) -> int:
    """How many tokens the two begin with alike."""
    for i, (x, y) in enumerate(zip(a, b, strict=False)):
        if x != y:
            return i
    return min(len(a), len(b))
