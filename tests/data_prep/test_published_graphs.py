"""ASER, ConceptNet 5 and ATOMIC, as small made-up files in their published layouts."""

import csv
import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from data_prep.datasets.atomic import FRAGMENTS
from data_prep.datasets.edge_lists import read_graph
from data_prep.walks import make_walks, read_walks
from minicoco.support.messages import InputError
from tests.builders import create_aser, weights_of

EVENTS = [
    ("1", "i be late", 4),
    ("2", "i run", 5),
    ("3", "i be late", 3),
    ("4", "i fall", 9),
    ("5", "alone", 1),
]
ROWS = [  # head, tail, Result, Exception, Co_Occurrence
    ("1", "2", 0.5, 0, 2),
    ("3", "2", 1, 1, 0),
    ("2", "4", 1, 0, 0),
    ("1", "3", 1, 0, 0),
    ("1", "404", 1, 0, 0),
]


def aser(path, version=1, events=EVENTS, rows=ROWS):
    with closing(sqlite3.connect(path)) as database, database:
        create_aser(database, version)
        database.executemany("INSERT INTO Eventualities (_id, words, frequency) VALUES (?, ?, ?)", events)
        ends = "event1_id, event2_id" if version == 1 else "hid, tid"
        columns = f"{ends}, Result, Exception, Co_Occurrence"
        database.executemany(f"INSERT INTO Relations ({columns}) VALUES (?, ?, ?, ?, ?)", rows)
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_aser_merges_ids_by_text_and_is_only_read(tmp_path, capsys, version):
    path = aser(tmp_path / "what? #1 100%.db", version)
    before, graph = path.read_bytes(), read_graph([path])
    assert weights_of(graph) == {
        ("i be late", "Result", "i run"): 1.5,
        ("i be late", "Co_Occurrence", "i run"): 2,
        ("i run", "Result", "i fall"): 1,
    }
    assert dict(zip(graph.events, graph.frequencies, strict=True)) == {
        "i be late": 7,
        "i run": 5,
        "i fall": 9,
    }
    report = capsys.readouterr().err
    assert all(why in report for why in ("4 kept", "1 dropped as loops", "no connective", "is missing"))
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_merged_graphs_share_events_and_only_asers_rare_ones_start_no_walk(tmp_path):
    (tmp_path / "mine.csv").write_text("i oversleep,so,i be late\ni run,so,i sweat\n")
    make_walks([aser(tmp_path / "KG.db"), tmp_path / "mine.csv"], tmp_path, 300, dev_share=0)
    walks = [walk.events for walk in read_walks(tmp_path / "train.jsonl")]
    assert {events[0] for events in walks} == {"i oversleep", "i be late"}
    assert ["i oversleep", "i be late", "i run", "i sweat"] in walks


def test_bad_databases(tmp_path):
    with pytest.raises(InputError, match="relation row 2: the weight must be"):
        read_graph([aser(tmp_path / "negative.db", rows=[ROWS[0], ("1", "2", -1, 0, 0)])])
    with pytest.raises(InputError, match="frequency above 5"):
        make_walks([aser(tmp_path / "rare.db", events=EVENTS[:2])], tmp_path / "out")
    (tmp_path / "cut.db").write_bytes(aser(tmp_path / "KG.db").read_bytes()[:5000])
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE Concepts (_id)")
    for name in ("cut.db", "other.db"):
        with pytest.raises(InputError, match=f"{name} cannot be read as ASER"):
            read_graph([tmp_path / name])


def test_conceptnet_keeps_english_event_relations(tmp_path, capsys):
    assertions = [
        ("/r/Causes", "/c/en/heavy_rain/n/wn/event", "/c/en/get_wet"),
        ("/r/Causes", "/c/en/heavy_rain", "/c/en/get_wet/v"),
        ("/r/Causes", "/c/en/heavy_rain", "/c/fr/être_mouillé"),
        ("/r/IsA", "/c/en/rain", "/c/en/weather"),
    ]
    info = json.dumps({"surfaceText": '[[heavy rain]], "they" say', "weight": 1.25})
    packed = gzip.compress("".join("\t".join(["/a/[x]", *a, info]) + "\n" for a in assertions).encode())
    (path := tmp_path / "assertions.csv.gz").write_bytes(packed)
    assert weights_of(read_graph([path])) == {("heavy rain", "Result", "get wet"): 2.5}
    assert "2 kept, 1 dropped as not English, 1 dropped for a relation" in capsys.readouterr().err
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="damaged or incomplete"):
        read_graph([path])


