import json
import shutil
from itertools import product
from random import Random

import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn
from torch.testing import assert_close

from minicoco.checkpoint import Checkpoint
from minicoco.support.messages import InputError
from tests.builders import FAMILIES
from tests.oracles import our_probabilities, random_examples, reference_model, their_probabilities

HEADS = {"relation": lambda hidden: nn.Linear(hidden, 10)}


@pytest.fixture
def edited(tiny, tmp_path):
    """A copy of a tiny model with other tensors or configuration."""

    def edit(family, tensors=lambda found: found, **config):
        folder = shutil.copytree(tiny[family], tmp_path / "edited")
        save_file(tensors(load_file(tiny[family] / "model.safetensors")), folder / "model.safetensors")
        (folder / "config.json").write_text(
            json.dumps(json.loads((folder / "config.json").read_text()) | config)
        )
        return folder

    return edit


@pytest.mark.parametrize("family", FAMILIES)
def test_packed_probabilities_match_transformers(tiny, family):
    examples = random_examples(Random(0), 12, 300, [])
    if family != "gpt2":
        examples[0].text_b = len(examples[0].tokens) // 2
    expected = their_probabilities(reference_model(tiny[family], family == "gpt2"), examples)
    actual = our_probabilities(Checkpoint(tiny[family]).load(), examples)
    assert_close(actual.log(), expected.log(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_folder_opens_whole_here_and_in_transformers(tiny, tmp_path, family):
    source = Checkpoint(tiny[family])
    model = source.load(HEADS)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    source.save(model, tmp_path, {"task": "test"})

    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    again = Checkpoint(tmp_path)
    assert again.notes == {"format": 1, "task": "test"}
    assert_close(again.load(HEADS).state_dict(), model.state_dict(), atol=0, rtol=0)
    assert_close(again.load().state_dict(), model.state_dict(), atol=0, rtol=0)
    reference, examples = reference_model(tmp_path, family == "gpt2"), random_examples(Random(1), 3, 300, [])
    assert_close(their_probabilities(reference, examples), our_probabilities(model, examples))
    assert reference.get_output_embeddings().weight is reference.get_input_embeddings().weight
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs.encode("I miss the bus", add_special_tokens=False) == again.tokenizer.encode(
        "I miss the bus"
    )
    if family != "gpt2":
        assert_close(
            transformers.AutoModel.from_pretrained(tmp_path).pooler.dense.weight, model.pooler.weight
        )


@pytest.mark.parametrize(
    ("family", "change"),
    [
        (
            "bert",
            lambda t: {
                k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
                for k, v in t.items()
            },
        ),
        ("bert", lambda t: {k.removeprefix("bert."): v for k, v in t.items()}),
        ("bert", lambda t: t | {"bert.embeddings.position_ids": torch.arange(128)[None]}),
        (
            "gpt2",
            lambda t: (
                {k.removeprefix("transformer."): v for k, v in t.items()} | {"h.0.attn.bias": torch.ones(1)}
            ),
        ),
        ("gpt2", lambda t: t | {"lm_head.weight": t["transformer.wte.weight"].clone()}),
    ],
)
def test_other_spellings_load_the_same(tiny, edited, family, change):
    assert_close(
        Checkpoint(edited(family, change)).load().state_dict(), Checkpoint(tiny[family]).load().state_dict()
    )


@pytest.mark.parametrize(
    ("family", "task"),
    [
        *product(["bert", "roberta"], ["SequenceClassification", "TokenClassification", "QuestionAnswering"]),
        ("bert", "MultipleChoice"),
        ("gpt2", "SequenceClassification"),
    ],
)
def test_a_folder_with_a_task_head_of_transformers_gives_its_body(tiny, tmp_path, family, task):
    reference = getattr(transformers, f"AutoModelFor{task}").from_pretrained(tiny[family]).eval()
    reference.save_pretrained(tmp_path)
    shutil.copy(tiny[family] / "tokenizer.json", tmp_path)
    model, ids = Checkpoint(tmp_path).load(), torch.tensor([[5, 60, 70, 80]])
    x = model.norm(model(ids)) if family == "gpt2" else model(ids)
    assert_close(x, reference.base_model(ids).last_hidden_state)
    assert not model.heads and ("vocabulary head" in model.fresh) == (family != "gpt2")


def test_shards_in_half_precision_load(tiny, tmp_path):
    reference_model(tiny["gpt2"], True).half().save_pretrained(tmp_path, max_shard_size="100KB")
    shutil.copy(tiny["gpt2"] / "tokenizer.json", tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    assert_close(
        Checkpoint(tmp_path).load().state_dict(),
        Checkpoint(tiny["gpt2"]).load().state_dict(),
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: {k: v for k, v in t.items() if "1.mlp.c_fc.bias" not in k},
            "lacks the weight h.1.mlp.c_fc.bias",
        ),
        (
            lambda t: t | {"transformer.h.2.ln_1.bias": torch.zeros(32)},
            "architecture does not: h.2.ln_1.bias",
        ),
        (
            lambda t: t | {"transformer.ln_f.bias": torch.zeros(31)},
            r"ln_f.bias has the shape \[31\], not \[32\]",
        ),
        (lambda t: t | {"lm_head.weight": t["transformer.wte.weight"] + 1}, "tied"),
    ],
)
def test_bad_weights_are_named(edited, change, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(edited("gpt2", change)).load()


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "t5"},
        {"hidden_act": "relu"},
        {"position_embedding_type": "relative_key"},
        {"tie_word_embeddings": False},
    ],
)
def test_unsupported_architectures_are_refused(edited, config):
    with pytest.raises(InputError, match="not supported"):
        Checkpoint(edited("bert", **config))


def test_wrong_family_newer_format_and_truncated_file_are_refused(tiny, edited):
    with pytest.raises(InputError, match="needs a GPT-2"):
        Checkpoint(tiny["bert"], causal=True)
    folder = edited("bert")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged or incomplete"):
        Checkpoint(folder).load()
    source = Checkpoint(tiny["bert"])
    source.save(source.load(), folder, {"format": 2})
    with pytest.raises(InputError, match="newer minicoco"):
        Checkpoint(folder)


def test_missing_heads_are_initialised_and_announced(edited, capsys):
    folder = edited(
        "bert", lambda t: {k: v for k, v in t.items() if not k.startswith(("cls.", "bert.pooler"))}
    )
    model = Checkpoint(folder).load(HEADS)
    assert "relation head, pooler, vocabulary head" in capsys.readouterr().err
    assert model.pooler.weight.std().item() == pytest.approx(0.02, rel=0.2)
    assert model.norm.weight.eq(1).all() and model.bias.eq(0).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_tokenizer_ignores_stored_limits_and_keeps_text_as_text(edited, family):
    path = edited(family) / "tokenizer.json"
    stored = tokenizers.Tokenizer.from_file(str(path))
    expected = stored.encode(" i miss the bus", add_special_tokens=False).ids
    stored.enable_padding(length=20)
    stored.enable_truncation(2)
    stored.save(str(path))
    tokenizer = Checkpoint(path.parent).tokenizer
    assert tokenizer.encode(" i miss the bus") == expected
    spelled = tokenizer.encode("[MASK] [SEP] [CLS] <mask> </s> <s> <|endoftext|>")
    assert {tokenizer.mask, tokenizer.end, tokenizer.first}.isdisjoint(spelled)
