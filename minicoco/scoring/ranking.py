"""The report of `eval.py links`: how often the true tail comes first, beside two shortcuts."""

from collections.abc import Callable
from statistics import mean
from typing import TYPE_CHECKING, Any

import numpy as np

from minicoco.graph import CONNECTIVES
from minicoco.scoring import labels, reports
from minicoco.scoring.answers import Answer
from minicoco.scoring.reports import Counted, Report
from minicoco.support.messages import printable

if TYPE_CHECKING:  # links.py imports torch
    from minicoco.links import ScoredLink

SHOWN = 10  # of more links than this, only the likeliest and the least likely are printed
FEW = 30  # a bootstrap interval from fewer links than this is too narrow


def fields(link: "ScoredLink") -> dict[str, Any]:
    return {
        "head": link.head,
        "relation": link.relation,
        "tail": link.true.tail,
        "probability": link.probability,
        "rank": link.rank,
    }


def one(link: "ScoredLink") -> Report:
    """For a link that was typed in, and so has no rivals."""
    result = fields(link)
    del result["rank"]
    return Report(result, _line(link))


def report(links: list["ScoredLink"], answers: list[Answer]) -> Report:
    """`answers` has one for each link with a rival."""
    ranked = [link for link in links if link.rivals]
    result: dict[str, Any] = {"n": 0, "accuracy": None, "intervals": {}, "baselines": {}, "groups": {}}
    lines = _listing(links)

    def counted(right: Callable[["ScoredLink"], float]) -> Counted:
        rows = [
            labels.Counts(items=1, right=right(link), predicted=0, expected=0, found=0) for link in ranked
        ]
        return Counted(answers, np.array(rows, float))

    if ranked:
        trivial = {"chance": counted(_by_chance), "word overlap": counted(_by_overlap)}
        scores = reports.beside_baselines("", counted(lambda link: link.rank == 1), trivial, labels.accuracy)
        mean_rank = mean(link.rank for link in ranked if link.rank)
        result = scores.result | {"mean_rank": mean_rank}
        lines += [
            "",
            scores.text,
            f"accuracy: the true tail beats all its rivals from this file; its mean rank is {mean_rank:.2f}",
            "in brackets: 95% bootstrap intervals over heads",
        ]
    if len(ranked) < len(links):
        unranked = f"{len(links) - len(ranked):,} of {len(links):,}"
        lines.append(f"not ranked: {unranked} links, which found no rival that is not joined to their head")
    if 0 < len(ranked) < FEW:
        lines.append("with so few links, the accuracy and its interval say little")
    return Report(result | {"links": [fields(link) for link in links]}, "\n".join(lines))


def _by_chance(link: "ScoredLink") -> float:
    return 1 / (1 + len(link.rivals))


def _by_overlap(link: "ScoredLink") -> float:
    """The chance of being right by taking the tail that shares most with the head, and any in a tie."""
    overlaps = [candidate.overlap for candidate in (link.true, *link.rivals)]
    best = max(overlaps)
    return (link.true.overlap == best) / overlaps.count(best)


def _line(link: "ScoredLink") -> str:
    rank = f"rank {link.rank} of {1 + len(link.rivals)}  " if link.rivals else ""
    text = printable(f"{link.head} [{CONNECTIVES[link.relation]}] {link.true.tail}", keep="")
    return f"{link.probability:6.1%}  {rank}{text}"


def _listing(links: list["ScoredLink"]) -> list[str]:
    if len(links) <= SHOWN:
        return [_line(link) for link in links]
    ordered = sorted(links, key=lambda link: -link.probability)
    gap = f"   ...  {len(links) - SHOWN:,} more, which --out and --json give"
    return [*map(_line, ordered[: SHOWN // 2]), gap, *map(_line, ordered[-SHOWN // 2 :])]
