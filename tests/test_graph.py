from collections import Counter

import numpy as np
import pytest

from minicoco.graph import CO_OCCURRENCE, CONNECTIVES
from tests.builders import graph_of, weights_of
from tests.oracles import neighbours


def test_the_split_keeps_both_directions_of_a_pair_together():
    graph = graph_of(
        ",".join(f"a{i} Result b{i} 1, b{i} Reason a{i} 1, b{i} {CO_OCCURRENCE} a{i} 1" for i in range(20))
    )
    train, dev = map(weights_of, graph.split(0.25, np.random.default_rng(0)))
    assert (len(train), len(dev)) == (45, 15)
    assert not neighbours(train).keys() & neighbours(dev).keys()


def test_turning_an_edge_keeps_its_meaning():
    turned = graph_of("a Result b 2, a Succession c 1, a Contrast d 1").turned(1, np.random.default_rng(0))
    assert weights_of(turned) == weights_of(graph_of("b Reason a 2, c Precedence a 1, a Contrast d 1"))


def test_only_the_share_that_is_asked_for_is_turned():
    graph = graph_of(",".join(f"a{i} Result b{i} 1" for i in range(1000)))
    relations = Counter(
        relation for _, relation, _ in weights_of(graph.turned(0.2, np.random.default_rng(0)))
    )
    assert relations == pytest.approx({"Result": 800, "Reason": 200}, abs=40)


@pytest.mark.parametrize(("share", "sizes"), [(0, [3, 0]), (0.01, [2, 1]), (0.99, [1, 2])])
def test_a_split_leaves_neither_side_empty_unless_asked_to(share, sizes):
    graph = graph_of("a Result b 1, b Result c 1, c Result d 1")
    assert [len(side.edges) for side in graph.split(share, np.random.default_rng(0))] == sizes


def test_the_connectives_are_those_of_table_9_in_the_order_of_stored_heads():
    assert " ".join(f"{relation}={word}" for relation, word in CONNECTIVES.items()) == (
        "Precedence=before Succession=after Synchronous=meanwhile Reason=because Result=so Condition=if "
        "Conjunction=and Contrast=but Alternative=or Concession=although"
    )
