"""Runs the examples in the manual."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page, language="python"):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


def run(script, folder):
    result = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_page(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
    run("page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_paths_on_the_contributors_page_exist():
    names = re.findall(
        r"`([\w./-]+(?:/|\.py\w?|\.pxd))`", (ROOT / "docs/contributing.md").read_text()
    )
    folders = ROOT, ROOT / "pyx", ROOT / "src/ogive", ROOT / "src/ogive/_compute"
    absent = [name for name in names if not any((each / name).exists() for each in folders)]
    assert names and [name for name in absent if "FOLDER" not in name] == []


def test_the_tutorial_shows_its_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = code_of(ROOT / "docs/tutorial.md", "pycon")
    examples = doctest.DocTestParser().get_doctest(session, {}, "tutorial", None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted and not failed


def test_the_flights_demo(tmp_path):
    output = run(ROOT / "docs/examples/flights.py", tmp_path)
    assert "336,776 flights" in output
    assert "late: dep_delay <= " in output
    certified, true = map(float, re.search(r"^speed .* (\S+) +(\S+) *$", output, re.M).groups())
    assert 0 < true <= certified <= 0.002


def test_the_monitoring_demo(tmp_path):
    output = run(ROOT / "docs/examples/monitoring.py", tmp_path)
    assert re.search(r"^dep_delay +328,521 +8,255 +12.6391 ", output, re.M)
    assert (tmp_path / "monitoring.png").read_bytes().startswith(b"\x89PNG")


def test_the_monthly_demo(tmp_path):
    output = run(ROOT / "docs/examples/monthly.py", tmp_path)
    frozen, updated, retrained = map(float, re.search(r"^Mean(.*)", output, re.M)[1].split())
    assert frozen - updated > 0.85 * (frozen - retrained) > 0
    assert (tmp_path / "monthly.png").read_bytes().startswith(b"\x89PNG")
