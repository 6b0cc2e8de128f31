"""Scores with intervals for a set of predictions, beside trivial baselines."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minicoco.scoring.answers import Answer, Metric, pooled
from minicoco.scoring.intervals import Formula, intervals
from minicoco.support.messages import printable

CONSTANT = "more"  # the trivial influence, which gets many polarities right
METHOD = "in brackets: 95% bootstrap intervals over passages or documents"
# The headings of the two tables for generated text.
ROW_BY_ROW = "row by row"
POOLED = "pooled targets"
# The ways to ask a model that was not fine-tuned (zero_shot.py), from the best to the worst.
SCORERS = {
    "next": "the head that the objective next trained",
    "next-sentence": "BERT's own head for whether one text follows another, which mostly notices the topic",
    "connective": "how likely the connective is as the word for a [MASK] between the two events",
}

Summary = dict[str, Any]  # n, each score, and their intervals


class Report(NamedTuple):
    result: dict[str, Any]  # for --json
    text: str  # for people


class Counted(NamedTuple):
    answers: list[Answer]
    rows: np.ndarray  # (answers, counts)

    def only(self, indices: list[int]) -> "Counted":
        return Counted([self.answers[i] for i in indices], self.rows[indices])


def count(metric: Metric, answers: list[Answer], predictions: Iterable[str]) -> Counted:
    rows = map(metric.counts, predictions, [answer.references for answer in answers])
    return Counted(answers, np.fromiter(chain.from_iterable(rows), float).reshape(len(answers), -1))


def recount(metric: Metric, counted: Counted, answers: list[Answer], predictions: list[str]) -> Counted:
    """The same predictions against other references. Counting is the slow part of scoring, and pooling
    leaves most rows as they were, so only the others are counted again."""
    rows = counted.rows.copy()
    for i, (old, new) in enumerate(zip(counted.answers, answers, strict=True)):
        if old.references != new.references:
            rows[i] = metric.counts(predictions[i], new.references)
    return Counted(answers, rows)


def summarise(counted: Counted, formula: Formula) -> Summary:
    scores = {name: float(value) for name, value in formula(counted.rows.sum(0)).items()}
    documents = [answer.document for answer in counted.answers]
    return {"n": len(documents), **scores, "intervals": intervals(counted.rows, documents, formula)}


def members_of(answers: list[Answer]) -> dict[str, list[int]]:
    """The answers of each group, in the order of EIGEN's tables: the two directions, then the forward
    relations, then the reverse ones."""
    members = defaultdict(list)
    for i, answer in enumerate(answers):
        for name in answer.groups:
            members[name].append(i)
    order = sorted(members, key=lambda name: (name not in ("forward", "reverse"), "-by" in name, name))
    return {name: members[name] for name in order}


def _by_group(counted: Counted, formula: Formula) -> dict[str, Summary]:
    members = members_of(counted.answers)
    return {name: summarise(counted.only(indices), formula) for name, indices in members.items()}


def _cell(summary: Summary, key: str) -> str:
    if key not in summary["intervals"]:
        return f"{summary[key]:.1f}"
    low, high = summary["intervals"][key]
    return f"{summary[key]:.1f} [{low:.1f}, {high:.1f}]"


def table(heading: str, summaries: dict[str, Summary]) -> str:
    first = next(iter(summaries.values()))
    keys = [key for key in first if key not in ("n", "intervals")]
    rows = [[heading, "n", *keys]]
    for name, summary in summaries.items():
        rows.append([printable(name, keep=""), str(summary["n"]), *(_cell(summary, key) for key in keys)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines)


def with_pooled(row_by_row: Report, against_pool: Report) -> Report:
    """The paper's scores keep the top level, and the pooled ones have the same keys under "pooled"."""
    result = row_by_row.result | {"pooled": against_pool.result}
    return Report(result, f"{row_by_row.text}\n\n{against_pool.text}")


def _baselines(answers: list[Answer], metric: Metric) -> dict[str, list[str]]:
    """Predictions that need no model. A score shows skill only as far as it beats theirs."""
    if metric.generative:
        constant = CONSTANT
    else:
        labels = Counter(chain.from_iterable(answer.references for answer in answers))
        [(constant, _)] = labels.most_common(1)
    baselines = {f'always "{constant}"': [constant] * len(answers)}
    sources = [answer.source for answer in answers]
    if all(sources):
        baselines["copy the source"] = sources
    return baselines


def beside_baselines(heading: str, model: Counted, trivial: dict[str, Counted], formula: Formula) -> Report:
    # EIGEN's Table 2 covers the forward relations only, so the baselines are also given for those.
    forward = [i for i, answer in enumerate(model.answers) if "forward" in answer.groups]
    baselines = {}
    for name, counted in trivial.items():
        baselines[name] = summarise(counted, formula)
        if 0 < len(forward) < len(model.answers):
            baselines[f"{name}, forward"] = summarise(counted.only(forward), formula)
    overall = summarise(model, formula)
    groups = _by_group(model, formula)
    result = overall | {"baselines": baselines, "groups": groups}
    return Report(result, table(heading, {"all": overall} | baselines | groups))


def score(answers: list[Answer], metric: Metric) -> Report:
    predictions = [answer.prediction for answer in answers]
    baselines = _baselines(answers, metric)
    model = count(metric, answers, predictions)
    trivial = {name: count(metric, answers, texts) for name, texts in baselines.items()}
    report = beside_baselines(ROW_BY_ROW if metric.generative else "", model, trivial, metric.formula)
    if metric.generative:
        pool = pooled(answers)
        model = recount(metric, model, pool, predictions)
        trivial = {name: recount(metric, trivial[name], pool, texts) for name, texts in baselines.items()}
        report = with_pooled(report, beside_baselines(POOLED, model, trivial, metric.formula))
    settings = f"{metric.settings}; {METHOD}"
    return Report(report.result | {"settings": settings}, f"{report.text}\n{settings}")


def with_scorer(report: Report, scorer: str) -> Report:
    return Report(report.result | {"scorer": scorer}, f"{report.text}\nscorer: {scorer}, {SCORERS[scorer]}")


def tokens(best: list[tuple[str, float]]) -> Report:
    """The likeliest tokens for a blank."""
    result = [{"token": token, "probability": probability} for token, probability in best]
    lines = [f"{probability:6.1%}  {printable(token, keep='')}" for token, probability in best]
    return Report({"predictions": result}, "\n".join(lines))


def sign(source: str, target: str, helps: float) -> Report:
    """`helps` is the probability that the source helps the target, rather than hurts it."""
    relation, probability = ("helps", helps) if helps >= 0.5 else ("hurts", 1 - helps)
    result = {"relation": relation, "probability": probability, "helps": helps, "hurts": 1 - helps}
    return Report(result, f'"{source}" {relation} "{target}", with a probability of {probability:.1%}')


def unscored(count: int, out: Path) -> Report:
    text = f"the data has no labels; {count} predictions are in {out}"
    return Report({"n": count, "predictions": str(out)}, text)
