"""The keys and values of the tokens so far, so that generating a token need not compute them again."""

from collections import defaultdict
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor

from minicoco.packing import Grid

TEXTS_PER_ROW = 16  # with more, attention reads more keys in vain; with fewer, more rows copy a passage
COPIES_PER_TEXT = 20  # tokens that a text may add to the cache by such copies


class Growing:
    """A tensor (rows, tokens so far, ...) that grows by more tokens."""

    def __init__(self) -> None:
        self.store = torch.empty(0)  # it has room for more tokens than `length`, so that copies are rare
        self.length = 0

    def extend(self, new: Tensor) -> Tensor:
        """Append `new` and return everything so far."""
        old = self.length
        self.length += new.size(1)
        if not old:
            self.store = new.contiguous()
            return self.store
        if self.length > self.store.size(1):
            larger = new.new_empty(len(new), 3 * self.length // 2, *new.shape[2:])
            larger[:, :old] = self.store[:, :old]
            self.store = larger
        self.store[:, old : self.length] = new
        return self.store[:, : self.length]

    def rearrange(self, rows: Tensor, columns: Tensor) -> None:
        """Keep only the tokens at these places. Both are (new rows, new length)."""
        self.length = rows.size(1)
        places = F.pad(rows * self.store.size(1) + columns, (0, self.length // 2))  # with room to grow
        self.store = self.store.flatten(0, 1).index_select(0, places.flatten()).unflatten(0, places.shape)


class Cache:
    """One layer's keys and values."""

    def __init__(self) -> None:
        self.keys = Growing()
        self.values = Growing()

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each is (rows, heads, tokens, size of a head), and comes back with the earlier tokens first."""
        keys = self.keys.extend(keys.transpose(1, 2))
        values = self.values.extend(values.transpose(1, 2))
        return keys.transpose(1, 2), values.transpose(1, 2)


class Caches(defaultdict[int, Cache]):
    """A cache for each layer, and the slots that say which example each of their tokens belongs to."""

    def __init__(self) -> None:
        super().__init__(Cache)
        self.slots = Growing()  # (rows, tokens so far, the fields of a slot)

    def regroup(self, examples: list[int]) -> tuple[int, int]:
        """Forget all but these sorted examples, and deal them out to new rows, as many to each.

        A pass costs as much for an empty place as for a token. `pack` balances the rows by their tokens,
        but from then on a row gets one token for each of its unfinished examples.

        It returns the shape (rows, width) of the batches to come, in which examples[i] has place i."""
        length = self.slots.length
        slots = Grid(self.slots.store[:, :length].flatten(0, 1).T)  # each field is (rows * length,)
        places = _one_copy_of_each(slots)

        # A token belongs to examples[first:end], and is no longer needed if that is empty.
        numbers = places.new_tensor(examples)
        first = torch.searchsorted(numbers, slots.start[places])
        end = torch.searchsorted(numbers, slots.end[places])
        is_needed = first < end
        width, in_row = _deal(len(examples), first[is_needed], end[is_needed])

        # A row takes its own tokens first. Those of other rows fill it up, and the mask hides them.
        longest = int(in_row.sum(1).max())
        own_first = in_row.argsort(dim=1, descending=True, stable=True)[:, :longest]
        places = places[is_needed][own_first]  # (new rows, longest)
        rows, columns = places // length, places % length
        self.slots.rearrange(rows, columns)
        for cache in self.values():
            cache.keys.rearrange(rows, columns)
            cache.values.rearrange(rows, columns)
        return len(places), width


def _one_copy_of_each(slots: Grid) -> Tensor:
    """A place for each distinct token. Several rows may hold a token, and attention must meet it once."""
    names = slots.start * (slots.position.max() + 1) + slots.position  # an example has one at a position
    distinct, which = names.unique(return_inverse=True)
    return torch.empty_like(distinct).scatter_(0, which, torch.arange(len(names), device=names.device))


def _deal(count: int, first: Tensor, end: Tensor) -> tuple[int, Tensor]:
    """How many of `count` examples go to a row, and whether each row needs each token, as (rows, tokens)."""
    rows = ceil(count / TEXTS_PER_ROW)
    while True:
        width = ceil(count / rows)
        first_of_row = torch.arange(0, count, width, device=first.device)[:, None]
        in_row = (first < first_of_row + width) & (first_of_row < end)
        # Every row is as long as the longest. If a long prompt makes that wasteful, take fewer rows.
        if len(in_row) * in_row.sum(1).max() <= 2 * len(first) + COPIES_PER_TEXT * count:
            return width, in_row
        rows //= 2


def grid_so_far(grid: Grid, caches: Caches | None) -> Grid:
    """A batch's grid, after those of the batches that it continues."""
    if caches is None:
        return grid
    return Grid(caches.slots.extend(grid.fields.movedim(0, 2)).movedim(2, 0))
