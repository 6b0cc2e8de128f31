"""run.json, which says what a run is, so that only the same run resumes in its folder.

This file needs no torch, since a command reads it before it has checked its input.
"""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from minicoco.settings import FREE, Settings
from minicoco.support.files import checksum
from minicoco.support.messages import InputError, say

FORMAT = 2
RUN = "run.json"
RESUME = "resume.safetensors"
MODEL = "model.safetensors"


def read_identity(out: Path, started_only: bool = True) -> dict[str, Any]:
    """In today's format, or {} if `out` holds no run. A run has started once it has saved something."""
    try:
        stored = json.loads((out / RUN).read_bytes()) if (out / RUN).is_file() else None
    except ValueError as error:
        raise InputError(f"{out / RUN} is damaged: {error}") from None
    if not (isinstance(stored, dict) and {"format", "task"} <= stored.keys()):
        return {}  # a run.json of the user's own
    if started_only and not ((out / RESUME).exists() or (out / MODEL).exists()):
        return {}
    if stored["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{out} was saved by a newer minicoco; upgrade to open it")
    if stored["format"] == 1:
        stored = _from_format_1(stored, out)
    return {"freeze_layers": 0} | stored  # runs of 0.3 and before trained every layer, and do not say so


def _from_format_1(stored: dict[str, Any], out: Path) -> dict[str, Any]:
    losses = stored.get("losses")
    if losses is None:  # only CoCoLM listed them, but a user's own objectives show in the log
        log = out / "log.jsonl"
        first_line = log.read_text().partition("\n")[0] if log.exists() else ""
        logged = json.loads(first_line) if first_line.endswith("}") else {}
        names = [key.removeprefix("dev_") for key in logged]
        losses = [name.removesuffix("_loss") for name in names if name.endswith("_loss")]
        losses = losses or ["lm" if stored["task"] == "eigen" else stored["task"]]
    # Such a run trains on items that dev has too, and must go on with the same.
    migrated = stored | {"losses": losses, "loss_weights": dict.fromkeys(losses, 1.0), "keep_shared": True}
    migrated["freeze_embeddings"] = False
    if migrated["train data"] == checksum([]):  # the folder of a user's own task was not read for this
        del migrated["train data"], migrated["dev data"]
    return migrated | {"format": FORMAT}


def resolve(defaults: Settings, stored: dict[str, Any], given: dict[str, Any]) -> Settings:
    """Each setting as the command gives it, or else as the stored run has it, or else the default.

    So a better default in a later version does not change or stop a run that has begun."""
    names = [field.name for field in fields(Settings)]
    inherited = {name: stored[name] for name in names if name in stored and name not in given}
    # The lists and weights depend on the task, so launch.py completes them.
    numbers = [name for name, value in inherited.items() if not isinstance(value, list | dict)]
    unusual = [name for name in numbers if inherited[name] != getattr(defaults, name)]
    if unusual:
        say(f"keeping this run's own settings: {', '.join(f'{name} {inherited[name]}' for name in unusual)}")
    settings = replace(defaults, **inherited, **given)
    return replace(settings, loss_weights=stored.get("loss_weights", {}) | given.get("loss_weights", {}))


def differences(stored: dict[str, Any], identity: dict[str, Any]) -> Iterator[str]:
    """What would make `identity` another run. What an older format did not record cannot differ."""
    may_change = set(FREE)
    if "model weights" in stored:
        may_change.add("model")  # the same model may have moved
    for key, value in identity.items():
        if key in stored and key not in may_change and stored[key] != value:
            if key == "model weights":
                yield f"it started from other files than those that {identity['model']} has now"
            else:
                yield f"{key} was {stored[key]}, and is now {value}"
