"""A saved model comes back with the heads that it was trained with."""

import json
from collections import OrderedDict

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import generate
from minicoco.checkpoint import Checkpoint
from minicoco.support.messages import InputError
from tests.oracles import reference_model
from tests.processes import ROOT, call
from tests.runtime.editing import update


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def two_layers(between):
    return lambda hidden: nn.Sequential(nn.Linear(hidden, 5), between, nn.Linear(5, 3))


def nested(hidden):
    leaky = nn.LeakyReLU(0.3)
    inner = nn.Sequential(nn.Dropout(0.2), nn.Linear(hidden, 6, bias=False), leaky, nn.BatchNorm1d(6))
    norm = nn.LayerNorm(6, eps=0.1)
    layers = OrderedDict(inner=inner, norm=norm, gelu=nn.GELU("tanh"), decoder=nn.Linear(6, 2))
    return nn.Sequential(nn.Sequential(layers), leaky, nn.Softmax(-1), leaky)


def save(folder, out, heads, notes=None):
    source = Checkpoint(folder)
    model = source.load(heads)
    source.save(model, out, notes or {})
    return model


def test_heads_of_torch_layers_come_back_quietly(tiny, tmp_path, capsys):
    heads = {"plain": lambda hidden: nn.Linear(hidden, 4), "nested": nested, "empty": lambda _: nn.Tanh()}
    trained = save(tiny["bert"], tmp_path, heads)
    capsys.readouterr()
    random_state = torch.get_rng_state()
    model = Checkpoint(tmp_path).load()
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not capsys.readouterr().err and not model.fresh
    x = torch.randn(3, 32)
    for name in heads:
        assert_close(model.heads[name](x), trained.heads[name](x), atol=0, rtol=0)
    assert_close(model.state_dict(), trained.state_dict())
    assert all(parameter.requires_grad for parameter in model.heads.parameters())


def test_given_heads_are_the_only_ones(tiny, tmp_path):
    linear = {name: lambda hidden: nn.Linear(hidden, 4) for name in "abc"}
    trained = save(tiny["bert"], tmp_path, {"a": linear["a"], "b": linear["b"]})
    model = Checkpoint(tmp_path).load({"b": linear["b"], "c": linear["c"]})
    assert list(model.heads) == ["b", "c"] and model.fresh == ["c head"]
    assert torch.equal(model.heads["b"].weight, trained.heads["b"].weight)
    assert not Checkpoint(tmp_path).load({}).heads


def test_a_head_of_ones_own_class_must_be_passed(tiny, tmp_path, capsys):
    heads = {"own": lambda hidden: Doubling(hidden, 2)}
    trained = save(tiny["gpt2"], tmp_path, heads)
    capsys.readouterr()
    call(generate.main, "--model", tmp_path, "--prompt rain --max-new-tokens 1")
    assert "head" not in capsys.readouterr().err
    assert not Checkpoint(tmp_path).load().heads
    assert "load({'own': lambda hidden: " in capsys.readouterr().err
    assert_close(Checkpoint(tmp_path).load(heads).state_dict(), trained.state_dict())


def test_the_heads_of_a_released_model_are_inferred():
    folder = ROOT / "tests/released/1/cocolm/run"
    model, stored = Checkpoint(folder).load(), load_file(folder / "model.safetensors")
    x = torch.randn(2, model.config.hidden)
    for name in ("relation", "cooccurrence"):
        expected = x @ stored[f"heads.{name}.weight"].T + stored[f"heads.{name}.bias"]
        assert_close(model.heads[name](x), expected)


def test_of_undescribed_heads_with_two_layers_only_the_built_in_one_is_inferred(tiny, tmp_path, capsys):
    trained = save(tiny["bert"], tmp_path, {"matres": two_layers(nn.Tanh()), "own": two_layers(nn.ReLU())})
    update(tmp_path / "config.json", minicoco={"format": 1, "task": "matres", "augmented": False})
    model = Checkpoint(tmp_path).load()
    assert list(model.heads) == ["matres"] and "the head own of" in capsys.readouterr().err
    x = torch.randn(2, 32)
    assert_close(model.heads["matres"](x), trained.heads["matres"](x))


def test_heads_that_transformers_dropped_are_not_made_up(tiny, tmp_path):
    save(tiny["gpt2"], tmp_path, {"a": lambda hidden: nn.Linear(hidden, 4)})
    reference_model(tmp_path, True).save_pretrained(tmp_path)
    assert "a" in json.loads((tmp_path / "config.json").read_text())["minicoco"]["heads"]
    assert not Checkpoint(tmp_path).load().heads


@pytest.mark.parametrize("description", [{"layer": "DataParallel", "arguments": {}}, {"layer": "Linear"}, 3])
def test_a_damaged_description_is_named(tiny, tmp_path, description):
    save(tiny["gpt2"], tmp_path, {})
    update(tmp_path / "config.json", minicoco={"format": 1, "heads": {"a": description}})
    with pytest.raises(InputError, match="config.json: the head a cannot be built"):
        Checkpoint(tmp_path).load()


@pytest.mark.parametrize(
    ("name", "build", "message"),
    [
        ("a", lambda hidden: nn.Linear(hidden), "the head a cannot be built: TypeError"),
        ("a", lambda hidden: None, "the head a returned NoneType"),
        ("a", nn.Linear(32, 2), "the head a is a Linear; give a function"),
        ("a.b", lambda hidden: nn.Linear(hidden, 2), "the head a.b cannot be built"),
    ],
)
def test_a_mistake_in_a_head_names_it(tiny, name, build, message):
    with pytest.raises(InputError, match=message):
        Checkpoint(tiny["bert"]).load({name: build})
