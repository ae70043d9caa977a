"""Every version of a large table that changes little, at the cost of its changes alone."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")

_Edits: TypeAlias = list[tuple[str, T | None]]


class Version(Sequence[T]):
    """The rows that a table had at one time. Each reading works them out anew."""

    __slots__ = ("_base", "_edits", "_made", "_size")

    def __init__(self, base: dict[str, T], edits: _Edits[T], size: int) -> None:
        self._base, self._edits, self._made, self._size = base, edits, len(edits), size

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[T]:
        rows = self._base.copy()
        for key, row in islice(self._edits, self._made):
            _edit(rows, key, row)
        return iter(rows.values())

    def __getitem__(self, index: Any) -> Any:
        return [*self][index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version | list) and [*self] == [*other]

    def __repr__(self) -> str:
        return repr([*self])


class VersionedTable(Generic[T]):
    def __init__(self) -> None:
        self.rows: dict[str, T] = {}
        """As they are now. Change them only with `put`."""
        self._base: dict[str, T] = {}
        self._edits: _Edits[T] = []

    def put(self, key: str, row: T | None) -> None:
        """None removes the row, if there is one."""
        _edit(self.rows, key, row)
        self._edits.append((key, row))

    def version(self) -> Version[T]:
        if len(self._edits) >= len(self.rows):  # So many edits have paid for a copy.
            self._base, self._edits = self.rows.copy(), []
        return Version(self._base, self._edits, len(self.rows))


def _edit(rows: dict[str, T], key: str, row: T | None) -> None:
    if row is None:
        rows.pop(key, None)
    else:
        rows[key] = row
