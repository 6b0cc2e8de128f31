"""The last screen of `make demo`: what the two models could do before training, and what they can now.

python -m docs.demo out/demo ENCODER DECODER    # the demo's folder, and the models that it started from
"""

import io
import textwrap
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from statistics import mean

import torch

from data_prep.influences import read_influences
from data_prep.retrieve import STOP_WORDS
from data_prep.walks import read_walks
from minicoco import cocolm, eigen, links, signs
from minicoco.checkpoint import Checkpoint
from minicoco.growing import grow_with_model
from minicoco.influences import Influence, agreement, is_forward
from minicoco.probe import probe_text
from minicoco.runtime import devices
from minicoco.scoring.metrics import polarity, topic, words
from minicoco.settings import Decoding
from minicoco.support.arguments import PRECISION, Parser, run
from minicoco.support.graph_output import show_graph
from minicoco.support.messages import printable
from minicoco.task import Task
from minicoco.training.batches import Batcher
from minicoco.training.dev import dev_scores, predict
from minicoco.training.ranks import World
from minicoco.training.scorer import Scorer
from minicoco.walker import Walk

BLANK = "i take an umbrella [MASK] it is raining"
LINKS = [("i am late for work", "so", "my boss is angry"), ("i am late for work", "so", "bananas are yellow")]
QUESTIONS = {  # what each of CoCoLM's objectives asks
    "mlm": "which token is hidden?",
    "relation": "how do two events relate?",
    "cooccurrence": "does an event go with these?",
    "next": "which of two events follows?",
}
PASSAGE = (
    "Sunlight falls on the leaves. The leaves absorb the light and make sugar. Pests eat the leaves. "
    "The plant uses the sugar to grow."
)
EVENT = "more sunlight"
ANSWER_WIDTHS = (38, 16, 40)  # of the columns: question, before, after
SHOWN = 2  # held-out processes, spread evenly over the file


def row(*cells: str, widths: tuple[int, ...]) -> None:
    """One line of a table. An untrained model rambles, so what does not fit is cut off."""
    fitted = []
    for cell, width in zip(cells, widths, strict=True):
        cell = printable(" ".join(cell.split()))
        fitted.append((cell if len(cell) <= width else cell[: width - 1] + "…").ljust(width))
    print(" ", "  ".join(fitted).rstrip())


def score_row(name: str, *scores: float | str) -> None:
    cells = [score if isinstance(score, str) else f"{score:.0f}%" for score in scores]
    row(name, *cells, widths=(44, 10, 10, 24))


def cocolm_scores(
    checkpoint: Checkpoint, task: Task, walks: Sequence[Walk], precision: str | None
) -> dict[str, float]:
    """Each objective's scores on held-out walks, as training logs them."""
    world = World(devices.choose())
    torch.manual_seed(0)  # for the heads that an untrained model lacks
    with redirect_stderr(io.StringIO()):  # which it would announce
        scorer = Scorer(checkpoint.load(task.heads).to(world.device), task.objectives)
    outcome = predict(scorer, Batcher(task, walks, causal=False), walks, 64, world, precision)
    return dev_scores(outcome, task.objectives)


def show_cocolm(folder: Path, base: str, precision: str | None) -> None:
    checkpoints = (Checkpoint(base), Checkpoint(folder / "cocolm"))
    task = cocolm.task(checkpoints[1].tokenizer, walks=read_walks(folder / "walks" / "train.jsonl"))
    held_out = read_walks(folder / "walks" / "dev.jsonl")
    before, after = (cocolm_scores(checkpoint, task, held_out, precision) for checkpoint in checkpoints)

    print("CoCoLM learns how events relate. Its losses are scored on pairs of events that it has not seen.")
    score_row("", "before", "after", "baseline")
    for name, question in QUESTIONS.items():
        majority = after.get(f"dev_{name}_majority")
        baseline = "50%, chance" if majority is None else f"{majority:.0f}%, the commonest"
        accuracy = f"dev_{name}_accuracy"
        score_row(f"{name}: {question}", before[accuracy], after[accuracy], baseline)

    guesses = []
    for checkpoint in checkpoints:
        model = checkpoint.load(heads={}).to(devices.choose())
        [(word, probability)] = probe_text(model, checkpoint.tokenizer, BLANK, top=1)
        guesses.append(f"{word} {probability:.0%}")
    score_row(BLANK, *guesses, "")
    for link, scored in zip(LINKS, links.score(checkpoints[1], LINKS, rivals=0), strict=True):
        score_row(" ".join(link), "", 100 * scored.probability, "")


