"""The keys and values of the tokens so far, which only generation keeps."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from minicoco.packing import PADDING, Batch


class Cache:
    """A tensor (R, heads, K, size) that grows along K while generating."""

    def __init__(self) -> None:
        self.store, self.length = torch.empty(0), 0

    def extend(self, new: Tensor) -> Tensor:
        """Append `new` and return everything so far."""
        rows, heads, count, size = new.shape
        old, self.length = self.length, self.length + count
        if not old or self.length > self.store.size(2):  # leave room, so that copies are rare
            full, self.store = self.store, new.new_empty(rows, heads, 3 * self.length // 2, size)
            if old:
                self.store[:, :, :old] = full[:, :, :old]
        self.store[:, :, old : self.length] = new
        return self.store[:, :, : self.length]


Caches = defaultdict[int | str, Cache]  # one for each layer, and one for the grid


def grid_so_far(batch: Batch, caches: Caches | None) -> Tensor:
    """(5, R, K): the batch's grid, after those of the batches that it continues."""
    if caches is None:
        return batch.grid
    as_keys = batch.grid.transpose(0, 1)[..., None]  # (R, 5, W, 1), a shape that a Cache takes
    return caches["grid"].extend(as_keys)[..., 0].transpose(0, 1)


def next_batch(entries: list[tuple[int, int, int, int, int]], rows: list[int], row_count: int) -> Batch:
    """A batch that continues the cached ones. Each entry of the grid takes the next free place in its row."""
    lengths, columns = [0] * row_count, []
    for row in rows:
        columns.append(lengths[row])
        lengths[row] += 1
    width = max(lengths)
    where = np.array(rows) * width + columns
    grid = np.repeat(PADDING[:, None], row_count * width, axis=1)
    grid[:, where] = np.array(entries).T
    return Batch(torch.from_numpy(grid).view(5, row_count, width), torch.from_numpy(where), {})
