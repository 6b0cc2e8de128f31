"""CoCoLM's masking (§2.2) and its three losses (§2.2, §2.3).

A walk over the event graph becomes a text. Part of it is hidden, and the model is asked three things:

    [CLS] i am hungry [MASK] i cook [SEP] i set the table [SEP]
      |                 |                 └ the candidate: one more event, from off the walk
      |                 └ mlm (masked language modelling): which token was here?
      |                   relation: if it was a connective, which of the ten relations?
      └ cooccurrence: does the candidate tend to happen along with an event of the walk?

The training loop adds the three losses up, which is Eq. 5. We add a fourth, `next`, which is in
next_event.py and can wait until this file is clear.

Shapes: N scored tokens in a batch, D hidden size.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from torch import Tensor, nn

from minicoco.graph import CONNECTIVES
from minicoco.model import Transformer
from minicoco.next_event import NEXT, Distractors
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.support.messages import InputError
from minicoco.task import Objective, Scored, Task, cross_entropy, switched_on, token_loss
from minicoco.walker import Walk

BUDGET = 0.25  # the share of a walk's tokens to mask (§3.1); BERT masks 15%
RELATIONS = list(CONNECTIVES)  # the classes of the relation loss


def lay_out(
    walk: Walk, candidate: str | None, tokenizer: Tokenizer
) -> tuple[Example, list[range], list[range]]:
    """The tokens of "[CLS] walk [SEP] candidate [SEP]", with nothing masked yet.

    It also returns the token indices of each event and of each connective."""
    # Each piece is tokenised on its own, so that its tokens are known. RoBERTa takes the space
    # before a word as part of it, so each piece that continues a text starts with one.
    events = [tokenizer.encode(walk.events[0])]
    events += [tokenizer.encode(" " + event) for event in walk.events[1:]]
    connectives = [tokenizer.encode(" " + CONNECTIVES[relation]) for relation in walk.relations]
    candidate_tokens = tokenizer.encode(candidate or "")

    # If all this is too long for the model, `shorten` trims the longest events in place.
    room = tokenizer.room(texts=2) - sum(len(connective) for connective in connectives)
    if room <= len(events):
        raise InputError(
            f"a walk of {len(connectives)} hops does not fit the model's {tokenizer.max_length} "
            "positions, even with one token for each event; make the walks with a lower --max-hops"
        )
    was_cut = shorten([*events, candidate_tokens], room)

    text: list[int] = []

    def append(piece: list[int]) -> range:
        start = 1 + len(text)  # [CLS] will take index 0
        text.extend(piece)
        return range(start, start + len(piece))

    event_indices = [append(events[0])]
    connective_indices = []
    for connective, event in zip(connectives, events[1:], strict=True):
        connective_indices.append(append(connective))
        event_indices.append(append(event))

    example = tokenizer.frame(text, candidate_tokens) if candidate else tokenizer.frame(text)
    example.cut = was_cut
    return example, event_indices, connective_indices


# A masking strategy gets the token indices of each event and each connective. It returns two lists
# of indices, all of which the model must predict: the *hidden* ones, which always become [MASK],
# and the *noised* ones, which go through `add_noise`.
Masked = tuple[list[int], list[int]]


def mask_eventuality(events: list[range], connectives: list[range], rng: Random) -> Masked:
    """Hide only "bus" in "i miss the bus", and BERT guesses it from the words beside it. Hide the whole
    event, which the paper calls an *eventuality*, and it must reason from the events around it."""
    budget = int(BUDGET * sum(len(piece) for piece in events + connectives))
    within_budget = [event for event in events if len(event) <= budget]
    # In a short walk every event may exceed the budget. One is then hidden all the same.
    chosen = rng.choice(within_budget or events)

    # Single tokens of the other events use up what is left of the budget.
    others = [index for event in events if event is not chosen for index in event]
    left = max(0, budget - len(chosen))
    return list(chosen), rng.sample(others, min(left, len(others)))


def mask_connectives(events: list[range], connectives: list[range], rng: Random) -> Masked:
    """Hide every connective, so that the model must tell from two events how they relate."""
    return [index for connective in connectives for index in connective], []


def mask_tokens(events: list[range], connectives: list[range], rng: Random) -> Masked:
    """BERT's own masking of random tokens, for the comparisons of Table 5."""
    indices = [index for piece in events + connectives for index in piece]
    budget = max(1, int(BUDGET * len(indices)))
    return [], rng.sample(indices, budget)


