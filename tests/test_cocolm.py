from collections import Counter
from random import Random

import pytest
import torch
import transformers
from safetensors.torch import load_file

import train
from minicoco import cocolm
from minicoco.checkpoint import Checkpoint
from minicoco.support.messages import InputError
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from minicoco.walker import Walk
from tests.builders import write_rows
from tests.processes import log_of

WALK = Walk(
    ["i miss the bus", "i am late", "the road is icy"], ["Result", "Reason"], "i run", "the dog barks"
)
TEXT = "i miss the bus so i am late because the road is icy"


@pytest.fixture(params=["bert", "roberta"])
def source(tiny, request):
    return Checkpoint(tiny[request.param])


def test_pieces_tokenise_like_the_whole_text(source):
    example, events, connectives = cocolm.lay_out(WALK, "i run", source.tokenizer)
    theirs = transformers.AutoTokenizer.from_pretrained(source.folder)(
        TEXT, "i run", return_token_type_ids=True
    )
    assert example.tokens == theirs["input_ids"]
    if source.config.family == "bert":
        assert example.text_b == theirs["token_type_ids"].index(1)
    texts = [
        source.tokenizer.decode([example.tokens[i] for i in span]).strip() for span in events + connectives
    ]
    assert texts == [*WALK.events, "so", "because"]


def test_each_example_gets_one_strategy_and_true_labels(source):
    tokenizer, by_connectives, positives = source.tokenizer, 0, 0
    for seed in range(400):
        [example] = cocolm.task(tokenizer).encode(WALK, Random(seed))
        [(index, label)] = example.targets["cooccurrence"]
        plain, events, connectives = cocolm.lay_out(
            WALK, WALK.positive if label else WALK.negative, tokenizer
        )
        restored, masked = list(example.tokens), {i for i, _ in example.targets["mlm"]}
        for i, token in example.targets["mlm"]:
            restored[i] = token
        assert index == 0 and restored == plain.tokens
        hidden = {i for i in masked if example.tokens[i] == tokenizer.mask}
        if example.targets["relation"]:
            assert hidden == masked == {i for span in connectives for i in span}
            assert [
                cocolm.OBJECTIVES[1].classes[label] for _, label in example.targets["relation"]
            ] == WALK.relations
        else:
            assert any(set(event) <= hidden for event in events)
            assert masked <= {i for event in events for i in event}
        by_connectives += bool(example.targets["relation"])
        positives += label
    assert 160 < by_connectives < 240 and 160 < positives < 240


def test_an_event_within_the_budget_is_preferred_and_the_rest_is_filled():
    events, connectives = [range(1, 10), range(11, 13), range(14, 21)], [range(10, 11), range(13, 14)]
    for seed in range(20):
        hidden, noised = cocolm.mask_eventuality(events, connectives, Random(seed))
        assert hidden == [11, 12] and len(set(noised) - {10, 11, 12, 13}) == 3  # 25% of 20


def test_a_whole_event_is_masked_even_if_none_fits():
    events, connectives = [range(1, 4), range(5, 8)], [range(4, 5)]
    results = [cocolm.mask_eventuality(events, connectives, Random(seed)) for seed in range(20)]
    assert {(tuple(hidden), tuple(noised)) for hidden, noised in results} == {
        ((1, 2, 3), ()),
        ((5, 6, 7), ()),
    }


def test_a_long_walk_loses_the_end_of_its_longest_event(source):
    walk = Walk(["the bus " * 200, "i am late"], ["Result"])
    example, events, _ = cocolm.lay_out(walk, "i run", source.tokenizer)
    assert example.cut and len(example.tokens) == source.config.max_length and len(events[1]) == 3


