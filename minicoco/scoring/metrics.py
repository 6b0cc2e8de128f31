"""BLEU, ROUGE-L and polarity as EIGEN reports them (§4.2).

BLEU is not a mean over sentences, so scoring takes two steps. `counts` reduces one prediction to a few
numbers, and `scores` is a formula on their sums. The whole file, one relation or a bootstrap resample
is then just another sum of the same counts.
"""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

SETTINGS = "lower case, words without punctuation, corpus BLEU, ROUGE-L with β = 1.2"
BETA = 1.2
ORDERS = (1, 2, 3, 4)  # the lengths of BLEU's n-grams
RECENT = 1024  # the rows of a passage repeat their texts, so this many results are remembered
# Appendix A.1.
INCREASING = set("helps more higher increase increases stronger faster greater longer larger helping".split())
DECREASING = set("hurts less lower decrease decreases weaker slower smaller hurting softer fewer".split())

PUNCTUATION = re.escape(""".,;:!?'"`()[]{}/|*_-‘“”„«»‹›…–—¡¿。，、；：！？""")
LETTERS = rf"[^\s{PUNCTUATION}]+"
# Some punctuation is part of a word: "don't", "well-fed", "3.5".
WORD = re.compile(rf"{LETTERS}(?:(?:['-]|(?<=\d)[.,](?=\d)){LETTERS})*")

Words = tuple[str, ...]


class Counts(NamedTuple):
    """Of one prediction, or summed over many."""

    items: float
    rouge_l: float
    same_polarity: float
    reference_length: float
    # How many n-grams the prediction has, and how many of those a reference has too.
    predicted1: float
    predicted2: float
    predicted3: float
    predicted4: float
    matched1: float
    matched2: float
    matched3: float
    matched4: float


@lru_cache(2**16)  # each target meets the prediction and both baselines
def words(text: str) -> Words:
    """Case and punctuation do not change an event: "Less." says what "less" does. So both go, from
    predictions and references alike. A text that is nothing but punctuation keeps it."""
    text = unicodedata.normalize("NFC", text)  # é can be one character or two
    text = text.lower().replace("’", "'")
    return tuple(WORD.findall(text) or text.split())


def polarity(text: Words) -> int:
    """-1, 0 or 1. A decreasing word wins over an increasing one."""
    if not DECREASING.isdisjoint(text):
        return -1
    if not INCREASING.isdisjoint(text):
        return 1
    return 0


def topic(text: str) -> Words:
    """What an event is about: its words, without those such as "more" and "less"."""
    return tuple(word for word in words(text) if not polarity((word,)))


def common_length(prediction: Words, reference: Words) -> int:
    """The length of the longest subsequence that both have."""
    # lengths[j] is the answer for reference[:j] and the words of the prediction so far.
    lengths = [0] * (len(reference) + 1)
    for word in prediction:
        if word not in reference:
            continue  # it can lengthen nothing
        before = lengths.copy()
        for j, other in enumerate(reference):
            if word == other:
                lengths[j + 1] = before[j] + 1
            elif lengths[j] > lengths[j + 1]:
                lengths[j + 1] = lengths[j]
    return lengths[-1]


def rouge_l(prediction: Words, *references: Words) -> float:
    """F = (1 + β²) P R / (R + β² P). P is the share of the prediction that lies in the longest common
    subsequence, and R that of the reference. As in nlg-eval, each takes its own best reference."""
    precision = 0.0
    recall = 0.0
    vocabulary = set(prediction)
    for reference in references:
        if not vocabulary.isdisjoint(reference):
            common = common_length(prediction, reference)
            precision = max(precision, common / len(prediction))
            recall = max(recall, common / len(reference))
    if not precision:
        return 0.0
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)


@lru_cache(RECENT)
def ngrams(text: Words) -> Counter[Words]:
    """How often the text has each run of one to four words."""
    # Zipped with itself from its second word on, a text gives its pairs of neighbours, and so forth.
    second, third, fourth = text[1:], text[2:], text[3:]
    pairs = zip(text, second, strict=False)
    triples = zip(text, second, third, strict=False)
    quadruples = zip(text, second, third, fourth, strict=False)
    return Counter([*zip(text), *pairs, *triples, *quadruples])


@lru_cache(RECENT)
def most_ngrams(references: tuple[Words, ...]) -> Counter[Words]:
    """The most times that any one of the references has each n-gram."""
    most = Counter[Words]()
    for reference in references:
        for ngram, count in ngrams(reference).items():
            if count > most.get(ngram, 0):
                most[ngram] = count
    return most


def matches(prediction: Words, references: tuple[Words, ...]) -> list[int]:
    """For each n, how many of the prediction's n-grams are right. "rain rain rain" should not be right
    three times, so an n-gram counts at most as often as a reference has it."""
    allowed = most_ngrams(references) if len(references) > 1 else ngrams(references[0])
    matched = [0] * len(ORDERS)
    for ngram, count in ngrams(prediction).items():
        limit = allowed.get(ngram)
        if limit:
            matched[len(ngram) - 1] += count if count < limit else limit
    return matched


@cache
def ngram_totals(length: int) -> tuple[int, ...]:
    """For each n, how many n-grams a text of this length has."""
    return tuple(max(0, length - n + 1) for n in ORDERS)


def nearest_length(prediction: Words, references: tuple[Words, ...]) -> int:
    """BLEU holds a prediction to the reference that is nearest in length, and in a tie to the shorter."""
    if len(references) == 1:
        return len(references[0])
    lengths = sorted(map(len, references))
    return min(lengths, key=lambda length: abs(length - len(prediction)))


@lru_cache(RECENT)
def counts(prediction: str, references: tuple[str, ...]) -> Counts:
    ours = words(prediction)
    theirs = tuple(map(words, references))
    rouge = rouge_l(ours, *theirs)
    same_polarity = polarity(ours) in map(polarity, theirs)
    predicted = ngram_totals(len(ours))
    matched = matches(ours, theirs) if rouge else [0, 0, 0, 0]  # no word in common, so no n-gram
    return Counts(1, rouge, same_polarity, nearest_length(ours, theirs), *predicted, *matched)


def scores(totals: np.ndarray) -> dict[str, float]:
    """From 0 to 100. BLEU-n is the geometric mean of the first n precisions. A few safe words would
    be precise too, so it is multiplied by exp(1 - reference length / predicted length) if that is below 1.
    """
    total = Counts(*totals)

    def ratio(part: float, whole: float) -> float:
        return (part + 1e-15) / (whole + 1e-9)  # as nlg-eval avoids 0 / 0

    p1 = ratio(total.matched1, total.predicted1)
    p2 = ratio(total.matched2, total.predicted2)
    p3 = ratio(total.matched3, total.predicted3)
    p4 = ratio(total.matched4, total.predicted4)
    brevity = np.minimum(1, np.exp(1 - ratio(total.reference_length, total.predicted1)))
    return {
        "bleu1": 100 * brevity * p1,
        "bleu2": 100 * brevity * (p1 * p2) ** (1 / 2),
        "bleu3": 100 * brevity * (p1 * p2 * p3) ** (1 / 3),
        "bleu4": 100 * brevity * (p1 * p2 * p3 * p4) ** (1 / 4),
        "rouge_l": 100 * total.rouge_l / total.items,
        "polarity": 100 * total.same_polarity / total.items,
    }
