import pytest
import torch

from data_prep import sample
from tests import made_up
from tests.builders import FAMILIES, build_model, read_rows, write_rows


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """Tests marked `gpu` need one. The others compare in fp32, so they run on the CPU anywhere."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not torch.cuda.is_available():
        pytest.skip("no CUDA")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Family -> the folder of a two-layer model."""
    return {family: build_model(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Task -> a folder with train.jsonl (the built-in walks, or 2,624 influences) and 101 rows of dev."""
    folders = {task: tmp_path_factory.mktemp(task) for task in ("cocolm", "eigen")}
    sample.prepare("cocolm", folders["cocolm"])
    made_up.influences(folders["eigen"] / "train.jsonl", passages=32)
    made_up.influences(folders["eigen"] / "dev.jsonl", passages=2, seed=1)
    for folder in folders.values():
        write_rows(folder / "dev.jsonl", read_rows(folder / "dev.jsonl")[:101])
    return folders


@pytest.fixture
def command(tiny, data):
    """The arguments of train.py for a tiny model on `data`."""

    def arguments(task, out, options="", family=None):
        model = tiny[family or ("bert" if task == "cocolm" else "gpt2")]
        files = ["--train", data[task] / "train.jsonl", "--dev", data[task] / "dev.jsonl"]
        defaults = "--batch-size 8 --max-steps 4 --lr 1e-3 --log-every 1"
        return [*map(str, [task, "--model", model, *files, "--out", out]), *f"{defaults} {options}".split()]

    return arguments
