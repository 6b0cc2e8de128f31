"""Build a model's heads: from an objective's functions, or from what a saved folder says of them.

The weights alone do not say that a Tanh stood between two matrices. A pickle would, but opening one
runs code. So config.json describes each head as plain data, from which only torch's own layers are built:

    "relation": {"layer": "Linear", "arguments": {"in_features": 768, "out_features": 10, "bias": true}}
"""

import inspect
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from minicoco.runtime.configs import ConfigFile
from minicoco.support.messages import InputError, say
from minicoco.task import Heads

Description = dict[str, Any]

KINDS = "linear activation dropout normalization batchnorm flatten conv pooling sparse".split()
LAYERS = {name: getattr(nn, name) for kind in KINDS for name in getattr(nn.modules, kind).__all__}
CONTAINERS = {"Sequential": nn.Sequential, "ModuleList": nn.ModuleList, "ModuleDict": nn.ModuleDict}


def build_heads(builders: Heads, hidden: int) -> nn.ModuleDict:
    heads = nn.ModuleDict()
    for name, build in builders.items():
        advice = "give a function from the hidden size to a module, like lambda hidden: nn.Linear(hidden, 2)"
        if isinstance(build, nn.Module) or not callable(build):
            raise InputError(f"the head {name} is a {type(build).__name__}; {advice}")
        try:
            head = build(hidden)
            if isinstance(head, nn.Module):
                heads[name] = head  # this fails for some names, such as one with a dot
        except Exception as error:  # the user's own code may raise anything
            problem = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise InputError(f"the head {name} cannot be built: {problem}") from error
        if name not in heads:
            raise InputError(f"the function of the head {name} returned {type(head).__name__}; {advice}")
    return heads


def describe_heads(heads: nn.ModuleDict) -> dict[str, Description | None]:
    """A head gets None unless its description gives the very same module back."""
    descriptions: dict[str, Description | None] = {}
    for name, head in heads.items():
        try:
            description = json.loads(json.dumps(_describe(head), allow_nan=False))
            copy = _build(description)
            is_same = repr(copy) == repr(head) and _shapes(copy) == _shapes(head)
        except (KeyError, TypeError, ValueError):
            is_same = False
        descriptions[name] = description if is_same else None
    return descriptions


def stored_heads(
    model: str | Path, config: ConfigFile, weights: dict[str, dict[str, Tensor]]
) -> nn.ModuleDict:
    """The heads that `model` was trained with, still without values. `weights` has the file's, by head."""
    descriptions = dict(config.heads)
    for name in weights:
        if name not in descriptions:
            is_downstream = config.notes.get("task") == name and "augmented" in config.notes
            descriptions[name] = _infer(weights[name], is_downstream)

    heads = nn.ModuleDict()
    for name, description in descriptions.items():
        if description is None:
            say(
                f"the head {name} of {model} is left out, since the folder does not say how to build it; "
                f"pass your own function, as in load({{{name!r}: lambda hidden: YourHead(hidden)}})"
            )
            continue
        try:
            head = _build(description)
            # `transformers` drops our weights when it saves a folder again, but keeps their description.
            if name in weights or not head.state_dict():
                heads[name] = head
        except Exception as error:  # layers refuse their arguments with errors of many types
            raise InputError(f"{config.path}: the head {name} cannot be built: {error!r}") from None
    return heads


def _describe(module: nn.Module) -> Description:
    kind = type(module).__name__
    if (LAYERS | CONTAINERS).get(kind) is not type(module):
        raise TypeError(f"{kind} is not a layer of torch.nn")
    if kind in CONTAINERS:
        # Unlike `named_children`, this lists a layer twice if it is used twice.
        children = {name: _describe(child) for name, child in module._modules.items() if child is not None}
        return {"layer": kind, "children": children}
    # A layer keeps its arguments as attributes of the same names, except that `bias` becomes a tensor.
    names = inspect.signature(type(module)).parameters
    arguments = {name: getattr(module, name) for name in names if hasattr(module, name)}
    if "bias" in arguments:
        arguments["bias"] = arguments["bias"] is not None
    return {"layer": kind, "arguments": arguments}


def _build(description: Description) -> nn.Module:
    kind = description["layer"]
    if kind in CONTAINERS:
        container = CONTAINERS[kind]()
        for name, child in description["children"].items():
            container.add_module(name, _build(child))
        return container
    arguments = description["arguments"].items()
    with torch.device("meta"):  # which takes no memory, and draws no random numbers
        return LAYERS[kind](**{name: tuple(x) if isinstance(x, list) else x for name, x in arguments})


def _shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in module.state_dict().items()}


def _infer(weights: dict[str, Tensor], is_downstream: bool) -> Description | None:
    """Folders of version 0.2 and before describe no heads, but the built-in ones show in their weights."""

    def linear(prefix: str) -> Description:
        outputs, inputs = weights[f"{prefix}weight"].shape
        arguments = {"in_features": inputs, "out_features": outputs, "bias": f"{prefix}bias" in weights}
        return {"layer": "Linear", "arguments": arguments}

    dimensions = {name: tensor.ndim for name, tensor in weights.items()}
    if dimensions in ({"weight": 2, "bias": 1}, {"weight": 2}):
        return linear("")
    # A user's own head of two layers may have had anything between them, so that one is not guessed.
    if is_downstream and dimensions == {"0.weight": 2, "0.bias": 1, "2.weight": 2, "2.bias": 1}:
        tanh = {"layer": "Tanh", "arguments": {}}
        return {"layer": "Sequential", "children": {"0": linear("0."), "1": tanh, "2": linear("2.")}}
    return None
