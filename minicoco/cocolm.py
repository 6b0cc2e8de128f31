"""CoCoLM's masking (§2.2) and its three losses (§2.2, §2.3):

    [CLS] i am hungry [MASK] i cook [SEP] i set the table [SEP]
      |                 |                 └ the candidate
      |                 └ mlm: which token? relation: which of ten, if it was a connective?
      └ cooccurrence: does the candidate co-occur with an event of the walk?

The loop adds the three, which is Eq. 5.
"""

from collections.abc import Sequence
from functools import partial
from random import Random

from torch import Tensor, nn

from minicoco.graph import CONNECTIVES, NUMBER
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.support.messages import InputError
from minicoco.task import Heads, Objective, Scored, Task, cross_entropy, token_loss
from minicoco.walker import Walk

BUDGET = 0.25  # of a walk's tokens

# A strategy takes the token indices of each event and each connective. It returns the indices to
# hide outright, and those to treat as BERT treats its random tokens.
Masked = tuple[list[int], list[int]]


def mask_connectives(events: list[range], connectives: list[range], rng: Random) -> Masked:
    return [i for connective in connectives for i in connective], []


def mask_eventuality(events: list[range], connectives: list[range], rng: Random) -> Masked:
    """One whole event, within the budget if any is. Tokens of other events fill what is left."""
    budget = BUDGET * sum(map(len, events + connectives))
    whole = rng.choice([event for event in events if len(event) <= budget] or events)
    others = [i for event in events if event is not whole for i in event]
    return list(whole), rng.sample(others, min(len(others), max(0, int(budget) - len(whole))))


def mask_tokens(events: list[range], connectives: list[range], rng: Random) -> Masked:
    """Plain BERT masking with the same budget, for the ablations of Table 5."""
    indices = [i for span in events + connectives for i in span]
    return [], rng.sample(indices, max(1, int(BUDGET * len(indices))))


STRATEGIES = {"connectives": mask_connectives, "eventuality": mask_eventuality, "tokens": mask_tokens}
MASKING = ("connectives", "eventuality")  # the paper's


def lay_out(
    walk: Walk, candidate: str | None, tokenizer: Tokenizer
) -> tuple[Example, list[range], list[range]]:
    """ "[CLS] walk [SEP] candidate [SEP]" unmasked, and where its events and connectives lie."""
    texts = [walk.events[0], *(" " + event for event in walk.events[1:]), candidate or ""]
    pieces = [tokenizer.encode(text) for text in texts]
    joints = [tokenizer.encode(" " + CONNECTIVES[relation]) for relation in walk.relations]
    cut = shorten(pieces, tokenizer.max_length - sum(map(len, joints)) - len(tokenizer.between) - 2)

    tokens, spans = [tokenizer.first], []  # event, connective, event, ...; pieces[-1] is the candidate
    for piece in [pieces[0], *(part for pair in zip(joints, pieces[1:-1], strict=True) for part in pair)]:
        spans.append(range(len(tokens), len(tokens) + len(piece)))
        tokens += piece
    second = None
    if candidate:
        second = len(tokens) + len(tokenizer.between)
        tokens += tokenizer.between + pieces[-1]
    return Example([*tokens, tokenizer.end], second=second, cut=cut), spans[::2], spans[1::2]


def encode(
    walk: Walk, rng: Random, tokenizer: Tokenizer, masking: Sequence[str], losses: Sequence[str]
) -> list[Example]:
    co_occurs = rng.random() < 0.5
    candidate = (walk.positive if co_occurs else walk.negative) if "cooccurrence" in losses else None
    example, events, connectives = lay_out(walk, candidate, tokenizer)
    hidden, noised = STRATEGIES[rng.choice(masking)](events, connectives, rng)

    tokens = example.tokens
    example.targets = {
        "mlm": [(i, tokens[i]) for i in hidden + noised],
        "relation": [
            (span.start, NUMBER[relation])
            for span, relation in zip(connectives, walk.relations, strict=True)
            if span.start in hidden
        ],
        "cooccurrence": [(0, int(co_occurs))] if candidate else [],
    }
    for i in hidden:
        tokens[i] = tokenizer.mask
    for i in noised:  # 80% [MASK], 10% any token, 10% unchanged
        tokens[i] = rng.choices([tokenizer.mask, rng.randrange(tokenizer.size), tokens[i]], [8, 1, 1])[0]
    return [example]


def relation_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """Eq. 2 and 3: -Σ log softmax(x W + b)[relation] over the masked connectives."""
    return cross_entropy(model.heads["relation"](x), labels)


def cooccurrence_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """Eq. 4: -log P(label | x_cls), through the pooler like BERT's next-sentence loss."""
    return cross_entropy(model.heads["cooccurrence"](model.pool(x)), labels)


RELATION_HEAD: Heads = {"relation": lambda hidden: nn.Linear(hidden, len(CONNECTIVES))}
COOCCURRENCE_HEAD: Heads = {"cooccurrence": lambda hidden: nn.Linear(hidden, 2)}
OBJECTIVES = [
    Objective("mlm", token_loss),  # Eq. 1, a mean over the masked tokens
    Objective("relation", relation_loss, RELATION_HEAD, per_item=True, classes=list(CONNECTIVES)),
    Objective("cooccurrence", cooccurrence_loss, COOCCURRENCE_HEAD, classes=["no", "yes"]),
]


def task(tokenizer: Tokenizer, masking: Sequence[str] = MASKING, without: Sequence[str] = ()) -> Task:
    """Each sequence gets one of the `masking` strategies. `without` names objectives to leave out."""
    objectives = [objective for objective in OBJECTIVES if objective.name not in without]
    losses = [objective.name for objective in objectives]
    if unknown := (set(masking) - STRATEGIES.keys()) | (set(without) - {o.name for o in OBJECTIVES}):
        known = f"--masking takes {', '.join(STRATEGIES)}; --without takes "
        raise InputError(f"unknown name {min(unknown)!r}: {known}{', '.join(o.name for o in OBJECTIVES)}")
    if not losses:
        raise InputError("--without leaves no loss to train on")
    if "relation" in losses and "connectives" not in masking:
        raise InputError("the relation loss needs masked connectives; add --without relation")
    encoder = partial(encode, tokenizer=tokenizer, masking=masking, losses=losses)
    return Task(
        tokenizer, encoder, objectives, notes={"task": "cocolm", "masking": list(masking), "losses": losses}
    )
