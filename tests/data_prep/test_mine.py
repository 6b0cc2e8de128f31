import gzip
import re
import textwrap
from itertools import count, islice

import pytest

from data_prep.__main__ import main
from data_prep.datasets.edge_lists import read_graph
from data_prep.mine import mined
from data_prep.walks import read_walks
from minicoco.support.messages import InputError
from tests.builders import weights_of

STORY = """Mr. Lee ran because he was late, but the bus had left. He walked to the café.

It rained. So we left.
"""
STORY_EDGES = [
    ("Mr. Lee ran", "Reason", "he was late"),
    ("Mr. Lee ran", "Contrast", "the bus had left"),
    ("the bus had left", "Co_Occurrence", "he walked to the café"),
    ("it rained", "Result", "we left"),
]


def edges(text):
    return list(mined(text.splitlines()))


def write(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix.lower() == ".gz" else data)
    return path


def mine(out, *texts):
    """Run the command, and give the edges that it wrote."""
    main(["mine", *(f"--text={text}" for text in texts), f"--out={out}"])
    header, *rows = [tuple(line.split("\t")) for line in out.read_text("utf-8").splitlines()]
    assert header == ("head", "relation", "tail", "weight") and all(row[3] == "1" for row in rows)
    return [row[:3] for row in rows]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "edges.tsv"


@pytest.mark.parametrize(
    ("word", "relation"),
    [
        ("because", "Reason"),
        ("now that", "Reason"),
        ("before", "Precedence"),
        ("until", "Precedence"),
        ("after", "Succession"),
        ("as soon as", "Succession"),
        ("once", "Succession"),
        ("when", "Synchronous"),
        ("while", "Synchronous"),
        ("if", "Condition"),
        ("provided that", "Condition"),
        ("whereas", "Contrast"),
        ("unless", "Alternative"),
        ("although", "Concession"),
        ("even though", "Concession"),
        ("even if", "Concession"),
    ],
)
def test_both_orders_give_the_same_edge(word, relation):
    expected = [("Tom sang", relation, "the dog barked")]
    assert edges(f"Tom sang {word} the dog barked.") == expected
    assert edges(f"{word.capitalize()} the dog barked, Tom sang.") == expected


@pytest.mark.parametrize(
    ("word", "relation"),
    [
        ("so", "Result"),
        ("therefore", "Result"),
        ("as a result", "Result"),
        ("that is why", "Result"),
        ("this was because", "Reason"),
        ("then", "Precedence"),
        ("afterwards", "Precedence"),
        ("two days later", "Precedence"),
        ("before that", "Succession"),
        ("meanwhile", "Synchronous"),
        ("but", "Contrast"),
        ("however", "Contrast"),
        ("yet", "Contrast"),
        ("and", "Conjunction"),
        ("moreover", "Conjunction"),
        ("or", "Alternative"),
        ("otherwise", "Alternative"),
    ],
)
def test_a_link_keeps_the_order_of_the_text_within_a_sentence_or_across_two(word, relation):
    expected = [("the dog barked", relation, "Tom sang")]
    assert edges(f"The dog barked, {word} Tom sang.") == expected
    assert edges(f"The dog barked. {word.capitalize()} Tom sang.") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I fell because I ran.", ("I fell", "Reason", "I ran")),
        ("I ran so I fell.", ("I ran", "Result", "I fell")),
        ("I ran. Because of that, I fell.", ("I ran", "Result", "I fell")),
        ("Before I slept, I ate.", ("I ate", "Precedence", "I slept")),
        ("I ate. After that, I slept.", ("I ate", "Precedence", "I slept")),
        ("After I ate, I slept.", ("I slept", "Succession", "I ate")),
        ("I slept. Before that, I ate.", ("I slept", "Succession", "I ate")),
        ("I ate and then I slept.", ("I ate", "Precedence", "I slept")),
        ("If it rains then we stay.", ("we stay", "Condition", "it rains")),
        ("When the bell rang we left.", ("we left", "Synchronous", "the bell rang")),
        ("Since it rained, we left.", ("we left", "Reason", "it rained")),
    ],
)
def test_an_edge_reads_head_connective_tail(text, expected):
    assert edges(text) == [expected]


def test_the_next_part_is_linked_to_the_main_event():
    assert edges("Tom knocked. But when the door opened, he ran.") == [
        ("Tom knocked", "Contrast", "he ran"),
        ("he ran", "Synchronous", "the door opened"),
    ]


