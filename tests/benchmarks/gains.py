"""Draw the first table of docs/results.md as docs/gains.png.

python -m tests.benchmarks.gains
"""

import re

from matplotlib.figure import Figure

from minicoco.plots import save
from tests.processes import ROOT

ROW = re.compile(
    r"^\| ([^|]+) \|.* \| \**([+-][\d.]+)\** \[(\S+), (\S+)\] \| ([+-][\d.]+)? ?\|$", re.MULTILINE
)


def main():
    rows = ROW.findall((ROOT / "docs/results.md").read_text().split("\n## ")[1])
    figure = Figure(figsize=(8.5, 1 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="grey", linewidth=0.8)
    for y, (_, gain, low, high, paper) in enumerate(rows):
        axes.plot([float(low), float(high)], [y, y], color="C0")
        [ours] = axes.plot(float(gain), y, "o", color="C0")
        if paper:
            [theirs] = axes.plot(float(paper), y, "x", color="C1", markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [name for name, *_ in rows])
    axes.set(xlabel="gain over the baseline, in points", ylim=(len(rows) - 0.5, -0.5))
    axes.legend([ours, theirs], ["here, with its 95% interval", "the paper"], loc="lower right")
    save(figure, ROOT / "docs/gains.png")


if __name__ == "__main__":
    main()
