"""sampling.py for many prompts at once, with a key-value cache and the prefix trees of packing.py."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from random import Random
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

from minicoco.model import Transformer
from minicoco.packing import Batch, Example, Grid, Slot, common_start, pack
from minicoco.runtime import devices
from minicoco.runtime.cache import Caches
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.sampling import consensus
from minicoco.settings import Decoding
from minicoco.support.messages import InputError

BLOCK = 8  # batches whose prompts are sorted together, and whose texts then come out
TOKENS_PER_TEXT = 20  # of its prompt, on average, that a text does not share with the rest of its batch
REGROUP_AT = 0.75  # the share of texts still unfinished at which the others give up their places


class Job(NamedTuple):
    """One text to write."""

    prompt: list[int]
    seed: str


def complete(
    model: Transformer, tokenizer: Tokenizer, prompts: Iterable[list[int]], decoding: Decoding, skip: int = 0
) -> Iterator[str]:
    """Continue each prompt after the first `skip`, and yield the texts in order."""
    if decoding.method != "greedy":
        return _in_blocks(model, tokenizer, prompts, decoding, skip)
    # Greedy decoding draws nothing, so a prompt that comes again gets the same text again.
    return _once_each(islice(prompts, skip, None), lambda new: _in_blocks(model, tokenizer, new, decoding))


def _once_each(
    prompts: Iterable[list[int]], write: Callable[[Iterable[list[int]]], Iterator[str]]
) -> Iterator[str]:
    """What `write(prompts)` yields, though `write` gets each distinct prompt only once."""
    number_of: dict[bytes, int] = {}  # of each distinct prompt, by a hash, which takes less memory
    texts: list[str] = []  # by that number
    waiting = deque[int]()  # the prompts that have been read, and whose texts have yet to come out

    def distinct() -> Iterator[list[int]]:
        for prompt in prompts:
            key = sha256(_as_bytes(prompt)).digest()
            is_new = key not in number_of
            waiting.append(number_of.setdefault(key, len(number_of)))
            if is_new:
                yield prompt

    for text in write(distinct()):
        texts.append(text)
        while waiting and waiting[0] < len(texts):
            yield texts[waiting.popleft()]
    for number in waiting:  # repeats that follow the last distinct prompt
        yield texts[number]


def _in_blocks(
    model: Transformer, tokenizer: Tokenizer, prompts: Iterable[list[int]], decoding: Decoding, skip: int = 0
) -> Iterator[str]:
    """Read a block of prompts, write and yield their texts, and go on to the next block."""
    device = devices.of(model)
    batch_size = decoding.batch_size or (2048 if device.type == "cuda" else 512)
    copies = decoding.samples if decoding.method == "consensus" else 1
    block_size = copies * max(1, BLOCK * batch_size // copies)  # the copies of a prompt stay together

    jobs = islice(_jobs(prompts, copies, decoding.seed), skip * copies, None)
    while block := list(islice(jobs, block_size)):
        longest = max(len(job.prompt) for job in block)
        if longest + decoding.max_new_tokens > tokenizer.max_length:
            raise InputError(
                f"a prompt of {longest} tokens and --max-new-tokens {decoding.max_new_tokens} "
                f"exceed the model's {tokenizer.max_length} positions"
            )
        order = sorted(range(len(block)), key=lambda i: block[i].prompt)  # brings a passage's together
        written = []
        with devices.autocast(device, decoding.precision), devices.memory_advice("--batch-size"):
            for batch in _batches([block[i] for i in order], batch_size):
                written += _generate(model, tokenizer, batch, decoding)
        text_of = dict(zip(order, map(tokenizer.decode, written), strict=True))
        for first in range(0, len(block), copies):
            texts = [text_of[i] for i in range(first, first + copies)]
            yield consensus(texts) if copies > 1 else texts[0]


def continue_text(model: Transformer, tokenizer: Tokenizer, text: str, decoding: Decoding) -> str:
    prompt = tokenizer.encode(text) or [tokenizer.first]
    [continuation] = complete(model, tokenizer, [prompt], decoding)
    return text + continuation


def _jobs(prompts: Iterable[list[int]], copies: int, seed: int) -> Iterator[Job]:
    """Each text gets a seed from its prompt and how often that has come, so it does not depend on the
    batch size, the other prompts, or where a run was interrupted."""
    repeats = Counter[int]()
    for prompt in prompts:
        key = crc32(_as_bytes(prompt))
        for _ in range(copies):
            repeats[key] += 1
            yield Job(prompt, f"{seed} {repeats[key]} {key}")


def _as_bytes(prompt: list[int]) -> bytes:
    return np.array(prompt, "<i4").tobytes()


def _batches(jobs: list[Job], size: int) -> Iterator[list[Job]]:
    """Up to `size` sorted jobs at a time, and fewer if they share so little that memory would not do."""
    batch: list[Job] = []
    tokens = 0
    for job in jobs:
        if len(batch) == size or tokens > TOKENS_PER_TEXT * size:
            yield batch
            batch = []
            tokens = 0
        shared = common_start(batch[-1].prompt, job.prompt) if batch else 0
        tokens += len(job.prompt) - shared
        batch.append(job)
    if batch:
        yield batch


@torch.no_grad()
def _generate(
    model: Transformer, tokenizer: Tokenizer, jobs: list[Job], decoding: Decoding
) -> list[list[int]]:
    """The jobs are sorted, so job i is example number i of the packed batch."""
    # The first pass, or *prefill*, runs the whole prompts. Each later pass runs one token of each text.
    prompts = [Example(job.prompt, {"next": [(len(job.prompt) - 1, 0)]}) for job in jobs]
    batch = pack(prompts, ["next"], causal=True)

    caches = Caches()
    ends = set(tokenizer.ends)
    rngs = [] if decoding.method == "greedy" else [Random(job.seed) for job in jobs]
    written: list[list[int]] = [[] for _ in jobs]
    unfinished = list(range(len(jobs)))
    place_of: dict[int, int] = {}  # where a text's next token goes in the batch
    for step in range(1, decoding.max_new_tokens + 1):
        x = model.packed(devices.move(batch, devices.of(model)), caches)
        logits = model.logits(x)[:, : tokenizer.size]
        if decoding.method == "greedy":
            tokens = logits.argmax(-1).tolist()
        else:
            tokens = draw_from_nucleus(logits, decoding.top_p, [rngs[i] for i in unfinished])

        going_on = {i: token for i, token in zip(unfinished, tokens, strict=True) if token not in ends}
        for i, token in going_on.items():
            written[i].append(token)
        unfinished = list(going_on)
        if not unfinished or step == decoding.max_new_tokens:
            break

        if step == 1 or len(unfinished) <= REGROUP_AT * len(place_of):
            rows, width = caches.regroup(unfinished)
            place_of = {i: place for place, i in enumerate(unfinished)}
        places = [place_of[i] for i in unfinished]
        slots = [  # a new token belongs to its own example alone
            Slot(token, position=len(jobs[i].prompt) + step - 1, segment=1, start=i, end=i + 1)
            for i, token in going_on.items()
        ]
        fields = list(zip(*slots, strict=True))
        batch = Batch(Grid.of(rows, width, places, fields), torch.tensor(places))
    return written


def draw_from_nucleus(logits: Tensor, top_p: float, rngs: list[Random]) -> list[int]:
    """For each row of `logits`, a token from `sampling.nucleus`, without sorting the vocabulary.

    A token is in the nucleus if the tokens likelier than it hold less than `top_p`. So draw from the
    whole vocabulary and check that. After a miss, draw again among the likelier tokens alone."""
    probabilities = logits.float().softmax(-1)  # (pending, V)
    pending = list(range(len(rngs)))
    tokens = [0] * len(rngs)
    while pending:
        totals = probabilities.cumsum(-1)
        uniform = totals.new_tensor([[1 - rngs[i].random()] for i in pending])
        drawn = torch.searchsorted(totals, uniform * totals[:, -1:])  # (pending, 1)
        for i, token in zip(pending, drawn[:, 0].tolist(), strict=True):
            tokens[i] = token

        is_likelier = probabilities > probabilities.gather(1, drawn)
        probabilities *= is_likelier
        missed = probabilities.sum(-1) >= top_p
        pending = [i for i, again in zip(pending, missed.tolist(), strict=True) if again]
        probabilities = probabilities[missed]
    return tokens
