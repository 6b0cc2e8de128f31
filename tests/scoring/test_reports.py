import pytest

import eval as evaluation
from data_prep.tasks import DOWNSTREAM, Downstream
from minicoco.support.messages import InputError
from tests.builders import write_rows
from tests.processes import call, scores

LABELS = ["before", "after", "equal", "vague"]


def test_matres_accuracy_and_f1(tmp_path, capsys):
    confusion = [[363, 62, 0, 2], [48, 218, 0, 5], [15, 14, 0, 1], [71, 34, 0, 4]]
    rows = [
        {"task": "matres", "text": "t", "document": str(i), "label": gold, "prediction": guess}
        for gold, counts in zip(LABELS, confusion, strict=True)
        for guess, count in zip(LABELS, counts, strict=True)
        for i in range(count)
    ]
    path = write_rows(tmp_path / "p.jsonl", rows)
    result = scores(capsys, "compare", path, path)
    assert (result["a"]["accuracy"], result["a"]["f1"]) == pytest.approx((69.89, 74.82), abs=0.005)
    assert (result["differing"], result["intervals"]["f1"]) == (0, [0, 0])


def test_compare_finds_a_small_paired_gain_and_shows_where(tmp_path, capsys):
    rows = [
        {"source": f"s{i}", "target": "more rain", "prediction": "more rain" if i % 2 else "sun"}
        for i in range(200)
    ]
    better = [row | {"prediction": "more rain"} if i < 20 else row for i, row in enumerate(rows)]
    a, b = write_rows(tmp_path / "a.jsonl", rows), write_rows(tmp_path / "b.jsonl", better)
    result = scores(capsys, "compare", a, b, "--show 1")
    assert result["rouge_l"] == pytest.approx(5) and result["differing"] == 10
    assert (
        result["intervals"]["rouge_l"][0] > 0
        and result["b"]["intervals"]["rouge_l"][0] < result["a"]["rouge_l"]
    )
    assert result["examples"] == [{"question": "s0", "reference": "more rain", "a": "sun", "b": "more rain"}]
    for other, message in ((better[1:], "hold 200 and 199 items"), (better[::-1], "item 1 differs")):
        with pytest.raises(InputError, match=message):
            scores(capsys, "compare", a, write_rows(b, other))


def test_copying_the_source_is_a_baseline(tmp_path, capsys):
    path = write_rows(
        tmp_path / "p.jsonl", [{"source": "less rain", "target": "less rain", "prediction": "x"}]
    )
    assert scores(capsys, "generations", path)["baselines"]["copy the source"]["rouge_l"] == 100


def test_scores_come_by_direction_relation_and_hop_beside_the_constant(tmp_path, capsys):
    rows = [
        {"relation": "helps", "hop": 1, "target": "more rain", "prediction": "More rain."},
        {"relation": "helps", "hop": None, "target": "less sun", "prediction": ""},
        {"relation": "hurt-by", "hop": 2, "target": "wind", "prediction": "snow"},
    ]
    path = write_rows(tmp_path / "p.jsonl", rows)
    assert list(scores(capsys, "generations", path, "--brief")["groups"]) == ["forward", "reverse"]
    result = scores(capsys, "generations", path)
    assert {name: (group["n"], group["rouge_l"]) for name, group in result["groups"].items()} == {
        "forward": (2, 50),
        "reverse": (1, 0),
        "helps": (2, 50),
        "helps 1-hop": (1, 100),
        "hurt-by": (1, 0),
        "hurt-by 2-hop": (1, 0),
    }
    assert (result["polarity"], result["baselines"]['always "more"']["polarity"]) == pytest.approx(
        (200 / 3, 100 / 3)
    )


QUERY = {"passage": "Bees fly.", "source": "more flowers", "relation": "helps", "hop": 1}


def labelled(task, pairs, **fields):
    return [
        {"task": task, "text": f"t{i}", "document": f"d{i}", "label": label, "prediction": prediction}
        | fields
        for i, (label, prediction) in enumerate(pairs)
    ]


