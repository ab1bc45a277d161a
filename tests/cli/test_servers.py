"""A web server that misbehaves, archives at URLs, and secrets under any scheme."""

import gzip
import http.server
import io
import re
import tarfile
import threading
import time
import traceback
import zipfile
import zlib
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import ogive
from ogive._input.reading.remote import urls, web

SECRET = "hunter2"
ROWS = b"x\n" + b"".join(b"%d\n" % n for n in range(100_000))  # more than one request reads


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.files`. `server.before` may answer in its place."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append(self.path)
        path = self.path.partition("?")[0]
        if self.server.before(self):
            return
        if (data := self.server.files.get(path)) is None:
            return self.answer(404)
        headers = {"ETag": f'"{zlib.crc32(data)}"', **self.server.headers}
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span or not self.server.has_ranges:
            return self.answer(200, data, headers)
        part = data[int(span[1]) : int(span[2]) + 1]
        self.answer(
            206, part, headers | {"Content-Range": f"bytes {span[1]}-{span[2]}/{len(data)}"}
        )

    do_HEAD = do_GET

    def answer(self, status, data=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.write(self, data)
        return True


@pytest.fixture
def server(shell, monkeypatch):
    monkeypatch.setattr(urls, "FIRST_WAIT_SECONDS", 0)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.seen, server.headers = {"/a.csv": ROWS}, [], {}
        server.url, server.has_ranges = f"http://127.0.0.1:{server.server_port}", True
        server.before, server.write = lambda _: None, lambda reply, data: reply.wfile.write(data)
        server.handle_error = lambda *_: None  # a client may leave before the end
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


class Store(MemoryFileSystem):
    """A file system with hosts, as ftp and sftp have, whose errors quote all that it was given."""

    protocol, store, pseudo_dirs = "store", {}, [""]
    find = fsspec.AbstractFileSystem.find

    def __init__(self, url="", **options):
        super().__init__(**options)
        self.url = url

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(re.sub(r"^store://(.*@)?[^/]*|\?.*", "", path))

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"url": url}

    def ls(self, path, detail=True, **options):
        if "locked" in path:
            raise PermissionError(f"denied to {self.url.partition('//')[2]}")
        return super().ls(path, detail, **options)


@pytest.fixture
def store():
    fsspec.register_implementation("store", Store, clobber=True)
    yield Store()
    Store.store.clear()


def page(*links):
    return "".join(f'<a class=x href="{link}">link</a>' for link in links).encode()


def zipped(**files):
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(f"{name}.csv", data)
    return sink.getvalue()


def is_whole(source):
    found = ogive.sketch(source)["x"]
    return (found.count, found.mean) == (100_000, pytest.approx(49_999.5, abs=1e-6))


def test_links_are_resolved_as_a_browser_does(server):
    links = "./1.csv", "/lake/2.csv", f"{server.url}/lake/3.csv", "4.csv?k=a&amp;l=b", "1.csv#top"
    others = "../a.csv", "..", "./", "?C=N;O=D", "/", "mailto:a@b.csv", "%2E%2E%2Fa.csv"
    server.files |= {f"/lake/{n}.csv": b"x\n%d\n" % 2**n for n in range(1, 5)}
    server.files["/lake/"] = page(*links, *others, "./in%20it/", "in%20it/5.csv")
    server.files |= {"/lake/in%20it/": page("5.csv", "../"), "/lake/in%20it/5.csv": b"x\n32\n"}
    for tail, total in (("", 62), ("?sig=1", 62), ("*.csv", 30), ("**/5.csv", 32), ("*/*", 32)):
        found = ogive.sketch(f"{server.url}/lake/{tail}")["x"]
        assert found.count * found.mean == pytest.approx(total)
    assert {"/lake/4.csv?k=a&l=b", "/lake/in%20it/5.csv?sig=1"} <= {*server.seen}


@pytest.mark.parametrize("tail", ["", "**/*.csv"])
def test_a_folder_that_fails_to_list_is_an_error(server, store, tail):
    server.files |= {"/lake/": page("a.csv", "day=1/"), "/lake/a.csv": b"x\n1\n"}
    server.files["/lake/day=1/"] = page("locked/")
    with pytest.raises(ogive.ReadError, match=r"day=1/locked/: the server answered 404"):
        ogive.sketch(f"{server.url}/lake/{tail}")
    store.pipe({"/lake/a.csv": b"x\n1\n", "/lake/day=1/locked/b.csv": b"x\n2\n"})
    with pytest.raises(ogive.ReadError, match="denied"):
        ogive.sketch(f"store://host/lake/{tail}")


@pytest.mark.parametrize(
    "other", [ROWS.replace(b"1", b"2"), ROWS + b"1\n"], ids=["same size", "longer"]
)
def test_a_file_replaced_in_mid_read_is_an_error(server, other):
    server.before = lambda _: len(server.seen) == 4 and server.files.update({"/a.csv": other})
    with pytest.raises(ogive.ReadError, match=r"a\.csv: it was replaced"):
        ogive.sketch(f"{server.url}/a.csv")


def test_a_file_without_a_version_is_fetched_at_once(server):
    server.headers = {"ETag": ""}
    assert is_whole(f"{server.url}/a.csv") and len(server.seen) == 2


def test_a_renewed_signature_is_the_same_file(shell, server):
    shell("sketch", f"{server.url}/a.csv?sig=1", "-o", "s")
    assert "(0 new)" in shell("sketch", f"{server.url}/a.csv?sig=2", "-o", "s", "--resume").stdout
    server.files["/a.csv"] = b"x\n5\n"
    assert "changed" in shell.refuses("sketch", f"{server.url}/a.csv?sig=3", "-o", "s", "--resume")


def test_queries_may_name_two_files(shell, server):
    server.before = lambda reply: reply.answer(200, b"x\n%s\n" % reply.path[-1].encode())
    command = "sketch", f"{server.url}/get?id=1", f"{server.url}/get?id=2", "-o", "s", "--resume"
    shell(*command)
    assert "(0 new)" in shell(*command).stdout
    assert ogive.load("s")["x"].quantile([0, 1]).tolist() == [1, 2]


@pytest.mark.parametrize("names", [("1.csv", "2.csv"), ("1.csv?id=1", "1.csv?id=2")])
def test_files_of_one_size_and_version_are_told_apart(shell, server, names):
    for count, name in enumerate(names, 1):
        server.files[f"/{name[:5]}"], server.headers = b"x\n%d\n" % count, {"ETag": "same"}
        result = shell.run(
            "sketch", f"{server.url}/{name}", "-o", "s", "--resume", "--gone", "keep"
        )
    assert "changed" in result.stderr if "?" in name else ogive.load("s")["x"].max == 2


def test_each_archive_and_host_has_its_own_files(shell, server, store):
    server.files |= {"/1.zip": zipped(a=b"x\n1\n"), "/2.zip": zipped(a=b"x\n2\n", b=ROWS)}
    Path("3.zip").write_bytes(zipped(a=b"x\n3\n"))
    with tarfile.open("4.tar.gz", "w:gz") as archive:
        Path("a.csv").write_text("x\n4\n")
        archive.add("a.csv")
    store.pipe("/a.csv", b"x\n5\n")
    names = [f"zip://a.csv::{server.url}/1.zip", f"zip://a.csv::simplecache::{server.url}/2.zip"]
    names += ["zip://*.csv::3.zip", "tar://::4.tar.gz", "store://one/a.csv", "store://two/a.csv"]
    for count in range(1, 7):
        assert (
            "(1 new)" in shell("sketch", *names[:count], "-o", "s", "--resume").stdout or count == 1
        )
    assert ogive.load("s")["x"].mean == pytest.approx(20 / 6)
    assert is_whole(f"zip://b.csv::{server.url}/2.zip")


@pytest.mark.parametrize(
    "form",
    [
        "{site}/{name}.csv?sig={secret}",
        "{login}/{name}.csv",
        "zip://{name}.csv::{login}/1.zip?sig={secret}",
        "zip://a.csv::{login}/{name}.zip?sig=a::{secret}",
        "simplecache::{login}/{name}.csv?sig={secret}",
        "store://me:{secret}@host/{name}.csv?sig={secret}",
        "store://me:a/{secret}@host/{name}/",
        "store://me@work:/{secret}@host/{name}.csv",
        "{site}/{name}.csv#{secret}",
        "zip://a.csv::store://me:{secret}@host/{name}.zip",
    ],
)
def test_secrets_are_never_printed_or_saved(shell, server, store, form):
    for name, data in {"a": b"x\n1\n", "bad": b"x\n1\n2\nb\n", "locked": b"\xff\0"}.items():
        files = {f"/{name}.csv": data, f"/{name}/a.csv": data, f"/{name}.zip": zipped(a=data)}
        server.files |= files
        store.pipe(files)
    server.files["/1.zip"] = zipped(a=b"x\n1\n", bad=b"x\n1\n2\nb\n")
    login = server.url.replace("//", f"//me:{SECRET}@")
    good, *others = (
        form.format(site=server.url, login=login, name=name, secret=SECRET)
        for name in ("a", "bad", "locked", "none")
    )
    told = shell("sketch", good, "-o", "s").output + shell("compare", "s", good).output
    told += shell("bucketize", good, "--bins", "s", "-o", "codes/").output
    told += shell.refuses("show", good) + shell.refuses("sketch", good, "-o", good)
    told += shell.refuses("sketch", f"no_{good}", "-o", "t")
    assert "not known" in told
    for url in others:
        told += shell.refuses("sketch", url, "-o", "t") + shell.refuses("compare", url, "s")
        with pytest.raises(ValueError) as caught:
            ogive.sketch(url)
        error = caught.value
        while error is not None:
            told += repr(error) + "".join(traceback.format_exception(error))
            error = error.__cause__ or error.__context__
    for path in Path().rglob("*"):
        told += str(path) + (path.read_text("latin-1") if path.is_file() else "")
    assert SECRET not in told


@pytest.mark.parametrize(
    "url",
    [
        f"store://me:a@{SECRET}/b@host/a.csv",
        f"store://me:a@b/{SECRET}@host/a.csv",
        f"store://me:a@host/a.csv?to=b@c&sig={SECRET}",
        f"store://host/a.csv#{SECRET}",
        f"zip://a.csv::store://host/1.zip#key=a/{SECRET}",
        f"file:///none.csv#key={SECRET}",
    ],
)
def test_a_url_that_cannot_be_used_is_quoted_without_its_secrets(shell, store, url):
    told = shell.refuses("sketch", url, "-o", "s") + shell.refuses("show", url)
    for use in (ogive.sketch, ogive.load, ogive.Sketch().save):
        with pytest.raises((ogive.ReadError, FileNotFoundError)) as caught:
            use(url)
        told += repr(caught.value) + str(caught.value) + repr(caught.value.__context__)
    assert SECRET not in told


def test_a_name_may_hold_the_marks_of_secrets(shell, store):
    store.pipe({"/t#1/to=a/b#2.csv.gz": gzip.compress(b"x\n1\n")})
    for tail in ("t#1", "t#1/to=a/b#2.csv.gz"):
        assert ogive.sketch(f"store://host/{tail}")["to"].categories()[0] == ["a"]
    shell("sketch", "store://host/t#1", "-o", "s")
    assert ogive.load("s").metadata["ogive sketch"]["files"][0]["place"] == "to=a/b#2.csv.gz"


def test_json_lines_are_fetched_once(shell, server):
    data = server.files["/a.jsonl"] = b"".join(b'{"x": %d}\n' % n for n in range(100_000))
    sent = []
    server.write = lambda reply, part: sent.append(reply.wfile.write(part))
    shell("sketch", f"{server.url}/a.jsonl", "-o", "s")
    assert ogive.load("s").count == [100_000]
    assert len(data) <= sum(sent) < 1.5 * len(data)  # its two ends identify it first


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("fault", ["busy", "dropped", "cut short"])
def test_every_request_is_tried_again(server, has_ranges, fault):
    def before(reply):
        if len(server.seen) % 3 == 0 or (fault == "cut short" and reply.command == "HEAD"):
            return False
        reply.close_connection = True
        if fault == "cut short":
            return reply.answer(200, b"x\n1\n", {"Content-Length": 99})
        return fault == "dropped" or reply.answer(503, headers={"Connection": "close"})

    server.files["/"], server.has_ranges, server.before = page("a.csv"), has_ranges, before
    assert is_whole(f"{server.url}/")
    server.before = lambda reply: reply.answer(503)
    with pytest.raises(ogive.ReadError, match="answered 503"):
        ogive.sketch(f"{server.url}/a.csv")


def test_only_silence_ends_a_download(server, monkeypatch):
    def trickle(reply, data):
        for start in range(0, len(data), 30_000):
            time.sleep(0.04)
            reply.wfile.write(data[start : start + 30_000])

    monkeypatch.setattr(web, "IDLE_SECONDS", 0.5)
    server.write, server.has_ranges = trickle, False
    assert is_whole(f"{server.url}/a.csv")
    monkeypatch.setattr(web, "IDLE_SECONDS", 0.02)
    server.write = lambda *_: None
    with pytest.raises(ogive.ReadError, match="sent nothing"):
        ogive.sketch(f"{server.url}/a.csv")


def test_a_url_is_sent_as_given(server):
    signed = "/a.csv?sig=a%2Fb%2b%3D~%7E+c"

    def before(reply):
        if reply.path == "/m%C3%A9%20100%25.csv":
            return reply.answer(302, headers={"Location": signed})
        return (reply.path != signed or reply.command == "HEAD") and reply.answer(403)

    server.before = before
    assert is_whole(server.url + signed) and is_whole(f"{server.url}/mé 100%.csv")


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize(("name", "n_layers"), [("a.csv", 1), ("a.csv.gz", 1), ("a.csv.gz", 2)])
def test_content_encoding(server, name, n_layers, has_ranges):
    data = gzip.compress(ROWS[:1000], 1) + gzip.compress(ROWS[1000:], 1)
    server.files[f"/{name}"] = data if n_layers == 1 else gzip.compress(data, 1)
    server.headers, server.has_ranges = {"Content-Encoding": "gzip"}, has_ranges
    assert is_whole(f"{server.url}/{name}")
