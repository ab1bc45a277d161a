"""Files at URLs: file://, fsspec's memory, and a web server of the test's own."""

import functools
import http.server
import io
import os
import re
import threading
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import ogive

TABLE = pa.table({"x": np.random.default_rng(0).normal(size=40_000), "y": range(40_000)})


class Plain(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Ranged(Plain):
    def send_head(self):
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if span is None:
            return super().send_head()
        data = Path(self.translate_path(self.path)).read_bytes()
        part = data[int(span[1]) : int(span[2]) + 1]
        self.server.n_sent += len(part)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {span[1]}-{span[2]}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return io.BytesIO(part)


@pytest.fixture(params=[Plain, Ranged])
def server(request, shell):
    Path("site/lake/day=1").mkdir(parents=True)
    pq.write_table(TABLE, "site/lake/day=1/part-0.parquet")
    handler = functools.partial(request.param, directory=os.path.abspath("site"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.n_sent, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may leave before the end
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_files_on_the_web(shell, server):
    csv.write_csv(TABLE, "site/a b.csv")
    expected = ogive.Sketch(0).update(TABLE).bins()
    for name in ("lake/day=1/part-0.parquet", "a%20b.csv", "lake", "lake/"):
        shell("sketch", f"{server.url}/{name}", "-o", "s", "--epsilon", 0)
        assert ogive.load("s").bins() == expected
    assert ogive.sketch(f"{server.url}/lake/")["day"].max == 1
    shell("bucketize", f"{server.url}/lake/", "--bins", "s", "-o", "codes/")
    assert ds.dataset("codes", partitioning="hive").to_table().shape == (40_000, 3)


def test_each_row_counts_once(shell, server):
    command = "sketch", f"{server.url}/lake/", "-o", "s", "--resume"
    shell(*command)
    assert "(0 new)" in shell(*command).stdout
    Path("site/lake/day=2").mkdir()
    pq.write_table(TABLE[5:8], "site/lake/day=2/part-0.parquet")
    assert "(3 new)" in shell(*command).stdout
    assert "(0 new)" in shell("sketch", "site/lake", "-o", "s", "--resume").stdout
    pq.write_table(TABLE[5:9], "site/lake/day=2/part-0.parquet")
    assert "has changed" in shell.refuses(*command)
    os.rename("site/lake/day=2/part-0.parquet", "site/lake/day=2/part-1.parquet")
    assert "is gone" in shell.refuses(*command)


def test_a_secret_is_neither_shown_nor_saved(shell, server):
    url = server.url.replace("//", "//me:secret@")
    result = shell("sketch", f"{url}/lake/day=1/part-0.parquet?key=secret", "-o", "s")
    assert b"secret" not in Path("s").read_bytes() + result.output.encode()
    line = shell.refuses("sketch", f"{url}/none.csv?key=secret", "-o", "t")
    assert "none.csv" in line and "404" in line and "secret" not in line


@pytest.mark.parametrize("server", [Ranged], indirect=True)
def test_unread_columns_stay_on_the_server(shell, server):
    wide = np.random.default_rng(0).normal(size=(40, 30_000))
    pq.write_table(pa.table(list(wide), [f"c{i}" for i in range(40)]), "site/wide.parquet")
    shell("sketch", f"{server.url}/wide.parquet", "-o", "s", "--columns", "c20")
    assert ogive.load("s").max == wide[20].max()
    assert 0 < server.n_sent < os.path.getsize("site/wide.parquet") / 4


def test_other_file_systems(shell):
    Path("my lake/day=1").mkdir(parents=True)
    Path("my lake/day=1/a.csv").write_text("x\n1\n2\n")
    shell("sketch", Path("my lake").absolute().as_uri(), "-o", "s", "--all-columns")
    assert "(0 new)" in shell("sketch", "my lake", "-o", "s", "--resume").stdout
    memory = fsspec.filesystem("memory")
    memory.pipe({"/lake/day=1/a.csv": b"x\n1\n2\n", "/lake/_temporary/b.csv": b"x\n9\n"})
    for url in ("memory://lake", "memory://lake/day=*/*.csv"):
        shell("sketch", url, "-o", "t", "--all-columns")
        assert ogive.load("t").bins() == ogive.load("s").bins()
    memory.rm("/lake", recursive=True)
    assert "no such file" in shell.refuses("sketch", "memory://lake/a.csv", "-o", "t")
    assert "not known" in shell.refuses("sketch", "nowhere://a.csv", "-o", "t")
