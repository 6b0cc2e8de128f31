"""EIGEN (§3.3): GPT-2 reads a passage and a question, and writes the event that answers it.

    Plants use light to make sugar. what does more sun helps at 1-hop? more sugar is made<|endoftext|>
    └────────────────────────── the prompt, x ───────────────────────┘ └──────── the answer, y ──────┘

The question is ungrammatical because it is the paper's template. The answer is the sample's target
event, and the loss is that of a language model ("lm") on the answer alone:

    -log p(y | x) = -Σ log p(y_k | x, y_1 ... y_k-1)
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from random import Random
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from minicoco.checkpoint import Checkpoint
from minicoco.influences import OPPOSITE, RELATIONS, Influence, agreement, has_signs, is_forward
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.decoding import complete
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.settings import Decoding
from minicoco.support.messages import InputError, say
from minicoco.task import Objective, Scored, Task, margin_accuracy, switched_on, token_loss


def question(influence: Influence) -> str:
    relation = RELATIONS.get(influence.relation, influence.relation)
    hop = "" if influence.hop is None else f" at {influence.hop}-hop"
    return f" what does {influence.source} {relation}{hop}?"


def prompt(influence: Influence, tokenizer: Tokenizer, answer: list[int]) -> Example:
    """The passage and the question, leaving room for the tokens of `answer`.

    If the three are too long for the model, the passage loses its end. If the question and the answer
    alone do not fit, the longer of them is trimmed too."""
    passage = tokenizer.encode(influence.passage)
    asked = tokenizer.encode(question(influence))
    # `shorten` trims the lists in place, so it may change `answer`. It returns whether it trimmed any.
    was_cut = shorten([asked, answer], tokenizer.max_length)
    was_cut |= shorten([passage], tokenizer.max_length - len(asked) - len(answer))
    return Example(passage + asked, cut=was_cut)


def lay_out(influence: Influence, tokenizer: Tokenizer, *objectives: str) -> Example:
    """The prompt and its answer, with the answer's tokens listed for each of `objectives` to score."""
    answer = tokenizer.encode(" " + influence.target)  # GPT-2 takes the space before a word as part of it
    example = prompt(influence, tokenizer, answer)
    example.text_b = len(example.tokens)  # where the answer starts; only the LSTM baseline needs to know
    # A token's vector predicts the token after it. So the prompt's last token has the answer's first
    # as its label, and the answer's last has the end token, by which the model learns to stop.
    last_of_prompt = len(example.tokens) - 1
    labels = [*answer, tokenizer.end]
    for name in objectives:
        example.targets[name] = [(last_of_prompt + k, label) for k, label in enumerate(labels)]
    example.tokens += answer
    return example


def encode(influence: Influence, rng: Random, tokenizer: Tokenizer) -> list[Example]:
    return [lay_out(influence, tokenizer, "lm")]


# That is the paper's whole recipe, and all that `--without sign` leaves. With little data it learns
# the topic of an answer but not its sign: "more sugar" and "less sugar" differ in one token, which
# the loss can afford to guess. So we add a second objective, which keeps the answer and flips the
# question: after "more sun", the answer "more sugar" should be likelier with "helps" than with "hurts".


def sign_examples(influence: Influence, rng: Random, tokenizer: Tokenizer) -> list[Example]:
    return under_both_signs(influence, tokenizer) if influence.relation in OPPOSITE else []


def under_both_signs(influence: Influence, tokenizer: Tokenizer) -> list[Example]:
    """The same answer to the true question and to its opposite."""
    return [lay_out(influence, tokenizer, "sign"), lay_out(influence.opposite(), tokenizer, "sign")]


def sign_loss(model: Transformer, log_p: Tensor, labels: Tensor) -> Scored:
    """The answer should be likelier under its own relation than under the opposite one:

        -log (p(y | relation) / (p(y | relation) + p(y | opposite)))

    `log_p` is (N, 2), and holds the logarithms of those two. The answer's topic makes both equally
    likely, and so cancels. The true question always comes first, so `labels` is not needed."""
    margins = log_p[:, 0] - log_p[:, 1]
    return F.softplus(-margins), margins  # softplus(-m) = log(1 + exp(-m)), which is the formula above


def is_spelt_out(influence: Influence) -> bool:
    """Whether the direction words give the relation: "less (-) rain hurts (-) more (+) growth".

    None of the three signs says anything alone, so this rule is hard to find among samples that break
    it. In WIQA, the paper's data set, nearly half do. Training therefore starts with those that keep it."""
    return agreement(influence) == 1


OBJECTIVES = [
    Objective("lm", token_loss),
    Objective(
        "sign",
        sign_loss,
        examples=sign_examples,
        sequences=True,  # its loss gets the log-probability of each whole answer,
        together=2,  # and gets the two of a sample side by side
        metrics={"accuracy": margin_accuracy},
    ),
]

# Table 6 trains without each of these in turn. Without the passage, it is the baseline COMET (§4.1).
ABLATIONS = ["passage", "reverse", "hop"]


