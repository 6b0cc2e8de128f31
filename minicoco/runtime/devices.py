"""Where the model runs: the device, its precision, and the other ranks under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from minicoco.packing import Batch
from minicoco.support.messages import InputError

T = TypeVar("T")
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose() -> torch.device:
    """This rank's GPU if there is one. CUDA_VISIBLE_DEVICES= hides them all."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise InputError(f"more ranks than the {torch.cuda.device_count()} GPUs; lower --nproc-per-node")
    torch.cuda.set_device(index)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape
    return torch.device("cuda", index)


def of(model: torch.nn.Module) -> torch.device:
    return next(model.parameters()).device


def dtype(device: torch.device, precision: str | None = None) -> torch.dtype:
    """By default fp32 on a CPU, bf16 on a GPU, and fp16 on a GPU without bf16."""
    if precision is None and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return PRECISIONS[precision or "fp32"]


def autocast(device: torch.device, precision: str | None = None) -> torch.autocast:
    kind = dtype(device, precision)
    return torch.autocast(device.type, kind, enabled=kind != torch.float32)


def dropout(x: Tensor, rate: float) -> Tensor:
    """F.dropout, except that a CPU cuts each costly 64-bit random number into four."""
    if x.is_cuda or not rate or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    keep = bits.view(torch.int16)[: x.numel()].view(x.shape) >= round((rate - 0.5) * 2**16)
    return x * keep / (1 - rate)


@contextmanager
def memory_advice(option: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # a CPU's failure has no type of its own
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)):
            raise
        raise InputError(f"out of memory; run the same command with a lower {option}") from None


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to a GPU without waiting for the work that it has queued."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def move(batch: Batch, device: torch.device) -> Batch:
    labels = {name: send(tensor, device) for name, tensor in batch.labels.items()}
    return Batch(send(batch.grid, device), send(batch.where, device), labels)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, items: list[T]) -> list[T]:
        """This rank's part. The parts are in order, and may be unequal or empty."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """Over all ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every rank's value."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values


@contextmanager
def join() -> Iterator[World]:
    """Join the ranks that torchrun started, if it did. Gradients on a GPU travel by NCCL. Counts
    travel by gloo, so that agreeing on them does not wait for the GPU."""
    device = choose()
    if "RANK" not in os.environ:
        yield World(device)
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    except RuntimeError as error:  # gloo's has no type of its own
        if "by peer" not in str(error):
            raise
        raise InputError("another rank stopped; see its message") from None
    finally:
        dist.destroy_process_group()
