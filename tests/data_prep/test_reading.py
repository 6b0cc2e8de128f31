import csv
import io
import os

import pytest

from data_prep import on_disk
from data_prep.datasets.edge_lists import read_graph
from data_prep.influences import read_influences
from data_prep.reading import one_of
from data_prep.tables import read_table
from data_prep.walks import read_walks
from minicoco.graph import CONNECTIVES
from minicoco.influences import Influence
from minicoco.support.files import write_jsonl
from minicoco.support.messages import InputError
from tests.builders import weights_of

EDGES = {("café, shut", "Result", "null"): 1.5, ("NA", "Reason", 'i say "no"'): 1.0}
INFLUENCE = '{"passage": "p", "source": "s", "relation": "helps", "hop": 1, "target": "t"}'


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "input"

    return write


@pytest.mark.parametrize(
    "content",
    [
        'head\trelation\ttail\tweight\ncafé, shut\tResult\tnull\t1.5\nNA\tReason\ti say "no"\t1\n',
        'café, shut\tResult\tnull\t1.5\nNA\tReason\ti say "no"',
        "\ufeffHead\tRELATION\t Tail \tWeight\r\n\r\ncafé,  shut \tso\tnull\t1.5\r\n"
        '\t\t\t\r\nNA\tBECAUSE\t"i say ""no"""\t\r\n',
        'head,relation,tail,weight\n"café, shut",Causes,null,1.5\nNA,/r/MotivatedByGoal,"i say ""no""",1\n',
        "My graph;;;\n\nweight;tail;note;relation;head\n"
        '1,5;null;x;result;"café,\nshut"\n1;i say "no";;Reason;NA\n',
        'café, shut;Result;null;1\ncafé, shut;Result;null;0,5\nNA;Reason;i say "no"\n',
        '"head", "relation", "tail", "weight", "source"\n'
        '"café, shut", so, null, 1.5, me\nNA, because, i say "no"',
        '"café, shut"\tso\tnull\t1.5\n"NA"\tReason\ti say "no"',
        '"café,\r\n\r\nshut"\tso\tnull\t1.5\r\nNA\tReason\t"i say\n""no"""\r\n',
        '\ufeff\n{"Source": "café, shut", "rel": "so", "tail": "null", "weight": 1.5, "id": 7}\r\n'
        '{"tail": "i say \\"no\\"", "relation": "Reason", "head": "NA", "weight": null}',
    ],
)
def test_edge_lists_as_people_save_them(file, content):
    assert weights_of(read_graph([file(content)])) == EDGES


@pytest.mark.parametrize("cell", ["1250.25", "1250,25", "1,250.25", "1.250,25", "1\xa0250,25", "1.25025e3"])
def test_weights_as_people_write_them(file, cell):
    assert weights_of(read_graph([file(f"a;so;b;{cell}")])) == {("a", "Result", "b"): 1250.25}


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["2.750", "4", "2,5"], [2750, 4, 2.5]),
        (["2,750", "0,25"], [2.75, 0.25]),
        (["2,750", "0.125"], [2750, 0.125]),
        (["2.750", "3.000.000"], [2750, 3e6]),
        (["2.750", "4", "1.000"], [2.75, 4, 1]),
        (["2.5", "0,5"], [2.5, 0.5]),
    ],
)
def test_a_column_of_weights_has_one_decimal_mark(file, cells, numbers):
    rows = "".join(f"a;so;b{i};{cell}\n" for i, cell in enumerate(cells))
    for top in ("", "Made by;Ada;in May;0.5\nhead;relation;tail;weight\n"):
        assert list(weights_of(read_graph([file(top + rows)])).values()) == numbers


@pytest.mark.parametrize(
    "content",
    [
        "cause,effect\nit snows,roads close\n",
        "Winter\n\nID;Effect;Cause;Weight\n7;roads close;it snows;1,0\n",
        "cause\trelation\teffect\nit snows\tCauses\troads close\n",
        '{"cause": "it snows", "effect": "roads close"}\n',
    ],
)
def test_a_cause_has_its_effect_as_result(file, content):
    assert weights_of(read_graph([file(content)])) == {("it snows", "Result", "roads close"): 1}


def test_an_edge_from_cause_to_effect_is_no_header(file):
    graph = read_graph([file("cause\tbefore\teffect\na\tbut\tb\n")])
    assert list(weights_of(graph)) == [("cause", "Precedence", "effect"), ("a", "Contrast", "b")]


