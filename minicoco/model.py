"""BERT, RoBERTa and GPT-2 as one transformer.

    x = model(ids)           # (B, T) token ids -> (B, T, D), a vector for each token
    logits = model.logits(x)  # (B, T, V), a score for each token of the vocabulary

The three differ in little. BERT and RoBERTa are *encoders*: each token sees the whole text, and
the model is asked for the tokens that were hidden. GPT-2 is a *decoder*, or *causal*: each token
sees only the past, and the model is asked for the next one.

Shapes: B rows in a batch, T tokens in a row, D hidden size, H attention heads, V vocabulary.
On a first reading, skip what only adds speed: `wanted`, `cache`, `accelerated`, and all that follows `pool`.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from minicoco.packing import Batch, Grid
from minicoco.runtime.cache import Cache, Caches, grid_so_far
from minicoco.runtime.cpu import accelerated
from minicoco.runtime.precision import token_scores


@dataclass(frozen=True)
class Config:
    family: str  # "bert", "roberta" or "gpt2"
    vocabulary: int  # V
    hidden: int  # D
    inner: int  # the width of the feed-forward layers, usually 4 D
    layers: int
    heads: int  # H
    positions: int  # how many position vectors the model has learnt
    first_position: int  # RoBERTa keeps positions 0 and 1 for padding, and so counts from 2
    segments: int  # BERT has a vector for text A and one for text B; RoBERTa has 1, and GPT-2 has 0
    gelu: str  # "none" for the exact activation, "tanh" for GPT-2's approximation
    epsilon: float  # keeps LayerNorm from dividing by zero
    dropout: float

    @property
    def causal(self) -> bool:
        return self.family == "gpt2"

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


class Embeddings(nn.Module):
    """Attention knows nothing of order, so each token's vector also says where it stands."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        # The values are left empty, since `Checkpoint.load` fills in the pretrained ones.
        self.tokens = nn.Parameter(torch.empty(config.vocabulary, config.hidden))
        self.positions = nn.Parameter(torch.empty(config.positions, config.hidden))
        if not config.causal:
            self.segments = nn.Parameter(torch.empty(config.segments, config.hidden))
            self.norm = nn.LayerNorm(config.hidden, config.epsilon)

    def forward(self, ids: Tensor, positions: Tensor, segments: Tensor) -> Tensor:
        config = self.config
        x = F.embedding(ids, self.tokens)  # (B, T) -> (B, T, D)
        x = x + F.embedding(positions + config.first_position, self.positions)
        if not config.causal:
            segments = segments.clamp(max=config.segments - 1)  # RoBERTa uses its one vector for both texts
            x = self.norm(x + F.embedding(segments, self.segments))
        return F.dropout(x, config.dropout, self.training)