def visible(influence: Influence, without: Collection[str]) -> Influence:
    """What a model sees of a sample if it is trained without "passage" or "hop"."""
    if "passage" in without:
        influence = replace(influence, passage="")
    if "hop" in without:
        influence = replace(influence, hop=None)
    return influence


def ablate(samples: Iterable[Influence], without: Collection[str]) -> list[Influence]:
    """The samples as a model gets them that is trained `without` some of the ABLATIONS."""
    if "reverse" in without:
        samples = [sample for sample in samples if is_forward(sample.relation)]
    return [visible(sample, without) for sample in samples]


def task(tokenizer: Tokenizer, samples: Sequence[Influence], without: Collection[str] = ()) -> Task:
    """EIGEN for the training loop.

    This only inspects `samples`. The caller then trains on `ablate(samples, task.notes["without"])`."""
    if not has_signs(samples):
        without = [*without, "sign"]
    objectives = switched_on(OBJECTIVES, without, others=ABLATIONS)
    samples = ablate(samples, without)
    if not samples:
        raise InputError("--without reverse leaves nothing: the data holds no helps or hurts samples")

    # The model must later be asked as it was taught. So note what the samples lack, whether it was
    # taken out or was never there, and which relations they have.
    present = {
        "passage": any(sample.passage for sample in samples),
        "reverse": any(not is_forward(sample.relation) for sample in samples),
        "hop": any(sample.hop for sample in samples),
    }
    lacking = [name for name in ABLATIONS if not present[name]]
    if unasked := [name for name in lacking if name not in without]:
        say(f"training without {', '.join(unasked)}, which no sample has")
    notes: dict[str, Any] = {"task": "eigen", "without": sorted(lacking)}
    relations = {sample.relation for sample in samples}
    if not relations <= RELATIONS.keys():
        notes["relations"] = sorted(relations)

    def group(sample: Influence) -> tuple[str, str]:
        # Samples with one source would share more tokens, but they all teach the sign of that one
        # event. So for the sign, a step mixes the sources of a passage.
        return sample.passage, sample.source if "sign" in without else ""

    return Task(
        tokenizer,
        partial(encode, tokenizer=tokenizer),
        objectives,
        group=group,
        is_easy=None if "sign" in without else is_spelt_out,
        notes=notes,
    )


# The rest of this file asks a trained model.


def relations_of(checkpoint: Checkpoint) -> list[str]:
    """The relations that a model was trained on."""
    relations = list(checkpoint.notes.get("relations", RELATIONS))
    if "reverse" in checkpoint.notes.get("without", ()):
        return [relation for relation in relations if is_forward(relation)]
    return relations


def needs_passage(checkpoint: Checkpoint) -> bool:
    return checkpoint.notes.get("task") == "eigen" and "passage" not in checkpoint.notes["without"]


def as_trained(query: Influence, checkpoint: Checkpoint) -> Influence:
    """A query in the form that the model was trained on. A misspelt one would get an answer as
    confident as any other, so it is refused."""
    if not checkpoint.config.causal:
        raise InputError(f"{checkpoint.name} is a {checkpoint.config.family} model, and this needs GPT-2")
    if not (isinstance(query.passage, str) and isinstance(query.source, str) and query.source.strip()):
        raise InputError(
            f"a query needs its passage and source as text, and a source that is not empty: {query}"
        )
    if not (query.hop is None or (isinstance(query.hop, int) and query.hop >= 1)):
        raise InputError(f"hop must be a whole number from 1 up, or None, not {query.hop!r}")
    # Table 6 tests on "helped-by" even where training left it out, so that is allowed here.
    if query.relation not in checkpoint.notes.get("relations", RELATIONS):
        # A GPT-2 that we have not trained takes any relation, unless it looks like a typo of the four.
        is_near_miss = get_close_matches(str(query.relation).lower(), RELATIONS, cutoff=0.8)
        if checkpoint.notes.get("task") == "eigen" or is_near_miss:
            known = ", ".join(relations_of(checkpoint))
            raise InputError(f"unknown relation {query.relation!r}; the model knows {known}")
    return visible(query, checkpoint.notes.get("without", ()))


def answer(
    model: Transformer,
    checkpoint: Checkpoint,
    queries: Iterable[Influence],
    decoding: Decoding,
    skip: int = 0,
) -> Iterator[str]:
    """The event that the model writes for each query. To resume, `skip` leaves the first few out."""
    tokenizer = checkpoint.tokenizer
    half = tokenizer.max_length // 2
    if decoding.max_new_tokens > half:
        say(f"answers stop at {half} tokens, which leaves half of the model's positions to the prompt")
        decoding = replace(decoding, max_new_tokens=half)

    def prompts() -> Iterator[list[int]]:
        cut = 0
        for query in queries:
            longest_answer = [0] * decoding.max_new_tokens  # only its length matters
            example = prompt(as_trained(query, checkpoint), tokenizer, longest_answer)
            cut += example.cut
            yield example.tokens
        if cut:
            say(f"{cut} prompts were cut to fit the model's {tokenizer.max_length} positions")

    return (text.strip() for text in complete(model, tokenizer, prompts(), decoding, skip))
