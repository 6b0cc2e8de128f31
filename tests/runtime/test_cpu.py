"""Each stand-in computes what PyTorch's own function does, and so does a model that uses them."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import train
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example, pack
from minicoco.runtime import cpu
from tests.builders import read_rows


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    """Also for a tiny model, and on any processor."""
    monkeypatch.setattr(cpu, "MIN_HIDDEN", 0)
    monkeypatch.setattr(cpu, "onednn_is_faster", lambda: hasattr(torch.ops.mkldnn, "_linear_pointwise"))
    torch.manual_seed(0)


def with_gradients(y, inputs):
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1))
    return y, *torch.autograd.grad(y, [x for x in inputs if x is not None and x.requires_grad], direction)


@pytest.mark.parametrize("rows", [(7,), (3, 5), (1,), (0,), ()])
@pytest.mark.parametrize(("has_bias", "is_frozen"), [(True, False), (False, False), (True, True)])
def test_linear_has_pytorchs_values_and_gradients(rows, has_bias, is_frozen):
    x = torch.randn(*rows, 48, requires_grad=True)[..., ::2]
    weight = torch.randn(10, 24, requires_grad=not is_frozen)
    inputs = x, weight, torch.randn(10, requires_grad=True) if has_bias else None
    ours, theirs = (with_gradients(linear(*inputs), inputs) for linear in (cpu.linear, F.linear))
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate, dtype):
    x = torch.ones(499, 401, dtype=dtype, requires_grad=True)
    y = cpu.dropout(x, rate)
    assert y.dtype == dtype and y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=0.01)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    fours = (y == 0).flatten()[:200_000].view(-1, 4).float()  # each row comes from one draw
    assert fours.mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert_close(fours.T.corrcoef(), torch.eye(4), atol=0.03, rtol=0)
    assert torch.equal(cpu.dropout(x, rate, training=False), x)


def test_attention_is_pytorchs_with_dropout_on_its_weights():
    q, k, v = inputs = [torch.randn(2, 3, 8, 8, requires_grad=True) for _ in range(3)]
    mask = (torch.rand(2, 1, 8, 8) < 0.5) | torch.eye(8, dtype=torch.bool)
    torch.manual_seed(1)
    ours = cpu.attention(q, k, v, attn_mask=mask, dropout_p=0.25)
    weights = F.scaled_dot_product_attention(q, k, torch.eye(8).expand_as(v), attn_mask=mask)
    torch.manual_seed(1)
    theirs = cpu.dropout(weights, 0.25) @ v
    assert_close(with_gradients(ours, inputs), with_gradients(theirs, inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_model_has_the_same_gradients_with_the_stand_ins(tiny, monkeypatch, family):
    model = Checkpoint(tiny[family]).load(dropout=0).train()
    rows = torch.randint(5, 300, (3, 11)).tolist()
    batch = pack([Example(row, {"x": [(2, 0), (9, 0)]}) for row in rows], ["x"], family == "gpt2")
    weights = [model.embeddings.tokens, *model.blocks.parameters()]
    called = []
    monkeypatch.setitem(cpu.STAND_INS, F.linear, lambda *x: called.append(1) or cpu.linear(*x))
    ours = with_gradients(model.logits(model.packed(batch)), weights)
    monkeypatch.setattr(cpu, "MIN_HIDDEN", 1000)
    theirs = with_gradients(model.logits(model.packed(batch)), weights)
    assert len(called) == 2 * 4 + (2 if family == "bert" else 1)  # four in each layer, and the head
    assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_dropout_depends_on_the_seed_alone_as_resuming_needs(command, tmp_path):
    def losses(name, options):
        train.main(command("cocolm", tmp_path / name, f"--max-steps 2 {options}"))
        return [row["loss"] for row in read_rows(tmp_path / name / "log.jsonl") if "loss" in row]

    assert (
        losses("first", "--dropout 0.2") == losses("again", "--dropout 0.2") != losses("none", "--dropout 0")
    )
