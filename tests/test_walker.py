import gc
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from data_prep.datasets.edge_lists import read_graph
from data_prep.sample import FOLDER
from minicoco.graph import CO_OCCURRENCE, CONNECTIVES, Graph
from minicoco.walker import TRANSITIVE, Walker
from tests.builders import graph_of, weights_of
from tests.oracles import neighbours


def walks_on(graph, count=20_000):
    return list(Walker(*graph.split(0, None), Random(0)).walks(count))


def shares(values):
    counts = Counter(values)
    return {value: n / counts.total() for value, n in counts.items()}


@pytest.fixture(scope="module")
def sample():
    return read_graph([FOLDER / "events.tsv"])


def test_steps_follow_the_edge_weights():
    walks = walks_on(graph_of("a Result b 4, a Reason c 1, b Result d 1, b Contrast e 3, b Reason a 1"))
    first = shares("".join(walk.events[:2]) for walk in walks)
    assert first == pytest.approx({"ab": 0.4, "ac": 0.1, "bd": 0.1, "be": 0.3, "ba": 0.1}, abs=0.012)
    second = shares(w.events[2] for w in walks if w.events[:2] == ["a", "b"] and w.events[2:])
    assert second == pytest.approx({"d": 0.25, "e": 0.75}, abs=0.02)  # going back to a is ruled out


def test_rule_1_rare_events_start_no_walk():
    walks = walks_on(graph_of("a Result b 1, b Result c 1", a=6, b=5, c=1), 200)
    assert {"".join(walk.events) for walk in walks} == {"ab", "abc"}


@pytest.mark.parametrize("relation", CONNECTIVES)
def test_rule_2_only_transitive_relations_repeat(relation):
    walks = walks_on(graph_of(f"a {relation} b 1, b {relation} c 1"), 200)
    repeats = relation in ("Precedence", "Succession", "Result", "Reason")
    assert max(len(walk.relations) for walk in walks) == 1 + repeats


def test_rule_3_reason_is_boosted_after_condition_only():
    walks = walks_on(graph_of("a Condition b 5, z Contrast b 5, b Reason c 1, b Result d 1"))
    for start, expected in (("a", 0.75), ("z", 0.5)):
        ends = shares(w.events[2] for w in walks if w.events[0] == start and w.events[2:])
        assert ends["c"] == pytest.approx(expected, abs=0.02)


def test_a_hub_is_down_sampled():
    walks = walks_on(graph_of(",".join(f"n{i} Result hub 1, n{i} Result leaf{i} 1" for i in range(240))))
    # The hub weighs 240 and the mean event 2, so it keeps √(10 · 2 / 240) of its chance.
    keep = (20 / 240) ** 0.5
    assert shares(walk.events[1] for walk in walks)["hub"] == pytest.approx(keep / (keep + 1), abs=0.012)


def test_walks_are_paths_of_one_to_five_hops(sample):
    walks, edges = walks_on(sample, 5000), weights_of(sample)
    assert {len(walk.relations) for walk in walks} == {1, 2, 3, 4, 5}
    assert {relation for walk in walks for relation in walk.relations} == set(CONNECTIVES)
    for walk in walks:
        assert len(set(walk.events)) == len(walk.events)
        assert all(edge in edges for edge in zip(walk.events, walk.relations, walk.events[1:], strict=False))
        assert all(a != b or a in TRANSITIVE for a, b in pairwise(walk.relations))


@pytest.mark.parametrize("with_co_occurrence", [True, False])
def test_candidates_are_right_and_give_nothing_away(sample, with_co_occurrence):
    edges = [e for e in weights_of(sample) if with_co_occurrence or e[1] != CO_OCCURRENCE]
    graph, near = Graph.of((*edge, 1) for edge in edges), neighbours(edges)
    companions = neighbours(e for e in edges if (e[1] == CO_OCCURRENCE) == with_co_occurrence)
    joined = neighbours(e for e in edges if e[1] != CO_OCCURRENCE)
    walks = [walk for walk in walks_on(graph, 5000) if walk.positive]
    assert len(walks) > 4500
    for walk in walks:
        assert companions[walk.positive] & set(walk.events)
        assert not (with_co_occurrence and joined[walk.positive] & set(walk.events))
        assert not near[walk.negative] & set(walk.events)
        assert not {walk.positive, walk.negative} & set(walk.events)
    assert Counter(walk.positive for walk in walks) == Counter(walk.negative for walk in walks)


def test_a_hub_is_a_positive_no_more_often_than_a_negative():
    ends = np.random.default_rng(0).zipf(1.3, (3000, 2)) % 500
    walks = walks_on(Graph.of((str(a), "Result", str(b), 1) for a, b in ends if a != b), 2000)
    positives = Counter(walk.positive for walk in walks)
    assert positives == Counter(walk.negative for walk in walks) and len(positives) > 100


