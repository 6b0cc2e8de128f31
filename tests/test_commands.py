import os
import shutil
import socket

import pytest

from tests.builders import write_rows
from tests.processes import python

SCRIPTS = [["train.py"], ["generate.py"], ["eval.py"], ["-m", "data_prep"]]


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_shows_an_example_without_importing_torch(script):
    result = python("-X", "importtime", *script, "--help")
    assert result.returncode == 0 and f"python {' '.join(script)} " in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m data_prep walks --graph missing.tsv --out {out}", "missing.tsv: No such file"),
        ("-m data_prep walks --graph {bad}/negative.tsv --out {out}", "line 1: the weight must be"),
        ("eval.py generations pyproject.toml", "pyproject.toml, line 1: expected one JSON object"),
        ("train.py eigen --model x --out {out} --batch-size 0", "must be at least 1"),
        ("train.py eigen --model x --out {out} --lr nan", "must be at least 0"),
        ("train.py cocolm --model x --out {out} --train {bad}/empty", "holds no data"),
        ("generate.py --model x --passage p", "--event"),
        ("generate.py --model {bad}/cut --prompt p", "damaged or incomplete"),
        ("generate.py --model {bert} --prompt p", "needs a GPT-2"),
        ("generate.py --model some/model --prompt p", "hub did not supply it"),
    ],
)
def test_bad_input_gives_one_line(tiny, tmp_path, monkeypatch, arguments, message):
    bad = shutil.copytree(tiny["gpt2"], tmp_path / "bad" / "cut").parent
    os.truncate(bad / "cut" / "model.safetensors", 9000)
    (bad / "negative.tsv").write_text("a\tso\tb\t-1")
    (bad / "empty").touch()
    with socket.socket() as deaf:  # no network: the hub is at a port of ours that does not listen
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        result = python(*arguments.format(out=tmp_path / "out", bad=bad, bert=tiny["bert"]).split())
    [line] = result.stderr.splitlines()
    assert result.returncode and line.startswith("error: ") and message in line
    assert not (tmp_path / "out").exists()


def test_a_reader_that_has_left_is_no_error_to_report(tmp_path):
    predictions = write_rows(tmp_path / "p.jsonl", [{"target": "more rain", "prediction": "rain"}])
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = python("eval.py", "generations", predictions, stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")
