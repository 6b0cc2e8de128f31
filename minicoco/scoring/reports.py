"""Scores with intervals for a set of predictions, beside trivial baselines, or against another set."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minicoco.scoring import metrics
from minicoco.scoring.intervals import Formula, intervals
from minicoco.scoring.meteor import COUNTS, Meteor
from minicoco.support.messages import InputError

CONSTANT = "more"  # the trivial influence, which gets many polarities right
METHOD = "in brackets: 95% bootstrap intervals over passages or documents"

Report = tuple[dict[str, Any], str]  # for --json, and for people


@dataclass(slots=True)
class Answer:
    question: str  # what identifies the item to a reader
    document: str
    groups: list[str]  # the parts of the report that it also counts in
    prediction: str
    reference: str
    source: str | None = None  # of an influence


@dataclass(frozen=True)
class Metric:
    counts: Callable[..., list[float]]  # of a prediction and a reference
    formula: Formula
    settings: str
    generative: bool = False

    def rows(self, answers: list[Answer], predictions: list[str] | None = None) -> np.ndarray:
        pairs = zip(predictions or [answer.prediction for answer in answers], answers, strict=True)
        return np.array(
            [self.counts(prediction=text, reference=answer.reference) for text, answer in pairs], float
        )

    def with_meteor(self, meteor: Meteor) -> "Metric":
        return replace(
            self,
            counts=lambda **pair: self.counts(**pair) + meteor.counts(**pair),
            formula=lambda totals: self.formula(totals[:-COUNTS]) | meteor.scores(totals[-COUNTS:]),
            settings=f"{self.settings}, METEOR 1.5",
        )


TEXT = Metric(metrics.counts, metrics.scores, metrics.SETTINGS, generative=True)
ACCURACY = Metric(metrics.label_counts, metrics.accuracy, "accuracy over all items")
ACCURACY_AND_F1 = Metric(metrics.label_counts, metrics.accuracy_and_f1, "F1 takes vague as no relation")


def _summary(rows: np.ndarray, answers: list[Answer], formula: Formula) -> dict[str, Any]:
    bounds = intervals(rows, [answer.document for answer in answers], formula)
    return {"n": len(rows), **formula(rows.sum(0).tolist()), "intervals": bounds}


def _by_group(rows: np.ndarray, answers: list[Answer], formula: Formula) -> dict[str, dict[str, Any]]:
    members = defaultdict(list)
    for i, answer in enumerate(answers):
        for name in answer.groups:
            members[name].append(i)
    order = sorted(members, key=lambda name: (name not in ("forward", "reverse"), "-by" in name, name))
    return {
        name: _summary(rows[members[name]], [answers[i] for i in members[name]], formula) for name in order
    }


def _table(summaries: dict[str, dict[str, Any]]) -> list[str]:
    keys = [key for key in next(iter(summaries.values())) if key not in ("n", "intervals")]
    cells = [["", "n", *keys]]
    for name, summary in summaries.items():
        bounds = {key: " [{:.1f}, {:.1f}]".format(*pair) for key, pair in summary["intervals"].items()}
        cells.append([name, str(summary["n"]), *(f"{summary[key]:.1f}{bounds.get(key, '')}" for key in keys)])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def score(answers: list[Answer], metric: Metric) -> Report:
    rows = metric.rows(answers)
    overall, groups = _summary(rows, answers, metric.formula), _by_group(rows, answers, metric.formula)
    constant = CONSTANT if metric.generative else Counter(a.reference for a in answers).most_common(1)[0][0]
    trivial = {f'always "{constant}"': [constant] * len(answers)}
    if all(sources := [answer.source or "" for answer in answers]):
        trivial["copy the source"] = sources
    baselines, forward = {}, [i for i, answer in enumerate(answers) if "forward" in answer.groups]
    for name, texts in trivial.items():
        counts = metric.rows(answers, texts)
        baselines[name] = _summary(counts, answers, metric.formula)
        if 0 < len(forward) < len(answers):  # the rows of EIGEN's Table 2
            baselines[f"{name}, forward"] = _summary(
                counts[forward], [answers[i] for i in forward], metric.formula
            )
    settings = f"{metric.settings}; {METHOD}"
    result = overall | {"baselines": baselines, "groups": groups, "settings": settings}
    return result, "\n".join([*_table({"all": overall} | baselines | groups), settings])


def compare(a: list[Answer], b: list[Answer], metric: Metric, show: int) -> Report:
    """B minus A. Both are resampled together, so what is hard for both does not widen the interval."""
    if len(a) != len(b):
        raise InputError(f"the files hold {len(a)} and {len(b)} items; both must answer the same items")
    for number, (x, y) in enumerate(zip(a, b, strict=True), 1):
        if (x.question, x.document, x.reference) != (y.question, y.document, y.reference):
            raise InputError(
                f"item {number} differs; both files must answer the same items in the same order"
            )
    rows_a, rows_b = metric.rows(a), metric.rows(b)
    both, half = np.hstack([rows_a, rows_b]), rows_a.shape[1]

    def difference(totals: list[float]) -> dict[str, float]:
        first, second = metric.formula(totals[:half]), metric.formula(totals[half:])
        return {key: second[key] - first[key] for key in first}

    sides = {"A": _summary(rows_a, a, metric.formula), "B": _summary(rows_b, b, metric.formula)}
    overall, groups = _summary(both, a, difference), _by_group(both, a, difference)
    differing = [i for i in range(len(a)) if a[i].prediction != b[i].prediction]
    differing.sort(key=lambda i: -abs(rows_b[i, 1] - rows_a[i, 1]))  # column 1 is ROUGE-L, or being right
    examples = [
        {"question": a[i].question, "reference": a[i].reference, "a": a[i].prediction, "b": b[i].prediction}
        for i in differing[:show]
    ]
    lines = _table(sides | {"B − A": overall} | {f"B − A, {name}": group for name, group in groups.items()})
    lines += [METHOD, f"{len(differing)} of {len(a)} predictions differ"]
    lines += ["\n{question}\n  reference: {reference}\n  A: {a}\n  B: {b}".format(**x) for x in examples]
    result = overall | {"a": sides["A"], "b": sides["B"], "groups": groups}
    return result | {"differing": len(differing), "examples": examples}, "\n".join(lines)
