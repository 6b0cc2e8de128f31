"""The --out folder of a training run: who owns it, its log, and what resuming needs."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from minicoco.checkpoint import FILES, FORMAT, read_tensors, write_tensors
from minicoco.support.files import locked, write_json, writing
from minicoco.support.messages import InputError

LOG, PLOT, RESUME, RUN = "log.jsonl", "loss.png", "resume.safetensors", "run.json"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best: float | None = None  # the exported model's dev accuracy, or minus its dev loss
    cut: int = 0
    log_bytes: int = 0
    scaler: dict[str, Any] = field(default_factory=dict)


def check(out: Path, identity: dict[str, Any]) -> None:
    """Refuse a folder that holds a model, unless it is of the very run that `identity` describes."""
    try:
        old = json.loads((out / RUN).read_bytes()) if (out / RUN).exists() else None
    except ValueError as error:
        raise InputError(f"{out / RUN} is damaged: {error}") from None
    if not (isinstance(old, dict) and {"format", "task"} <= old.keys()):
        if taken := [file.name for pattern in (*FILES, LOG, PLOT, RESUME, RUN) for file in out.glob(pattern)]:
            raise InputError(f"{out} holds a {taken[0]} that is not from this run; choose another --out")
    elif (out / PLOT).exists() and not (out / RESUME).exists():  # the plot is drawn last
        raise InputError(f"{out} holds a finished run; choose another --out")
    elif (out / RESUME).exists() or (out / "model.safetensors").exists():
        for key, value in ({"format": FORMAT} | identity).items():
            if old.get(key) != value:
                difference = f"{key} was {old.get(key)}, and is now {value}"
                raise InputError(f"{out} holds another run ({difference}); choose another --out")


@contextmanager
def claim(out: Path, identity: dict[str, Any]) -> Iterator[None]:
    with locked(out / ".lock", out):
        write_json(out / RUN, {"format": FORMAT} | identity)
        yield


def log(out: Path, record: dict[str, float]) -> None:
    with writing(out / LOG), (out / LOG).open("a") as file:
        file.write(json.dumps(record) + "\n")


def rewind_log(out: Path, progress: Progress) -> None:
    """Drop the lines written after the last save, whose steps are about to run again."""
    with (out / LOG).open("ab") as file:
        file.truncate(min(file.tell(), progress.log_bytes))


def read_log(out: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (out / LOG).read_text().splitlines()]


def _parameters(model: nn.Module, optimizer: torch.optim.Optimizer) -> list[str]:
    """Names in the optimiser's order. The file uses names, which outlast any such order."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    return [names[parameter] for group in optimizer.param_groups for parameter in group["params"]]


def save(out: Path, model: nn.Module, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
    tensors, names = (
        {f"weight/{name}": x for name, x in model.state_dict().items()},
        _parameters(model, optimizer),
    )
    for i, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{kind}/{names[i]}": x for kind, x in state.items()}
    progress.log_bytes = (out / LOG).stat().st_size
    write_tensors(out / RESUME, tensors, {"progress": json.dumps(asdict(progress))})


def restore(out: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
    if not (out / RESUME).exists():
        return Progress()
    saved: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in read_tensors(out / RESUME).items():
        kind, name = key.split("/")
        saved[name][kind] = tensor
    if saved.keys() != model.state_dict().keys():
        raise InputError(f"{out} holds a run with other heads; choose another --out")
    model.load_state_dict({name: tensors.pop("weight") for name, tensors in saved.items()})
    state = {
        i: {kind: x.clone() for kind, x in saved[name].items()}  # off the file, which will be replaced
        for i, name in enumerate(_parameters(model, optimizer))
        if saved[name]
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    with safe_open(out / RESUME, "pt") as file:
        return Progress(**json.loads(file.metadata()["progress"]))
