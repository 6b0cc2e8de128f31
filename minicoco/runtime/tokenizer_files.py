"""Read and write a folder's tokenizer, which is spread over several files that may disagree.

Where they do, this follows `transformers`, since that is what the model was trained with.
"""

from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors

from minicoco.runtime.configs import ConfigFile
from minicoco.runtime.families import FAMILIES
from minicoco.runtime.folders import read_object
from minicoco.runtime.tokenizer import Tokenizer
from minicoco.support.files import atomic, write_json
from minicoco.support.messages import InputError

# The classes of `transformers` that build a tokenizer from its settings, and whose kind they build.
# Any other class takes tokenizer.json as it is.
KIND_OF_CLASS = {
    **dict.fromkeys(["BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"], "bert"),
    **dict.fromkeys(["RobertaTokenizer", "BartTokenizer"], "roberta"),
    "GPT2Tokenizer": "gpt2",
}
GPT2_END = 50256  # `transformers` writes this id into the config.json of any GPT-2, whatever its vocabulary


class TokenizerFiles:
    def __init__(self, config_file: ConfigFile) -> None:
        self.config_file = config_file
        self.folder = config_file.folder
        self.settings = read_object(self.folder / "tokenizer_config.json")
        self.token_map = read_object(self.folder / "special_tokens_map.json")
        self.generation = read_object(self.folder / "generation_config.json")
        try:
            self.tokenizer = self._read()
        except (InputError, OSError):
            raise
        except Exception as error:  # the library raises no narrower type
            raise InputError(f"{self.folder}: cannot read the tokenizer: {error}") from None

    def _read(self) -> Tokenizer:
        family = self.config_file.family
        named = self.settings.get("tokenizer_class") or self.config_file.raw.get("tokenizer_class")
        kind = KIND_OF_CLASS.get((named or family.tokenizer_class).removesuffix("Fast"))

        special = dict(family.special)
        if self.config_file.obeys_settings:
            special |= FAMILIES[kind].special if kind else {}
            special |= self._named_tokens()
        else:  # so that what is saved from it does not name tokens that it never learnt
            for file in (self.settings, self.token_map):
                file |= {f"{role}_token": special[role] for role in special if f"{role}_token" in file}

        if (self.folder / "tokenizer.json").exists():
            inner = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
            if self.config_file.obeys_settings and self.settings:
                self._apply_settings(inner, kind)
        else:
            inner = self._from_vocabulary(kind, special)

        ids = _ids(inner, special)
        config = self.config_file.config
        if config.causal:
            ends = self._ends(inner, special["eos"])
            return Tokenizer(inner, config.max_length, ids.get("bos", ends[0]), ends, mask=ends[0])
        for role in ("cls", "sep", "mask"):
            if role not in ids:
                raise InputError(f"{self.folder}: the tokenizer lacks the special token {special[role]}")
        return Tokenizer(inner, config.max_length, ids["cls"], [ids["sep"]], ids["mask"], family.separators)

    def _named_tokens(self) -> dict[str, str]:
        """The special tokens that the folder names, as in {"eos": "<end>"}."""
        named = dict(self.settings)
        if "added_tokens_decoder" not in self.settings:  # a newer file that has this needs no map
            named |= self.token_map
        tokens = {}
        for key, token in named.items():
            text = token.get("content") if isinstance(token, dict) else token
            if key.endswith("_token") and isinstance(text, str):
                tokens[key.removesuffix("_token")] = text
        return tokens

    def _apply_settings(self, inner: tokenizers.Tokenizer, kind: str | None) -> None:
        if kind == "bert" and isinstance(inner.normalizer, normalizers.BertNormalizer):
            inner.normalizer = normalizers.BertNormalizer(
                lowercase=bool(self.settings.get("do_lower_case", True)),
                strip_accents=self.settings.get("strip_accents"),  # None: only when it lowers the case
                handle_chinese_chars=self.settings.get("tokenize_chinese_chars", True),
            )
        if kind in ("roberta", "gpt2") and isinstance(inner.pre_tokenizer, pre_tokenizers.ByteLevel):
            inner.pre_tokenizer.add_prefix_space = bool(self.settings.get("add_prefix_space"))

    def _from_vocabulary(self, kind: str | None, special: dict[str, str]) -> tokenizers.Tokenizer:
        """Older folders have no tokenizer.json, only lists of tokens."""
        names = ["vocab.txt"] if kind == "bert" else ["vocab.json", "merges.txt"]
        paths = [str(self.folder / name) for name in names if (self.folder / name).exists()]
        if kind is None:
            raise InputError(f"{self.folder} has no tokenizer.json, which its class of tokenizer needs")
        if len(paths) < len(names):
            raise InputError(f"{self.folder} has no tokenizer.json, nor {' and '.join(names)}")
        if kind == "bert":
            inner = tokenizers.Tokenizer(models.WordPiece.from_file(*paths, unk_token=special["unk"]))
            inner.normalizer = normalizers.BertNormalizer()
            inner.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
            inner.decoder = decoders.WordPiece()
        else:
            inner = tokenizers.Tokenizer(models.BPE.from_file(*paths))
            inner.pre_tokenizer = pre_tokenizers.ByteLevel()
            inner.decoder = decoders.ByteLevel()
        self._apply_settings(inner, kind)
        self._add_tokens(inner, special)

        # We frame texts ourselves, but other readers of the saved tokenizer.json need this.
        ids = _ids(inner, special)
        if "sep" in ids and "cls" in ids:
            framing = processors.BertProcessing if kind == "bert" else processors.RobertaProcessing
            inner.post_processor = framing((special["sep"], ids["sep"]), (special["cls"], ids["cls"]))
        return inner

    def _add_tokens(self, inner: tokenizers.Tokenizer, special: dict[str, str]) -> None:
        """The tokens that were added to the vocabulary for fine-tuning, and the special ones."""
        added = {}
        for text, number in read_object(self.folder / "added_tokens.json").items():
            added[number] = AddedToken(text, special=text in special.values())
        for number, fields in self.settings.get("added_tokens_decoder", {}).items():
            added[int(number)] = AddedToken(**fields)
        for number in sorted(added):
            inner.add_tokens([added[number]])
            if inner.token_to_id(added[number].content) != number:
                raise ValueError(f"the added token {added[number].content} cannot have the id {number}")
        inner.add_special_tokens([special[role] for role in _ids(inner, special)])

    def _ends(self, inner: tokenizers.Tokenizer, eos_token: str) -> list[int]:
        """The tokens that end a decoder's text. The first is the one that training teaches."""
        ends = self._listed_ends(inner) if self.config_file.obeys_settings else []
        # With `transformers`, training appends the tokenizer's end token. People who choose their own
        # often leave the lists as they were, so that one counts even if it is not listed.
        own = inner.token_to_id(eos_token)
        is_chosen = eos_token != self.config_file.family.special["eos"]
        if own is not None and (own in ends or is_chosen or not ends):
            ends.insert(0, own)
        if not ends:
            raise InputError(
                f"{self.folder}: the tokenizer has no end token; set eos_token_id in config.json"
            )
        return list(dict.fromkeys(ends))

    def _listed_ends(self, inner: tokenizers.Tokenizer) -> list[int]:
        """Those at which `transformers` stops generating."""
        listed = self.generation.get("eos_token_id")
        if listed is None:
            listed = self.config_file.raw.get("eos_token_id")
        if listed is None:
            return []
        ends = listed if isinstance(listed, list) else [listed]
        if not all(type(end) is int for end in ends):
            raise ValueError(f"eos_token_id must be a token's number or a list of them, not {listed!r}")
        if GPT2_END not in inner.get_added_tokens_decoder():  # here it is some word, and was not meant
            ends = [end for end in ends if end != GPT2_END]
        return [end for end in ends if 0 <= end < inner.get_vocab_size()]

    def save(self, out: Path) -> None:
        """Files that agree with each other, so that any reader splits text as training did."""
        inner = self.tokenizer.inner
        with atomic(out / "tokenizer.json") as scratch:
            scratch.write_text(inner.to_str(pretty=True), "utf-8")

        settings: dict[str, Any] = dict(self.settings)
        if isinstance(inner.normalizer, normalizers.BertNormalizer):
            settings["do_lower_case"] = inner.normalizer.lowercase
            settings["strip_accents"] = inner.normalizer.strip_accents
            settings["tokenize_chinese_chars"] = inner.normalizer.handle_chinese_chars
        if isinstance(inner.pre_tokenizer, pre_tokenizers.ByteLevel):
            settings["add_prefix_space"] = inner.pre_tokenizer.add_prefix_space
        if settings:
            write_json(out / "tokenizer_config.json", settings)
        if self.token_map:
            write_json(out / "special_tokens_map.json", self.token_map)
        if self.generation and self.config_file.config.causal:
            write_json(
                out / "generation_config.json", self.generation | {"eos_token_id": self.tokenizer.ends}
            )


def _ids(inner: tokenizers.Tokenizer, special: dict[str, str]) -> dict[str, int]:
    """Role -> id, for those of the special tokens that the vocabulary has."""
    ids = {role: inner.token_to_id(token) for role, token in special.items()}
    return {role: number for role, number in ids.items() if number is not None}
