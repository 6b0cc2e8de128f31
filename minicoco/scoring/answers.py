"""Predictions beside what would have been right, and the ways to score them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from minicoco.scoring import labels, metrics
from minicoco.scoring.intervals import Formula
from minicoco.scoring.meteor import Meteor
from minicoco.support.messages import InputError


@dataclass(slots=True)
class Answer:
    question: str  # what identifies the item to a reader
    document: str  # the items of a document are resampled together
    groups: Sequence[str]  # the parts of the report that it also counts in
    prediction: str
    references: tuple[str, ...]  # any of them is right
    query: Hashable = None  # all that the model was asked, where several rows may have asked it
    source: str = ""  # of an influence


def pooled(answers: list[Answer]) -> list[Answer]:
    """More heat helps several things. The data has a row for each, and a model that names one of them
    is wrong in all the other rows. This gives each row the references of all rows with its query."""
    rows_of = defaultdict(list)
    for row, answer in enumerate(answers):
        if answer.query is not None:
            rows_of[answer.query].append(row)

    result = list(answers)
    for rows in rows_of.values():
        if len(rows) == 1:
            continue
        references = chain.from_iterable(answers[row].references for row in rows)
        distinct = tuple(dict.fromkeys(references))
        document = answers[rows[0]].document  # they are no longer independent, even with no passage
        for row in rows:
            result[row] = replace(answers[row], references=distinct, document=document)
    return result


@dataclass(frozen=True)
class Metric:
    counts: Callable[[str, tuple[str, ...]], Sequence[float]]  # of a prediction and its references
    formula: Formula
    settings: str  # printed with the scores, since a score means little without them
    generative: bool = False

    @property
    def merit(self) -> int:
        """Which of the counts tells how good one prediction is."""
        if self.generative:
            return metrics.Counts._fields.index("rouge_l")
        return labels.Counts._fields.index("right")


TEXT = Metric(metrics.counts, metrics.scores, metrics.SETTINGS, generative=True)


def label_metric(f1_without: str | None = None) -> Metric:
    """Accuracy, and F1 too for a task in which one class stands for no relation."""
    if f1_without is None:
        return Metric(labels.counts, labels.accuracy, "accuracy over all items")
    counts = partial(labels.counts, without=f1_without)
    return Metric(counts, labels.accuracy_and_f1, f"F1 takes {f1_without} as no relation")


@contextmanager
def with_meteor(metric: Metric) -> Iterator[Metric]:
    """The metric with METEOR's counts after its own, for as long as Java runs."""
    if not metric.generative:
        raise InputError("--meteor scores generated text, and these are labels")
    own = len(metrics.Counts._fields)
    with Meteor() as meteor:

        def counts(prediction: str, references: tuple[str, ...]) -> list[float]:
            return [*metric.counts(prediction, references), *meteor.counts(prediction, references)]

        def formula(totals: np.ndarray) -> dict[str, float]:
            return metric.formula(totals[:own]) | meteor.scores(totals[own:])

        yield Metric(counts, formula, f"{metric.settings}, METEOR 1.5", generative=True)
