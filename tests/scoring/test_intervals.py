import numpy as np
import pytest

from minicoco.scoring.intervals import _draw, intervals


def coin_flips(count):
    return np.array([[1, i % 2] for i in range(count)], float)


def accuracy(totals):
    items, right = totals
    return {"accuracy": 100 * right / items}


@pytest.mark.parametrize("count", [400, 10_000])
def test_the_interval_of_independent_items_is_the_textbook_one(count):
    low, high = intervals(coin_flips(count), list(map(str, range(count))), accuracy)["accuracy"]
    assert (high - low) / 2 == pytest.approx(196 * (0.25 / count) ** 0.5, rel=0.08) and low < 50 < high


def test_items_of_one_document_are_resampled_together():
    rows, documents = np.repeat(coin_flips(100), 16, axis=0), [str(i // 16) for i in range(1600)]
    low, high = intervals(rows, documents, accuracy)["accuracy"]
    assert (high - low) / 2 == pytest.approx(9.8, rel=0.12)  # that of 100 items, not 1,600
    assert intervals(rows, ["one"] * 1600, accuracy) == {}


def test_the_same_items_always_get_the_same_interval():
    rows, documents = np.array([[1, i**0.5] for i in range(99)]), list(map(str, range(99)))
    first = intervals(rows, documents, accuracy)
    _draw.cache_clear()  # as in another process
    assert intervals(rows, documents, accuracy) == first
