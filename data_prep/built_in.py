"""The model-written sample that ships with the project."""

from pathlib import Path

from data_prep import wiqa
from data_prep.influences import write_influences
from data_prep.walks import make_walks

FOLDER = Path(__file__).parent / "sample"


def prepare(task: str, out: Path) -> None:
    """Write out/train.jsonl and out/dev.jsonl for "cocolm" or "eigen"."""
    if task == "cocolm":
        make_walks([FOLDER / "events.tsv"], out, count=5000, dev_share=0.15)
    else:
        for split in ("train", "dev"):
            write_influences(
                wiqa.read_graphs(FOLDER / f"processes_{split}.jsonl"), out / f"{split}.jsonl", reverse=True
            )