STRATEGIES = {"connectives": mask_connectives, "eventuality": mask_eventuality, "tokens": mask_tokens}
MASKING = ("connectives", "eventuality")  # the paper's two


def add_noise(token: int, rng: Random, tokenizer: Tokenizer) -> int:
    """BERT's rule. Real text has no [MASK], so the model must also learn to doubt tokens that it can
    see: 80% become [MASK], 10% become a random token, and 10% stay."""
    random_token = rng.randrange(tokenizer.size)
    [chosen] = rng.choices([tokenizer.mask, random_token, token], weights=[8, 1, 1])
    return chosen


def encode(
    walk: Walk, rng: Random, tokenizer: Tokenizer, masking: Sequence[str], with_candidate: bool
) -> list[Example]:
    """A walk as one masked example. Each time the walk comes up, it is masked anew."""
    # §2.3: half of the candidates do co-occur with the walk. Some walks have no candidate to offer.
    co_occurs = rng.random() < 0.5
    candidate = None
    if with_candidate:
        candidate = walk.positive if co_occurs else walk.negative
    example, events, connectives = lay_out(walk, candidate, tokenizer)

    # §2.2: each example gets just one strategy, so that enough text is left to reason from.
    strategy = STRATEGIES[rng.choice(masking)]
    hidden, noised = strategy(events, connectives, rng)

    # The targets, as (token index, label). They are noted before the tokens are overwritten.
    tokens = example.tokens
    example.targets["mlm"] = [(index, tokens[index]) for index in hidden + noised]
    example.targets["relation"] = [
        (connective.start, RELATIONS.index(relation))  # a connective of several tokens is asked at its first
        for connective, relation in zip(connectives, walk.relations, strict=True)
        if connective.start in hidden
    ]
    example.targets["cooccurrence"] = [(0, int(co_occurs))] if candidate else []  # asked at [CLS]

    for index in hidden:
        tokens[index] = tokenizer.mask
    for index in noised:
        tokens[index] = add_noise(tokens[index], rng, tokenizer)
    return [example]


def relation_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """Eq. 2 and 3: -log softmax(x W + b)[relation], at each hidden connective.

    The mlm loss spreads its guess over the whole vocabulary. This one asks only how the events relate."""
    logits = model.heads["relation"](x)  # (N, D) -> (N, 10)
    return cross_entropy(logits, labels)


def cooccurrence_loss(model: Transformer, x: Tensor, labels: Tensor) -> Scored:
    """Eq. 4: -log P(label | x), where x is the vector of [CLS], as in BERT's next-sentence loss.

    Most events that go together have no connective between them, and this loss teaches those."""
    logits = model.heads["cooccurrence"](model.pool(x))  # through BERT's pooler: (N, D) -> (N, 2)
    return cross_entropy(logits, labels)


OBJECTIVES = [
    Objective("mlm", token_loss),  # Eq. 1 is a mean over the masked tokens
    Objective(
        "relation",
        relation_loss,
        heads={"relation": lambda hidden_size: nn.Linear(hidden_size, len(RELATIONS))},
        classes=RELATIONS,
        per_item=True,  # Eq. 3 is a sum over the connectives of a walk
    ),
    Objective(
        "cooccurrence",
        cooccurrence_loss,
        heads={"cooccurrence": lambda hidden_size: nn.Linear(hidden_size, 2)},
        classes=["no", "yes"],
    ),
    NEXT,  # our addition
]


def task(
    tokenizer: Tokenizer,
    masking: Sequence[str] = MASKING,
    without: Collection[str] = (),
    walks: Sequence[Walk] = (),
) -> Task:
    """CoCoLM for the training loop. `masking` and `without` leave parts out, as Table 5 does.

    `next` draws its distractors from the training `walks`, so without those this is the paper's recipe."""
    objectives = switched_on(OBJECTIVES, without if walks else [*without, "next"])
    for i, objective in enumerate(objectives):
        if objective.name == "next":
            objectives[i] = replace(objective, examples=Distractors(walks).examples)
    for name in masking:
        if name not in STRATEGIES:
            raise InputError(f"unknown name {name!r}: --masking takes {', '.join(STRATEGIES)}")
    if "relation" not in without and "connectives" not in masking:
        raise InputError("the relation loss needs masked connectives; add --without relation")
    with_candidate = "cooccurrence" not in without
    encode_walk = partial(encode, tokenizer=tokenizer, masking=masking, with_candidate=with_candidate)
    return Task(tokenizer, encode_walk, objectives, notes={"task": "cocolm", "masking": list(masking)})
