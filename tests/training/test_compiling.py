from functools import partial

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import train
from minicoco.checkpoint import Checkpoint
from minicoco.settings import Settings
from minicoco.support.messages import InputError
from minicoco.training import compiling
from minicoco.training.ranks import World
from tests.processes import assert_same_log


@pytest.mark.parametrize(("task", "batch", "programs"), [("cocolm", 128, 7), ("eigen", 32, 4)])
def test_an_epoch_compiles_whole_and_once(command, tmp_path, monkeypatch, task, batch, programs):
    """One program each for the embeddings, a block, the last block and every objective."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    whole = partial(compiling.compile_parts, backend=counter, fullgraph=True)
    monkeypatch.setattr(compiling, "compile_parts", whole)
    without = " --without sign" if task == "eigen" else ""
    for mode in ("parts", "off"):
        arguments = command(
            task, tmp_path / mode, f"--batch-size {batch} --dropout 0 --epochs 1 --compile {mode} {without}"
        )
        arguments[arguments.index("--max-steps")] = "--seed"
        train.main(arguments)
    assert counter.frame_count == programs
    assert_same_log(tmp_path / "parts", tmp_path / "off", rel=1e-3)


@pytest.mark.parametrize("lacks", ["triton installation", "C compiler"])
def test_a_missing_tool_is_named_and_the_run_starts_without_compiling(command, tmp_path, monkeypatch, lacks):
    def backend(*_):
        from torch._inductor.exc import TritonMissing

        raise TritonMissing(None) if "triton" in lacks else RuntimeError("Failed to find C compiler.\nMore")

    torch.compiler.reset()
    monkeypatch.setattr(compiling, "compile_parts", partial(compiling.compile_parts, backend=backend))
    with pytest.raises(InputError, match=rf"^cannot compile the model; .* --compile off \(.*{lacks}.*\)$"):
        train.main(command("eigen", tmp_path, "--compile parts"))
    train.main(command("eigen", tmp_path, "--compile off --max-steps 1"))
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("device", "ranks", "steps", "options", "mode"),
    [
        ("cpu", 1, 1000, {}, "off"),
        ("cuda", 1, 999, {}, "off"),
        ("cuda", 1, 1000, {}, "graphs"),
        ("cuda", 2, 1000, {}, "parts"),
        ("cuda", 1, 1000, {"micro_batch_size": 2}, "parts"),
        ("cuda", 1, 1000, {"compile": "off"}, "off"),
    ],
)
def test_the_fastest_mode_that_applies_is_chosen(tiny, device, ranks, steps, options, mode):
    model, world = Checkpoint(tiny["bert"]).load(), World(torch.device(device), size=ranks)
    assert compiling.choose_mode(Settings(8, 0, **options), model, steps, world) == mode
