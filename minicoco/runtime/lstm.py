"""EIGEN's sequence-to-sequence baseline (§4.1, Appendix A.2): LSTMs with Luong's global attention.

It takes the same packed batches as the transformer and has the same two methods, so training and
generation need not know the difference. Shapes: E examples, S source length, T target length.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from minicoco.model import Config
from minicoco.packing import Batch, Grid
from minicoco.runtime.cache import Caches, grid_so_far
from minicoco.runtime.dropout import dropout


def unpack(batch: Batch, grid: Grid) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Give each example that has a target a row of its own.

    Returns the tokens (E, length), where each row's source (segment 0) ends (E,), and for each
    target its row (N,) and how many tokens it comes after the source (N,).
    """
    token, position, segment, start, end = grid.fields.flatten(1)
    _, at, _, owner, _ = batch.grid.fields.flatten(1)[:, batch.where]
    # The first slot's example always gets a row, since an LSTM takes no empty batch.
    numbers, row = torch.cat([start[:1], owner]).unique(return_inverse=True)
    example, slot = ((start <= numbers[:, None]) & (numbers[:, None] < end)).nonzero().unbind(1)
    text = token.new_zeros(len(numbers), int(position.max()) + 1)
    text[example, position[slot]] = token[slot]
    in_source = position[slot] * (segment[slot] == 0)
    last = torch.zeros_like(numbers).scatter_reduce(0, example, in_source, "amax")
    return text, last, row[1:], at - last[row[1:]]


class Seq2Seq(nn.Module):
    """`config.inner` is the size of a word vector."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden
        self.words = nn.Parameter(torch.empty(config.vocabulary, config.inner).uniform_(-0.1, 0.1))
        self.encoder = nn.LSTM(config.inner, hidden // 2, config.layers, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTM(config.inner, hidden, config.layers, batch_first=True)
        self.query = nn.Linear(hidden, hidden, bias=False)
        self.combine = nn.Linear(2 * hidden, hidden)
        self.output = nn.Linear(hidden, config.vocabulary)
        self.heads = nn.ModuleDict()

    @torch.autocast("cuda", enabled=False)  # it would run cuDNN's LSTM in fp16, even if asked for bf16
    def packed(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        """The source's last token starts the decoder. Of earlier batches only the tokens are cached."""
        text, last, row, step = unpack(batch, grid_so_far(batch.grid, caches))
        rate = self.config.dropout
        source = pack_padded_sequence(
            dropout(F.embedding(text, self.words), rate, self.training), last.cpu() + 1, True, False
        )
        encoded, state = self.encoder(source)
        memory = pad_packed_sequence(encoded, batch_first=True)[0]  # (E, S, D)
        state = tuple(torch.cat([x[0::2], x[1::2]], dim=2) for x in state)  # both directions of a layer
        columns = last[:, None] + torch.arange(1 + max(step.tolist(), default=0), device=last.device)
        written = text.gather(1, columns.clamp(max=text.size(1) - 1))  # (E, T)
        h = self.decoder(dropout(F.embedding(written, self.words), rate, self.training), state)[
            0
        ]  # (E, T, D)

        # c = softmax(h W memoryᵀ) memory, and the output is tanh(W_c [c; h]).
        real = torch.arange(memory.size(1), device=last.device) <= last[:, None, None]
        context = F.scaled_dot_product_attention(self.query(h), memory, memory, real, scale=1.0)
        return dropout(
            torch.tanh(self.combine(torch.cat([context, h], dim=2)[row, step])), rate, self.training
        )

    def logits(self, x: Tensor) -> Tensor:
        return self.output(x)
