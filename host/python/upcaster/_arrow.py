"""Hands Arrow's buffers to the library, and wraps those that come back. Records are not copied."""

import contextlib
from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ._batch import BatchResult
from ._errors import UsageError
from ._reports import Counts
from ._versions import Column, InRecord, Version

if TYPE_CHECKING:
    from ._native import Memory, _Built, _Chunk, _Output


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Array: TypeAlias = ArrowArray | ArrowStream | Sequence[Any]

FATES = ["changed", "unchanged", "dropped", "failed", "skipped"]
_TEXT = {pa.string(), pa.large_string(), pa.string_view()}
_BINARY = {pa.binary(), pa.large_binary(), pa.binary_view()}
_SMALL = {pa.string(), pa.binary()}


class Input:
    """The records of a batch, with a key and a version for each if there are any."""

    def __init__(
        self,
        origin: Version | InRecord | Column,
        records: Array,
        keys: Array | None,
        versions: Array | None,
    ) -> None:
        self.origin = origin
        self.records = _plain(records, "records")
        if pa.types.is_fixed_size_binary(self.records.type):
            self.records = self.records.cast(pa.binary())
        if self.records.type not in _TEXT | _BINARY:
            raise TypeError(f"records are strings or bytes, not {self.records.type}")
        self.is_text = self.records.type in _TEXT
        self.keys = self._beside(keys, "keys")
        versions = self._beside(versions, "versions")
        self.buffers = (_chunks(self.records), _chunks(self.keys), _chunks(versions))

    def _beside(self, given: Array | None, name: str) -> Any:
        if given is None:
            return None
        values = _plain(given, name)
        if len(values) != len(self.records):
            raise UsageError(f"there are {len(values):,} {name} for {len(self.records):,} records")
        try:
            return values.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as cause:
            raise TypeError(f"{name} are text or numbers: {cause}") from None

    def result(self, output: "_Output", target: Version) -> BatchResult:
        large = pa.large_string() if self.is_text else pa.large_binary()
        records = pa.chunked_array([_strings(chunk, large) for chunk in output["records"]], large)
        # A chunk that has grown past 2 GiB can only be of a large type.
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowCapacityError):
            records = records.cast(self.records.type)
        if isinstance(self.records, pa.Array):
            records = records.chunk(0) if len(records) else self.records
        codes = _numbers(output["fates"], pa.int8())
        losses = self._table(*output["losses"], ["step", "message"])
        counts = {FATES[n["values"]]: n["counts"] for n in pc.value_counts(codes).to_pylist()}
        return BatchResult(
            records=records,
            fates=pa.DictionaryArray.from_arrays(codes, FATES, safe=False),
            failures=self._table(*output["failures"], ["step", "kind", "cause", "remedy"]),
            losses=losses,
            counts=Counts(**counts, lossy=pc.count_distinct(losses["index"]).as_py()),
            target=target,
        )

    def _table(self, places: "Memory", columns: "list[_Built]", names: list[str]) -> Any:
        index = _numbers(places, pa.int64())
        text = pa.large_string()
        keys = pa.nulls(len(index), text) if self.keys is None else self.keys.take(index)
        rest = [_strings(column, text) for column in columns]
        return pa.table([index, keys, *rest], names=["index", "key", *names])


def _plain(given: Any, name: str) -> Any:
    """As a pyarrow array, chunked or not, with no dictionary or extension around its values."""
    if isinstance(given, str | bytes | Mapping | Set):
        raise TypeError(f"{name} are an array or a list, not one {type(given).__name__}")
    # pyarrow ends each of NumPy's strings at its first zero.
    if type(given).__module__ == "numpy" and given.dtype.kind in "SU":
        given = given.astype(object)
    is_stream = hasattr(given, "__arrow_c_stream__") and not hasattr(given, "__arrow_c_array__")
    values = given
    if not isinstance(given, pa.Array | pa.ChunkedArray):
        values = pa.chunked_array(given) if is_stream else pa.array(given)
    return _unwrapped(values)


def _unwrapped(values: Any) -> Any:
    kind = values.type
    if pa.types.is_null(kind):
        return values.cast(pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _unwrapped(values.cast(kind.storage_type))
    if pa.types.is_dictionary(kind):
        # pyarrow cannot pick from views, and what it picks from a small type must fit in 2 GiB.
        large = dict.fromkeys(_TEXT, pa.large_string()) | dict.fromkeys(_BINARY, pa.large_binary())
        inner = large.get(kind.value_type, kind.value_type)
        return values.cast(pa.dictionary(kind.index_type, inner)).cast(inner)
    return values


def _chunks(values: Any) -> "list[_Chunk]":
    if values is None:
        return []
    if values.type in (pa.string_view(), pa.binary_view()):
        values = values.cast(pa.large_binary())
    chunks = []
    for chunk in filter(len, values.chunks if isinstance(values, pa.ChunkedArray) else [values]):
        validity, offsets, data = chunk.buffers()
        is_large = chunk.type not in _SMALL
        chunks.append((chunk.offset, len(chunk), is_large, validity, offsets, data or b""))
    return chunks


def _buffer(memory: "Memory") -> Any:
    return pa.foreign_buffer(memory.address, memory.size, base=memory)


def _numbers(memory: "Memory", kind: Any) -> Any:
    return pa.Array.from_buffers(kind, memory.size // kind.byte_width, [None, _buffer(memory)])


def _strings(built: "_Built", kind: Any) -> Any:
    length, memories = built
    return pa.Array.from_buffers(kind, length, [_buffer(memory) for memory in memories])
