"""All that differs between the folders of BERT, RoBERTa, GPT-2 and the LSTM baseline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from minicoco.model import Config, Transformer
from minicoco.runtime import lstm


@dataclass(frozen=True)
class Family:
    architecture: str  # the class that `transformers` opens it with
    read_config: Callable[[dict[str, Any]], Any]  # config.json -> a model.Config, or the like
    build: Callable[[Any], Any]  # that -> a model.Transformer, or the like
    tokenizer_class: str  # that of `transformers`, unless the folder names another
    special: dict[str, str]  # its special tokens by role, unless the folder names others
    separators: int = 1  # how many stand between two texts
    names: dict[str, str] = field(default_factory=dict)  # ours -> theirs; other weights keep our name
    body: str = ""  # what "~" stands for in those names
    transposed: bool = False  # whether the files hold the transpose of each matrix in a block


# In these tables "#" is the number of a layer. Where we have one matrix for several of theirs, as for
# queries, keys and values, theirs are listed in the order in which they are stacked.
ENCODER_NAMES = {
    "embeddings.tokens": "~embeddings.word_embeddings.weight",
    "embeddings.positions": "~embeddings.position_embeddings.weight",
    "embeddings.segments": "~embeddings.token_type_embeddings.weight",
    "embeddings.norm": "~embeddings.LayerNorm",
    "blocks.#.qkv": " ".join(f"~encoder.layer.#.attention.self.{x}" for x in ("query", "key", "value")),
    "blocks.#.out": "~encoder.layer.#.attention.output.dense",
    "blocks.#.norm1": "~encoder.layer.#.attention.output.LayerNorm",
    "blocks.#.up": "~encoder.layer.#.intermediate.dense",
    "blocks.#.down": "~encoder.layer.#.output.dense",
    "blocks.#.norm2": "~encoder.layer.#.output.LayerNorm",
    "pooler": "~pooler.dense",
}
BERT_NAMES = ENCODER_NAMES | {
    "transform": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "bias": "cls.predictions.bias",
}
ROBERTA_NAMES = ENCODER_NAMES | {
    "transform": "lm_head.dense",
    "norm": "lm_head.layer_norm",
    "bias": "lm_head.bias",
}
GPT2_NAMES = {
    "embeddings.tokens": "~wte.weight",
    "embeddings.positions": "~wpe.weight",
    "blocks.#.qkv": "~h.#.attn.c_attn",
    "blocks.#.out": "~h.#.attn.c_proj",
    "blocks.#.norm1": "~h.#.ln_1",
    "blocks.#.up": "~h.#.mlp.c_fc",
    "blocks.#.down": "~h.#.mlp.c_proj",
    "blocks.#.norm2": "~h.#.ln_2",
    "norm": "~ln_f",
}

GELUS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}


def _gelu(activation: str) -> str:
    if activation not in GELUS:
        raise ValueError(f"the activation {activation} is not supported")
    return GELUS[activation]


def _require(raw: dict[str, Any], **options: Any) -> None:
    """`transformers` has options that model.py does not implement. They must have their usual values."""
    options |= {"tie_word_embeddings": True, "add_cross_attention": False}
    for key, usual in options.items():
        if raw.get(key, usual) != usual:
            raise ValueError(f"{key} = {raw[key]} is not supported")


def _encoder_config(raw: dict[str, Any]) -> Config:
    _require(raw, position_embedding_type="absolute", is_decoder=False)
    family = raw["model_type"]
    return Config(
        family=family,
        vocabulary=raw["vocab_size"],
        hidden=raw["hidden_size"],
        inner=raw["intermediate_size"],
        layers=raw["num_hidden_layers"],
        heads=raw["num_attention_heads"],
        positions=raw["max_position_embeddings"],
        first_position=raw.get("pad_token_id", 1) + 1 if family == "roberta" else 0,
        segments=raw["type_vocab_size"],
        gelu=_gelu(raw["hidden_act"]),
        epsilon=raw.get("layer_norm_eps", 1e-12),
        dropout=raw.get("hidden_dropout_prob", 0.1),
    )


def _gpt2_config(raw: dict[str, Any]) -> Config:
    _require(raw, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
    return Config(
        family="gpt2",
        vocabulary=raw["vocab_size"],
        hidden=raw["n_embd"],
        inner=raw.get("n_inner") or 4 * raw["n_embd"],
        layers=raw["n_layer"],
        heads=raw["n_head"],
        positions=raw["n_positions"],
        first_position=0,
        segments=0,
        gelu=_gelu(raw["activation_function"]),
        epsilon=raw["layer_norm_epsilon"],
        dropout=raw.get("resid_pdrop", 0.1),
    )


FAMILIES = {  # by the "model_type" in config.json
    "bert": Family(
        "BertForMaskedLM",
        _encoder_config,
        Transformer,
        "BertTokenizer",
        special=dict(cls="[CLS]", sep="[SEP]", mask="[MASK]", pad="[PAD]", unk="[UNK]"),
        names=BERT_NAMES,
        body="bert.",
    ),
    "roberta": Family(
        "RobertaForMaskedLM",
        _encoder_config,
        Transformer,
        "RobertaTokenizer",
        special=dict(cls="<s>", sep="</s>", mask="<mask>", pad="<pad>", unk="<unk>"),
        separators=2,
        names=ROBERTA_NAMES,
        body="roberta.",
    ),
    "gpt2": Family(
        "GPT2LMHeadModel",
        _gpt2_config,
        Transformer,
        "GPT2Tokenizer",
        special=dict(bos="<|endoftext|>", eos="<|endoftext|>"),
        names=GPT2_NAMES,
        body="transformer.",
        transposed=True,
    ),
    "lstm": Family("Seq2Seq", lstm.read_config, lstm.Seq2Seq, "", special=dict(eos=lstm.END)),
}
