"""What a new user gets wrong in an objective gives the right result, or one line that names it."""

import random
from dataclasses import replace
from itertools import count

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import train
from minicoco import cocolm, eigen
from minicoco.packing import Example
from minicoco.support.messages import InputError
from minicoco.task import Objective, cross_entropy, token_loss
from tests.builders import read_rows, write_rows
from tests.processes import assert_same_run, log_of, weights

DIVIDED = "--micro-batch-size 3"
PADDED = "--compile parts"


def labelled(label, name="mine", index=0):
    """An `examples` function. `label` is a value, or a function of the walk and the `rng`."""

    def examples(walk, rng, tokenizer):
        example, _, _ = cocolm.lay_out(walk, None, tokenizer)
        example.targets[name] = [(index, label(walk, rng) if callable(label) else label)]
        return [example]

    return examples


def one_of(*labels):
    return labelled(lambda walk, rng: rng.choice(labels))


def giving(*examples):
    return lambda walk, rng, tokenizer: list(examples)


def only_for(event, examples):
    return lambda walk, *rest: examples(walk, *rest) if walk.events[0] == event else []


def classify(model, x, labels):
    return cross_entropy(model.heads["mine"](x), labels)


def regress(model, x, labels):
    predictions = model.heads["mine"](x).squeeze(-1)
    return (predictions - labels) ** 2, predictions


def head(size):
    return {"mine": lambda hidden: nn.Linear(hidden, size)}


def then(change, loss=classify):
    """`loss`, with `change` applied to its losses and predictions."""
    return lambda model, x, labels: change(*loss(model, x, labels))


def summed_squares(model, x, labels):
    return F.mse_loss(model.heads["mine"](x), labels, reduction="sum")


def early_return(model, x, labels):
    return classify(model, x, labels) if len(x) else (x.sum(1), x[:, :2])


def batch_norm(hidden):
    return nn.Sequential(nn.BatchNorm1d(hidden), nn.Linear(hidden, 2))


def reverse_in_place(walk, rng):
    walk.events.reverse()
    return 0


CLASSIFIER = Objective("mine", classify, head(2), one_of(0, 1), classes=["no", "yes"])
REAL = dict(loss=regress, heads=head(1), examples=one_of(0.25, 0.5), classes=())
ERROR = {"error": lambda predictions, labels: (predictions - labels).abs().mean()}

