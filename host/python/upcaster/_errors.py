"""One exception for each kind of the library's error, with its data as attributes."""

import json
from typing import Any, ClassVar

from ._load import load, members
from ._reports import Conflicts, Failure, Infeasible, Loss, Report, Suspect
from ._versions import Version

_KINDS: dict[str, type["Error"]] = {}


class Error(Exception):
    """Why an operation did not happen. Unless it is a `PartlyDoneError`, no record has changed."""

    store: str | None = None
    _holds: ClassVar[str | None] = None
    """The attribute that takes the details, if they are one value."""

    def __init_subclass__(cls, kind: str = "", holds: str | None = None) -> None:
        cls._holds = holds
        if kind:
            _KINDS[kind] = cls

    def __init__(self, message: str, **data: object) -> None:
        super().__init__(message)
        vars(self).update(data)

    @staticmethod
    def _load(written: dict[str, Any]) -> "Error":
        kind = _KINDS.get(written["kind"], Error)
        details, store, message = written.get("details"), written["store"], written["message"]
        if kind._holds:
            details = {kind._holds: details}
        data = members(kind, details) if isinstance(details, dict) else {}
        message = f"store `{store}`: {message}" if store else message
        error = kind(printable(message), store=store, **data)
        if kind is NoStampError:
            error.add_note("In Python: `migrate(from_=VERSION)` or `stamp(STORE, at=VERSION)`.")
        return error


def printable(text: str) -> str:
    """Records and plugins must not be able to write to a terminal's controls."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def from_json(text: str) -> Any:
    return load(Error, json.loads(text))


class UsageError(Error, ValueError, kind="usage"):
    """An argument, a setting or the project file is wrong."""


class StorageError(Error, kind="storage"):
    """A file or database could not be read or written."""


class RefusedError(Error, kind="refused"):
    """upcaster declined to start."""


class PluginError(RefusedError, kind="plugin"):
    """A plugin is unusable, or fails its sanity check."""

    plugin: str
    problem: str


class DuplicateError(RefusedError, kind="duplicate"):
    """Two plugins have the same step."""

    step: str
    plugins: list[str]


class NewerError(RefusedError, kind="newer"):
    """The data is at a version above the target."""

    domain: str
    version: Version
    target: Version


class NoPathError(RefusedError, kind="no_path"):
    """Steps are missing between the two versions of `gap`."""

    domain: str
    from_: Version
    target: Version
    reachable: list[Version]
    gap: tuple[Version, Version]


class InfeasibleError(RefusedError, kind="infeasible", holds="infeasible"):
    """The targets together break the plugins' rules."""

    infeasible: Infeasible


class NoStampError(RefusedError, kind="no_stamp"):
    """A store has records, and nothing says which version they are in."""


class UndecidedTriggersError(RefusedError, kind="undecided_triggers", holds="triggers"):
    """Triggers would fire, and nothing says whether they should."""

    triggers: list[str]


class ConflictsError(RefusedError, kind="conflicts", holds="conflicts"):
    """Records were written after the run that was to be rolled back."""

    conflicts: Conflicts


class RecordsFailedError(Error, kind="records_failed", holds="report"):
    """Some records of a store failed."""

    report: Report


class RecordFailedError(Error, kind="record_failed", holds="failure"):
    """The record given to `upcast` failed, or the tenth of a batch ran out of time."""

    failure: Failure


class DroppedError(Error, kind="dropped"):
    """A step deleted the record given to `upcast`."""


class VerificationError(Error, kind="verification"):
    """The migrated data did not pass the store's `verify` or `verify_sql`."""

    problem: str
    output: str
    suspects: list[Suspect]


class StepFailedError(Error, kind="step_failed"):
    """A step that acts on a store as a whole failed."""

    suspect: Suspect
    problem: str
    output: str


class PartlyDoneError(Error):
    """Some records have changed. Running again finishes the work."""


class CommitStoppedError(PartlyDoneError, kind="partly_done"):
    """The stores in `committed` have changed, and then `cause` stopped the work."""

    committed: list[str]
    cause: Error


class LeftBehindError(PartlyDoneError, kind="left_behind", holds="report"):
    """A run that commits a few records at a time has migrated all but those that failed."""

    report: Report


class LossWarning(UserWarning):
    """A step lost a value of the record given to `upcast`, and there was no `on_loss`."""

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        self.loss = loss

    def __str__(self) -> str:
        return printable(f"step {self.loss.step}: {self.loss.message}")
