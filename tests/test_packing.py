from dataclasses import replace
from random import Random

import pytest
import torch
from torch.testing import assert_close

from minicoco import packing
from minicoco.model import attention_mask
from minicoco.packing import Example, pack
from tests.builders import FAMILIES
from tests.oracles import labelled, loss_and_gradients, random_examples, scorer_for


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(8))
def test_a_packed_batch_gives_the_loss_and_gradients_of_one_example_at_a_time(
    tiny, monkeypatch, family, seed
):
    rng, scorer = Random(seed), scorer_for(tiny[family])
    monkeypatch.setattr(packing, "MAX_TREE", rng.choice([30, 384]))
    monkeypatch.setattr(packing, "MAX_LEAVES", rng.choice([3, 48]))
    examples = random_examples(rng, rng.randint(2, 30), 300, scorer.losses)
    together = loss_and_gradients(scorer, [labelled(scorer, examples, fixed=seed % 2)])
    alone = loss_and_gradients(scorer, [labelled(scorer, [example]) for example in examples])
    assert_close(together, alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("examples", [[], [Example([5, 6, 7])]])
def test_no_targets_give_a_loss_and_gradients_of_zero(tiny, family, examples):
    scorer = scorer_for(tiny[family])
    losses, gradients = loss_and_gradients(scorer, [labelled(scorer, examples)])
    assert not losses.any()
    assert len(gradients) == len(list(scorer.parameters()))
    assert not any(gradient.any() for gradient in gradients.values())


def test_a_common_prefix_is_stored_once_and_a_branch_point_has_several_labels(tiny):
    both = labelled(scorer_for(tiny["gpt2"]), [Example([1, 2, 3, 4, x], {"lm": [(3, x)]}) for x in (6, 5)])
    batch = both.batch
    assert batch.grid[:, 0].tolist() == [
        [1, 2, 3, 4, 5, 6],
        [0, 1, 2, 3, 4, 4],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1],
        [2, 2, 2, 2, 1, 2],
    ]
    assert batch.where.tolist() == [3, 3] and both.labels["lm"].values.tolist() == [6, 5]
    expected = torch.ones(6, 6).tril().bool()
    expected[5, 4] = False
    assert torch.equal(attention_mask(batch.grid, batch.grid, True)[0, 0], expected)


def stored(examples, causal):
    return pack(examples, [], causal).grid.start.ge(0).sum().item()


def test_equal_tokens_are_stored_once_unless_their_segments_differ_or_one_is_alone():
    example = Example([5, 6, 7, 8, 9], text_b=2)
    assert stored([example, example], causal=False) == 5
    assert stored([example, replace(example, text_b=3)], causal=False) == 10
    for causal in (False, True):
        assert stored([example, replace(example, alone=True), example], causal) == 10


@pytest.mark.parametrize(
    ("shared", "own", "count", "trees"), [(10, 1, 49, 2), (10, 50, 8, 2), (300, 50, 6, 1)]
)
def test_a_tree_is_split_when_it_is_large_but_later_under_a_long_passage(shared, own, count, trees):
    examples = [Example([5] * shared + [6 + i] * own) for i in range(count)]
    assert stored(examples, causal=True) == trees * shared + count * own


def test_a_fixed_shape_never_has_a_single_row():
    """PyTorch would compile a size of 1 anew."""
    assert pack([Example([5])], [], False, fixed=True).grid.token.shape == (2, 128)


def test_rows_are_nearly_full_and_fixed_shapes_are_few():
    rng, shapes = Random(0), set()
    for _ in range(50):
        examples = [Example([7] * rng.randint(8, 36)) for _ in range(128)]
        assert pack(examples, [], False).grid.token.eq(7).float().mean() > 0.94
        shapes.add(pack(examples, [], False, fixed=True).grid.fields.shape)
    assert len(shapes) <= 8
