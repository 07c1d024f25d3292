import gc
import json
import struct
import weakref
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

import upcaster
from support import PLAYER, PROBE, ROOT, manifest, order, piped, player, run_python, unpickled
from upcaster import Field, Limits, Migrator


def test_a_record_comes_back_as_it_went_in(migrator):
    old = player(7)
    (new,) = piped(PLAYER, "player", [old], "--from", 1)
    assert migrator.upcast("player", 1, old) == new
    for kind in (bytes, bytearray, memoryview):
        assert migrator.upcast("player", 1, kind(old.encode())) == new.encode()
    assert migrator.upcast("player", 1, json.loads(old)) == json.loads(new)
    assert migrator.upcast("stats", 1, struct.pack("<ii", 50, 9)) == struct.pack("<fii", 0.5, 9, 0)
    with pytest.raises(TypeError, match="not NoneType"):
        migrator.upcast("player", 1, None)


def test_a_dict_is_kept_exactly_or_refused():
    renames, exact = Migrator(manifest("a", (1, 2, "x", "y"))), [10**40, 0.1 + 0.2, "\0😀"]
    assert renames.upcast("a", 1, {"x": exact}) == {"y": exact}
    for value in [{1: "a", "1": "b"}, {None: 0}, (1, 2), Decimal(1), float("nan"), "\ud800"]:
        with pytest.raises(upcaster.UsageError, match="JSON cannot hold"):
            renames.upcast("a", 1, {"x": value})


def test_every_form_of_version(migrator):
    assert migrator.upcast("app", "1.4.0", "x") == "x+2.0+2.1"
    assert migrator.upcast("app", "1.4.0", "x", to="2.0.0") == "x+2.0"
    assert migrator.upcast("raw", "1", "x") == "x!"
    assert (migrator.target("app"), migrator.target("player")) == ("2.1.0", 3)
    renames = Migrator(manifest("a", (1, 2, "x", "y")))
    for version, old, new in [
        (Field("/v"), {"v": 1, "x": 0}, {"v": 2, "y": 0}),
        (Field("/v", missing=1), {"x": 0}, {"y": 0, "v": 2}),
        (upcaster.Envelope("g", "v"), {"g": 1, "v": {"x": 0}}, {"g": 2, "v": {"y": 0}}),
        (upcaster.Tag("is"), [{"is": "a.1", "x": 0}], [{"is": "a.2", "y": 0}]),
    ]:
        assert renames.upcast("a", version, old) == new
    assert migrator.upcast("raw", upcaster.Header(1, "u16be"), b"a\0\1") == b"a\0\2!"


