"""What becomes of a batch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ._errors import Error, printable
from ._reports import Counts
from ._versions import Version

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class BatchResult:
    """The outcome of `Migrator.upcast_batch`, in Arrow arrays."""

    records: "pa.Array | pa.ChunkedArray"
    """One for each that was given. Those dropped or failed are null.

    The type is the same, or the `large_` one for a dictionary and for a chunk of over 2 GiB.
    """
    fates: "pa.DictionaryArray"
    """For each: `changed`, `unchanged`, `dropped`, `failed`, or for a null `skipped`."""
    failures: "pa.Table"
    """With the columns `index`, `key`, `step`, `kind`, `cause` and `remedy`."""
    losses: "pa.Table"
    """With the columns `index`, `key`, `step` and `message`."""
    counts: Counts
    target: Version


class BatchFailedError(Error):
    """Some records of a batch failed. `result` lists them all, and has the others migrated."""

    result: BatchResult

    @classmethod
    def of(cls, result: BatchResult) -> Self:
        first = result.failures.slice(0, 1).to_pylist()[0]
        first["key"] = first["key"] or f"at index {first['index']}"
        return cls(failed_message(result.counts.failed, first), result=result)


def failed_message(count: int, first: dict[str, Any]) -> str:
    step = first["step"] and f"step {first['step']}"
    which = f"the first is {first['key']}" if first["key"] else "the first"
    what = ": ".join(filter(None, [which, step, first["cause"]]))
    records = "1 record" if count == 1 else f"{count:,} records"
    return printable(f"{records} failed; {what}")
