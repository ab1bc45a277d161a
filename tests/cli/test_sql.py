"""`ogive bins --sql`."""

import sqlite3
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import ogive
from ogive._cli.sql import print_query

FRAME = pd.DataFrame({"größe\x1b": [1.5, 2.5, None], 'a"; --': ["it's", None, "é\\"]})


@pytest.fixture
def codes(shell):
    sketch = ogive.Sketch().update(FRAME)
    sketch.save("all.ogive")
    return [*map(tuple, sketch.bins(4).transform(FRAME).tolist())]


def test_the_query_runs_and_keeps_the_names(shell, codes):
    query = shell("bins", "all.ogive", "--max-bins", 4, "--sql", "duckdb", "--table", "main.my t")
    with duckdb.connect() as database:
        database.register("frame", FRAME)
        database.execute('CREATE TABLE "my t" AS FROM frame')
        result = database.sql(query.stdout)
        assert (result.columns, result.fetchall()) == ([*FRAME], codes)


def test_a_file_of_sql_replaces_only_its_own_kind(shell, codes):
    for max_bins in (2, 4):
        shell("bins", "all.ogive", "--max-bins", max_bins, "--sql", "sqlite", "-o", "codes.sql")
    database = sqlite3.connect(":memory:")
    FRAME.to_sql("data", database)
    assert database.execute(Path("codes.sql").read_text("utf-8")).fetchall() == codes
    database.close()
    Path("mine.sql").write_text("SELECT 1")
    assert "--force" in shell.refuses("bins", "all.ogive", "--sql", "sqlite", "-o", "mine.sql")
    assert "give --sql" in shell.refuses("bins", "all.ogive", "-o", "codes.sql")
    Path("codes.sql").rename("codes.txt")
    assert "--force" in shell.refuses("bins", "all.ogive", "-o", "codes.txt")


def test_saved_bins_give_the_query_of_their_sketch(shell, codes):
    shell("bins", "all.ogive", "--max-bins", 4, "-o", "bins.json")
    ogive.load("all.ogive").bins(4).save("bins.ogive")
    query = shell("bins", "all.ogive", "--max-bins", 4, "--sql", "duckdb").stdout
    for name in ("bins.json", "bins.ogive"):
        assert shell("bins", name, "--sql", "duckdb").stdout == query
        assert shell("bins", "all.ogive", "--like", name, "--sql", "duckdb").stdout == query
        assert "--like applies to a sketch" in shell.refuses("bins", name, "--like", name)


def test_columns_leaves_out_what_is_refused(shell):
    ogive.Sketch().update(FRAME.assign(n=1, wait=pd.Timedelta(seconds=1))).save("all.ogive")
    command = "bins", "all.ogive", "--sql", "sqlite"
    assert "column 'wait', which holds durations" in shell.refuses(*command)
    assert shell(*command, "--columns", "n").stdout.count(" AS `") == 1
    assert "no column 'm'" in shell.refuses(*command, "--columns", "m")


def test_refusals(shell, codes, monkeypatch):
    assert "not 'mysql'" in shell.refuses("bins", "all.ogive", "--sql", "mysql")
    assert "needs --sql" in shell.refuses("bins", "all.ogive", "--table", "t")
    monkeypatch.setitem(sys.modules, "ogive._binning.sql.expressions", None)
    assert "ogive[sql]" in shell.refuses("bins", "all.ogive", "--sql", "duckdb")


def test_a_terminal_is_shown_escapes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_query('SELECT\n"\x1b[2J"')
    assert capsys.readouterr().out == 'SELECT\n"\\x1b[2J"\n'
