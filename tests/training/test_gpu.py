"""These need CUDA and no download."""

from random import Random

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import generate
import train
from minicoco.checkpoint import Checkpoint
from minicoco.runtime import devices
from minicoco.settings import Decoding
from minicoco.support.rows import fill_rows
from minicoco.training import compiling, loop
from tests import made_up
from tests.builders import build_model, read_rows
from tests.oracles import labelled, loss_and_gradients, random_examples, scorer_for
from tests.processes import call, log_of, scores, texts, torchrun

pytestmark = pytest.mark.gpu
RUN = "--max-steps 30 --batch-size 32 --eval-every 15 --compile graphs --no-freeze-embeddings"


def losses(out):
    return [row.get("loss") or row["dev_loss"] for row in log_of(out)]


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_packed_on_the_gpu_equals_plain_on_the_cpu(tiny, family):
    scorer, device = scorer_for(tiny[family]), devices.choose()
    examples = random_examples(Random(0), 30, 300, scorer.losses)
    plain = loss_and_gradients(scorer, [labelled(scorer, [e]) for e in examples])
    batch = labelled(scorer, examples, fixed=True).map(lambda tensor: devices.send(tensor, device))
    assert_close(
        loss_and_gradients(scorer.to(device), [batch]), plain, atol=1e-3, rtol=1e-3, check_device=False
    )


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_amp_gradients_with_cudnn_attention_follow_fp32(tmp_path, family):
    device = devices.choose()
    scorer = scorer_for(build_model(tmp_path, family, hidden=256, heads=4)).to(device)
    examples = random_examples(Random(0), 60, 300, scorer.losses)
    batch = labelled(scorer, examples, fixed=True).map(lambda tensor: devices.send(tensor, device))

    def gradient(*_):
        return torch.cat([x.flatten() for x in loss_and_gradients(scorer, [batch])[1].values()])

    exact = gradient()
    with devices.autocast(device):
        assert (compiling.with_cudnn(gradient)([], None) - exact).norm() < 0.03 * exact.norm()


def attention_gradient(width):
    """Of rows whose scores all lie near -100, so that a key which the mask missed would overflow."""
    device = devices.choose()
    torch.manual_seed(0)
    q, k, v = 0.1 * torch.randn(3, 2, 4, width, 64, device=device)
    q[..., 0] = 20
    k[..., 0] = -40
    q, k, v = (x.bfloat16().requires_grad_() for x in (q, k, v))
    mask = torch.ones(2, 1, width, width, dtype=torch.bool, device=device).tril()
    attend = compiling.with_cudnn(lambda *_: F.scaled_dot_product_attention(q, k, v, attn_mask=mask))
    return torch.stack(torch.autograd.grad(attend([], None).float().square().sum(), (q, k, v)))


@pytest.mark.parametrize("size", [190, 310])  # these would fit best in rows of 192 and 320
def test_cudnn_attention_has_finite_gradients_at_the_width_of_fixed_rows(size):
    assert attention_gradient(fill_rows([size, size], fixed=True).width).isfinite().all()


@pytest.mark.xfail(reason="the fault that fixed rows avoid; only some GPUs and versions of cuDNN have it")
def test_cudnn_attention_has_finite_gradients_at_an_odd_multiple_of_64():
    assert attention_gradient(192).isfinite().all()


@pytest.mark.parametrize(("task", "precision"), [("cocolm", "bf16"), ("eigen", "bf16"), ("eigen", "fp16")])
def test_amp_in_cuda_graphs_follows_plain_fp32(command, tmp_path, task, precision):
    torch.compiler.reset()
    train.main(command(task, tmp_path / "plain", f"{RUN} --dropout 0 --precision fp32 --compile off"))
    train.main(
        command(task, tmp_path / "fast", f"{RUN} --dropout 0 --precision {precision} --micro-batch-size 16")
    )
    assert losses(tmp_path / "fast") == pytest.approx(losses(tmp_path / "plain"), rel=0.01)
    assert losses(tmp_path / "fast")[-1] < losses(tmp_path / "fast")[0] - 0.3


def test_graphs_resume_and_draw_the_dropout_of_each_step(command, tmp_path, monkeypatch):
    torch.compiler.reset()
    options, rate = f"{RUN} --save-every 10 --dropout 0.1", loop.learning_rate
    train.main(command("eigen", tmp_path / "parts", f"{options} --compile parts"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "learning_rate", lambda step, *rest: rate(step, *rest) if step < 13 else 1 / 0)
        train.main(command("eigen", tmp_path / "graphs", options))
    train.main(command("eigen", tmp_path / "graphs", options))
    assert losses(tmp_path / "graphs") == pytest.approx(losses(tmp_path / "parts"), rel=3e-4)


def test_nccl_and_ddp_on_every_gpu(command, tmp_path):
    options = f"{RUN} --dropout 0 --freeze-layers 1"
    train.main(command("cocolm", tmp_path / "plain", f"{options} --compile off"))
    options += " --compile parts --micro-batch-size 16"
    torchrun(torch.cuda.device_count(), command("cocolm", tmp_path / "ddp", options))
    assert losses(tmp_path / "ddp") == pytest.approx(losses(tmp_path / "plain"), rel=0.01)


@pytest.mark.parametrize("method", ["greedy", "nucleus"])
def test_generation_matches_the_cpu(tiny, method):
    source, prompts = Checkpoint(tiny["gpt2"]), [e.tokens for e in random_examples(Random(0), 40, 300, [])]
    exact = Decoding(method, 6, precision="fp32")
    expected = texts(source.load(), source.tokenizer, prompts, exact)
    model = source.load().to(devices.choose())
    assert texts(model, source.tokenizer, prompts, exact) == expected
    if method == "greedy":
        rounded = texts(model, source.tokenizer, prompts, Decoding(method, 6))
        assert sum(a == b for a, b in zip(rounded, expected, strict=True)) >= 30


@pytest.mark.parametrize("task", ["copa", "matres"])
def test_a_downstream_task_learns(tiny, tmp_path, capsys, task):
    data, out = getattr(made_up, task)(tmp_path, 200), tmp_path / "out"
    call(
        train.main, task, "--model", tiny["bert"], "--train", data, "--out", out, "--max-steps 100 --lr 5e-3"
    )
    assert scores(capsys, task, "--model", out, "--data", data)["accuracy"] > 90


def test_the_lstm_trains_saves_and_generates(command, data, tmp_path):
    train.main(command("eigen", tmp_path, "--model lstm --max-steps 30"))
    call(
        generate.main,
        "--model",
        tmp_path,
        "--input",
        data["eigen"] / "dev.jsonl",
        "--out",
        tmp_path / "p.jsonl",
    )
    assert losses(tmp_path)[-1] < losses(tmp_path)[0] - 1 and len(read_rows(tmp_path / "p.jsonl")) == 101
