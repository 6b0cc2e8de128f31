"""Generated input with the lengths of the real data, for machines that have none."""

from random import Random

from data_prep.sample import FOLDER
from minicoco.graph import CONNECTIVES
from minicoco.influences import RELATIONS
from tests.builders import WORDS


def phrase(rng, mean, deviation):
    return " ".join(rng.choices(WORDS, k=max(1, round(rng.gauss(mean, deviation)))))


def walks(count):
    """About 22 tokens each, as in CoCoLM's corpus. Half have one hop, as on ConceptNet."""
    rng = Random(0)
    for _ in range(count):
        hops = rng.choices([1, 2, 3, 4, 5], [52, 21, 15, 8, 4])[0]
        positive, negative, *events = (phrase(rng, 4.4, 1.3) for _ in range(hops + 3))
        relations = rng.choices(list(CONNECTIVES), k=hops)
        yield {"events": events, "relations": relations, "positive": positive, "negative": negative}


def influences(count):
    """As in WIQA's test questions: 44 to a passage of 56 tokens, about two to a source."""
    rng = Random(0)
    for i in range(count):
        if i % 44 == 0:
            passage, sources = phrase(rng, 56, 16), [phrase(rng, 5.7, 2.2) for _ in range(28)]
        yield {
            "passage": passage,
            "source": rng.choice(sources),
            "relation": rng.choice(list(RELATIONS)[:2]),
            "hop": rng.choices([1, 2, 3], [14, 59, 27])[0],
            "target": phrase(rng, 4.7, 2.2),
        }


def edges(count):
    """(head, relation, tail), drawn from the built-in graph."""
    lines = (FOLDER / "events.tsv").read_text().splitlines()
    rows = [row[:3] for line in lines if len(row := line.split("\t")) >= 3 and row[1] in CONNECTIVES]
    return Random(0).sample(rows * -(-count // len(rows)), count)


def text(sentences):
    """Stories of five sentences, each of which joins two events of the built-in graph."""
    for i, (head, relation, tail) in enumerate(edges(sentences), 1):
        yield f"{head.capitalize()} {CONNECTIVES[relation]} {tail}." + (" " if i % 5 else "\n\n")
