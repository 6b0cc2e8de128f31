"""Does this help or hurt that? An EIGEN model can be asked without having it write anything.

Score the same target event under a relation and under its opposite. If the two are equally likely
beforehand, then by Bayes' rule

    P(helps) = p(target | source, helps) / (p(target | source, helps) + p(target | source, hurts))

Unlike the polarity of a written answer, this needs no word such as "more" in either event.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from tqdm import tqdm

from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import OPPOSITE, Influence
from minicoco.model import Transformer
from minicoco.packing import pack
from minicoco.runtime import devices
from minicoco.support.messages import InputError, say
from minicoco.task import token_loss

BATCH = 64  # samples


@torch.no_grad()
def log_probabilities(model: Transformer, checkpoint: Checkpoint, samples: Sequence[Influence]) -> Tensor:
    """(samples, 2): log p(target) under each sample's own relation, and under the opposite one."""
    samples = [_checked(sample, checkpoint) for sample in samples]
    # Sorting brings the samples of a passage together, so that packing computes it once.
    order = sorted(range(len(samples)), key=lambda i: (samples[i].passage, samples[i].source))
    device = devices.of(model)
    result = torch.empty(len(samples), 2)
    cut = 0
    for first in tqdm(range(0, len(order), BATCH), unit="batch", delay=2, leave=False, disable=None):
        chosen = order[first : first + BATCH]
        examples = []
        for i in chosen:
            examples += eigen.under_both_signs(samples[i], checkpoint.tokenizer)
        cut += sum(example.cut for example in examples[::2])
        tokens = [[token for _, token in example.targets["sign"]] for example in examples]

        x = model.packed(devices.move(pack(examples, ["sign"], causal=True), device))
        losses, _ = token_loss(model, x, torch.tensor(sum(tokens, []), device=device))
        # log p(target) is the sum of its tokens' log-probabilities, and a loss is minus one of those.
        sums = [-part.sum() for part in losses.cpu().split([len(answer) for answer in tokens])]
        result[chosen] = torch.stack(sums).view(-1, 2)
    if cut:
        say(f"{cut} samples were cut to fit the model's {checkpoint.tokenizer.max_length} positions")
    return result


def confidence(model: Transformer, checkpoint: Checkpoint, samples: Sequence[Influence]) -> list[float]:
    """For each sample, the probability that its relation holds rather than the opposite one."""
    return log_probabilities(model, checkpoint, samples).softmax(1)[:, 0].tolist()


def _checked(sample: Influence, checkpoint: Checkpoint) -> Influence:
    sample = eigen.as_trained(sample, checkpoint)
    if sample.relation not in OPPOSITE:
        raise InputError(f"{sample.relation!r} has no opposite; only {', '.join(OPPOSITE)} have a sign")
    if not (isinstance(sample.target, str) and sample.target.strip()):
        raise InputError(f"a sign needs a target event: {sample}")
    return sample
