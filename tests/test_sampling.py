from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch

from minicoco.checkpoint import Checkpoint
from minicoco.runtime.decoding import draw_from_nucleus
from minicoco.sampling import consensus
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from tests.oracles import random_examples, reference_model, their_greedy
from tests.processes import texts


@pytest.fixture
def source(tiny):
    return Checkpoint(tiny["gpt2"])


def prompts_for(seed, count=14):
    return [example.tokens for example in random_examples(Random(seed), count, 300, [])]


@pytest.mark.parametrize("seed", range(4))
def test_cached_batched_greedy_equals_uncached_single(source, seed):
    reference, tokenizer, prompts = reference_model(source.folder, True), source.tokenizer, prompts_for(seed)
    # Make a common token the end, so that sequences stop at different times.
    unstopped = [their_greedy(reference, prompt, 12, None) for prompt in prompts]
    tokenizer.end = Counter(token for tokens in unstopped for token in set(tokens)).most_common(1)[0][0]
    expected = [their_greedy(reference, prompt, 12, tokenizer.end) for prompt in prompts]
    assert len(set(map(len, expected))) > 1
    assert texts(source.load(), tokenizer, prompts, Decoding("greedy", 12)) == list(
        map(tokenizer.decode, expected)
    )


def test_a_sample_depends_on_the_seed_and_not_on_the_batch(source):
    model, prompts, decoding = (
        source.load(),
        [[9, *prompt, i] for i, prompt in enumerate(prompts_for(0))],
        Decoding(max_new_tokens=5),
    )
    together = texts(model, source.tokenizer, prompts, decoding)
    assert together == [texts(model, source.tokenizer, [prompt], decoding)[0] for prompt in prompts]
    assert together == texts(model, source.tokenizer, prompts, replace(decoding, batch_size=3))
    assert together != texts(model, source.tokenizer, prompts, replace(decoding, seed=1))
    assert len(set(texts(model, source.tokenizer, prompts[:1] * 5, decoding))) == 5


@pytest.mark.parametrize(
    ("top_p", "kept"), [(1e-6, [2]), (0.49, [2]), (0.51, [2, 0]), (0.9, [2, 0, 3]), (1, [2, 0, 3, 1])]
)
def test_the_nucleus_includes_the_token_that_crosses_p(top_p, kept):
    p, count = [0.3, 0.05, 0.5, 0.15, 0.0], 20_000
    drawn = Counter(draw_from_nucleus(torch.tensor(p).log().repeat(count, 1), top_p, [Random(0)] * count))
    expected = {token: p[token] / sum(p[i] for i in kept) for token in kept}
    assert {token: n / count for token, n in drawn.items()} == pytest.approx(expected, abs=0.012)


def test_consensus_is_the_sample_most_like_the_others(source):
    assert consensus(["less wind", "more rain falls", "more rain", "more snow", "heavy rain"]) == "more rain"
    model, prompts = source.load(), prompts_for(0, 1)
    samples = texts(model, source.tokenizer, prompts * 6, Decoding(max_new_tokens=8))
    assert texts(model, source.tokenizer, prompts, Decoding("consensus", 8, samples=6)) == [
        consensus(samples)
    ]


def test_too_long_a_prompt_is_refused(source):
    with pytest.raises(InputError, match="128 positions"):
        texts(source.load(), source.tokenizer, [[5] * 100], Decoding(max_new_tokens=29))
