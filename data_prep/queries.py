"""Copy a file of queries or WIQA questions, with what an EIGEN model writes for each row."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from data_prep.datasets import wiqa
from data_prep.influences import query, read_rows
from data_prep.reading import Row, read_jsonl
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import RELATIONS, Influence
from minicoco.items import wiqa_queries
from minicoco.model import Transformer
from minicoco.settings import Decoding
from minicoco.support.files import checksum, stream_jsonl
from minicoco.support.messages import InputError, say


def checked(row: Row, asked: Influence, checkpoint: Checkpoint) -> Influence:
    """The query of a row, if the model can be asked it. `read_rows` adds the line to an error."""
    notes = checkpoint.notes
    try:
        eigen.as_trained(asked, checkpoint)
    except InputError as error:
        raise ValueError(error) from None
    if notes.get("task") == "eigen" and "passage" not in notes["without"] and "passage" not in row:
        raise KeyError("passage")
    return asked


def answer_file(
    model: Transformer, checkpoint: Checkpoint, path: Path, out: Path, decoding: Decoding, is_wiqa: bool
) -> None:
    """A query gains a "prediction", and a WIQA question four "influences". Rows are read as needed."""
    known = eigen.relations_of(checkpoint)
    if is_wiqa and not RELATIONS.keys() <= set(known):
        knows = f"{checkpoint.name} knows {', '.join(known)}"
        raise InputError(f"--questions asks for causes and effects, and {knows}")

    def rows() -> Iterator[tuple[Row, list[Influence]]]:
        if is_wiqa:
            return read_jsonl(path, lambda row: (row, wiqa_queries(wiqa.question(row))))
        return read_rows(path, lambda row: (row, [checked(row, query(row), checkpoint)]))

    total = sum(1 for _ in rows())  # so that a bad line stops it before any work
    queries_per_row = len(RELATIONS) if is_wiqa else 1

    def records_after(done: int) -> Iterator[Row]:
        if done:
            say(f"resuming {out} after row {done:,} of {total:,}")
        queries = (asked for _, queries in rows() for asked in queries)
        texts = eigen.answer(model, checkpoint, queries, decoding, skip=queries_per_row * done)
        left = islice(rows(), done, None)
        for row, _ in tqdm(left, initial=done, total=total, unit="row", delay=2, disable=None):
            answers = list(islice(texts, queries_per_row))
            yield row | ({"influences": answers} if is_wiqa else {"prediction": answers[0]})
        next(texts, None)  # lets it finish, and say how many prompts were cut

    # The same job resumes its partial file. The batch size and the precision may change.
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in checkpoint.files]
    job = checksum([path]), not is_wiqa, files, replace(decoding, batch_size=None, precision=None)
    stream_jsonl(out, job, records_after)
