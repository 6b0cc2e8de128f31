"""Run the scripts as users do, and compare what two runs left."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from safetensors.torch import load_file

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
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fail_at(monkeypatch, owner, name, number, fail):
    """Call `fail` before that call of a function."""
    calls, function = count(1), getattr(owner, name)

    def failing(*arguments, **options):
        if next(calls) == number:
            fail()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
