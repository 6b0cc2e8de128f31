"""What is asked of the hub, and when. The hub is a stand-in that copies from a folder."""

import shutil
from pathlib import Path

import huggingface_hub
import pytest

from minicoco.checkpoint import Checkpoint
from minicoco.support.messages import InputError
from tests.runtime.editing import copy, update


class Hub:
    def __init__(self, model, cache):
        self.model = model
        self.repository = cache / "models--someone--model"
        self.requests = 0
        self.sent = set()
        self.is_up = True

    def snapshot_download(self, name, allow_patterns):
        self.requests += 1
        if not self.is_up:
            raise OSError("no connection")
        snapshot = self.repository / "snapshots" / "abc"
        snapshot.mkdir(parents=True, exist_ok=True)
        (self.repository / "refs").mkdir(exist_ok=True)
        (self.repository / "refs" / "main").write_text("abc")
        for pattern in allow_patterns:
            for file in self.model.glob(pattern):
                self.sent.add(file.name)
                shutil.copy(file, snapshot)
        return str(snapshot)


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    hub = Hub(copy(tiny["gpt2"], tmp_path / "remote"), tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.snapshot_download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return hub


@pytest.mark.parametrize(
    ("config", "causal", "message"),
    [({"model_type": "llama"}, None, "llama is not supported"), ({}, False, "needs a BERT or RoBERTa")],
)
def test_a_model_of_no_use_is_refused_before_its_weights_come(hub, config, causal, message):
    update(hub.model / "config.json", **config)
    with pytest.raises(InputError, match=message):
        Checkpoint("someone/model", causal)
    assert hub.sent == {"config.json"}


def test_a_cached_model_takes_one_request_and_opens_offline(hub):
    first = Checkpoint("someone/model")
    assert {"model.safetensors", "generation_config.json"} <= hub.sent
    hub.requests = 0
    Checkpoint("someone/model")
    assert hub.requests == 1

    hub.is_up = False
    (first.folder / "generation_config.json").unlink()  # earlier releases did not fetch it
    assert Checkpoint("someone/model").checksum() == Checkpoint(hub.model).checksum()
    (first.folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="hub did not supply it: no connection"):
        Checkpoint("someone/model")


@pytest.mark.parametrize(
    "name", ["./out/x", "../x", "/abs/x", "~/x", "remote/x", "a/b/c", "x/", "", Path("x")]
)
def test_a_mistyped_path_is_not_looked_up(hub, name):
    with pytest.raises(InputError, match="no such folder"):
        Checkpoint(name)
    assert hub.requests == 0


def test_a_file_or_a_folder_of_something_else_is_not_looked_up(hub):
    Path("notes.txt").touch()
    with pytest.raises(InputError, match="is not a folder"):
        Checkpoint("notes.txt")
    with pytest.raises(InputError, match="has no config.json"):
        Checkpoint(".")
    assert hub.requests == 0


def test_a_timeout_of_years_becomes_one_that_a_socket_can_wait_for(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    Checkpoint("someone/model")
    assert 3600 < huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31 / 1000  # epoll counts milliseconds
