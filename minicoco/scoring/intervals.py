"""95% bootstrap intervals for any score that is a formula on summed counts.

Another test set would have given another score. To see by how much, draw many test sets from the one
that we have, with replacement, score each, and keep the middle 95% of those scores.

Another training seed would have given another score too, and `with_seeds` adds that doubt.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

RESAMPLES = 1000
MAX_UNITS = 1000  # more documents than this are resampled in random bundles, which is as valid and faster

# From summed counts to named scores. To score all resamples at once, each count may also be an array
# with a sum for each resample, and then so is each score.
Formula = Callable[[np.ndarray], dict[str, float]]


@lru_cache(16)  # the parts of a report mostly have the same documents
def _draw(documents: int) -> tuple[np.ndarray, np.ndarray]:
    """The unit that each document belongs to, and how often each resample draws each unit.
    The seed is fixed, so that the same predictions always get the same interval."""
    rng = np.random.default_rng(0)
    units = min(documents, MAX_UNITS)
    unit_of_document = rng.permutation(documents) % units
    draws = rng.integers(units, size=(RESAMPLES, units))
    times_drawn = np.array([np.bincount(draw, minlength=units) for draw in draws], float)
    return unit_of_document, times_drawn


def intervals(rows: np.ndarray, documents: Sequence[str], formula: Formula) -> dict[str, list[float]]:
    """`rows` holds each item's counts. Items of one document are not independent, so whole documents
    are resampled. One document alone gives no interval."""
    numbers = {name: i for i, name in enumerate(dict.fromkeys(documents))}
    if len(numbers) < 2:
        return {}
    unit_of_document, times_drawn = _draw(len(numbers))
    unit_of_item = unit_of_document[[numbers[name] for name in documents]]
    sums = np.array([np.bincount(unit_of_item, weights=column) for column in rows.T])  # (counts, units)
    totals = sums @ times_drawn.T  # (counts, resamples)
    return {name: np.percentile(scores, [2.5, 97.5]).tolist() for name, scores in formula(totals).items()}


@lru_cache
def student_t(degrees: int) -> float:
    """How many standard errors hold 95% of a mean, when the error itself is estimated from only
    `degrees` + 1 values. It is 12.7 for two values and 2.8 for five, and falls towards 1.96."""
    # With t = sqrt(degrees) tan(angle), Student's density is in proportion to cos(angle)^(degrees - 1).
    angles = np.linspace(0, math.pi / 2, 100_000)
    area = np.cumsum(np.cos(angles) ** (degrees - 1))
    angle = np.interp(0.95 * area[-1], area, angles)
    return math.sqrt(degrees) * math.tan(angle)


def seed_margin(scores: Sequence[float]) -> float:
    """Half the width of the 95% t-interval for the mean of some runs. One run shows nothing of its
    seed's luck, so it is taken as it is.

    Resampling the runs would not do: no resample of three runs is better than the best of them."""
    runs = len(scores)
    if runs == 1:
        return 0.0
    return student_t(runs - 1) * float(np.std(scores, ddof=1)) / math.sqrt(runs)


def with_seeds(score: float, over_items: Sequence[float], margins: Sequence[float]) -> list[float]:
    """Widen an interval over the test items by the `seed_margin` of each mean that went into the score.

    Independent errors add as squares. A run's luck on single items shows both in the resamples and
    between the runs, and so counts twice: the interval errs on the wide side."""
    low, high = over_items
    if not any(margins):
        return [low, high]
    return [score - math.hypot(score - low, *margins), score + math.hypot(high - score, *margins)]
