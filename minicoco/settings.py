"""The options of training and of generation. The scripts' --help explains each."""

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


# The first two follow CoCoLM §3.1 and EIGEN §4 and Appendix A.2, which gives no batch size. For the
# rest, CoCoLM §3.2 gives only the rate.
DEFAULTS = {
    "cocolm": Settings(batch_size=128, lr=1e-5, epochs=10),
    "eigen": Settings(batch_size=32, lr=5e-5, epochs=5),
    "copa": Settings(batch_size=16, lr=2e-5, epochs=10, warmup=0.1),
    "storycloze": Settings(batch_size=16, lr=2e-5, epochs=3, warmup=0.1),
}
FINE_TUNING = Settings(batch_size=32, lr=2e-5, epochs=3, warmup=0.1)  # for any other task
LSTM_RATE = 1e-3  # it starts from random weights


@dataclass(frozen=True)
class Decoding:
    method: str = "nucleus"  # or "greedy", or "consensus"
    max_new_tokens: int = 40
    top_p: float = 0.9
    samples: int = 24  # that a consensus chooses from
    seed: int = 0
    batch_size: int | None = None  # sequences at a time; by default, to suit the device
    precision: str | None = None
