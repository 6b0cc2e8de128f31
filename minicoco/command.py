"""The installed command. It only starts a script, and nothing in the package imports it.

minicoco prep walks --graph edges.tsv --out out/walks
minicoco train cocolm --model distilbert/distilroberta-base --out out/cocolm
minicoco generate --model out/eigen --passage "Plants use light." --event "more sun"
minicoco eval probe --model out/cocolm --text "I run [MASK] I am late."
"""

import re
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from minicoco.support.arguments import Parser, run

SCRIPTS = {"prep": "data_prep/__main__.py", "train": "train.py", "generate": "generate.py", "eval": "eval.py"}


def main() -> None:
    parser = Parser(description="CoCoLM and EIGEN from scratch.\n\n" + __doc__.partition("\n\n")[2])
    parser.add_argument("script", choices=SCRIPTS, help="each has a --help of its own")
    name = parser.parse_args(sys.argv[1:2]).script
    # They lie beside the package. By name, a user's own train.py could be found first.
    script = ModuleType(name)
    SourceFileLoader(name, str(Path(__file__).parents[1] / SCRIPTS[name])).exec_module(script)
    sys.argv[:2] = [called := f"{parser.prog} {name}"]
    # The examples in --help, as they are typed here.
    examples = (script.__doc__ or "").replace("8 train.py", f"8 --no-python {called}")
    script.__doc__ = re.sub(r"python (-m data_prep|\w+\.py)", lambda _: called, examples)
    run(script.main)
