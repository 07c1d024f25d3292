"""On one cluster of two executors, each a JVM of its own."""

import datetime
import decimal
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PythonException
from pyspark.sql import SparkSession

import upcaster
from support import PLAYER, PROBE, manifest, order, piped, player, run_page, unpickled
from upcaster import Column, Counts, Field, Migrator
from upcaster.spark import RowsFailedError, migrate, plan, upcast

BATCH = 100
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.driver.extraJavaOptions": QUICK_START,
        "spark.executor.extraJavaOptions": QUICK_START,
        "spark.locality.wait": 0,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.sql.execution.arrow.maxRecordsPerBatch": BATCH,
        "spark.sql.shuffle.partitions": 2,
    }
    home = tmp_path_factory.mktemp("spark")
    os.chdir(home)
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
    with builder.getOrCreate() as session:
        yield session


def write(path, files=1, **columns):
    """Parquet that Spark had no hand in."""
    table = pa.table(columns)
    Path(path).mkdir(parents=True, exist_ok=True)
    size = -(-len(table) // files)
    for number in range(files):
        pq.write_table(table.slice(number * size, size), f"{path}/{number}.parquet")
    return Path(path).absolute()


def read(path, by="id"):
    return pq.ParquetDataset(path, ignore_prefixes=[".", "_SUCCESS"]).read().sort_by(by).to_pydict()


def here(name):
    """The JVM has a current folder of its own."""
    return Path(name).absolute()


def test_the_code_in_the_docs_runs(spark, monkeypatch):
    monkeypatch.chdir(spark._jvm.System.getProperty("user.dir"))
    write("players", id=range(9), v=[1] * 9, doc=list(map(player, range(9))))
    run_page("spark.md", spark=spark)


def test_partitions_and_every_other_column_are_kept(spark, migrator):
    def docs(first):
        return [f'{{"v": {1 + n % 3}, {player(n)[1:]}' for n in range(first, first + 150)]

    others = {
        "a.b `c`": [decimal.Decimal("1.50"), None] * 75,
        "at": pa.array([datetime.datetime(2020, 3, 29, 2, 30)] * 150, pa.timestamp("us")),
        "until": pa.array([datetime.datetime(9999, 12, 31)] * 150, pa.timestamp("us", "UTC")),
        "nested": [{"x": [1, None], "y": b"\xff"}] * 150,
    }
    write("old [1]/zip=01234/a%3Db=x%2Fy", id=range(150), doc=docs(0), **others)
    write("old [1]/zip=1234/a%3Db=z", id=range(150, 300), doc=docs(150), late=[1] * 150, **others)
    step = {"column": "DOC", "domain": "player", "version": Field("/v")}
    report = migrate(migrator, here("old [1]"), here("new [1]"), **step)

    assert (report.counts, report.report_path) == (Counts(changed=200, unchanged=100), None)
    assert [(group.version, group.records) for group in report.versions] == [
        (v, 100) for v in (1, 2, 3)
    ]
    assert sorted(os.listdir()) == ["new [1]", "old [1]"]
    folders = {str(file.parent) for file in Path().glob("new*/**/*.parquet")}
    assert folders == {"new [1]/zip=01234/a%3Db=x%2Fy", "new [1]/zip=1234/a%3Db=z"}
    new = read("new [1]")
    assert new["doc"] == piped(PLAYER, "player", docs(0) + docs(150), "--field", "/v")
    assert new["late"] == [None] * 150 + [1] * 150
    for name, values in others.items():
        assert new[name] == pa.array(values).to_pylist() * 2


def test_a_column_of_versions_moves_with_its_bytes(spark, migrator):
    rows = [(1, b"\xff", "1.0.0"), (2, b"b", None), (3, None, "1.0.0"), (4, b"d", "2.1.0")]
    frame = spark.createDataFrame(rows, "id int not null, doc binary, v string")
    step = {"column": "doc", "domain": "app", "version": Column("v", missing="2.0.0")}
    report = migrate(migrator, frame, here("new"), partition_by="v", **step)
    assert report.counts == Counts(changed=2, unchanged=1, skipped=1)
    assert read("new") == {
        "id": [1, 2, 3, 4],
        "doc": [b"\xff+2.0+2.1", b"b+2.1", None, b"d"],
        "v": ["2.1.0", "2.1.0", "1.0.0", "2.1.0"],
    }


def test_it_refuses_before_it_writes(spark, migrator, tmp_path_factory):
    old = write("old", files=2, v=[1] * 299 + [4], doc=["{}"] * 300)
    frame, step = spark.read.parquet(str(old)), {"column": "doc", "domain": "player", "version": 1}
    gappy = Migrator(manifest("player", (1, 2, "x", "y"), (3, 4, "y", "z")))
    refusing = Migrator(PROBE, parameters={"refuse": 1})
    (link := tmp_path_factory.mktemp("links") / "old").symlink_to(old)
    for kind, message, change in [
        (upcaster.NewerError, "version 4", {"version": Column("v")}),
        (upcaster.NoPathError, "gap", {"version": Column("v"), "migrator": gappy}),
        (upcaster.NewerError, "version 9", {"version": 9}),
        (upcaster.PluginError, "asked to refuse", {"migrator": refusing, "domain": "probe"}),
        (upcaster.RefusedError, "exists already", {"destination": old}),
        (upcaster.UsageError, "within the source", {"source": link, "destination": old / "new"}),
        (upcaster.UsageError, "does not exist", {"source": here("absent")}),
        (upcaster.UsageError, "no column `docs`", {"column": "docs"}),
        (upcaster.UsageError, "no column `day`", {"partition_by": "day"}),
        (upcaster.UsageError, "`v` is bigint", {"column": "v"}),
        (upcaster.UsageError, "cannot hold", {"domain": "app", "version": Column("v")}),
    ]:
        arguments = {"migrator": migrator, "source": frame, "destination": here("new")}
        with pytest.raises(kind, match=message):
            migrate(**arguments | step | change)
        assert (os.listdir(), len(os.listdir(old))) == (["old"], 2)
    write(old / "more", v=[1], doc=["{}"])
    with pytest.raises(upcaster.RefusedError, match="no partition"):
        plan(migrator, old, **step)
    (old / "_delta_log").mkdir()
    with pytest.raises(upcaster.UsageError, match="give the DataFrame"):
        plan(migrator, old, **step)


def test_a_partition_does_not_turn_an_empty_string_into_null(spark, migrator):
    old = write("old", day=[None, ""], doc=["a", "b"])
    step = {"column": "doc", "domain": "raw", "version": 1}
    with pytest.raises(upcaster.UsageError, match="`day` has an empty string"):
        migrate(migrator, old, here("new"), partition_by="day", **step)
    assert os.listdir() == ["old"]


def test_a_copy_is_not_migrated_twice_even_if_empty(spark, migrator):
    step = {"column": "doc", "domain": "player"}
    empty = spark.createDataFrame([], "doc string")
    assert migrate(migrator, empty, here("v2"), version=1, to=2, **step).counts == Counts()
    with pytest.raises(upcaster.RefusedError, match="was migrated to `player=2`"):
        plan(migrator, here("v2"), version=1, **step)
    assert [hop.to for hop in plan(migrator, here("v2"), version=2, **step)[0].chain] == [3]


def test_every_failure_is_listed_and_nothing_is_published(spark, migrator):
    orders = [order(what, a=1) for what in ("error", "keep", "lose", "panic", "drop")] * 200
    old = write("old", files=4, id=range(1000, 2000), doc=orders)
    with pytest.raises(RowsFailedError, match="400 records failed; the first is 1") as caught:
        migrate(migrator, old, here("new"), column="doc", domain="probe", version=1, key="id")
    report = unpickled(caught.value).report
    assert report.counts == Counts(changed=200, unchanged=200, dropped=200, failed=400, lossy=200)
    listed = read(report.report_path.removeprefix("file:"), by="key")
    assert listed["key"] == [str(n) for n in range(1000, 2000) if n % 5 in (0, 2, 3)]
    assert listed["kind"] == ["error", "loss", "trap"] * 200
    assert listed["message"][:2] == ["asked to fail", "lost a thing"]
    assert listed["record"][:2] == [orders[0], orders[2]]
    (work,) = set(os.listdir()) - {"old"}
    assert os.listdir(work) == ["report"]


def test_a_source_that_changes_or_a_place_that_is_taken_meanwhile_is_not_published(spark):
    old = write("old", id=[1], doc=[order("lose", a=1)])
    step = {"column": "doc", "domain": "probe", "version": 1, "key": "id"}
    seen, new = here("seen"), here("new")

    def only_once(batches):
        yield from (batch for batch in batches if not seen.exists())
        seen.touch()

    fickle = spark.read.parquet(str(old)).mapInArrow(only_once, "id long, doc string")
    with pytest.raises(upcaster.Error, match="a source that changes"):
        migrate(Migrator(PROBE), fickle, new, **step)
    with pytest.raises(upcaster.RefusedError, match="exists already"):
        migrate(Migrator(PROBE, on_progress=lambda _: new.mkdir(exist_ok=True)), old, new, **step)
    assert os.listdir(new) == []


def test_a_lazy_frame_hides_nothing(spark, migrator):
    def docs(what, **more):
        frame = spark.createDataFrame([(b"\xff", order(what, a=1))], "id binary, doc string")
        step = {"column": "doc", "domain": "probe", "version": 1, "key": "id"}
        return [row.doc for row in upcast(migrator, frame.coalesce(1), **step, **more).collect()]

    assert docs("drop") == []
    assert docs("lose", allow_losses=True) == [order("lose", b=1)]
    for what, message in [("error", "is ff: .*asked to fail"), ("lose", "lost a thing")]:
        with pytest.raises(PythonException, match=message):
            docs(what)


def test_each_worker_compiles_a_plugin_once(spark):
    log = here("log")

    def note(event):
        with log.open("a") as file:
            print(event.stage, os.getpid(), file=file)

    Path("probe.wasm").write_bytes(PROBE.read_bytes())
    migrator = Migrator("probe.wasm", cache=False, on_progress=note)
    Path("probe.wasm").unlink()
    frame = spark.range(0, 1600, numPartitions=8).selectExpr("string(id) as doc")
    for _ in range(2):
        assert len(upcast(migrator, frame, column="doc", domain="raw", version=1).collect()) == 1600
    events = [line.split() for line in log.read_text().splitlines()]
    workers = sorted({worker for stage, worker in events if stage == "records"})
    assert sorted(worker for stage, worker in events if stage == "compiling") == sorted(
        [*workers, str(os.getpid())]
    )
    assert len(workers) <= 2


def test_a_killed_executor_changes_no_record_and_no_count(spark):
    """One task dies with its executor as it writes, and one alone as it lists the losses."""
    ours, marks, driver = spark.sparkContext.applicationId, here("."), os.getpid()

    def die_part_way(event):
        from pyspark import TaskContext

        task = TaskContext.get()
        if os.getpid() == driver or event.stage != "records" or task.partitionId() != 1:
            return
        with (marks / f"batches-{task.stageId()}").open("a") as batches:
            batches.write(".")
            if batches.tell() != 4:
                return
        if (marks / "killed").exists():
            os._exit(1)

        def ps(field, process):
            command = ["ps", "-ww", "-o", f"{field}=", "-p", str(process)]
            return subprocess.check_output(command, text=True)

        executor = int(ps("ppid", os.getppid()))
        assert f"--app-id {ours}" in ps("args", executor)
        (marks / "killed").touch()
        os.kill(executor, signal.SIGKILL)
        os._exit(1)

    kinds = ["lose", "drop", "keep", "parameters"]
    docs = [order(kinds[n % 4], a=n, cents=n) for n in range(4000)]
    old = write("old", files=4, id=range(4000), doc=docs)
    migrator = Migrator(PROBE, on_progress=die_part_way)
    report = migrate(migrator, old, here("new"), column="doc", domain="probe", version=1, key="id")

    assert Path("killed").exists()
    attempts = [len(file.read_text()) for file in Path().glob("batches-*")]
    assert len(attempts) == 2
    assert min(attempts) > 4
    assert report.counts == Counts(changed=3000, dropped=1000, lossy=1000)
    assert read("new")["doc"] == piped(PROBE, "probe", docs, "--from", 1)
    listed = read(report.report_path.removeprefix("file:"), by="key")
    assert listed["key"] == sorted(map(str, range(0, 4000, 4)))
