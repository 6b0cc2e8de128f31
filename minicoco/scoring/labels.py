"""Accuracy and F1 for labels. As in metrics.py, an item gives counts, and a score is a formula on sums."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Counts(NamedTuple):
    """Of one item, or summed over many."""

    items: float
    right: float
    # F1 leaves out the class that stands for "no relation". These count the other classes.
    predicted: float
    expected: float
    found: float  # both predicted and expected


def counts(prediction: str, references: Sequence[str], without: str | None = None) -> Counts:
    """Any of the references is right. `without` is the class that F1 leaves out."""
    right = prediction in references
    predicted = prediction != without
    expected = without not in references
    return Counts(items=1, right=right, predicted=predicted, expected=expected, found=right and predicted)


def accuracy(totals: np.ndarray) -> dict[str, float]:
    total = Counts(*totals)
    return {"accuracy": 100 * total.right / total.items}


def accuracy_and_f1(totals: np.ndarray) -> dict[str, float]:
    """CoCoLM §3.2: P = found / predicted and R = found / expected, so
    F1 = 2 P R / (P + R) = 2 found / (predicted + expected)."""
    total = Counts(*totals)
    f1 = 2 * total.found / np.maximum(1, total.predicted + total.expected)
    return accuracy(totals) | {"f1": 100 * f1}
