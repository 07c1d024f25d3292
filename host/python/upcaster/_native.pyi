from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypedDict, final, type_check_only

__all__ = ["VERSION", "Memory", "Migrator", "Stale", "Upcaster", "serve"]

_Chunk: TypeAlias = tuple[int, int, bool, Any, Any, Any]
_Input: TypeAlias = tuple[list[_Chunk], list[_Chunk], list[_Chunk]]
_Built: TypeAlias = tuple[int, list[Memory]]

@type_check_only
class _Output(TypedDict):
    records: list[_Built]
    fates: Memory
    failures: tuple[Memory, list[_Built]]
    losses: tuple[Memory, list[_Built]]

VERSION: str

class Stale(Exception): ...

@final
class Memory:
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...

@final
class Migrator:
    def __new__(
        cls,
        paths: Sequence[str],
        plugins: Sequence[tuple[str, bytes]],
        settings: str,
        on_progress: Callable[[str], object],
    ) -> Self: ...
    @staticmethod
    def of_project(file: str, settings: str) -> tuple[list[tuple[str, bytes]], str, str]: ...
    def plugins(self) -> list[tuple[str, bytes]]: ...
    def about(self) -> str: ...
    def check(self) -> None: ...
    def upcaster(self, domain: str, origin: str, to: str, keyed: bool, text: bool) -> Upcaster: ...

@final
class Upcaster:
    def target(self) -> str: ...
    def one(self, body: bytes, key: str) -> tuple[bytes, list[tuple[str, str]]]: ...
    def all(self, input: _Input, on_progress: Callable[[int], object]) -> _Output: ...
    def plan(self, input: _Input) -> str: ...

def serve() -> None: ...
