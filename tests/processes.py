"""Run the scripts as users do, and compare what two runs left."""

import json
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch.testing import assert_close

import eval as evaluation
import train
from minicoco.runtime.decoding import complete
from minicoco.training import run_folder
from tests.builders import read_rows

ROOT = Path(__file__).parents[1]


def python(*arguments, stdout=subprocess.PIPE):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=300)


def launcher(ranks):
    launch = f"-m torch.distributed.run --nproc-per-node {ranks} --local-addr 127.0.0.1"
    return f"{launch} --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0".split()  # any free port


def torchrun(ranks, arguments, script=("train.py",)):
    result = python(*launcher(ranks), *script, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def weights(out):
    return load_file(out / "model.safetensors")


def moments(out):
    """Adam's running mean of the gradients, which unlike the weights shows an error of scale."""
    return {key: x for key, x in load_file(out / run_folder.RESUME).items() if key.startswith("exp_avg/")}


def log_of(out):
    """Without the times, which never repeat."""
    return [
        {key: value for key, value in row.items() if key != "seconds"} for row in read_rows(out / "log.jsonl")
    ]


def assert_same_log(out, other, **tolerance):
    for row, expected in zip(log_of(out), log_of(other), strict=True):
        assert row == pytest.approx(expected, **tolerance)


def call(main, *arguments):
    """Run a script in this process. A string with spaces is one argument, unless it starts with "--"."""
    split = [str(a).split() if str(a).startswith("--") else [str(a)] for a in arguments]
    main([word for words in split for word in words])


def job_of(arguments, scratch):
    """What train.py reads for these arguments, with its `items` and `dev`."""
    return train.read_job(train.parse(arguments), scratch)


def texts(*arguments):
    return list(complete(*arguments))


def scores(capsys, *arguments):
    capsys.readouterr()
    call(evaluation.main, *arguments, "--json")
    return json.loads(capsys.readouterr().out)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def fail_at(monkeypatch, owner, name, number, fail):
    """Call `fail` before that call of a function."""
    calls, function = count(1), getattr(owner, name)

    def failing(*arguments, **options):
        if next(calls) == number:
            fail()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


def assert_same_run(out, other):
    assert_same_log(out, other, rel=1e-4)
    assert_close(moments(out), moments(other), atol=1e-5, rtol=1e-3)
    counts = [{key: n for key, n in log_of(x)[-1].items() if key.endswith("_targets")} for x in (out, other)]
    assert counts[0] == counts[1] != {}


@contextmanager
def stopping_at_a_save():
    """A run within this is interrupted just after its first checkpoint."""
    real = run_folder.RunFolder.save

    def save_and_stop(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with patch.object(run_folder.RunFolder, "save", save_and_stop):
        yield


def stop(arguments):
    with stopping_at_a_save(), pytest.raises(KeyboardInterrupt):
        train.main(arguments)


def turn_into_format_1(out, changes=()):
    """Leave of a run only what format 1 recorded, for the cases that tests/released lacks."""
    now = json.loads((out / "run.json").read_text())
    kept = json.loads((ROOT / "tests/released/1/eigen/run/run.json").read_text())
    (out / "run.json").write_text(json.dumps({key: now[key] for key in kept} | {"format": 1} | dict(changes)))
    with safe_open(out / run_folder.RESUME, "pt") as file:
        progress = json.loads(file.metadata()["progress"])
    del progress["exported"]
    (out / run_folder.RESUME).write_bytes(
        save(load_file(out / run_folder.RESUME), {"progress": json.dumps(progress)})
    )
