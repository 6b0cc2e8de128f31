"""EIGEN (§3.3): GPT-2 reads "passage what does SOURCE RELATION at HOP?" and writes the target.

    p(y | x) = Π p(y_k | x, y_1 ... y_k-1)

Only the target and its end token are scored.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from minicoco.checkpoint import Checkpoint
from minicoco.influences import RELATIONS, Influence, is_forward
from minicoco.model import Transformer
from minicoco.packing import Example
from minicoco.runtime.tokenizer import Tokenizer, shorten
from minicoco.sampling import complete
from minicoco.settings import Decoding
from minicoco.support.messages import InputError, say
from minicoco.task import Objective, Task, token_loss

OBJECTIVES = [Objective("lm", token_loss)]


def visible(influence: Influence, without: Sequence[str]) -> Influence:
    """What a model sees of a sample if it is trained without "passage" or "hop" (Table 6)."""
    passage = "" if "passage" in without else influence.passage
    hop = None if "hop" in without else influence.hop
    return Influence(passage, influence.source, influence.relation, hop, influence.target)


def lacking(samples: Sequence[Influence]) -> list[str]:
    """What a model is trained without because no sample has it, and so must not be asked for."""
    present = {
        "passage": any(sample.passage for sample in samples),
        "reverse": any(not is_forward(sample.relation) for sample in samples),
        "hop": any(sample.hop for sample in samples),
    }
    return [name for name, found in present.items() if not found]


def question(influence: Influence) -> str:
    hop = "" if influence.hop is None else f" at {influence.hop}-hop"
    return f" what does {influence.source} {RELATIONS.get(influence.relation, influence.relation)}{hop}?"


def prompt(influence: Influence, tokenizer: Tokenizer, target: list[int]) -> Example:
    """The passage and question, without `target` but with room for it. What is too long loses the end of
    the passage first, and only then of the longer of question and `target`, which is cut in place."""
    passage, asked = tokenizer.encode(influence.passage), tokenizer.encode(question(influence))
    cut = shorten([asked, target], tokenizer.max_length)
    cut |= shorten([passage], tokenizer.max_length - len(asked) - len(target))
    return Example(passage + asked, second=len(passage + asked), cut=cut)


def encode(
    influence: Influence, rng: Random, tokenizer: Tokenizer, without: Sequence[str] = ()
) -> list[Example]:
    target = tokenizer.encode(" " + influence.target)
    example = prompt(visible(influence, without), tokenizer, target)
    # Each label sits on the token before it, so the end token is a label and never an input.
    example.targets["lm"] = list(enumerate([*target, tokenizer.end], start=len(example.tokens) - 1))
    example.tokens += target
    return [example]


def task(tokenizer: Tokenizer, without: Sequence[str] = (), relations: Collection[str] = RELATIONS) -> Task:
    """Without "passage" this is the COMET baseline (§4.1). Without "reverse", the caller leaves
    those samples out. `relations` are those of the samples."""
    if unknown := set(without) - {"passage", "reverse", "hop"}:
        raise InputError(f"unknown name {min(unknown)!r}: --without takes passage, reverse, hop")
    own = {"relations": sorted(relations)} if set(relations) - RELATIONS.keys() else {}
    return Task(
        tokenizer,
        partial(encode, tokenizer=tokenizer, without=without),
        OBJECTIVES,
        group=lambda influence: (visible(influence, without).passage, influence.source),
        notes={"task": "eigen", "without": sorted(set(without))} | own,
    )


def relations_of(checkpoint: Checkpoint) -> list[str]:
    """What a model can be asked."""
    causes = "reverse" not in checkpoint.notes.get("without", ())
    return [name for name in checkpoint.notes.get("relations", RELATIONS) if causes or is_forward(name)]


def answer(
    model: Transformer,
    checkpoint: Checkpoint,
    queries: Iterable[Influence],
    decoding: Decoding,
    skip: int = 0,
) -> Iterator[str]:
    """Each query's target after the first `skip`, from prompts like those that the model was trained on."""
    tokenizer, without = checkpoint.tokenizer, checkpoint.notes.get("without", ())
    if decoding.max_new_tokens > (half := tokenizer.max_length // 2):
        say(f"targets stop at {half} tokens, which leaves half of the model's positions to the prompt")
        decoding = replace(decoding, max_new_tokens=half)

    def prompts() -> Iterator[list[int]]:
        cut = 0
        for query in queries:
            example = prompt(visible(query, without), tokenizer, [0] * decoding.max_new_tokens)  # as room
            cut += example.cut
            yield example.tokens
        if cut:
            say(f"{cut} prompts were cut to fit the model's {tokenizer.max_length} positions")

    return map(str.strip, complete(model, tokenizer, prompts(), decoding, skip))


def grow_graph(
    passage: str,
    event: str,
    hops: int,
    ask: Callable[[list[Influence]], Iterable[str]],
    relations: Collection[str] = RELATIONS,
) -> list[Influence]:
    """Figure 1: ask what the event helps and hurts and is helped and hurt by, then ask the same of
    each answer, following effects forwards and causes backwards. Each edge is one hop long, so its `hop`
    holds its distance from `event` instead."""
    forwards, backwards = ([r for r in relations if is_forward(r) == way] for way in (True, False))
    frontier, seen, edges = [(event, forwards + backwards)], {event.casefold(): event}, []
    for hop in range(1, hops + 1):
        queries = [Influence(passage, node, relation, 1) for node, asked in frontier for relation in asked]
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
