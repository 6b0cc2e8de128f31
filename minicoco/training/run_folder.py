"""The --out folder of a training run, which holds all of its state: what the run is, its log, the
model to use, and what resuming needs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from minicoco.model import Transformer
from minicoco.runtime.folders import SAVED
from minicoco.runtime.tensors import read_tensors, write_tensors
from minicoco.support.files import locked, write_json, writing
from minicoco.support.messages import InputError
from minicoco.training.identity import MODEL, RESUME, RUN, differences, read_identity

LOG = "log.jsonl"
PLOT = "loss.png"


@dataclass
class Progress:
    step: int = 0  # how many are done
    seconds: float = 0.0
    best: float | None = None  # the exported model's dev accuracy, or minus its dev loss
    exported: int | None = None  # the step whose weights the folder's model has
    cut: int = 0  # examples that lost text to the model's length limit
    log_bytes: int = 0  # the length of the log at the last save
    interrupted: bool = False  # saved in haste, before this step's dev score and export


@dataclass
class TrainingState:
    """All that changes while training. Randomness is not among it: see steps.py."""

    model: Transformer
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    progress: Progress = field(default_factory=Progress)

    def parameter_names(self) -> list[str]:
        """In the optimiser's order. The file uses names, which outlast any such order."""
        name_of = {parameter: name for name, parameter in self.model.named_parameters()}
        return [name_of[parameter] for group in self.optimizer.param_groups for parameter in group["params"]]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def check(self, identity: dict[str, Any], also_writes: Sequence[str] = ()) -> None:
        """Refuse a folder that holds a model, unless it is of the very run that `identity` describes."""
        stored = read_identity(self.path, started_only=False)
        if not stored:
            for pattern in (*SAVED, LOG, PLOT, RESUME, RUN, *also_writes):
                for file in self.path.glob(pattern):
                    problem = f"holds a {file.relative_to(self.path)} that is not from this run"
                    raise InputError(f"{self.path} {problem}; choose another --out")
        elif self.is_finished and not (self.path / RESUME).exists():
            raise InputError(f"{self.path} holds a finished run; choose another --out")
        for difference in differences(read_identity(self.path), identity):
            raise InputError(f"{self.path} holds another run ({difference}); choose another --out")

    @property
    def is_finished(self) -> bool:
        return (self.path / PLOT).exists()  # it is drawn last

    @property
    def has_model(self) -> bool:
        return all((self.path / name).exists() for name in (MODEL, "config.json", "tokenizer.json"))

    @contextmanager
    def claim(self, identity: dict[str, Any]) -> Iterator[None]:
        with locked(self.path / ".lock", self.path):
            if not self.is_finished:
                write_json(self.path / RUN, identity)
            yield

    def log(self, record: dict[str, float]) -> None:
        with writing(self.path / LOG), (self.path / LOG).open("a") as file:
            file.write(json.dumps(record) + "\n")

    def rewind_log(self, progress: Progress) -> None:
        """Drop the lines written after the last save, whose steps are about to run again."""
        with (self.path / LOG).open("ab") as file:
            file.truncate(min(file.tell(), progress.log_bytes))

    def read_log(self, size: int | None = None) -> list[dict[str, float]]:
        """The whole log, or its first `size` bytes."""
        return [json.loads(line) for line in (self.path / LOG).read_bytes()[:size].splitlines()]

    def save(self, state: TrainingState) -> None:
        """A tensor's key is "KIND/NAME", where the kind is "weight" or one of the optimiser's."""
        tensors = {f"weight/{name}": weight for name, weight in state.model.state_dict().items()}
        names = state.parameter_names()
        for number, moments in state.optimizer.state_dict()["state"].items():
            tensors |= {f"{kind}/{names[number]}": tensor for kind, tensor in moments.items()}
        state.progress.log_bytes = (self.path / LOG).stat().st_size
        progress = asdict(state.progress) | {"scaler": state.scaler.state_dict()}
        write_tensors(self.path / RESUME, tensors, {"progress": json.dumps(progress)})

    def restore(self, state: TrainingState) -> None:
        """Put the last save, if there is one, into `state`."""
        if not (self.path / RESUME).exists():
            return
        saved: dict[str, dict[str, Tensor]] = defaultdict(dict)  # name -> kind -> tensor
        for key, tensor in read_tensors(self.path / RESUME).items():
            kind, name = key.split("/", 1)
            saved[name][kind] = tensor
        if saved.keys() != state.model.state_dict().keys():
            raise InputError(f"{self.path} holds a run with other heads; choose another --out")
        state.model.load_state_dict({name: kinds.pop("weight") for name, kinds in saved.items()})

        moments = {}
        for number, name in enumerate(state.parameter_names()):
            if saved[name]:  # cloned off the file, which will be replaced
                moments[number] = {kind: tensor.clone() for kind, tensor in saved[name].items()}
        state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})

        with safe_open(self.path / RESUME, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
        if scaler := progress.pop("scaler"):
            state.scaler.load_state_dict(scaler)
        state.progress = Progress(**progress)
        if state.progress.exported is None:  # format 1 did not note it, but the log has that step's score
            best = state.progress.best
            log = self.read_log(state.progress.log_bytes) if (self.path / LOG).exists() else []
            steps = [line["step"] for line in log if _has_score(line, best)]
            state.progress.exported = int(steps[-1]) if steps else state.progress.step


def _has_score(line: dict[str, float], best: float | None) -> bool:
    if best is None or "dev_loss" not in line:
        return False
    accuracies = [value for name, value in line.items() if name.endswith("_accuracy")]
    return best == -line["dev_loss"] or best in accuracies
