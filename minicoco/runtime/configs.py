"""A folder's config.json: which model it holds, and what this project has noted there."""

from pathlib import Path
from typing import Any

from minicoco.model import Config
from minicoco.runtime.families import FAMILIES
from minicoco.runtime.folders import read_object
from minicoco.support.files import write_json
from minicoco.support.messages import InputError

FORMAT = 1  # of what this project adds to a folder


class ConfigFile:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "config.json"
        if not self.path.exists():
            raise InputError(f"{folder} has no config.json, so it is not a model's folder")
        self.raw = read_object(self.path)
        try:
            self._read()
        except KeyError as error:
            raise InputError(f"{self.path} lacks {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{self.path}: {error}") from None

    def _read(self) -> None:
        self.notes: dict[str, Any] = dict(self.raw.get("minicoco", {}))
        if self.notes.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self.folder} was saved by a newer minicoco; upgrade to open it")
        self.heads: dict[str, Any] = dict(self.notes.pop("heads", {}))  # as heads.py describes them
        # Up to version 0.2, training took tokenizer.json as it was, with the family's usual special
        # tokens, whatever the other files said. A model must be asked as it was taught.
        self.obeys_settings: bool = self.notes.pop("obeys_tokenizer_settings", not self.notes)

        kind = self.raw["model_type"]
        if kind not in FAMILIES:
            raise ValueError(f"the architecture {kind} is not supported; use bert, roberta, gpt2")
        self.family = FAMILIES[kind]
        self.config: Config = self.family.read_config(self.raw)

    def save(self, out: Path, notes: dict[str, Any], heads: dict[str, Any], ends: list[int]) -> None:
        raw = dict(self.raw)
        for key in raw.keys() & {"dtype", "torch_dtype"}:
            raw[key] = "float32"
        if self.config.causal:
            raw["eos_token_id"] = ends if len(ends) > 1 else ends[0]
        raw["architectures"] = [self.family.architecture]
        raw["minicoco"] = {"format": FORMAT} | notes | {"heads": heads, "obeys_tokenizer_settings": True}
        write_json(out / "config.json", raw)
