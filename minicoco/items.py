"""The downstream tasks (CoCoLM §3.2, EIGEN §5), as the texts that an encoder classifies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from minicoco.influences import Influence
from minicoco.support.messages import InputError

CHOICES = ["1", "2"]  # the classes of a task whose items have a sequence for each
ASKS = {"cause": "because", "effect": "so"}


@dataclass(frozen=True)
class Item:
    """Each sequence becomes "[CLS] text [SEP] text [SEP] ...", and is summed up by its [CLS]."""

    sequences: tuple[tuple[str, ...], ...]
    label: str | None  # one of the task's classes, or None in an unlabelled file
    document: str  # items of one document are split and resampled together
    marks: tuple[int, ...] = ()  # where the words to classify start, if not [CLS]
    added: str | None = None  # the retrieved events or generated influences among its texts
    tags: dict[str, str] = field(default_factory=dict)  # scores are also given for each value

    @property
    def augmented(self) -> bool:
        return self.added is not None

    def show(self) -> str:
        """For people, and the same with or without added text, so that two runs can be compared."""
        if self.marks:
            text = self.sequences[0][0]
            for mark in sorted(self.marks, reverse=True):
                text = f"{text[:mark]}<{self.marks.index(mark) + 1}>{text[mark:]}"
            return text
        texts = dict.fromkeys(text for sequence in self.sequences for text in sequence)
        return " | ".join(text for text in texts if text != self.added)


def copa_item(premise: str, asks: str, choices: list[str], label: str | None) -> Item:
    """The connective tells a cause from an effect: "The man fell because [SEP] He slipped."."""
    context = f"{premise.rstrip('.')} {ASKS[asks]}"
    return Item(tuple((context, choice) for choice in choices), label, premise, tags={"asks": asks})


def story_item(story: str, endings: list[str], retrieved: str | None, label: str | None) -> Item:
    """Retrieved events follow the story after a separator (CoCoLM §4.3)."""
    context = (story,) if retrieved is None else (story, retrieved)
    return Item(tuple((*context, ending) for ending in endings), label, story, added=retrieved)


def wiqa_item(
    passage: str,
    cause: str,
    effect: str,
    influences: list[str] | None,
    label: str | None,
    tags: dict[str, str],
) -> Item:
    """EIGEN §5.2: P ‖ cause ‖ effect, and a second sequence with the influences in place of P."""
    added = None if influences is None else " ".join(f"{text.rstrip('.')}." for text in influences)
    sequences = tuple((context, cause, effect) for context in (passage, added) if context is not None)
    return Item(sequences, label, passage, added=added, tags=tags)


def wiqa_queries(item: Item) -> list[Influence]:
    """EIGEN §5.2: one hop forwards from the cause, and one backwards from the effect."""
    passage, cause, effect = item.sequences[0]
    asked = [(cause, "helps"), (cause, "hurts"), (effect, "helped-by"), (effect, "hurt-by")]
    return [Influence(passage, event, relation, 1) for event, relation in asked]


def debiased(stories: Sequence[Item], rng: Random) -> list[Item]:
    """CoCoLM §3.2: each wrong ending becomes another story's right one, so that style gives no hint."""
    order = rng.sample(range(len(stories)), len(stories))
    result = list(stories)
    for i, other in zip(order, order[1:] + order[:1], strict=True):
        ending = stories[other].sequences[int(stories[other].label or 0) - 1][-1]
        sequences, wrong = list(stories[i].sequences), 2 - int(stories[i].label or 0)
        sequences[wrong] = (*sequences[wrong][:-1], ending)
        result[i] = replace(stories[i], sequences=tuple(sequences))
    return result


def split(items: Sequence[Item], held_out: int) -> tuple[list[Item], list[Item]]:
    """(train, dev). Dev has the first `held_out` documents, or the last if negative, up to a fifth."""
    documents = list(dict.fromkeys(item.document for item in items))
    if len(documents) < 2:
        raise InputError("--train holds one document, so none can be held out; give --dev")
    count = min(abs(held_out), max(1, len(documents) // 5))
    dev = set(documents[:count] if held_out > 0 else documents[-count:])
    return [x for x in items if x.document not in dev], [x for x in items if x.document in dev]