def test_only_neighbours_that_no_connective_joins_cooccur():
    assert edges("Tom woke. He ate. So he smiled. The sun shone.") == [
        ("Tom woke", "Co_Occurrence", "he ate"),
        ("he ate", "Result", "he smiled"),
        ("he smiled", "Co_Occurrence", "the sun shone"),
    ]


@pytest.mark.parametrize("second", ["He ate.", "So he ate."])
@pytest.mark.parametrize("gap", ["\n\n", "\n \t\n", " Was he ill? ", " What a day! ", f" {'he ran ' * 99}. "])
def test_no_edge_crosses_a_blank_line_a_question_a_fragment_or_a_run_on(gap, second):
    assert edges(f"Tom woke.{gap}{second}") == []


def test_no_edge_crosses_from_one_file_to_the_next(tmp_path, out):
    first = write(tmp_path / "a.txt", "Tom woke. He ate")
    second = write(tmp_path / "b.txt", "So Ann sang. She left.")
    assert mine(out, first, second) == [
        ("Tom woke", "Co_Occurrence", "he ate"),
        ("Ann sang", "Co_Occurrence", "she left"),
    ]


@pytest.mark.parametrize(
    "event",
    [
        "Tom bought apples and pears",
        "Tom said the tea was so hot",
        "Tom slept after lunch",
        "Tom left because of rain",
        "Tom won because of the help he got",
        "Tom sat down so he could eat",
        "after lunch, Tom slept",
        "Tom and his dog left",
        "Tom asked if she was ill",
        "Tom has known her since they met",
        "Tom ran as fast as he could",
    ],
)
def test_a_look_alike_is_no_edge_and_leaves_its_event_whole(event):
    assert edges(f"{event}. We left.") == [(event, "Co_Occurrence", "we left")]


@pytest.mark.parametrize("sentence", ["So many people came.", "Because of rain, we left.", "So, we left."])
def test_a_look_alike_does_not_link_two_sentences(sentence):
    assert {relation for _, relation, _ in edges(f"Tom sang. {sentence}")} <= {"Co_Occurrence"}


@pytest.mark.parametrize(
    "sentence",
    [
        "The oldest cow we ever fed.",
        "It was late, we left.",
        "It was late - we left.",
        "Ann said that the shops and bars were shut.",
        "Ann sings when it rains, we stay.",
    ],
)
def test_a_fragment_a_run_on_or_a_doubtful_cut_gives_no_edge(sentence):
    assert edges(f"Tom woke. {sentence} He ate.") == []


def test_a_thing_that_could_not_be_done_is_a_result_and_no_purpose():
    assert edges("Tom was ill so he couldn't eat.") == [("Tom was ill", "Result", "he couldn't eat")]


def test_edges_come_before_the_text_ends():
    endless = (f"Tom won {n} games." for n in count(2))
    assert list(islice(mined(endless), 1)) == [("Tom won 2 games", "Co_Occurrence", "Tom won 3 games")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param("a.txt", STORY, id="plain"),
        pytest.param("a.story", STORY, id="any name"),
        pytest.param("a.txt.gz", STORY, id="packed"),
        pytest.param("A.TXT.GZ", f"\ufeff{STORY}", id="packed with a BOM"),
        pytest.param("a.txt", f"\ufeff{STORY}", id="BOM"),
        pytest.param("a.txt", STORY.replace("It", "\ufeffIt"), id="BOM of a joined file"),
        pytest.param("a.txt", STORY.replace("\n", "\0\0\n"), id="padded with NUL"),
        pytest.param("a.txt", STORY.replace("\n", "\r\n"), id="CRLF"),
        pytest.param("a.txt", STORY.replace("\n", "\r"), id="CR"),
        pytest.param("a.txt", STORY.rstrip(), id="no last line end"),
        pytest.param("a.txt", STORY.replace(" ", " \t\xa0"), id="other spaces"),
    ],
)
def test_the_way_a_file_was_saved_makes_no_difference(name, text, tmp_path, out):
    assert mine(out, write(tmp_path / name, text)) == STORY_EDGES


@pytest.mark.parametrize("width", [1, 10, 25, 54])
def test_hard_wrapped_lines_are_joined(width):
    paragraphs = [textwrap.fill(text, width, break_long_words=False) for text in STORY.split("\n\n")]
    assert edges("\n\n".join(paragraphs)) == STORY_EDGES


