"""Downloads, from a server on the loopback address."""

import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from data_prep import download
from data_prep.__main__ import main as prepare
from data_prep.datasets.downloads import SOURCES, Source
from minicoco.support.messages import InputError
from tests.processes import call


@pytest.fixture
def serve(monkeypatch):
    """Gives an address to some bytes, of which the last `withheld` never come."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body, withheld = pages.get(self.path, (b"", 0))
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body[: len(body) - withheld])

    def add(name, body, withheld=0):
        pages[f"/{name}"] = body, withheld
        return f"http://127.0.0.1:{server.server_port}/{name}"

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(SOURCES, "set", [])
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield add
        server.shutdown()


def archive(name, members):
    """A member with no contents is a link, in a tar."""
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for member, body in members.items():
                zipped.writestr(member, body or "")
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
            for member, body in members.items():
                info = tarfile.TarInfo(member)
                info.size, info.type = len(body or ""), tarfile.REGTYPE if body else tarfile.SYMTYPE
                info.linkname = "" if body else "../outside"
                tar.addfile(info, io.BytesIO(body or b""))
    return buffer.getvalue()


def fetch(out, *sources):
    SOURCES["set"] = sources
    call(prepare, "download", "set", "--out", out)
    return {path.name: path.read_bytes() for path in out.iterdir()}


TIMEML = "StructTempRel-EMNLP17-master/data/TempEval3"
LAYOUTS = {  # for each archive of a data set: the members to take, and those to leave
    "copa": [(["COPA/train.jsonl", "COPA/val.jsonl", "COPA/test.jsonl"], ["__MACOSX/COPA/._val.jsonl"])],
    "wiqa": [None, (["train.jsonl", "dev.jsonl", "test.jsonl"], [])],
    "conceptnet": [None],
    "atomic": [(["v4_atomic_trn.csv", "v4_atomic_dev.csv", "v4_atomic_tst.csv"], ["v4_atomic_all.csv"])],
    "matres": [
        ([f"MATRES-master/{name}.txt" for name in ("timebank", "aquaint", "platinum")], ["README.md"]),
        (
            [
                f"{TIMEML}/Training/TBAQ-cleaned/AQUAINT/APW1.01.tml",
                f"{TIMEML}/Evaluation/te3-platinum/a.tml",
            ],
            [f"{TIMEML}/Evaluation/te3-platinum-normalized/a.tml"],
        ),
    ],
}


@pytest.mark.parametrize(("name", "sources"), list(SOURCES.items()))
def test_each_data_set_gives_its_files_and_can_be_fetched_again(serve, tmp_path, name, sources):
    expected, local = {}, []
    for number, (source, layout) in enumerate(zip(sources, LAYOUTS[name], strict=True)):
        file = source.url.split("/")[-1]
        body = archive(file, {m: m.encode() for m in layout[0] + layout[1]}) if layout else file.encode()
        expected |= {member.split("/")[-1]: member.encode() for member in (layout[0] if layout else [file])}
        url = serve(f"{number}/{file}", body)
        local.append(replace(source, url=url, sha256=hashlib.sha256(body).hexdigest()))
    assert fetch(tmp_path, *local) == fetch(tmp_path, *local) == expected


@pytest.mark.parametrize("name", ["set.zip", "set.tgz"])
def test_no_member_lands_outside_the_folder(serve, tmp_path, name):
    members = {"../../up.txt": b"1", f"{tmp_path}/absolute.txt": b"2", "link.txt": None}
    files = fetch(tmp_path / "a" / "out", Source(serve(name, archive(name, members)), r"\w+\.txt"))
    assert (files["up.txt"], files["absolute.txt"]) == (b"1", b"2")
    assert not any(path.is_symlink() or path.parent.name != "out" for path in tmp_path.rglob("*.txt"))


def test_a_failure_leaves_no_file(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED", 10)
    for source, message in (
        (Source(serve("cut", b"0123456789", withheld=3)), "broke off after 7 of 10"),
        (Source(serve("changed", b"x"), sha256="0" * 64), "known checksum"),
        (Source(serve("here", b"x") + "-not"), "cannot download .* Not Found"),
        (Source(serve("page.zip", b"<html>"), ".*"), "not a readable archive"),
        (Source(serve("other.zip", archive(".zip", {"a": b"x"})), "b"), "expected files"),
        (Source(serve("huge.tgz", archive(".tgz", {"a": b"x" * 11})), "a"), "unpacks to more than"),
    ):
        with pytest.raises(InputError, match=message):
            fetch(tmp_path, Source(serve("good", b"x")), source)
        assert not list(tmp_path.iterdir())


def test_a_users_own_file_is_not_replaced(serve, tmp_path):
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(InputError, match="other contents"):
        fetch(tmp_path, Source(serve("train.jsonl", b"theirs")))
    assert (tmp_path / "train.jsonl").read_text() == "mine"


@pytest.mark.parametrize("name", ["aser", "StoryCloze"])
def test_data_without_a_direct_download_names_its_home(tmp_path, name):
    with pytest.raises(InputError, match="no direct download; .* https://"):
        call(prepare, "download", name, "--out", tmp_path)
