import dataclasses
import json
import os
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import upcaster
from support import PLAYER, PROBE, cli, manifest, order, piped, player, run_python, unpickled
from upcaster import Counts, Project

OLD = list(map(player, range(50)))


def docs(connection):
    return [doc for (doc,) in connection.execute("select doc from players order by id")]


def lines(plugin, domain, records, settings=""):
    Path("upcaster.toml").write_text(
        f"plugins = ['{plugin}']\n[stores.{domain}]\njsonl = 'data.jsonl'\n{settings}\n"
    )
    Path("data.jsonl").write_text("".join(f"{record}\n" for record in records))


def test_from_no_stamp_to_pruned(game):
    events = []
    project = unpickled(Project())
    status = project.status()
    assert status.refused
    assert isinstance(status.stores[0].refusal, upcaster.NoStampError)
    with pytest.raises(upcaster.NoStampError, match="from_=VERSION") as caught:
        project.migrate()
    assert caught.value.store == "players"

    project.stamp("players", at=1)
    rehearsal = project.migrate(dry_run=True)
    assert (rehearsal.dry_run, rehearsal.stores[0].samples[0].old) == (True, OLD[0])
    assert docs(game) == OLD

    assert Project(on_progress=events.append).migrate(to={"player": 2}).counts == Counts(50)
    assert upcaster.Progress("records", "players", 50, 50) in events
    assert project.migrate("players").stores[0].target == 3
    assert docs(game) == piped(PLAYER, "player", OLD, "--from", 1)
    assert (project.status().pending, project.migrate().stores) == (False, [])

    assert project.rollback()[0].undone.from_ == [2]
    history = project.history()
    assert [entry.action for entry in history] == ["rollback", "migrate", "migrate", "stamp"]
    assert history[0].at > history[-1].at
    assert project.prune(dry_run=True) == project.prune() != project.prune() == []
    with pytest.raises(upcaster.RefusedError, match="originals"):
        project.rollback()


def assert_has_all(value, written):
    """Everything in the command line's JSON has its attribute."""
    if dataclasses.is_dataclass(value):
        names = {field.name.rstrip("_"): field.name for field in dataclasses.fields(value)}
        for name in written.keys() - {"format", "scope", "key_epoch", "at", "seconds"}:
            assert_has_all(getattr(value, names[name]), written[name])
    elif isinstance(value, list):
        for item, other in zip(value, written, strict=True):
            assert_has_all(item, other)
    else:
        assert value == written


def test_results_are_those_of_the_command_line(game):
    project = Project()
    assert_has_all(project.plan(from_=1), json.loads(cli("plan", "--from", 1, "--json")))
    rehearsal = json.loads(cli("migrate", "--from", 1, "--dry-run", "--json"))
    assert_has_all(project.migrate(from_=1, dry_run=True), rehearsal)
    project.migrate(from_=1)
    assert_has_all(project.history(), json.loads(cli("history", "--json")))
    assert_has_all(project.status(), json.loads(cli("status", "--json")))


def test_only_the_plan_that_was_seen_is_applied(game):
    project = Project()
    project.stamp("players", 1)
    plan = project.plan(to=2, out="plan.json")
    with pytest.raises(upcaster.RefusedError, match="parameters"):
        Project(parameters={"new": 1}).apply(plan)
    with pytest.raises(upcaster.UsageError, match="this is a status"):
        project.apply(project.status())
    assert project.apply("plan.json").stores[0].target == 2
    with pytest.raises(upcaster.RefusedError, match="make a new plan"):
        project.apply(unpickled(plan))


def test_failures_change_nothing_and_are_all_listed():
    records = [order("error")] * 30 + [order("lose", a=1)]
    lines(PROBE, "probe", records)
    with pytest.raises(upcaster.RecordsFailedError, match="30 records failed") as caught:
        Project().migrate(from_=1)
    (store,) = unpickled(caught.value).report.stores
    assert (store.counts.failed, store.failures[0].cause) == (30, "asked to fail")
    assert store.losses == [upcaster.Loss("probe 1 -> 2", "lost a thing", 1)]
    assert len(store.report_file.read_text().splitlines()) == 31
    assert Path("data.jsonl").read_text().splitlines() == records