def test_a_folder_gives_each_of_its_text_files_once_in_the_order_of_their_names(tmp_path, out, capsys):
    folder = tmp_path / "notes"
    names = {"c.TXT": "Cy", "b/deep.md.gz": "Bo", "a.txt": "Al", "d.csv": "Di", ".git/e.txt": "Ed"}
    for file, name in names.items():
        write(folder / file, f"{name} ran so he fell.")
    assert [head for head, _, _ in mine(out, folder, folder / "a.txt")] == ["Al ran", "Bo ran", "Cy ran"]
    assert f"{folder}: skipped 1 of 4 files" in capsys.readouterr().err


def test_a_folder_without_text_and_a_missing_file_are_named(tmp_path, out):
    write(tmp_path / "notes/a.pdf", STORY)
    with pytest.raises(InputError, match=r"notes holds no file whose name ends in \.txt"):
        mine(out, tmp_path / "notes")
    with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
        mine(out, tmp_path / "missing.txt")


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize(
    ("data", "line"),
    [
        pytest.param(b"Tom ran.\r\nHe fell.\r\nHe found a caf\xe9.\r\n", 3, id="Latin-1"),
        pytest.param(STORY.encode() + b"\n" * 20_000 + b"\xff", 20_004, id="in a later block"),
        pytest.param(b"Tom ran.\nHe found a caf\xc3", 2, id="half a character"),
        pytest.param(STORY.encode("utf-16"), 1, id="UTF-16"),
    ],
)
def test_bad_bytes_are_named_by_file_and_line_and_the_old_output_stays(name, data, line, tmp_path, out):
    text = write(tmp_path / name, data)
    write(out, "old")
    with pytest.raises(InputError, match=re.escape(f"{text}, line {line}: not UTF-8")):
        mine(out, text)
    assert out.read_text() == "old" and set(tmp_path.iterdir()) == {text, out}


def test_a_packed_file_that_was_cut_short_is_named(tmp_path, out):
    text = write(tmp_path / "a.txt.gz", STORY)
    text.write_bytes(text.read_bytes()[:-12])
    with pytest.raises(InputError, match=r"a\.txt\.gz is damaged"):
        mine(out, text)


@pytest.mark.parametrize("text", ["", "Apples and pears.", "Tom ran. Tom ran."])
def test_no_file_is_written_if_there_is_no_edge_or_only_a_loop(text, tmp_path, out):
    with pytest.raises(InputError, match="found no edges"):
        mine(out, write(tmp_path / "a.txt", text))
    assert not out.exists()


@pytest.mark.parametrize("given", ["notes", "notes/a.txt"])
@pytest.mark.parametrize("output", ["notes/a.txt", "link.tsv"])
def test_an_input_is_never_overwritten(given, output, tmp_path):
    text = write(tmp_path / "notes/a.txt", STORY)
    (tmp_path / "link.tsv").symlink_to(text)
    with pytest.raises(InputError, match="is also an input"):
        mine(tmp_path / output, tmp_path / given)
    assert text.read_text("utf-8") == STORY


def test_walks_reads_the_output_whatever_its_characters(tmp_path, out, monkeypatch):
    tails = ['he said "no" twice', "he typed a|b, c\\d", "he drew 猫 🐈", "he saw \x1b[2J", "he said 'hi'"]
    text = "\n\n".join(f"Tom left because {tail}." for tail in [*tails, tails[0], "he\tsaw\u2028it"])
    main(["mine", f"--text={write(tmp_path / 'a.txt', text)}", f"--out={out}"])
    expected = {("Tom left", "Reason", tail): 1 for tail in [*tails, "he saw it"]}
    assert weights_of(read_graph([out])) == expected | {("Tom left", "Reason", tails[0]): 2}

    monkeypatch.setattr("minicoco.plots.plot_walks", lambda hops, relations, file: file.touch())  # it is slow
    main(["walks", f"--graph={out}", f"--out={tmp_path / 'walks'}", "--count=100", "--dev-share=0"])
    assert {walk.events[1] for walk in read_walks(tmp_path / "walks/train.jsonl")} == {*tails, "he saw it"}


def test_the_summary_counts_each_relation_and_shows_its_first_edge(tmp_path, out, capsys):
    text = "Tom ran because he saw \x1b[2J.\n\nIt rained, so we left.\n\nAnn fell, so she cried."
    mine(out, write(tmp_path / "a.txt", text))
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.splitlines() == [
        f"{out}: 3 edges. By relation, with the head and tail of the first:",
        "        2  Result         it rained | we left",
        r"        1  Reason         Tom ran | he saw \x1b[2J",
    ]
