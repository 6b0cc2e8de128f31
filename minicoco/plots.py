"""Pictures: the losses of a run, the shapes of walks, and an attention mask."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from minicoco.graph import CONNECTIVES
from minicoco.support.files import atomic

MAX_PIXELS = 30_000  # along one side of a picture


def save(figure: Figure, path: Path) -> None:
    dpi = min(130, MAX_PIXELS / max(figure.get_size_inches()))
    with atomic(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=dpi)


def plot_losses(log: list[dict[str, float]], objectives: list[str], path: Path) -> None:
    figure = Figure(figsize=(1 + 3.6 * len(objectives), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(objectives), squeeze=False)[0], objectives, strict=True):
        for label, key, style in (("train", f"{name}_loss", ".-"), ("dev", f"dev_{name}_loss", "s--")):
            if lines := [line for line in log if key in line]:
                axes.plot([line["step"] for line in lines], [line[key] for line in lines], style, label=label)
        axes.set(title=name, xlabel="step", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.legend()
    save(figure, path)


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
    save(figure, path)


def plot_mask(visible: np.ndarray, words: list[str], path: Path) -> None:
    """One packed row's attention mask (queries, keys)."""
    figure = Figure(figsize=(1.6 + 0.24 * len(words),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(visible, cmap="Blues", vmax=1.4, edgecolor="#ddd", linewidth=0.5)
    axes.set(aspect=1, xlabel="is seen", ylabel="sees", ylim=(len(words), 0))
    axes.set_xticks(np.arange(len(words)) + 0.5, words, rotation=90, parse_math=False)
    axes.set_yticks(np.arange(len(words)) + 0.5, words, parse_math=False)
    save(figure, path)
