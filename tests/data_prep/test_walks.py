import re
from itertools import combinations, pairwise

import pytest

from data_prep.datasets.edge_lists import read_graph
from data_prep.sample import FOLDER
from data_prep.walks import make_walks, read_walks
from minicoco.graph import CO_OCCURRENCE
from minicoco.support.messages import InputError
from tests.builders import weights_of
from tests.oracles import neighbours


def test_single_hop_walks(tmp_path):
    make_walks([FOLDER / "events.tsv"], tmp_path, 200, max_hops=1)
    assert {len(walk.relations) for walk in read_walks(tmp_path / "train.jsonl")} == {1}


def test_atomic_fragments_become_events(tmp_path):
    tails = [
        "xIntent\tTo win",
        "xWant\trest",
        "oReact\tproud",
        "xEffect\tPersonX sweats",
        "xNeed\tto train",
        "oWant\tnone",
    ]
    (tmp_path / "atomic.tsv").write_text("".join(f"PersonX runs\t{tail}\n" for tail in tails))
    assert {edge[1:] for edge in weights_of(read_graph([tmp_path / "atomic.tsv"]))} == {
        ("Reason", "PersonX wants to win"),
        ("Result", "PersonX wants to rest"),
        ("Result", "others feel proud"),
        ("Result", "PersonX sweats"),
        ("Succession", "PersonX manages to train"),
    }


def test_no_dev_pair_meets_in_training(tmp_path):
    make_walks([FOLDER / "events.tsv"], tmp_path, 6000, dev_share=0.2)
    train, dev = read_walks(tmp_path / "train.jsonl"), read_walks(tmp_path / "dev.jsonl")
    assert (len(train), len(dev)) == (4800, 1200)
    met = {
        frozenset(pair)
        for walk in train
        for candidate in (walk.positive, walk.negative)
        for pair in combinations([*walk.events, candidate], 2)
    }
    assert not met & {frozenset(pair) for walk in dev for pair in pairwise(walk.events)}
    near = neighbours(weights_of(read_graph([FOLDER / "events.tsv"])))
    linked = {frozenset((w.positive, e)) for w in dev if w.positive for e in near[w.positive] & set(w.events)}
    assert linked and not met & linked


@pytest.mark.parametrize("edges", [f"a\t{CO_OCCURRENCE}\tb", "a\tResult\ta", "a\tResult\tb\t0"])
def test_a_graph_with_no_path_is_an_error(tmp_path, edges):
    (tmp_path / "edges.tsv").write_text(edges)
    with pytest.raises(InputError, match="no path to walk"):
        make_walks([tmp_path / "edges.tsv"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_share_of_distinct_walks_is_reported_and_their_shapes_drawn(tmp_path, capsys):
    (tmp_path / "edges.tsv").write_text("a\tso\tb\nb\tso\tc")
    make_walks([tmp_path / "edges.tsv"], tmp_path, 200, dev_share=0)
    report = capsys.readouterr().err
    assert "1.5% of them distinct" in report and "dev.jsonl: empty" in report  # ab, bc and abc
    assert (tmp_path / "walks.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("connectives", "turn", "missing"),
    [
        ("so but", 0, ["Reason"]),
        ("because before after", 0, ["Result"]),
        ("so after", 0, ["Reason", "Precedence"]),
        ("so because if", 0, []),
        ("so but", 0.5, []),
    ],
)
def test_turning_is_suggested_if_a_converse_is_missing(tmp_path, capsys, connectives, turn, missing):
    (tmp_path / "edges.tsv").write_text("".join(f"a\t{word}\tb\n" for word in connectives.split()))
    make_walks([tmp_path / "edges.tsv"], tmp_path, 10, turn=turn)
    assert re.findall(r"no (\w+) edges; --turn", capsys.readouterr().err) == missing
