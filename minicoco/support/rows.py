"""Fit pieces of uneven length into rows of one width, with little left over."""

from bisect import bisect, insort
from typing import NamedTuple

# A slot pays for the matrix products, and for attention, whose cost grows with the width of its
# row. At about this width the two are equal.
BREAK_EVEN = 1500
# cuDNN's attention works on tiles of this many keys. If a row ends halfway through a tile, the mask
# misses the other half, and gradients can be NaN (pytorch/pytorch#196678). So fixed rows are whole tiles.
TILE = 128


class Layout(NamedTuple):
    rows: int
    width: int
    places: list[int]  # where each piece starts, counting through the rows


def fill_rows(sizes: list[int], fixed: bool) -> Layout:
    """Try a dozen widths, and take the cheapest layout. `fixed` keeps to a few shapes."""
    narrowest = max([*sizes, TILE if fixed else 32])
    widths = {int(narrowest * 1.08**i) for i in range(12)}
    if fixed:
        widths = {round_up(width, bits=3, unit=TILE) for width in widths}
    layouts = [_best_fit(sizes, width, fixed) for width in sorted(widths)]
    return min(layouts, key=lambda layout: layout.rows * layout.width * (BREAK_EVEN + layout.width))


def _best_fit(sizes: list[int], width: int, fixed: bool) -> Layout:
    """From the largest down, each piece goes into the tightest gap that takes it, or opens a new row."""
    gaps: list[tuple[int, int]] = []  # (free slots, row) for every row, sorted
    spots = [(0, 0)] * len(sizes)  # (row, column) for every piece
    for piece in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        tightest = bisect(gaps, (sizes[piece], -1))
        if tightest < len(gaps):
            free, row = gaps.pop(tightest)
        else:
            free, row = width, len(gaps)
        spots[piece] = row, width - free
        insort(gaps, (free - sizes[piece], row))

    if fixed:
        rows = round_up(max(2, len(gaps)), bits=5)  # a single row would be compiled anew
    else:
        rows = max(1, len(gaps))
        if gaps:
            unused_in_every_row, _ = gaps[0]
            width -= unused_in_every_row
    return Layout(rows, width, [row * width + column for row, column in spots])


def round_up(n: int, bits: int, unit: int = 1) -> int:
    """The next multiple of `unit` that has at most `bits` significant bits, and is not 0."""
    step = max(unit, 2 ** max(0, n.bit_length() - bits))
    steps = (n + step - 1) // step
    return max(1, steps) * step