class Block(nn.Module):
    """One layer. Attention lets the tokens read each other, and a small network then works on each."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.qkv = nn.Linear(config.hidden, 3 * config.hidden)  # queries, keys and values in one product
        self.out = nn.Linear(config.hidden, config.hidden)
        self.norm1 = nn.LayerNorm(config.hidden, config.epsilon)
        self.up = nn.Linear(config.hidden, config.inner)
        self.down = nn.Linear(config.inner, config.hidden)
        self.norm2 = nn.LayerNorm(config.hidden, config.epsilon)

    def attend(self, x: Tensor, mask: Tensor, cache: Cache | None) -> Tensor:
        """softmax(q kᵀ / √(D/H)) v in each head, over the keys for which `mask` is true."""
        B, T, D = x.shape
        H = self.config.heads
        q, k, v = self.qkv(x).split(D, dim=2)  # each (B, T, D)
        q = q.view(B, T, H, D // H).transpose(1, 2)  # (B, H, T, D/H)
        k = k.view(B, T, H, D // H).transpose(1, 2)
        v = v.view(B, T, H, D // H).transpose(1, 2)
        if cache is not None:  # while generating, the earlier tokens' keys and values come first
            k, v = cache.extend(k, v)
        rate = self.config.dropout if self.training else 0.0
        y = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, dropout_p=rate)
        return y.transpose(1, 2).flatten(2)  # the heads side by side again: (B, T, D)

    def feed_forward(self, x: Tensor) -> Tensor:
        x = F.gelu(self.up(x), approximate=self.config.gelu)
        return F.dropout(self.down(x), self.config.dropout, self.training)

    def forward(
        self, x: Tensor, mask: Tensor, wanted: Tensor | None = None, cache: Cache | None = None
    ) -> Tensor:
        # Each of the two sublayers adds its result to x. GPT-2 normalises the input of a sublayer,
        # and BERT normalises the sum.
        norm_first = self.config.causal
        attended = self.attend(self.norm1(x) if norm_first else x, mask, cache)
        if wanted is not None:
            # After the last attention, no token reads another. So only the wanted ones need go on.
            x = x.flatten(0, 1)[wanted]  # (B, T, D) -> (B T, D) -> (wanted, D)
            attended = attended.flatten(0, 1)[wanted]
        x = x + F.dropout(self.out(attended), self.config.dropout, self.training)
        if norm_first:
            return x + self.feed_forward(self.norm2(x))
        x = self.norm1(x)
        return self.norm2(x + self.feed_forward(x))


class Transformer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.hidden, config.epsilon)  # for `logits`
        if not config.causal:
            self.transform = nn.Linear(config.hidden, config.hidden)  # for `logits`
            self.bias = nn.Parameter(torch.zeros(config.vocabulary))  # for `logits`
            self.pooler = nn.Linear(config.hidden, config.hidden)  # for `pool`
        self.heads = nn.ModuleDict()  # small output layers that objectives add, by name
        self.fresh: list[str] = []  # the parts that its checkpoint lacked, and that so hold random values

    def forward(self, ids: Tensor, segments: Tensor | None = None) -> Tensor:
        """(B, T) token ids -> (B, T, D). Each row is one sequence, with no padding.

        For "[CLS] text A [SEP] text B [SEP]", `segments` is 0 at the tokens of A and 1 at those of B."""
        _, T = ids.shape
        positions = torch.arange(T, device=ids.device)
        x = self.embeddings(ids, positions, torch.zeros_like(ids) if segments is None else segments)
        # mask[i, j] says whether token i may see token j.
        mask = torch.ones(T, T, dtype=torch.bool, device=ids.device)
        if self.config.causal:
            mask = mask.tril()  # only j <= i
        for block in self.blocks:
            x = block(x, mask)
        return x

    @accelerated
    def logits(self, x: Tensor) -> Tensor:
        """(..., D) -> (..., V). A token's score is the dot product of x with that token's own input
        embedding, so the two ends of the model share one matrix."""
        if self.config.causal:
            # Read this as F.linear(self.norm(x), self.embeddings.tokens). It only rounds less in 16 bits,
            # for which the norm's weights tell it where x is largest.
            return token_scores(self.norm(x), self.embeddings.tokens, self.norm.weight)
        x = F.gelu(self.transform(x), approximate=self.config.gelu)
        return F.linear(self.norm(x), self.embeddings.tokens, self.bias)

    def pool(self, x: Tensor) -> Tensor:
        """An encoder's summary of a whole text, from the vector of its first token, [CLS]."""
        return F.dropout(torch.tanh(self.pooler(x)), self.config.dropout, self.training)

    @accelerated
    def packed(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        """`forward` for many texts in each row (see packing.py), which is how training and generation
        run the model. It returns only the vectors that are asked for, as (len(batch.where), D).

        `caches` keeps each layer's keys and values for the batches that continue this one."""
        grid = batch.grid
        x = self.embeddings(grid.token, grid.position, grid.segment)
        mask = attention_mask(grid, grid_so_far(grid, caches), self.config.causal)
        for layer, block in enumerate(self.blocks):
            is_last = layer == len(self.blocks) - 1
            wanted = batch.where if is_last else None
            cache = None if caches is None else caches[layer]
            x = block(x, mask, wanted, cache)
        return x


def attention_mask(queries: Grid, keys: Grid, causal: bool) -> Tensor:
    """Whether each token of a packed row may see each other one, as (B, 1, queries, keys)."""
    # A grid stacks its fields along dimension 0, as (fields, B, T). packing.py has a picture of them.
    query = Grid(queries[:, :, None, :, None])  # each field is (B, 1, queries, 1)
    key = Grid(keys[:, :, None, None, :])  # each field is (B, 1, 1, keys)
    # A token belongs to the examples numbered from `start` up to `end`. A query that several
    # examples share has the same past in all of them, so it is enough to ask for the first.
    same_example = (key.start <= query.start) & (query.start < key.end)
    if not causal:
        return same_example
    not_future = key.position <= query.position
    return same_example & not_future
