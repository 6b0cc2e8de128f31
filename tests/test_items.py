from random import Random

from data_prep.datasets import storycloze
from data_prep.tasks import DOWNSTREAM
from minicoco.items import Item, debiased, split
from tests import made_up
from tests.processes import job_of


def test_debiasing_swaps_only_the_wrong_training_endings(tmp_path):
    data = made_up.storycloze(tmp_path, 50)
    stories = storycloze.read(data)
    for old, new in zip(stories, debiased(stories, Random(0)), strict=True):
        right = int(old.label) - 1
        assert new.sequences[right] == old.sequences[right] and new.sequences[1 - right][0] == old.document
        assert new.sequences[1 - right][1] in {
            s.sequences[int(s.label) - 1][1] for s in stories if s is not old
        }
    job = job_of(f"storycloze --model m --out {tmp_path}/o --train {data} --debiased".split(), tmp_path)
    assert job.dev == stories[:10] and len(job.items) == 40
    assert not any(made_up.BAD in item.show().split(".")[-2] for item in job.items)


def test_the_default_split_keeps_documents_whole():
    items = [Item((), "1", str(i // 2)) for i in range(2000)]
    for name, expected in {"storycloze": items[:200], "copa": items[-200:], "matres": items[-42:]}.items():
        rest, dev = split(items, DOWNSTREAM[name].dev_documents)
        assert dev == expected and len(rest) + len(dev) == 2000
    assert split(items[:20], -77)[1] == items[16:20]
