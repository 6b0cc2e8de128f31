"""A folder resumes the run that it holds, as that run began, and no other."""

import json
import shutil
from dataclasses import replace

import pytest
from safetensors.torch import load_file, save_file

import train
from data_prep import sample
from data_prep.tasks import DOWNSTREAM, Downstream
from minicoco import cocolm, eigen, settings
from minicoco.items import Item
from minicoco.support.messages import InputError
from minicoco.task import Objective, token_loss
from tests.builders import read_rows, write_rows
from tests.processes import assert_same_log, contents, log_of, stop, turn_into_format_1
from tests.test_released import resumable

BARE = slice(0, 9)  # of `command`: the task, the model and the files


def change_the_defaults(monkeypatch, task):
    """As a later version might: other settings, other weights, and one more objective."""
    other = dict(batch_size=3, lr=0.5, epochs=2, warmup=0.5, weight_decay=0.5, clip=0.01, dropout=0.5, seed=9)
    monkeypatch.setitem(settings.DEFAULTS, task, replace(settings.DEFAULTS[task], group_size=2, **other))
    method = {"cocolm": cocolm, "eigen": eigen}[task]
    objectives = [replace(objective, weight=7) for objective in method.OBJECTIVES]
    monkeypatch.setattr(method, "OBJECTIVES", [Objective("later", token_loss), *objectives])
    monkeypatch.setattr(cocolm, "MASKING", ("connectives", "tokens"))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("cocolm", ""),
        ("cocolm", "--without relation --masking tokens --loss-weight mlm=3 --seed 4"),
        ("eigen", "--without hop reverse --loss-weight lm=0.5"),
    ],
)
def test_a_run_takes_what_the_command_leaves_out_from_its_own_settings(
    command, tmp_path, monkeypatch, capsys, task, options
):
    whole, broken, options = tmp_path / "whole", tmp_path / "broken", f"{options} --save-every 2"
    train.main(command(task, whole, options))
    stop(command(task, broken, options))
    change_the_defaults(monkeypatch, task)
    train.main(command(task, broken)[BARE])
    assert log_of(broken) == log_of(whole)
    said = capsys.readouterr().err
    assert "keeping this run's own settings: batch_size 8, lr 0.001" in said and "began without later" in said


@pytest.mark.parametrize("task", ["cocolm", "eigen"])
def test_so_does_a_run_of_format_1(tmp_path, monkeypatch, task):
    stored, run, arguments = resumable(tmp_path, task)
    change_the_defaults(monkeypatch, task)
    train.main([*arguments, "--log-every", "1", "--eval-every", "2"])
    assert_same_log(run, stored, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--seed 1", "seed was 0, and is now 1"),
        ("--loss-weight mlm=2", "loss_weights was"),
        ("--without cooccurrence", "another run"),
        ("--masking connectives", "masking was"),
    ],
)
def test_what_the_command_does_give_must_agree(command, tmp_path, options, message):
    stop(command("cocolm", tmp_path, "--save-every 2"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        train.main(command("cocolm", tmp_path, options))
    assert contents(tmp_path) == before


def test_a_run_that_saved_nothing_binds_nothing(command, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        train.main(command("eigen", tmp_path, "--lr 1e30 --seed 5"))
    train.main(command("eigen", tmp_path))
    assert json.loads((tmp_path / "run.json").read_text())["seed"] == 0 and len(log_of(tmp_path)) == 5


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 99, "task": "eigen"}', "newer"), ("{", "damaged")]
)
def test_a_run_that_cannot_be_read_is_refused(command, tmp_path, text, message):
    (tmp_path / "run.json").write_text(text)
    (tmp_path / "resume.safetensors").touch()
    with pytest.raises(InputError, match=message):
        train.main(command("eigen", tmp_path))


def test_the_base_model_may_move_but_not_change(command, tiny, tmp_path, capsys):
    out, moved = tmp_path / "out", shutil.copytree(tiny["gpt2"], tmp_path / "moved")
    stop(command("eigen", out, "--save-every 2"))
    train.main(command("eigen", out, f"--model {moved}"))
    assert "after step 2 of 4" in capsys.readouterr().err

    tensors = load_file(moved / "model.safetensors")
    save_file({name: x + 1 for name, x in tensors.items()}, tmp_path / "changed")
    (tmp_path / "changed").replace(moved / "model.safetensors")
    with pytest.raises(InputError, match=f"started from other files than those that {moved} has now"):
        train.main(command("eigen", out, f"--model {moved}"))
    assert "the model is in" not in capsys.readouterr().err


@pytest.fixture
def built_in(data, monkeypatch):
    """The rows that the built-in sample gives from now on."""
    rows = read_rows(data["eigen"] / "dev.jsonl")

    def prepare(task, out):
        write_rows(out / "train.jsonl", rows[:40])
        write_rows(out / "dev.jsonl", rows[-9:])

    monkeypatch.setattr(sample, "prepare", prepare)
    return rows


def test_a_run_on_the_built_in_sample_resumes_after_the_sample_has_changed(tiny, tmp_path, built_in):
    def arguments(name):
        options = "--batch-size 8 --max-steps 4 --log-every 1 --save-every 2"
        return f"eigen --model {tiny['gpt2']} --out {tmp_path / name} {options}".split()

    train.main(arguments("whole"))
    stop(arguments("broken"))
    del built_in[:20]
    train.main(arguments("broken"))
    train.main(arguments("new"))
    assert log_of(tmp_path / "broken") == log_of(tmp_path / "whole") != log_of(tmp_path / "new")


def test_a_runs_copy_of_the_sample_replaces_no_data_of_the_users(tiny, tmp_path, built_in):
    (tmp_path / "sample").mkdir()
    (tmp_path / "sample/train.jsonl").write_text("mine")
    with pytest.raises(InputError, match="sample/train.jsonl that is not from this run"):
        train.main(f"eigen --model {tiny['gpt2']} --out {tmp_path} --max-steps 1".split())
    assert (tmp_path / "sample/train.jsonl").read_text() == "mine"


@pytest.mark.parametrize("stored_by_the_last_release", [False, True])
def test_a_users_own_task_folder_resumes_only_on_the_same_data(
    tiny, tmp_path, monkeypatch, capsys, stored_by_the_last_release
):
    def read(folder):
        files = sorted(folder.glob("*/*.txt"))
        return [Item(((file.read_text(),),), file.parent.name, file.name) for file in files]

    monkeypatch.setitem(DOWNSTREAM, "mine", Downstream(read, ["no", "yes"]))
    for i in range(10):
        file = tmp_path / "data" / ["no", "yes"][i % 2] / f"{i}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"rain {i}")
    out = tmp_path / "out"
    arguments = f"mine --model {tiny['bert']} --train {tmp_path}/data --out {out} --max-steps 4".split()
    stop([*arguments, "--save-every", "2"])
    if stored_by_the_last_release:  # which took the checksum of no files
        turn_into_format_1(out, {"train data": "e3b0c44298fc1c14"})
    train.main(arguments)
    assert "after step 2 of 4" in capsys.readouterr().err and log_of(out)[-1]["step"] == 4
    if not stored_by_the_last_release:
        file.write_text("snow")
        with pytest.raises(InputError, match="train data was"):
            train.main(arguments)
