"""Add to each story the events of a graph that BM25 finds for its sentences (CoCoLM §4.3)."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_prep.datasets import storycloze
from data_prep.datasets.edge_lists import read_graph
from minicoco.support.files import refuse_overwrite
from minicoco.support.messages import InputError

K1 = 1.2  # how soon repeats of a word stop adding to a text's score
B = 0.75  # how much a long text is marked down
# A graph's events seldom hold these, so by rarity alone they would decide every search.
STOP_WORDS = set(
    "a an the and or but to of in on at by for with as is are was were be been had has have do did it "
    "this that he she they we his her their him them not s t".split()
)


def retrieve(graphs: Sequence[Path], stories: Path, out: Path) -> None:
    refuse_overwrite(out, stories, *graphs)
    events = read_graph(graphs).events
    if not events:
        raise InputError("the graph has no events to retrieve")
    storycloze.add_retrieved(stories, out, BM25(list(events)).top)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.lower()) if word not in STOP_WORDS]


class BM25:
    """A text scores, for each word of the query, idf · f (k₁ + 1) / (f + k₁ (1 − b + b · length / mean))."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        postings = defaultdict(list)  # word -> each text that has it, and f, how often
        lengths = np.zeros(len(texts))
        for i, text in enumerate(texts):
            counts = Counter(_words(text))
            lengths[i] = counts.total()
            for word, f in counts.items():
                postings[word].append((i, f))

        # No term of the sum depends on the query, so each is computed once.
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
        best_first = found[np.argsort(-scores[found], kind="stable")]
        return [self.texts[i] for i in best_first[:count]]