def test_a_table_of_any_kind_loses_no_row_above_its_header_and_skips_a_repeated_header(file):
    header, row = "source,relation,target\n", "sun,helps,growth\n"
    assert (
        read_influences(file(header + row + header + row))
        == [Influence("", "sun", "helps", None, "growth")] * 2
    )
    with pytest.raises(InputError, match="line 1: this looks like data"):
        read_influences(file(row + header + row))


def test_a_tsv_reads_back_whatever_a_spreadsheet_quotes(file):
    texts = ["a\tb", "a\nb", '"a', 'a"', '"', '"a" b', 'a\n"b"\n\nc', "a"]
    rows = [[first, last] for first in texts for last in texts]
    saved = io.StringIO()
    csv.writer(saved, dialect="excel-tab").writerows([["x", "y"], *rows])
    assert (
        list(read_table(file(saved.getvalue()), {"x": (), "y": ()}, 2, lambda row: list(row.values())))
        == rows
    )


@pytest.mark.parametrize(
    ("cell", "choice"), [("1", "1"), ("1E+00", "1"), ("1,00", "1"), (-1.0, "-1"), (" No Effect", "no_effect")]
)
def test_a_label_as_a_spreadsheet_saves_it(cell, choice):
    assert one_of(cell, ["-1", "1", "no_effect"], "label") == choice


def test_a_stray_quote_in_a_tsv_swallows_no_line(file):
    graph = read_graph([file('"hi" he says\tso\ti wave\n"oh\tso\ti jump\na\tso\tb"\n')])
    assert [(head, tail) for head, _, tail in weights_of(graph)] == [
        ('"hi" he says', "i wave"),
        ('"oh', "i jump"),
        ("a", 'b"'),
    ]


@pytest.mark.parametrize(
    ("head", "relation", "tail", "sentence"),
    [
        ("it rains", "Causes", "i get wet", "it rains so i get wet"),
        ("i am hungry", "CausesDesire", "eat", "i am hungry so eat"),
        ("i study", "MotivatedByGoal", "i want to pass", "i study because i want to pass"),
        ("i eat", "HasPrerequisite", "i cook", "i eat after i cook"),
        ("i eat", "HasLastSubevent", "i wash up", "i eat before i wash up"),
        ("i eat", "HasSubevent", "i chew", "i eat meanwhile i chew"),
        ("i eat", "HasFirstSubevent", "i bite", "i eat meanwhile i bite"),
    ],
)
def test_conceptnet_relations_read_in_the_right_direction(file, head, relation, tail, sentence):
    [(first, name, last)] = weights_of(read_graph([file(f"{head}\t{relation}\t{tail}")]))
    assert f"{first} {CONNECTIVES[name]} {last}" == sentence


