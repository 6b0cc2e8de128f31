"""WIQA's influence graphs and questions (Tandon et al. 2019) as EIGEN samples."""

import html
import re
from pathlib import Path
from typing import Any

from data_prep.reading import Row, loose, read_jsonl, text
from minicoco.cli import say
from minicoco.influences import Influence, from_graph

# A is the accelerated outcome and D the decelerated one.
NODES = {name: name for name in "VZXUWY"} | {"A": "para_outcome_accelerate", "D": "para_outcome_decelerate"}
EDGES = [("V", "X", -1), ("Z", "X", 1), ("X", "Y", 1), ("X", "W", -1), ("U", "Y", -1)]
OUTCOME_EDGES = [("Y", "A", 1), ("Y", "D", -1), ("W", "A", -1), ("W", "D", 1)]  # if Y brings more
DIRECTIONS = {"more": 1, "a": 1, "true": 1, "less": -1, "d": -1, "false": -1}
ANSWERS = {"more": "helps", "less": "hurts", "noeffect": None}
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


def read_graphs(path: Path) -> list[Influence]:
    """The forward samples of every graph."""
    return [influence for influences in read_jsonl(path, _graph) for influence in influences]


def _question(row: Row) -> Influence | None:
    for part in ("question", "metadata"):  # the official layout nests what Hugging Face's keeps flat
        if isinstance(row.get(part), dict):
            row = row | {f"{part}_{key}": value for key, value in row[part].items()}
    label = row.get("question_answer_label") or row["answer_label"]
    steps = row.get("question_para_steps") or row["question_para_step"]
    if loose(text(label, "answer_label")) not in ANSWERS:
        raise ValueError(f"answer_label must be more, less or no_effect, not {label!r}")
    stem = STEM.fullmatch(text(row["question_stem"], "the stem"))
    if not stem:
        raise ValueError("the stem must read 'suppose CAUSE happens, how will it affect EFFECT.'")
    cause, effect, relation = (
        _event(stem[1], "the cause"),
        _event(stem[2], "the effect"),
        ANSWERS[loose(label)],
    )
    if not (relation and cause and effect):
        return None
    nodes = row.get("metadata_path_len")
    if nodes is not None and not (str(nodes).isdecimal() and int(nodes) >= 2):
        raise ValueError(f"path_len must be null or a whole number from 2 up, not {nodes!r}")
    passage = " ".join(step + "." for step in _texts(steps, "a step"))
    return Influence(passage, cause, relation, None if nodes is None else int(nodes) - 1, effect)


def read_questions(path: Path) -> list[Influence]:
    """A question answered "more" or "less" says that its cause helps or hurts its effect."""
    samples = list(read_jsonl(path, _question))
    skipped = f"{samples.count(None):,} of {len(samples):,} questions"
    say(f"{path}: {skipped} have no effect or an empty side, and give no sample")
    return [sample for sample in samples if sample]