def test_the_losses_are_equations_1_3_and_4(tiny):
    source = Checkpoint(tiny["bert"])
    task = cocolm.task(source.tokenizer)
    model, reference = source.load(task.heads), transformers.BertForPreTraining.from_pretrained(tiny["bert"])
    examples = [
        task.encode(walk, Random(i))[0]
        for i, walk in enumerate([WALK, Walk(WALK.events, WALK.relations)] * 4)
    ]
    terms = {"mlm": [], "relation": [], "cooccurrence": []}
    for example in examples:
        segments = [int(i >= (example.text_b or 99)) for i in range(len(example.tokens))]
        body = reference.bert(torch.tensor([example.tokens]), token_type_ids=torch.tensor([segments]))
        x = body.last_hidden_state[0]
        logits = {
            "mlm": reference.cls.predictions(x),
            "relation": model.heads["relation"](x),
            "cooccurrence": model.heads["cooccurrence"](body.pooler_output),
        }
        for name, targets in example.targets.items():
            terms[name] += [-logits[name][i].log_softmax(-1)[label].item() for i, label in targets]
    expected = [
        sum(terms["mlm"]) / len(terms["mlm"]),
        sum(terms["relation"]) / 8,
        sum(terms["cooccurrence"]) / 4,
    ]
    batcher, encoded = Batcher(task, [WALK], causal=False), [[example] for example in examples]
    sums, _ = Scorer(model, task.objectives)(batcher.batch(encoded))
    means = dict(zip(task.names, (sums / torch.tensor(batcher.count(encoded))).tolist(), strict=True))
    assert [means[name] for name in terms] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("without", ["mlm", "relation", "cooccurrence", "relation cooccurrence next"])
def test_a_loss_that_is_left_out_is_neither_trained_nor_saved(command, tmp_path, without):
    train.main(command("cocolm", tmp_path, f"--without {without}"))
    kept = {"mlm", "relation", "cooccurrence", "next"} - set(without.split())
    assert {key.removesuffix("_loss") for key in log_of(tmp_path)[0] if key.endswith("_loss")} == kept
    heads = {
        name.split(".")[1] for name in load_file(tmp_path / "model.safetensors") if name.startswith("heads.")
    }
    assert heads == kept - {"mlm"}


def test_without_co_occurrence_no_candidate_is_appended(tiny):
    tokenizer = Checkpoint(tiny["bert"]).tokenizer
    [example] = cocolm.task(tokenizer, without=["cooccurrence"]).encode(WALK, Random(0))
    assert len(example.tokens) == 15 and example.text_b is None


def test_token_masking_takes_a_quarter_anywhere_and_no_whole_event(tiny):
    task = cocolm.task(Checkpoint(tiny["bert"]).tokenizer, ["tokens"], ["relation", "cooccurrence"])
    masks = [{i for i, _ in task.encode(WALK, Random(seed))[0].targets["mlm"]} for seed in range(60)]
    assert {len(mask) for mask in masks} == {3} and set().union(*masks) == set(range(1, 14))
    assert masks.count({6, 7, 8}) < 2  # "i am late", which eventuality masking would take each time


def test_a_walk_is_refused_once_its_events_cannot_keep_a_token_each(command, tmp_path):
    """Of the 128 positions, the frame takes 3 and the candidate 1."""

    def run(hops):
        walk = {"events": ["i am late"] * (hops + 1), "relations": ["Result"] * hops}
        data = write_rows(tmp_path / "walks", [walk | {"positive": "i run", "negative": "i sleep"}])
        train.main(command("cocolm", tmp_path / str(hops), f"--train {data} --max-steps 1"))
        return log_of(tmp_path / str(hops))

    assert run(61)[0]["cooccurrence_loss"] > 0
    for hops in (62, 100):
        with pytest.raises(InputError, match=f"a walk of {hops} hops does not fit the model's 128 positions"):
            run(hops)


def test_an_event_that_uses_the_whole_budget_fits():
    events, connectives = [range(1, 6), range(7, 9)], [range(6, 7)]
    assert all(
        cocolm.mask_eventuality(events, connectives, Random(seed)) == ([7, 8], []) for seed in range(20)
    )


def test_token_masking_follows_berts_rule_and_takes_at_least_one_token(tiny):
    tokenizer, fates = Checkpoint(tiny["bert"]).tokenizer, Counter()
    for seed in range(3000):
        [example] = cocolm.encode(
            Walk(["run", "sleep"], ["Result"]), Random(seed), tokenizer, ["tokens"], False
        )
        [(index, label)] = example.targets["mlm"]
        fates[{tokenizer.mask: "masked", label: "kept"}.get(example.tokens[index], "random")] += 1
        assert not example.targets["relation"]  # a connective may be left in plain sight
    assert fates == pytest.approx({"masked": 2400, "random": 300, "kept": 300}, abs=60)
