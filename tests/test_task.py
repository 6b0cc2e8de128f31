import pytest

import train
from minicoco.support.messages import InputError


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cocolm", "--masking tokens", "add --without relation"),
        ("cocolm", "--without mlm relation cooccurrence", "no loss"),
        ("cocolm", "--without hop", "unknown name 'hop'"),
        ("eigen", "--without mlm", "unknown name 'mlm'"),
    ],
)
def test_switches_that_make_no_sense_are_refused(command, tmp_path, task, options, message):
    with pytest.raises(InputError, match=message):
        train.main(command(task, tmp_path, options))
