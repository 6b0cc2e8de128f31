"""Dropout, with a faster way to draw its random numbers on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """The same as `F.dropout`: zero a share of x, and scale the rest up so that the mean stays."""
    if not (training and rate):
        return x
    if x.is_cuda or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    # A CPU draws random numbers one at a time, on one core. So draw 64 bits at once, and cut them
    # into four numbers that are each uniform from -2¹⁵ to 2¹⁵.
    bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    uniform = bits.view(torch.int16)[: x.numel()].view(x.shape)
    keep = uniform >= round((rate - 0.5) * 2**16)
    return x * keep / (1 - rate)
