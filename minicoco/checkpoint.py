"""Open a pretrained model, and save a trained one.

    checkpoint = Checkpoint("google-bert/bert-base-uncased")  # or a folder, such as a run's --out
    model = checkpoint.load()
    ids = checkpoint.tokenizer.encode("i miss the bus")

A checkpoint is a folder in Hugging Face's layout, so `transformers` opens ours and we open theirs:

    config.json          the model's family and sizes, and under "minicoco" how it was trained here
    model.safetensors    the weights, by name
    tokenizer.json       how text becomes token ids

The details of those files are in runtime/, and none of them is needed to follow the methods.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from minicoco.model import Transformer
from minicoco.runtime import folders
from minicoco.runtime.configs import ConfigFile
from minicoco.runtime.heads import build_heads, describe_heads, stored_heads
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.runtime.tokenizer_files import TokenizerFiles
from minicoco.runtime.weights import StoredWeights, write_weights
from minicoco.support.messages import InputError, say
from minicoco.task import Heads, next_head


class Checkpoint:
    """Opening one reads everything but the weights. Give `causal` to insist on a decoder or an encoder."""

    def __init__(self, name: str | Path, causal: bool | None = None) -> None:
        self.name = name
        # The weights may be gigabytes, so make sure that the model is of use before fetching them.
        config = ConfigFile(folders.fetch_config(name)).config
        if causal is not None and causal != config.causal:
            wanted = "a GPT-2" if causal else "a BERT or RoBERTa"
            raise InputError(f"{name} is a {config.family} model, and this needs {wanted} model")

        self.folder = folders.fetch(name)
        self.files = folders.files_in(self.folder)
        self.config_file = ConfigFile(self.folder)
        self.config = self.config_file.config
        self.notes = self.config_file.notes  # how minicoco trained it; empty for any other model
        self.tokenizer_files = TokenizerFiles(self.config_file)
        self._next_sentence: dict[str, Tensor] = {}
        if self.tokenizer.size > self.config.vocabulary:
            raise InputError(f"{name}: the tokenizer has more tokens than the model")

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizer_files.tokenizer

    def checksum(self) -> str:
        """By which a resumed run knows the model that it started from, wherever that has moved."""
        return folders.checksum_of(self.files)

    def next_head(self) -> str | None:
        """Which head it has for whether one text follows another: "next", "next-sentence" or None."""
        kind, _ = self._stored().next_head()
        return kind

    def load(self, heads: Heads | None = None, dropout: float | None = None) -> Transformer:
        """The model, on the CPU and in evaluation mode.

        It has the heads that it was trained with or, if `heads` is given, exactly those."""
        stored = self._stored()
        self._next_sentence = {name: x.clone() for name, x in stored.next_sentence().items()}  # for `save`
        config = self.config if dropout is None else replace(self.config, dropout=dropout)
        with torch.device("meta"):  # shapes without values, which are about to be replaced anyway
            model = self.config_file.family.build(config)
        if heads is None:
            model.heads = stored_heads(self.name, self.config_file, stored.of_heads())
        else:
            model.heads = build_heads(heads, config.hidden)
            _, head_start = stored.next_head()
            for name, build in heads.items():
                if build is next_head and name not in stored.of_heads():
                    stored.tensors |= {f"heads.{name}.{key}": x.clone() for key, x in head_start.items()}

        # A new task needs heads that no checkpoint has yet. Any other missing weight is an error.
        blank = model.state_dict()
        weights: dict[str, Tensor] = {}
        model.fresh = []
        for part, prefixes in _optional_parts(model).items():
            names = [name for name in blank if name.startswith(prefixes)]
            if names and not any(name in stored for name in names):
                weights |= {name: _initial(name, blank[name]) for name in names}
                model.fresh.append(part)
        for name in blank:
            if name not in weights:
                weights[name] = stored.take(name, like=blank[name])
        stored.check_all_taken()

        if model.fresh:
            say(f"{self.name} lacks these heads, which start from random values: {', '.join(model.fresh)}")
        model.load_state_dict(weights, assign=True)
        return model.eval()

    def save(self, model: Transformer, out: Path, notes: dict[str, Any]) -> None:
        """Write `model` to the folder `out`, with this checkpoint's configuration and tokenizer."""
        self.tokenizer_files.save(out)
        self.config_file.save(out, notes, describe_heads(model.heads), self.tokenizer.ends)
        # Without `next`, CoCoLM passes BERT's next-sentence head on, for a later task to start from.
        passes_on = notes.get("task") == "cocolm" and "next" not in model.heads
        write_weights(out, model, self.config_file.family, self._next_sentence if passes_on else {})

    def _stored(self) -> StoredWeights:
        return StoredWeights(self.name, self.folder, self.config_file.family)


def _optional_parts(model: Transformer) -> dict[str, tuple[str, ...]]:
    """The parts that a checkpoint may lack, and how the names of their weights begin."""
    parts: dict[str, tuple[str, ...]] = {f"{name} head": (f"heads.{name}.",) for name in model.heads}
    if not model.config.causal:
        parts["pooler"] = ("pooler.",)
        parts["vocabulary head"] = ("transform.", "norm.", "bias")
    return parts


def _initial(name: str, blank: Tensor) -> Tensor:
    """An objective's head keeps the values that it was built with. The others start as BERT's did."""
    if not blank.is_meta:
        return blank
    if blank.ndim == 2:
        return 0.02 * torch.randn(blank.shape)
    return torch.ones(blank.shape) if name == "norm.weight" else torch.zeros(blank.shape)