@pytest.mark.parametrize("separator", ",;\t")
def test_atomics_csv_gives_the_graph_of_its_triples(tmp_path, separator):
    tails = dict.fromkeys(sorted(FRAGMENTS), []) | {
        "xIntent": ["to win", "none"],
        "oReact": ['"sad", a bit'] * 2,
    }
    with (tmp_path / "v4.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["event", *tails, "prefix", "split"])
        writer.writerow(["PersonX runs", *map(json.dumps, tails.values()), '["runs"]', "trn"])
    (tmp_path / "v4.tsv").write_text("".join(f"PersonX runs\t{r}\t{t}\n" for r in tails for t in tails[r]))
    assert weights_of(read_graph([tmp_path / "v4.csv"])) == weights_of(read_graph([tmp_path / "v4.tsv"]))
    assert weights_of(read_graph([tmp_path / "v4.csv"])) == {
        ("PersonX runs", "Reason", "PersonX wants to win"): 1,
        ("PersonX runs", "Result", 'others feel "sad", a bit'): 2,
    }


@pytest.mark.parametrize(
    ("relation", "tail", "event"),
    [
        ("oEffect", "waves back", "PersonY waves back"),
        ("oEffect", "doesn't wave", "PersonY doesn't wave"),
        ("oEffect", "miss the show", "others miss the show"),
        ("oEffect", "person y's hat falls off.", "PersonY's hat falls off"),
        ("oEffect", "The crowd cheers", "the crowd cheers"),
        ("xEffect", "GET WET", "PersonX gets wet"),
        ("xEffect", "to be late", "PersonX is late"),
        ("xEffect", "x-rays a leg", "PersonX x-rays a leg"),
        ("xReact", "feels calm", "PersonX feels calm"),
        ("xReact", "Calm.", "PersonX feels calm"),
        ("xReact", "is calm", "PersonX is calm"),
        ("oReact", "feel calm", "others feel calm"),
        ("oReact", "feels calm", "PersonY feels calm"),
        ("xAttr", "is brave", "PersonX is brave"),
        ("xAttr", "a hero", "PersonX is a hero"),
        ("xIntent", "wanted to rest", "PersonX wants to rest"),
        ("xIntent", "wants money", "PersonX wants money"),
        ("xIntent", "X wants a nap", "PersonX wants a nap"),
        ("xIntent", "not to be late", "PersonX wants to not be late"),
        ("xWant", "a nap", "PersonX wants a nap"),
        ("xWant", "Y to leave", "PersonX wants PersonY to leave"),
        ("oWant", "for personx to stay", "others want PersonX to stay"),
        ("xNeed", "buys a map", "PersonX manages to buy a map"),
        ("xNeed", "needs to pack", "PersonX manages to pack"),
        ("xNeed", "a map", "PersonX gets a map"),
    ],
)
def test_an_atomic_tail_becomes_a_clause(tmp_path, relation, tail, event):
    (tmp_path / "atomic.tsv").write_text(f"PersonX sets off\t{relation}\t{tail}\n")
    assert read_graph([tmp_path / "atomic.tsv"]).events == ("PersonX sets off", event)


def test_triples_of_atomic_2020_and_conceptnet_keep_their_event_relations(tmp_path, capsys):
    triples = [
        "PersonX swims\tisAfter\tPersonX dives in",
        "PersonX swims\tisBefore\tPersonX dries off",
        "PersonX swims\tisBefore\tnone",
        "PersonX swims\tHinderedBy\tthe pool is shut",
        "swim\tHasSubEvent\tkick",
        "towel\tObjectUse\t",
        "towel\t/r/UsedFor\tdrying",
        "/c/en/swim/v\t/r/Causes\t/c/en/get_wet",
        "/c/fr/nager\t/r/Causes\t/c/en/get_wet",
    ]
    (tmp_path / "triples.tsv").write_text("\n".join(triples))
    assert set(weights_of(read_graph([tmp_path / "triples.tsv"]))) == {
        ("PersonX swims", "Succession", "PersonX dives in"),
        ("PersonX swims", "Precedence", "PersonX dries off"),
        ("swim", "Synchronous", "kick"),
        ("swim", "Result", "get wet"),
    }
    assert "of 9 edges, 4 kept, 3 dropped for a relation with no connective" in capsys.readouterr().err


@pytest.mark.parametrize("cell", ["[" * 20_000 + "]" * 20_000, "[[[1]]]", "[x]", "3"], ids=len)
def test_bad_json_in_a_cell_names_its_line(tmp_path, cell):
    (tmp_path / "atomic").write_text(f"event,{','.join(FRAGMENTS)}\nPersonX runs,{cell}{',[]' * 8}\n")
    (tmp_path / "conceptnet").write_text(f"\n/a/[x]\t/r/Causes\t/c/en/a\t/c/en/b\t{cell}\n")
    for name in ("atomic", "conceptnet"):
        with pytest.raises(InputError, match=f"{name}, line 2: "):
            read_graph([tmp_path / name])


def test_a_pair_that_a_dropped_relation_joins_does_not_co_occur(tmp_path):
    rows = [("1", "2", 0, 1, 2), ("2", "4", 0, 0, 3)]
    assert weights_of(read_graph([aser(tmp_path / "KG.db", rows=rows)])) == {
        ("i run", "Co_Occurrence", "i fall"): 3
    }
