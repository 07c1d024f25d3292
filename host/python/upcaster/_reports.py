"""Plans, reports and history. They have the members of the command line's `--json`."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from ._versions import Version


@dataclass(frozen=True)
class Progress:
    """An event for a progress display. `done` and `total` go with the stage `records`."""

    stage: Literal["compiling", "waiting", "recovered", "surveying", "records", "finishing"]
    subject: str
    """The plugin that is compiling, a store, or the domain of a batch."""
    done: int | None = None
    total: int | None = None


@dataclass(frozen=True)
class Counts:
    """How many records met each fate."""

    changed: int = 0
    unchanged: int = 0
    dropped: int = 0
    failed: int = 0
    lossy: int = 0
    """Those of the changed, unchanged and dropped for which a step reported a loss."""
    skipped: int = 0
    """Nulls, which hold no record and are kept."""

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count + vars(other)[name] for name, count in vars(self).items()})


@dataclass(frozen=True)
class Failure:
    """Why one record could not be migrated."""

    key: str
    step: str | None
    kind: Literal["error", "trap", "timeout", "memory", "size", "schema", "version", "store"]
    cause: str
    remedy: str | None


@dataclass(frozen=True)
class Loss:
    """A value that a step lost, or replaced by a guess, and how often."""

    step: str
    message: str
    count: int = 1


@dataclass(frozen=True)
class StepReport:
    """Why a step did nothing to some records, or to any."""

    step: str
    file: str | None
    skipped: int
    shortfall: Literal["no_file", "nothing_found", "pattern_left"] | None


@dataclass(frozen=True)
class Printed:
    """What a step printed while it worked on one record."""

    key: str
    text: str


@dataclass(frozen=True)
class Sample:
    """One record before and after, in a dry run."""

    key: str
    old: str
    new: str


@dataclass(frozen=True)
class StoreReport:
    """What a run did to one store. The lists are summaries, and `report_file` has all."""

    store: str
    domain: str
    target: Version
    counts: Counts
    failures: list[Failure]
    losses: list[Loss]
    steps: list[StepReport]
    printed: list[Printed]
    samples: list[Sample]
    report_file: Path | None
    partial: bool
    seconds: float


@dataclass(frozen=True)
class Report:
    """The outcome of a run, for the stores that had something to do."""

    dry_run: bool
    stores: list[StoreReport]

    @property
    def counts(self) -> Counts:
        """Those of all stores together."""
        return sum((store.counts for store in self.stores), Counts())


@dataclass(frozen=True)
class Stitching:
    """How a step is done that cannot be said declaratively."""

    why: str
    sandboxed: bool
    seams: list[str]


@dataclass(frozen=True)
class FieldChange:
    """What happens to one field between two binary layouts."""

    field: str
    class_: str
    change: str


@dataclass(frozen=True)
class Step:
    """What a manifest says of one step."""

    step: str
    type: str
    plugin: str
    index: int
    summary: str | None
    effect: str | None
    notes: list[str]
    risks: list[str]
    drops: bool
    file: str | None
    files: int | None
    sql: str | None
    undo_sql: str | None
    stitcher: Stitching | None
    layout: str | None
    fields: list[FieldChange]


@dataclass(frozen=True)
class Hop:
    """The steps from one version to the next."""

    from_: Version
    to: Version
    steps: list[Step]


@dataclass(frozen=True)
class VersionPlan:
    """The records that are at one version, and their way to the target."""

    domain: str
    version: Version
    records: int | None
    chain: list[Hop]


@dataclass(frozen=True)
class BrokenRule:
    """One of a plugin's rules, as a set of targets breaks it."""

    problem: str
    reason: str | None
    source: str | None
    plugin: str


@dataclass(frozen=True)
class Infeasible:
    """Why a set of targets is refused, and the nearest that would work."""

    broken: list[BrokenRule]
    alternatives: list[dict[str, Version]]


@dataclass(frozen=True)
class Suspect:
    """A step that has failed, or that may be why a check has."""

    step: str
    remedy: str | None


@dataclass(frozen=True)
class Diagnosis:
    """What a failure points to."""

    suspects: list[Suspect]
    output: str


@dataclass(frozen=True)
class DomainMove:
    """One of the several domains of an attempt."""

    domain: str
    from_: Version | None
    to: Version


@dataclass(frozen=True)
class Attempt:
    """One entry of a store's history. `failure` is `None` if it succeeded."""

    store: str
    number: int
    run: str
    at: datetime
    action: Literal["migrate", "stamp", "rollback"]
    failure: str | None
    domain: str
    from_: list[Version]
    to: list[Version]
    steps: list[str]
    plugins: dict[str, str]
    parameters: str
    counts: Counts
    reversible: bool
    diagnosis: Diagnosis | None = None
    domains: list[DomainMove] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Conflicts:
    """The records that were written after a run: how many, and the first as key and event."""

    count: int
    first: list[tuple[str, str]]


@dataclass(frozen=True)
class RolledBack:
    """What a rollback did to one store."""

    store: str
    undone: Attempt
    conflicts: Conflicts
    left: Conflicts
    saved: Path | None


@dataclass(frozen=True)
class Pruned:
    """What pruning deleted from one store, or would delete."""

    store: str
    runs: int
    saves: int
    reports: int
    bytes: int
