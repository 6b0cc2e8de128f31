"""The examples of the docs, and a way to run a user's script without waiting for a new process."""

import re
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

from data_prep.tasks import DOWNSTREAM
from minicoco import cocolm, eigen

DOCS = Path(__file__).parents[1] / "docs"
EXTENDING = (DOCS / "extending.md").read_text()
EXAMPLES = dict(re.findall(r"As\s`(\w+)\.py`[^:]*:\n\n```python\n(.*?)```", EXTENDING, re.DOTALL))  # by name


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run_script(path, *arguments):
    """Returns the message that it ended with, if any. What it added to minicoco is taken out again."""
    with (
        patch.object(sys, "argv", [str(word) for word in (path, *arguments)]),
        patch.object(cocolm, "OBJECTIVES", list(cocolm.OBJECTIVES)),
        patch.object(eigen, "OBJECTIVES", list(eigen.OBJECTIVES)),
        patch.dict(cocolm.STRATEGIES),
        patch.dict(DOWNSTREAM),
    ):
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as ending:
            return ending.code
    return None
