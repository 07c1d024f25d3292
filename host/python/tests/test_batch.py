import random
import struct
import tracemalloc
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import upcaster
from support import PLAYER, PROBE, order, piped, player, unpickled
from upcaster import Counts, Field, Migrator

TEXT = [pa.string(), pa.large_string(), pa.string_view()]
BINARY = [pa.binary(), pa.large_binary(), pa.binary_view()]


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("kind", TEXT + BINARY, ids=str)
def test_every_layout_sliced_and_chunked(kind, jobs):
    migrator, chance = Migrator(PROBE, jobs=jobs), random.Random(str(kind))
    for size in [0, 1, 7, 9, 64, 1024, 3000]:
        nulls = chance.choice([0, 0.3, 0.3, 1])
        values = [
            None if chance.random() < nulls else "é" * chance.randrange(20) for _ in range(size)
        ]
        whole = pa.array(["before", None, "it", *values, "after"], kind).slice(3, size)
        cuts = sorted([0, size, *(chance.randint(0, size) for _ in range(4))])
        chunked = pa.chunked_array([whole[a:b] for a, b in pairwise(cuts)], kind)
        expected = pa.array([None if value is None else f"{value}!" for value in values], kind)
        for given in (whole, chunked):
            result = migrator.upcast_batch("raw", 1, given)
            result.records.validate(full=True)
            assert (type(result.records), result.records.type) == (type(given), kind)
            assert result.records.to_pylist() == expected.to_pylist()
            skipped = values.count(None)
            assert result.counts == Counts(changed=size - skipped, skipped=skipped)


class OnlyArray:
    def __init__(self, array):
        self.__arrow_c_array__ = array.__arrow_c_array__


class OnlyStream:
    def __init__(self, array):
        self.__arrow_c_stream__ = pa.chunked_array([array[:1], array[1:]]).__arrow_c_stream__


@pytest.mark.parametrize(
    "wrap",
    [
        OnlyArray,
        OnlyStream,
        pa.Array.to_pylist,
        pa.Array.to_pandas,
        pa.Array.dictionary_encode,
        lambda array: pa.DictionaryArray.from_arrays([0, None, 2], array.cast(pa.string_view())),
        lambda array: pa.ExtensionArray.from_storage(pa.json_(), array),
    ],
)
def test_arrays_of_other_libraries_and_encodings(migrator, wrap):
    records, versions = wrap(pa.array(["a", None, "b"])), wrap(pa.array(["1", None, "2"]))
    assert migrator.upcast_batch("raw", versions, records).records.to_pylist() == ["a!", None, "b"]


def test_a_dictionary_is_not_bound_by_small_offsets(migrator):
    records = pa.array(["a"]).dictionary_encode()
    assert migrator.upcast_batch("raw", 1, records).records.type == pa.large_string()


def test_numpy_strings_keep_what_follows_a_zero(migrator):
    for old, new in [(b"a\0b", b"a\0b!"), ("a\0b", "a\0b!")]:
        assert migrator.upcast_batch("raw", 1, np.array([old])).records.to_pylist() == [new]


def test_records_of_a_fixed_size_may_change_it(migrator):
    records = pa.array([struct.pack("<ii", 50, 9)], pa.binary(8))
    result = migrator.upcast_batch("stats", 1, records)
    assert result.records.to_pylist() == [struct.pack("<fii", 0.5, 9, 0)]


def test_mixed_versions_equal_the_command_line(migrator):
    versions = [1 + number % 3 for number in range(5000)]
    records = [f'{{"v": {v}, {player(n)[1:]}' for n, v in enumerate(versions)]
    result = migrator.upcast_batch("player", Field("/v"), records)
    assert result.records.to_pylist() == piped(PLAYER, "player", records, "--field", "/v")
    assert result.counts == Counts(changed=3334, unchanged=1666)

    singly = [migrator.upcast("player", v, r) for v, r in zip(versions, records, strict=True)]
    for kind in (pa.uint8(), pa.float64(), pa.string()):
        result = migrator.upcast_batch("player", pa.array(versions).cast(kind), records)
        assert (result.records.to_pylist(), result.counts.unchanged) == (singly, 1666)

    for version in (versions, Field("/v")):
        plan = migrator.plan_batch("player", version, records)
        found = [(group.version, group.records, len(group.chain)) for group in plan]
        assert found == [(1, 1667, 2), (2, 1667, 1), (3, 1666, 0)]


