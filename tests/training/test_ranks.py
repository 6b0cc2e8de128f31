"""However a step is divided over ranks and micro-batches, it is the same step."""

from itertools import combinations

import pytest

import train
from tests import made_up
from tests.processes import assert_same_run, stop, torchrun

OBJECTIVES = ["mlm", "relation", "cooccurrence"]
WITHOUT = [
    " ".join(f"--without {x}" for x in names) for n in range(3) for names in combinations(OBJECTIVES, n)
]
RUNS = [("eigen", ""), *(("cocolm", without) for without in WITHOUT)]
EXACT = "--dropout 0 --clip 1e9"


@pytest.mark.parametrize(("ranks", "batch", "micro"), [(1, 7, 1), (2, 7, 3), (3, 2, 5)])
def test_every_subset_of_objectives_gives_the_same_update(command, tiny, tmp_path, ranks, batch, micro):
    """Shares are unequal, some have no target for an objective, and of three ranks one has no example."""
    runs = [command(task, "OUT", options) for task, options in RUNS]
    # Fine-tuning leaves the vocabulary head unused.
    matres = (
        f"matres --model {tiny['bert']} --train {made_up.matres(tmp_path, 20)} --max-steps 3 --log-every 1"
    )
    runs.append(matres.split())
    # The last run begins alone and resumes on the ranks. Without co-occurrence the pooler is frozen
    # under DDP, and has no optimiser state either way.
    runs.append(command("cocolm", "OUT", "--without cooccurrence --save-every 2"))

    def arguments(i, name, more=""):
        return [*runs[i], *f"{EXACT} --batch-size {batch} --out {tmp_path}/{name}{i} {more}".split()]

    stop(arguments(len(runs) - 1, "split"))
    split = ["\n".join(arguments(i, "split", f"--micro-batch-size {micro}")) for i in range(len(runs))]
    torchrun(ranks, split, script=["-m", "tests.many_runs"])
    for i in range(len(runs)):
        train.main(arguments(i, "plain"))
        assert_same_run(tmp_path / f"split{i}", tmp_path / f"plain{i}")
