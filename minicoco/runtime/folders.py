"""Where a model's files are: in a folder, or on the Hugging Face hub."""

import json
import os
from pathlib import Path
from typing import Any

from minicoco.support.files import checksum
from minicoco.support.messages import InputError

ESSENTIAL = [
    *("config.json", "model.safetensors", "model-*.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
]
SAVED = [*ESSENTIAL, "generation_config.json"]  # what saving a model may write or hide
READ = [*SAVED, "vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"]
LONGEST_WAIT = 24 * 60 * 60  # seconds, for an answer from the hub


def files_in(folder: Path) -> list[Path]:
    return [file for pattern in READ for file in sorted(folder.glob(pattern))]


def checksum_of(files: list[Path]) -> str:
    """Copies of one model differ in which of the other files they have, so those do not count."""
    return checksum(file for file in files if any(file.match(pattern) for pattern in ESSENTIAL))


def read_object(path: Path) -> dict[str, Any]:
    """One of a folder's JSON files. Most are optional, so a missing one counts as empty."""
    if not path.exists():
        return {}
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{path}: expected a JSON object")
    return value


def fetch_config(name: str | Path) -> Path:
    """A folder that has at least the model's config.json. For a cached model, this needs no network."""
    if _is_folder(name):
        return Path(name)
    return _cached(str(name)) or _download(str(name), ["config.json"])


def fetch(name: str | Path) -> Path:
    """The folder with all of the model's files."""
    if _is_folder(name):
        return Path(name)
    try:
        return _download(str(name), READ)
    except InputError:
        # Offline, the hub's client refuses a cached model that lacks even one optional file.
        cached = _cached(str(name))
        if cached and any(cached.glob("model*.safetensors")) and (cached / "tokenizer.json").exists():
            return cached
        raise


def _is_folder(name: str | Path) -> bool:
    """False for a name on the hub, which is MODEL or OWNER/MODEL.

    A mistyped path is an error here. Looking it up would send it out, and might fetch a stranger's model."""
    if os.path.isdir(name):
        return True
    if os.path.lexists(name):
        raise InputError(f"{name} is not a folder; give the folder that holds the model's config.json")
    parts = str(name).replace(os.sep, "/").split("/")
    starts_like_a_path = parts[0].startswith((".", "~")) or os.path.isdir(parts[0])
    if isinstance(name, Path) or starts_like_a_path or len(parts) > 2 or "" in parts:
        raise InputError(f"{name}: no such folder")
    return False


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache  # slow to import, and a folder does not need it

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:  # not a valid name, as `_download` will say
        return None
    return Path(config).parent if isinstance(config, str) else None


def _download(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import constants, snapshot_download

    # Behind a mirror, HF_HUB_ETAG_TIMEOUT is often set to years, and the hub's client overflows on that.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # its errors share no base class
        reason = " ".join(str(error).split())[:160]
        problem = "is no folder, and the Hugging Face hub did not supply it"
        raise InputError(f"{name} {problem}: {reason}") from None
