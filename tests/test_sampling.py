from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch
from torch.testing import assert_close
from transformers import TopPLogitsWarper

from minicoco import sampling
from minicoco.checkpoint import Checkpoint
from minicoco.runtime.decoding import Job, _batches, draw_from_nucleus
from minicoco.sampling import consensus
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from tests.builders import build_model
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
    model, greedy = source.load(), Decoding("greedy", 12)
    assert [sampling.generate(model, tokenizer, prompt, greedy, Random(0)) for prompt in prompts] == expected
    assert texts(source.load(), tokenizer, prompts, Decoding("greedy", 12)) == list(
        map(tokenizer.decode, expected)
    )


@pytest.mark.parametrize("skip", [0, 3])
def test_a_repeated_greedy_prompt_is_run_once_and_answered_each_time(source, monkeypatch, skip):
    model, tokenizer, greedy = source.load(), source.tokenizer, Decoding("greedy", 3, batch_size=1)
    prompts = [[9, 10 + i, 20 + i] for i in (0, 0, 1, 0, 2, 3, 1, 1, 4, 5, 0, 5, 2)]
    plain = [sampling.generate(model, tokenizer, prompt, greedy, Random(0)) for prompt in prompts]
    assert len(set(map(tuple, plain))) > 3
    batches = []
    monkeypatch.setattr(
        "minicoco.runtime.decoding._batches", lambda jobs, size: batches.append(jobs) or [jobs]
    )
    assert texts(model, tokenizer, prompts, greedy, skip) == [tokenizer.decode(x) for x in plain[skip:]]
    assert sum(map(len, batches)) == 6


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
    exact = [p[token] / sum(p[i] for i in kept) if token in kept else 0 for token in range(5)]
    assert sampling.nucleus(torch.tensor(p), top_p).tolist() == pytest.approx(exact)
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
    assert len(texts(source.load(), source.tokenizer, [[5] * 126], Decoding(max_new_tokens=2))) == 1
    with pytest.raises(InputError, match="128 positions"):
        texts(source.load(), source.tokenizer, [[5] * 100], Decoding(max_new_tokens=29))


def test_a_token_is_outside_the_nucleus_once_the_likelier_ones_reach_p_exactly():
    assert sampling.nucleus(torch.tensor([0.125, 0.5, 0.25, 0.125]), 0.75).tolist() == pytest.approx(
        [0, 2 / 3, 1 / 3, 0]
    )


@pytest.mark.parametrize("top_p", [0.3, 0.9])
def test_the_nucleus_is_that_of_transformers(top_p):
    logits = 2 * torch.randn(20, 50, generator=torch.Generator().manual_seed(0))
    ours = torch.stack([sampling.nucleus(row.softmax(0), top_p) for row in logits])
    assert_close(ours, TopPLogitsWarper(top_p)(None, logits).softmax(1))


def test_both_samplers_write_each_text_as_often_as_the_nucleus_says(source):
    """They use their random numbers differently, so they are compared over many texts of two tokens."""
    model, tokenizer, prompt = source.load(), source.tokenizer, [9, 10, 11]
    model.norm.weight.data *= 8  # so that a nucleus has few tokens

    def following(tokens):
        p = sampling.nucleus(model.logits(model(torch.tensor([tokens]))[0, -1]).softmax(0), 0.6)
        return {token: p[token].item() for token in p.nonzero()[:, 0].tolist()}

    expected = Counter()
    for first, p in following(prompt).items():
        for second, q in following([*prompt, first]).items():
            expected[tokenizer.decode([first, second])] += p * q
    assert 4 < len(expected) < 60
    decoding, rng = Decoding("nucleus", 2, top_p=0.6), Random(0)
    plain = [tokenizer.decode(sampling.generate(model, tokenizer, prompt, decoding, rng)) for _ in range(400)]
    for written, tolerance in ((plain, 0.06), (texts(model, tokenizer, [prompt] * 4000, decoding), 0.02)):
        assert set(written) <= set(expected)
        assert {text: written.count(text) / len(written) for text in expected} == pytest.approx(
            expected, abs=tolerance
        )


@pytest.mark.parametrize("method", ["greedy", "nucleus"])
def test_rows_past_the_tokenizers_end_are_never_drawn(source, tmp_path, monkeypatch, method):
    size = source.tokenizer.size
    spare = Checkpoint(build_model(tmp_path, "gpt2", vocabulary=size + 500))
    model, decoding = spare.load(), Decoding(method, 6)
    model.embeddings.tokens.data[size:] *= 20  # so that one of them is the likeliest
    assert model.logits(model(torch.tensor([[9]]))).argmax() >= size
    monkeypatch.setattr(spare.tokenizer, "decode", list)
    written = texts(model, spare.tokenizer, [[9], [10, 11]], decoding)
    written.append(sampling.generate(model, spare.tokenizer, [9], decoding, Random(0)))
    assert all(len(tokens) == 6 and max(tokens) < size for tokens in written)


def test_a_repeated_sample_counts_each_time_in_a_consensus():
    assert consensus(["more rain", "more snow", "more wind", "ice", "ice", "ice"]) == "ice"


def test_prompts_that_share_little_come_in_smaller_batches():
    shared = [Job([5] * 50 + [i], "") for i in range(10)]
    distinct = [Job([i] + [5] * 50, "") for i in range(10)]
    assert [len(batch) for batch in _batches(shared, 8)] == [8, 2]
    assert [len(batch) for batch in _batches(distinct, 8)] == [4, 4, 2]
