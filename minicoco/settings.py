"""The options of a training run. `train.py --help` explains each."""

from dataclasses import asdict, dataclass
from typing import Any

# These do not change what is learnt, so they may change when a run resumes.
FREE = {"micro_batch_size", "precision", "compile", "log_every", "eval_every", "save_every"}


@dataclass(frozen=True)
class Settings:
    batch_size: int
    lr: float
    epochs: float = 1
    max_steps: int | None = None
    warmup: float = 0.0
    weight_decay: float = 0.01
    clip: float = 1.0
    dropout: float | None = None
    group_size: int = 16
    seed: int = 0
    micro_batch_size: int | None = None
    precision: str | None = None
    compile: str | None = None
    log_every: int = 10
    eval_every: int | None = None
    save_every: int | None = None

    def binding(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in FREE}


# CoCoLM §3.1; EIGEN §4 and Appendix A.2, which give no batch size.
PAPERS = {
    "cocolm": Settings(batch_size=128, lr=1e-5, epochs=10),
    "eigen": Settings(batch_size=32, lr=5e-5, epochs=5),
}
