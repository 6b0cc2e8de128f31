"""Answer COPA or Story Cloze with no fine-tuning, which shows what a model knew beforehand.

There are three ways to score a choice. From the best to the worst, they are:

    next            the head that the `next` objective trained (next_event.py)
    next-sentence   BERT's own head for "does text B follow text A?", asked in the same way
    connective      how likely "because" or "so" is in "premise [MASK] choice" (probe.py); COPA only
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from minicoco import next_event, probe
from minicoco.checkpoint import Checkpoint
from minicoco.items import Item
from minicoco.model import Transformer
from minicoco.packing import pack
from minicoco.runtime import devices
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.support.messages import InputError, say

BATCH = 64


def best_scorer(checkpoint: Checkpoint) -> str:
    return checkpoint.next_head() or "connective"


def load(checkpoint: Checkpoint, scorer: str) -> Transformer:
    """The model with the head "next", which is ours or else BERT's next-sentence head."""
    head = checkpoint.next_head()
    if head is None:
        raise InputError(
            f"{checkpoint.name} has no head that says whether one event follows another; "
            "use BERT, or a model from train.py cocolm with the objective next"
        )
    if scorer != head:
        raise InputError(f"{checkpoint.name} cannot score this by {scorer}; it can by {head}")
    return checkpoint.load(next_event.NEXT.heads)


@torch.no_grad()
def log_odds(model: Transformer, tokenizer: Tokenizer, pairs: Sequence[tuple[str, str]]) -> Tensor:
    """(pairs,): the log-odds that the second text of each pair follows the first."""
    parts = [torch.empty(0)]
    cut = 0
    for first in tqdm(range(0, len(pairs), BATCH), unit="batch", delay=2, leave=False, disable=None):
        examples = [next_event.pair(*texts, tokenizer) for texts in pairs[first : first + BATCH]]
        cut += sum(example.cut for example in examples)
        batch = devices.move(pack(examples, ["next"], causal=False), devices.of(model))
        parts.append(next_event.scores(model, model.packed(batch)).cpu())
    if cut:
        say(f"{cut} sequences were cut to fit the model's {tokenizer.max_length} positions")
    return torch.cat(parts)


def choose(
    checkpoint: Checkpoint, task: str, items: Sequence[Item], scorer: str | None, device: torch.device
) -> tuple[list[int], str]:
    """The index of the best choice for each item, and the scorer, which is by default the model's best."""
    scorer = scorer or best_scorer(checkpoint)
    if scorer == "connective" and task == "copa":
        model = checkpoint.load(heads={}).to(device)
        return probe.copa_zero_shot(model, checkpoint.tokenizer, items), scorer

    model = load(checkpoint, scorer).to(device)
    pairs = [(" ".join(context), choice) for item in items for *context, choice in item.sequences]
    scores = log_odds(model, checkpoint.tokenizer, pairs).view(len(items), -1)  # (items, choices)
    return scores.argmax(-1).tolist(), scorer
