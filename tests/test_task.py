import math

import pytest
import torch

import train
from minicoco.support.messages import InputError
from minicoco.task import IGNORE, cross_entropy


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cocolm", "--masking tokens", "add --without relation"),
        ("cocolm", "--without mlm relation cooccurrence next", "no loss"),
        ("cocolm", "--without hop", "unknown name 'hop'"),
        ("eigen", "--without mlm", "unknown name 'mlm'"),
    ],
)
def test_switches_that_make_no_sense_are_refused(command, tmp_path, task, options, message):
    with pytest.raises(InputError, match=message):
        train.main(command(task, tmp_path, options))


def test_cross_entropy_gives_each_targets_loss_in_full_precision():
    logits = torch.tensor([[0.0, 1.0]] * 3, dtype=torch.bfloat16)
    losses, _ = cross_entropy(logits, torch.tensor([0, 1, IGNORE]))
    assert losses.tolist() == pytest.approx([math.log(1 + math.e), math.log(1 + 1 / math.e), 0])
