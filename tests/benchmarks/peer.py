"""The same work done with `transformers`, set up as a careful user would.

It gets minicoco's examples, optimiser and precision, with SDPA, dynamic padding and background
loading. `grouped` sorts the examples by length, and `compiled` adds torch.compile with CUDA graphs.
"""

import time
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.utils.data import DataLoader

from minicoco import eigen
from minicoco.runtime import devices
from minicoco.task import IGNORE
from minicoco.training.loop import make_optimizer

POOL = 50  # batches that are sorted together, as in the Trainer's group_by_length


class CoCoLM(nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.model = transformers.BertForPreTraining.from_pretrained(folder, attn_implementation="sdpa")
        self.relation = nn.Linear(self.model.config.hidden_size, 10)

    def forward(self, tokens, mask, segments, mlm, relation, cooccurrence):
        body = self.model.bert(tokens, attention_mask=mask, token_type_ids=segments)
        words, pairs = self.model.cls(body.last_hidden_state, body.pooler_output)
        relations = self.relation(body.last_hidden_state)
        return (
            F.cross_entropy(words.flatten(0, 1), mlm.flatten())
            + F.cross_entropy(relations.flatten(0, 1), relation.flatten(), reduction="sum") / len(tokens)
            + F.cross_entropy(pairs, cooccurrence[:, 0])
        )


class Eigen(nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(folder, attn_implementation="sdpa")

    def forward(self, tokens, mask, segments, lm):
        logits = self.model(tokens, attention_mask=mask, use_cache=False).logits
        return F.cross_entropy(logits.flatten(0, 1), lm.flatten())


def network(source):
    return (Eigen if source.config.causal else CoCoLM)(source.folder).train()


def pad(examples, multiple=1):
    """(fields, examples, longest): tokens, mask, segments, then each objective's labels."""
    width = -(-max(len(example.tokens) for example in examples) // multiple) * multiple
    fields = np.zeros((3 + len(examples[0].targets), len(examples), width), dtype=np.int64)
    fields[3:] = IGNORE
    for row, example in enumerate(examples):
        length = len(example.tokens)
        fields[0, row, :length], fields[1, row, :length] = example.tokens, 1
        fields[2, row, example.text_b or length : length] = 1
        for field, targets in zip(fields[3:], example.targets.values(), strict=True):
            for index, label in targets:
                field[row, index] = label
    return torch.from_numpy(fields)


def plan(task, items, size, steps, grouped):
    """The item numbers of each step. A short grouped run takes evenly spread batches of the pool."""
    pool = Random(0).choices(range(len(items)), k=POOL * size)
    if grouped:
        pool.sort(key=lambda i: len(task.encode(items[i], Random(i))[0].tokens))
    picks = [int((i + 0.5) * POOL / steps) for i in range(steps)]
    Random(0).shuffle(picks)
    return [pool[i * size : (i + 1) * size] for i in picks]


def train(source, task, items, settings, warmup, steps, grouped, compiled):
    """Examples a second."""
    device = devices.choose()
    gpu, net = device.type == "cuda", network(source).to(device)
    optimizer = make_optimizer(net, settings, device)
    torch.backends.cuda.enable_cudnn_sdp(compiled)  # as for minicoco: only where shapes are few
    forward = torch.compile(net, mode="reduce-overhead", dynamic=True) if compiled else net
    loader = DataLoader(
        range(len(items)),
        batch_sampler=[
            b for n in (warmup, steps) for b in plan(task, items, settings.batch_size, n, grouped)
        ],
        collate_fn=lambda numbers: pad(
            [task.encode(items[i], Random(i))[0] for i in numbers], 8 if compiled else 1
        ),
        **({"num_workers": 8, "multiprocessing_context": "fork"} if gpu else {}),
    )
    parameters = list(net.parameters())
    for step, batch in enumerate(loader, 1):
        with devices.autocast(device):
            loss = forward(*(field.clone() for field in devices.send(batch, device)))
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, settings.clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        if step in (warmup, warmup + steps):
            assert loss.isfinite()  # which also waits for the GPU
            if step == warmup:
                started = time.perf_counter()
    return steps * settings.batch_size / (time.perf_counter() - started)


def generator(source, decoding, batch_size, grouped):
    """A function from queries to texts."""
    device = devices.choose()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.GPT2LMHeadModel.from_pretrained(
        source.folder, attn_implementation="sdpa", dtype=devices.dtype(device)
    ).to(device)
    options = dict(do_sample=True, top_p=decoding.top_p, top_k=0) if decoding.method == "nucleus" else {}

    def answer(queries):
        prompts, texts = (
            tokenizer([query.passage + eigen.question(query) for query in queries])["input_ids"],
            [],
        )
        if grouped:
            prompts.sort(key=len)
        for first in range(0, len(prompts), batch_size):
            inputs = tokenizer.pad({"input_ids": prompts[first : first + batch_size]})
            inputs = {name: torch.from_numpy(np.array(rows)).to(device) for name, rows in inputs.items()}
            tokens = model.generate(
                **inputs,
                **options,
                max_new_tokens=decoding.max_new_tokens,
                pad_token_id=tokenizer.eos_token_id,
            )
            texts += tokenizer.batch_decode(
                tokens[:, inputs["input_ids"].size(1) :].tolist(), skip_special_tokens=True
            )
        return texts

    return answer
