"""A folder's tokenizer and end tokens are those that `transformers` finds there."""

import json
import shutil
from random import Random

import pytest
import tokenizers
import torch
import transformers

import train
from minicoco import eigen, sampling
from minicoco.checkpoint import Checkpoint
from minicoco.influences import Influence
from minicoco.settings import Decoding
from minicoco.support.messages import InputError
from tests.builders import FAMILIES
from tests.oracles import reference_model, their_greedy
from tests.processes import ROOT, assert_same_log, call, texts
from tests.runtime.editing import copy, update

TEXTS = ["I miss the Bus", "rain at the café, ÉTÉ", " more 雨水 falls", "it's 5 pm\tzorp"]
CLASSES = {"bert": "BertTokenizer", "roberta": "RobertaTokenizer", "gpt2": "GPT2Tokenizer"}
RELEASED = ROOT / "tests/released/1"


def ours(folder):
    tokenizer = Checkpoint(folder).tokenizer
    return [tokenizer.encode(text) for text in TEXTS]


def theirs(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [tokenizer.encode(text, add_special_tokens=False) for text in TEXTS]


def as_stored(folder):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]


def saved(folder):
    source = Checkpoint(folder)
    source.save(source.load(), folder.with_name("saved"), {})
    return folder.with_name("saved")


def keep_only_the_vocabulary(folder):
    tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "tokenizer.json").unlink()


@pytest.mark.parametrize(
    ("family", "settings", "matters"),
    [
        ("bert", dict(tokenizer_class="BertTokenizer", do_lower_case=False), True),
        ("bert", dict(tokenizer_class=..., do_lower_case=False, strip_accents=True), True),
        ("bert", dict(tokenizer_class="BertTokenizerFast", strip_accents=False), True),
        ("bert", dict(tokenizer_class="DistilBertTokenizer", tokenize_chinese_chars=False), True),
        ("bert", dict(tokenizer_class="PreTrainedTokenizerFast", do_lower_case=False), False),
        ("roberta", dict(tokenizer_class="RobertaTokenizer", add_prefix_space=True), True),
        ("roberta", dict(tokenizer_class="RobertaTokenizer", do_lower_case=True), False),
        ("gpt2", dict(tokenizer_class=..., add_prefix_space=True), True),
        ("gpt2", dict(add_prefix_space=True), False),
    ],
)
def test_settings_count_where_they_do_in_transformers(tiny, tmp_path, family, settings, matters):
    folder = copy(tiny[family], tmp_path / "model", **settings)
    expected = theirs(folder)
    assert (expected != as_stored(folder)) == matters
    assert ours(folder) == expected
    out = saved(folder)
    assert ours(out) == theirs(out) == as_stored(out) == expected


def test_a_cased_tokenizer_with_no_settings_stays_cased(tiny, tmp_path):
    folder = copy(tiny["bert"], tmp_path / "model")
    (folder / "tokenizer_config.json").unlink()
    update(
        folder / "tokenizer.json",
        normalizer=dict(type="BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=False),
    )
    out = saved(folder)
    assert ours(folder) == ours(out) == theirs(out) == as_stored(folder) != as_stored(tiny["bert"])


@pytest.mark.parametrize("with_settings", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_with_only_a_vocabulary(tiny, tmp_path, family, with_settings):
    settings = dict(tokenizer_class=CLASSES[family], do_lower_case=False, add_prefix_space=True)
    folder = copy(tiny[family], tmp_path / "model", **settings)
    keep_only_the_vocabulary(folder)
    if not with_settings:
        (folder / "tokenizer_config.json").unlink()
    out = saved(folder)
    assert ours(folder) == ours(out) == theirs(out) == as_stored(out) == theirs(folder)
    framed = [transformers.AutoTokenizer.from_pretrained(x).encode("rain", "sun") for x in (folder, out)]
    assert framed[0] == framed[1]
    tokenizer = Checkpoint(folder).tokenizer
    assert tokenizer.decode(tokenizer.encode(" more rain")).strip() == "more rain"
    assert {tokenizer.mask, tokenizer.end}.isdisjoint(tokenizer.encode("[MASK] <mask> <|endoftext|>"))


@pytest.mark.parametrize("in_settings", [False, True])
def test_tokens_added_to_a_vocabulary(tiny, tmp_path, in_settings):
    folder = copy(tiny["bert"], tmp_path / "model", tokenizer_class="BertTokenizer")
    keep_only_the_vocabulary(folder)
    *words, _ = (folder / "vocab.txt").read_text().splitlines()
    (folder / "vocab.txt").write_bytes("".join(word + "\r\n" for word in words).encode())
    if in_settings:
        update(folder / "tokenizer_config.json", added_tokens_decoder={len(words): {"content": "zorp"}})
    else:
        update(folder / "added_tokens.json", zorp=len(words))
    assert ours(folder)[-1][-1] == len(words)
    assert ours(folder) == theirs(folder) == theirs(saved(folder))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(tokenizer_class="BertJapaneseTokenizer"), "no tokenizer.json, which its class"),
        (dict(tokenizer_class="GPT2Tokenizer"), "no tokenizer.json, nor vocab.json and merges.txt"),
        (dict(tokenizer_class=..., mask_token="[HOLE]"), r"lacks the special token \[HOLE\]"),
        (dict(tokenizer_class=..., added_tokens_decoder={"9000": {"content": "zorp"}}), "cannot have the id"),
    ],
)
def test_a_vocabulary_that_would_be_misread_is_refused(tiny, tmp_path, settings, message):
    folder = copy(tiny["bert"], tmp_path / "model", **settings)
    keep_only_the_vocabulary(folder)
    with pytest.raises(InputError, match=message):
        Checkpoint(folder)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
