import json
import math
from random import Random

import pytest
import torch
import transformers

import train
from data_prep.walks import read_walks
from minicoco import cocolm, downstream, next_event, zero_shot
from minicoco.checkpoint import Checkpoint
from minicoco.items import CHOICES, copa_item, story_item
from minicoco.next_event import Distractors
from minicoco.support.messages import InputError
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer
from minicoco.walker import Walk
from tests.benchmarks import shortcuts

CPU = torch.device("cpu")
WALK = Walk(["i miss the bus.", "i am late", "the road is icy"], ["Result", "Reason"])


def berts_log_odds(folder, context, candidate):
    """From the next-sentence head of `transformers`, whose class 0 means that the second text follows."""
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        context, candidate, return_tensors="pt", return_token_type_ids=True
    )
    [[follows, does_not]] = transformers.BertForPreTraining.from_pretrained(folder)(
        **tokens
    ).seq_relationship_logits.tolist()
    return follows - does_not


def test_a_walk_is_cut_after_each_of_its_connectives():
    distractors = Distractors([WALK, Walk(["it rains", "i am wet"], ["Result"])])
    assert {distractors.question(WALK, Random(seed)) for seed in range(20)} == {
        ("i miss the bus so", "i am late", "i am wet"),
        ("i miss the bus so i am late because", "the road is icy", "i am wet"),
    }


def test_a_distractor_shares_the_real_events_word_and_has_no_edge_to_the_context():
    edges = [
        ("tom bakes bread", "the bread is warm"),
        ("tom bakes bread", "the bread is eaten"),
        ("it is damp", "the bread is green"),
        *((f"cause {i}", f"the effect is {i}") for i in range(30)),
    ]
    walks = [Walk(list(edge), ["Result"]) for edge in edges]
    drawn = {Distractors(walks).question(walks[0], Random(seed))[2] for seed in range(10)}
    assert drawn == {"the bread is green"}


def test_no_simple_rule_tells_the_real_event_from_its_distractor(data, monkeypatch):
    monkeypatch.setattr(shortcuts, "QUESTIONS", 1000)
    accuracies = shortcuts.shortcut_accuracies(list(read_walks(data["cocolm"] / "train.jsonl")))
    assert all(40 < ours < 60 for ours, _ in accuracies.values()), accuracies
    ours, at_random = accuracies["shares rarer words"]
    assert abs(ours - 50) < at_random - 50


def test_a_lone_walk_has_no_distractor_and_so_no_example(tiny):
    assert Distractors([WALK]).examples(WALK, Random(0), Checkpoint(tiny["bert"]).tokenizer) == []


def test_too_long_a_context_keeps_its_connective(tiny):
    tokenizer = Checkpoint(tiny["bert"]).tokenizer
    example = next_event.pair("i run " * 200 + "so", "i am late", tokenizer)
    assert example.cut and len(example.tokens) == tokenizer.max_length
    assert tokenizer.decode(example.tokens).replace(" .", ".").endswith("run so [SEP] i am late. [SEP]")


def test_the_loss_starts_from_berts_next_sentence_head(tiny):
    source = Checkpoint(tiny["bert"])
    walks = [Walk(["i miss the bus", "i am late"], ["Result"]), Walk(["it rains", "i am wet"], ["Result"])]
    task = cocolm.task(source.tokenizer, walks=walks)
    batcher = Batcher(task, walks, causal=False)
    scorer = Scorer(source.load(task.heads), task.objectives)
    sums, _ = scorer(batcher.batch([batcher.examples(walks[0], Random(0))]))

    real, wrong = (berts_log_odds(tiny["bert"], "i miss the bus so", x) for x in ("I am late.", "I am wet."))
    ranking = -math.log(math.exp(real) / (math.exp(real) + math.exp(wrong)))
    anchoring = math.log(1 + math.exp(-real)) + math.log(1 + math.exp(wrong))
    assert sums[task.names.index("next")].item() == pytest.approx(ranking + 0.25 * anchoring, abs=1e-4)


@pytest.mark.parametrize(("options", "scorer"), [("", "next"), ("--without next", "next-sentence")])
def test_a_trained_model_hands_its_head_on_to_copa(command, tiny, tmp_path, options, scorer):
    train.main(command("cocolm", tmp_path, f"--max-steps 1 {options}"))
    trained = Checkpoint(tmp_path)
    item = copa_item("It rains.", "effect", ["I am wet.", "I am late."], "1")
    assert zero_shot.choose(trained, "copa", [item], None, CPU)[1] == scorer

    head = trained.load(downstream.task("copa", CHOICES, item, trained.tokenizer).heads).heads["copa"]
    if scorer == "next":
        expected = trained.load().heads["next"].weight[0]
    else:
        follows, does_not = transformers.BertForPreTraining.from_pretrained(
            tiny["bert"]
        ).cls.seq_relationship.weight
        expected = follows - does_not
    assert torch.equal(head.weight[0], expected)


def test_zero_shot_picks_the_ending_that_bert_prefers(tiny):
    endings = ["I am late.", "I am wet."]
    margins = [berts_log_odds(tiny["bert"], "I miss the bus.", ending) for ending in endings]
    best = margins.index(max(margins))
    items = [story_item("I miss the bus.", order, None, "1") for order in (endings, endings[::-1])]
    assert zero_shot.choose(Checkpoint(tiny["bert"]), "storycloze", items, None, CPU)[0] == [best, 1 - best]


def test_zero_shot_refuses_a_scorer_that_the_model_lacks(tiny):
    items = [story_item("I miss the bus.", ["I am late.", "I am wet."], None, "1")]
    with pytest.raises(InputError, match="has no head"):
        zero_shot.choose(Checkpoint(tiny["roberta"]), "storycloze", items, None, CPU)
    with pytest.raises(InputError, match="it can by next-sentence"):
        zero_shot.choose(Checkpoint(tiny["bert"]), "storycloze", items, "next", CPU)


def test_a_run_that_began_without_next_goes_on_without_it(command, tmp_path, capsys):
    train.main(command("cocolm", tmp_path, "--max-steps 1 --without next"))
    train.main(command("cocolm", tmp_path, "--max-steps 1"))
    assert json.loads((tmp_path / "run.json").read_text())["losses"] == ["mlm", "relation", "cooccurrence"]
