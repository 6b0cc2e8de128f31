"""Run the model once on a batch, and hand each objective its part of the result."""

import torch
from torch import Tensor, nn

from minicoco.model import Transformer
from minicoco.task import Objective, token_loss
from minicoco.training.batches import Labelled, Labels
from minicoco.training.mistakes import blaming, checked


class Scorer(nn.Module):
    """The model and its objectives as one module, which is what DDP needs to wrap.

    Every objective runs on every batch, even with no targets, so that all ranks use the same weights.
    """

    def __init__(self, model: Transformer, objectives: list[Objective]) -> None:
        super().__init__()
        self.model = model
        self.objectives = objectives
        # compiling.py may replace these functions with compiled ones.
        self.losses = {objective.name: objective.loss for objective in objectives}
        self.token_loss = token_loss

    def forward(self, labelled: Labelled) -> tuple[Tensor, list[Tensor | None]]:
        """Each objective's loss, summed over its targets, and when evaluating also its predictions."""
        vectors = self.model.packed(labelled.batch)
        parts = vectors.split(list(labelled.batch.sizes.values()))
        sums = []
        all_predictions = []
        for objective, x in zip(self.objectives, parts, strict=True):
            labels = labelled.labels[objective.name]
            losses, predictions = self.apply_loss(
                objective, self._inputs(objective, x, labels), labels.values
            )
            if losses.ndim == 1:  # otherwise the objective has summed them itself
                losses = losses.where(labels.real, 0).sum()
            sums.append(losses.float())
            if not self.training:
                all_predictions.append(predictions)
        return torch.stack(sums), all_predictions

    def apply_loss(self, objective: Objective, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor | None]:
        with blaming(objective):
            result = self.losses[objective.name](self.model, x, labels)
        return checked(objective, result, len(labels))

    def _inputs(self, objective: Objective, x: Tensor, labels: Labels) -> Tensor:
        """The vectors in the form that the objective asks for."""
        targets = len(labels.values) * objective.together
        if objective.sequences:
            # log P(sequence) = Σ log P(token), and token_loss gives -log P(token).
            losses, _ = self.token_loss(self.model, x, labels.tokens)
            x = losses.new_zeros(targets).index_add(0, labels.owners, -losses)
        if objective.together > 1:
            x = x[:targets].unflatten(0, (-1, objective.together))  # any rest is padding
        return x
