"""WIQA's influence graphs and questions (Tandon et al. 2019), as EIGEN samples and as items to answer."""

import html
import re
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
CLASSES = ["more", "less", "no_effect"]
ANSWERS = {"more": "helps", "less": "hurts"}
STEM = re.compile(r"suppose\b(.*?)\bhappens, how will it affect\b(.*)", re.IGNORECASE)


def _event(value: Any, name: str) -> str:
    words = html.unescape(text(value, name, empty=True)).rstrip(".? ")
    return re.sub(r"\b(MORE|LESS)\b", lambda match: match[0].lower(), words)


def _texts(value: Any, name: str) -> list[str]:
    """A text or a list of them, without the empty ones."""
    events = [
        _event(item, name) for item in (value if isinstance(value, list) else [value]) if item is not None
    ]
    return list(filter(None, events))


def _graph(row: Row) -> list[Influence]:
    direction = DIRECTIONS.get(str(row["Y_affects_outcome"]).strip().lower())
    if direction is None:
        raise ValueError(f"Y_affects_outcome must be more or less, not {row['Y_affects_outcome']!r}")
    edges = EDGES + [(first, last, sign * direction) for first, last, sign in OUTCOME_EDGES]
    texts = {node: _texts(row[key], key) for node, key in NODES.items()}
    return list(from_graph(html.unescape(text(row["paragraph"], "paragraph")), texts, edges))


def _flat(row: Row) -> Row:
    """The official layout of a question nests what Hugging Face's keeps flat."""
    for part in ("question", "metadata"):
        if isinstance(row.get(part), dict):
            row = row | {f"{part}_{key}": value for key, value in row[part].items()}
    return row


def read_graphs(path: Path, split_of: Path | None = None) -> list[Influence]:
    """The forward samples of every graph, or of those whose paragraph a question file asks about."""
    wanted = set(read_jsonl(split_of, lambda row: str(_flat(row)["metadata_para_id"]))) if split_of else None
    graphs = read_jsonl(
        path, lambda row: _graph(row) if wanted is None or str(row["para_id"]) in wanted else []
    )
    return [influence for influences in graphs for influence in influences]


def question(row: Row) -> Item:
    row = _flat(row)
    stem = STEM.fullmatch(text(row["question_stem"], "the stem"))
    if not stem:
        raise ValueError("the stem must read 'suppose CAUSE happens, how will it affect EFFECT.'")
    steps = _texts(row.get("question_para_steps") or row["question_para_step"], "a step")
    label = row.get("question_answer_label") or row.get("answer_label")
    label = one_of(label, CLASSES, "answer_label") if label else None

    nodes = whole(row.get("metadata_path_len") or 0, "path_len")
    tags = {"hop": str(nodes - 1)} if nodes > 1 else {}
    if row.get("metadata_question_type"):
        tags["type"] = text(row["metadata_question_type"], "question_type").lower()
    influences = _texts(row["influences"], "an influence") if "influences" in row else None
    passage, cause, effect = (
        " ".join(step + "." for step in steps),
        _event(stem[1], "cause"),
        _event(stem[2], "effect"),
    )
    return wiqa_item(passage, cause, effect, influences, label, tags)


def read(path: Path) -> list[Item]:
    return list(read_jsonl(path, question))


def read_questions(path: Path) -> list[Influence]:
    """A question answered "more" or "less" says that its cause helps or hurts its effect."""
    items, samples = read(path), []
    for item in items:
        (passage, cause, effect), hop = item.sequences[0], item.tags.get("hop")
        if item.label in ANSWERS and cause and effect:
            samples.append(Influence(passage, cause, ANSWERS[item.label], int(hop) if hop else None, effect))
    skipped = f"{len(items) - len(samples):,} of {len(items):,} questions"
    say(f"{path}: {skipped} have no effect, no label or an empty side, and give no sample")
    return samples
