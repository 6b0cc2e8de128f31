"""Batched generation with a key-value cache. Prompts form prefix trees as they do in training."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from os.path import commonprefix
from random import Random
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from minicoco.model import Transformer
from minicoco.packing import Example, pack
from minicoco.runtime import devices
from minicoco.runtime.cache import Cache, Caches, next_batch
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.scoring.metrics import rouge_l, words
from minicoco.settings import Decoding
from minicoco.support.messages import InputError

BLOCK = 2  # batches whose prompts are sorted together, and whose texts then come out
TOKENS_PER_TEXT = 20  # of its prompt, on average, that a text does not share with the rest of its batch


def nucleus(logits: Tensor, top_p: float, rngs: list[Random]) -> list[int]:
    """For each row (N, V), sample among the likeliest tokens that together reach `top_p`.

    A token belongs to them if the tokens likelier than it hold less than `top_p`. So draw from the
    whole vocabulary and check that, which needs no sort. After a miss, only likelier tokens remain.
    """
    probabilities, pending, tokens = logits.float().softmax(-1), list(range(len(rngs))), [0] * len(rngs)
    while pending:
        totals = probabilities.cumsum(-1)
        uniform = totals.new_tensor([[1 - rngs[i].random()] for i in pending])
        drawn = torch.searchsorted(totals, uniform * totals[:, -1:])  # (N, 1)
        probabilities *= probabilities > probabilities.gather(1, drawn)
        missed = probabilities.sum(-1) >= top_p
        for i, token in zip(pending, drawn[:, 0].tolist(), strict=True):
            tokens[i] = token
        pending = [i for i, again in zip(pending, missed.tolist(), strict=True) if again]
        probabilities = probabilities[missed]
    return tokens


@torch.no_grad()
def _generate(
    model: Transformer, prompts: list[list[int]], rngs: list[Random], end: int, decoding: Decoding
) -> list[list[int]]:
    """The prompts are sorted, so prompt i is example number i of the batch."""
    batch = pack([Example(p, {"next": [(len(p) - 1, 0)]}) for p in prompts], ["next"], causal=True)
    _, row_count, width = batch.grid.shape
    rows = (batch.where // width).tolist()
    caches: Caches = defaultdict(Cache)
    outputs: list[list[int]] = [[] for _ in prompts]
    live = list(range(len(prompts)))
    for _ in range(decoding.max_new_tokens):
        logits = model.logits(model(devices.move(batch, devices.of(model)), caches))
        if decoding.method == "greedy":
            tokens = logits.argmax(-1).tolist()
        else:
            tokens = nucleus(logits, decoding.top_p, [rngs[i] for i in live])
        for i, token in zip(live, tokens, strict=True):
            if token != end:
                outputs[i].append(token)
        live = [i for i, token in zip(live, tokens, strict=True) if token != end]
        if not live:
            break
        # Each new token joins the row of its prompt, in the second segment of its own example alone.
        new = [(outputs[i][-1], len(prompts[i]) + len(outputs[i]) - 1, 1, i, i + 1) for i in live]
        batch = next_batch(new, [rows[i] for i in live], row_count)
    return outputs


def consensus(texts: list[str]) -> str:
    """The sample that agrees most with the others, by ROUGE-L."""
    counts = Counter(texts)
    split = {text: words(text) for text in counts}
    return max(
        counts, key=lambda text: sum(n * rouge_l(split[text], split[other]) for other, n in counts.items())
    )


def complete(
    model: Transformer, tokenizer: Tokenizer, prompts: Iterable[list[int]], decoding: Decoding, skip: int = 0
) -> Iterator[str]:
    """Continue each prompt after the first `skip` to the end token or the limit, a few batches at a time."""
    device, copies = devices.of(model), decoding.samples if decoding.method == "consensus" else 1
    size = decoding.batch_size or (2048 if device.type == "cuda" else 512)
    jobs = islice(_seeded(prompts, copies, decoding.seed), skip * copies, None)
    while block := list(islice(jobs, copies * max(1, BLOCK * size // copies))):
        longest = max(len(prompt) for prompt, _ in block)
        if longest + decoding.max_new_tokens > tokenizer.max_length:
            raise InputError(
                f"a prompt of {longest} tokens and --max-new-tokens {decoding.max_new_tokens} "
                f"exceed the model's {tokenizer.max_length} positions"
            )
        order = sorted(range(len(block)), key=lambda i: block[i][0])  # by passage
        rngs, outputs = (Random(block[i][1]) for i in order), []
        with devices.autocast(device, decoding.precision), devices.memory_advice("--batch-size"):
            for chunk in _chunks([block[i][0] for i in order], size):
                outputs += _generate(model, chunk, list(islice(rngs, len(chunk))), tokenizer.end, decoding)
        texts = [tokenizer.decode(tokens) for _, tokens in sorted(zip(order, outputs, strict=True))]
        groups = (texts[i : i + copies] for i in range(0, len(texts), copies))
        yield from map(consensus, groups) if copies > 1 else texts


def _seeded(prompts: Iterable[list[int]], copies: int, seed: int) -> Iterator[tuple[list[int], str]]:
    """Each text gets a seed from its prompt and how often that has come, so it does not depend on the
    batch size, the other prompts, or where a run was interrupted."""
    repeats = Counter[int]()
    for prompt in prompts:
        key = crc32(np.array(prompt, "<i4").tobytes())
        for _ in range(copies):
            repeats[key] += 1
            yield prompt, f"{seed} {repeats[key]} {key}"


def _chunks(prompts: list[list[int]], size: int) -> Iterator[list[list[int]]]:
    """Up to `size` sorted prompts at a time, and fewer if they share so little that memory would not do."""
    chunk, tokens = list[list[int]](), 0
    for prompt in prompts:
        if len(chunk) == size or tokens > TOKENS_PER_TEXT * size:
            yield chunk
            chunk, tokens = [], 0
        tokens += len(prompt) - (len(commonprefix([chunk[-1], prompt])) if chunk else 0)
        chunk.append(prompt)
    if chunk:
        yield chunk
