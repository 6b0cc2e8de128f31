import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import train
from minicoco.training import compiling, loop
from tests.processes import assert_same_log


@pytest.mark.parametrize(("task", "batch", "programs"), [("cocolm", 128, 6), ("eigen", 32, 4)])
def test_an_epoch_compiles_whole_and_once(command, tmp_path, monkeypatch, task, batch, programs):
    """One program each for the embeddings, a block, the last block and every objective."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    monkeypatch.setattr(
        loop,
        "compile_parts",
        lambda scorer: compiling.compile_parts(scorer, backend=counter, fullgraph=True),
    )
    for mode in ("parts", "off"):
        arguments = command(
            task, tmp_path / mode, f"--batch-size {batch} --dropout 0 --epochs 1 --compile {mode}"
        )
        arguments[arguments.index("--max-steps")] = "--seed"
        train.main(arguments)
    assert counter.frame_count == programs
    assert_same_log(tmp_path / "parts", tmp_path / "off", rel=1e-3)
