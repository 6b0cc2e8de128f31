from minicoco.influences import Influence


def test_reversing_swaps_the_ends():
    assert Influence("p", "a", "hurts", 2, "b").reversed() == Influence("p", "b", "hurt-by", 2, "a")
