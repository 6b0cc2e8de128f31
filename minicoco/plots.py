"""Pictures: the losses of a run, the shapes of walks, and a generated influence graph."""

import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from minicoco.files import atomic
from minicoco.graph import CONNECTIVES
from minicoco.influences import Influence, is_forward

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


def plot_walks(hops: Counter[int], relations: Counter[str], path: Path) -> None:
    """CoCoLM's Figure 3."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    left.bar(list(hops), list(hops.values()))
    left.set(xlabel="hops", ylabel="walks", xticks=range(1, max(hops) + 1))
    right.barh(
        [f"{name} ({word})" for name, word in CONNECTIVES.items()], [relations[r] for r in CONNECTIVES]
    )
    right.set(xlabel="edges walked")
    right.invert_yaxis()
    for axis in (left.yaxis, right.xaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
        axis.set_major_formatter("{x:,.0f}")
    _save(figure, path)


def plot_graph(event: str, edges: list[Influence], path: Path) -> None:
    """Causes lie left of the event and effects right of it, a column for each hop. A text that
    recurs in another column gets another box, so that arrows only ever join neighbouring columns."""
    columns, arrows = defaultdict(list, {0: [event]}), []
    for edge in edges:
        hop, side = edge.hop or 1, 1 if is_forward(edge.relation) else -1
        if edge.target not in columns[side * hop]:
            columns[side * hop].append(edge.target)
        left, right = sorted([(side * (hop - 1), edge.source), (side * hop, edge.target)])
        arrows.append((left, (edge if side > 0 else edge.reversed()).relation, right))
    labels = {
        text: textwrap.fill(text, 20, max_lines=6, placeholder=" …") for x in columns for text in columns[x]
    }
    row = 0.75 + 0.18 * max(label.count("\n") for label in labels.values())  # inches
    height = max(2, *map(len, columns.values()))
    place = {
        (x, text): (x, height * (1 - (i + 0.5) / len(texts)))
        for x, texts in columns.items()
        for i, text in enumerate(texts)
    }

    figure = Figure(figsize=(2.7 * len(columns), row * height + 0.5))
    axes = figure.add_axes((0, 0.5 / figure.get_figheight(), 1, 1 - 0.5 / figure.get_figheight()))
    axes.set(xlim=(min(columns) - 0.5, max(columns) + 0.5), ylim=(0, height))
    axes.set_axis_off()
    boxes = {}
    for node, (x, y) in place.items():
        box = {"boxstyle": "round,pad=0.5", "facecolor": "#f2f2f2" if x else "#ffe9a8", "edgecolor": "#555"}
        boxes[node] = axes.text(x, y, labels[node[1]], ha="center", va="center", bbox=box, parse_math=False)
    own = sorted({relation for _, relation, _ in arrows} - STYLES.keys())
    styles = STYLES | {r: {"color": f"C{i}", "linestyle": (0, (1 + i, 1, 1, 1))} for i, r in enumerate(own)}
    styles = {name: style for name, style in styles.items() if any(name == arrow[1] for arrow in arrows)}
    for cause, relation, effect in arrows:
        bend = 0.16 * (0.5 - list(styles).index(relation) / max(1, len(styles) - 1))  # parts two arrows
        arrow = FancyArrowPatch(
            place[cause],
            place[effect],
            patchA=boxes[cause].get_bbox_patch(),
            patchB=boxes[effect].get_bbox_patch(),
            arrowstyle="-|>",
            mutation_scale=16,
            zorder=4,  # after the boxes, whose size is known only once they are drawn
            connectionstyle=f"arc3,rad={bend}",
            **styles[relation],
        )
        axes.add_patch(arrow)
    handles = [Line2D([], [], **style) for style in styles.values()]
    for label in figure.legend(handles, styles, loc="lower center", ncols=5, frameon=False).get_texts():
        label.set_parse_math(False)
    _save(figure, path)
