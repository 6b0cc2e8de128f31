"""Ask an encoder to fill a blank (CoCoLM Table 1 and §4.4)."""

from collections.abc import Sequence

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


@torch.no_grad()
def _fill(model: Transformer, examples: list[Example]) -> Tensor:
    """(targets, V): the distribution at each target called "blank"."""
    batch = devices.move(pack(examples, ["blank"], causal=False), devices.of(model))
    return model.logits(model.packed(batch)).softmax(-1)


def probe_text(model: Transformer, tokenizer: Tokenizer, text: str, top: int) -> list[tuple[str, float]]:
    """The likeliest tokens for the one [MASK] in `text`."""
    if text.count("[MASK]") != 1:
        raise InputError(f"--text needs exactly one [MASK], and has {text.count('[MASK]')}")
    before, after = text.split("[MASK]")
    left = [tokenizer.first, *tokenizer.encode(before.rstrip())]  # the space belongs to the blank
    tokens = [*left, tokenizer.mask, *tokenizer.encode(after), tokenizer.end]
    if len(tokens) > tokenizer.max_length:
        raise InputError(f"--text has {len(tokens)} tokens, and the model takes {tokenizer.max_length}")
    best = _fill(model, [Example(tokens, {"blank": [(len(left), 0)]})])[0].topk(min(top, tokenizer.size))
    return [
        (tokenizer.decode([i]).strip(), p)
        for i, p in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


def connective_probabilities(
    model: Transformer, tokenizer: Tokenizer, pairs: list[tuple[str, str]]
) -> Tensor:
    """(pairs, 10): how likely each connective is in "head [MASK] tail".

    They come from the vocabulary head, so a model without a relation head is asked the same way.
    """
    ids = [tokenizer.encode(" " + word) for word in CONNECTIVES.values()]
    if any(len(tokens) != 1 for tokens in ids):
        raise InputError("this model's tokenizer splits a connective, so one [MASK] cannot stand for it")
    rows = []
    for first in tqdm(range(0, len(pairs), BATCH), unit="batch", delay=2, disable=None):
        examples = []
        for pair in pairs[first : first + BATCH]:
            example, _, (connective,) = lay_out(Walk(list(pair), ["Result"]), None, tokenizer)
            example.tokens[connective.start] = tokenizer.mask
            example.targets["blank"] = [(connective.start, 0)]
            examples.append(example)
        rows.append(_fill(model, examples)[:, [token for (token,) in ids]])
    return torch.cat(rows)


def copa_zero_shot(model: Transformer, tokenizer: Tokenizer, items: Sequence[Item]) -> list[int]:
    """The choice that makes the question's connective, "because" or "so", the likelier."""
    pairs, asked = [], []
    for item in items:
        connective = ASKS[item.tags["asks"]]
        for context, choice in item.sequences:
            premise = context.removesuffix(f" {connective}")
            clause = choice if choice.startswith(("I ", "I'")) else choice[0].lower() + choice[1:]
            pairs.append((premise, clause))
            asked.append(list(CONNECTIVES.values()).index(connective))
    likelihood = connective_probabilities(model, tokenizer, pairs)[range(len(pairs)), asked]
    return likelihood.view(-1, 2).argmax(-1).tolist()
