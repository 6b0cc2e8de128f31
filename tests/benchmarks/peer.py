"""The papers' training done with `transformers`: as an expert would set it up, and as it comes.

Every set-up gets minicoco's examples, losses, fused AdamW and precision, with SDPA and dynamic padding,
and beside a GPU also background loading.
"""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.fx.experimental import _config as shape_config
from torch.utils.data import DataLoader

from minicoco.packing import padded_size
from minicoco.runtime import cpu, devices
from minicoco.task import IGNORE
from minicoco.training.compiling import graphed
from minicoco.training.loop import learning_rate, make_optimizer

POOL = 50  # batches that are sorted together, as in the Trainer's group_by_length


@dataclass(frozen=True)
class Setup:
    # It sorts the examples by length, runs the vocabulary head on the targets alone, and keeps freed memory.
    expert: bool
    # "model" is torch.compile on the whole model, with its CUDA graphs. "layers" compiles as minicoco does:
    # each layer, and then one CUDA graph for the whole step, the optimiser included.
    compiled: str | None = None


class Stop(Exception):
    """An `after_step` raises this to end a run, the peer's or minicoco's."""


class CoCoLM(nn.Module):
    def __init__(self, source, task):
        super().__init__()
        self.model = transformers.AutoModelForMaskedLM.from_pretrained(
            source.folder, attn_implementation="sdpa"
        )
        self.config = source.config
        ours = source.load(task.heads)  # for the three small layers that such a model lacks
        self.pooler, self.heads = ours.pooler, ours.heads

    def layers(self):
        return [self.model.base_model.embeddings, *self.model.base_model.encoder.layer]

    def forward(self, tokens, mask, segments, where, mlm, relation, cooccurrence):
        width = tokens.size(1)
        x = self.model.base_model(
            tokens,
            attention_mask=mask.bool()[:, None, None, :].repeat(1, 1, width, 1),
            token_type_ids=segments.clamp(max=self.config.segments - 1),
        ).last_hidden_state
        return self.loss(x[:, 0], x.flatten(0, 1)[where], mlm, relation, cooccurrence)

    def loss(self, first, x, mlm, relation, cooccurrence):
        head = self.model.cls if self.config.family == "bert" else self.model.lm_head
        pooled = F.dropout(self.pooler(first).tanh(), self.config.dropout, self.training)
        return (
            F.cross_entropy(head(x), mlm)
            + F.cross_entropy(self.heads["relation"](x), relation, reduction="sum") / len(first)
            + F.cross_entropy(self.heads["cooccurrence"](pooled), cooccurrence)
        )


class Eigen(nn.Module):
    def __init__(self, source, task):
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(source.folder, attn_implementation="sdpa")

    def layers(self):
        return list(self.model.transformer.h)

    def forward(self, tokens, mask, segments, where, lm):
        # The padding is on the right, where no real token looks, so all rows have the same mask.
        width = tokens.size(1)
        past = torch.ones(1, 1, width, width, dtype=torch.bool, device=tokens.device).tril()
        x = self.model.transformer(tokens, attention_mask=past, use_cache=False).last_hidden_state
        return self.loss(x.flatten(0, 1)[where], lm)

    def loss(self, x, lm):
        return F.cross_entropy(self.model.lm_head(x), lm)


def network(source, task):
    return (Eigen if source.config.causal else CoCoLM)(source, task).train()


class Padded(list):
    """The arguments of a network's `forward`."""

    def tensors(self):  # as `graphed` asks
        return self


def pad(examples, setup):
    """Tokens, mask and segments, each (examples, longest). Then the places that the heads run on, and
    each objective's labels. Compiled code gets few shapes."""
    multiple = 8 if setup.compiled else 1
    width = -(-max(len(example.tokens) for example in examples) // multiple) * multiple
    tokens, mask, segments = np.zeros((3, len(examples), width), dtype=np.int64)
    labels = {name: np.full_like(tokens, IGNORE) for name in examples[0].targets}
    for row, example in enumerate(examples):
        length = len(example.tokens)
        tokens[row, :length], mask[row, :length] = example.tokens, 1
        segments[row, example.text_b or length : length] = 1
        for name, targets in example.targets.items():
            for index, label in targets:
                labels[name][row, index] = label

    where = np.arange(tokens.size)
    if setup.expert:  # every target of `relation` is one of `mlm` too
        is_target = next(iter(labels.values())).ravel() != IGNORE
        size = padded_size(int(is_target.sum()), fixed=bool(setup.compiled))
        where = np.argsort(~is_target, kind="stable")[:size]  # the targets, and then others as padding
    kept = [x[:, 0].copy() if name == "cooccurrence" else x.ravel()[where] for name, x in labels.items()]
    return [tokens, mask, segments, where, *kept]


def pool(task, items, size, setup, rng):
    """POOL batches of (item, the seed of its mask). An expert's go from the shortest to the longest."""
    drawn = []
    while len(drawn) < POOL * size:
        drawn += rng.sample(items, min(len(items), POOL * size - len(drawn)))
    pairs = [(item, rng.random()) for item in drawn]
    if setup.expert:
        pairs.sort(key=lambda pair: len(encode(task, *pair).tokens))
    return [pairs[first : first + size] for first in range(0, len(pairs), size)]


def encode(task, item, seed):
    return task.encode(item, Random(seed))[0]


def train(source, task, batches, settings, setup, after_step):
    """A step for each of `batches`, which come from `pool`. Then it calls `after_step(step, network)`."""
    device = devices.choose()
    gpu = device.type == "cuda"
    torch.manual_seed(settings.seed)
    net = forward = network(source, task).to(device)
    parameters = list(net.parameters())
    optimizer = make_optimizer(net, settings, device)
    if setup.expert and not gpu:
        cpu.keep_freed_memory()
    torch.backends.cuda.enable_cudnn_sdp(bool(setup.compiled))  # it plans anew for each shape
    if setup.compiled:
        torch._dynamo.config.specialize_float = True
        shape_config.use_duck_shape = False
    if setup.compiled == "model":
        forward = torch.compile(net, mode="reduce-overhead", dynamic=True)
    if setup.compiled == "layers":
        for layer in net.layers():
            layer.compile(dynamic=True)
        net.loss = torch.compile(net.loss, dynamic=True)

    def update(padded, _):
        with devices.autocast(device, settings.precision):
            loss = forward(*padded[0])
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, settings.clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    run = graphed(update) if gpu and setup.compiled == "layers" else update
    unused = torch.zeros(1, device=device)  # in place of minicoco's counts
    loader = DataLoader(
        batches,
        batch_size=None,
        collate_fn=lambda pairs: pad([encode(task, *pair) for pair in pairs], setup),
        **({"num_workers": 8, "multiprocessing_context": "fork"} if gpu else {}),
    )
    with suppress(Stop):
        for step, arrays in enumerate(loader):
            for group in optimizer.param_groups:
                group["lr"].fill_(learning_rate(step, len(batches), settings))
            run([Padded(devices.send(torch.from_numpy(x), device) for x in arrays)], unused)
            after_step(step + 1, net)
