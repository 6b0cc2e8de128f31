"""The prediction files that generate.py and eval.py write, and the answers to score in them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.influences import kind
from data_prep.reading import Row, read_jsonl, text
from data_prep.tasks import DOWNSTREAM
from minicoco.graph import CONNECTIVES
from minicoco.influences import RELATIONS, Influence, agreement, is_forward, sign_of
from minicoco.items import Item
from minicoco.scoring import ranking
from minicoco.scoring.answers import TEXT, Answer, Metric, label_metric, pooled
from minicoco.scoring.comparison import Run
from minicoco.support.files import write_jsonl
from minicoco.support.messages import InputError

if TYPE_CHECKING:  # links.py imports torch
    from minicoco.links import ScoredLink

PROBE = "probe"  # the task of what `eval.py probe --data` saves
SIGNS = "signs"  # and of what `eval.py signs` saves
LINKS = "links"  # and `eval.py links`
GENERATED = "generated text"  # stands in for the task of what generate.py saves
KINDS_OF_SIGN = {1: "spelt out", -1: "against the words", 0: "implied"}


def label_records(task: str, items: Sequence[Item], predictions: Sequence[str]) -> list[Row]:
    return [
        {
            "task": task,
            "text": item.show(),
            "document": item.document,
            "tags": item.tags,
            "label": item.label,
            "prediction": prediction,
        }
        for item, prediction in zip(items, predictions, strict=True)
    ]


def sign_record(sample: Influence, log_probability: float, opposite_log_probability: float) -> Row:
    """The sample, both log-probabilities, and the fields by which any label is scored and compared."""
    sign, other = ("helps", "hurts") if sign_of(sample.relation) > 0 else ("hurts", "helps")
    question = f"{sample.source} {RELATIONS[sample.relation]} {sample.target}"
    return asdict(sample) | {
        "log_probability": log_probability,
        "opposite_log_probability": opposite_log_probability,
        "task": SIGNS,
        "text": question,
        "document": sample.passage or question,
        "tags": {"sign": KINDS_OF_SIGN[agreement(sample)]},
        "label": sign,
        "prediction": sign if log_probability > opposite_log_probability else other,
    }


def link_record(link: "ScoredLink") -> Row:
    """The link, its probability and those of its rivals, and the fields by which any label is compared."""
    candidates = [*link.rivals, link.true]  # `max` takes the first of a tie, which counts against the link
    connective = CONNECTIVES[link.relation]
    # The text names the rivals, so that `compare` refuses two files that drew different ones.
    choices = sorted(candidate.tail for candidate in candidates)
    return ranking.fields(link) | {
        "rivals": [{"tail": rival.tail, "probability": rival.probability} for rival in link.rivals],
        "scorer": link.scorer,
        "task": LINKS,
        "text": " | ".join([f"{link.head} {connective}", *choices]),
        "document": link.head,
        "tags": {"connective": connective},
        "label": link.true.tail,
        "prediction": max(candidates, key=lambda candidate: candidate.probability).tail,
    }


def save_by_default(
    records: list[Row], model: str, data: Path, zero_shot: bool, scorer: str | None = None
) -> Path:
    """Save as predictions-DATA.jsonl in the model's folder, or here for a hub name, and return the path.

    a/test.jsonl and b/test.jsonl both lead to that name. So the lines say where they came from, and
    the file is replaced only from there. Any other origin gets the name with a key of its own.
    """
    name = f"predictions-{data.resolve().stem}"
    if zero_shot:
        name += "-zero-shot"
    if scorer:
        name += f"-{scorer}"
    if Path(model).is_dir():
        folder = Path(model)
        origin = {}
    else:
        folder = Path()
        name += f"-{Path(model).name}"
        origin = {"model": model}
    origin["data"] = os.path.relpath(data.resolve(), folder.resolve())  # so that a project can be moved

    key = hashlib.sha256(ascii(origin).encode()).hexdigest()[:8]
    usual = folder / f"{name}.jsonl"
    own = folder / f"{name}-{key}.jsonl"
    path = own if own.exists() or _holds_others(usual, origin, records) else usual
    write_jsonl(path, (record | origin for record in records))
    return path


def _holds_others(path: Path, origin: dict[str, str], records: list[Row]) -> bool:
    """Whether `path` holds anything but earlier predictions for this data."""
    if not path.exists():
        return False
    try:
        stored = list(read_jsonl(path, dict))
    except InputError:
        return True
    if "data" in stored[0]:
        return any(stored[0].get(field) != value for field, value in origin.items())

    # A file that does not name its origin, such as one that --out put here, is known by its items.
    def items(rows: list[Row]) -> list[tuple[object, object]]:
        return [(row.get("text"), row.get("label")) for row in rows]

    return items(stored) != items(records)


def _label_answer(row: Row, brief: bool = False) -> Answer:
    if row["label"] is None:
        raise ValueError("the item has no label, so it cannot be scored")
    tags = row.get("tags") or {}
    if not isinstance(tags, dict):
        raise ValueError("tags must be a JSON object")
    question = text(row["text"], "text")
    return Answer(
        question=question,
        document=text(row["document"], "document"),
        groups=[] if brief else [f"{key} {value}" for key, value in tags.items()],
        prediction=text(row["prediction"], "prediction"),
        references=(text(row["label"], "label"),),
        query=question,
    )


def _for_task(task: str, answers: list[Answer]) -> tuple[list[Answer], Metric]:
    if task == PROBE and task not in DOWNSTREAM:
        # A graph may join two events by both "so" and "before". Each edge has a line, but the model
        # is asked one question and gives one answer. So the pair counts once, and either is right.
        pairs = {answer.query: answer for answer in pooled(answers)}
        answers = list(pairs.values())
    f1_without = DOWNSTREAM[task].f1_without if task in DOWNSTREAM else None
    return answers, label_metric(f1_without)


def _is_unranked(row: Row) -> bool:
    """A link without a rival has a probability, but cannot be right or wrong."""
    return row.get("task") == LINKS and row.get("rivals") == []


def label_answers(records: list[Row]) -> tuple[list[Answer], Metric]:
    """What `read_answers` would give for a file of these `label_records`."""
    answers = [_label_answer(record) for record in records if not _is_unranked(record)]
    return _for_task(records[0]["task"], answers)


@lru_cache(1024)  # the rows of a passage repeat it
def _single_spaced(passage: str) -> str:
    return " ".join(passage.split())


def _influence_answer(row: Row, brief: bool, number: int) -> Answer:
    passage = _single_spaced(str(row.get("passage") or ""))
    source = text(row.get("source") or "", "source", empty=True)
    if row.get("relation") is None:
        asked = str(row.get("hop"))
        question = source
        groups = []
    else:
        relation, hop = kind(row)
        asked = f"{relation} {hop}-hop" if hop else relation
        question = f"{source} {asked}"
        groups = ["forward" if is_forward(relation) else "reverse"]
        if not brief:
            groups += [relation, asked] if hop else [relation]
    return Answer(
        question=question,
        document=passage or str(number),  # with no passage, each row stands alone
        groups=groups,
        prediction=text(row["prediction"], "prediction", empty=True),
        references=(text(row["target"], "target"),),
        query=(passage, source, asked) if source else None,  # with no source, nothing says what was asked
        source=source,
    )


def read_answers(path: Path, brief: bool = False) -> tuple[list[Answer], Metric]:
    """The answers in a file, and how to score them. `brief` leaves out the finer groups."""
    task = ""  # that of the first line
    numbers = count()

    def parse(row: Row) -> Answer | None:
        nonlocal task
        # generate.py keeps every field of its input, so its lines may have a label of the user's own.
        generated = row.get("task") != SIGNS and ("target" in row or "label" not in row)
        own_task = GENERATED if generated else text(row["task"], "task")
        task = task or own_task
        if own_task != task:
            raise ValueError(f"the file mixes predictions for {task!r} and {own_task!r}")
        if generated:
            return _influence_answer(row, brief, next(numbers))
        return None if _is_unranked(row) else _label_answer(row, brief)

    answers = [answer for answer in read_jsonl(path, parse) if answer is not None]
    if not answers:
        raise InputError(f"no link in {path} has a rival, so there is no accuracy to give")
    if task == GENERATED:
        return answers, TEXT
    return _for_task(task, answers)


def read_runs(paths: Sequence[Path], brief: bool = False) -> tuple[list[Run], Metric]:
    """One side of a comparison, with a file for each training seed."""
    runs = []
    for i, path in enumerate(paths):
        answers, metric = read_answers(path, brief)
        if any(path.samefile(earlier) for earlier in paths[:i]):
            raise InputError(f"{path} is given twice on one side, which would pass for two seeds that agree")
        runs.append(Run(str(path), answers))
    return runs, metric
