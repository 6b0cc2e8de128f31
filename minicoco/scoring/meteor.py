"""METEOR 1.5 from the official Java scorer, as the optional package `pycocoevalcap` ships it."""

import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from minicoco.scoring.metrics import words
from minicoco.support.messages import InputError

COUNTS = 23  # the scorer's statistics: both lengths first; chunks and both sides' matched words last


class Meteor:
    """The scorer gives each pair's counts, and the score of any sum of them."""

    def __init__(self) -> None:
        package = find_spec("pycocoevalcap")
        if not (package and package.submodule_search_locations):
            raise InputError('METEOR needs the package pycocoevalcap: pip install ".[meteor]"')
        if not shutil.which("java"):
            raise InputError("METEOR needs Java, and there is no `java` on the PATH")
        folder = Path(package.submodule_search_locations[0], "meteor")
        command = "java -Xmx2G -Dfile.encoding=UTF-8 -jar meteor-1.5.jar - - -stdio -l en -norm"
        self.java = subprocess.Popen(
            command.split(), cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def _ask(self, *fields: str, lines: int = 1) -> list[float]:
        assert self.java.stdin and self.java.stdout
        self.java.stdin.write(" ||| ".join(fields).encode() + b"\n")
        self.java.stdin.flush()
        answer = [self.java.stdout.readline() for _ in range(lines)][-1]
        if not answer:
            raise InputError("the METEOR scorer stopped; see Java's message above")
        return [float(number) for number in answer.split()]

    def counts(self, *, prediction: str, reference: str) -> list[float]:
        sides = words(reference), words(prediction, prediction=True)
        row = self._ask("SCORE", *(" ".join(side).replace("|||", "") for side in sides))
        if row[-3:] == [1, *row[:2]]:  # when it sums, the scorer counts no chunk for a perfect match
            row[-3] = 0
        return row

    def scores(self, totals: list[float]) -> dict[str, float]:
        return {"meteor": 100 * self._ask("EVAL", " ".join(map(str, totals)), lines=2)[0]}

    def __enter__(self) -> "Meteor":
        return self

    def __exit__(self, *_: object) -> None:
        self.java.communicate()