def test_an_array_of_versions_may_have_gaps_and_junk(migrator):
    versions, records = ["1.2.0", None, '2"\n', "2.1.0"], ["a\n", "b", "c", "d"]
    result = migrator.upcast_batch("app", versions, records, errors="report")
    assert result.records.to_pylist() == ["a\n+2.0+2.1", None, None, "d"]
    assert result.failures["kind"].to_pylist() == ["version"] * 2
    result = migrator.upcast_batch("app", versions[:2], records[:2], missing="2.0.0")
    assert result.records[1].as_py() == "b+2.1"


@pytest.mark.parametrize("call", [Migrator.upcast_batch, Migrator.plan_batch])
def test_one_newer_record_refuses_the_batch(migrator, call):
    with pytest.raises(upcaster.NewerError):
        call(migrator, "raw", [1] * 3000 + [3], ["x"] * 3001)
    with pytest.raises(upcaster.NewerError):
        call(migrator, "raw", 3, [])


def test_every_fate_is_at_its_own_index(migrator):
    orders = [None, "lose", "error", "drop", "keep", None, "panic", "context"] * 300
    records = [what and order(what, a=1) for what in orders]
    keys = pa.chunked_array([range(100, 111), range(111, 2500)])
    with pytest.raises(upcaster.BatchFailedError, match=r"600 records failed; .* 102: ") as caught:
        migrator.upcast_batch("probe", 1, records, keys=keys)
    result = unpickled(caught.value).result
    fates = ["skipped", "changed", "failed", "dropped", "unchanged", "skipped", "failed", "changed"]
    assert result.fates.to_pylist() == fates * 300
    assert result.counts == Counts(600, 300, dropped=300, failed=600, lossy=300, skipped=600)
    assert result.failures["index"].to_pylist() == list(range(2, 2400, 4))
    assert result.failures.to_pylist()[0] == {
        "index": 2,
        "key": "102",
        "step": "probe 1 -> 2",
        "kind": "error",
        "cause": "asked to fail",
        "remedy": "fix the record",
    }
    assert result.losses["key"].to_pylist() == [str(key) for key in range(101, 2500, 8)]
    assert '"key":"2499"' in result.records[-1].as_py().replace(" ", "")


@pytest.mark.parametrize("jobs", [1, 2])
def test_text_never_comes_back_as_what_is_not_text(jobs):
    """Health of 100 becomes the float 1, which has the byte 0x80."""
    records = ["\0" * 8, "d" + "\0" * 7]
    result = Migrator(PLAYER, jobs=jobs).upcast_batch("stats", 1, records, errors="report")
    assert result.records.to_pylist() == ["\0" * 12, None]
    assert "not UTF-8" in result.failures["cause"][0].as_py()


def test_ten_time_outs_end_a_batch():
    migrator = Migrator(PROBE, limits=upcaster.Limits(record_seconds=0.02))
    with pytest.raises(upcaster.RecordFailedError) as caught:
        migrator.upcast_batch("probe", 1, [order("hang")] * 100_000, keys=range(100_000))
    assert (caught.value.failure.key, caught.value.failure.kind) == ("9", "timeout")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"records": [1, 2]}, "strings or bytes, not int64"),
        ({"records": "ab"}, "not one str"),
        ({"records": {"key": "record"}}, "not one dict"),
        ({"keys": {"a", "b"}}, "not one set"),
        ({"version": [1]}, "1 versions for 2 records"),
        ({"keys": [[1], [2]]}, "keys are text or numbers"),
        ({"version": upcaster.Column("v")}, "for Spark"),
        ({"missing": 1}, "`missing` goes with"),
        ({"errors": "ignore"}, "`errors` is"),
    ],
)
def test_wrong_arguments_are_named(migrator, arguments, message):
    with pytest.raises((TypeError, upcaster.UsageError), match=message):
        migrator.upcast_batch("raw", **{"version": 1, "records": ["a", "b"]} | arguments)


def test_a_batch_makes_no_object_for_each_record():
    events = []
    migrator = Migrator(PROBE, on_progress=events.append)
    records, ones = pa.repeat("a record", 50_000), pa.repeat(1, 50_000)
    migrator.upcast_batch("raw", ones[:1], records[:1], keys=ones[:1])
    tracemalloc.start()
    migrator.upcast_batch("raw", ones, records, keys=ones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(records)
    assert events[-1] == upcaster.Progress("records", "raw", 50_000, 50_000)
