"""Batched generation with a key-value cache. Prompts form prefix trees as they do in training."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from minicoco import devices
from minicoco.errors import InputError
from minicoco.metrics import rouge_l, words
from minicoco.model import Cache, Transformer
from minicoco.packing import PADDING, Batch, Example, pack
from minicoco.tokenizer import Tokenizer


@dataclass(frozen=True)
class Decoding:
    method: str = "nucleus"  # or "greedy", or "consensus"
    max_new_tokens: int = 40
    top_p: float = 0.9
    samples: int = 24  # that a consensus chooses from
    seed: int = 0
    batch_size: int | None = None  # sequences at a time; by default, to suit the device
    precision: str | None = None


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


def consensus(texts: list[str]) -> str:
    """The sample that agrees most with the others, by ROUGE-L."""
    counts = Counter(texts)
    split = {text: words(text, prediction=True) for text in counts}
    return max(
        counts, key=lambda text: sum(n * rouge_l(split[text], split[other]) for other, n in counts.items())
    )


def complete(
    model: Transformer, tokenizer: Tokenizer, prompts: list[list[int]], decoding: Decoding
) -> list[str]:
    """Continue each prompt to the end token or the limit. Each draws its own random numbers, from
    the seed and its tokens, so its text does not depend on the batch size or the other prompts."""
    if (longest := max(map(len, prompts), default=0)) + decoding.max_new_tokens > tokenizer.max_length:
        raise InputError(
            f"a prompt of {longest} tokens and --max-new-tokens {decoding.max_new_tokens} "
            f"exceed the model's {tokenizer.max_length} positions"
        )
    device = model.embeddings.tokens.device
    copies = decoding.samples if decoding.method == "consensus" else 1
    jobs = sorted(range(len(prompts) * copies), key=lambda job: prompts[job // copies])  # by passage
    size = decoding.batch_size or (2048 if device.type == "cuda" else 512)
    texts, repeats = dict[int, str](), Counter[str]()
    with tqdm(total=len(jobs), unit="text", delay=2, disable=None) as progress, torch.no_grad():
        for first in range(0, len(jobs), size):
            chunk, rngs = [prompts[job // copies] for job in jobs[first : first + size]], []
            for key in map(str, chunk):
                repeats[key] += 1
                rngs.append(Random(f"{decoding.seed} {repeats[key]} {key}"))
            with devices.autocast(device, decoding.precision):
                outputs = _generate(model, chunk, rngs, tokenizer.end, decoding)
            texts.update(zip(jobs[first : first + size], map(tokenizer.decode, outputs), strict=True))
            progress.update(len(chunk))
    return [consensus([texts[i * copies + j] for j in range(copies)]) for i in range(len(prompts))]


def _generate(
    model: Transformer, prompts: list[list[int]], rngs: list[Random], end: int, decoding: Decoding
) -> list[list[int]]:
    """The prompts are sorted, so prompt i is example number i of the batch."""
    batch = pack([Example(p, {"next": [(len(p) - 1, 0)]}) for p in prompts], ["next"], causal=True)
    _, row_count, width = batch.grid.shape
    rows = (batch.where // width).tolist()
    caches: defaultdict[int, Cache] = defaultdict(Cache)
    outputs: list[list[int]] = [[] for _ in prompts]
    live = list(range(len(prompts)))
    for _ in range(decoding.max_new_tokens):
        logits = model.logits(model(devices.move(batch, model.embeddings.tokens.device), caches))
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
        # Each new token joins the row of its prompt, and belongs to its own example alone.
        new = [(outputs[i][-1], len(prompts[i]) + len(outputs[i]) - 1, 0, i, i + 1) for i in live]
        batch = _next_batch(new, [rows[i] for i in live], row_count)
    return outputs


def _next_batch(entries: list[tuple[int, int, int, int, int]], rows: list[int], row_count: int) -> Batch:
    """Put each entry of the grid at the next free place in its row."""
    lengths, columns = [0] * row_count, []
    for row in rows:
        columns.append(lengths[row])
        lengths[row] += 1
    width = max(lengths)
    where = np.array(rows) * width + columns
    grid = np.repeat(PADDING[:, None], row_count * width, axis=1)
    grid[:, where] = np.array(entries).T
    return Batch(torch.from_numpy(grid).view(5, row_count, width), torch.from_numpy(where), {})
