"""An influence graph as a picture: causes left of the event, effects right of it, a column for each hop.

Each side is laid out as a tree, in which a text that recurs gets another box. So no arrow crosses
another, or a box. The axes count in inches.
"""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from minicoco.growing import Branch, Link, as_tree
from minicoco.influences import REVERSE, is_forward
from minicoco.plots import save
from minicoco.support.messages import printable

WIDTH, COLUMN, LINE, GAP = 2.0, 2.9, 0.17, 0.16  # of a box, of a hop, of a line of text, between boxes
LETTERS = 22  # in a line
STYLES: dict[str, dict[str, Any]] = {
    "helps": {"color": "#1a7f37", "linestyle": "-"},
    "hurts": {"color": "#b42318", "linestyle": "--"},
}


def _lines(text: str) -> list[str]:
    text = printable(text, keep="")
    return textwrap.wrap(text, LETTERS if text.upper() != text else LETTERS * 3 // 4)


def _room(text: str, branches: list[Branch]) -> float:
    """The height of a box with its gap, or of all that grows from it."""
    return max(LINE * (len(_lines(text)) + 1) + GAP, _total_room(branches))


def _total_room(branches: list[Branch]) -> float:
    return sum(_room(branch.link.target, branch.further) for branch in branches)


def _depth(branches: list[Branch]) -> int:
    return max((1 + _depth(branch.further) for branch in branches), default=0)


def plot_graph(event: str, links: list[Link], path: Path) -> None:
    tree = as_tree(event, links)
    sides = {side: [b for b in tree if is_forward(b.link.relation) == (side > 0)] for side in (-1, 1)}
    left, right = (side * (COLUMN * _depth(sides[side]) + WIDTH / 2 + GAP) for side in sides)
    half = max(_room(event, branches) for branches in sides.values()) / 2
    figure = Figure(figsize=(right - left, 2 * half + 0.5))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(half + 0.5, -half))
    axes.set_axis_off()
    styles: dict[str, dict[str, Any]] = {}

    def box(text: str, x: float, y: float) -> None:
        height, colour = _room(text, []) - GAP, "#f2f2f2" if x else "#ffe9a8"
        corner = x - WIDTH / 2, y - height / 2
        axes.add_patch(
            FancyBboxPatch(corner, WIDTH, height, "round,pad=0,rounding_size=0.08", fc=colour, ec="#555")
        )
        axes.text(x, y, "\n".join(_lines(text)), ha="center", va="center", size=10, parse_math=False)

    def grow(branches: list[Branch], x: float, y: float, side: int) -> None:
        top = y - _total_room(branches) / 2
        for branch in branches:
            edge, more = branch.link, branch.further
            room, next_x = _room(edge.target, more), x + side * COLUMN
            box(edge.target, next_x, top + room / 2)
            grow(more, next_x, top + room / 2, side)
            relation = printable(edge.relation, keep="") if side > 0 else REVERSE[edge.relation]
            own = {"color": f"C{len(styles)}", "linestyle": (0, (1 + 2 * len(styles), 1, 1, 1))}
            style = styles.setdefault(relation, STYLES.get(relation, own))
            # Arrows leave a box at different heights, so that their heads stay apart.
            near = x + side * WIDTH / 2, y + max(-0.08, min(0.08, top + room / 2 - y))
            ends = [near, (next_x - side * WIDTH / 2, top + room / 2)][::side]
            axes.add_patch(
                FancyArrowPatch(*ends, arrowstyle="-", shrinkA=0, shrinkB=6, linewidth=1.4, **style)
            )
            axes.add_patch(
                FancyArrowPatch(
                    *ends, arrowstyle="-|>", mutation_scale=18, linewidth=0, shrinkB=0, color=style["color"]
                )
            )
            if edge.confidence is not None:
                across, down = np.mean(ends, axis=0)
                label = {"size": 8, "color": style["color"], "bbox": {"fc": "white", "ec": "none", "pad": 1}}
                axes.annotate(f"{edge.confidence:.0%}", (across, down), ha="center", va="center", **label)
            top += room

    box(event, 0, 0)
    for side, branches in sides.items():
        grow(branches, 0, 0, side)
    handles = [Line2D([], [], **style) for style in styles.values()]
    for label in figure.legend(handles, styles, loc="lower center", ncols=5, frameon=False).get_texts():
        label.set_parse_math(False)
    save(figure, path)
