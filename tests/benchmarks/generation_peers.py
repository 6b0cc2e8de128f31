"""Greedy generation with other libraries. Each function loads a model and returns one that writes texts.

python -m tests.benchmarks.generation_peers NAME MODEL PROMPTS OUT    # as generation.py runs them

A prompt is (passage, question). A peer imports only what it needs, since its whole command is timed.
"""

import json
import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

TOKENS = 8


def ctranslate2(folder, compute_type):
    """Each passage is a static prompt, and so is computed once. Each core takes batches of its own."""
    sys.modules["torch"] = sys.modules["transformers"] = None  # it would import both, just for its converters
    from ctranslate2 import Generator
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    cores = len(os.sched_getaffinity(0))
    generator = Generator(str(folder), compute_type=compute_type, inter_threads=cores, intra_threads=1)

    def write(prompts):
        questions_of = defaultdict(list)
        for passage, question in dict.fromkeys(prompts):
            questions_of[passage].append(question)
        pending = {}
        for passage, questions in questions_of.items():
            results = generator.generate_batch(
                [encoding.tokens for encoding in tokenizer.encode_batch(questions)],
                static_prompt=tokenizer.encode(passage).tokens,
                cache_static_prompt=False,  # no other batch has this passage
                include_prompt_in_result=False,
                max_length=TOKENS,
                asynchronous=True,
            )
            pending |= {(passage, question): x for question, x in zip(questions, results, strict=True)}
        return [tokenizer.decode(pending[prompt].result().sequences_ids[0]) for prompt in prompts]

    return write


def transformers(folder, how):
    """`how` is "stock", "sorted" for large batches of one length, or "paged" for `generate_batch`."""
    import torch
    from transformers import AutoTokenizer, GenerationConfig, GPT2LMHeadModel

    gpu = torch.cuda.is_available()
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.bfloat16 if gpu else torch.float32)
    model.to("cuda" if gpu else "cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape
    end = tokenizer.eos_token_id
    config = GenerationConfig(max_new_tokens=TOKENS, do_sample=False, eos_token_id=end, pad_token_id=end)
    size = 512 if gpu else 32

    def generate(rows):
        if how == "paged":  # it shares the blocks of common prefixes by default
            results = model.generate_batch(rows, generation_config=config, progress_bar=False)
            tokens_of = {tuple(x.prompt_ids): x.generated_tokens for x in results.values()}
            return [tokens_of[tuple(row)] for row in rows]
        written = []
        for first in range(0, len(rows), size):
            batch = tokenizer.pad({"input_ids": rows[first : first + size]}, return_tensors="np")
            batch = {name: torch.from_numpy(x).to(model.device) for name, x in batch.items()}
            written += model.generate(**batch, generation_config=config)[
                :, len(batch["input_ids"][0]) :
            ].tolist()
        return written

    def write(prompts):
        texts = ["".join(prompt) for prompt in prompts]
        asked = texts if how == "stock" else sorted(set(texts))
        pairs = list(zip(asked, tokenizer(asked)["input_ids"], strict=True))
        if how == "sorted":
            pairs.sort(key=lambda pair: len(pair[1]))
        answers = tokenizer.batch_decode(generate([row for _, row in pairs]), skip_special_tokens=True)
        answer_to = {text: answer for (text, _), answer in zip(pairs, answers, strict=True)}
        return [answer_to[text] for text in texts]

    return write


PEERS = {
    "ctranslate2-fp32": partial(ctranslate2, compute_type="float32"),
    "ctranslate2-int8": partial(ctranslate2, compute_type="int8"),
    **{how: partial(transformers, how=how) for how in ("stock", "sorted", "paged")},
}

if __name__ == "__main__":
    name, model, prompts, out = sys.argv[1:]
    texts = PEERS[name](model)([tuple(prompt) for prompt in json.loads(Path(prompts).read_text())])
    Path(out).write_text("".join(json.dumps({"prediction": text.strip()}) + "\n" for text in texts))
