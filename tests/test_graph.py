import numpy as np

from minicoco.graph import CO_OCCURRENCE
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
