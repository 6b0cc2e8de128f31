"""Pack examples into a few full rows, so that little is padding and what they share is computed once.

The examples of a batch are numbered, and each token records the span [start, end) of examples
that it belongs to. An encoder's token depends on its whole example, so only identical examples
share tokens. A decoder's token depends only on what precedes it, so examples that begin alike
share those tokens and form a prefix tree:

    example 0   rain falls . what helps        token      rain falls . what helps hurts
    example 1   rain falls . what hurts        position   0    1     2 3    4     4
                                               start      0    0     0 0    0     1
                                               end        2    2     2 2    1     2

`model.attention_mask` turns spans and positions into who may see whom.
"""

from bisect import bisect, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from os.path import commonprefix

import numpy as np
import torch
from torch import Tensor

IGNORE = -100  # the label of a padding target, which cross_entropy skips
PADDING = np.array([0, 0, 0, -1, 0])  # all padding forms example -1, so it sees only itself
MIN_SHARED = 4  # a shorter common prefix is not worth tying two examples to one row
MAX_TREE = 384  # tokens; a dense mask pays for the whole row, so a larger tree is split
MAX_LEAVES = 48  # examples in a tree; each adds its own tokens to the row when generating


@dataclass
class Example:
    """One token sequence, with each objective's targets as (token index, label) pairs."""

    tokens: list[int]
    targets: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    second: int | None = None  # where the second segment starts: BERT's text B, or the LSTM's target
    cut: bool = False  # text was dropped to fit the model's positions


@dataclass
class Batch:
    grid: Tensor  # (5, rows, width): token, position, segment, start, end
    where: Tensor  # (targets,) indices into the flattened rows, objective after objective
    labels: dict[str, Tensor]  # objective -> (its targets,)

    def tensors(self) -> list[Tensor]:
        return [self.grid, self.where, *self.labels.values()]


def pack(examples: list[Example], objectives: Iterable[str], causal: bool, fixed: bool = False) -> Batch:
    """Examples are numbered in sorted order; targets stay in the order given.

    `fixed` rounds every shape up to one of a few sizes, which compiled GPU code needs.
    """
    order = sorted(range(len(examples)), key=lambda i: examples[i].tokens)
    shared, trees = _grow_trees([examples[i] for i in order], causal)
    rows, width, offsets = _fill_rows(list(trees.values()), fixed)
    roots = dict(zip(trees, offsets, strict=True))

    grid = np.repeat(PADDING[:, None], rows * width, axis=1)
    token, position, segment, start, end = grid
    paths: dict[int, list[int]] = {}  # example -> the slot of each of its tokens
    path: list[int] = []
    next_slot = 0
    for number, (i, common) in enumerate(zip(order, shared, strict=True)):
        example = examples[i]
        next_slot = roots.get(number, next_slot)  # a new tree starts at its own place
        new = slice(next_slot, next_slot + len(example.tokens) - common)
        token[new] = example.tokens[common:]
        position[new] = np.arange(common, len(example.tokens))
        if example.second is not None:
            segment[new] = position[new] >= example.second
        start[new], end[new] = number, number + 1
        end[path[:common]] = number + 1  # the shared beginning now belongs to this example too
        paths[i] = path = [*path[:common], *range(new.start, new.stop)]
        next_slot = new.stop

    where, labels = [], {}
    for name in objectives:
        targets = [
            (paths[i][index], label)
            for i, example in enumerate(examples)
            for index, label in example.targets.get(name, ())
        ]
        if fixed:
            targets += [(0, IGNORE)] * (_round_up(len(targets), 2, least=64) - len(targets))
        where += [slot for slot, _ in targets]
        labels[name] = torch.tensor([label for _, label in targets], dtype=torch.long)
    return Batch(torch.from_numpy(grid).view(5, rows, width), torch.tensor(where, dtype=torch.long), labels)


def _grow_trees(examples: list[Example], causal: bool) -> tuple[list[int], dict[int, int]]:
    """For sorted examples: how many tokens each shares with the one before, and the size of each
    tree by the number of its first example. Sorted order is depth-first order."""
    shared, trees, root, previous = [], dict[int, int](), 0, Example([])
    for number, example in enumerate(examples):
        tokens, same = example.tokens, (previous.tokens, previous.second) == (example.tokens, example.second)
        common = len(commonprefix([previous.tokens, tokens])) if causal or same else 0
        previous = example
        size = trees.get(root, 0) + len(tokens) - common
        # A tree under a long passage may grow larger, since splitting it repeats the passage.
        if common < MIN_SHARED or size > max(MAX_TREE, 2 * common) or number - root == MAX_LEAVES:
            root, common, size = number, 0, len(tokens)
        trees[root] = size
        shared.append(common)
    return shared, trees


def _fill_rows(sizes: list[int], fixed: bool) -> tuple[int, int, list[int]]:
    """Choose the cheapest grid for the trees: (rows, width, each tree's first slot)."""
    largest_first = sorted(range(len(sizes)), key=lambda i: -sizes[i])

    def deal(width: int) -> tuple[int, int, list[int]]:
        gaps: list[tuple[int, int]] = []  # (free slots, row), sorted
        places = [(0, 0)] * len(sizes)
        for i in largest_first:  # each tree goes to the tightest gap that takes it, or a new row
            at = bisect(gaps, (sizes[i], -1))
            free, row = gaps.pop(at) if at < len(gaps) else (width, len(gaps))
            places[i] = row, width - free
            insort(gaps, (free - sizes[i], row))
        rows = _round_up(max(2, len(gaps)), 5) if fixed else max(1, len(gaps))  # 1 would compile anew
        width -= gaps[0][0] if gaps and not fixed else 0
        return rows, width, [row * width + column for row, column in places]

    least = max([*sizes, 128 if fixed else 32])
    widths = {int(least * 1.08**stretch) for stretch in range(12)}
    widths = {_round_up(width, 3, least=64) for width in widths} if fixed else widths
    # Each slot pays for the matrix products, and for attention, which equals them at a width of about 1500.
    return min(map(deal, sorted(widths)), key=lambda grid: grid[0] * grid[1] * (1500 + grid[1]))


def _round_up(n: int, bits: int, least: int = 1) -> int:
    """The next multiple of `least` that has at most `bits` significant bits."""
    step = max(least, 1 << max(0, n.bit_length() - bits))
    return max(1, -(-n // step)) * step
