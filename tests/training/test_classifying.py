import pytest

from minicoco.training.classifying import at_chance


@pytest.mark.parametrize(("best", "warns"), [(58, True), (59, False)])
def test_the_best_dev_accuracy_must_clearly_beat_the_commonest_label(best, warns):
    """With 100 items and a majority of 50%, the one-sided 5% bound is 58.2%."""
    log = [dict(dev_loss=1, dev_t_accuracy=x, dev_t_majority=50, dev_t_targets=100) for x in (40, best, 45)]
    assert bool(at_chance("t", [{"loss": 1}, *log])) == warns
