from minicoco.growing import grow_graph


def test_a_graph_grows_effects_forwards_and_causes_backwards():
    edges = grow_graph("p", "e", 2, lambda queries: [f"{q.source}/{q.relation}." for q in queries])
    assert [edge.hop for edge in edges] == [1] * 4 + [2] * 8
    assert {edge.target for edge in edges if edge.source == "e/hurts"} == {"e/hurts/helps", "e/hurts/hurts"}
    assert {edge.relation for edge in edges if edge.source == "e/helped-by"} == {"helped-by", "hurt-by"}


def test_a_graph_merges_repeats_and_skips_loops_and_blanks():
    answers = {"helps": "Rain", "hurts": "rain.", "helped-by": "", "hurt-by": "E"}
    edges = grow_graph("p", "e", 3, lambda queries: [answers[q.relation] for q in queries])
    assert [(e.source, e.relation, e.target) for e in edges] == [
        ("e", "helps", "Rain"),
        ("e", "hurts", "Rain"),
    ]
