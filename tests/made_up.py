"""Small made-up sets in each task's own format, with a rule that a tiny model can learn."""

import csv
from dataclasses import asdict
from random import Random

from data_prep.datasets.storycloze import ENDINGS, LABEL, SENTENCES
from minicoco.influences import from_graph
from tests.builders import WORDS, write_rows

GOOD, BAD = "more", "less"
FILLERS = [word for word in WORDS if word not in (GOOD, BAD, "so", "because")][:40]
GRAPH = {
    "paragraph": "It rains. ",
    "para_outcome_accelerate": "MORE a?",
    "para_outcome_decelerate": "LESS d",
    "X": "x",
    "Y": "y",
    "Y_affects_outcome": "more",
} | {node: [f"{node.lower()}1", f"{node.lower()}2"] for node in "VZUW"}


def phrase(rng, length=3):
    return " ".join(rng.choices(FILLERS, k=length))


def influences(path, passages, seed=0):
    """82 samples for each passage, from a graph of WIQA's shape. Half of them are reverses."""
    rng, rows = Random(seed), []
    signs = {"VX": -1, "ZX": 1, "XY": 1, "XW": -1, "UY": -1, "YA": 1, "YD": -1, "WA": -1, "WD": 1}
    edges = [(first, last, sign) for (first, last), sign in signs.items()]
    for _ in range(passages):
        passage = " ".join(f"{phrase(rng, 7)}." for _ in range(4))
        texts = {
            node: [f"{rng.choice([GOOD, BAD])} {phrase(rng)}" for _ in range(2 if node in "VZUW" else 1)]
            for node in "VZUWXYAD"
        }
        for sample in from_graph(passage, texts, edges):
            rows += [asdict(sample), asdict(sample.reversed())]
    return write_rows(path, rows)


def choices(rng):
    """The right choice says "more"."""
    label = rng.randrange(2)
    return label, [f"{phrase(rng, 1)} {GOOD if i == label else BAD}." for i in (0, 1)]


def copa(folder, count, seed=0):
    rng, rows = Random(seed), []
    for _ in range(count):
        label, (first, second) = choices(rng)
        question = rng.choice(["cause", "effect"])
        rows.append(
            dict(premise=phrase(rng, 4) + ".", choice1=first, choice2=second, question=question, label=label)
        )
    return write_rows(folder / f"copa{seed}.jsonl", rows)


def storycloze(folder, count, seed=0):
    rng, path = Random(seed), folder / f"stories{seed}.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["InputStoryid", *SENTENCES, *ENDINGS, LABEL])
        for i in range(count):
            label, endings = choices(rng)
            writer.writerow([i, *(phrase(rng, 2) + "." for _ in SENTENCES), *endings, label + 1])
    return path


def wiqa(folder, count, seed=0):
    """The effect says its own answer."""
    rng, rows = Random(seed), []
    for i in range(count):
        if i % 5 == 0:
            steps = [phrase(rng), phrase(rng)]
        word, label = rng.choice([(GOOD, "more"), (BAD, "less"), ("so", "no_effect")])
        stem = f"suppose {phrase(rng, 2)} happens, how will it affect {word} {phrase(rng, 1)}."
        metadata = {"question_type": "INPARA_EFFECT", "path_len": 2 + i % 2}
        rows.append(
            {"question": {"stem": stem, "para_steps": steps, "answer_label": label}, "metadata": metadata}
        )
    return write_rows(folder / f"wiqa{seed}.jsonl", rows)


def timeml(path, body, instances):
    links = "".join(f'<MAKEINSTANCE eiid="ei{i}" eventID="e{event}"/>' for i, event in instances.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<TimeML><TITLE><EVENT eid="e0">News</EVENT></TITLE><TEXT>\n{body}\n</TEXT>{links}</TimeML>'
    )


def matres(folder, count, seed=0):
    """The two verbs decide the label. As in TimeBank, instances and events have different numbers."""
    rng, folder = Random(seed), folder / f"matres{seed}"
    labels = {(GOOD, BAD): "BEFORE", (BAD, GOOD): "AFTER", (GOOD, GOOD): "BEFORE", (BAD, BAD): "VAGUE"}
    for name in ("timebank", "aquaint", "platinum"):
        lines = []
        for document in (f"{name}{i}" for i in range(count // 2)):
            verbs = rng.choices([GOOD, BAD], k=3)
            body = " ".join(
                f'{phrase(rng, 2)} <EVENT eid="e{i + 1}">{verb}</EVENT>' for i, verb in enumerate(verbs)
            )
            timeml(folder / "text" / name / f"{document}.tml", body, {3: 1, 1: 2, 2: 3})
            lines.append(f"{document}\t{verbs[0]}\t{verbs[1]}\t3\t1\t{labels[verbs[0], verbs[1]]}\n")
            lines.append(f"{document}\t{verbs[1]}\t{verbs[2]}\t1\t2\t{labels[verbs[1], verbs[2]]}\n")
        (folder / f"{name}.txt").write_text("".join(lines))
    return folder
