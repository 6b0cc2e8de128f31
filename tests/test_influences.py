import pytest

from minicoco.influences import Influence, from_graph


def test_reversing_swaps_the_ends():
    assert Influence("p", "a", "hurts", 2, "b").reversed() == Influence("p", "b", "hurt-by", 2, "a")


@pytest.mark.parametrize("relation", ["helps", "hurts", "helped-by", "hurt-by"])
def test_reversing_twice_changes_nothing(relation):
    sample = Influence("p", "a", relation, 1, "b")
    assert sample.reversed().reversed() == sample != sample.reversed()


def test_no_path_leads_through_a_node_without_a_text():
    assert not list(from_graph("p", {"A": ["a"], "B": [], "C": ["c"]}, [("A", "B", 1), ("B", "C", 1)]))
