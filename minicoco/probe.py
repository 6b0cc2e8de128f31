"""Ask an encoder to fill a blank (CoCoLM Table 1 and §4.4)."""

from collections import Counter

import torch
from torch import Tensor
from tqdm import tqdm

from minicoco import devices
from minicoco.cocolm import lay_out
from minicoco.errors import InputError
from minicoco.graph import CONNECTIVES
from minicoco.model import Transformer
from minicoco.packing import Example, pack
from minicoco.tokenizer import Tokenizer
from minicoco.walker import Walk

BATCH = 256


@torch.no_grad()
def _fill(model: Transformer, examples: list[Example]) -> Tensor:
    """(targets, V): the distribution at each target called "blank"."""
    batch = devices.move(pack(examples, ["blank"], causal=False), model.embeddings.tokens.device)
    return model.logits(model(batch)).softmax(-1)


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


def probe_connectives(model: Transformer, tokenizer: Tokenizer, walks: list[Walk]) -> dict[str, float]:
    """P@1 on each distinct edge of the walks, beside always giving the commonest answer.

    The vocabulary head chooses among the ten connectives, so a model needs no relation head.
    """
    ids = [tokenizer.encode(" " + word) for word in CONNECTIVES.values()]
    if any(len(tokens) != 1 for tokens in ids):
        raise InputError("this model's tokenizer splits a connective, so one [MASK] cannot stand for it")
    edges = sorted({e for w in walks for e in zip(w.events, w.relations, w.events[1:], strict=False)})
    right = 0
    for first in tqdm(range(0, len(edges), BATCH), unit="batch", delay=2, disable=None):
        examples, chunk = [], edges[first : first + BATCH]
        for head, relation, tail in chunk:
            example, _, (connective,) = lay_out(Walk([head, tail], [relation]), None, tokenizer)
            example.tokens[connective.start] = tokenizer.mask
            example.targets["blank"] = [(connective.start, 0)]
            examples.append(example)
        chosen = _fill(model, examples)[:, [token for (token,) in ids]].argmax(-1).tolist()
        right += sum(
            list(CONNECTIVES)[i] == relation for i, (_, relation, _) in zip(chosen, chunk, strict=True)
        )
    majority = max(Counter(relation for _, relation, _ in edges).values())
    return {"n": len(edges), "accuracy": 100 * right / len(edges), "majority": 100 * majority / len(edges)}
