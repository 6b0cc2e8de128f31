"""Speed for CPUs, applied from outside the model.

model.py calls PyTorch's plain functions. On a CPU three of them are far slower than they need be, so
while a method marked `accelerated` runs, those below stand in for them. They compute the same.
"""

import ctypes
import math
import platform
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

MIN_HIDDEN = 128  # in a narrower model, a detour through Python costs more than it saves
LEVELS = 2**16  # of the random number that decides whether to drop a value
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # the names of two settings, from the C library's malloc.h


def accelerated[Method: Callable[..., Tensor]](method: Method) -> Method:
    """For a method of the model. It changes nothing on a GPU."""

    @wraps(method)
    def run(model: Any, *args: Any, **kwargs: Any) -> Tensor:
        is_small = model.config.hidden < MIN_HIDDEN
        if torch.compiler.is_compiling() or is_small or not model.norm.weight.is_cpu:
            return method(model, *args, **kwargs)
        keep_freed_memory()
        with _StandIns():
            return method(model, *args, **kwargs)

    return cast(Method, run)


class _StandIns(TorchFunctionMode):
    """Within this context, PyTorch hands each call of one of its functions to this method."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_compiling():  # the compiler has kernels of its own
            function = STAND_INS.get(function, function)
        return function(*args, **(kwargs or {}))


@cache
def keep_freed_memory() -> None:
    """Linux's C library hands a large block back to the system as soon as it is freed, and the system
    clears it page by page when the next step asks again. This has the process keep its memory instead."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)  # take large blocks from the heap too,
        mallopt(M_TRIM_THRESHOLD, -1)  # and never shrink the heap


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """PyTorch draws 64 random bits for each value, on one core. 16 are plenty, so one draw serves four."""
    dropped = round(p * LEVELS)
    if inplace or not training or not 0 < dropped < LEVELS:
        return F.dropout(x, p, training, inplace)
    draws = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    numbers = draws.view(torch.int16)[: x.numel()].view(x.shape)  # from -LEVELS / 2 up to LEVELS / 2
    kept = torch.ge(numbers, dropped - LEVELS // 2).view(torch.uint8).to(x.dtype)
    # The survivors grow so that the mean stays the same.
    return (x * kept).mul_(LEVELS / (LEVELS - dropped))


def attention(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, **options: Any
) -> Tensor:
    """PyTorch's fast attention has no dropout on a CPU, and its slow one uses the slow dropout."""
    if not dropout_p or options or attn_mask is None or attn_mask.dtype != torch.bool:
        return F.scaled_dot_product_attention(q, k, v, attn_mask, dropout_p, **options)
    with torch.autocast("cpu", enabled=False):  # a score can be large, and 16 bits would round it coarsely
        scores = (q.float() / math.sqrt(q.size(-1))) @ k.float().mT  # (B, H, queries, keys)
        scores += torch.where(attn_mask, 0.0, -math.inf)
        weights = scores.softmax(-1).to(v.dtype)
        return dropout(weights, dropout_p) @ v


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """PyTorch holds two libraries for matrix products, and gives those in fp32 to Intel's MKL. On AMD's
    processors MKL leaves the widest instructions unused, and the other, oneDNN, is twice as fast."""
    in_fp32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (in_fp32 and x.numel() and onednn_is_faster()):
        return F.linear(x, weight, bias)
    rows = x.reshape(-1, x.size(-1)).contiguous()
    return _Linear.apply(rows, weight, bias).view(*x.shape[:-1], len(weight))


@cache
def onednn_is_faster() -> bool:
    is_wide = platform.system() == "Linux" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_wide and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()


def _onednn(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a bᵀ + bias. PyTorch's compiler uses this operator, which has no gradient of its own."""
    return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    """y = x Wᵀ + b, and so dx = dy W, dW = dyᵀ x, and db is the sum of the rows of dy."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        needs_dx, needs_dw, needs_db = context.needs_input_grad  # a frozen weight needs none
        return (
            _onednn(dy, weight.T) if needs_dx else None,
            _onednn(dy.T, x.T) if needs_dw else None,
            dy.sum(0) if needs_db else None,
        )


STAND_INS: dict[Any, Any] = {F.dropout: dropout, F.scaled_dot_product_attention: attention, F.linear: linear}
