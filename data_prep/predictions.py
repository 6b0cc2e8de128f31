"""The prediction files that generate.py and eval.py write, as answers to score."""

from itertools import count
from pathlib import Path

from data_prep.influences import kind
from data_prep.reading import Row, read_jsonl, text
from minicoco.influences import is_forward
from minicoco.items import Item
from minicoco.scoring.reports import ACCURACY, ACCURACY_AND_F1, TEXT, Answer, Metric
from minicoco.support.messages import InputError


def label_record(task: str, item: Item, prediction: str) -> Row:
    return {
        "task": task,
        "text": item.show(),
        "document": item.document,
        "tags": item.tags,
        "label": item.label,
        "prediction": prediction,
    }


def label_metric(task: str) -> Metric:
    return ACCURACY_AND_F1 if task == "matres" else ACCURACY


def label_answer(row: Row, brief: bool = False) -> Answer:
    if row["label"] is None:
        raise ValueError("the item has no label, so it cannot be scored")
    groups = [] if brief else [f"{key} {value}" for key, value in dict(row.get("tags") or {}).items()]
    question, document, prediction, label = (
        text(row[key], key) for key in ("text", "document", "prediction", "label")
    )
    return Answer(question, document, groups, prediction, label)


def _influence(row: Row, brief: bool, number: int) -> Answer:
    source, groups = text(row.get("source") or "", "source", empty=True), []
    if row.get("relation") is not None:
        relation, hop = kind(row)
        groups = ["forward" if is_forward(relation) else "reverse", relation, f"{relation} {hop}-hop"][
            : 3 if hop else 2
        ]
    question = " ".join([source, *groups[1:][-1:]])
    prediction, target = text(row["prediction"], "prediction", empty=True), text(row["target"], "target")
    return Answer(
        question,
        str(row.get("passage") or number),
        groups[:1] if brief else groups,
        prediction,
        target,
        source,
    )


def read_answers(path: Path, brief: bool = False) -> tuple[list[Answer], Metric]:
    """`brief` leaves out the finer groups."""
    tasks, numbers = set(), count()

    def parse(row: Row) -> Answer:
        generated = "target" in row or "label" not in row
        tasks.add(None if generated else text(row["task"], "task"))
        return _influence(row, brief, next(numbers)) if generated else label_answer(row, brief)

    answers = list(read_jsonl(path, parse))
    if len(tasks) > 1:
        raise InputError(f"{path} mixes predictions for different tasks")
    task = tasks.pop()
    return answers, TEXT if task is None else label_metric(task)
