"""A benchmark's ratio means something only if the peer does the same work."""

from random import Random

import pytest
import torch

from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from tests.benchmarks import peer
from tests.benchmarks.speed import PEERS
from tests.builders import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_every_set_up_of_the_peer_has_minicocos_loss(tiny, data, family):
    source = Checkpoint(tiny[family])
    if family == "gpt2":
        items = read_influences(data["eigen"] / "dev.jsonl")[:16]
        task = eigen.task(source.tokenizer, items, ["sign"])
    else:
        items = list(read_walks(data["cocolm"] / "train.jsonl"))[:16]
        task = cocolm.task(source.tokenizer)
    encoded = [task.encode(item, Random(i)) for i, item in enumerate(items)]
    batcher = Batcher(task, items, source.config.causal)
    torch.manual_seed(0)  # for the heads
    sums, _ = Scorer(source.load(task.heads), task.objectives)(batcher.batch(encoded))
    ours = (sums / torch.tensor(batcher.count(encoded))).sum().item()

    torch.manual_seed(0)
    network = peer.network(source, task).eval()
    for setup in PEERS.values():
        arrays = peer.pad([example for [example] in encoded], setup)
        assert network(*map(torch.from_numpy, arrays)).item() == pytest.approx(ours, rel=1e-4)