def printed(capsys, *arguments):
    capsys.readouterr()
    call(evaluation.main, *arguments)
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def two_targets(path, prediction, **second):
    rows = [QUERY | {"target": "more honey"}, QUERY | {"target": "fewer starve"} | second]
    return write_rows(path, [row | {"prediction": prediction} for row in rows])


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({}, 100),
        ({"passage": " Bees  fly. ", "relation": "Helps", "hop": "1.0", "source": "more flowers "}, 100),
        ({"passage": "Wasps fly."}, 50),
        ({"source": "more sun"}, 50),
        ({"relation": "hurts"}, 50),
        ({"hop": 2}, 50),
    ],
)
def test_targets_are_pooled_within_a_query_only(tmp_path, capsys, second, expected):
    result = scores(capsys, "generations", two_targets(tmp_path / "p", "more honey", **second))
    pooled = result["pooled"]
    assert (result["rouge_l"], result["polarity"], result["n"]) == (50, 50, 2)
    assert (pooled["rouge_l"], pooled["polarity"], pooled["n"]) == (expected, expected, 2)
    assert (
        pooled["groups"]["forward"]["rouge_l"] == pooled["baselines"]['always "more"']["polarity"] == expected
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [({}, {}, 50), ({"source": "s"}, {"source": "s"}, 100), ({"source": "s"}, {"source": "s", "hop": 2}, 50)],
)
def test_rows_with_few_fields_are_pooled_only_if_they_name_a_source(
    tmp_path, capsys, first, second, expected
):
    rows = [first | {"target": "a", "prediction": "a"}, second | {"target": "b", "prediction": "a"}]
    pooled = scores(capsys, "generations", write_rows(tmp_path / "p", rows))["pooled"]
    assert pooled["rouge_l"] == expected
    assert bool(pooled["intervals"]) == (expected == 50)  # one query is one unit, which gives no interval


def test_the_rows_of_a_passage_are_one_document(tmp_path, capsys):
    assert scores(capsys, "generations", two_targets(tmp_path / "p", "x", source="s"))["intervals"] == {}
    assert scores(capsys, "generations", two_targets(tmp_path / "p", "x", passage="p"))["intervals"] != {}


def test_both_tables_are_printed_with_their_settings(tmp_path, capsys):
    rows = [QUERY | {"target": target} for target in ("more honey is made", "fewer young bees starve")]
    path = write_rows(tmp_path / "p", [row | {"prediction": "more honey is made"} for row in rows])
    lines = printed(capsys, "generations", path, "--brief")
    heads = "n bleu1 bleu2 bleu3 bleu4 rouge_l polarity"
    assert lines[:2] == [f"row by row {heads}", "all 2" + " 50.0" * 6]
    assert lines[6:8] == [f"pooled targets {heads}", "all 2" + " 100.0" * 6]
    assert "β = 1.2" in lines[-1] and lines[-1] == scores(capsys, "generations", path)["settings"]


def test_compare_also_pools(tmp_path, capsys):
    a, b = two_targets(tmp_path / "a", "wind"), two_targets(tmp_path / "b", "more honey")
    result = scores(capsys, "compare", a, b)
    for part, gain in ((result, 50), (result["pooled"], 100)):
        assert (part["a"]["rouge_l"], part["b"]["rouge_l"], part["rouge_l"]) == (0, gain, gain)
        assert part["groups"]["helps"]["rouge_l"] == gain
    assert scores(capsys, "compare", b, a)["pooled"]["rouge_l"] == -100
    lines = printed(capsys, "compare", a, b)
    for name, rouge in (("A", ["0.0", "0.0"]), ("B", ["50.0", "100.0"]), ("B − A", ["50.0", "100.0"])):
        assert [line.split()[-2] for line in lines if line.startswith(f"{name} 2 ")] == rouge