@pytest.mark.parametrize("version", [-1, True, 1.5, None, "one", "1.4.0", Field("v")])
def test_what_is_no_version_is_refused(migrator, version):
    with pytest.raises(upcaster.UsageError, match=r"version|generation"):
        migrator.upcast("player", version, player(1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"jobs": 0}, "`jobs` is 0"),
        ({"parameters": {"x": float("nan")}}, "must be JSON"),
        ({"parameters": {"x": object()}}, "must be JSON"),
        ({"parameters": {"x": [2**64]}}, "more than 64 bits"),
        ({"jobs": 1.5}, "`jobs`: invalid type"),
        ({"limits": Limits(record_seconds=-1)}, "more than 0"),
        ({"limits": Limits(memory="lots")}, "not a size"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(upcaster.UsageError, match=message):
        Migrator(PROBE, **settings)


def raised(kind, call, *arguments):
    """The error after a round trip through pickle."""
    with pytest.raises(kind) as caught:
        call(*arguments)
    copy = unpickled(caught.value)
    assert (type(copy), str(copy), vars(copy)) == (kind, str(caught.value), vars(caught.value))
    return copy


def test_errors_carry_their_data(migrator):
    newer = raised(upcaster.NewerError, migrator.upcast, "player", 4, "{}")
    assert (newer.domain, newer.version, newer.target) == ("player", 4, 3)
    gappy = Migrator(manifest("a", (1, 2, "x", "y"), (3, 4, "y", "z")))
    gap = raised(upcaster.NoPathError, gappy.upcast, "a", 1, "{}")
    assert (gap.from_, gap.gap, gap.reachable) == (1, (2, 3), [2])
    failed = raised(upcaster.RecordFailedError, migrator.upcast, "probe", 1, order("error"))
    assert failed.failure == upcaster.Failure(
        "",
        "probe 1 -> 2",
        "error",
        "the step needs the record's key; give one with the record",
        "fix the record",
    )
    assert raised(upcaster.PluginError, Migrator, {"junk": b"junk"}).plugin == "junk"
    twice = {
        name: manifest(name, (1, 2, "x", "y")).replace(name.encode(), b"a", 1) for name in "XY"
    }
    assert raised(upcaster.DuplicateError, Migrator, twice).plugins == ["X", "Y"]
    assert "player" in str(raised(upcaster.RefusedError, migrator.upcast, "playr", 1, "{}"))
    assert "\x1b" not in str(raised(upcaster.RefusedError, migrator.upcast, "\x1b[2J", 1, "{}"))


def test_steps_get_keys_and_parameters_and_can_drop():
    migrator = Migrator(PROBE, parameters={"tenant": ["é", 1.5]})
    assert migrator.upcast("probe", 1, {"do": "context"}, key="k")["context"]["key"] == "k"
    told = migrator.upcast("probe", 1, {"do": "parameters"}, key="k")
    assert told["parameters"] == {"tenant": ["é", 1.5]}
    with pytest.raises(upcaster.DroppedError):
        migrator.upcast("probe", 1, order("drop"), key="k")
    with pytest.raises(upcaster.PluginError, match="asked to refuse"):
        Migrator(PROBE, parameters={"refuse": 1}).check()


def test_a_loss_is_never_silent(migrator):
    loss, heard = upcaster.Loss("probe 1 -> 2", "lost a thing"), []
    with pytest.warns(upcaster.LossWarning, match="lost a thing") as caught:
        migrator.upcast("probe", 1, order("lose", a=1), key="k")
    assert (unpickled(caught[0].message).loss, caught[0].filename) == (loss, __file__)
    migrator.upcast("probe", 1, order("lose", a=1), key="k", on_loss=heard.append)
    assert heard == [loss]


@pytest.mark.parametrize(
    ("limits", "record", "kind"),
    [
        (Limits(record_seconds=0.05), order("hang"), "timeout"),
        (Limits(memory="8 MiB"), order("hog"), "memory"),
        (Limits(record_bytes=100), order("grow", bytes=200), "size"),
        (None, order("panic"), "trap"),
    ],
)
def test_limits_hold_in_a_pickled_migrator(limits, record, kind):
    Path("probe.wasm").write_bytes(PROBE.read_bytes())
    original = Migrator("probe.wasm", limits=limits)
    Path("probe.wasm").unlink()
    migrator = unpickled(original)
    with pytest.raises(upcaster.RecordFailedError) as caught:
        migrator.upcast("probe", 1, record, key="k")
    assert caught.value.failure.kind == kind
    assert migrator.upcast("raw", 1, "x") == "x!"


def test_compiled_plugins_are_kept_where_it_is_told():
    bare, events = (ROOT / "target/plugins/fixtures/bare.wasm").read_bytes(), []
    for cache, compiles in [("kept", 1), (Path("kept"), 1), (False, 2)]:
        Migrator({"bare": bare}, cache=cache, on_progress=events.append).check()
        assert events == [upcaster.Progress("compiling", "bare")] * compiles


def test_what_the_listener_raises_while_compiling_reaches_the_caller():
    """A plugin is compiled at once, or when it is due if it has a section with its manifest."""

    def hear(_):
        raise SystemExit

    bare = (ROOT / "target/plugins/fixtures/bare.wasm").read_bytes()
    with pytest.raises(SystemExit):
        Migrator(bare, cache=False, on_progress=hear)
    section = b"\x11upcaster-manifest" + manifest("a", (1, 2, "x", "y"))
    header = bytes([0, len(section) % 128 + 128, len(section) // 128])
    migrator = Migrator(bare + header + section, cache=False, on_progress=hear)
    with pytest.raises(SystemExit):
        migrator.check()
    assert migrator.target("a") == 2


def test_a_migrator_is_freed_with_an_owner_that_listens_to_it():
    class Owner:
        def __init__(self):
            self.migrator = Migrator(PROBE, on_progress=lambda _: self)

    owner = weakref.ref(Owner())
    gc.collect()
    assert owner() is None


def test_threads_share_a_migrator(migrator):
    records = list(map(player, range(400)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda record: migrator.upcast("player", 1, record), records))
    assert results == piped(PLAYER, "player", records, "--from", 1)


def test_ctrl_c_stops_a_batch_and_no_other_thread():
    """Only the signal can end the step, and only without the GIL can the signal be sent."""
    program = """
import os, signal, sys, threading, upcaster
signal.signal(signal.SIGINT, signal.default_int_handler)
started, stopped, results = threading.Event(), threading.Event(), set()
limits = upcaster.Limits(record_seconds=3600)
hear = lambda event: event.stage == "records" and started.set()
migrator = upcaster.Migrator(sys.argv[1], limits=limits, on_progress=hear)

def bystander():
    started.wait()
    os.kill(os.getpid(), signal.SIGINT)
    while not results or not stopped.is_set():
        results.add(migrator.upcast("raw", 1, "x"))

thread = threading.Thread(target=bystander)
thread.start()
try:
    migrator.upcast_batch("probe", 1, ['{"do": "hang"}'] * 100, keys=range(100))
except KeyboardInterrupt:
    stopped.set()
thread.join()
print(results, migrator.upcast("raw", 1, "y"))
"""
    assert run_python(program, PROBE) == "{'x!'} y!\n"


def test_after_a_fork_it_still_compiles_and_keeps_time():
    program = """
import os, signal, sys, upcaster
limits = upcaster.Limits(record_seconds=0.05)
migrator = upcaster.Migrator(sys.argv[1], limits=limits)
migrator.check()
upcaster.Migrator(sys.argv[2], cache=False).check()
if os.fork() == 0:
    signal.alarm(120)
    upcaster.Migrator(sys.argv[2], cache=False).check()
    try:
        migrator.upcast("probe", 1, '{"do": "hang"}', key="k")
    except upcaster.RecordFailedError as error:
        print(error.failure.kind)
else:
    print(os.wait()[1], migrator.upcast("raw", 1, "x"))
"""
    bare = ROOT / "target/plugins/fixtures/bare.wasm"
    assert run_python(program, PROBE, bare) == "timeout\n0 x!\n"
