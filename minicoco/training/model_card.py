"""A short README for a saved model, so that someone who opens it with `transformers` knows how to ask it."""

from pathlib import Path
from typing import Any

from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.influences import RELATIONS, Influence
from minicoco.support.files import atomic

FIRST_LINE = "# A model trained by minicoco\n"  # by which a card is told from a user's own README


def write_card(folder: Path) -> None:
    path = folder / "README.md"
    if not path.exists() or path.read_bytes().startswith(FIRST_LINE.encode()):
        with atomic(path) as scratch:
            scratch.write_text(_card(Checkpoint(folder)), "utf-8")


def _card(checkpoint: Checkpoint) -> str:
    notes = checkpoint.notes
    summary = (
        f"This is a model of the type `{checkpoint.config.family}`, trained for the task `{notes['task']}` "
        f"with the losses {', '.join(notes['losses'])}. `run.json` has the settings."
    )
    if notes["task"] == "eigen":
        usage = _eigen_usage(checkpoint)
    elif notes["task"] == "cocolm":
        usage = (
            "It has learnt from events that are joined by connectives, as in "
            "`i miss the bus so i am late`. Put the tokenizer's mask token in place of a connective or "
            'an event, and fill it with `transformers.pipeline("fill-mask", model=FOLDER)`.'
        )
        if "next" in notes["losses"]:
            usage += " `eval.py links` uses its head `next`, which `transformers` leaves aside."
    else:
        usage = (
            f"`transformers` opens it without the task's head. To use that, run `eval.py {notes['task']}`."
        )
    return f"{FIRST_LINE}\n{summary}\n\n{usage}\n"


def _eigen_usage(checkpoint: Checkpoint) -> str:
    relations = eigen.relations_of(checkpoint)

    def prompt(*parts: Any) -> str:
        query = eigen.visible(Influence(*parts), checkpoint.notes["without"])
        return query.passage + eigen.question(query)

    wordings = ", ".join(f"`{RELATIONS.get(name, name)}`" for name in relations)
    example = prompt("Plants use light to make sugar.", "more light", relations[0], 1)
    return f"""It writes an event that stands in a relation to another. Ask it exactly as it was
trained, with the same spaces and none after the question mark:

```
{prompt("PASSAGE", "EVENT", "RELATION", "N")}
```

RELATION is one of {wordings}. The answer ends with the end token.

```python
from transformers import pipeline

write = pipeline("text-generation", model=FOLDER)
print(write({example!r}, max_new_tokens=20, do_sample=False))
```"""
