import torch

from minicoco.task import Objective, cross_entropy
from minicoco.training.dev import Outcome, dev_scores


def test_a_soft_label_counts_as_its_likeliest_class():
    labels = torch.tensor([[0.6, 0.4, 0], [0.1, 0.7, 0.2], [0.3, 0.4, 0.3], [0, 0.2, 0.8]])
    outcome = Outcome([], {"t": 3.0}, {"t": labels}, {"t": torch.tensor([0, 1, 1, 0])}, 0)
    assert dev_scores(outcome, [Objective("t", cross_entropy, classes="abc", weight=2)]) == dict(
        dev_loss=6, dev_t_targets=4, dev_t_loss=3, dev_t_accuracy=75, dev_t_majority=50
    )
