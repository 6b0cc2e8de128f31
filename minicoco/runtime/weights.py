"""Between the weights of model.py and those of `transformers`, which names and stacks them otherwise."""

import re
from pathlib import Path

import torch
from torch import Tensor, nn

from minicoco.runtime.families import Family
from minicoco.runtime.tensors import read_tensors, write_tensors
from minicoco.support.messages import InputError

SPELLINGS = {  # other ways that files name the same tensor, the tied copies among them
    r"^(bert|roberta|transformer)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.decoder\.bias$": ".bias",
    r".*\.decoder\.weight$": "embeddings.word_embeddings.weight",
    r"^lm_head\.weight$": "wte.weight",
}
NEXT_SENTENCE = "cls.seq_relationship."
UNUSED = [  # what a file may hold beyond the model's weights
    r"embeddings\.(position|token_type)_ids",  # constants
    r"h\.\d+\.attn\.(masked_)?bias",  # GPT-2's causal mask
    r"cls\.seq_relationship\..*",  # BERT's next-sentence head
    r"(classifier|qa_outputs|score|multiple_choice_head)\..*",  # from fine-tuning with `transformers`
    r"heads\..*",  # ours, for other tasks
]


class StoredWeights:
    """A folder's tensors, which are asked for by our names. `name` is that of the model, for messages."""

    def __init__(self, name: str | Path, folder: Path, family: Family) -> None:
        self.name = name
        self.family = family
        whole = folder / "model.safetensors"
        paths = [whole] if whole.exists() else sorted(folder.glob("model-*.safetensors"))
        if not paths:
            raise InputError(f"{name} has no model.safetensors; pickled weights are not read")
        self.tensors: dict[str, Tensor] = {}
        for path in paths:
            for theirs, tensor in read_tensors(path).items():
                twin = self.tensors.setdefault(_plain(theirs), tensor)
                if twin is not tensor and not torch.equal(twin, tensor):
                    raise InputError(f"{path}: {theirs} differs from the weight that it must be tied to")

    def __contains__(self, ours: str) -> bool:
        return any(_plain(theirs) in self.tensors for theirs in _their_names(ours, self.family))

    def of_heads(self) -> dict[str, dict[str, Tensor]]:
        """The name of each of our heads -> its own `state_dict`."""
        heads: dict[str, dict[str, Tensor]] = {}
        for name, tensor in self.tensors.items():
            if name.startswith("heads."):
                head, _, weight = name.removeprefix("heads.").partition(".")
                heads.setdefault(head, {})[weight] = tensor
        return heads

    def next_sentence(self) -> dict[str, Tensor]:
        """BERT's next-sentence head as the file holds it, or {}. It is of no use without its pooler."""
        head = {name: tensor for name, tensor in self.tensors.items() if name.startswith(NEXT_SENTENCE)}
        return head if "pooler.weight" in self else {}

    def next_head(self) -> tuple[str | None, dict[str, Tensor]]:
        """The best head that scores whether one text follows another: its kind, and its `state_dict`."""
        ours = self.of_heads().get("next", {})
        if ours.keys() == {"weight", "bias"} and len(ours["bias"]) == 1:  # a user's own may have that name
            return "next", ours
        if berts := self.next_sentence():
            # BERT has one logit for "follows" and one for "does not". Their difference is the log-odds.
            return "next-sentence", {
                name.removeprefix(NEXT_SENTENCE): x[:1] - x[1:] for name, x in berts.items()
            }
        return None, {}

    def take(self, ours: str, like: Tensor) -> Tensor:
        """Our weight of that name, which must have the shape of `like`."""
        parts = []
        for theirs, expected in _as_stored(ours, like, self.family).items():
            name = _plain(theirs)
            if name not in self.tensors:
                raise InputError(f"{self.name} lacks the weight {name}")
            tensor = self.tensors.pop(name)
            if tensor.shape != expected.shape:
                shapes = f"{list(tensor.shape)}, not {list(expected.shape)}"
                raise InputError(f"{self.name}: the weight {name} has the shape {shapes}")
            parts.append(_orient(ours, tensor, self.family))
        stacked = torch.cat(parts) if len(parts) > 1 else parts[0]  # `cat` would copy even a single part
        return stacked.to(like.dtype).contiguous()

    def check_all_taken(self) -> None:
        """A weight that is left over means that the model computes something that ours does not."""
        for name in self.tensors:
            if not any(re.fullmatch(pattern, name) for pattern in UNUSED):
                raise InputError(f"{self.name} has a weight that its architecture does not: {name}")


def write_weights(out: Path, model: nn.Module, family: Family, also: dict[str, Tensor]) -> None:
    tensors = dict(also)
    for ours, tensor in model.state_dict().items():
        for theirs, part in _as_stored(ours, tensor, family).items():
            tensors[theirs] = part.contiguous()
    write_tensors(out / "model.safetensors", tensors, {"format": "pt"})


def _their_names(ours: str, family: Family) -> list[str]:
    """For GPT-2, "blocks.3.up.bias" gives ["transformer.h.3.mlp.c_fc.bias"]."""
    module = ours.removesuffix(".weight").removesuffix(".bias")
    kind = ours.removeprefix(module)
    layer = ""
    if module.startswith("blocks."):
        _, layer, part = module.split(".")
        module = f"blocks.#.{part}"
    if module not in family.names:
        return [ours]
    names = family.names[module].replace("#", layer).replace("~", family.body)
    return [name + kind for name in names.split()]


def _as_stored(ours: str, tensor: Tensor, family: Family) -> dict[str, Tensor]:
    """One of our tensors, as the file names and holds it."""
    names = _their_names(ours, family)
    parts = tensor.chunk(len(names)) if len(names) > 1 else [tensor]
    return {name: _orient(ours, part, family) for name, part in zip(names, parts, strict=True)}


def _orient(ours: str, tensor: Tensor, family: Family) -> Tensor:
    return tensor.t() if family.transposed and ours.startswith("blocks.") else tensor


def _plain(name: str) -> str:
    """One spelling for all the names that a tensor goes by."""
    if name.startswith("heads."):
        return name  # a user's head may call its layers anything
    for pattern, replacement in SPELLINGS.items():
        name = re.sub(pattern, replacement, name)
    return name
