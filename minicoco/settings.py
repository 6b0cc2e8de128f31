"""The options of training and of generation. The scripts' --help explains each."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from minicoco.influences import has_signs
from minicoco.support.messages import InputError

METHODS = ["nucleus", "greedy", "consensus"]
PRECISIONS = ["fp32", "bf16", "fp16"]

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
    freeze_embeddings: bool = False
    freeze_layers: int = 0
    group_size: int = 16
    seed: int = 0
    without: Sequence[str] = ()
    loss_weights: dict[str, float] = field(default_factory=dict)
    masking: Sequence[str] = ()
    debiased: bool = False
    keep_shared: bool = False  # train on items that dev has too; only a run of format 1 does
    micro_batch_size: int | None = None
    precision: str | None = None
    compile: str | None = None
    log_every: int = 10
    eval_every: int | None = None
    save_every: int | None = None

    def steps_for(self, items: int) -> int:
        return self.max_steps or math.ceil(self.epochs * items / self.batch_size)


# The first two follow CoCoLM §3.1 and EIGEN §4 and Appendix A.2, which gives no batch size. For the
# rest, CoCoLM §3.2 gives only the rate.
DEFAULTS = {
    "cocolm": Settings(batch_size=128, lr=1e-5, epochs=10),
    "eigen": Settings(batch_size=32, lr=5e-5, epochs=5),
    "copa": Settings(batch_size=16, lr=2e-5, epochs=10, warmup=0.1),
    "storycloze": Settings(batch_size=16, lr=2e-5, epochs=3, warmup=0.1),
}
FINE_TUNING = Settings(batch_size=32, lr=2e-5, epochs=3, warmup=0.1)  # for any other task
# EIGEN's sign loss is the difference of two log-probabilities. Dropout shakes each of them at random,
# which hides that difference. Signs are also learnt sooner if the token embeddings stay as they are.
WITH_SIGN = replace(DEFAULTS["eigen"], lr=2e-4, warmup=0.03, dropout=0.0, freeze_embeddings=True)
LSTM_RATE = 1e-3  # EIGEN's baseline starts from random weights, and so needs larger steps


def defaults_for(task: str, model: str, without: Collection[str], items: Sequence[Any]) -> Settings:
    defaults = DEFAULTS.get(task, FINE_TUNING)
    if task == "eigen" and "sign" not in without and has_signs(items):
        defaults = WITH_SIGN
    return replace(defaults, lr=LSTM_RATE, freeze_embeddings=False) if model == "lstm" else defaults


@dataclass(frozen=True)
class Decoding:
    method: str = "nucleus"  # or "greedy", or "consensus"
    max_new_tokens: int = 40
    top_p: float = 0.9
    samples: int = 24  # that a consensus chooses from
    seed: int = 0
    batch_size: int | None = None  # sequences at a time; by default, to suit the device
    precision: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown way to decode {self.method!r}; use {', '.join(METHODS)}")
        if self.precision not in (None, *PRECISIONS):
            raise InputError(f"unknown precision {self.precision!r}; use {', '.join(PRECISIONS)}")
        if not (isinstance(self.top_p, int | float) and 0 < self.top_p <= 1):
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p!r}")
        for name in ("max_new_tokens", "samples", "batch_size"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")
