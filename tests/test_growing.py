import pytest

from minicoco.growing import GrownGraph, Link, grow_graph
from minicoco.support.graph_output import show_graph
from minicoco.support.messages import InputError


def agreeing(samples):
    return [0.9] * len(samples)


def test_a_graph_grows_effects_forwards_and_causes_backwards():
    edges = grow_graph("p", "e", 2, lambda queries: [f"{q.source}+{q.relation}." for q in queries], agreeing)
    assert [edge.hop for edge in edges] == [1] * 4 + [2] * 8
    assert {edge.target for edge in edges if edge.source == "e+hurts"} == {"e+hurts+helps", "e+hurts+hurts"}
    assert {edge.relation for edge in edges if edge.source == "e+helped-by"} == {"helped-by", "hurt-by"}


def test_a_graph_merges_repeats_and_skips_loops_and_blanks():
    answers = {"helps": "Rain", "hurts": "E", "helped-by": "", "hurt-by": "rain."}
    edges = grow_graph(
        "p",
        "e",
        3,
        lambda queries: [answers[q.relation] if q.source == "e" else "RAIN" for q in queries],
        agreeing,
    )
    assert [(e.source, e.relation, e.target) for e in edges] == [
        ("e", "helps", "Rain"),
        ("e", "hurt-by", "Rain"),
    ]


def test_a_graph_past_the_limit_is_refused_before_anything_is_asked():
    def grow(hops, relations, ask):
        return grow_graph("p", "e", hops, ask, agreeing, [f"r{i}" for i in range(relations)])

    assert len(grow(3, 9, lambda queries: [f"{q.source}/{q.relation}" for q in queries])) == 9 + 81 + 729
    with pytest.raises(InputError, match="5 hops with 9 relations could give 66,429 edges.* limit is 1,000"):
        grow(5, 9, lambda queries: pytest.fail("it asked"))


def test_printing_a_graph_reads_each_link_a_fixed_number_of_times(capsys):
    class Counted(Link):
        reads = 0

        def __getattribute__(self, name):
            Counted.reads += 1
            return super().__getattribute__(name)

    def reads_per_link(size):
        """Every text of the second hop recurs, and must not have its links printed again."""
        links = [Counted("e", "helps", f"n{i}", 1) for i in range(size)]
        links += [Counted(f"n{i}", "hurts", f"n{(i + 1) % size}", 2) for i in range(size)]
        Counted.reads = 0
        show_graph(GrownGraph("p", "e", links), None, None)
        assert len(capsys.readouterr().out.splitlines()) == 1 + len(links)
        return Counted.reads / len(links)

    assert reads_per_link(400) == reads_per_link(10)


def grown(answers, confidence_of):
    def judge(samples):
        return [confidence_of[sample.relation] for sample in samples]

    links = grow_graph("p", "e", 1, lambda asked: [answers[q.relation] for q in asked], judge, answers)
    return [(link.relation, link.target, pytest.approx(link.confidence)) for link in links]


def test_an_event_is_not_linked_to_its_own_mirror():
    assert grown({"hurts": "less e"}, {"hurts": 0.9}) == []


def test_an_event_goes_under_its_likelier_sign():
    assert grown({"helps": "less rain"}, {"helps": 0.2}) == [("hurts", "less rain", 0.8)]


@pytest.mark.parametrize(
    ("answers", "kept"),
    [
        ({"helps": "more rain", "hurts": "More rain."}, [("hurts", "More rain", 0.9)]),
        ({"helps": "more bees", "hurts": "bees"}, [("hurts", "bees", 0.9)]),
        (
            {"helps": "more bees", "hurts": "fewer bees"},
            [("hurts", "fewer bees", 0.9), ("helps", "more bees", 0.7)],
        ),
    ],
)
def test_of_two_claims_that_disagree_the_surer_is_kept(answers, kept):
    assert grown(answers, {"helps": 0.7, "hurts": 0.9}) == kept


def test_a_claim_from_the_other_end_cannot_contradict_one_either():
    """e helps b, and e is helped by a. Then a is said to be hurt by b, and b to help a."""
    answers = {("e", "helps"): "b", ("e", "helped-by"): "a", ("b", "helps"): "a", ("a", "hurt-by"): "b"}
    links = grow_graph(
        "p", "e", 2, lambda asked: [answers.get((q.source, q.relation), "") for q in asked], agreeing
    )
    assert [(link.source, link.relation, link.target) for link in links[2:]] == [("b", "helps", "a")]
