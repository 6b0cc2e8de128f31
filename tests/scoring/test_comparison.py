"""Several runs a side. test_reports.py compares single runs."""

from statistics import NormalDist

import numpy as np
import pytest

from minicoco.scoring.answers import Answer, label_metric
from minicoco.scoring.comparison import Run, compare
from minicoco.scoring.intervals import student_t
from minicoco.support.messages import InputError
from tests.builders import write_rows
from tests.processes import scores
from tests.scoring.test_reports import labelled, printed, two_targets


@pytest.mark.parametrize(("degrees", "expected"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042)])
def test_students_t_is_that_of_the_tables(degrees, expected):
    assert student_t(degrees) == pytest.approx(expected, rel=1e-3)


def simulated_runs(rng, count, skill, seed_spread, ease):
    """A run gets an item right if its skill, its seed's luck, the item's ease and some noise sum above 0."""
    runs = []
    for luck in rng.normal(0, seed_spread, count):
        right = skill + luck + ease + rng.normal(0, 0.5, len(ease)) > 0
        answers = [Answer(str(i), str(i), (), str(x), ("True",)) for i, x in enumerate(right.tolist())]
        runs.append(Run(f"run {len(runs)}", answers))
    return runs


@pytest.mark.parametrize(("runs", "spreads"), [((2, 5), (0.5, 0)), ((3, 3), (0, 0)), ((5, 5), (0.4, 0.4))])
def test_the_intervals_hold_the_truth_when_seeds_and_items_are_drawn_anew(runs, spreads):
    rng, trials, skills = np.random.default_rng(0), 100, (0.2, 0.6)
    true_a, true_b = (
        100 * NormalDist().cdf(skill / (1 + 0.5**2 + 0.5**2 + spread**2) ** 0.5)
        for skill, spread in zip(skills, spreads, strict=True)
    )
    truth = np.array([true_a, true_b, true_b - true_a])
    estimates, ends = [], []
    for _ in range(trials):
        ease = rng.normal(0, 1, 80)  # and each side has strengths of its own
        a, b = (
            simulated_runs(rng, *side, ease + rng.normal(0, 0.5, len(ease)))
            for side in zip(runs, skills, spreads, strict=True)
        )
        result = compare(a, b, label_metric(), show=0).result
        parts = result["a"], result["b"], result
        estimates.append([part["accuracy"] for part in parts])
        ends.append([part["intervals"]["accuracy"] for part in parts])
    low, high = np.transpose(ends, (2, 0, 1))  # each (trials, 3)
    coverage = ((low <= truth) & (truth <= high)).mean(0)
    assert coverage.min() >= 0.9 and coverage.mean() >= 0.93  # 100 trials measure 95% to within 4 points
    # Nor are they wider than a t-interval with that few runs has to be, by more than a quarter.
    t = {2: 12.706, 3: 4.303, 5: 2.776}[min(runs)]
    assert ((high - low).mean(0) < 1.25 * 2 * t * np.std(estimates, axis=0)).all()


def files(folder, side, counts, items=1000):
    """Of runs that each get the first so many items right."""
    return [
        write_rows(
            folder / f"{side}{seed}",
            labelled(
                "copa", [("1", "1" if i < right else "2") for i in range(items)], tags={"asks": "cause"}
            ),
        )
        for seed, right in enumerate(counts)
    ]


def test_each_side_has_its_mean_and_its_runs_and_the_seeds_widen_the_difference(tmp_path, capsys):
    a, b = files(tmp_path, "a", [400, 500, 600]), files(tmp_path, "b", [450, 550, 650])
    result = scores(capsys, "compare", *a, "--against", *b)
    assert (result["a"]["accuracy"], result["b"]["accuracy"], result["accuracy"]) == pytest.approx(
        (50, 55, 5)
    )
    assert [(run["file"], run["accuracy"]) for run in result["b"]["runs"]] == list(
        zip(map(str, b), (45, 55, 65), strict=True)
    )
    margin = 4.303 * 10 / 3**0.5  # beside which that of the items is small
    assert result["a"]["intervals"]["accuracy"] == pytest.approx([50 - margin, 50 + margin], abs=0.3)
    difference = pytest.approx([5 - 2**0.5 * margin, 5 + 2**0.5 * margin], abs=0.1)
    assert result["intervals"]["accuracy"] == difference
    assert result["groups"]["asks cause"]["intervals"]["accuracy"] == difference
    assert scores(capsys, "compare", *a, "--against", *b[::-1])["intervals"]["accuracy"] == difference
    assert result["differing"] == 50 and (result["examples"][0]["a"], result["examples"][0]["b"]) == (
        "2",
        "1",
    )


def test_the_table_names_each_run_and_says_what_is_not_covered(tmp_path, capsys):
    a, b = files(tmp_path, "a", [5], items=10), files(tmp_path, "b", [6, 9], items=10)
    lines = printed(capsys, "compare", *a, "--against", *b)
    assert "B, mean of 2 10 75.0 [0.0, 100.0]" in lines and "B − A 10 25.0 [-100.0, 100.0]" in lines
    assert any(line.startswith(f"B2: {b[1]} 10 90.0 [") for line in lines)
    assert "A has one run, so the luck of its seed is not covered" in lines


def test_one_run_a_side_is_the_same_with_and_without_against(tmp_path, capsys):
    a, b = files(tmp_path, "a", [5, 8], items=10)
    result = scores(capsys, "compare", a, b)
    assert result == scores(capsys, "compare", a, "--against", b)
    assert list(result) == "n accuracy intervals a b groups differing examples".split()
    assert list(result["a"]) == ["n", "accuracy", "intervals"]


def test_generated_text_has_a_mean_in_both_tables(tmp_path, capsys):
    a, *b = (two_targets(tmp_path / str(i), text) for i, text in enumerate(["wind", "more honey", "snow"]))
    result = scores(capsys, "compare", a, "--against", *b)
    assert (result["rouge_l"], result["pooled"]["rouge_l"]) == (25, 50)
    assert [run["rouge_l"] for run in result["pooled"]["b"]["runs"]] == [100, 0]


def test_runs_that_cannot_be_compared_are_refused(tmp_path, capsys):
    a, [short] = files(tmp_path, "a", [5, 6, 7], items=10), files(tmp_path, "short", [5], items=9)
    other = write_rows(tmp_path / "other", labelled("copa", [("2", "2")] * 10))
    for arguments, message in (
        ([a[0], short, "--against", a[1]], "a0 and .*short0 hold 10 and 9 items"),
        ([a[0], "--against", a[1], other], "item 1 differs between .*a0 and .*other"),
        ([a[0], "--against", a[1], a[2], a[1]], "a1 is given twice"),
    ):
        with pytest.raises(InputError, match=message):
            scores(capsys, "compare", *arguments)
    for arguments in (a, a[:1]):
        with pytest.raises(SystemExit):
            scores(capsys, "compare", *arguments)
        assert "A1 A2 A3 --against B1 B2 B3" in capsys.readouterr().err