@pytest.mark.parametrize("several", [False, True])
def test_generation_stops_where_transformers_stops(tiny, tmp_path, file, several):
    folder = copy(tiny["gpt2"], tmp_path / "model")
    prompts = [Checkpoint(folder).tokenizer.encode(text) for text in TEXTS]
    unstopped = [their_greedy(reference_model(folder, True), prompt, 10, None) for prompt in prompts]
    if file == "config.json":
        (folder / "generation_config.json").unlink()
    else:  # and this one no longer counts
        update(folder / "config.json", eos_token_id=unstopped[2][0])
    update(folder / file, eos_token_id=[unstopped[0][4], unstopped[1][3]] if several else unstopped[0][4])

    for place in (folder, saved(folder)):
        reference = reference_model(place, True)
        expected = []
        for prompt in prompts:  # the last token is the end token, or else the one too many
            written = reference.generate(torch.tensor([prompt]), max_new_tokens=11, do_sample=False)
            expected.append(written[0, len(prompt) : -1].tolist())
        assert len(expected[0]) <= 4 and (len(expected[1]) <= 3 or not several)
        source = Checkpoint(place)
        model, tokenizer, greedy = source.load(), source.tokenizer, Decoding("greedy", 10)
        assert [sampling.generate(model, tokenizer, x, greedy, Random(0)) for x in prompts] == expected
        assert texts(model, tokenizer, prompts, greedy) == [tokenizer.decode(x) for x in expected]


@pytest.mark.parametrize(
    ("listed", "named", "ends"),
    [
        ([7, 9], ..., [7, 9]),
        ([7, 0], ..., [0, 7]),  # 0 is <|endoftext|>, which is the tokenizer's own
        (0, "!", [1, 0]),
        (0, {"__type": "AddedToken", "content": "!"}, [1, 0]),
        (50256, ..., [0]),
        (None, ..., [0]),
    ],
)
def test_training_teaches_the_models_own_end_token(tiny, tmp_path, listed, named, ends):
    folder = copy(tiny["gpt2"], tmp_path / "model", eos_token=named)
    for file in ("config.json", "generation_config.json"):
        update(folder / file, eos_token_id=listed)
    example = eigen.lay_out(Influence("p", "s", "helps", 1, "t"), Checkpoint(folder).tokenizer, "lm")
    assert example.targets["lm"][-1][1] == ends[0]
    out = saved(folder)
    assert Checkpoint(out).tokenizer.ends == ends
    assert reference_model(out, True).generation_config.eos_token_id == ends


def test_a_damaged_end_token_or_settings_file_is_named(tiny, tmp_path):
    folder = copy(tiny["gpt2"], tmp_path / "model")
    update(folder / "generation_config.json", eos_token_id="end")
    with pytest.raises(InputError, match="eos_token_id must be"):
        Checkpoint(folder)
    (folder / "tokenizer_config.json").write_text("[]")
    with pytest.raises(InputError, match="tokenizer_config.json: expected a JSON object"):
        Checkpoint(folder)


def test_a_released_decoder_stops_where_it_was_trained_to(tmp_path):
    folder = copy(RELEASED / "eigen/run", tmp_path / "model", eos_token="!")
    update(folder / "config.json", eos_token_id=7)
    out = saved(folder)
    assert Checkpoint(folder).tokenizer.ends == Checkpoint(out).tokenizer.ends == [0]
    assert transformers.AutoTokenizer.from_pretrained(out).eos_token_id == 0


def test_a_released_encoder_splits_text_as_it_was_trained_to(tmp_path):
    folder = copy(RELEASED / "cocolm/run", tmp_path / "model", tokenizer_class=..., do_lower_case=False)
    out = saved(folder)
    assert ours(folder) == ours(out) == theirs(out) == as_stored(folder) != theirs(folder)


def test_a_released_run_goes_on_with_the_end_token_that_it_began_with(tmp_path):
    stored = RELEASED / "eigen"
    base, run = (shutil.copytree(stored / name, tmp_path / name) for name in ("model", "run"))
    for folder in (base, run):
        update(folder / "config.json", eos_token_id=7)
    update(run / "run.json", model=str(base))
    data = ["--train", stored / "data.jsonl", "--dev", stored / "data.jsonl"]
    call(train.main, "eigen", "--model", base, *data, "--out", run, "--log-every 1 --eval-every 2")
    assert_same_log(run, stored, rel=1e-4)
    assert json.loads((run / "config.json").read_text())["eos_token_id"] == 0
