import torch

import train
from minicoco.training import recorder
from tests.processes import weights


def test_the_best_model_on_dev_is_the_one_exported(command, tmp_path, monkeypatch):
    losses, seen = iter([3.0, 1.0, 2.0, 1.5]), []

    def predict(scorer, *_):
        seen.append(scorer.model.norm.bias.detach().clone())

    monkeypatch.setattr(recorder, "predict", predict)
    monkeypatch.setattr(recorder, "dev_scores", lambda *_: {"dev_loss": next(losses)})
    train.main(command("eigen", tmp_path, "--eval-every 1 --save-every 1"))
    assert [torch.equal(weights(tmp_path)["transformer.ln_f.bias"], x) for x in seen] == [
        False,
        True,
        False,
        False,
    ]
