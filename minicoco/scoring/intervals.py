"""95% bootstrap intervals for any score that is a formula on summed counts."""

from collections.abc import Callable, Sequence

import numpy as np

RESAMPLES = 1000
MAX_UNITS = 1000  # more documents than this are resampled in random bundles, which is as valid and faster

Formula = Callable[[list[float]], dict[str, float]]


def intervals(rows: np.ndarray, documents: Sequence[str], formula: Formula) -> dict[str, list[float]]:
    """`rows` holds each item's counts. Items of one document are not independent, so whole documents
    are resampled. One document alone gives no interval."""
    rng, numbers = np.random.default_rng(0), {name: i for i, name in enumerate(dict.fromkeys(documents))}
    units = min(len(numbers), MAX_UNITS)
    if units < 2:
        return {}
    unit = (rng.permutation(len(numbers)) % units)[[numbers[name] for name in documents]]
    sums = np.stack([np.bincount(unit, column, units) for column in rows.T], axis=1)  # (units, counts)
    draws = rng.integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
    times = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)  # each unit is drawn
    results = [formula(totals) for totals in (times @ sums).tolist()]
    return {
        key: np.percentile([result[key] for result in results], [2.5, 97.5]).tolist() for key in results[0]
    }
