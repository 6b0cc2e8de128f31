"""However a step is divided over ranks and micro-batches, it is the same step."""

from itertools import combinations

import pytest
from torch.testing import assert_close

import train
from minicoco.training.run_folder import RunFolder
from tests.processes import assert_same_log, log_of, moments, torchrun

OBJECTIVES = ["mlm", "relation", "cooccurrence"]
WITHOUT = [
    " ".join(f"--without {x}" for x in names) for n in range(3) for names in combinations(OBJECTIVES, n)
]
RUNS = [("eigen", ""), *(("cocolm", without) for without in WITHOUT)]
EXACT = "--dropout 0 --clip 1e9"


def assert_same_run(out, other):
    assert_same_log(out, other, rel=1e-4)
    assert_close(moments(out), moments(other), atol=1e-5, rtol=1e-3)
    counts = [{key: n for key, n in log_of(x)[-1].items() if key.endswith("_targets")} for x in (out, other)]
    assert counts[0] == counts[1] != {}


@pytest.mark.parametrize(("ranks", "batch", "micro"), [(1, 7, 1), (2, 7, 3), (3, 2, 5)])
def test_every_subset_of_objectives_gives_the_same_update(command, tmp_path, ranks, batch, micro):
    """Shares are unequal, some have no target for an objective, and of three ranks one has no example."""

    def run(i, name, more=""):
        task, options = RUNS[i]
        return command(task, tmp_path / f"{name}{i}", f"{EXACT} --batch-size {batch} {options} {more}")

    split = ["\n".join(run(i, "split", f"--micro-batch-size {micro}")) for i in range(len(RUNS))]
    torchrun(ranks, split, script=["-m", "tests.many_runs"])
    for i in range(len(RUNS)):
        train.main(run(i, "plain"))
        assert_same_run(tmp_path / f"split{i}", tmp_path / f"plain{i}")


def test_a_run_resumes_on_other_ranks_and_micro_batches(command, tmp_path, monkeypatch):
    """Without co-occurrence the pooler is frozen under DDP, and has no optimiser state either way."""
    options, save = f"{EXACT} --batch-size 7 --save-every 2 --without cooccurrence", RunFolder.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    train.main(command("cocolm", tmp_path / "whole", options))
    monkeypatch.setattr(RunFolder, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train.main(command("cocolm", tmp_path / "broken", options))
    torchrun(3, command("cocolm", tmp_path / "broken", f"{options} --micro-batch-size 2"))
    assert_same_run(tmp_path / "broken", tmp_path / "whole")
