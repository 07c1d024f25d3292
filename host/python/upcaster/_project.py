"""The stores of an `upcaster.toml`.

Each operation runs in a short-lived process of its own, because of SQLite. Python has its own copy
of that, and two copies in one process neither see nor keep each other's locks: a connection that
the application has open could lose its writes, or damage the database.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from . import _native
from ._errors import Error, UsageError
from ._load import load
from ._migrator import Migrator, OnProgress
from ._reports import Attempt, Infeasible, Progress, Pruned, Report, RolledBack, VersionPlan
from ._settings import Limits, StrPath, absolute, settings_json
from ._versions import Version

Versions: TypeAlias = Version | Mapping[str, Version]
"""One version, or one for each of several domains."""

# Loading only the native module keeps the start to a few milliseconds.
_SERVE = """
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
loader = ExtensionFileLoader("_native", sys.argv[1])
native = loader.create_module(ModuleSpec("_native", loader, origin=sys.argv[1]))
loader.exec_module(native)
native.serve()
"""


@dataclass(frozen=True)
class StorePlan:
    """The state of one store, and what migrating it would do."""

    store: str
    domain: str
    target: Version
    domains: list[str]
    targets: dict[str, Version]
    stamp: Version | None
    adopted: dict[str, Version]
    records: int
    versions: list[VersionPlan]
    unreadable: int
    pending: bool
    disk_bytes: int
    notes: list[str]
    refusal: Error | None


@dataclass(frozen=True)
class Plan:
    """The state of some stores, and what migrating them would do."""

    stores: list[StorePlan]
    absent: list[str]
    infeasible: Infeasible | None
    notes: list[str]
    about: str
    _saved: bytes | None = field(default=None, repr=False, compare=False)

    @property
    def pending(self) -> bool:
        """Whether a run would do anything."""
        return any(store.pending for store in self.stores)

    @property
    def refused(self) -> bool:
        """Whether a run would be refused."""
        return bool(self.infeasible) or any(store.refusal for store in self.stores)


class Project:
    """All that the command line does to the stores of a project file. Nothing asks for approval.

    Wherever a method takes the names of stores, none means all. The file and its plugins are
    read anew by each. Ctrl-C, or an exception from `on_progress`, stops a run with nothing
    changed, unless it has begun to commit: then it finishes first.

    Args:
        parameters: Add to the file's, or override them. The rest are as for `Migrator`.
    """

    def __init__(
        self,
        file: StrPath = "upcaster.toml",
        *,
        parameters: Mapping[str, Any] | None = None,
        cache: StrPath | bool = True,
        jobs: int | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.file = Path(absolute(file))
        self._settings = settings_json(parameters, cache, jobs, None)
        self._on_progress = on_progress

    def __repr__(self) -> str:
        return f"Project({str(self.file)!r})"

    def migrator(self) -> Migrator:
        """One with the project's plugins, parameters and limits."""
        plugins, parameters, limits = _native.Migrator.of_project(str(self.file), self._settings)
        settings = json.loads(self._settings)
        return Migrator(
            dict(plugins),
            parameters=json.loads(parameters),
            limits=Limits(*json.loads(limits)),
            cache=settings["cache"],
            jobs=settings["jobs"],
            on_progress=self._on_progress,
        )

    def status(
        self, *stores: str, from_: Versions | None = None, to: Versions | None = None
    ) -> Plan:
        """Each store's versions, and what is pending. A refusal is part of the result."""
        return cast(Plan, load(Plan, self._run(status=_scope(stores, from_, to, False))))

    def plan(
        self,
        *stores: str,
        from_: Versions | None = None,
        to: Versions | None = None,
        downgrade: bool = False,
        out: StrPath | None = None,
    ) -> Plan:
        """What a run would do, for `apply`. Raises if it would be refused.

        Args:
            out: A file to write it to, for `apply` or `upcaster migrate --plan`.
        """
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "plan.json")
            files = [str(saved)] + ([] if out is None else [absolute(out)])
            plan = self._run(plan={"scope": _scope(stores, from_, to, downgrade), "out": files})
            return replace(cast(Plan, load(Plan, plan)), _saved=saved.read_bytes())

    def apply(
        self,
        plan: Plan | StrPath,
        *,
        dry_run: bool = False,
        keep_originals: bool = True,
        notes: Iterable[str] = (),
    ) -> Report:
        """Runs just what `plan` said. Refuses if versions, plugins or settings have changed."""
        with tempfile.TemporaryDirectory() as folder:
            if isinstance(plan, Plan):
                if plan._saved is None:
                    raise UsageError("this is a status; make the plan with `Project.plan`")
                file: StrPath = Path(folder, "plan.json")
                Path(file).write_bytes(plan._saved)
            else:
                file = plan
            return self._migrate({"plan": absolute(file)}, dry_run, keep_originals, None, notes)

    def migrate(
        self,
        *stores: str,
        from_: Versions | None = None,
        to: Versions | None = None,
        dry_run: bool = False,
        keep_originals: bool = True,
        output: StrPath | None = None,
        notes: Iterable[str] = (),
    ) -> Report:
        """Takes the records to their target, all or nothing.

        Args:
            from_: The version of a store that has no stamp yet.
            to: The version to reach. The default is the latest that the plugins know.
            dry_run: Runs every record and every check, and commits nothing.
            keep_originals: Without them, the run cannot be rolled back.
            output: A new folder for a migrated copy of file stores, which are then left alone.
            notes: For the stitcher command to know.
        """
        scope = _scope(stores, from_, to, False)
        return self._migrate({"scope": scope}, dry_run, keep_originals, output, notes)

    def downgrade(
        self,
        *stores: str,
        to: Versions,
        from_: Versions | None = None,
        dry_run: bool = False,
        keep_originals: bool = True,
        output: StrPath | None = None,
        notes: Iterable[str] = (),
    ) -> Report:
        """Like `migrate`, down to an earlier version, through the plugins' down steps."""
        scope = _scope(stores, from_, to, True)
        return self._migrate({"scope": scope}, dry_run, keep_originals, output, notes)

    def _migrate(
        self,
        approval: object,
        dry_run: bool,
        keep_originals: bool,
        output: StrPath | None,
        notes: Iterable[str],
    ) -> Report:
        if dry_run and output is not None:
            raise UsageError("a dry run writes nothing; give `dry_run` or `output`, and not both")
        operation = {
            "approval": approval,
            "dry_run": dry_run,
            "keep_originals": keep_originals,
            "output": None if output is None else absolute(output),
            "notes": [notes] if isinstance(notes, str) else list(notes),
        }
        return cast(Report, load(Report, self._run(migrate=operation)))

    def stamp(self, store: str, at: Versions) -> None:
        """Says which version a store's records are in, without touching them."""
        versions = _versions(at)
        if not versions:
            raise UsageError("give the version to stamp as `at`")
        self._run(stamp={"store": store, "at": versions})

    def history(self, *stores: str) -> list[Attempt]:
        """Every attempt to change the stores, newest first."""
        entries = self._run(history=stores)
        return [load(Attempt, attempt | {"store": store}) for store, attempt in entries]

    def rollback(self, *stores: str, force: bool = False) -> list[RolledBack]:
        """Undoes the last run.

        Args:
            force: Goes on even if records were written since. They are saved first.
        """
        results = self._run(rollback={"stores": stores, "force": force})
        for result in results:
            result["undone"]["store"] = result["store"]
        return [load(RolledBack, result) for result in results]

    def prune(self, *stores: str, keep: int = 0, dry_run: bool = False) -> list[Pruned]:
        """Deletes reports, and the originals of all but the last `keep` runs."""
        pruned = self._run(prune={"stores": stores, "keep": keep, "dry_run": dry_run})
        return [load(Pruned, store) for store in pruned]

    def _run(self, **operation: object) -> Any:
        """The other side is `src/project.rs`."""
        if not sys.executable or getattr(sys, "frozen", False):
            raise UsageError(
                "`Project` starts `sys.executable`, which is no Python interpreter here; "
                "run the `upcaster` command in its place"
            )
        settings = json.loads(self._settings)
        call = json.dumps({"file": str(self.file), "settings": settings, "operation": operation})
        command = [sys.executable, "-P", "-S", "-c", _SERVE, _native.__file__]
        # In its own session, it hears of Ctrl-C only from us.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as child:
            try:
                _send(child, call)
                last = _last_reply(child, self._on_progress)
            except BaseException as interruption:
                try:
                    _send(child, "cancel")
                    last = _last_reply(child, None)
                except BaseException:
                    # A second Ctrl-C. This is as safe as any crash.
                    child.kill()
                    raise
                if "result" in last:
                    interruption.add_note("It was too late to stop upcaster, which has finished.")
                elif "error" in last:
                    interruption.add_note(f"upcaster: {load(Error, last['error'])}")
                raise
        if "error" in last:
            raise load(Error, last["error"])
        if "result" not in last:
            raise ChildProcessError(
                f"upcaster's process ended with status {child.returncode}; "
                "as after any crash, `status` says where each store stands"
            )
        return last["result"]


def _send(child: "subprocess.Popen[bytes]", line: str) -> None:
    """If the process has ended, its status says more than a broken pipe does."""
    pending = f"{line}\n".encode()
    with contextlib.suppress(BrokenPipeError):
        while pending:
            pending = pending[os.write(cast(IO[bytes], child.stdin).fileno(), pending) :]


def _last_reply(child: "subprocess.Popen[bytes]", on_progress: OnProgress | None) -> dict[str, Any]:
    for line in cast(IO[bytes], child.stdout):
        try:
            reply: dict[str, Any] = json.loads(line)
        except ValueError:
            # A kill or an interrupt has cut the line short.
            continue
        if "progress" not in reply:
            return reply
        if on_progress:
            on_progress(Progress(**reply["progress"]))
    return {}


def _scope(
    stores: tuple[str, ...], from_: Versions | None, to: Versions | None, downgrade: bool
) -> dict[str, object]:
    if downgrade and not _versions(to):
        raise UsageError("give the version to go down to as `to`")
    return {"stores": stores, "from": _versions(from_), "to": _versions(to), "downgrade": downgrade}


def _versions(given: Versions | None) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{domain}={version}" for domain, version in given.items()]
    return [] if given is None else [str(given)]