def test_compare_shows_the_widest_gaps_first_whoever_wins(tmp_path, capsys):
    sides = [("a b c", "a b c d"), ("a b c d", "x"), ("x", "x"), ("x", "a b")]
    files = [
        write_rows(tmp_path / str(side), [{"target": "a b c d", "prediction": x[side]} for x in sides])
        for side in (0, 1)
    ]
    assert [x["b"] for x in scores(capsys, "compare", *files)["examples"]] == ["x", "a b", "a b c d"]
    assert printed(capsys, "compare", *files, "--show 1")[-3:] == ["reference: a b c d", "A: a b c d", "B: x"]

    a = write_rows(tmp_path / "a", labelled("wiqa", [("more", "less"), ("more", "less")]))
    b = write_rows(tmp_path / "b", labelled("wiqa", [("more", "no_effect"), ("more", "more")]))
    assert [x["question"] for x in scores(capsys, "compare", a, b)["examples"]] == ["t1", "t0"]


@pytest.mark.parametrize("change", [{"target": "x"}, {"passage": "x"}, {"hop": 2}, {"source": "x"}])
def test_compare_refuses_other_items(tmp_path, capsys, change):
    with pytest.raises(InputError, match="item 2 differs"):
        scores(
            capsys, "compare", two_targets(tmp_path / "a", "x"), two_targets(tmp_path / "b", "x", **change)
        )


def test_baselines_are_also_given_for_the_forward_rows_of_a_mixed_file(tmp_path, capsys):
    result = scores(capsys, "generations", two_targets(tmp_path / "p", "x", relation="helped-by"))
    assert {name: (x["n"], x["polarity"]) for name, x in result["baselines"].items()} == {
        'always "more"': (2, 50),
        'always "more", forward': (1, 100),
        "copy the source": (2, 50),
        "copy the source, forward": (1, 100),
    }
    assert list(result["groups"]) == [
        "forward",
        "reverse",
        "helps",
        "helps 1-hop",
        "helped-by",
        "helped-by 1-hop",
    ]
    result = scores(capsys, "generations", two_targets(tmp_path / "p", "x", source=None))
    assert list(result["baselines"]) == ['always "more"']


def test_labels_are_scored_by_tag_beside_the_commonest_label(tmp_path, capsys):
    rows = labelled("copa", [("1", "1"), ("2", "1"), ("2", "1"), ("2", "2")], tags={"asks": "cause"})
    rows[0]["tags"] = {"asks": "effect"}
    path = write_rows(tmp_path / "p", rows)
    result = scores(capsys, "generations", path)
    assert result["accuracy"] == 50 and not {"f1", "pooled"} & result.keys()
    assert result["baselines"]['always "2"']["accuracy"] == 75
    assert result["groups"]["asks cause"]["accuracy"] == pytest.approx(100 / 3)
    assert printed(capsys, "generations", path)[1] == "all 4 50.0 [0.0, 100.0]"
    assert scores(capsys, "generations", path, "--brief")["groups"] == {}
    with pytest.raises(InputError, match="these are labels"):
        scores(capsys, "generations", path, "--meteor")


def test_a_users_task_names_the_class_that_f1_leaves_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(DOWNSTREAM, "links", Downstream(list, ["yes", "none"], f1_without="none"))
    rows = labelled("links", [("yes", "yes"), ("yes", "none"), ("yes", "none"), ("none", "none")])
    result = scores(capsys, "generations", write_rows(tmp_path / "p", rows))
    assert (result["accuracy"], result["f1"]) == (50, 50)  # P = 1 and R = 1/3
    assert scores(capsys, "generations", write_rows(tmp_path / "p", rows[3:]))["f1"] == 0


def test_control_characters_are_spelt_out(tmp_path, capsys):
    a = write_rows(tmp_path / "a", labelled("mine", [("x", "\x1b[2J")], tags={"kind": "a\nb"}))
    b = write_rows(tmp_path / "b", labelled("mine", [("x", "x")]))
    lines = printed(capsys, "compare", a, b)
    assert r"B − A, kind a\nb 1 100.0" in lines and r"A: \x1b[2J" in lines
