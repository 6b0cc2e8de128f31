"""Each kind of objective in docs/extending.md computes what the page says, on any hardware."""

from functools import partial
from random import Random

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend

import train
from data_prep.influences import read_influences
from data_prep.walks import read_walks
from minicoco import cocolm, eigen
from minicoco.checkpoint import Checkpoint
from minicoco.training import compiling
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from tests.builders import read_rows, write_rows
from tests.oracles import reference_model
from tests.processes import assert_same_run, log_of, moments, stopping_at_a_save, torchrun
from tests.scripts import EXAMPLES, run_script

KINDS = dict(swap="cocolm", causal="cocolm", mix="cocolm", order="eigen", views="cocolm", ending="cocolm")
EXACT = "--dropout 0 --clip 1e9 --batch-size 7 --max-steps 4 --lr 1e-3 --log-every 1 --save-every 2"
# A batch of one item leaves one of the two ranks with nothing.
SPLITS = {"two": "", "micro": "--micro-batch-size 3", "resumed": "", "single": "--batch-size 1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, data):
    """It holds the page's scripts, and a little data for each method."""
    folder = tmp_path_factory.mktemp("objectives")
    for name, text in EXAMPLES.items():
        (folder / f"{name}.py").write_text(text)
    for task, source in data.items():
        rows = read_rows(source / "dev.jsonl")
        write_rows(folder / f"{task}-train.jsonl", rows[:60])
        write_rows(folder / f"{task}-dev.jsonl", rows[-15:])
    return folder


@pytest.fixture(scope="module")
def words(folder, tiny):
    """The command line that trains with a script, into the folder NAME-RUN."""

    def words(name, run, options=""):
        task = KINDS.get(name, "cocolm")
        model = tiny["gpt2" if task == "eigen" else "bert"]
        files = (
            f"--train {folder}/{task}-train.jsonl --dev {folder}/{task}-dev.jsonl --out {folder}/{name}-{run}"
        )
        if task == "cocolm" and name != "swap":  # one script beside it will do, and it triples the work
            options += " --without next"
        return f"{folder}/{name}.py train {task} --model {model} {files} {EXACT} {options}".split()

    return words


@pytest.fixture(scope="module")
def plain(words):
    for name in KINDS:
        assert run_script(*words(name, "plain")) is None


@pytest.fixture(scope="module")
def on_two_ranks(words):
    """What the one launch printed."""
    for name in KINDS:
        with stopping_at_a_save():
            assert run_script(*words(name, "resumed")) == 130
    runs = [words(name, run, options) for name in KINDS for run, options in SPLITS.items()]
    runs.append(words("batch", "two"))
    return torchrun(2, ["\n".join(run) for run in runs], script=["-m", "tests.many_runs"])


@pytest.fixture
def added(monkeypatch):
    """Adds the objectives of these scripts for the length of a test."""
    for method in (cocolm, eigen):
        monkeypatch.setattr(method, "OBJECTIVES", list(method.OBJECTIVES))

    def add(*names):
        for name in names:
            exec(EXAMPLES[name], {"__name__": name})

    return add


@pytest.mark.parametrize("name", KINDS)
def test_the_update_is_the_same_on_two_ranks_in_micro_batches_and_after_a_resume(
    folder, words, plain, on_two_ranks, name
):
    assert all(row[f"{name}_loss"] > 0 for row in log_of(folder / f"{name}-plain")[:4])
    for run in ("two", "micro", "resumed"):
        assert_same_run(folder / f"{name}-{run}", folder / f"{name}-plain")
    run_script(*words(name, "single-alone", SPLITS["single"]))
    assert_same_run(folder / f"{name}-single", folder / f"{name}-single-alone")


@pytest.mark.parametrize("task", ["cocolm", "eigen"])
def test_the_update_is_the_same_compiled(folder, words, added, monkeypatch, task):
    """A method's objectives are compiled in one run, since most of the time goes to the blocks."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    whole = partial(compiling.compile_parts, backend=counter, fullgraph=True)
    monkeypatch.setattr(compiling, "compile_parts", whole)
    names = [name for name in KINDS if KINDS[name] == task]
    added(*names)
    without = "--without relation cooccurrence next" if task == "cocolm" else ""
    for mode in ("parts", "off"):
        train.main(words(names[0], mode, f"--compile {mode} {without}")[2:])
    assert counter.frame_count >= 3 + len(names)
    assert_same_run(folder / f"{names[0]}-parts", folder / f"{names[0]}-off")


def test_each_kind_logs_the_dev_scores_that_mean_something_for_it(folder, plain):
    expected = dict.fromkeys(["swap", "mix", "ending"], {"accuracy", "majority"})
    expected |= {"causal": {"error"}, "order": {"accuracy"}, "views": set()}
    for name, scores in expected.items():
        dev = log_of(folder / f"{name}-plain")[-1]
        logged = {key.removeprefix(f"dev_{name}_") for key in dev if key.startswith(f"dev_{name}_")}
        assert logged == {"targets", "loss", *scores}


def logits_of_the_dev_walks(folder, name):
    """From the saved model, one walk at a time, with its connectives hidden."""
    source = Checkpoint(folder / f"{name}-plain")
    model = source.load(cocolm.task(source.tokenizer).heads)
    walks, rows = read_walks(folder / "cocolm-dev.jsonl"), []
    for walk in walks:
        tokens = source.tokenizer.encode(walk.events[0])
        for event in walk.events[1:]:
            tokens += [source.tokenizer.mask, *source.tokenizer.encode(event)]
        x = model(torch.tensor([source.tokenizer.frame(tokens).tokens]))
        rows.append(model.heads[name](model.pool(x[0, 0])))
    return walks, torch.stack(rows).detach(), log_of(source.folder)[-1]


def test_a_real_label_reaches_its_loss_and_its_metric(folder, plain, added):
    added("causal")
    walks, predictions, dev = logits_of_the_dev_walks(folder, "causal")
    shares = [(w.relations.count("Reason") + w.relations.count("Result")) / len(w.relations) for w in walks]
    assert any(0 < share < 1 for share in shares)
    errors = predictions[:, 0] - torch.tensor(shares)
    assert dev["dev_causal_loss"] == pytest.approx(errors.square().mean().item(), rel=1e-4)
    assert dev["dev_causal_error"] == pytest.approx(errors.abs().mean().item(), rel=1e-4)


def test_a_soft_label_weighs_each_class(folder, plain, added):
    added("mix")
    walks, logits, dev = logits_of_the_dev_walks(folder, "mix")
    losses = [
        -row[[cocolm.RELATIONS.index(name) for name in walk.relations]].mean().item()
        for walk, row in zip(walks, logits.log_softmax(1), strict=True)
    ]
    assert dev["dev_mix_loss"] == pytest.approx(sum(losses) / 15, rel=1e-4)


def test_a_sequence_is_scored_by_the_log_probability_that_transformers_gives_it(folder, plain, added):
    added("order")
    source = Checkpoint(folder / "order-plain")
    reference, tokenizer = reference_model(source.folder, causal=True), source.tokenizer
    [objective] = [objective for objective in eigen.OBJECTIVES if objective.name == "order"]

    def log_probability(example):
        tokens = torch.tensor([*example.tokens, tokenizer.end])
        each = reference(tokens[None, :-1]).logits[0].log_softmax(-1).gather(1, tokens[1:, None])
        return each[example.text_b - 1 :].sum().item()

    samples = read_influences(folder / "eigen-dev.jsonl")
    pairs = [objective.examples(sample, Random(i), tokenizer) for i, sample in enumerate(samples)]
    margins = torch.tensor(
        [log_probability(true) - log_probability(other) for true, other in filter(None, pairs)]
    )
    dev = log_of(source.folder)[-1]
    assert dev["dev_order_targets"] == len(margins)
    assert dev["dev_order_loss"] == pytest.approx(F.softplus(-margins).mean().item(), rel=1e-3)
    assert dev["dev_order_accuracy"] == pytest.approx(100 * margins.gt(0).sum().item() / len(margins))


@pytest.mark.parametrize("name", ["views", "batch"])
@pytest.mark.parametrize("rate", [0, 0.1])
def test_two_views_differ_by_their_dropout_alone(folder, tiny, added, name, rate):
    added(name)
    source, walks = Checkpoint(tiny["bert"]), list(read_walks(folder / "cocolm-dev.jsonl"))
    task = cocolm.task(source.tokenizer)
    scorer, seen = Scorer(source.load(task.heads, rate), task.objectives).train(), []
    scorer.losses[name] = lambda model, x, labels: seen.append(x) or x.sum()
    batcher = Batcher(task, walks, causal=False)
    scorer(batcher.batch([batcher.examples(walk, Random(0)) for walk in walks * 2]))
    [x] = seen
    distances = (x[:, 0] - x[:, 1]).norm(dim=1)
    assert len(distances) == 30 and (distances.min() > 0.1 if rate else distances.max() < 1e-4)


def test_negatives_from_other_items_train_on_one_rank_and_are_refused_in_a_divided_step(
    folder, words, on_two_ranks
):
    assert run_script(*words("batch", "one", "--micro-batch-size 7")) is None
    assert log_of(folder / "batch-one")[0]["batch_loss"] > 0
    refusal = "error: the objective batch: a target's loss depends on the other items"
    assert on_two_ranks.count(refusal) == len(on_two_ranks.splitlines()) == 2  # once by each rank
    assert run_script(*words("batch", "micro", "--micro-batch-size 6")).startswith(refusal)
    assert "--compile off" in run_script(*words("batch", "padded", "--compile parts"))
    assert not any((folder / f"batch-{run}/model.safetensors").exists() for run in ("two", "micro", "padded"))


def test_a_weight_scales_the_gradient_and_the_total_but_not_its_own_logged_loss(folder, words):
    alone = "--max-steps 1 --without mlm relation cooccurrence next"
    run_script(*words("ending", "half", alone))
    run_script(*words("ending", "double", f"{alone} --loss-weight ending=2"))
    [half, dev], [double, _] = log_of(folder / "ending-half"), log_of(folder / "ending-double")
    assert half["ending_loss"] == double["ending_loss"] == 2 * half["loss"] == double["loss"] / 2
    assert dev["dev_loss"] == dev["dev_ending_loss"] / 2
    small, large = (moments(folder / f"ending-{run}")["exp_avg/bias"] for run in ("half", "double"))
    assert small.any() and torch.equal(4 * small, large)


def test_any_objective_can_be_switched_off_and_only_one_that_is_on_can_be_weighed(folder, words):
    assert run_script(*words("order", "without", "--without order")) is None
    assert not any("order" in key for row in log_of(folder / "order-without") for key in row)
    assert "unknown name 'order': --loss-weight takes lm" in run_script(
        *words("order", "refused", "--without order --loss-weight order=2")
    )


@pytest.mark.parametrize(
    ("name", "shown"), [("swap", "{swap: yes}"), ("causal", "{causal: 0.5}"), ("mix", "0.5 ")]
)
def test_show_prints_each_kind_of_label(words, tmp_path, capsys, name, shown):
    data = write_rows(tmp_path / "w", [{"events": ["a", "b", "c"], "relations": ["Result", "Contrast"]}])
    run_script(*words(name, "shown", f"--show --train {data}"))
    assert shown in capsys.readouterr().out
