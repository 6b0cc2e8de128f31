"""Where the model runs: the device, and its precision."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from minicoco.packing import Batch
from minicoco.support.messages import InputError, say

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose() -> torch.device:
    """This rank's GPU if there is one. CUDA_VISIBLE_DEVICES= hides them all."""
    if not torch.cuda.is_available():
        are_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if shutil.which("nvidia-smi") and not are_hidden:  # that program comes with NVIDIA's driver
            say(
                f"warning: torch {torch.__version__} can use no GPU here, so this runs on the CPU. If "
                "nvidia-smi lists one, install a torch built for the CUDA version that it shows, or for an "
                "older one: https://pytorch.org/get-started/locally/"
            )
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


def describe(device: torch.device, ranks: int, precision: str | None) -> str:
    """As in "NVIDIA H200, 8 ranks, in bf16"."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    names_of_types = {kind: short for short, kind in PRECISIONS.items()}
    return (
        f"{name}, {ranks} {'rank' if ranks == 1 else 'ranks'}, in {names_of_types[dtype(device, precision)]}"
    )


def autocast(device: torch.device, precision: str | None = None) -> torch.autocast:
    kind = dtype(device, precision)
    return torch.autocast(device.type, kind, enabled=kind != torch.float32)


def is_out_of_memory(error: Exception) -> bool:
    on_a_cpu = "allocate memory" in str(error)  # that failure has no type of its own
    return on_a_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def memory_advice(option: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"out of memory; run the same command with a lower {option}") from None


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to a GPU without waiting for the work that it has queued."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def move(batch: Batch, device: torch.device) -> Batch:
    return batch.map(lambda tensor: send(tensor, device))
