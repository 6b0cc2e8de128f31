import pytest
import torch

from minicoco.runtime import devices


@pytest.mark.parametrize(
    ("has_driver", "visible", "warns"),
    [(True, None, True), (True, "0,1", True), (True, "", False), (False, None, False)],
)
def test_a_gpu_that_torch_cannot_use_is_pointed_out(
    tmp_path, monkeypatch, capsys, has_driver, visible, warns
):
    monkeypatch.setattr(devices.shutil, "which", lambda name: has_driver and tmp_path / name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.choose() == torch.device("cpu")
    assert ("install a torch built for the CUDA version" in capsys.readouterr().err) == warns


def test_a_gpu_without_bf16_is_described_with_its_name_and_fp16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert devices.describe(torch.device("cuda", 0), 8, None) == "Tesla V100, 8 ranks, in fp16"
