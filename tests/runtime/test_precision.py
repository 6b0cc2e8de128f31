"""In 16 bits, a model gives nearly what it gives in fp32."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from minicoco.checkpoint import Checkpoint
from minicoco.runtime.precision import token_scores
from tests.benchmarks.precision import lay_out, losses, samples


def like_gpt2():
    """x, embeddings and a gain, with one loud dimension that takes the logits to -100."""
    torch.manual_seed(0)
    x, embeddings, gain = torch.randn(6, 64), 0.1 * torch.randn(50, 64), torch.ones(64)
    x[:, 7] = 400 + 50 * x[:, 7]
    embeddings[:, 7] = -0.25 + 0.01 * embeddings[:, 7]
    gain[7] = 17
    return x.requires_grad_(), embeddings.requires_grad_(), gain


@pytest.mark.parametrize("training", [False, True])
def test_a_loud_dimension_does_not_blur_the_probabilities(training):
    x, embeddings, gain = like_gpt2()
    expected = F.linear(x, embeddings).log_softmax(1)
    with torch.set_grad_enabled(training), torch.autocast("cpu", torch.bfloat16):
        whole = token_scores(x.view(2, 3, 64), embeddings, gain).flatten(0, 1)
        alone = token_scores(x[0], embeddings, gain)
        assert token_scores(x[:0], embeddings, gain).shape == (0, 50)
    assert_close(whole.float().log_softmax(1), expected, atol=0.03, rtol=0)
    assert_close(alone, whole[0])


@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradients_are_those_of_the_plain_product(compiled):
    x, embeddings, gain = like_gpt2()
    labels = torch.arange(6)
    expected = torch.autograd.grad(F.cross_entropy(F.linear(x, embeddings), labels), [x, embeddings])
    scores = token_scores
    if compiled:
        scores = torch.compile(token_scores, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch.autocast("cpu", torch.bfloat16):
        logits = scores(x, embeddings, gain)
    actual = torch.autograd.grad(F.cross_entropy(logits.float(), labels), [x, embeddings])
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("openai-community/gpt2", 0.03),  # the plain product is off by 0.14
        pytest.param("google-bert/bert-base-uncased", 0.04, marks=pytest.mark.large),
        pytest.param("FacebookAI/roberta-base", 0.06, marks=pytest.mark.large),
    ],
)
def test_published_weights_give_nearly_the_same_log_probabilities(name, limit):
    checkpoint = Checkpoint(name)
    model = checkpoint.load()
    examples = [lay_out(sample, checkpoint) for sample in samples(8)]
    expected, _ = losses(model, examples, "fp32")
    for precision, training, allowed in [
        ("bf16", False, limit),
        ("bf16", True, limit),
        ("fp16", False, limit / 6),
    ]:
        with torch.set_grad_enabled(training):
            actual, _ = losses(model, examples, precision)
        assert (actual - expected).abs().mean() < allowed, (precision, training)
