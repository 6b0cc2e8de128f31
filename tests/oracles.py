"""Slow, obvious versions of what the product does quickly."""

from collections import defaultdict

import torch
import transformers

from minicoco import cocolm
from minicoco.checkpoint import Checkpoint
from minicoco.packing import Example, pack
from minicoco.task import Objective, Task, token_loss
from minicoco.training.batches import Batcher
from minicoco.training.scorer import Scorer


def our_probabilities(model, examples):
    """At every token of the examples, packed together."""
    everywhere = [
        Example(e.tokens, {"all": [(i, 0) for i in range(len(e.tokens))]}, e.text_b) for e in examples
    ]
    with torch.no_grad():
        return model.logits(model.packed(pack(everywhere, ["all"], model.config.causal))).softmax(-1)


def reference_model(folder, causal):
    auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    return auto.from_pretrained(folder).eval()


def their_probabilities(reference, examples):
    """The same from `transformers`, one example at a time."""
    rows = []
    for example in examples:
        inputs = {"input_ids": torch.tensor([example.tokens])}
        if reference.config.model_type == "bert" and example.text_b:
            inputs["token_type_ids"] = (torch.arange(len(example.tokens)) >= example.text_b).long()[None]
        with torch.no_grad():
            rows.append(reference(**inputs).logits[0].softmax(-1))
    return torch.cat(rows)


def blank(folder, text):
    """The distribution that `transformers` gives for the [MASK], and its tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.encode(text.replace(" [MASK]", tokenizer.mask_token))
    logits = reference_model(folder, False)(torch.tensor([tokens])).logits
    return logits[0, tokens.index(tokenizer.mask_token_id)].softmax(-1), tokenizer


def their_greedy(reference, prompt, count, end):
    """With no cache and no batch."""
    tokens = list(prompt)
    for _ in range(count):
        with torch.no_grad():
            token = reference(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax().item()
        if token == end:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


def random_examples(rng, count, vocabulary, names):
    """Examples that often repeat or extend one another, with any number of targets."""
    examples = []
    for _ in range(count):
        stem = rng.choice(examples).tokens[: rng.randint(0, 40)] if examples and rng.random() < 0.7 else []
        tokens = stem + [rng.randrange(5, vocabulary) for _ in range(rng.randint(0 if stem else 1, 20))]
        targets = {
            name: [(rng.randrange(len(tokens)), rng.randrange(2)) for _ in range(rng.randrange(4))]
            for name in names
        }
        examples.append(Example(tokens, targets))
    return examples


def scorer_for(folder):
    source = Checkpoint(folder)
    is_causal = source.config.causal
    objectives = [Objective("lm", token_loss)] if is_causal else cocolm.task(source.tokenizer).objectives
    return Scorer(source.load(Task(source.tokenizer, list, objectives).heads, dropout=0), objectives).train()


def labelled(scorer, examples, fixed=False):
    """A batch of these examples for the scorer's objectives, whose labels are whole numbers."""
    task = Task(None, list, scorer.objectives)
    return Batcher(task, [], scorer.model.config.causal, fixed).batch([examples])


def loss_and_gradients(scorer, batches):
    scorer.zero_grad()
    losses = sum(scorer(batch)[0] for batch in batches)
    losses.sum().backward()
    return losses.detach(), {
        name: p.grad.clone() for name, p in scorer.named_parameters() if p.grad is not None
    }


def neighbours(edges):
    near = defaultdict(set)
    for head, _, tail in edges:
        near[head].add(tail)
        near[tail].add(head)
    return near
