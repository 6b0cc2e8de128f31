"""A grown graph for the terminal, as JSON, and as a picture."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from minicoco.growing import Branch, GrownGraph, as_tree
from minicoco.influences import RELATIONS
from minicoco.support.files import write_json
from minicoco.support.messages import printable


def _lines(branches: list[Branch]) -> Iterator[str]:
    for branch in branches:
        link = branch.link
        sure = "" if link.confidence is None else f" ({link.confidence:.0%})"
        yield f"{'  ' * link.hop}{RELATIONS.get(link.relation, link.relation)}: {link.target}{sure}"
        yield from _lines(branch.further)


def show_graph(graph: GrownGraph, out: Path | None, plot: Path | None) -> None:
    for line in (graph.event, *_lines(as_tree(graph.event, graph.links))):
        print(printable(line, keep=""))
    if out:
        nodes = list(dict.fromkeys([graph.event, *(link.target for link in graph.links)]))
        edges = [asdict(link) for link in graph.links]
        write_json(out, {"passage": graph.passage, "event": graph.event, "nodes": nodes, "edges": edges})
    if plot:
        from minicoco.support.drawing import plot_graph  # matplotlib is slow to import

        plot_graph(graph.event, graph.links, plot)