def is_about(answer: str, passage: str) -> bool:
    """Whether at least half of the answer's words are in the passage, by their first four letters.
    Small words and direction words do not count."""
    stems = {word[:4] for word in words(passage)}
    content = [word for word in topic(answer) if word not in STOP_WORDS]
    return bool(content) and mean(word[:4] in stems for word in content) >= 0.5


def query_of(sample: Influence) -> Influence:
    return replace(sample, target="")


def try_eigen(
    checkpoint: Checkpoint, samples: list[Influence], decoding: Decoding
) -> tuple[dict[Influence, str], list[float]]:
    """The model's answer to each sample's query and to the opposite query, and four percentages."""
    model = checkpoint.load(heads={}).to(devices.choose())
    both_signs = [each for sample in samples for each in (sample, sample.opposite())]
    queries = list(dict.fromkeys(map(query_of, both_signs)))
    answer_to = dict(zip(queries, eigen.answer(model, checkpoint, queries, decoding), strict=True))
    with devices.autocast(devices.of(model), decoding.precision):
        confidences = signs.confidence(model, checkpoint, samples)

    outcomes = []
    for sample, confidence in zip(samples, confidences, strict=True):
        answer = answer_to[query_of(sample)]
        has_right_sign = polarity(words(answer)) == polarity(words(sample.target))
        is_the_same = answer == answer_to[query_of(sample.opposite())]
        outcomes.append((confidence > 0.5, has_right_sign, is_about(answer, sample.passage), is_the_same))
    return answer_to, [100 * mean(column) for column in zip(*outcomes, strict=True)]


def show_eigen(folder: Path, base: str, precision: str | None) -> None:
    trained = Checkpoint(folder / "eigen")
    samples = read_influences(folder / "influences" / "dev.jsonl")
    samples = [eigen.as_trained(sample, trained) for sample in samples if is_forward(sample.relation)]
    decoding = Decoding("greedy", max_new_tokens=12, precision=precision)
    answer_before, before = try_eigen(Checkpoint(base), samples, decoding)
    answer_after, after = try_eigen(trained, samples, decoding)

    passages = list(dict.fromkeys(sample.passage for sample in samples))
    print(f"\nEIGEN learns what an event helps and hurts. It has not seen these {len(passages)} processes.")
    row("", "before", "after", widths=ANSWER_WIDTHS)
    for passage in passages[:: len(passages) // SHOWN][:SHOWN]:
        first = next(sample for sample in samples if sample.passage == passage)
        print(textwrap.shorten(passage, 96, initial_indent="  ", placeholder=" …"))
        for relation in ("helps", "hurts"):
            query = query_of(replace(first, relation=relation))
            asked = f"- {query.source} {relation}"
            row(asked, answer_before[query] or "(nothing)", answer_after[query], widths=ANSWER_WIDTHS)

    # Reading the direction words alone gets the samples right that spell their sign out, gets those
    # wrong that go against the words, and has to guess the rest.
    by_words = 100 * mean((1 + agreement(sample)) / 2 for sample in samples)
    always_more = 100 * mean(polarity(words(sample.target)) == 1 for sample in samples)
    print()
    score_row(f"of {len(samples):,} samples", "before", "after", "baseline")
    score_row("the true sign is the likelier", before[0], after[0], f"{by_words:.0f}%, by the words")
    score_row(
        "the written answer has the right sign", before[1], after[1], f'{always_more:.0f}%, always "more"'
    )
    score_row("the written answer is about the passage", before[2], after[2], "")
    score_row("it is the same for helps and hurts", before[3], after[3], "")

    print(f"\nIt grows a graph, drawn in {folder / 'graph.png'}, with its confidence in each sign.")
    print(textwrap.fill(PASSAGE, 98, initial_indent="  ", subsequent_indent="  "))
    model = trained.load(heads={}).to(devices.choose())
    sampling = replace(decoding, method="nucleus")  # as generate.py does, since greedy answers repeat
    show_graph(grow_with_model(model, trained, PASSAGE, EVENT, 2, sampling), None, folder / "graph.png")


def main(argv: list[str] | None = None) -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("encoder")
    parser.add_argument("decoder")
    parser.add_argument("--precision", **PRECISION)
    args = parser.parse_args(argv)
    print()
    show_cocolm(args.folder, args.encoder, args.precision)
    show_eigen(args.folder, args.decoder, args.precision)


if __name__ == "__main__":
    run(main)
