import shutil
from pathlib import Path

import pytest

from data_prep.datasets.predictions import read_answers, save_by_default
from minicoco.support.messages import InputError
from tests import made_up
from tests.builders import read_rows, write_rows
from tests.processes import scores

LABELLED = {"task": "copa", "text": "t", "document": "d", "label": "1", "prediction": "2"}
GENERATED = {"target": "more rain", "prediction": "rain"}


def saved(folder):
    return {path.name: len(read_rows(path)) for path in folder.glob("predictions-*")}


def test_two_data_files_with_one_name_keep_both_sets_of_predictions(tiny, tmp_path, capsys):
    model = shutil.copytree(tiny["bert"], tmp_path / "model")

    def evaluate(folder, count):
        (tmp_path / folder).mkdir(exist_ok=True)
        scores(
            capsys, "copa", "--zero-shot", "--model", model, "--data", made_up.copa(tmp_path / folder, count)
        )
        return saved(model)

    usual = "predictions-copa0-zero-shot.jsonl"
    assert evaluate("a", 3) == {usual: 3}
    both = evaluate("b", 4)
    [other] = both.keys() - {usual}
    assert both == evaluate("a", 3) == evaluate("b", 4) == {usual: 3, other: 4}
    assert evaluate("a", 5) == {usual: 5, other: 4}  # an edited file is still the same file
    assert sorted(evaluate("c", 5).values()) == [4, 5, 5]
    (model / usual).unlink()
    assert evaluate("b", 6)[other] == 6


def test_a_moved_project_keeps_its_names(tmp_path):
    (tmp_path / "old/model").mkdir(parents=True)
    for project in (tmp_path / "old", tmp_path / "new"):
        (tmp_path / "old").rename(project)
        path = save_by_default([LABELLED], str(project / "model"), project / "test.csv", zero_shot=False)
        assert path == project / "model/predictions-test.jsonl"


def test_two_hub_models_with_one_name_keep_both_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [
        save_by_default([LABELLED], f"{owner}/bert", Path("test.csv"), zero_shot=True) for owner in "aba"
    ]
    assert paths[0] == paths[2] == Path("predictions-test-zero-shot-bert.jsonl") != paths[1]


@pytest.mark.parametrize(
    ("stored", "replaced"),
    [
        ([LABELLED | {"prediction": "1"}], True),
        ([LABELLED | {"text": "other"}], False),
        ([LABELLED | {"label": None}], False),
        (["notes"], False),
    ],
)
def test_a_file_that_names_no_origin_is_replaced_only_for_the_same_items(tmp_path, stored, replaced):
    usual = write_rows(tmp_path / "predictions-test.jsonl", stored)
    path = save_by_default([LABELLED], str(tmp_path), tmp_path / "test.csv", zero_shot=False)
    assert (path == usual) == replaced == (read_rows(usual) != stored)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([LABELLED, GENERATED], "mixes predictions"),
        ([LABELLED, LABELLED | {"task": "wiqa"}], "line 2: .* 'copa' and 'wiqa'"),
        ([LABELLED | {"label": None}], "line 1: the item has no label"),
        ([LABELLED | {"tags": 3}], "line 1: tags must be"),
        ([GENERATED, {"target": "rain"}], "line 2: the field 'prediction' is missing"),
        ([GENERATED | {"target": " "}], "line 1: target is empty"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_answers(write_rows(tmp_path / "p", rows))


def test_a_generated_row_may_keep_a_label_column_of_the_users(tmp_path):
    [answer], metric = read_answers(write_rows(tmp_path / "p", [GENERATED | {"label": "checked"}]))
    assert metric.generative and answer.references == ("more rain",)


def test_a_probes_baseline_counts_every_relation_of_a_pair(tmp_path, capsys):
    edges = [("a", "if"), ("a", "so"), ("b", "but"), ("b", "so")]
    rows = [LABELLED | {"task": "probe", "text": pair, "label": label} for pair, label in edges]
    result = scores(capsys, "generations", write_rows(tmp_path / "p", rows))
    assert result["baselines"]['always "so"']["accuracy"] == 100


def test_only_a_probe_counts_a_repeated_question_once(tmp_path, capsys):
    rows = [LABELLED, LABELLED | {"label": "2"}]
    for task, expected in (("copa", (2, 50)), ("probe", (1, 100))):
        path = write_rows(tmp_path / "p", [row | {"task": task} for row in rows])
        result = scores(capsys, "compare", path, path)["a"]
        assert (result["n"], result["accuracy"]) == expected
