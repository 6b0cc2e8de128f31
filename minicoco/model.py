"""BERT, RoBERTa and GPT-2 as one transformer.

The encoders normalise after each sublayer and see their whole example. The decoder normalises
before each sublayer and sees only what precedes. Shapes: R rows, W width of a row, K keys in a
row (W plus any cached), D hidden size, H heads, N targets, V vocabulary.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minicoco.packing import Batch
from minicoco.runtime.cache import Cache, Caches, grid_so_far
from minicoco.runtime.devices import dropout


@dataclass(frozen=True)
class Config:
    family: str  # "bert", "roberta" or "gpt2"; or "lstm", for lstm.py
    vocabulary: int
    hidden: int
    inner: int
    layers: int
    heads: int
    positions: int
    first_position: int  # RoBERTa counts from 2
    segments: int  # 2 in BERT, 1 in RoBERTa, 0 in GPT-2
    gelu: str  # "none" for the exact form, "tanh" for GPT-2's
    epsilon: float
    dropout: float

    @property
    def causal(self) -> bool:
        return self.family in ("gpt2", "lstm")

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


def attention_mask(queries: Tensor, keys: Tensor, causal: bool) -> Tensor:
    """(R, 1, W, K): whether each query may see each key. Both are columns of `Batch.grid`."""
    # A shared query asks as the first example of its span, since all of them see the same keys.
    _, position, _, example, _ = queries[:, :, None, :, None]
    _, key_position, _, start, end = keys[:, :, None, None, :]
    visible = (start <= example) & (example < end)
    return visible & (key_position <= position) if causal else visible


class Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.tokens = nn.Parameter(torch.empty(config.vocabulary, config.hidden))
        self.positions = nn.Parameter(torch.empty(config.positions, config.hidden))
        if not config.causal:
            self.segments = nn.Parameter(torch.empty(config.segments, config.hidden))
            self.norm = nn.LayerNorm(config.hidden, config.epsilon)

    def forward(self, grid: Tensor) -> Tensor:
        config, (token, position, segment, _, _) = self.config, grid
        x = F.embedding(token, self.tokens)  # (R, W, D)
        x = x + F.embedding(position + config.first_position, self.positions)
        if not config.causal:
            x = self.norm(x + F.embedding(segment.clamp(max=config.segments - 1), self.segments))
        return dropout(x, config.dropout * self.training)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.qkv = nn.Linear(config.hidden, 3 * config.hidden)
        self.out = nn.Linear(config.hidden, config.hidden)
        self.norm1 = nn.LayerNorm(config.hidden, config.epsilon)
        self.up = nn.Linear(config.hidden, config.inner)
        self.down = nn.Linear(config.inner, config.hidden)
        self.norm2 = nn.LayerNorm(config.hidden, config.epsilon)

    def attend(self, x: Tensor, mask: Tensor, cache: Cache | None, rate: float) -> Tensor:
        heads = self.config.heads
        qkv = self.qkv(x).unflatten(2, (3 * heads, -1))  # (R, W, 3H, D/H)
        q, k, v = (part.transpose(1, 2) for part in qkv.chunk(3, dim=2))  # (R, H, W, D/H)
        if cache is not None:
            k, v = cache.extend(qkv[:, :, heads:].transpose(1, 2)).chunk(2, dim=1)  # (R, H, K, D/H)
        y = F.scaled_dot_product_attention(q, k, v, mask, rate)
        return y.transpose(1, 2).flatten(2)  # (R, W, D)

    def feed_forward(self, x: Tensor, rate: float) -> Tensor:
        return dropout(self.down(F.gelu(self.up(x), approximate=self.config.gelu)), rate)

    def forward(self, x: Tensor, mask: Tensor, where: Tensor | None, cache: Cache | None) -> Tensor:
        gpt2, rate = self.config.causal, self.config.dropout * self.training
        y = self.attend(self.norm1(x) if gpt2 else x, mask, cache, rate)
        if where is not None:  # no later layer attends to the other tokens, so they stop here
            x, y = x.flatten(0, 1)[where], y.flatten(0, 1)[where]  # (N, D)
        x = x + dropout(self.out(y), rate)
        if gpt2:
            return x + self.feed_forward(self.norm2(x), rate)
        x = self.norm1(x)
        return self.norm2(x + self.feed_forward(x, rate))


class Transformer(nn.Module):
    fresh: list[str]  # the heads that its checkpoint lacked, and that started from random values

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.hidden, config.epsilon)  # just before the vocabulary
        if not config.causal:
            self.transform = nn.Linear(config.hidden, config.hidden)
            self.bias = nn.Parameter(torch.zeros(config.vocabulary))
            self.pooler = nn.Linear(config.hidden, config.hidden)
        self.heads = nn.ModuleDict()  # one for each objective that asks for it

    def forward(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        """(N, D): the last layer's vectors at `batch.where`. `caches` keeps each layer's keys and
        values for the batches that continue this one."""
        mask = attention_mask(batch.grid, grid_so_far(batch, caches), self.config.causal)
        x = self.embeddings(batch.grid)
        for i, block in enumerate(self.blocks):
            where = batch.where if i == self.config.layers - 1 else None
            x = block(x, mask, where, None if caches is None else caches[i])
        return x

    def logits(self, x: Tensor) -> Tensor:
        """(N, D) -> (N, V). The output matrix is the input embedding."""
        if self.config.causal:
            return F.linear(self.norm(x), self.embeddings.tokens)
        x = self.norm(F.gelu(self.transform(x), approximate=self.config.gelu))
        return F.linear(x, self.embeddings.tokens, self.bias)

    def pool(self, x: Tensor) -> Tensor:
        """An encoder's summary of a sequence, from the vector of its [CLS]."""
        return dropout(torch.tanh(self.pooler(x)), self.config.dropout * self.training)