def test_a_stores_own_checks_raise_with_their_data(game):
    game.execute("create trigger touch after update on players begin select 1; end")
    with pytest.raises(upcaster.UndecidedTriggersError) as caught:
        Project().migrate(from_=1)
    assert caught.value.triggers == ["touch"]
    lines(PLAYER, "player", OLD, "verify = ['sh', '-c', 'echo no good; exit 1']")
    with pytest.raises(upcaster.VerificationError) as caught:
        Project().migrate(from_=1)
    assert (caught.value.output.strip(), len(caught.value.suspects)) == ("no good", 2)
    with pytest.raises(upcaster.UsageError, match="cannot read the project file"):
        Project("absent.toml").status()


def test_a_rollback_destroys_no_later_write(game):
    project = Project()
    project.migrate(from_=1)
    game.execute("update players set doc = '{\"later\": 1}' where id = 3")
    with pytest.raises(upcaster.ConflictsError) as caught:
        project.rollback()
    assert (caught.value.conflicts.count, caught.value.conflicts.first[0][1]) == (1, "edited")
    assert project.rollback(force=True)[0].saved.exists()
    assert docs(game) == OLD


def test_down_to_a_copy_and_with_no_way_back():
    Path("a.json").write_bytes(manifest("a", (1, 2, "x", "y"), (2, 1, "y", "x")))
    lines("a.json", "a", ['{"x":1,"v":1}'], "version = { field = '/v' }")
    project, data = Project(), Path("data.jsonl").absolute()
    os.mkdir("other")
    os.chdir("other")
    project.migrate(output="copy")
    assert Path("copy/data.jsonl").read_text() == '{"y":1,"v":2}\n' != data.read_text()
    project.migrate()
    project.downgrade(to=1, keep_originals=False)
    assert (data.read_text(), project.history()[0].reversible) == ('{"x":1,"v":1}\n', False)


def test_its_migrator_has_its_parameters_and_limits():
    lines(PROBE, "probe", [], "[parameters]\na = 1\nb = 2\n[limits]\nrecord_bytes = 200")
    migrator = unpickled(Project(parameters={"b": 3}).migrator())
    told = migrator.upcast("probe", 1, {"do": "parameters"}, key="k")
    assert told["parameters"] == {"a": 1, "b": 3}
    with pytest.raises(upcaster.RecordFailedError, match="record_bytes"):
        migrator.upcast("raw", 1, "x" * 201)


def test_an_open_connection_keeps_its_locks_and_its_writes(game):
    """A second SQLite in this process would delete the log that this connection writes to."""
    game.execute("pragma journal_mode = wal")
    game.execute("delete from players where id = 0")
    Project().migrate(from_=1)
    game.execute("delete from players where id = 1")
    count = "select count(*) from players where doc like '%shield%'"
    program = f"import sqlite3; print(*sqlite3.connect('game.db').execute({count!r}))"
    assert run_python(program) == "(48,)\n"


def test_it_waits_for_a_transaction_of_this_process(game):
    with closing(sqlite3.connect("game.db", isolation_level=None)) as writer:
        writer.execute("begin immediate")
        writer.execute("insert into players values (50, ?)", [player(50)])

        def commit(event):
            if event.stage == "waiting" and writer.in_transaction:
                writer.execute("commit")

        assert Project(on_progress=commit).migrate(from_=1).counts.changed == 51


def test_ctrl_c_stops_a_run_with_nothing_changed():
    records = ['{"a": 1}'] * 100 + [order("hang")]
    lines(PROBE, "probe", records, "[limits]\nrecord_seconds = 3600")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(event):
        if event.stage == "records":
            signal.raise_signal(signal.SIGINT)

    try:
        with pytest.raises(KeyboardInterrupt, match=r"upcaster: .*cancelled"):
            Project(on_progress=interrupt).migrate(from_=1)
    finally:
        signal.signal(signal.SIGINT, before)
    assert Path("data.jsonl").read_text().splitlines() == records
    assert Project().status(from_=1).pending


def test_a_process_that_dies_is_no_success():
    lines(PLAYER, "player", OLD, "verify = ['sh', '-c', 'kill -9 $PPID']")
    with pytest.raises(ChildProcessError, match="status -9"):
        Project().migrate(from_=1)
    assert Project().status(from_=1).pending
    assert Path("data.jsonl").read_text().splitlines() == OLD


def test_a_frozen_application_is_not_started_again(game, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(upcaster.UsageError, match="no Python interpreter"):
        Project().status()
