"""Put a file of queries, samples or WIQA questions to an EIGEN model, and save what it says."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from data_prep.datasets import wiqa
from data_prep.datasets.predictions import sign_record
from data_prep.influences import query, read_rows
from data_prep.reading import Row, read_jsonl, text
from minicoco import eigen, signs
from minicoco.checkpoint import Checkpoint
from minicoco.influences import OPPOSITE, RELATIONS, Influence
from minicoco.items import wiqa_queries
from minicoco.model import Transformer
from minicoco.settings import Decoding
from minicoco.support.files import checksum, stream_jsonl
from minicoco.support.messages import InputError, say


def passage_for(checkpoint: Checkpoint, passage: str | None) -> str:
    """What --passage gave. A model that learnt with passages answers poorly without one."""
    if passage is None and eigen.needs_passage(checkpoint):
        raise InputError(f"{checkpoint.name} was trained with passages, so give it one with --passage")
    return passage or ""


def checked(row: Row, asked: Influence, checkpoint: Checkpoint) -> Influence:
    """The query of a row, if the model can be asked it. `read_rows` adds the line to an error."""
    try:
        eigen.as_trained(asked, checkpoint)
    except InputError as error:
        raise ValueError(error) from None
    if eigen.needs_passage(checkpoint) and "passage" not in row:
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

    def queries_of(some_rows: Iterable[tuple[Row, list[Influence]]]) -> Iterator[Influence]:
        # A few of WIQA's questions lack their cause or their effect, so there is nothing to ask about it.
        return (asked for _, queries in some_rows for asked in queries if asked.source)

    def records_after(done: int) -> Iterator[Row]:
        if done:
            say(f"resuming {out} after row {done:,} of {total:,}")
        answered = sum(1 for _ in queries_of(islice(rows(), done)))
        texts = eigen.answer(model, checkpoint, queries_of(rows()), decoding, skip=answered)
        left = islice(rows(), done, None)
        for row, queries in tqdm(left, initial=done, total=total, unit="row", delay=2, disable=None):
            answers = [next(texts) if asked.source else "" for asked in queries]
            yield row | ({"influences": answers} if is_wiqa else {"prediction": answers[0]})
        next(texts, None)  # lets it finish, and say how many prompts were cut

    # The same job resumes its partial file. The batch size and the precision may change.
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in checkpoint.files]
    job = checksum([path]), not is_wiqa, files, replace(decoding, batch_size=None, precision=None)
    stream_jsonl(out, job, records_after)


def judge_file(model: Transformer, checkpoint: Checkpoint, path: Path) -> list[Row]:
    """A record for each sample that has a sign: how likely its target is under either."""

    def parse(row: Row) -> Influence:
        sample = query(row, text(row["target"], "target"))
        return checked(row, sample, checkpoint) if sample.relation in OPPOSITE else sample

    samples = list(read_rows(path, parse))
    signed = [sample for sample in samples if sample.relation in OPPOSITE]
    if not signed:
        raise InputError(f"{path} has no sample with a sign: none is {' or '.join(OPPOSITE)}")
    if len(signed) < len(samples):
        say(f"{len(samples) - len(signed):,} samples are left out, since their relation has no opposite")
    scores = signs.log_probabilities(model, checkpoint, signed).tolist()
    return [sign_record(sample, *pair) for sample, pair in zip(signed, scores, strict=True)]
