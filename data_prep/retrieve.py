"""BM25 over the events of a graph (CoCoLM §4.3)."""

import math
import re
from collections import Counter, defaultdict

import numpy as np

K1, B = 1.2, 0.75
# A graph's events seldom hold these, so by rarity alone they would decide every search.
STOP_WORDS = set(
    "a an the and or but to of in on at by for with as is are was were be been had has have do did it "
    "this that he she they we his her their him them not s t".split()
)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.lower()) if word not in STOP_WORDS]


class BM25:
    """A text scores, for each word of the query, idf · f (k₁ + 1) / (f + k₁ (1 − b + b · length / mean))."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        postings, lengths = defaultdict(list), np.zeros(len(texts))
        for i, text in enumerate(texts):
            counts = Counter(_words(text))
            lengths[i] = counts.total()
            for word, f in counts.items():
                postings[word].append((i, f))
        damping = K1 * (1 - B + B * lengths / max(lengths.mean(), 1e-9))
        self.index = {}  # word -> the texts that have it, and what it adds to the score of each
        for word, entries in postings.items():
            where, frequency = np.array(entries).T
            idf = math.log(1 + (len(texts) - len(where) + 0.5) / (len(where) + 0.5))
            self.index[word] = where, idf * frequency * (K1 + 1) / (frequency + damping[where])

    def top(self, query: str, count: int = 5) -> list[str]:
        """The best texts that share a word with the query. The earlier text wins a tie."""
        scores = np.zeros(len(self.texts))
        for word in _words(query):
            if word in self.index:
                where, gain = self.index[word]
                scores[where] += gain
        found = np.flatnonzero(scores)
        return [self.texts[i] for i in found[np.argsort(-scores[found], kind="stable")[:count]]]