# What differs from CLASSIFIER, the options, and a part of the message.
MISTAKES = {
    "wrong shape": (dict(loss=then(lambda a, b: (a[:, None], b))), "", r"the shape \(4, 1\), not \(4,\)"),
    "no tensor": (dict(loss=then(lambda a, b: (a.tolist(), b))), "", "must return a tensor"),
    "broadcast": (REAL | dict(loss=lambda m, x, y: (m.heads["mine"](x) - y) ** 2), "", r"shape \(4, 4\)"),
    "broadcast sum": (REAL | dict(loss=summed_squares), "", "broadcasting"),
    "broadcast metric": (
        REAL | dict(loss=then(lambda a, b: (a, b[:, None]), regress), metrics=ERROR),
        "",
        r"predictions are \(N, 1\)",
    ),
    "mean": (dict(loss=then(lambda a, b: (a.mean(), b))), "", "not a sum over targets"),
    "detached": (dict(loss=then(lambda a, b: (a.detach(), b))), "", "no gradient"),
    "not finite": (dict(loss=then(lambda a, b: (a / 0, b))), "", "at step 1 is not finite"),
    "in-batch": (dict(loss=lambda m, x, y: classify(m, x - x.mean(0), y)), DIVIDED, "on the other items"),
    "batch norm": (dict(heads={"mine": batch_norm}), DIVIDED, "on the other items"),
    "random loss": (dict(loss=lambda m, x, y: classify(m, F.dropout(x), y)), DIVIDED, "is random"),
    "branch": (dict(loss=early_return), DIVIDED, "remove the branch"),
    "sum with padding": (REAL | dict(loss=then(lambda a, b: a.sum(), regress)), PADDED, "the padding"),
    "infinite padding": (dict(loss=lambda m, x, y: x[:, 0] * y.log1p(), classes=()), PADDED, "the padding"),
    "no head": (dict(heads={}), "", r"no head 'mine'; list it .*test_mistakes.py, line \d+"),
    "built head": (dict(heads={"mine": nn.Linear(32, 2)}), "", "`heads` holds functions"),
    "head of no size": (dict(heads={"mine": lambda: nn.Linear(32, 2)}), "", "TypeError"),
    "head too wide": (dict(heads=head(3)), "", r"the logits, as \(N, 2\)"),
    "head taken": (dict(heads=head(2) | {"relation": nn.Identity}), "", "relation already has a head"),
    "name taken": (dict(name="mlm"), "", "mlm needs a name of its own"),
    "no logits": (dict(loss=then(lambda a, b: a)), "", "the losses and the logits"),
    "no predictions": (REAL | dict(loss=then(lambda a, b: a, regress), metrics=ERROR), "", "the predictions"),
    "metric of many": (REAL | dict(metrics={"error": torch.sub}), "", "one element|converted to"),
    "misspelt": (dict(examples=labelled(0, "nime")), "", r"under nime; .* example.targets\['mine'\]"),
    "misspelt beside another": (
        dict(examples=giving(Example([5], {"mlm": [], "nime": [(0, 0)]}))),
        "",
        "under mlm, nime",
    ),
    "misspelt at times": (
        dict(examples=lambda walk, rng, t: labelled(0, rng.choice(["mine", "nime"]))(walk, rng, t)),
        "",
        "under nime",
    ),
    "no targets": (dict(examples=giving(Example([5]))), "", "under no name"),
    "no examples": (dict(examples=None), "", "its `examples` must set"),
    "no list": (dict(examples=lambda *_: Example([5])), "", "a list of Example"),
    "crash": (dict(examples=lambda walk, *_: walk.passage), "", r"AttributeError.*test_mistakes.py, line"),
    "too long": (dict(examples=giving(Example([5] * 129))), "", "129 tokens, and the model takes 1 to 128"),
    "words for tokens": (dict(examples=giving(Example(["rain"]))), "", "must be whole numbers from 0"),
    "token past the end": (dict(examples=giving(Example([10**6]))), "", "must be whole numbers from 0"),
    "label for a token": (dict(examples=labelled(0.5), sequences=True), "", "must be whole numbers from 0"),
    "index past the end": (dict(examples=giving(Example([5], {"mine": [(1, 0)]}))), "", r"not \(1, 0\)"),
    "no pair": (dict(examples=giving(Example([5], {"mine": (0, 1)}))), "", "a target must be"),
    "too few together": (dict(together=2), "", "2 targets together, and an item has 1"),
    "label too high": (dict(examples=one_of(1, 2)), "", "2 classes, and a label is 2"),
    "label that is skipped": (dict(examples=one_of(1, -100)), "", "2 classes, and a label is -100"),
    "label too high, no classes": (dict(examples=labelled(2), classes=()), "", "out of bounds"),
    "label as text": (dict(examples=one_of("no", "yes")), "", "must all be finite numbers"),
    "label of None": (dict(examples=one_of(1, None)), "", "must all be finite numbers"),
    "label of NaN": (REAL | dict(examples=one_of(0.5, float("nan"))), "", "must all be finite numbers"),
    "hard and soft": (dict(examples=one_of(1, [0.5, 0.5])), "", "lists of them of one length"),
    "class and real": (dict(examples=one_of(1, 0.5)), "", "a whole number, or a list of 2"),
    "soft label too long": (dict(examples=labelled([0.5, 0.25, 0.25])), "", "a list of 2 probabilities"),
    "global randomness": (dict(examples=labelled(lambda *_: random.randrange(2))), "", "from `rng` alone"),
    "changed item": (dict(examples=labelled(reverse_in_place)), "", "leave the item unchanged"),
}


@pytest.fixture
def run(command, data, tmp_path, monkeypatch):
    """Trains on 40 items with one objective added, and returns the folder."""
    numbers = count()

    def run(changes, options="", task="cocolm", rows=None, dev=None):
        out, method = tmp_path / str(next(numbers)), {"cocolm": cocolm, "eigen": eigen}[task]
        sample = read_rows(data[task] / "dev.jsonl")
        files = f"--train {write_rows(tmp_path / 'train', rows or sample[:40])}"
        files += f" --dev {write_rows(tmp_path / 'dev', dev or sample[-9:])}"
        with monkeypatch.context() as patch:
            patch.setattr(method, "OBJECTIVES", [*method.OBJECTIVES, replace(CLASSIFIER, **changes)])
            patch.setattr("minicoco.plots.plot_losses", lambda *_: None)  # which takes most of the time
            train.main(command(task, out, f"{files} --dropout 0 --max-steps 2 {options}"))
        return out

    return run


def walks(count, first="i run"):
    return [{"events": [first, f"i am late {i}"], "relations": ["Reason"]} for i in range(count)]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_one_line_that_names_the_objective(run, mistake):
    changes, options, message = MISTAKES[mistake]
    with pytest.raises(InputError, match=message) as error:
        run(changes, options)
    [line] = str(error.value).splitlines()
    assert f"objective {changes.get('name', 'mine')}" in line or line.startswith("the loss of mine")


