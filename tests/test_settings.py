import math

import pytest

from minicoco.settings import Decoding, defaults_for
from minicoco.support.messages import InputError


@pytest.mark.parametrize(
    "wrong",
    [dict(method="gredy"), dict(precision="fp8"), dict(top_p=0), dict(top_p=90), dict(top_p=math.nan)]
    + [dict(max_new_tokens=0), dict(max_new_tokens=2.5), dict(samples=0), dict(batch_size=-1)],
)
def test_decoding_checks_its_input(wrong):
    [value] = wrong.values()
    with pytest.raises(InputError, match=str(value)):
        Decoding(**wrong)


def test_the_defaults_are_the_papers():
    cocolm, eigen = defaults_for("cocolm", "bert", [], []), defaults_for("eigen", "gpt2", ["sign"], [])
    assert (cocolm.batch_size, cocolm.lr, cocolm.epochs) == (128, 1e-5, 10)
    assert (eigen.lr, eigen.epochs, Decoding().top_p) == (5e-5, 5, 0.9)
