"""Read and write Hugging Face model folders: config.json, safetensors and tokenizer files."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from minicoco.model import Config, Transformer
from minicoco.runtime.lstm import Seq2Seq
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.support.files import atomic, write_json
from minicoco.support.messages import InputError, say
from minicoco.task import Heads

FORMAT = 1  # of what this project adds to a folder
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
FILES = ["config.json", "model.safetensors", "model-*.safetensors", *TOKENIZER_FILES]
ARCHITECTURES = {"bert": "BertForMaskedLM", "roberta": "RobertaForMaskedLM", "gpt2": "GPT2LMHeadModel"}

# Our name -> theirs, "~" being the prefix of the body and "#" the layer. Several names are stacked.
ENCODER = {
    "embeddings.tokens": "~embeddings.word_embeddings.weight",
    "embeddings.positions": "~embeddings.position_embeddings.weight",
    "embeddings.segments": "~embeddings.token_type_embeddings.weight",
    "embeddings.norm": "~embeddings.LayerNorm",
    "blocks.#.qkv": " ".join(f"~encoder.layer.#.attention.self.{x}" for x in ("query", "key", "value")),
    "blocks.#.out": "~encoder.layer.#.attention.output.dense",
    "blocks.#.norm1": "~encoder.layer.#.attention.output.LayerNorm",
    "blocks.#.up": "~encoder.layer.#.intermediate.dense",
    "blocks.#.down": "~encoder.layer.#.output.dense",
    "blocks.#.norm2": "~encoder.layer.#.output.LayerNorm",
    "pooler": "~pooler.dense",
}
NAMES = {
    "bert": ENCODER
    | {
        "transform": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "bias": "cls.predictions.bias",
    },
    "roberta": ENCODER | {"transform": "lm_head.dense", "norm": "lm_head.layer_norm", "bias": "lm_head.bias"},
    "gpt2": {
        "embeddings.tokens": "~wte.weight",
        "embeddings.positions": "~wpe.weight",
        "blocks.#.qkv": "~h.#.attn.c_attn",
        "blocks.#.out": "~h.#.attn.c_proj",
        "blocks.#.norm1": "~h.#.ln_1",
        "blocks.#.up": "~h.#.mlp.c_fc",
        "blocks.#.down": "~h.#.mlp.c_proj",
        "blocks.#.norm2": "~h.#.ln_2",
        "norm": "~ln_f",
    },
}
SPELLINGS = {  # other ways that files name the same tensor, the tied copies among them
    r"^(bert|roberta|transformer)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.decoder\.bias$": ".bias",
    r".*\.decoder\.weight$": "embeddings.word_embeddings.weight",
    r"^lm_head\.weight$": "wte.weight",
}
# Buffers, BERT's next-sentence head, and our own heads for other tasks.
UNUSED = (
    r"embeddings\.(position|token_type)_ids|h\.\d+\.attn\.(masked_)?bias|(cls\.seq_relationship|heads)\..*"
)
GELUS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
ASSUMED = {  # options of transformers that model.py does not implement
    "tie_word_embeddings": True,
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


class Checkpoint:
    """A model folder, by path or hub name. Opening it reads everything but the weights."""

    def __init__(self, name: str | Path, causal: bool | None = None) -> None:
        self.name, self.folder = name, _locate(str(name))
        self.files = [file for pattern in FILES for file in sorted(self.folder.glob(pattern))]
        path = self.folder / "config.json"
        try:
            self.raw = json.loads(path.read_bytes())
            self.config = _read_config(self.raw)
        except KeyError as error:
            raise InputError(f"{path} lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: {error}") from None
        if causal is not None and causal != self.config.causal:
            wanted = "a GPT-2" if causal else "a BERT or RoBERTa"
            raise InputError(f"{name} is a {self.config.family} model, and this needs {wanted} model")
        self.notes: dict[str, Any] = self.raw.get("minicoco", {})  # how minicoco trained it
        if self.notes.get("format", FORMAT) > FORMAT:
            raise InputError(f"{name} was saved by a newer minicoco; upgrade to open it")
        self.tokenizer = Tokenizer(self.folder / "tokenizer.json", self.config.family, self.config.max_length)
        if self.tokenizer.size > self.config.vocabulary:
            raise InputError(f"{name}: the tokenizer has more tokens than the model")

    def load(self, heads: Heads | None = None, dropout: float | None = None) -> Transformer:
        """The model in evaluation mode. `heads` build the extra heads from the hidden size."""
        config = self.config if dropout is None else replace(self.config, dropout=dropout)
        with torch.device("meta"):  # no time or memory for values that are about to be replaced
            model = cast(Transformer, Seq2Seq(config)) if config.family == "lstm" else Transformer(config)
        model.heads.update({name: build(config.hidden) for name, build in (heads or {}).items()})
        found, blank = self._read_tensors(), model.state_dict()
        theirs = {ours: [_plain(name) for name in self._names(ours)] for ours in blank}

        optional: dict[str, tuple[str, ...]] = {f"{name} head": (f"heads.{name}.",) for name in model.heads}
        if not config.causal:
            optional |= {"pooler": ("pooler.",), "vocabulary head": ("transform.", "norm.", "bias")}
        state, fresh = dict[str, Tensor](), []
        for head, prefixes in optional.items():
            keys = [ours for ours in blank if ours.startswith(prefixes)]
            if not any(name in found for ours in keys for name in theirs[ours]):
                state |= {ours: _initial(ours, blank[ours]) for ours in keys}
                fresh.append(head)

        for ours in sorted(blank.keys() - state.keys()):
            parts = []
            for name, like in zip(theirs[ours], self._split(ours, blank[ours]), strict=True):
                if name not in found:
                    raise InputError(f"{self.name} lacks the weight {name}")
                if found[name].shape != like.shape:
                    shapes = f"{list(found[name].shape)}, not {list(like.shape)}"
                    raise InputError(f"{self.name}: the weight {name} has the shape {shapes}")
                parts.append(self._orient(ours, found.pop(name)))
            state[ours] = (torch.cat(parts) if parts[1:] else parts[0]).float().contiguous()
        if unknown := [name for name in found if not re.fullmatch(UNUSED, name)]:
            raise InputError(f"{self.name} has a weight that its architecture does not: {unknown[0]}")
        if fresh:
            say(f"{self.name} lacks these heads, which start from random values: {', '.join(fresh)}")
        model.load_state_dict(state, assign=True)
        model.fresh = fresh
        return model.eval()

    def save(self, model: Transformer, out: Path, notes: dict[str, Any]) -> None:
        """Write `model` with this folder's configuration and tokenizer, for us or `transformers`."""
        for name in TOKENIZER_FILES:
            if (self.folder / name).exists():
                with atomic(out / name) as scratch:
                    shutil.copyfile(self.folder / name, scratch)
        raw = self.raw | {key: "float32" for key in ("dtype", "torch_dtype") if key in self.raw}
        raw |= {
            "architectures": [ARCHITECTURES.get(self.config.family, "Seq2Seq")],
            "minicoco": {"format": FORMAT} | notes,
        }
        write_json(out / "config.json", raw)
        tensors = {
            name: part.contiguous()
            for ours, tensor in model.state_dict().items()
            for name, part in zip(self._names(ours), self._split(ours, tensor), strict=True)
        }
        write_tensors(out / "model.safetensors", tensors, {"format": "pt"})

    def _names(self, ours: str) -> list[str]:
        if ours.startswith("heads.") or self.config.family not in NAMES:
            return [ours]
        family, layer = self.config.family, re.sub(r"\D", "", ours.split(".norm")[0])
        module, kind = re.findall(r"(.+?)(\.weight|\.bias)?$", re.sub(r"\.\d+\.", ".#.", ours))[0]
        prefix = "transformer." if self.config.causal else f"{family}."
        return [
            name + kind for name in NAMES[family][module].replace("#", layer).replace("~", prefix).split()
        ]

    def _orient(self, ours: str, tensor: Tensor) -> Tensor:
        """GPT-2's files hold the transpose of each matrix in a block."""
        return tensor.t() if self.config.causal and ours.startswith("blocks.") else tensor

    def _split(self, ours: str, tensor: Tensor) -> list[Tensor]:
        """Our tensor as the file holds it."""
        count = len(self._names(ours))
        return [self._orient(ours, part) for part in (tensor.chunk(count) if count > 1 else [tensor])]

    def _read_tensors(self) -> dict[str, Tensor]:
        whole, found = self.folder / "model.safetensors", dict[str, Tensor]()
        paths = [whole] if whole.exists() else sorted(self.folder.glob("model-*.safetensors"))
        if not paths:
            raise InputError(f"{self.name} has no model.safetensors; pickled weights are not read")
        for path in paths:
            for name, tensor in read_tensors(path).items():
                twin = found.setdefault(_plain(name), tensor)
                if twin is not tensor and not torch.equal(twin, tensor):
                    raise InputError(f"{path}: {name} differs from the weight that it must be tied to")
        return found


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged or incomplete: {error}") from None


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    try:
        with atomic(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would leave the file to its owner alone
            save_file(tensors, scratch, metadata)
            scratch.chmod(mode)
    except SafetensorError as error:
        raise InputError(f"cannot write {path}: {error}") from None


def _locate(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download  # slow to import, and a folder does not need it

    try:
        return Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # its errors share no base class
        reason = " ".join(str(error).split())[:160]
        raise InputError(
            f"{name} is no folder, and the Hugging Face hub did not supply it: {reason}"
        ) from None


def _read_config(raw: dict[str, Any]) -> Config:
    family = raw["model_type"]
    if family == "lstm":
        return Config(**raw["sizes"])
    if family not in NAMES:
        raise ValueError(f"the architecture {family} is not supported; use {', '.join(NAMES)}")
    for key, value in ASSUMED.items():
        if raw.get(key, value) != value and (family, key) != ("gpt2", "is_decoder"):
            raise ValueError(f"{key} = {raw[key]} is not supported")
    gpt2 = family == "gpt2"
    activation = raw["activation_function" if gpt2 else "hidden_act"]
    if activation not in GELUS:
        raise ValueError(f"the activation {activation} is not supported")
    return Config(
        family=family,
        vocabulary=raw["vocab_size"],
        hidden=raw["n_embd" if gpt2 else "hidden_size"],
        inner=(raw.get("n_inner") or 4 * raw["n_embd"]) if gpt2 else raw["intermediate_size"],
        layers=raw["n_layer" if gpt2 else "num_hidden_layers"],
        heads=raw["n_head" if gpt2 else "num_attention_heads"],
        positions=raw["n_positions" if gpt2 else "max_position_embeddings"],
        first_position=raw.get("pad_token_id", 1) + 1 if family == "roberta" else 0,
        segments=0 if gpt2 else raw["type_vocab_size"],
        gelu=GELUS[activation],
        epsilon=raw["layer_norm_epsilon"] if gpt2 else raw.get("layer_norm_eps", 1e-12),
        dropout=raw.get("resid_pdrop" if gpt2 else "hidden_dropout_prob", 0.1),
    )


def _plain(name: str) -> str:
    for pattern, replacement in SPELLINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def _initial(name: str, blank: Tensor) -> Tensor:
    """An objective's head keeps the values it was built with. The others start as BERT's did."""
    if not blank.is_meta:
        return blank
    if blank.ndim == 2:
        return 0.02 * torch.randn(blank.shape)
    return torch.full(blank.shape, float(name == "norm.weight"))