def test_a_summed_loss_gives_the_update_of_a_loss_for_each_target(run):
    def summed(model, x, labels):
        logits = model.heads["mine"](x)
        return F.cross_entropy(logits, labels, reduction="sum"), logits

    assert_same_run(run(dict(loss=summed), DIVIDED), run({}))


@pytest.mark.parametrize(
    ("changes", "same_as"),
    [
        (dict(examples=one_of(False, True)), {}),
        (dict(examples=one_of([1, 0], (0.0, 1.0))), {}),
        (REAL | dict(examples=one_of(1, 0.5)), REAL | dict(examples=one_of(1.0, 0.5))),
    ],
)
def test_other_ways_to_write_a_label_mean_the_same(run, changes, same_as):
    assert_same_run(run(changes, "--micro-batch-size 1"), run(same_as))


def test_accuracy_can_be_turned_off_and_needs_classes(run):
    for changes in (dict(metrics={}, loss=then(lambda a, b: a)), dict(classes=())):
        assert [key for key in log_of(run(changes))[-1] if "mine" in key] == [
            "dev_mine_targets",
            "dev_mine_loss",
        ]


@pytest.mark.parametrize("changes", [{}, REAL, dict(examples=labelled([0.25, 0.75]))])
def test_an_objective_with_one_target_in_600_items_is_exact(run, changes):
    """The first look at the data takes every second item, and so misses this one."""
    rows = walks(600)
    rows[301]["events"][0] = "i sleep"
    changes = changes | dict(examples=only_for("i sleep", replace(CLASSIFIER, **changes).examples))
    options = "--batch-size 300 --without mlm cooccurrence"
    whole, divided = (run(changes, f"{options} {more}", rows=rows) for more in ("", "--micro-batch-size 200"))
    assert sorted(row["mine_loss"] > 0 for row in log_of(whole)[:2]) == [False, True]
    assert log_of(whole)[-1]["dev_mine_targets"] == 0 and "dev_mine_loss" not in log_of(whole)[-1]
    assert_same_run(divided, whole)
    with pytest.raises(InputError, match="objective mine: its loss is not a sum"):
        run(changes | dict(loss=lambda model, x, labels: x.mean(), classes=()), options, rows=rows)


def test_labels_that_only_dev_has_are_used_if_they_can_be(run):
    dev = walks(3, "i sleep")
    assert log_of(run(dict(examples=only_for("i sleep", labelled(1))), dev=dev))[-1]["dev_mine_targets"] == 3
    with pytest.raises(InputError, match="objective mine: too few training items"):
        run(REAL | dict(examples=only_for("i sleep", labelled(0.5))), dev=dev)
    rarely_real = labelled(lambda walk, rng: 0.5 if walk.events[0] == "i sleep" else 1)
    with pytest.raises(InputError, match="objective mine: some labels are whole numbers"):
        run(REAL | dict(examples=rarely_real), dev=dev)


def test_a_loss_that_is_not_finite_on_dev_picks_no_model(run):
    examples = labelled(lambda walk, rng: -1.0 if walk.events[0] == "i sleep" else 1.0)
    with pytest.raises(InputError, match="objective mine: its loss on dev is not finite"):
        run(
            REAL | dict(examples=examples, loss=lambda m, x, y: regress(m, x, y.log())),
            dev=walks(3, "i sleep"),
        )


def test_two_objectives_share_a_head_by_giving_the_same_function(run):
    [relation] = [objective for objective in cocolm.OBJECTIVES if objective.name == "relation"]
    out = run(dict(loss=relation.loss, heads=relation.heads, classes=relation.classes))
    assert log_of(out)[0]["mine_loss"] > 0 and "heads.mine.weight" not in weights(out)


def test_a_classifier_added_to_eigen_reads_the_last_token(run):
    def examples(influence, rng, tokenizer, index=-1):
        example = eigen.lay_out(influence, tokenizer)
        example.targets["mine"] = [(index or len(example.tokens) - 1, int(influence.hop > 1))]
        return [example]

    out = run(dict(examples=examples), DIVIDED, task="eigen")
    assert log_of(out)[-1]["dev_mine_targets"] == 9 and "heads.mine.weight" in weights(out)
    assert_same_run(out, run(dict(examples=lambda *given: examples(*given, None)), task="eigen"))
    with pytest.raises(InputError, match="objective mine: AttributeError.* 'pooler'"):
        run(dict(examples=examples, loss=lambda m, x, y: classify(m, m.pool(x), y)), task="eigen")
    with pytest.raises(InputError, match="objective mine: AttributeError.* 'events'"):
        run({}, task="eigen")
    with pytest.raises(InputError, match="objective mine: tokens, also as labels"):
        run(dict(examples=giving(Example([5], {"mine": [(0, -1)]})), loss=token_loss), task="eigen")
