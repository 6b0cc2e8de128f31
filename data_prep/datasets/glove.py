"""An untrained folder for the LSTM baseline: a vocabulary of words, and GloVe's vectors if given."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from data_prep.reading import lines
from minicoco.checkpoint import write_tensors
from minicoco.eigen import question
from minicoco.influences import Influence
from minicoco.model import Config
from minicoco.runtime.lstm import Seq2Seq
from minicoco.runtime.tokenizer import SPECIAL
from minicoco.support.files import write_json
from minicoco.support.messages import InputError, say

HIDDEN, WORD_SIZE, LAYERS = 500, 300, 2  # EIGEN, Appendix A.2


def read_glove(path: Path, vocabulary: dict[str, int]) -> dict[int, list[float]]:
    """Each line is a word and its numbers, parted by spaces."""
    vectors: dict[int, list[float]] = {}
    for number, line in enumerate(lines(path), 1):
        word = line.partition(" ")[0]
        if word in vocabulary and vocabulary[word] not in vectors:
            try:
                vector = [float(cell) for cell in line.split()[1:]]
            except ValueError:  # a few of GloVe's words hold spaces, like ". . ."
                continue
            if len(vector) != WORD_SIZE:
                raise InputError(f"{path}, line {number}: expected {WORD_SIZE} numbers, not {len(vector)}")
            vectors[vocabulary[word]] = vector
    if not vectors:
        raise InputError(f"{path} has a vector for no word of the training data")
    say(f"{path}: vectors for {len(vectors):,} of {len(vocabulary):,} words")
    return vectors


def create(folder: Path, samples: Sequence[Influence], glove: Path | None, seed: int) -> None:
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    marks = pre_tokenizers.Split(Regex("[.,?]"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marks])
    tokenizer.decoder = decoders.WordPiece(cleanup=True)  # no space before a mark
    # The end token has a space in it, so no text can spell it.
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>", SPECIAL["lstm"][0]], show_progress=False)
    tokenizer.train_from_iterator(
        {text for s in samples for text in (s.passage, question(s), s.target)}, trainer
    )
    tokenizer.save(str(folder / "tokenizer.json"))

    sizes = dict(vocabulary=tokenizer.get_vocab_size(), hidden=HIDDEN, inner=WORD_SIZE, layers=LAYERS)
    unused = dict(heads=1, first_position=0, segments=0)
    config = Config("lstm", **sizes, **unused, positions=1024, gelu="none", epsilon=0, dropout=0.3)
    torch.manual_seed(seed)
    model = Seq2Seq(config)
    for token, vector in (read_glove(glove, tokenizer.get_vocab()) if glove else {}).items():
        model.words.data[token] = torch.tensor(vector)
    write_json(folder / "config.json", {"model_type": "lstm", "sizes": asdict(config)})
    write_tensors(folder / "model.safetensors", model.state_dict(), {"format": "pt"})
