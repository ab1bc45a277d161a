"""What an SQL engine must spell, and two ways to search in log(bins) comparisons a row."""

import itertools
import math
import string
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

from sqlglot import Dialect, exp

from ogive._input.kinds import Kind

# These mean nothing special in any engine's text, nor to a driver that fills in parameters.
PLAIN = frozenset(string.ascii_letters + string.digits + " _.,+-()<=>")
_BRANCHES = 4  # with two, the deepest tree nearly fills the parser's stack in SQLite before 3.46


class Engine:
    """Takes and returns fragments of SQL. This base class searches by a balanced tree of CASEs."""

    # A column {x} as what is compared: the nearest double, microseconds as a double, or text that
    # sorts as its UTF-8 does. A kind that is absent is refused.
    values: ClassVar[Mapping[Kind, str]]
    flag: ClassVar[str | None] = None  # a number that may be a boolean, if `values` takes none
    is_nan: ClassVar[str | None] = "{v} = CAST('NaN' AS DOUBLE)"
    # Tests for a column {x} whose type has a zone where the kind has none, or the reverse.
    wrong_zone: ClassVar[Mapping[Kind, str]] = MappingProxyType({})
    from_hex: ClassVar[str] = "X'{digits}'"
    wide_integer: ClassVar[str] = "{}"  # a literal beyond the range of BIGINT
    holds_nul: ClassVar[bool] = True
    ignores_case: ClassVar[bool] = True  # of quoted names
    banned_in_names: ClassVar[tuple[str, ...]] = ()
    max_name_bytes: ClassVar[float] = math.inf
    max_query_length: ClassVar[float] = math.inf

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self._generator = Dialect.get_or_raise(dialect).generator()

    def name(self, text: str) -> str:
        return self._generator.sql(exp.Identifier(this=text, quoted=True))

    def string(self, text: str) -> str:
        return self._generator.sql(exp.Literal.string(text))

    def cast(self, value: str, to: str) -> str:
        return self._generator.sql(exp.Cast(this=exp.Var(this=value), to=exp.DataType.build(to)))

    def case(self, branches: Sequence[tuple[str, object]], default: object) -> str:
        if not branches:
            return str(default)
        ifs = [
            exp.If(this=exp.Var(this=test), true=exp.Var(this=str(then))) for test, then in branches
        ]
        return self._generator.sql(exp.Case(ifs=ifs, default=exp.Var(this=str(default))))

    def double(self, number: float) -> str:
        """From text, since a bare literal is a decimal in some engines."""
        return self.cast(f"'{spelled(number)}'", "double")

    def text(self, key: str) -> str:
        """A literal to compare with `values[Kind.TEXT]`."""
        return self.from_hex.format(digits=key.encode().hex())

    def refuses(self, column: str, kind: Kind) -> str | None:
        """A test for cells of the wrong kind, where the engine's types do not rule them out."""
        return self.wrong_zone[kind].format(x=column) if kind in self.wrong_zone else None

    def count_below(self, value: str, edges: Sequence[float]) -> str:
        """How many of the edges, one or more, are below a double that is not missing."""
        return self._tree(value, self._constants([*map(self.double, edges)]), range(len(edges) + 1))

    def count_times_below(self, value: str, edges: Sequence[float]) -> str:
        return self.count_below(value, edges)

    def find_number(self, value: str, codes: Mapping[float, int], other: int) -> str:
        """The code of a double, or `other`. There is one key or more, in increasing order."""
        return self._find(value, [*map(self.double, codes)], [*codes.values()], other)

    def find_text(self, value: str, codes: Mapping[str, int], other: int) -> str:
        """The same for text, whose code points sort as its UTF-8 does."""
        return self._find(value, [*map(self.text, codes)], [*codes.values()], other)

    def _constants(self, literals: list[str]) -> list[str]:
        return literals

    def _find(self, value: str, keys: list[str], codes: Sequence[int], other: int) -> str:
        keys = self._constants(keys)
        leaves = [
            self.case([(f"{value} = {key}", code)], other)
            for key, code in zip(keys, codes, strict=True)
        ]
        return self._tree(value, keys[:-1], leaves)

    def _tree(self, value: str, limits: Sequence[str], leaves: Sequence[object]) -> str:
        """The first leaf whose limit the value does not exceed. The last leaf has no limit."""
        if len(leaves) == 1:
            return str(leaves[0])
        cuts = sorted({len(leaves) * i // _BRANCHES for i in range(_BRANCHES + 1)})
        *subtrees, last = (
            self._tree(value, limits[start : stop - 1], leaves[start:stop])
            for start, stop in itertools.pairwise(cuts)
        )
        tests = [f"{value} <= {limits[stop - 1]}" for stop in cuts[1:-1]]
        return self.case([*zip(tests, subtrees, strict=True)], last)


class ArrayEngine(Engine):
    """Bisects a constant array, in an engine that compiles or gives buffers to every CASE."""

    let: ClassVar[str]  # {body}, in which the variable {name} stands for {value}
    fold: ClassVar[str]  # n = {body} for each `step` of {steps}, from n = 0
    item: ClassVar[str]  # item {i} of {array}, counting from 1; NULL past the end
    doubles: ClassVar[str]  # an array, from {items} that are numbers in one string
    integers: ClassVar[str]  # from {items} that are literals
    blobs: ClassVar[str]  # from {items} that `text` made

    def count_below(self, value: str, edges: Sequence[float]) -> str:
        body = self._bisect(self._doubles(edges), len(edges))
        return self.let.format(name="v", value=value, body=body)

    def find_number(self, value: str, codes: Mapping[float, int], other: int) -> str:
        return self._find_in(value, self._doubles([*codes]), [*codes.values()], other)

    def find_text(self, value: str, codes: Mapping[str, int], other: int) -> str:
        array = self.blobs.format(items=", ".join(map(self.text, codes)))
        return self._find_in(value, array, [*codes.values()], other)

    def _doubles(self, numbers: Sequence[float]) -> str:
        return self.doubles.format(items=",".join(map(spelled, numbers)))

    def _bisect(self, array: str, size: int) -> str:
        """How many items are below `v`, found a bit at a time."""
        steps = ", ".join(str(2**bit) for bit in reversed(range(size.bit_length())))
        is_below = f"{self.item.format(array=array, i='n + step')} < v"
        return self.fold.format(steps=steps, body=self.case([(is_below, "n + step")], "n"))

    def _find_in(self, value: str, array: str, codes: list[int], other: int) -> str:
        code = "place"
        if codes != [*range(len(codes))]:
            table = self.integers.format(items=", ".join(map(str, codes)))
            code = self.item.format(array=table, i="place + 1")
        found = self.case([(f"{self.item.format(array=array, i='place + 1')} = v", code)], other)
        body = self.let.format(name="place", value=self._bisect(array, len(codes)), body=found)
        return self.let.format(name="v", value=value, body=body)


def spelled(number: float) -> str:
    """The shortest digits that a correctly rounding parser reads back as this double."""
    return repr(number).replace("inf", "Infinity")
