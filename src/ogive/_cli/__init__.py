"""The `ogive` command."""

import sys
from importlib.util import find_spec

EXTRA = ("click", "matplotlib", "pyarrow", "rich")


def main() -> None:
    """Run the command, or say what to install."""
    if not all(find_spec(package) for package in EXTRA):
        sys.exit("The ogive command needs its extra: pip install 'ogive[cli]'")
    from ogive._cli.commands import ogive

    ogive(prog_name="ogive")
