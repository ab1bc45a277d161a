"""Where a file's bytes come from."""

from pathlib import Path

Location = Path
