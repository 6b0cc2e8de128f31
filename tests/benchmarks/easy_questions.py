"""Write easy questions in WIQA's format, for a small encoder to start on.

python -m tests.benchmarks.easy_questions wiqa/train.jsonl out/sample/train.jsonl out/easy.jsonl

The sign of an answer is a product of other signs, which hardly shows among WIQA's long passages and noisy
labels. So these questions have no passage. They are WIQA's own that have no effect or spell their sign
out, and one for each forward sample of a file of clean influences.
"""

import sys
from pathlib import Path

from data_prep.datasets import wiqa
from data_prep.influences import read_influences
from minicoco.eigen import is_spelt_out
from minicoco.influences import Influence
from tests.builders import write_rows

ANSWER_OF = {relation: answer for answer, relation in wiqa.ANSWERS.items()}


def question(cause, effect, answer):
    stem = f"suppose {cause} happens, how will it affect {effect}."
    return {"question": {"stem": stem, "para_steps": [""], "answer_label": answer}}


def easy_questions(items, samples):
    for item in items:
        _, cause, effect = item.sequences[0]
        relation = wiqa.ANSWERS.get(item.label)
        if item.label == "no_effect" or is_spelt_out(Influence("", cause, relation, None, effect)):
            yield question(cause, effect, item.label)
    for sample in samples:
        if sample.relation in ANSWER_OF:
            yield question(sample.source, sample.target, ANSWER_OF[sample.relation])


if __name__ == "__main__":
    questions, influences, out = map(Path, sys.argv[1:])
    write_rows(out, list(easy_questions(wiqa.read(questions), read_influences(influences))))
