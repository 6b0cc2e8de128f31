"""EIGEN (§3.3): GPT-2 reads "passage what does SOURCE RELATION at HOP?" and writes the target.

    p(y | x) = Π p(y_k | x, y_1 ... y_k-1)

Only the target and its end token are scored.
"""

from collections.abc import Callable
from functools import partial
from random import Random

from minicoco.cli import say
from minicoco.influences import RELATIONS, REVERSE, Influence
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.sampling import Decoding, complete
from minicoco.task import Objective, Task, token_loss
from minicoco.tokenizer import Tokenizer, shorten


def question(influence: Influence) -> str:
    hop = "" if influence.hop is None else f" at {influence.hop}-hop"
    return f" what does {influence.source} {RELATIONS[influence.relation]}{hop}?"


def prompt(influence: Influence, tokenizer: Tokenizer, target: list[int]) -> Example:
    """The passage and question, with room for `target`. What is too long loses the end of the
    passage first, and then, with no passage left, the end of the longer of question and target."""
    passage, asked = tokenizer.encode(influence.passage), tokenizer.encode(question(influence))
    cut = shorten([asked, target], tokenizer.max_length)
    cut |= shorten([passage], tokenizer.max_length - len(asked) - len(target))
    return Example(passage + asked, cut=cut)


def encode(influence: Influence, rng: Random, tokenizer: Tokenizer) -> Example:
    target = tokenizer.encode(" " + influence.target)
    example = prompt(influence, tokenizer, target)
    # Each label sits on the token before it, so the end token is a label and never an input.
    example.targets["lm"] = list(enumerate([*target, tokenizer.end], start=len(example.tokens) - 1))
    example.tokens += target
    return example


def task(tokenizer: Tokenizer) -> Task:
    return Task(
        partial(encode, tokenizer=tokenizer),
        [Objective("lm", token_loss)],
        group=lambda influence: (influence.passage, influence.source),
        notes={"task": "eigen"},
    )


def answer(
    model: Transformer, tokenizer: Tokenizer, queries: list[Influence], decoding: Decoding
) -> list[str]:
    """Generate each query's target."""
    prompts = [prompt(query, tokenizer, [0] * decoding.max_new_tokens) for query in queries]
    if cut := sum(example.cut for example in prompts):
        say(f"{cut} of {len(prompts)} prompts were cut to fit the model's {tokenizer.max_length} positions")
    return [text.strip() for text in complete(model, tokenizer, [p.tokens for p in prompts], decoding)]


def grow_graph(
    passage: str, event: str, hops: int, ask: Callable[[list[Influence]], list[str]]
) -> list[Influence]:
    """Figure 1: ask what the event helps and hurts and is helped and hurt by, then ask the same of
    each answer, following effects forwards and causes backwards. `hop` is the distance from `event`."""
    forwards, backwards = list(REVERSE), list(REVERSE.values())
    frontier, seen, edges = [(event, forwards + backwards)], {event.casefold(): event}, []
    for hop in range(1, hops + 1):
        queries = [
            Influence(passage, node, relation, 1) for node, relations in frontier for relation in relations
        ]
        frontier = []
        for query, text in zip(queries, ask(queries), strict=True):
            text = " ".join(text.split()).rstrip(". ")
            if not text or text.casefold() == query.source.casefold():
                continue
            if text.casefold() not in seen:
                seen[text.casefold()] = text
                frontier.append((text, forwards if query.relation in forwards else backwards))
            edges.append(Influence(passage, query.source, query.relation, hop, seen[text.casefold()]))
    return edges
