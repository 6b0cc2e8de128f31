import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example, pack
from tests.builders import FAMILIES
from tests.oracles import reference_model


@pytest.mark.parametrize("family", FAMILIES)
def test_plain_ids_give_what_transformers_and_the_packed_path_give(tiny, family):
    model, reference = Checkpoint(tiny[family]).load(), reference_model(tiny[family], family == "gpt2")
    ids = torch.randint(5, 300, (3, 11), generator=torch.Generator().manual_seed(0))
    ids[1, :6] = ids[0, :6]  # which a decoder's batch stores once
    x = model(ids)
    assert x.shape == (3, 11, 32)
    # A decoder's logits may be shifted as a whole, which changes no probability.
    assert_close(model.logits(x).log_softmax(-1), reference(ids).logits.log_softmax(-1), atol=1e-4, rtol=1e-4)
    examples = [Example(row, {"all": [(i, 0) for i in range(11)]}) for row in ids.tolist()]
    assert_close(
        model.packed(pack(examples, ["all"], family == "gpt2")), x.flatten(0, 1), atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_dropout_acts_only_in_training(tiny, family):
    model, ids = Checkpoint(tiny[family]).load(dropout=0.1), torch.tensor([[5, 6, 7]])
    assert torch.equal(model(ids), model(ids))
    assert not torch.equal(model.train()(ids), model(ids))


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_dropout_is_applied_where_the_original_models_apply_it(tiny, monkeypatch, family):
    """To the embeddings, to each layer's attention and two outputs, and in `pool`."""
    model, rates, attend = (
        Checkpoint(tiny[family]).load(dropout=0.25).train(),
        [],
        F.scaled_dot_product_attention,
    )
    monkeypatch.setattr(F, "dropout", lambda x, rate, training: rates.append(rate * training) or x)
    monkeypatch.setattr(
        F, "scaled_dot_product_attention", lambda *x, **kw: rates.append(kw["dropout_p"]) or attend(*x, **kw)
    )
    x = model(torch.tensor([[5, 6, 7]]))
    if family == "bert":
        model.pool(x)
    assert rates == [0.25] * (1 + 2 * 3 + (family == "bert"))
