"""Model folders with random weights, saved by `transformers`, so that tests need no download."""

import json
import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from data_prep.datasets.aser import WEIGHTS
from minicoco.graph import RELATIONS, Graph

FAMILIES = ["bert", "roberta", "gpt2"]
# Each is one token. The list is fixed, so that the models stay the same when the built-in sample changes.
WORDS = Path(__file__).with_name("words.txt").read_text().split()


def build_tokenizer(family):
    if family == "bert":
        special = dict(pad="[PAD]", unk="[UNK]", cls="[CLS]", sep="[SEP]", mask="[MASK]")
        letters = string.ascii_lowercase + string.digits
        pieces = sorted({*WORDS, *letters, *string.punctuation, *("##" + c for c in letters)})
        vocabulary = {token: i for i, token in enumerate([*special.values(), *pieces])}
        tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
        tokenizer.add_special_tokens(list(special.values()))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        tokenizer.decoder = decoders.WordPiece()
    else:
        roberta = dict(cls="<s>", pad="<pad>", sep="</s>", unk="<unk>", mask="<mask>")
        special = roberta if family == "roberta" else dict(eos="<|endoftext|>")
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            special_tokens=list(special.values()), initial_alphabet=alphabet, show_progress=False
        )
        tokenizer.train_from_iterator([" " + word for word in WORDS] + ["hop"], trainer)
        if family == "roberta":
            tokenizer.post_processor = processors.RobertaProcessing(
                ("</s>", 2), ("<s>", 0), add_prefix_space=False
            )
    tokens = {f"{role}_token": token for role, token in special.items()}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **tokens)


def build_model(folder, family, hidden=32, layers=2, heads=2, positions=128, vocabulary=None):
    """Small models get large, uneven weights, so that a misplaced tensor changes the output."""
    torch.manual_seed(0)
    tokenizer = build_tokenizer(family)
    sizes = dict(
        vocab_size=vocabulary or len(tokenizer),
        hidden_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        max_position_embeddings=positions,
    )
    if family == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    elif family == "bert":
        model = transformers.BertForPreTraining(
            transformers.BertConfig(**sizes, intermediate_size=4 * hidden)
        )
    else:
        config = transformers.RobertaConfig(**sizes, intermediate_size=4 * hidden, type_vocab_size=1)
        model = transformers.RobertaForMaskedLM(config)
    if hidden < 256:
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def create_aser(database, version):
    """The empty tables of ASER's KG.db."""
    events = (
        "verbs TEXT, skeleton_words_clean TEXT, skeleton_words TEXT, words TEXT, pattern TEXT, frequency REAL"
    )
    ends = "event1_id TEXT, event2_id TEXT"
    if version == 2:
        events = "frequency REAL, pattern TEXT, verbs TEXT, skeleton_words TEXT, words TEXT, info BLOB"
        ends = "hid TEXT, tid TEXT"
    weights = ", ".join(f"{name} REAL DEFAULT 0" for name in sorted(WEIGHTS))
    database.execute(f"CREATE TABLE Eventualities (_id PRIMARY KEY, {events})")
    database.execute(f"CREATE TABLE Relations (_id PRIMARY KEY, {ends}, {weights})")


def weights_of(graph):
    """(head, relation, tail) -> weight."""
    return {(graph.events[a], RELATIONS[r], graph.events[b]): w for a, r, b, w in graph.edges.tolist()}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def graph_of(text, **frequencies):
    """From "head relation tail weight, ...", and the frequencies of some events."""
    edges = [(a, relation, b, float(w)) for a, relation, b, w in map(str.split, text.split(","))]
    return Graph.of(edges, frequencies.items())
