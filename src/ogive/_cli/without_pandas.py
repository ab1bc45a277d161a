"""Arrow imports pandas if it can, only to ask whether a list is a Series. That is slow."""

import sys


class _Refusal:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the ogive command does not use pandas", name=name)


def refuse_pandas() -> None:
    sys.meta_path.insert(0, _Refusal())


def allow_pandas() -> None:
    """The user's own code may need it."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _Refusal)]
