"""`next`, a fourth objective for CoCoLM. It is not in the paper, and `--without next` leaves it out.

A downstream task such as COPA asks which of two events follows from a text, and reads the answer at
[CLS]. The paper's losses never ask that. Only the co-occurrence loss trains [CLS], and a model can solve
it by noticing that two texts have the same topic. So this objective cuts a walk after a connective, and
has its real next event compete with a *distractor*:

    [CLS] i miss the bus so [SEP] I am late for work. [SEP]      should score higher
    [CLS] i miss the bus so [SEP] I am proud of my son. [SEP]    than this

A random distractor is easy to reject, since the real event repeats words of the text before it, its
*context*. So the distractor is chosen to share about as much with the context as the real event does.

Shapes: N pairs in a batch, D hidden size.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from random import Random

import torch.nn.functional as F
from torch import Tensor

from minicoco.graph import CONNECTIVES
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.task import Objective, Scored, margin_accuracy, next_head
from minicoco.walker import Walk

ANCHOR = 0.25  # the weight of the part of the loss that makes a single score a probability
POOL = 50_000  # walks that supply distractors; a larger file gives an even sample
TRIES = 32  # events that are looked at for each distractor
LENGTH_COST = 0.25  # how much a word's difference in length counts beside the difference in overlap


def context_of(events: Sequence[str], relations: Sequence[str]) -> str:
    """The start of a walk, up to a connective: "a so b because". Each event has one relation after it."""
    steps = zip(events, relations, strict=True)
    return " ".join(f"{event.rstrip('.')} {CONNECTIVES[relation]}" for event, relation in steps)


def as_sentence(event: str) -> str:
    """Every candidate gets a capital and a final mark, so that its form cannot give the answer away."""
    ending = "" if event.endswith((".", "!", "?")) else "."
    return event[:1].upper() + event[1:] + ending


def pair(context: str, candidate: str, tokenizer: Tokenizer, is_real: bool = True) -> Example:
    """The tokens of "[CLS] context [SEP] candidate [SEP]", to be scored at [CLS]."""
    backwards = tokenizer.encode(context)[::-1]  # so that too long a context loses its start, not its end
    candidate_tokens = tokenizer.encode(as_sentence(candidate))
    was_cut = shorten([backwards, candidate_tokens], tokenizer.room(texts=2))
    example = tokenizer.frame(backwards[::-1], candidate_tokens)
    example.cut = was_cut
    example.targets["next"] = [(0, int(is_real))]  # at [CLS]
    return example


def scores(model: Transformer, x: Tensor) -> Tensor:
    """From the vector of [CLS], log(p / (1 - p)) for the probability p that the candidate follows.

    That is called the log-odds, and a sigmoid turns it back into p. (..., D) -> (...)."""
    return model.heads["next"](model.pool(x)).squeeze(-1).float()


def next_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """x is (N, 2, D). The [CLS] with the real event always comes first, so `labels` is not needed."""
    real, distractor = scores(model, x).unbind(-1)  # each (N,)
    margins = real - distractor  # how far the real event is ahead
    ranking = -F.logsigmoid(margins)  # -log (exp(real) / (exp(real) + exp(distractor)))

    # A ranking fixes only the difference of the two scores. For `eval.py links` to read one score as a
    # probability, sigmoid(score) is also drawn to 1 for the real event, and to 0 for the distractor.
    anchoring = -F.logsigmoid(real) - F.logsigmoid(-distractor)
    return ranking + ANCHOR * anchoring, margins


def stems(text: str) -> set[str]:
    """The words of a text, so roughly cut that "bake", "bakes" and "baked" are the same."""
    return set(re.findall(r"\b(\w{2,}?|\w)(?:ing|ed|es|e|s)?\b", text.lower()))


class Distractors:
    """Draws wrong next events from among the real next events of other walks."""

    def __init__(self, walks: Sequence[Walk]) -> None:
        self.events: list[str] = []  # with repeats, so that a common event is also a common distractor
        self.neighbours: dict[str, set[str]] = defaultdict(set)
        for i in range(0, len(walks), 1 + len(walks) // POOL):
            events = walks[i].events
            for head, tail in zip(events, events[1:], strict=False):
                self.events.append(tail)
                self.neighbours[head].add(tail)
                self.neighbours[tail].add(head)

        self.stems = {event: stems(event) for event in self.events}
        self.events_with: dict[str, list[str]] = defaultdict(list)  # by stem
        for event in self.events:
            for stem in self.stems[event]:
                self.events_with[stem].append(event)
        # To share "bus" is a strong hint, and to share "the" is none. So a word weighs log(1 / its share
        # of the events), which search engines call its inverse document frequency.
        total = len(self.events)
        self.rarity = {stem: math.log(total / len(events)) for stem, events in self.events_with.items()}

    def weight(self, shared: set[str]) -> float:
        """How strong a hint it is that two texts share these stems. An unknown one counts as the rarest."""
        return math.fsum(self.rarity.get(stem, math.log(len(self.events))) for stem in shared)

    def draw(self, context: str, real: str, avoid: Collection[str], rng: Random) -> str | None:
        """An event that is like `real` in how much it shares with `context`, and in its length.

        It is None if only the events to `avoid` turn up."""
        context_stems = stems(context)
        shared = context_stems & stems(real)
        real_overlap = self.weight(shared)

        def unlikeness(event: str) -> float:
            overlap = self.weight(context_stems & self.stems[event])
            extra_words = event.count(" ") - real.count(" ")
            return abs(overlap - real_overlap) + LENGTH_COST * abs(extra_words)

        # Each try draws from all events, or from those that have one of the shared words. In case no other
        # event has those, the context's other words are tried too.
        wanted = [*sorted(shared), *sorted(context_stems)] if shared else []
        sources = [self.events] + [self.events_with[stem] for stem in wanted if stem in self.events_with]
        tried = [rng.choice(source) for source in rng.choices(sources, k=TRIES)]
        return min((event for event in tried if event not in avoid), key=unlikeness, default=None)

    def question(self, walk: Walk, rng: Random) -> tuple[str, str, str | None]:
        """The walk, cut after a random connective: (context, real next event, distractor)."""
        cut = rng.randrange(1, len(walk.events))
        context = context_of(walk.events[:cut], walk.relations[:cut])
        real = walk.events[cut]
        # An event of the walk, or one with an edge to the context's last event, may well be right too.
        avoid = {*walk.events, *self.neighbours.get(walk.events[cut - 1], ())}
        return context, real, self.draw(context, real, avoid, rng)

    def examples(self, walk: Walk, rng: Random, tokenizer: Tokenizer) -> list[Example]:
        context, real, distractor = self.question(walk, rng)
        if distractor is None:
            return []
        return [pair(context, real, tokenizer), pair(context, distractor, tokenizer, is_real=False)]


# `cocolm.task` adds its examples, since those need the walks that the distractors come from.
NEXT = Objective(
    "next",
    next_loss,
    heads={"next": next_head},
    classes=["no", "yes"],
    together=2,  # the loss gets the two examples of a walk side by side
    metrics={"accuracy": margin_accuracy},
)
