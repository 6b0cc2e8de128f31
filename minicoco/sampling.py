"""How a decoder writes: one token at a time, each chosen from P(token | the tokens so far).

This is the plain form, for one prompt. The commands run runtime/decoding.py, which does the same
for thousands of prompts at once, and the tests hold it to what is written here.
"""

from collections import Counter
from random import Random

import torch
from torch import Tensor

from minicoco.model import Transformer
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.scoring.metrics import rouge_l, words
from minicoco.settings import Decoding


def nucleus(probabilities: Tensor, top_p: float) -> Tensor:
    """Top-p sampling (Holtzman et al. 2020), which EIGEN uses (§4), as a new distribution (V,).

    Each unlikely token is rarely drawn, but there are so many that one soon is, and derails the text.
    So keep only the *nucleus*: the fewest likely tokens that together have a probability of `top_p`."""
    ranked, tokens = probabilities.sort(descending=True)
    likelier = ranked.cumsum(0) - ranked  # for each token, the total of those ranked above it
    outside = tokens[likelier >= top_p]
    kept = probabilities.index_fill(0, outside, 0)
    return kept / kept.sum()


def next_token(logits: Tensor, decoding: Decoding, rng: Random) -> int:
    if decoding.method == "greedy":
        return int(logits.argmax())
    probabilities = nucleus(logits.softmax(0), decoding.top_p)
    [token] = rng.choices(range(len(probabilities)), weights=probabilities.tolist())
    return token


@torch.no_grad()
def generate(
    model: Transformer, tokenizer: Tokenizer, prompt: list[int], decoding: Decoding, rng: Random
) -> list[int]:
    """The tokens that follow `prompt`, until the model writes an end token or the limit is reached.

    The model is as `Checkpoint.load` gives it: on the CPU, with dropout off."""
    written: list[int] = []
    while len(written) < decoding.max_new_tokens:
        x = model(torch.tensor([prompt + written]))  # (1, T, D)
        logits = model.logits(x[0, -1])  # the last token's vector predicts the next token: (V,)
        logits = logits[: tokenizer.size]  # some models have spare rows, which stand for no token
        token = next_token(logits, decoding, rng)
        if token in tokenizer.ends:
            break
        written.append(token)
    return written


def consensus(texts: list[str]) -> str:
    """Not in the paper. One sample may be a fluke, so of several take the one most like the others,
    by ROUGE-L, which measures how many words two texts have in common and in the same order."""
    counts = Counter(texts)
    split = {text: words(text) for text in counts}

    def similarity_to_all(text: str) -> float:
        return sum(count * rouge_l(split[text], split[other]) for other, count in counts.items())

    return max(counts, key=similarity_to_all)
