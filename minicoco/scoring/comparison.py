"""Is B better than A? Each side is one run, or several that differ only in their training seed.

A side's score is the mean of its runs. It could be luck in two ways, and the intervals cover both:
the test set might have had other items, and the runs might have had other seeds.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minicoco.scoring import reports
from minicoco.scoring.answers import Answer, Metric, pooled
from minicoco.scoring.intervals import Formula, seed_margin, with_seeds
from minicoco.scoring.reports import Counted, Report, Summary
from minicoco.support.messages import InputError


class Run(NamedTuple):
    name: str  # of its file
    answers: list[Answer]

    @property
    def predictions(self) -> list[str]:
        return [answer.prediction for answer in self.answers]


class Side(NamedTuple):
    names: list[str]
    runs: list[Counted]

    def only(self, indices: list[int]) -> "Side":
        return Side(self.names, [run.only(indices) for run in self.runs])


def compare(a: Sequence[Run], b: Sequence[Run], metric: Metric, show: int) -> Report:
    """B minus A, with `show` examples on which they differ."""
    first, *others = *a, *b
    for other in others:
        _check_same_items(first, other)

    def counted(runs: Sequence[Run]) -> Side:
        counts = [reports.count(metric, first.answers, run.predictions) for run in runs]
        return Side([run.name for run in runs], counts)

    side_a, side_b = counted(a), counted(b)
    report = _differences(reports.ROW_BY_ROW if metric.generative else "", side_a, side_b, metric.formula)
    if metric.generative:
        pool = pooled(first.answers)

        def recounted(side: Side, runs: Sequence[Run]) -> Side:
            pairs = zip(side.runs, runs, strict=True)
            return Side(side.names, [reports.recount(metric, x, pool, run.predictions) for x, run in pairs])

        against_pool = _differences(
            reports.POOLED, recounted(side_a, a), recounted(side_b, b), metric.formula
        )
        report = reports.with_pooled(report, against_pool)

    def merit(side: Side) -> np.ndarray:
        return np.mean([run.rows[:, metric.merit] for run in side.runs], axis=0)  # (items,)

    examples = _examples(a, b, abs(merit(side_b) - merit(side_a)), show)
    return Report(report.result | examples.result, f"{report.text}\n{_method(a, b)}\n{examples.text}")


def _check_same_items(a: Run, b: Run) -> None:
    rule = "all files must answer the same items in the same order"
    if len(a.answers) != len(b.answers):
        raise InputError(f"{a.name} and {b.name} hold {len(a.answers)} and {len(b.answers)} items; {rule}")
    for number, (x, y) in enumerate(zip(a.answers, b.answers, strict=True), 1):
        if (x.question, x.document, x.references) != (y.question, y.document, y.references):
            raise InputError(f"item {number} differs between {a.name} and {b.name}; {rule}")


def _estimate(a: list[Counted], b: list[Counted], formula: Formula) -> Summary:
    """The mean score of the runs `b`, minus that of the runs `a` if there are any."""
    runs = a + b
    weights = [-1 / len(a) for _ in a] + [1 / len(b) for _ in b]

    def of_all_runs(totals: np.ndarray) -> dict[str, float]:
        scores = [formula(part) for part in np.split(totals, len(runs))]
        return {key: sum(w * run[key] for w, run in zip(weights, scores, strict=True)) for key in scores[0]}

    # The items. What is hard for both sides should not widen the interval of their difference. So an
    # item's counts from every run go in one row, and are resampled together.
    together = Counted(runs[0].answers, np.hstack([run.rows for run in runs]))
    summary = reports.summarise(together, of_all_runs)

    # The seeds. Each side has its own luck, so the order and the number of its runs are free.
    own_scores = [[formula(run.rows.sum(0)) for run in side] for side in (a, b) if side]
    for key, over_items in summary["intervals"].items():
        margins = [seed_margin([run[key] for run in side]) for side in own_scores]
        widened = with_seeds(summary[key], over_items, margins)
        summary["intervals"][key] = np.clip(widened, -100 if a else 0, 100).tolist()  # all that can be
    return summary


def _differences(heading: str, a: Side, b: Side, formula: Formula) -> Report:
    overall = _estimate(a.runs, b.runs, formula)
    result = dict(overall)
    rows: dict[str, Summary] = {}
    for letter, side in (("A", a), ("B", b)):
        mean = _estimate([], side.runs, formula)
        result[letter.lower()] = mean
        if len(a.runs) == len(b.runs) == 1:
            rows[letter] = mean
            continue
        own = {name: reports.summarise(run, formula) for name, run in zip(side.names, side.runs, strict=True)}
        result[letter.lower()] = mean | {"runs": [{"file": name} | own[name] for name in own]}
        rows[f"{letter}, mean of {len(own)}"] = mean
        rows |= {f"  {letter}{i}: {name}": own[name] for i, name in enumerate(own, 1)}

    rows["B − A"] = overall
    result["groups"] = {}
    for name, indices in reports.members_of(a.runs[0].answers).items():
        group = _estimate(a.only(indices).runs, b.only(indices).runs, formula)
        result["groups"][name] = rows[f"B − A, {name}"] = group
    return Report(result, reports.table(heading, rows))


def _method(a: Sequence[Run], b: Sequence[Run]) -> str:
    if len(a) == len(b) == 1:
        return reports.METHOD
    lines = [reports.METHOD, "those of a mean and of B − A also cover the seed, by Student's t over the runs"]
    for letter, runs in (("A", a), ("B", b)):
        if len(runs) == 1:
            lines.append(f"{letter} has one run, so the luck of its seed is not covered")
        elif len(runs) == 2:
            lines.append(f"two runs say little of {letter}'s seeds; a third would narrow the intervals a lot")
    return "\n".join(lines)


def _commonest(runs: Sequence[Run]) -> list[str]:
    """For each item, what most of the runs predict."""
    by_item = zip(*(run.predictions for run in runs), strict=True)
    return [Counter(predictions).most_common(1)[0][0] for predictions in by_item]


def _examples(a: Sequence[Run], b: Sequence[Run], gaps: np.ndarray, show: int) -> Report:
    """The items on which the two sides differ, the widest gap first."""
    answers = a[0].answers
    first, second = _commonest(a), _commonest(b)
    differing = [i for i in range(len(answers)) if first[i] != second[i]]
    differing.sort(key=lambda i: -gaps[i])
    examples = []
    lines = [f"{len(differing)} of {len(answers)} predictions differ"]
    if len(a) > 1 or len(b) > 1:
        lines[0] += ", taking each side's commonest"
    for i in differing[:show]:
        question = answers[i].question
        reference = " | ".join(answers[i].references)
        examples.append({"question": question, "reference": reference, "a": first[i], "b": second[i]})
        lines.append(f"\n{question}\n  reference: {reference}\n  A: {first[i]}\n  B: {second[i]}")
    return Report({"differing": len(differing), "examples": examples}, "\n".join(lines))
