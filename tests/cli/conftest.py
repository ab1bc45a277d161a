import pytest
from click.testing import CliRunner

from ogive._cli.commands import ogive
from ogive._input.reading import parquet
from ogive._input.reading.csv import delimited


class Shell:
    """Runs the command in this process. An exception that escapes it fails the test."""

    def run(self, *arguments):
        return CliRunner().invoke(ogive, list(map(str, arguments)), catch_exceptions=False)

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.stderr
        return result

    def refuses(self, *arguments):
        """The one line of the error."""
        result = self.run(*arguments)
        *notes, line = result.stderr.splitlines()
        assert result.exit_code != 0
        assert result.stdout == ""
        assert line.startswith("Error: ")
        assert not any("Error" in note for note in notes)
        return line


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 4 * 300)
