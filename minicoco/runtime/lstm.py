"""EIGEN's sequence-to-sequence baseline (§4.1, Appendix A.2): LSTMs with Luong's global attention.

One LSTM reads the prompt, and another writes the answer while it looks back at what the first read.
The model takes the same packed batches as the transformer and has the same `packed` and `logits`, so
training and generation need not know the difference.

Shapes: E examples, P prompt length, A answer length, D hidden size, N targets.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from minicoco.packing import Batch, Grid
from minicoco.runtime.cache import Caches, grid_so_far
from minicoco.runtime.tensors import write_tensors
from minicoco.support.files import write_json

# These three are those of Appendix A.2.
HIDDEN = 500
WORD_SIZE = 300
LAYERS = 2

END = "<end of text>"  # it has spaces in it, so no text can spell it

ReadVectors = Callable[[Collection[str], int], dict[str, list[float]]]  # words and a size -> their vectors


@dataclass(frozen=True)
class Config:
    vocabulary: int
    hidden: int
    word_size: int
    layers: int
    dropout: float = 0.3
    max_length: int = 1024

    family = "lstm"
    causal = True


# What config.json calls those fields.
STORED = dict(
    vocabulary="vocabulary",
    hidden="hidden",
    word_size="inner",
    layers="layers",
    dropout="dropout",
    max_length="positions",
)


def read_config(raw: dict[str, Any]) -> Config:
    return Config(**{name: raw["sizes"][key] for name, key in STORED.items()})


class Seq2Seq(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        D = config.hidden
        self.words = nn.Parameter(torch.empty(config.vocabulary, config.word_size).uniform_(-0.1, 0.1))
        self.encoder = nn.LSTM(config.word_size, D // 2, config.layers, batch_first=True, bidirectional=True)
        self.decoder = nn.LSTM(config.word_size, D, config.layers, batch_first=True)
        self.query = nn.Linear(D, D, bias=False)
        self.combine = nn.Linear(2 * D, D)
        self.output = nn.Linear(D, config.vocabulary)
        self.heads = nn.ModuleDict()

    def embed(self, tokens: Tensor) -> Tensor:
        return F.dropout(F.embedding(tokens, self.words), self.config.dropout, self.training)

    def read(self, text: Tensor, lengths: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """A vector for each token of the prompts (E, P, D), and the state that the decoder starts from."""
        prompts = pack_padded_sequence(
            self.embed(text), lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        encoded, state = self.encoder(prompts)
        memory, _ = pad_packed_sequence(encoded, batch_first=True)
        # Each layer of the decoder gets both directions of that layer of the encoder, side by side.
        return memory, tuple(torch.cat([x[0::2], x[1::2]], dim=2) for x in state)

    @torch.autocast("cuda", enabled=False)  # it would run cuDNN's LSTM in fp16, even if asked for bf16
    def packed(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        """(N, D), a vector for each target. Of earlier batches, only the tokens are cached."""
        text, last, row, step = unpack(batch, grid_so_far(batch.grid, caches))
        memory, state = self.read(text, lengths=last + 1)

        # The prompt's last token starts the decoder, and the answer so far follows it.
        steps = 1 + max(step.tolist(), default=0)
        columns = last[:, None] + torch.arange(steps, device=last.device)
        written = text.gather(1, columns.clamp(max=text.size(1) - 1))  # (E, A)
        h, _ = self.decoder(self.embed(written), state)  # (E, A, D)

        # Attention: c = softmax(h W memoryᵀ) memory, and the output is tanh(W_c [c; h]).
        in_prompt = torch.arange(memory.size(1), device=last.device) <= last[:, None, None]  # (E, 1, P)
        context = F.scaled_dot_product_attention(self.query(h), memory, memory, in_prompt, scale=1.0)
        both = torch.cat([context, h], dim=2)[row, step]  # (E, A, 2 D) -> (N, 2 D)
        return F.dropout(torch.tanh(self.combine(both)), self.config.dropout, self.training)

    def logits(self, x: Tensor) -> Tensor:
        return self.output(x)


def unpack(batch: Batch, grid: Grid) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """An LSTM has no mask to keep packed examples apart, so give each that has a target its own row.

    Returns the tokens (E, length), the index of each prompt's last token (E,), and for each target its
    row (N,) and how many tokens it comes after that last one (N,)."""
    slots = Grid(grid.fields.flatten(1))
    targets = Grid(batch.grid.fields.flatten(1)[:, batch.where])
    # The first slot's example always gets a row, since an LSTM takes no empty batch.
    numbers, rows = torch.cat([slots.start[:1], targets.start]).unique(return_inverse=True)
    target_row = rows[1:]

    belongs = (slots.start <= numbers[:, None]) & (numbers[:, None] < slots.end)  # (E, slots)
    row, slot = belongs.nonzero().unbind(1)
    position = slots.position[slot]
    text = slots.token.new_zeros(len(numbers), int(slots.position.max()) + 1)
    text[row, position] = slots.token[slot]

    prompt_position = position.where(slots.segment[slot] == 0, 0)
    last = torch.zeros_like(numbers).scatter_reduce(0, row, prompt_position, "amax")
    return text, last, target_row, targets.position - last[target_row]


def create(folder: Path, texts: Iterable[str], seed: int, read_vectors: ReadVectors | None = None) -> None:
    """Write an untrained model for the words of `texts`, which `Checkpoint` then opens like any other."""
    tokenizer = _word_tokenizer(texts)
    vocabulary = tokenizer.get_vocab()
    config = Config(len(vocabulary), HIDDEN, WORD_SIZE, LAYERS)
    torch.manual_seed(seed)
    model = Seq2Seq(config)
    if read_vectors is not None:
        for word, vector in read_vectors(vocabulary, config.word_size).items():
            model.words.data[vocabulary[word]] = torch.tensor(vector)

    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {key: getattr(config, name) for name, key in STORED.items()}
    write_json(folder / "config.json", {"model_type": config.family, "sizes": sizes})
    write_tensors(folder / "model.safetensors", model.state_dict(), {"format": "pt"})


def _word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    """A token is a whole word in lower case, or a mark."""
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    marks = pre_tokenizers.Split(Regex("[.,?]"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marks])
    tokenizer.decoder = decoders.WordPiece(cleanup=True)  # no space before a mark
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>", END], show_progress=False)
    tokenizer.train_from_iterator(set(texts), trainer)
    return tokenizer
