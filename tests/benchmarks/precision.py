"""How far bf16 and fp16 are from fp32 on published weights, on the built-in sample.

python -m tests.benchmarks.precision [MODEL ...]

For GPT-2, the rows marked "plain" have `F.linear` in place of runtime/precision.py.
"""

import sys
from contextlib import nullcontext
from random import Random
from unittest.mock import patch

import torch
import torch.nn.functional as F

from data_prep.datasets import wiqa
from data_prep.sample import FOLDER
from minicoco import eigen
from minicoco.checkpoint import Checkpoint
from minicoco.packing import pack
from minicoco.runtime import devices
from minicoco.settings import Decoding
from minicoco.task import token_loss

MODELS = [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
]
TRAINED_ON = 16  # of the samples; the gradient is taken on these


def samples(count):
    return Random(0).sample(wiqa.read_graphs(FOLDER / "processes_dev.jsonl")[:82], count)


def lay_out(sample, checkpoint):
    """A decoder predicts the target. An encoder predicts every third token of a sentence."""
    tokenizer = checkpoint.tokenizer
    if checkpoint.config.causal:
        return eigen.lay_out(sample, tokenizer, "lm")
    example = tokenizer.frame(tokenizer.encode(f"{sample.source} so {sample.target}"))
    hidden = range(2, len(example.tokens) - 1, 3)
    example.targets["lm"] = [(index, example.tokens[index]) for index in hidden]
    for index in hidden:
        example.tokens[index] = tokenizer.mask
    return example


def losses(model, examples, precision):
    """-log P of each target, and its logits."""
    device = devices.of(model)
    batch = devices.move(pack(examples, ["lm"], model.config.causal), device)
    labels = torch.tensor([label for example in examples for _, label in example.targets["lm"]])
    with devices.autocast(device, precision):
        return token_loss(model, model.packed(batch), labels.to(device))


def gradient(model, examples, precision):
    scale = 1024  # as the scaler does, so that small fp16 gradients do not round to 0
    model.zero_grad()
    (scale * losses(model, examples, precision)[0].mean()).backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None]) / scale


def measure(model, checkpoint, queries, precision):
    examples = [lay_out(query, checkpoint) for query in queries]
    with torch.no_grad():
        loss, logits = losses(model, examples, precision)
    answers = logits.argmax(1).tolist()
    if checkpoint.config.causal:
        answers = list(eigen.answer(model, checkpoint, queries, Decoding("greedy", 12, precision=precision)))
    return loss, answers, gradient(model, examples[:TRAINED_ON], precision)


def main(names):
    print("| Model | Precision | Error of log P: mean, largest | Other answers | Error of the gradient |")
    print("|---|---|---|---|---|")
    queries = samples(82)
    for name in names:
        checkpoint = Checkpoint(name)
        model = checkpoint.load().to(devices.choose())
        true_loss, true_answers, true_gradient = measure(model, checkpoint, queries, "fp32")
        for precision in ("bf16", "fp16"):
            for is_plain in (True, False) if checkpoint.config.causal else (False,):
                plain = patch("minicoco.model.token_scores", lambda x, tokens, _: F.linear(x, tokens))
                with plain if is_plain else nullcontext():
                    loss, answers, grad = measure(model, checkpoint, queries, precision)
                error = (loss - true_loss).abs()
                changed = sum(a != b for a, b in zip(answers, true_answers, strict=True))
                drift = ((grad - true_gradient).square().sum() / true_gradient.square().sum()).sqrt()
                print(
                    f"| {name} | {precision}{', plain' if is_plain else ''} "
                    f"| {error.mean():.4f}, {error.max():.3f} | {changed} of {len(answers)} | {drift:.2%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
