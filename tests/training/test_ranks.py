"""However a step is divided over ranks and micro-batches, it is the same step."""

from contextlib import nullcontext
from itertools import combinations
from pathlib import Path

import pytest
import torch.distributed as dist

import train
from minicoco.support.messages import InputError
from minicoco.training import ranks
from tests import made_up
from tests.builders import read_rows, write_rows
from tests.processes import assert_same_run, stop, torchrun

OBJECTIVES = ["mlm", "relation", "cooccurrence"]
SUBSETS = [" ".join(["--without next", *names]) for n in range(3) for names in combinations(OBJECTIVES, n)]
EXACT = "--dropout 0 --clip 1e9"


@pytest.mark.parametrize(("size", "batch", "micro"), [(1, 7, 1), (2, 7, 3), (3, 2, 5)])
def test_every_subset_of_objectives_gives_the_same_update(command, tiny, tmp_path, size, batch, micro):
    """Shares are unequal, some have no target for an objective, and of three ranks one has no example."""
    subsets = SUBSETS if size == 3 else SUBSETS[size::3]  # a rank with no example is the hardest case
    runs = [command("cocolm", "OUT", options) for options in ["--freeze-layers 1", *subsets]]
    runs.append(command("eigen", "OUT"))
    # Fine-tuning leaves the vocabulary head unused.
    matres = (
        f"matres --model {tiny['bert']} --train {made_up.matres(tmp_path, 20)} --max-steps 3 --log-every 1"
    )
    runs.append(matres.split())
    # The last run begins alone and resumes on the ranks. Without co-occurrence the pooler is frozen
    # under DDP, and has no optimiser state either way.
    runs.append(command("cocolm", "OUT", "--without cooccurrence --save-every 2"))

    for i, run in enumerate(runs):
        if "--dev" in run:  # in micro-batches, a long dev file would take most of the time
            at = run.index("--dev") + 1
            run[at] = str(write_rows(tmp_path / f"dev{i}.jsonl", read_rows(Path(run[at]))[:11]))

    def arguments(i, name, more=""):
        return [*runs[i], *f"{EXACT} --batch-size {batch} --out {tmp_path}/{name}{i} {more}".split()]

    stop(arguments(len(runs) - 1, "split"))
    split = ["\n".join(arguments(i, "split", f"--micro-batch-size {micro}")) for i in range(len(runs))]
    torchrun(size, split, script=["-m", "tests.many_runs"])
    for i in range(len(runs)):
        train.main(arguments(i, "plain"))
        assert_same_run(tmp_path / f"split{i}", tmp_path / f"plain{i}")


@pytest.fixture
def departures(monkeypatch):
    """Plays a rank under torchrun, and lists each time that it waits for the others in order to leave."""
    calls = []
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setattr(dist, "init_process_group", lambda _: None)
    monkeypatch.setattr(dist, "get_rank", lambda: 0)
    monkeypatch.setattr(dist, "get_world_size", lambda: 2)
    monkeypatch.setattr(dist, "destroy_process_group", lambda: calls.append("waited"))
    return calls


@pytest.mark.parametrize(
    ("ending", "waits"), [(None, True), (SystemExit, True), (InputError, False), (RuntimeError, False)]
)
def test_a_rank_that_fails_does_not_wait_for_the_others(departures, ending, waits):
    with pytest.raises(ending) if ending else nullcontext(), ranks.join():
        if ending:
            raise ending
    assert len(departures) == waits


def test_ranks_that_cannot_connect_are_told_to_name_an_interface(departures, monkeypatch):
    def refuse(_):
        raise RuntimeError("Gloo connectFullMesh failed with Connection refused")

    monkeypatch.setattr(dist, "init_process_group", refuse)
    with pytest.raises(InputError, match="GLOO_SOCKET_IFNAME.*Connection refused"), ranks.join():
        pass
