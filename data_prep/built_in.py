"""The model-written sample that ships with the project."""

from pathlib import Path

from data_prep.datasets import wiqa
from data_prep.influences import with_reverses, write_influences
from data_prep.reading import read_jsonl
from minicoco.support.files import write_jsonl

FOLDER = Path(__file__).parent / "sample"


def prepare(task: str, out: Path) -> None:
    """Write out/train.jsonl and out/dev.jsonl for "cocolm" or "eigen"."""
    for split in ("train", "dev"):
        path = out / f"{split}.jsonl"
        if task == "cocolm":  # stored, since a run resumes only on the very same walks
            write_jsonl(path, read_jsonl(FOLDER / f"walks_{split}.jsonl.gz", dict))
        else:
            write_influences(with_reverses(wiqa.read_graphs(FOLDER / f"processes_{split}.jsonl")), path)