def test_a_walk_with_no_positive_has_no_candidate():
    assert {(walk.positive, walk.negative) for walk in walks_on(graph_of("a Result b 1"), 20)} == {
        (None, None)
    }


def test_a_light_step_keeps_its_share_beside_heavy_and_forbidden_ones():
    """After a to b, nearly all of b's weight leads back to a or repeats Contrast."""
    edges = "a Contrast b 1e30, b Result a 1e6, b Contrast z 1e6, b Result c 1, b Precedence d 3"
    walks = walks_on(graph_of(edges, b=1), 5000)
    ends = shares(walk.events[2] for walk in walks if walk.events[2:])
    assert ends == pytest.approx({"c": 0.25, "d": 0.75}, abs=0.02)


def test_a_pair_that_a_connective_joins_is_never_a_positive():
    """As in ASER, "a so x" also has a Co_Occurrence edge. Only y co-occurs with a and has no connective."""
    part = "{0}a Result {0}b 1, {0}x Result {0}a 1, {0}a Co_Occurrence {0}x 99, {0}y Co_Occurrence {0}a 1"
    graph = graph_of(f"{part.format(1)}, {part.format(2)}")
    positives = {walk.positive for walk in walks_on(graph, 500) if walk.events == ["1a", "1b"]}
    assert positives - {None} == {"1y"}


def test_a_hub_starts_fewer_walks_too():
    walks = walks_on(graph_of(",".join(f"hub Result n{i} 1, m{i} Result n{i} 1" for i in range(240))), 5000)
    keep = (20 / 240) ** 0.5
    assert shares(walk.events[0] for walk in walks)["hub"] == pytest.approx(keep / (keep + 1), abs=0.02)


def test_a_positive_comes_from_any_event_of_the_walk_and_less_often_is_a_hub():
    edges = "a Result b 1, a Co_Occurrence hub 1, a Co_Occurrence x 1, b Co_Occurrence y 1"
    edges += "".join(f", hub Co_Occurrence n{i} 1" for i in range(199))
    graph = graph_of(edges)
    walker, path = Walker(*graph.split(0, None), Random(0)), [graph.events.index(event) for event in "ab"]
    keep = (10 * (2 * 203 / 204) / 200) ** 0.5  # 203 edges among 204 events, and the hub has 200
    assert shares(graph.events[walker._draw_positive(path)] for _ in range(5000)) == pytest.approx(
        {"y": 0.5, "x": 0.5 / (1 + keep), "hub": 0.5 * keep / (1 + keep)}, abs=0.02
    )


def test_neighbours_stand_in_for_co_occurrence_only_if_neither_side_of_the_split_has_any():
    graph = graph_of("a Result b 1, b Result c 1, x Result y 1, y Result z 1, p Co_Occurrence q 1")
    own, other = (replace(graph, edges=graph.edges[side]) for side in (graph.walkable, ~graph.walkable))
    assert any(walk.positive for walk in walks_on(own, 100))
    assert not any(walk.positive for walk in Walker(own, other, Random(0)).walks(100))


def test_each_length_is_as_likely_as_any_other():
    ring = graph_of(",".join(f"n{i} Result n{(i + 1) % 9} 1" for i in range(9)))
    lengths = shares(len(walk.relations) for walk in walks_on(ring, 5000))
    assert lengths == pytest.approx(dict.fromkeys([1, 2, 3, 4, 5], 0.2), abs=0.02)


def test_rule_3_holds_after_a_boosted_step_back_was_drawn_and_ruled_out():
    walks = walks_on(graph_of("a Condition b 1, b Reason a 99, b Reason c 1, b Result d 1", b=1), 5000)
    assert shares(walk.events[2] for walk in walks if walk.events[2:])["c"] == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("setting", [gc.enable, gc.disable])
def test_the_caller_keeps_its_setting_of_the_garbage_collector(setting):
    walks = Walker(*graph_of("a Result b 1").split(0, None), Random(0)).walks(5)
    try:
        setting()
        next(walks)
        assert gc.isenabled() == (setting is gc.enable)
    finally:
        gc.enable()


def test_a_hub_whose_edges_are_nearly_all_ruled_out_keeps_the_shares_of_the_rest():
    edges = "".join(f", hub Co_Occurrence n{i} 1000, n{i} Result hub 1" for i in range(300))
    graph = graph_of(f"hub Co_Occurrence x 1, hub Co_Occurrence y 3{edges}")
    walker, path = Walker(*graph.split(0, None), Random(0)), [graph.events.index("hub")]
    positives = shares(graph.events[walker._draw_positive(path)] for _ in range(300))
    assert positives == pytest.approx({"x": 0.25, "y": 0.75}, abs=0.08)
