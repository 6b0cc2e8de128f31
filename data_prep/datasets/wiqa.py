"""WIQA's influence graphs and questions (Tandon et al. 2019), as EIGEN samples and as items to answer."""

import html
import re
from collections import Counter
from pathlib import Path
from typing import Any

from data_prep.reading import Row, one_of, read_jsonl, text, whole
from minicoco.influences import Influence, from_graph
from minicoco.items import Item, wiqa_item
from minicoco.support.messages import say

# A is the accelerated outcome and D the decelerated one.
NODES = {name: name for name in "VZXUWY"} | {"A": "para_outcome_accelerate", "D": "para_outcome_decelerate"}
EDGES = [("V", "X", -1), ("Z", "X", 1), ("X", "Y", 1), ("X", "W", -1), ("U", "Y", -1)]
OUTCOME_EDGES = [("Y", "A", 1), ("Y", "D", -1), ("W", "A", -1), ("W", "D", 1)]  # if Y brings more
DIRECTIONS = {"more": 1, "a": 1, "true": 1, "less": -1, "d": -1, "false": -1}
NO_DIRECTION = ("", "-", "none")
# A path gives a sample for each pair of texts at its ends, so the samples grow as the square of this.
MAX_TEXTS = 100  # on one node
CLASSES = ["more", "less", "no_effect"]
ANSWERS = {"more": "helps", "less": "hurts"}
STEM = re.compile(r"suppose\b(.*?)\bhappens, how will it affect\b(.*)", re.IGNORECASE)


def _event(value: Any, name: str) -> str:
    """WIQA's texts have HTML escapes, a stop or question mark at the end, and MORE or LESS in capitals."""
    words = html.unescape(text(value, name, empty=True)).rstrip(".? ")
    return re.sub(r"\b(MORE|LESS)\b", lambda match: match[0].lower(), words)


def _texts(value: Any, name: str) -> list[str]:
    """A text or a list of them, without the empty ones."""
    values = value if isinstance(value, list) else [value]
    events = [_event(item, name) for item in values if item is not None]
    return [event for event in events if event]


def _outcome_edges(value: Any) -> list[tuple[str, str, int]]:
    """The edges into A and D. Without a direction there are none, since a guess could flip every sign."""
    direction = str(value).strip().lower()
    if direction in NO_DIRECTION:
        return []
    if direction not in DIRECTIONS:
        raise ValueError(f"Y_affects_outcome must be more or less, not {value!r}")
    return [(first, last, sign * DIRECTIONS[direction]) for first, last, sign in OUTCOME_EDGES]


def _graph(row: Row) -> tuple[list[Influence], list[str]]:
    """The samples that a graph gives, and the fields that it lacks."""
    if not any(field in row for field in NODES.values()):
        raise ValueError(f"expected a graph, with the fields {', '.join(NODES.values())}")
    texts = {node: _texts(row.get(field), field) for node, field in NODES.items()}
    for node, field in NODES.items():
        if len(texts[node]) > MAX_TEXTS:
            raise ValueError(f"{field} has {len(texts[node]):,} texts, and a node may have {MAX_TEXTS}")
    passage = html.unescape(text(row.get("paragraph") or "", "paragraph", empty=True))
    outcome_edges = _outcome_edges(row.get("Y_affects_outcome"))

    gaps = [field for node, field in NODES.items() if not texts[node]]
    if not passage:
        gaps.append("paragraph")
    if not outcome_edges:
        gaps.append("Y_affects_outcome")
    return list(from_graph(passage, texts, EDGES + outcome_edges)), gaps


def _flat(row: Row) -> Row:
    """The official layout of a question nests what Hugging Face's keeps flat."""
    for part in ("question", "metadata"):
        if isinstance(row.get(part), dict):
            row = row | {f"{part}_{key}": value for key, value in row[part].items()}
    return row


def read_graphs(path: Path, split_of: Path | None = None) -> list[Influence]:
    """The forward samples of every graph, or of those whose paragraph a question file asks about."""
    wanted = None
    if split_of:
        wanted = set(read_jsonl(split_of, lambda row: str(_flat(row)["metadata_para_id"])))

    def parse(row: Row) -> tuple[list[Influence], list[str]] | None:
        return _graph(row) if wanted is None or str(row["para_id"]) in wanted else None

    graphs = [graph for graph in read_jsonl(path, parse) if graph is not None]
    samples: list[Influence] = []
    gaps = Counter[str]()
    for influences, lacking in graphs:
        samples += influences
        gaps.update(lacking)
    if gaps:
        counts = ", ".join(f"{n:,} without {field}" for field, n in gaps.most_common())
        say(f"{path}: of {len(graphs):,} graphs, {counts}; each gives the samples that remain")
    return samples


def question(row: Row) -> Item:
    row = _flat(row)
    stem = STEM.fullmatch(text(row["question_stem"], "the stem"))
    if not stem:
        raise ValueError("the stem must read 'suppose CAUSE happens, how will it affect EFFECT.'")
    cause = _event(stem[1], "cause")
    effect = _event(stem[2], "effect")
    steps = _texts(row.get("question_para_steps") or row["question_para_step"], "a step")
    passage = " ".join(step + "." for step in steps)
    influences = _texts(row["influences"], "an influence") if "influences" in row else None
    answer = row.get("question_answer_label") or row.get("answer_label")
    label = one_of(answer, CLASSES, "answer_label") if answer else None

    tags = {}
    nodes = whole(row.get("metadata_path_len") or 0, "path_len")  # a path has one hop fewer than nodes
    if nodes > 1:
        tags["hop"] = str(nodes - 1)
    if row.get("metadata_question_type"):
        tags["type"] = text(row["metadata_question_type"], "question_type").lower()
    return wiqa_item(passage, cause, effect, influences, label, tags)


def read(path: Path) -> list[Item]:
    return list(read_jsonl(path, question))


def read_questions(path: Path) -> list[Influence]:
    """A question answered "more" or "less" says that its cause helps or hurts its effect."""
    items = read(path)
    samples = []
    for item in items:
        passage, cause, effect = item.sequences[0]
        hop = int(item.tags["hop"]) if "hop" in item.tags else None
        if item.label in ANSWERS and cause and effect:
            samples.append(Influence(passage, cause, ANSWERS[item.label], hop, effect))
    skipped = f"{len(items) - len(samples):,} of {len(items):,} questions"
    say(f"{path}: {skipped} have no effect, no label or an empty side, and give no sample")
    return samples