def test_dropped_edges_are_counted(file, capsys):
    graph = read_graph([file("a\tso\tb\na\tException\tb\na\tso\ta\nb\tso\tc\t0\na\tco-occurrence\tc\n")])
    assert list(weights_of(graph)) == [("a", "Result", "b"), ("a", "Co_Occurrence", "c")]
    assert (
        "of 5 edges, 2 kept, 1 dropped for a relation with no connective, 1 dropped as loops"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tso\tb\n\na\tIsAn\tb\n", "line 3: unknown relation 'IsAn'; the accepted names are Precedence"),
        ("a\tso\tb\t-1\n", "line 1: the weight must be"),
        ("a\tso\tb\tnan\n", "line 1: the weight must be"),
        ("a;so;b;1,234\n", "line 1: 1,234 is ambiguous.*write 1234 or 1.2340"),
        ("a;so;b;0.5\na;so;c;1.234\na;so;d;0,5\n", "line 2: 1.234 is ambiguous.*both decimal marks"),
        ("a;so;b;1.2.3\n", "line 1: the weight must be"),
        ("Title\na\tso\tb\nhead\trelation\ttail\nc\tso\td\n", "line 2: this looks like data.* line 3"),
        ("a,so,b\nrelation,tail,head\nso,d,c\n", "line 1: this looks like data"),
        ("so,b,a\nrelation,tail,head\nso,d,c\n", "line 1: this looks like data"),
        ("a,b\ncause,effect\nc,d\n", "line 1: this looks like data"),
        ("a,b\nc,d\n", "line 1: expected the columns"),
        ('head\trelation\ttail\n"a\n\nb"\tso\tc\nd\tos\te\n', "line 5: unknown relation"),
        ("a\tso\tb\na\tso\n", "line 2: the field 'tail' is missing"),
        ("a\tso\t \n", "line 1: tail is empty"),
        ("head,relation,tail\na,so,b,c\n", "line 2: more than 3 cells"),
        ('a,so,b\n"a,so,b\nc,so,d\n', "line 2: broken quoting"),
        ("from,relation,tail,source\n", "line 1: two columns mean head"),
        ('{"head": "a", "rel": "so", "to": "b", "count": 9, "score": 1}', "line 1: two columns mean weight"),
        ("head,relation,tail,\na,so,b, and c\n", "line 2: more than 3 cells"),
        ("a so b\n", "line 1: expected the columns"),
        ("head,relation,tail\n", "holds no data"),
        ("", "holds no data"),
        ("café\tso\tb".encode("latin-1"), "not UTF-8"),
    ],
)
def test_bad_edge_lists(file, content, message):
    with pytest.raises(InputError, match=f"input.*{message}"):
        read_graph([file(content)])


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_walks, '\n{"events": ["a"], "relations": []}', "line 2: a walk needs"),
        (read_walks, '{"events": ["a", 3], "relations": ["so"]}', "line 1: an event must be text"),
        (
            read_walks,
            '{"events": ["a", "b"], "relations": ["Co_Occurrence"]}',
            "line 1: Co_Occurrence has no connective",
        ),
        (
            read_walks,
            '{"events": ["a", "b"], "relations": ["so"], "positive": "c"}',
            "line 1: a walk needs both",
        ),
        (read_walks, INFLUENCE, "line 1: the field 'events' is missing"),
        (read_influences, INFLUENCE + "\n" + INFLUENCE[:-9], "line 2: expected one JSON object"),
        (read_influences, INFLUENCE.replace("1", "0"), "line 1: hop must be"),
        (read_influences, INFLUENCE.replace('"t"', '"\\ud83d"'), "line 1: .*surrogates"),
    ],
)
def test_bad_prepared_files(file, read, content, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read(file(content))


def test_influences_as_people_save_them(file):
    clean = read_influences(file(INFLUENCE.replace("helps", "helped-by")))
    typed = INFLUENCE.replace("helps", "Is Helped By").replace("1", "1.0")
    assert read_influences(file(f"\ufeff{typed}\r\n\r\n")) == clean


@pytest.mark.parametrize(
    "content",
    [
        "passage,source,relation,hop,target\np é,null,helped-by,2,NA\np é,s,keeps away,,t\n",
        '\ufeffMine\r\n\r\nTarget;HOP;Relation;Source;Context\r\nNA;2,0;Is helped by;null;"p\né"\r\n;;;;\r\n'
        "t;NA;Keeps  Away;s;p é\r\n",
    ],
)
def test_influence_tables_keep_the_users_own_relations(file, content, capsys):
    assert read_influences(file(content)) == [
        Influence("p é", "null", "helped-by", 2, "NA"),
        Influence("p é", "s", "keeps away", None, "t"),
    ]
    assert "1 keeps away" in capsys.readouterr().err


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_walks_on_disk_come_in_any_order_and_outlast_their_file(file, end):
    lines = [f'{{"events": ["é{i}", "b"], "relations": ["so"]}}' for i in range(3)]
    path = file("\ufeff" + end.join([lines[0], "", " \xa0", lines[1], lines[2]]))
    walks = read_walks(path)
    write_jsonl(path, [{}])
    assert [walks[i].events[0] for i in (2, 0, 1, -3)] == ["é2", "é0", "é1", "é0"] and len(list(walks)) == 3


def test_a_bad_walk_far_into_a_large_file_is_found_before_training(file, monkeypatch):
    monkeypatch.setattr(on_disk, "LINES_PER_PROCESS", 10)
    good = '{"events": ["a", "b"], "relations": ["so"]}\n'
    assert len(read_walks(file(good * 40))) == 40
    with pytest.raises(InputError, match="line 34: unknown relation 'os'"):
        read_walks(file(good * 33 + good.replace("so", "os") + good))


def test_a_pipe_is_refused_rather_than_read_in_part(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for read in (read_influences, read_walks, lambda path: read_graph([path])):
        with pytest.raises(InputError, match="not a regular file"):
            read(tmp_path / "pipe")
