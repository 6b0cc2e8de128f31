from random import Random

import pytest
import torch

from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example
from minicoco.task import Objective, Task
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from tests.oracles import reference_model


def given_to_the_loss(folder, examples, fixed, **kind):
    """x and the labels, then the sum and the count of a loss that is 1 for each target."""
    source, seen = Checkpoint(folder), []

    def loss(model, x, labels):
        seen.extend([x, labels])
        return torch.ones(len(x))

    task = Task(source.tokenizer, lambda *_: [], [Objective("t", loss, examples=lambda *_: examples, **kind)])
    batcher = Batcher(task, ["an item"], source.config.causal, fixed)
    encoded = [batcher.examples("an item", Random(0))]
    sums, _ = Scorer(source.load(dropout=0), task.objectives)(batcher.batch(encoded))
    return *seen, sums.item(), batcher.count(encoded)


@pytest.mark.parametrize("fixed", [False, True])
def test_sequences_come_as_log_probabilities_with_the_first_label_of_each_group(tiny, fixed):
    texts = [[5, 6, 7, 8], [5, 6, 9], [10, 11], [12, 13, 14]]
    examples = [
        Example(text[:-1], {"t": list(enumerate(text[1:]))}, label=i + 0.5) for i, text in enumerate(texts)
    ]
    x, labels, total, counts = given_to_the_loss(tiny["gpt2"], examples, fixed, together=2, sequences=True)
    reference, ids = reference_model(tiny["gpt2"], causal=True), [torch.tensor([text]) for text in texts]
    expected = [-reference(text, labels=text).loss.item() * (text.size(1) - 1) for text in ids]
    assert x[:2].flatten().tolist() == pytest.approx(expected, rel=1e-5)
    assert labels[:2].tolist() == [0.5, 2.5] and len(x) == (32 if fixed else 2)
    assert total == 2 and counts == [2]  # and so the padding adds nothing


def test_a_text_that_an_objective_gives_twice_is_stored_twice(tiny):
    example = Example([5, 6, 7, 8], {"t": [(0, 0)]})
    objective = Objective("t", None, examples=lambda *_: [example, example])
    batcher = Batcher(Task(Checkpoint(tiny["bert"]).tokenizer, lambda *_: [], [objective]), [0], causal=False)
    assert batcher.batch([batcher.examples(0, Random(0))]).batch.where.unique().numel() == 2
