"""The keys and values of the tokens so far, so that generating a token need not compute them again."""

from collections import defaultdict

import torch
from torch import Tensor

from minicoco.packing import Grid


class Growing:
    """A tensor that grows along its third dimension."""

    def __init__(self) -> None:
        self.store = torch.empty(0)
        self.length = 0

    def extend(self, new: Tensor) -> Tensor:
        """Append `new` and return everything so far."""
        old = self.length
        self.length += new.size(2)
        if not old or self.length > self.store.size(2):
            shape = list(new.shape)
            shape[2] = 3 * self.length // 2  # room to grow, so that copies are rare
            larger = new.new_empty(shape)
            if old:
                larger[:, :, :old] = self.store[:, :, :old]
            self.store = larger
        self.store[:, :, old : self.length] = new
        return self.store[:, :, : self.length]


class Cache:
    """One layer's keys and values, each (rows, heads, tokens so far, size of a head)."""

    def __init__(self) -> None:
        self.keys = Growing()
        self.values = Growing()

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.keys.extend(keys), self.values.extend(values)


class Caches(defaultdict[int, Cache]):
    """A cache for each layer, and the grid that says which example each of their tokens belongs to."""

    def __init__(self) -> None:
        super().__init__(Cache)
        self.grid = Growing()


def grid_so_far(grid: Grid, caches: Caches | None) -> Grid:
    """A batch's grid, after those of the batches that it continues."""
    return grid if caches is None else Grid(caches.grid.extend(grid.fields))
