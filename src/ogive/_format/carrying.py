"""Finds what the pickle or copy under way can carry, by trying it."""

import copy
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any

Carrier = Callable[[Any], object]

# In a trial our objects stand for themselves alone, or two that hold each other would never end.
in_trial = ContextVar("in_trial", default=False)


def carrier_in(caller: FrameType | None) -> Carrier:
    """What called `__reduce__`, which Python does not tell it. They differ in what they carry."""
    module = caller.f_globals.get("__name__", "") if caller else ""
    if caller and module == "copy":
        return copy.deepcopy if caller.f_code.co_name == "deepcopy" else id
    if caller and "cloudpickle" in module.split("."):  # joblib and others bring their own
        dumps: Carrier = caller.f_globals.get("dumps", pickle.dumps)
        return dumps
    return pickle.dumps


def carries(carrier: Carrier, value: object) -> bool:
    token = in_trial.set(True)
    try:
        carrier(value)
    except Exception:
        return False
    finally:
        in_trial.reset(token)
    return True
