import pytest

import train
from tests.builders import write_rows


@pytest.mark.parametrize(("task", "family"), [("cocolm", "roberta"), ("eigen", "gpt2")])
def test_show_prints_the_examples_with_their_labels_and_trains_nothing(
    command, tmp_path, capsys, task, family
):
    walk = {"events": ["i run", "i am late"], "relations": ["Reason"]}
    influence = {"passage": "the sea", "source": "sun", "relation": "helps", "hop": 1, "target": "more rain"}
    data = write_rows(tmp_path / "data", [walk | influence])
    only_lm = " --without sign"
    options = f"--train {data} --show" + (" --masking connectives" if task == "cocolm" else only_lm)
    train.main(command(task, tmp_path / "out", options, family))
    assert (
        capsys.readouterr().out.splitlines()[-1]
        == {
            "cocolm": "<s>i run<mask>{mlm: because, relation: Reason} i am late</s>",
            "eigen": "the sea what does sun helps at 1-hop?{lm: more} more{lm: rain} rain{lm: <|endoftext|>}",
        }[task]
    )
    assert not (tmp_path / "out").exists()
