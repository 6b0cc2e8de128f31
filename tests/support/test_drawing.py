from itertools import combinations
from random import Random

from matplotlib.patches import FancyBboxPatch

from minicoco.growing import Link, grow_graph
from minicoco.support import drawing
from minicoco.support.drawing import plot_graph
from tests.builders import WORDS


def test_long_texts_stay_whole_inside_boxes_that_do_not_overlap(monkeypatch):
    rng, figures = Random(0), []
    edges = grow_graph(
        "p",
        "e",
        3,
        lambda asked: [" ".join(rng.choices(WORDS, k=rng.randint(1, 30))) for _ in asked],
        lambda x: [0.9] * len(x),
    )
    monkeypatch.setattr(drawing, "save", lambda figure, _: figures.append(figure))
    plot_graph("e", edges, None)
    [axes] = figures[0].axes
    texts = [text for text in axes.texts if text.get_text() != "90%"]
    boxes = [patch.get_window_extent() for patch in axes.patches if isinstance(patch, FancyBboxPatch)]
    assert {" ".join(text.get_text().split()) for text in texts} == {"e", *(x.target for x in edges)}
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    for box, text in zip(boxes, texts, strict=True):
        assert all(box.contains(*corner) for corner in text.get_window_extent().corners())
        assert all(figures[0].bbox.contains(*corner) for corner in box.corners())


def test_dollars_in_a_plot_are_text(tmp_path):
    plot_graph(r"$\oops$", [Link(r"$\oops$", "hurt-by", "$5 or $6", 1)], tmp_path / "graph.svg")
    assert "$5 or $6" in (tmp_path / "graph.svg").read_text()
