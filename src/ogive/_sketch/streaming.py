"""`ogive.sketch`: one pass over any source."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from ogive._input.choice import Choice, as_keys
from ogive._input.conforming import check_categorical
from ogive._input.streams import open_stream
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch

_SETTINGS = "epsilon", "tails", "categorical", "max_categories", "n_threads"


def sketch(
    source: Any,
    *,
    columns: Iterable[str | int] | None = None,
    exclude: Iterable[str | int] = (),
    weights: str | int | None = None,
    by: str | int | Iterable[str | int] | None = None,
    **settings: Any,
) -> Any:
    r"""Sketch a source of any size in one pass, holding a few batches in memory.

    Parameters
    ----------
    source : table, lazy frame, Arrow reader or dataset, DuckDB relation, iterator, or paths
        An iterator or a list gives tables. Paths are files, folders, globs or URLs, as the command
        takes them; a table of deltalake or pyiceberg may stand for its folder. A struct's fields
        are columns, such as "size.low", and its name takes them all.
    columns : list of str or int, optional
        By default all, of every kind, but for `weights` and `by`.
    exclude : list of str or int
        Columns to leave out.
    weights : str or int, optional
        The column of the rows' weights.
    by : str or int, or a list of them, optional
        The columns of the rows' keys, for a sketch of each key.
    **settings
        Those of `Sketch`. For paths, also the command's reading options, such as ``decimal=","``,
        ``na=["?"]``, ``date_format="%d/%m/%Y"`` or ``allow_absent=True``.

    Returns
    -------
    Sketch, or with `by` a GroupedSketch
        A new one, which can go on being updated.

    Raises
    ------
    ValueError
        If a column is absent, a weight is invalid, or a file cannot be read.
    TypeError
        If the source is none of these, or a column cannot be read or changes its kind.

    Examples
    --------
    >>> with open("trips.csv", "w") as file:
    ...     print("fare,carrier,seats", "9.5,UA,1", "31,AA,3", sep="\n", file=file)
    >>> sketch = ogive.sketch("trips.csv", weights="seats")
    >>> sketch.kinds, sketch["carrier"].categories()[0], float(sketch["fare"].quantile(0.5))
    (['number', 'category'], ['AA', 'UA'], 31.0)
    >>> ogive.sketch("trips.csv", columns=["fare"], by="carrier").quantile(0.5).tolist()
    [[9.5], [31.0]]
    """
    if not isinstance(weights, str | int | None):
        raise TypeError("weights names a column: for an array of weights, use Sketch.update")
    keys = check_by(by)
    own = {name: settings.pop(name) for name in _SETTINGS if name in settings}
    chosen = check_categorical("categorical", own.get("categorical"))
    of_keys = {*keys, *(f"{key}=text" for key in keys)}  # which say how files are read
    own["categorical"] = [each for each in chosen if isinstance(each, int) or each not in of_keys]
    result: Any = (GroupedSketch if keys else Sketch)(**own)
    choice = Choice(
        None if columns is None else as_keys(columns),
        as_keys(exclude),
        weights=weights,
        categorical=chosen,
        reading=settings,
        by=keys,
        widen=result._widened,
    )
    with ExitStack() as stack:
        for X, found, weighed in open_stream(source, choice, stack, twice=False)():
            result.update(*[found] * bool(keys), X, weighed)
    return result


def check_by(by: Any) -> list[str | int]:
    if by is None:
        return []
    keys: list[Any] = as_keys(by) if isinstance(by, str | int | list | tuple) else [None]
    if not all(isinstance(key, str | int) for key in keys):
        raise TypeError("by names columns: for a column of keys, use GroupedSketch.update")
    if not keys or len({*keys}) < len(keys):
        raise ValueError("by must name one column or more, each once")
    return keys
