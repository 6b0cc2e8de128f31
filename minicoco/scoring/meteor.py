"""METEOR 1.5 from the official Java scorer, as the optional package `pycocoevalcap` ships it."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from minicoco.scoring.metrics import words
from minicoco.support.messages import InputError

COMMAND = "java -Xmx2G -Dfile.encoding=UTF-8 -jar meteor-1.5.jar - - -stdio -l en -norm"


class Meteor:
    """The scorer gives each prediction's counts, and the score of any sum of them."""

    def __init__(self) -> None:
        package = find_spec("pycocoevalcap")
        if not (package and package.submodule_search_locations):
            raise InputError('METEOR needs the package pycocoevalcap: pip install ".[meteor]"')
        if not shutil.which("java"):
            raise InputError("METEOR needs Java, and there is no `java` on the PATH")
        folder = Path(package.submodule_search_locations[0], "meteor")
        self.java = subprocess.Popen(
            COMMAND.split(), cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def _send(self, *fields: str) -> None:
        assert self.java.stdin
        # The scorer parts its fields at "|||", so a text may not hold that.
        line = " ||| ".join(field.replace("|||", "") for field in fields)
        self.java.stdin.write(line.encode() + b"\n")
        self.java.stdin.flush()

    def _receive(self) -> list[float]:
        assert self.java.stdout
        line = self.java.stdout.readline()
        if not line:
            raise InputError("the METEOR scorer stopped; see Java's message above")
        return [float(number) for number in line.split()]

    def counts(self, prediction: str, references: Sequence[str]) -> list[float]:
        """Against the reference that suits the prediction best."""
        texts = [" ".join(words(text)) for text in (*references, prediction)]
        self._send("SCORE", *texts)
        our_length, their_length, *others, chunks, ours_matched, theirs_matched = self._receive()
        # METEOR fines a match for each chunk that it falls into. When the scorer does the summing, it
        # lets a perfect match off its one chunk. We sum for it, so we must do that too.
        if chunks == 1 and (ours_matched, theirs_matched) == (our_length, their_length):
            chunks = 0
        return [our_length, their_length, *others, chunks, ours_matched, theirs_matched]

    def _score(self, total: np.ndarray) -> float:
        self._send("EVAL", " ".join(map(str, total.tolist())))
        self._receive()  # the score of each row that it was sent comes before the score of them all
        [score] = self._receive()
        return score

    def scores(self, totals: np.ndarray) -> dict[str, float]:
        score: Any = np.apply_along_axis(self._score, 0, totals)  # one, or one for each bootstrap draw
        return {"meteor": 100 * score}

    def __enter__(self) -> "Meteor":
        return self

    def __exit__(self, *_: object) -> None:
        self.java.communicate()
