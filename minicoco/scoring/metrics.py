"""BLEU, ROUGE-L and polarity as EIGEN reports them (§4.2), and accuracy and F1 for labels.

Each prediction is reduced to a row of counts. A score is a formula on the sum of any set of rows.
"""

import math

SETTINGS = (
    "lower case, whitespace tokens, a prediction's final '.' dropped, corpus BLEU, ROUGE-L with β = 1.2"
)
BETA = 1.2
ORDERS = (1, 2, 3, 4)
# Appendix A.1.
INCREASING = set("helps more higher increase increases stronger faster greater longer larger helping".split())
DECREASING = set("hurts less lower decrease decreases weaker slower smaller hurting softer fewer".split())


def words(text: str, *, prediction: bool = False) -> list[str]:
    return (text.strip().removesuffix(".") if prediction else text).lower().split()


def polarity(text: list[str]) -> int:
    """-1, 0 or 1. A decreasing word wins over an increasing one."""
    return -1 if not DECREASING.isdisjoint(text) else int(not INCREASING.isdisjoint(text))


def rouge_l(prediction: list[str], reference: list[str]) -> float:
    """F = (1 + β²) P R / (R + β² P), with P and R from the longest common subsequence."""
    lengths = [0] * (len(reference) + 1)  # of the common subsequence with each prefix of the reference
    for word in prediction:
        if word in reference:
            diagonal = 0
            for j, other in enumerate(reference, 1):
                diagonal, lengths[j] = (
                    lengths[j],
                    diagonal + 1 if word == other else max(lengths[j], lengths[j - 1]),
                )
    if not lengths[-1]:
        return 0.0
    precision, recall = lengths[-1] / len(prediction), lengths[-1] / len(reference)
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)


def _matches(prediction: list[str], reference: list[str]) -> list[int]:
    """For each n, how many n-grams of the prediction the reference has, using each of its own once."""
    matched = [0] * len(ORDERS)
    for n in ORDERS:
        left = [reference[i : i + n] for i in range(len(reference) - n + 1)]
        for i in range(len(prediction) - n + 1):
            if (gram := prediction[i : i + n]) in left:
                left.remove(gram)
                matched[n - 1] += 1
        if matched[n - 1] < 2:  # a longer match would hold two of these
            break
    return matched


def counts(*, prediction: str, reference: str) -> list[float]:
    """1, ROUGE-L, same polarity, reference length, then n-grams matched for each n, then those predicted."""
    ours, theirs = words(prediction, prediction=True), words(reference)
    rouge, length = rouge_l(ours, theirs), len(ours)
    matched = _matches(ours, theirs) if rouge else [0, 0, 0, 0]
    predicted = [length - n + 1 if length >= n else 0 for n in ORDERS]
    return [1, rouge, polarity(ours) == polarity(theirs), len(theirs), *matched, *predicted]


def scores(totals: list[float]) -> dict[str, float]:
    """From 0 to 100. BLEU-n is the geometric mean of the first n precisions, times a penalty if
    the predictions are shorter than the references."""
    pairs, rouge, same, reference_length, *grams = totals
    matched, predicted = grams[:4], grams[4:]
    precisions = [(m + 1e-15) / (p + 1e-9) for m, p in zip(matched, predicted, strict=True)]  # as nlg-eval
    brevity = math.exp(min(0, 1 - reference_length / predicted[0])) if predicted[0] else 0
    bleu = {f"bleu{n}": 100 * brevity * math.prod(precisions[:n]) ** (1 / n) for n in ORDERS}
    return bleu | {"rouge_l": 100 * rouge / pairs, "polarity": 100 * same / pairs}


def label_counts(*, prediction: str, reference: str) -> list[float]:
    """1, right, then leaving "vague" out: right, predicted and expected."""
    right = prediction == reference
    return [1, right, right and reference != "vague", prediction != "vague", reference != "vague"]


def accuracy(totals: list[float]) -> dict[str, float]:
    return {"accuracy": 100 * totals[1] / totals[0]}


def accuracy_and_f1(totals: list[float]) -> dict[str, float]:
    """MATRES takes "vague" as no relation (CoCoLM §3.2). 2PR / (P + R) simplifies to this."""
    right, predicted, expected = totals[2:]
    return accuracy(totals) | {"f1": 200 * right / max(1, predicted + expected)}
