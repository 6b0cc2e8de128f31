"""Can a rule that knows nothing of events tell a walk's real next event from its distractor?

python -m tests.benchmarks.shortcuts out/walks/train.jsonl
"""

import sys
from collections import Counter
from pathlib import Path
from random import Random
from statistics import mean

from data_prep.walks import read_walks
from minicoco.next_event import Distractors, stems

QUESTIONS = 5000


def shortcut_accuracies(walks):
    """For each rule, how often it prefers the real event to our distractor, and to a random event."""
    distractors = Distractors(walks)
    frequency = Counter(distractors.events)
    rules = {
        "shares more words": lambda context, event: len(stems(context) & stems(event)),
        "shares rarer words": lambda context, event: distractors.weight(stems(context) & stems(event)),
        "is longer": lambda context, event: len(event.split()),
        "is a commoner event": lambda context, event: frequency[event],
    }
    rng = Random(0)
    questions = [distractors.question(rng.choice(walks), rng) for _ in range(QUESTIONS)]
    ours = [question for question in questions if question[2] is not None]
    at_random = [(context, real, rng.choice(distractors.events)) for context, real, _ in ours]

    def accuracy(rule, asked):
        margins = [rule(context, real) - rule(context, other) for context, real, other in asked]
        return 100 * mean(0.5 if margin == 0 else margin > 0 for margin in margins)

    return {name: (accuracy(rule, ours), accuracy(rule, at_random)) for name, rule in rules.items()}


if __name__ == "__main__":
    print(f"{'the event that':24}{'our distractors':>18}{'random ones':>14}")
    for name, (ours, at_random) in shortcut_accuracies(read_walks(Path(sys.argv[1]))).items():
        print(f"{name:24}{ours:18.1f}{at_random:14.1f}")
