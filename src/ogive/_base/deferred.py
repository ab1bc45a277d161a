"""Modules that are imported only when they are used."""

import importlib
import sys
from types import ModuleType
from typing import Any

from ogive._base.threads import importing


class DeferredModule(ModuleType):
    """Stands for the module `target`, which the first use of an attribute imports."""

    def __init__(self, name: str, target: str) -> None:
        super().__init__(name)
        self.__target = target

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools ask every module for such as `__file__`
            raise AttributeError(name)
        with importing:
            if sys.modules.get(self.__target) is self:
                del sys.modules[self.__target]
            found = getattr(importlib.import_module(self.__target), name)
        setattr(self, name, found)
        return found
