"""Pictures: the losses of a run, and a generated influence graph."""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from minicoco.files import atomic
from minicoco.influences import REVERSE, Influence

STYLES: dict[str, dict[str, Any]] = {
    "helps": {"color": "#1a7f37", "linestyle": "-"},
    "hurts": {"color": "#b42318", "linestyle": "--"},
}


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=130)


def plot_losses(log: list[dict[str, float]], objectives: list[str], path: Path) -> None:
    figure = Figure(figsize=(1 + 3.6 * len(objectives), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(objectives), squeeze=False)[0], objectives, strict=True):
        for label, key, style in (("train", f"{name}_loss", ".-"), ("dev", f"dev_{name}_loss", "s--")):
            if lines := [line for line in log if key in line]:
                axes.plot([line["step"] for line in lines], [line[key] for line in lines], style, label=label)
        axes.set(title=name, xlabel="step", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend()
    _save(figure, path)


def plot_graph(event: str, edges: list[Influence], path: Path) -> None:
    """Causes lie left of the event and effects right of it. Arrows point from cause to effect."""
    depth = {event: 0}
    for edge in edges:
        depth.setdefault(edge.target, depth[edge.source] + (1 if edge.relation in REVERSE else -1))
    columns = defaultdict(list)
    for node, x in depth.items():
        columns[x].append(node)
    labels = {node: textwrap.fill(node, 20, max_lines=6, placeholder=" …") for node in depth}
    row = 0.75 + 0.18 * max(label.count("\n") for label in labels.values())  # inches
    height = max(2, *map(len, columns.values()))
    place = {
        node: (x, height * (1 - (i + 0.5) / len(nodes)))
        for x, nodes in columns.items()
        for i, node in enumerate(nodes)
    }

    figure = Figure(figsize=(2.7 * len(columns), row * height + 0.5))
    axes = figure.add_axes((0, 0.5 / figure.get_figheight(), 1, 1 - 0.5 / figure.get_figheight()))
    axes.set(xlim=(min(columns) - 0.5, max(columns) + 0.5), ylim=(0, height))
    axes.set_axis_off()
    boxes = {}
    for node, (x, y) in place.items():
        box = {
            "boxstyle": "round,pad=0.5",
            "facecolor": "#ffe9a8" if node == event else "#f2f2f2",
            "edgecolor": "#555",
        }
        boxes[node] = axes.text(
            x, y, labels[node], ha="center", va="center", bbox=box, parse_math=False, zorder=3
        )

    arrows = {
        (e.source, e.relation, e.target)
        for e in (e if e.relation in REVERSE else e.reversed() for e in edges)
    }
    for cause, relation, effect in sorted(arrows):
        # Bent, so that arrows between the same nodes stay apart, and those within a column go round.
        bend = (0.08 if depth[effect] - depth[cause] == 1 else 0.3) * (1 if relation == "helps" else -1)
        arrow = FancyArrowPatch(
            place[cause],
            place[effect],
            patchA=boxes[cause].get_bbox_patch(),
            patchB=boxes[effect].get_bbox_patch(),
            arrowstyle="-|>",
            mutation_scale=16,
            zorder=4,  # after the boxes, whose size is known only once they are drawn
            connectionstyle=f"arc3,rad={bend}",
            **STYLES[relation],
        )
        axes.add_patch(arrow)
    handles = [Line2D([], [], label=name, **style) for name, style in STYLES.items()]
    figure.legend(handles=handles, loc="lower center", ncols=2, frameon=False)
    _save(figure, path)
