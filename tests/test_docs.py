"""Runs the examples in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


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


def test_the_flights_demo(tmp_path):
    output = run(ROOT / "docs/examples/flights.py", tmp_path)
    assert "336,776 flights" in output
    assert "late: dep_delay <= " in output
    certified, true = map(float, re.search(r"^speed .* (\S+) +(\S+) *$", output, re.M).groups())
    assert 0 < true <= certified <= 0.002
