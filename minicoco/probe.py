"""Ask an encoder to fill a blank (CoCoLM Table 1 and §4.4).

Fine-tuning can teach a model a task, so it hides what the model knew before. A probe trains nothing:
it writes "i am wet [MASK] it rains", and reads off how likely "because" is. That comes from the
vocabulary head, which plain BERT has too, so models with and without CoCoLM are asked the same way.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from minicoco.cocolm import lay_out
from minicoco.graph import CONNECTIVES
from minicoco.items import ASKS, Item
from minicoco.model import Transformer
from minicoco.packing import Example, pack
from minicoco.runtime import devices
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.support.messages import InputError
from minicoco.walker import Walk

BATCH = 256
RELATION_OF = {connective: relation for relation, connective in CONNECTIVES.items()}


def check_head(model: Transformer) -> None:
    """Many checkpoints come without a vocabulary head. Loading makes one up, so that it can be trained.
    Until then its answers are noise, and would pass for a poor score."""
    if model.config.causal:
        raise InputError("only a BERT or RoBERTa model can fill a [MASK]")
    # A run that never uses a made-up head still saves it. Its biases are then the zeros that they
    # started as, although those of the layers below have moved.
    head_has_learnt = model.bias.any() or model.transform.bias.any()
    body_has_learnt = any(bias.any() for name, bias in model.blocks.named_parameters() if "bias" in name)
    if "vocabulary head" in model.fresh or (body_has_learnt and not head_has_learnt):
        raise InputError(
            "this model has no trained vocabulary head, so it cannot fill a [MASK]; "
            "use the masked language model that it came from, or run train.py cocolm on it"
        )


@torch.no_grad()
def fill(model: Transformer, examples: list[Example]) -> Tensor:
    """(examples, vocabulary): how likely each token is at each example's target "blank"."""
    batch = devices.move(pack(examples, ["blank"], causal=False), devices.of(model))
    return model.logits(model.packed(batch)).softmax(-1)


def probe_text(model: Transformer, tokenizer: Tokenizer, text: str, top: int) -> list[tuple[str, float]]:
    """The likeliest tokens for the one [MASK] in `text`, with their probabilities."""
    check_head(model)
    if not (isinstance(top, int) and top >= 1):
        raise InputError(f"top must be a whole number from 1 up, not {top!r}")
    if text.count("[MASK]") != 1:
        raise InputError(f"--text needs exactly one [MASK], and has {text.count('[MASK]')}")
    before, after = text.split("[MASK]")
    # RoBERTa makes a space part of the word after it, so the space before the blank is the blank's.
    left = tokenizer.encode(before.rstrip())
    example = tokenizer.frame([*left, tokenizer.mask, *tokenizer.encode(after)])
    if (length := len(example.tokens)) > tokenizer.max_length:
        raise InputError(f"--text has {length} tokens, and the model takes {tokenizer.max_length}")
    example.targets["blank"] = [(1 + len(left), 0)]  # [CLS] takes index 0

    [probabilities] = fill(model, [example])
    # A model may have more rows than its tokenizer has tokens, and those spell nothing.
    best = probabilities[: tokenizer.size].topk(min(top, tokenizer.size))
    words = [tokenizer.decode([token]).strip() for token in best.indices.tolist()]
    return list(zip(words, best.values.tolist(), strict=True))


def token_of(connective: str, tokenizer: Tokenizer) -> int:
    """One [MASK] stands for one token, so a connective in pieces, or an unknown one, cannot compete."""
    tokens = tokenizer.encode(" " + connective)
    if len(tokens) != 1 or tokenizer.decode(tokens).strip() != connective:
        raise InputError(
            f'this model has no single token for "{connective}", so a [MASK] cannot stand for it'
        )
    return tokens[0]


def connective_probabilities(
    model: Transformer, tokenizer: Tokenizer, pairs: list[tuple[str, str]], connectives: list[str]
) -> Tensor:
    """(pairs, connectives): how likely each connective is in "head [MASK] tail"."""
    check_head(model)
    tokens = [token_of(connective, tokenizer) for connective in connectives]

    def masked(head: str, tail: str) -> Example:
        # The pair is laid out as in training. Any one of the connectives can keep the blank's place.
        walk = Walk([head, tail], [RELATION_OF[connectives[0]]])
        example, _, [blank] = lay_out(walk, None, tokenizer)
        example.tokens[blank.start] = tokenizer.mask
        example.targets["blank"] = [(blank.start, 0)]
        return example

    rows = []
    for first in tqdm(range(0, len(pairs), BATCH), unit="batch", delay=2, disable=None):
        examples = [masked(head, tail) for head, tail in pairs[first : first + BATCH]]
        rows.append(fill(model, examples)[:, tokens])
    return torch.cat(rows)


def probe_connectives(
    model: Transformer, tokenizer: Tokenizer, walks: Iterable[Walk]
) -> tuple[list[Item], list[str]]:
    """Each distinct edge of the walks as a question, and the connective that the model answers with."""
    # Walks pass over a common edge again and again, and it should still count once.
    distinct: set[tuple[str, str, str]] = set()
    for walk in walks:
        distinct.update(zip(walk.events, walk.relations, walk.events[1:], strict=False))
    edges = sorted(distinct)

    # A graph may join a pair by several relations, and then any of them is right.
    right = defaultdict(set)
    for head, relation, tail in edges:
        right[head, tail].add(CONNECTIVES[relation])

    # Only the connectives of the data compete, or a model would gain just by learning which those are.
    competing = sorted(set().union(*right.values()))
    if all(len(connectives) == len(competing) for connectives in right.values()):
        raise InputError(
            f"every pair in this data takes {' and '.join(map(repr, competing))}, so no answer could be "
            "wrong; use a graph with more relations, or turn some edges with data_prep walks --turn 0.5"
        )

    pairs = list(right)
    best = connective_probabilities(model, tokenizer, pairs, competing).argmax(-1)
    answer = {pair: competing[i] for pair, i in zip(pairs, best.tolist(), strict=True)}

    items = []
    for head, relation, tail in edges:
        # "a so b" gives "b because a" away, so both directions are one document for the intervals.
        document = " | ".join(sorted([head, tail]))
        items.append(Item(((f"{head} [MASK] {tail}",),), CONNECTIVES[relation], document))
    return items, [answer[head, tail] for head, _, tail in edges]


def as_clause(sentence: str) -> str:
    """A sentence loses its capital when it follows a connective, unless that is the word "I"."""
    if sentence.startswith(("I ", "I'")):
        return sentence
    return sentence[0].lower() + sentence[1:]


def copa_zero_shot(model: Transformer, tokenizer: Tokenizer, items: Sequence[Item]) -> list[int]:
    """The right cause should make "because" likely in "premise [MASK] choice", and the right effect "so".
    For each item, this gives the index of the choice that makes its connective the likelier."""
    connectives = sorted({ASKS[item.tags["asks"]] for item in items})
    pairs = []
    asked = []
    for item in items:
        connective = ASKS[item.tags["asks"]]
        for context, choice in item.sequences:
            premise = context.removesuffix(f" {connective}")
            pairs.append((premise, as_clause(choice)))
            asked.append(connectives.index(connective))
    probabilities = connective_probabilities(model, tokenizer, pairs, connectives)
    likelihood = probabilities[range(len(pairs)), asked]  # (pairs,)
    return likelihood.view(len(items), -1).argmax(-1).tolist()
