"""Parity with `transformers` on the published weights."""

import pytest
import torch
import transformers
from torch.testing import assert_close

from minicoco import cocolm
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example
from minicoco.settings import Decoding
from minicoco.walker import Walk
from tests.oracles import our_probabilities, reference_model, their_greedy, their_probabilities
from tests.processes import texts

pytestmark = pytest.mark.pretrained
WALKS = [
    (Walk(["Jim yells at Bob", "Bob is upset"], ["Result"]), "Jim yells at Bob so Bob is upset"),
    (
        Walk(["I nap", "the café shuts", "it's 5 pm"], ["Synchronous", "Reason"]),
        "I nap meanwhile the café shuts because it's 5 pm",
    ),
]
PASSAGE = "Water evaporates from the sea and forms clouds."
PROMPTS = [f"{PASSAGE} What does more sunlight help?", f"{PASSAGE} What does cold air hurt?", "Hello"]


def large(name):
    return pytest.param(name, marks=pytest.mark.large)


@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        large("google-bert/bert-large-uncased"),
        large("FacebookAI/roberta-large"),
    ],
)
def test_encoder(name):
    source = Checkpoint(name)
    theirs = transformers.AutoTokenizer.from_pretrained(source.folder)
    examples = [cocolm.lay_out(walk, "he leaves", source.tokenizer)[0] for walk, _ in WALKS]
    assert [example.tokens for example in examples] == [theirs.encode(text, "he leaves") for _, text in WALKS]
    examples[0].tokens[5] = source.tokenizer.mask
    expected = their_probabilities(reference_model(source.folder, False), examples)
    assert_close(our_probabilities(source.load(), examples), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["openai-community/gpt2", large("openai-community/gpt2-medium")])
def test_decoder(name):
    source = Checkpoint(name)
    model, tokenizer, reference = source.load(), source.tokenizer, reference_model(source.folder, True)
    prompts = [tokenizer.encode(text) for text in PROMPTS]
    examples = [Example(prompt) for prompt in prompts]
    assert_close(
        our_probabilities(model, examples), their_probabilities(reference, examples), atol=1e-4, rtol=0
    )
    expected = [tokenizer.decode(their_greedy(reference, prompt, 16, tokenizer.end)) for prompt in prompts]
    assert texts(model, tokenizer, prompts, Decoding("greedy", 16)) == expected


def test_a_fine_tuned_cased_model_with_only_a_vocabulary():
    source = Checkpoint("dslim/bert-base-NER")
    text = "Zoë flew to Berlin"
    ids = transformers.AutoTokenizer.from_pretrained(source.folder).encode(text)
    assert source.tokenizer.frame(source.tokenizer.encode(text)).tokens == ids
    expected = transformers.AutoModel.from_pretrained(source.folder)(torch.tensor([ids])).last_hidden_state
    assert_close(source.load()(torch.tensor([ids])), expected, atol=1e-4, rtol=0)
