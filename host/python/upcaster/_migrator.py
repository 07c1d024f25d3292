"""Migrating records that the caller holds."""

import functools
import json
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, overload

from . import _native
from ._batch import BatchFailedError, BatchResult
from ._errors import LossWarning, UsageError
from ._load import load
from ._reports import Loss, Progress, VersionPlan
from ._settings import Limits, StrPath, settings_json
from ._versions import Column, InRecord, Version, origin_json, text

if TYPE_CHECKING:
    from ._arrow import Array, Input

Plugin: TypeAlias = StrPath | bytes
OnProgress: TypeAlias = Callable[[Progress], object]
OnLoss: TypeAlias = Callable[[Loss], object]
T = TypeVar("T")


class Migrator:
    """A set of plugins, and the settings that they run under.

    It can be shared between threads, used after a fork, and pickled with its plugins inside.

    Args:
        plugins: `.wasm` and `.json` files, folders of them, or their bytes. A mapping gives
            bytes the names that messages use. Files are read now, and compiled when first due.
        parameters: JSON values, which every plugin's `prepare` receives.
        cache: The folder for compiled plugins, `True` for the user's own, or `False` for none.
        jobs: How many threads run a batch. The default is one for each core.
        on_progress: Hears of compiling, and of a batch's records. An exception from it ends the
            call. It is pickled too.
    """

    def __init__(
        self,
        plugins: Plugin | Iterable[Plugin] | Mapping[str, bytes],
        *,
        parameters: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        cache: StrPath | bool = True,
        jobs: int | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._settings = settings_json(parameters, cache, jobs, limits)
        self._on_progress = on_progress
        if isinstance(plugins, Mapping):
            self._start([], list(plugins.items()))
            return
        given = [plugins] if isinstance(plugins, str | bytes | os.PathLike) else list(plugins)
        paths = [os.fspath(one) for one in given if not isinstance(one, bytes)]
        held = [(f"plugins[{n}]", one) for n, one in enumerate(given) if isinstance(one, bytes)]
        self._start(paths, held)

    def _start(self, paths: list[str], plugins: list[tuple[str, bytes]]) -> None:
        # The collector cannot see into the library, so a cycle through it would never be freed.
        weak = weakref.proxy(self)

        def hear(event: str) -> None:
            weak._tell(Progress(**json.loads(event)))

        self._native = native = _native.Migrator(paths, plugins, self._settings, hear)

        @functools.lru_cache(maxsize=256, typed=True)
        def upcaster(
            domain: str,
            version: Version | InRecord | Column,
            to: Version | None,
            keyed: bool,
            is_text: bool,
        ) -> _native.Upcaster:
            target = json.dumps(text(to))
            return native.upcaster(domain, origin_json(version), target, keyed, is_text)

        self._upcaster = upcaster

    def _tell(self, event: Progress) -> None:
        if self._on_progress is not None:
            self._on_progress(event)

    def _call(self, work: Callable[[], T]) -> T:
        """An interrupt or a fork ends the native migrator. Steps are pure, so work can repeat."""
        while True:
            native = self._native
            try:
                return work()
            except _native.Stale:
                if native is self._native:
                    self._start([], native.plugins())

    def __getstate__(self) -> tuple[list[tuple[str, bytes]], str, OnProgress | None]:
        return self._native.plugins(), self._settings, self._on_progress

    def __setstate__(self, state: tuple[list[tuple[str, bytes]], str, OnProgress | None]) -> None:
        plugins, self._settings, self._on_progress = state
        self._start([], plugins)

    def __repr__(self) -> str:
        return f"<Migrator: {self._native.about()}>"

    def check(self) -> None:
        """Compiles every plugin now, and runs every step on its examples."""
        self._call(lambda: self._native.check())

    def target(self, domain: str) -> Version:
        """The domain's current version, which is what an application writes."""
        return self._target(domain, Column("version"), None)

    def _target(
        self, domain: str, version: Version | InRecord | Column, to: Version | None
    ) -> Version:
        upcaster = self._call(lambda: self._upcaster(domain, version, to, False, False))
        target: Version = json.loads(upcaster.target())
        return target

    @overload
    def upcast(
        self,
        domain: str,
        version: Version | InRecord,
        record: bytes | bytearray | memoryview,
        *,
        to: Version | None = None,
        key: str | None = None,
        on_loss: OnLoss | None = None,
    ) -> bytes: ...

    @overload
    def upcast(
        self,
        domain: str,
        version: Version | InRecord,
        record: str,
        *,
        to: Version | None = None,
        key: str | None = None,
        on_loss: OnLoss | None = None,
    ) -> str: ...

    @overload
    def upcast(
        self,
        domain: str,
        version: Version | InRecord,
        record: dict[str, Any] | list[Any],
        *,
        to: Version | None = None,
        key: str | None = None,
        on_loss: OnLoss | None = None,
    ) -> Any: ...

    def upcast(
        self,
        domain: str,
        version: Version | InRecord,
        record: Any,
        *,
        to: Version | None = None,
        key: str | None = None,
        on_loss: OnLoss | None = None,
    ) -> Any:
        """Takes one record from `version` to `to`, or else to the domain's current version.

        Bytes come back as bytes, text as text, and a dict or list goes through JSON and back.
        Each loss goes to `on_loss`, or else is a `LossWarning`.

        Raises:
            NewerError, NoPathError: The version cannot reach the target.
            RecordFailedError, DroppedError: A step failed on the record, or deleted it.
        """
        if isinstance(record, bytes):
            body, is_text = record, False
        elif isinstance(record, str):
            body, is_text = record.encode(), True
        elif isinstance(record, dict | list):
            body, is_text = _as_json(record), True
        elif isinstance(record, bytearray | memoryview):
            body, is_text = bytes(record), False
        else:
            raise TypeError(f"a record is bytes, str, dict or list, not {type(record).__name__}")
        _refuse_column(version)
        new, losses = self._call(
            lambda: self._upcaster(domain, version, to, key is not None, is_text).one(
                body, "" if key is None else str(key)
            )
        )
        for step, message in losses:
            if on_loss:
                on_loss(Loss(step, message))
            else:
                warnings.warn(LossWarning(Loss(step, message)), stacklevel=2)
        if not is_text:
            return new
        return new.decode() if isinstance(record, str) else json.loads(new)

    def upcast_batch(
        self,
        domain: str,
        version: "Version | InRecord | Array",
        records: "Array",
        *,
        to: Version | None = None,
        keys: "Array | None" = None,
        missing: Version | None = None,
        errors: Literal["raise", "report"] = "raise",
    ) -> BatchResult:
        """Migrates an array of strings or bytes on every core. This needs pyarrow.

        Args:
            version: That of all records, where each holds its own, or an array with one for each.
            records: Anything with the Arrow PyCapsule interface, or a list. Nulls are kept.
            keys: What to call each record, in failures and to steps that ask for their context.
            missing: What a null stands for in an array of versions.
            errors: With `"report"`, records that fail are null in the result, and raise nothing.

        Raises:
            NewerError, NoPathError: Some version cannot reach the target.
            BatchFailedError: Some records failed. All were tried.
        """
        if errors not in ("raise", "report"):
            raise UsageError(f'`errors` is {errors!r}; give "raise" or "report"')
        batch = _input(version, records, keys, missing)
        result = self._run(domain, batch, to)
        if errors == "raise" and result.counts.failed:
            raise BatchFailedError.of(result)
        return result

    def _run(self, domain: str, batch: "Input", to: Version | None) -> BatchResult:
        def tell(done: int) -> None:
            self._tell(Progress("records", domain, done, len(batch.records)))

        def work() -> BatchResult:
            keyed = batch.keys is not None
            upcaster = self._upcaster(domain, batch.origin, to, keyed, batch.is_text)
            return batch.result(upcaster.all(batch.buffers, tell), json.loads(upcaster.target()))

        result = self._call(work)
        tell(len(batch.records))
        return result

    def plan_batch(
        self,
        domain: str,
        version: "Version | InRecord | Array",
        records: "Array",
        *,
        to: Version | None = None,
        missing: Version | None = None,
    ) -> list[VersionPlan]:
        """Counts what `upcast_batch` would meet by version, with the steps for each.

        It refuses as that does, and runs no step. Records with no readable version are left out.
        """
        return self._plan(domain, _input(version, records, None, missing), to)

    def _plan(self, domain: str, batch: "Input", to: Version | None) -> list[VersionPlan]:
        written = self._call(
            lambda: self._upcaster(domain, batch.origin, to, False, False).plan(batch.buffers)
        )
        plans: list[VersionPlan] = load(list[VersionPlan], json.loads(written))
        return plans


def _as_json(record: dict[str, Any] | list[Any]) -> bytes:
    """`json` turns other keys into strings, and so can merge two members."""
    try:
        written = json.dumps(record, ensure_ascii=False, allow_nan=False)
        if json.loads(written) != record:
            raise ValueError("it has a tuple, or a key that is not a string")
        return written.encode()
    except (TypeError, ValueError) as cause:
        raise UsageError(
            f"JSON cannot hold the record: {cause}; convert that, or give the record as text"
        ) from None


def _refuse_column(version: object) -> None:
    if isinstance(version, Column):
        raise UsageError("a `Column` is for Spark; give the version itself, or an array of them")


def _input(
    version: Any, records: "Array", keys: "Array | None", missing: Version | None
) -> "Input":
    try:
        from ._arrow import Input
    except ModuleNotFoundError as error:
        error.add_note("Batches need it: install `upcaster[arrow]`.")
        raise
    _refuse_column(version)
    marks = ("__len__", "__arrow_c_array__", "__arrow_c_stream__")
    if not isinstance(version, str) and any(hasattr(version, mark) for mark in marks):
        return Input(Column("version", missing), records, keys, version)
    if missing is not None:
        raise UsageError("`missing` goes with an array of versions; a `Field` takes its own")
    return Input(version, records, keys, None)
