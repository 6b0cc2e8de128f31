"""The model-written sample that ships with the project, as training data for either method."""

from pathlib import Path

from data_prep.datasets import wiqa
from data_prep.datasets.edge_lists import read_graph
from data_prep.influences import describe, dump_influences, with_reverses
from data_prep.out_folder import DEV, TRAIN, OutFolder
from data_prep.walks import split_graph, write_walks
from minicoco.support.messages import say

FOLDER = Path(__file__).parent
WALKS = 5000
DEV_SHARE = 0.15  # of the event pairs; the usual 5% of so small a graph would give noisy scores
SEED = 0  # fixed, because a run resumes only on the very same walks


def prepare(task: str, out: Path) -> None:
    """Write out/train.jsonl and out/dev.jsonl for "cocolm" or "eigen"."""
    folder = OutFolder(out, f"sample {task}")
    folder.check()
    write = _write_walks if task == "cocolm" else _write_influences
    with folder.replacing() as [train_file, dev_file]:
        train_summary, dev_summary = write(train_file, dev_file)
    say(f"{out / TRAIN}: {train_summary}")
    say(f"{out / DEV}: {dev_summary}")


def _write_walks(train_file: Path, dev_file: Path) -> tuple[str, str]:
    """The graph is walked afresh each time, so an edit to the walker shows in what the demo trains on."""
    train, dev = split_graph(read_graph([FOLDER / "events.tsv"]), DEV_SHARE, SEED)
    train_tally, dev_tally = write_walks(train, dev, train_file, dev_file, WALKS, DEV_SHARE, SEED)
    return str(train_tally), str(dev_tally)


def _write_influences(train_file: Path, dev_file: Path) -> tuple[str, str]:
    train = with_reverses(wiqa.read_graphs(FOLDER / "processes_train.jsonl"))
    dev = with_reverses(wiqa.read_graphs(FOLDER / "processes_dev.jsonl"))
    dump_influences(train_file, train)
    dump_influences(dev_file, dev)
    return describe(train), describe(dev)
