"""safetensors files, which hold named tensors. Unlike a pickle, such a file cannot run code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from minicoco.support.files import atomic
from minicoco.support.messages import InputError


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged or incomplete: {error}") from None


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    try:
        with atomic(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would leave the file to its owner alone
            save_file(tensors, scratch, metadata)
            scratch.chmod(mode)
    except SafetensorError as error:
        raise InputError(f"cannot write {path}: {error}") from None
