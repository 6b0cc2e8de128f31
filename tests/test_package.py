"""The shape of the project: what a wheel gives, and which way imports point."""

import ast
import shutil
import subprocess
import tomllib
from graphlib import TopologicalSorter

from packaging.requirements import Requirement
from packaging.version import Version

from tests.processes import ROOT, python

SOURCES = [*ROOT.glob("*.py"), *ROOT.glob("minicoco/**/*.py"), *ROOT.glob("data_prep/**/*.py")]


def imports_of_each_module():
    """Those within functions too. A folder's __init__.py goes by the folder's name."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCES
    }
    imports = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                origin = getattr(node, "module", None)
                names = {origin, *(f"{origin}.{x.name}" if origin else x.name for x in node.names)}
                imports[module] |= names & modules.keys()
    return imports


def test_imports_point_from_the_scripts_to_data_prep_to_minicoco_without_a_cycle():
    def level(module):
        return {"minicoco": 0, "data_prep": 1}.get(module.split(".")[0], 2)

    imports = imports_of_each_module()
    assert {"data_prep.sample", "minicoco.training.launch"} <= imports["train"]
    assert "minicoco.cocolm" in imports["minicoco.training.launch"]
    assert "data_prep.reading" in imports["data_prep.datasets.copa"]
    assert not [(a, b) for a in imports for b in imports[a] if level(b) > level(a)]
    TopologicalSorter(imports).prepare()  # raises on a cycle


def test_the_methods_and_the_model_reach_neither_training_nor_the_command_line():
    """These are all files at the top of minicoco/ but the command itself, with all that they import."""
    imports = imports_of_each_module()
    pending = [f"minicoco.{path.stem}" for path in ROOT.glob("minicoco/[a-z]*.py") if path.stem != "command"]
    reached = set()
    while pending:
        reached.add(module := pending.pop())
        pending += imports[module] - reached
    assert {"minicoco.walker", "minicoco.runtime.decoding", "minicoco.support.draws"} <= reached
    forbidden = ("minicoco.training", "minicoco.command", "minicoco.support.arguments")
    assert not [module for module in reached if module.startswith(forbidden)]


def test_each_dependency_is_pinned_within_a_range_that_stops_at_its_next_major_version():
    ranges = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = dict(line.split("==") for line in (ROOT / "requirements.txt").read_text().split())
    for needed in map(Requirement, ranges):
        pin = Version(pins.pop(needed.name))
        assert pin in needed.specifier and f"{pin.major + 1}.0" not in needed.specifier, needed
    assert not pins


def test_an_installed_wheel_runs_both_methods_from_anywhere(tiny, tmp_path, monkeypatch):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "out", "data", "build", "tests", "*.egg-info")
    )
    pip = "-m pip install -q --no-deps --no-build-isolation --no-index --target".split()
    python(*pip, site, copy).check_returncode()  # builds the wheel first
    shutil.rmtree(copy)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def minicoco(arguments):
        command = [site / "bin" / "minicoco", *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert {path.name for path in (site / "data_prep/sample").glob("*.*")} == {
        path.name for path in (ROOT / "data_prep/sample").glob("*.*")
    }
    for task, family in (("cocolm", "bert"), ("eigen", "gpt2")):
        minicoco(f"train {task} --model {tiny[family]} --out {task} --max-steps 1")
    assert minicoco("generate --model eigen --prompt rain --max-new-tokens 2").startswith("rain")
    for name in ("prep", "train", "generate", "eval"):
        assert f"\nminicoco {name} " in minicoco(f"{name} --help")
