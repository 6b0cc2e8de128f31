"""The examples in the docs run, and their links lead somewhere."""

import json
import re
import shutil
from hashlib import sha256
from urllib.parse import unquote

import pytest
from matplotlib.image import imread
from torch.testing import assert_close

from docs import demo
from tests import made_up
from tests.processes import ROOT, assert_same_log, log_of, moments, python, torchrun, weights
from tests.scripts import EXAMPLES, run_script, snippets

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


OBJECTIVE, MASKING, TASK = EXAMPLES["swap"], EXAMPLES["last"], EXAMPLES["causes"]
NOTEBOOK = snippets("extending.md")[-1]


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # as if it were saved in the checkout

    def save(snippet):
        (tmp_path / "train.py").write_text("raise SystemExit('the user has a train.py too')")
        (tmp_path / "mine.py").write_text(snippet)
        return tmp_path / "mine.py"

    return save


def output(*arguments):
    result = python(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_new_objective_is_logged_saved_and_the_same_under_ddp(script, command, tmp_path):
    one, three, options = tmp_path / "one", tmp_path / "three", "--dropout 0 --clip 1e9 --batch-size 2"
    assert run_script(script(OBJECTIVE), "train", *command("cocolm", one, options)) is None
    torchrun(3, command("cocolm", three, options), script=[script(OBJECTIVE), "train"])
    assert log_of(one)[0]["swap_loss"] > 0 and log_of(one)[-1]["dev_swap_targets"] == 101
    assert "heads.swap.weight" in weights(one) and moments(one)["exp_avg/heads.swap.weight"].any()
    assert_same_log(three, one, rel=1e-4)
    assert_close(moments(three), moments(one), atol=1e-5, rtol=1e-3)


def test_a_new_masking_strategy_is_used(script, tiny):
    options = "--masking last --without relation cooccurrence next --show".split()
    _, *shown = output(script(MASKING), "train", "cocolm", "--model", tiny["bert"], *options).split("\n\n")
    assert len(shown) == 6
    assert all(re.fullmatch(r"\[CLS\][^\[]+(\[MASK\]\{mlm: \S+\} )+\[SEP\]\s*", line) for line in shown)


def test_a_new_downstream_task_is_learnt_and_scored(script, tiny, tmp_path, capsys):
    data, out = tmp_path / "pairs.csv", tmp_path / "out"
    data.write_text(
        "first,second,label\n" + "".join(f"rain {i},more,yes\nrain {i},less,no\n" for i in range(20))
    )
    options = "--max-steps 60 --lr 3e-3 --batch-size 8".split()
    run_script(
        script(TASK), "train", "causes", "--model", tiny["bert"], "--train", data, "--out", out, *options
    )
    run_script(script(TASK), "eval", "causes", "--model", out, "--data", data, "--json")
    assert json.loads(capsys.readouterr().out)["accuracy"] == 100


def test_the_notebook_lines_print_three_tokens_and_two_texts(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/demo").mkdir(parents=True)
    for name, family in (("cocolm", "roberta"), ("eigen", "gpt2")):
        (tmp_path / "out/demo" / name).symlink_to(tiny[family])
    printed = []
    exec(NOTEBOOK, {"print": printed.append})
    assert [len(values) for values in printed] == [3, 2]


def test_the_mask_of_the_packing_page_is_as_described(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*snippets("packing.md"), names := {})
    words = [names["words"][token] for token in names["grid"][0, 0]]
    seen = [word for word, sees in zip(words, names["visible"][words.index("wilting")], strict=True) if sees]
    assert len(words) == 14 and seen == "sun falls . rain hurts wilting".split()
    assert imread(tmp_path / "out/mask.png").std() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_its_function_or_heading(page):
    prose = "".join(page.read_text().split("```")[::2])
    prose = re.sub(r"`[^`\n]*`", "", prose)  # `heads["a"](x)` is no link
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor.startswith(":~:text="):
            assert re.search(rf"{unquote(anchor.removeprefix(':~:text='))}\b", target.read_text()), anchor
        elif anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace(". ", " "), anchor


def test_every_example_is_a_whole_file_of_at_most_30_lines():
    assert [*EXAMPLES.values(), NOTEBOOK] == snippets("extending.md")
    assert list(EXAMPLES) == "swap causal mix order views batch ending last causes".split()  # all are run
    assert all(len(text.splitlines()) <= 30 and text.endswith("main()\n") for text in EXAMPLES.values())


def test_the_released_examples_are_unchanged():
    """Users have copied these, so it is their very words that must keep running."""
    released = "".join([OBJECTIVE, MASKING, TASK, NOTEBOOK, *snippets("packing.md")])
    assert sha256(released.encode()).hexdigest()[:16] == "f40f3d1cf3245723"


def test_the_demo_ends_on_one_screen(tiny, data, tmp_path, capsys):
    shutil.copytree(data["cocolm"], tmp_path / "walks")
    made_up.influences(tmp_path / "influences.jsonl", passages=3)
    (tmp_path / "influences").mkdir()
    (tmp_path / "influences.jsonl").rename(tmp_path / "influences/dev.jsonl")
    (tmp_path / "cocolm").symlink_to(tiny["roberta"])
    (tmp_path / "eigen").symlink_to(tiny["gpt2"])
    demo.main([str(path) for path in (tmp_path, tiny["roberta"], tiny["gpt2"])])
    lines = capsys.readouterr().out.replace(str(tmp_path), "out/demo").splitlines()
    table = lines[: next(i for i, line in enumerate(lines) if line == demo.EVENT)]  # random text follows
    assert max(map(len, table)) <= 100 and len(lines) <= 45
    [(before, after)] = re.findall(r"the true sign is the likelier +(\d+)% +(\d+)%", "\n".join(lines))
    assert before == after and (tmp_path / "graph.png").exists()  # the two models are the same


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("more seeds are growing", True), ("more of the cars rust", False), ("more", False)],
)
def test_an_answer_is_about_a_passage_if_half_of_its_words_are(answer, expected):
    assert demo.is_about(answer, "The seeds grow, more and more.") == expected
