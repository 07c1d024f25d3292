"""Migrates a column of a Spark DataFrame, or of a Parquet data set, on the executors."""

import contextlib
import functools
import json
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import AccumulatorParam, TaskContext, cloudpickle
from pyspark.sql import DataFrame, SparkSession, functions, types

from ._arrow import Input
from ._batch import BatchFailedError, BatchResult, failed_message
from ._dataset import Place, read_parquet
from ._errors import Error, RefusedError, StorageError, UsageError
from ._migrator import Migrator
from ._reports import Counts, VersionPlan
from ._settings import StrPath
from ._versions import Column, InRecord, Version

__all__ = ["Report", "RowsFailedError", "migrate", "plan", "upcast"]

_Batches: TypeAlias = Iterator[pa.RecordBatch]

_STAMP = "upcaster"
"""In a column's metadata, which Spark keeps in Parquet: what it was last migrated to."""

_NOTES = ["key", "kind", "step", "message", "remedy"]


@dataclass(frozen=True)
class Report:
    """The outcome of `migrate`."""

    target: Version
    versions: list[VersionPlan]
    counts: Counts
    report_path: str | None
    """If records failed or were lossy, a Parquet data set with a row for each failure and loss.

    Its columns are `key`, `kind` (`loss`, or the sort of failure), `step`, `message`, `remedy`
    and `record`, which is the record as it was.
    """


class RowsFailedError(Error):
    """Some records failed, so nothing was published. `report.report_path` lists them all."""

    report: Report


def plan(
    migrator: Migrator,
    source: DataFrame | StrPath,
    *,
    column: str,
    domain: str,
    version: Version | InRecord | Column,
    to: Version | None = None,
) -> list[VersionPlan]:
    """Counts the records by version, with the steps for each. Refuses newer data and gaps."""
    frame = source if isinstance(source, DataFrame) else read_parquet(_place(source))[0]
    return _Job(migrator, frame, column, domain, version, to, None).plan()


def upcast(
    migrator: Migrator,
    frame: DataFrame,
    *,
    column: str,
    domain: str,
    version: Version | InRecord | Column,
    to: Version | None = None,
    key: str | None = None,
    allow_losses: bool = False,
) -> DataFrame:
    """The DataFrame with its records migrated, and without the rows that steps drop.

    This is lazy, so it has nowhere to report to: a record that fails, or that is newer, fails the
    Spark job that reads it. So does a loss, unless `allow_losses`.
    """
    job = _Job(migrator, frame, column, domain, version, to, key)
    step = job.step

    def strictly(batches: _Batches) -> _Batches:
        for batch in batches:
            result = step.run(batch)
            if result.counts.failed:
                raise BatchFailedError.of(result)
            if result.counts.lossy and not allow_losses:
                raise Error(
                    f"a step lost something: {result.losses.slice(0, 1).to_pylist()[0]}; pass "
                    "`allow_losses=True`, or use `migrate`, which reports every loss"
                )
            yield step.rows(batch, result)

    return job.map_rows(strictly)


def migrate(
    migrator: Migrator,
    source: DataFrame | StrPath,
    destination: StrPath,
    *,
    column: str,
    domain: str,
    version: Version | InRecord | Column,
    to: Version | None = None,
    key: str | None = None,
    partition_by: str | Sequence[str] | None = None,
) -> Report:
    """Writes a migrated copy as Parquet. `destination` appears only if no record failed.

    Args:
        source: A DataFrame, or the path of a Parquet data set. It is never changed.
        destination: A path that does not exist yet.
        column: The column of strings or bytes that holds the records. Nulls are kept.
        version: That of all records, where each holds its own, or the `Column` that has it.
        key: The column that names each record, in the report and to steps that ask.
        partition_by: The default is a data set's own partitioning, and none for a DataFrame.

    Raises:
        NewerError, NoPathError, RefusedError: Before anything is written.
        RowsFailedError: After every record has been tried.
    """
    partitions: list[str] = []
    if isinstance(source, DataFrame):
        frame, published = source, Place(source.sparkSession, destination)
    else:
        original, published = _place(source), _place(destination)
        frame, partitions = read_parquet(original)
        if published.is_within(original):
            raise UsageError(f"{published} is within the source; name a place elsewhere")
    if partition_by is not None:
        partitions = [partition_by] if isinstance(partition_by, str) else list(partition_by)
    published.refuse_if_taken()
    job = _Job(migrator, frame, column, domain, version, to, key)
    for name in partitions:
        job.find(name)
    versions = job.plan()
    migrator.check()

    # Readers of the folder around it pass over a name that starts with an underscore.
    run = uuid.uuid4().hex[:12]
    work = published.sibling(f"_upcaster-{run}")
    draft, notes = work / f"draft-{run}", work / "report"
    report = None
    try:
        counts = job.write(draft, partitions)
        has_notes = counts.failed or counts.lossy
        first = job.write_notes(notes, counts) if has_notes else None
        report = Report(job.step.target, versions, counts, str(notes) if has_notes else None)
        if first:
            message = f"{failed_message(counts.failed, first)}. All are listed in {notes}"
            raise RowsFailedError(message, report=report)
        written, expected = draft.count_rows(), counts.changed + counts.unchanged + counts.skipped
        if written != expected:
            raise StorageError(
                f"{written:,} rows were written where {expected:,} were migrated, so nothing was "
                "published; check Spark's output committer"
            )
        draft.publish_as(published)
        return report
    finally:
        (draft if report and report.report_path else work).delete()


def _place(path: StrPath) -> Place:
    return Place(SparkSession.active(), path)


@functools.lru_cache(maxsize=4)
def _warm(pickled: bytes, jobs: int) -> Migrator:
    """Spark reuses its worker processes, so each compiles a plugin once.

    It has a thread for each core of its task.
    """
    plugins, settings, on_progress = pickle.loads(pickled)
    migrator = Migrator.__new__(Migrator)
    migrator.__setstate__((plugins, json.dumps(json.loads(settings) | {"jobs": jobs}), on_progress))
    return migrator


@dataclass(frozen=True)
class _Step:
    """What an executor does to a batch. Columns are known by their places."""

    pickled: bytes
    domain: str
    version: Version | InRecord | Column
    to: Version | None
    target: Version
    records: int
    keys: int | None
    versions: int | None

    def _input(self, batch: pa.RecordBatch) -> Input:
        keys, versions = (None if n is None else batch[n] for n in (self.keys, self.versions))
        return Input(self.version, batch[self.records], keys, versions)

    @functools.cached_property
    def _migrator(self) -> Migrator:
        task = TaskContext.get()
        return _warm(self.pickled, max(1, int(task.cpus())) if task else 1)

    def plan(self, batch: pa.RecordBatch) -> list[VersionPlan]:
        return self._migrator._plan(self.domain, self._input(batch), self.to)

    def run(self, batch: pa.RecordBatch) -> BatchResult:
        return self._migrator._run(self.domain, self._input(batch), self.to)

    def rows(self, batch: pa.RecordBatch, result: BatchResult) -> pa.RecordBatch:
        columns, was_null = batch.columns, batch[self.records].is_null()
        columns[self.records] = result.records
        if self.versions is not None:
            old = columns[self.versions]
            columns[self.versions] = pc.if_else(was_null, old, _as_type(self.target, old.type))
        rows = pa.RecordBatch.from_arrays(columns, names=batch.schema.names)
        if result.counts.dropped or result.counts.failed:
            return rows.filter(pc.or_(was_null, result.records.is_valid()))
        return rows

    def notes(self, batch: pa.RecordBatch, result: BatchResult) -> _Batches:
        failures = result.failures.rename_columns({"cause": "message"})
        losses = result.losses
        losses = losses.append_column("kind", pa.repeat("loss", len(losses)))
        losses = losses.append_column("remedy", pa.nulls(len(losses)))
        records = batch[self.records]
        text = pa.large_string() if "large" in str(records.type) else pa.string()
        for table in (failures, losses):
            columns = [table[name].cast(text) for name in _NOTES] + [records.take(table["index"])]
            yield from pa.table(columns, names=[*_NOTES, "record"]).to_batches()


def _refuse_empty_folder_names(name: str, values: pa.Array) -> None:
    if values.type in (pa.string(), pa.large_string()) and pc.any(pc.equal(values, "")).as_py():
        raise UsageError(
            f"the column `{name}` has an empty string, which as a partition would become null; "
            "replace it, or partition by another column"
        )


def _as_type(version: Version, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(str(version)).cast(kind)


@dataclass(frozen=True)
class _Tally:
    """What tasks send to the driver. Its size does not depend on the number of records."""

    counts: Counts = Counts()  # noqa: RUF009 (it is frozen)
    versions: tuple[VersionPlan, ...] = ()
    error: Error | None = None

    def __add__(self, other: "_Tally") -> "_Tally":
        merged: dict[tuple[str, Version], VersionPlan] = {}
        for group in self.versions + other.versions:
            if same := merged.get((group.domain, group.version)):
                group = replace(group, records=(group.records or 0) + (same.records or 0))
            merged[group.domain, group.version] = group
        return _Tally(self.counts + other.counts, (*merged.values(),), self.error or other.error)


class _Tallies(AccumulatorParam):  # type: ignore[misc, type-arg, unused-ignore]
    def zero(self, value: _Tally) -> _Tally:
        return _Tally()

    def addInPlace(self, value1: _Tally, value2: _Tally) -> _Tally:
        return value1 + value2


class _Job:
    """The driver's side: a DataFrame and its step, checked against each other."""

    def __init__(
        self,
        migrator: Migrator,
        frame: DataFrame,
        column: str,
        domain: str,
        version: Version | InRecord | Column,
        to: Version | None,
        key: str | None,
    ) -> None:
        self.migrator, self.fields = migrator, frame.schema.fields
        # Spark reads a dot or a backquote in a name as syntax.
        self.frame = frame.toDF(*(f"c{n}" for n in range(len(self.fields))))
        self.step = _Step(
            pickled=cloudpickle.dumps(migrator.__getstate__()),
            domain=domain,
            version=version,
            to=to,
            target=migrator._target(domain, version, to),
            records=self.find(column),
            keys=None if key is None else len(self.fields),
            versions=self.find(version.name) if isinstance(version, Column) else None,
        )
        self._check_records(self.fields[self.step.records])
        if self.step.versions is not None:
            self._check_versions(self.fields[self.step.versions])
        if key is not None:
            place = self.find(key)
            name = functions.col(f"c{place}")
            if isinstance(self.fields[place].dataType, types.BinaryType):
                name = functions.lower(functions.hex(name))
            self.frame = self.frame.withColumn(f"c{len(self.fields)}", name.cast("string"))

    def find(self, name: str) -> int:
        """Like Spark, this ignores case if it has to."""
        names = [field.name for field in self.fields]
        places = [n for n, other in enumerate(names) if other == name]
        places = places or [n for n, other in enumerate(names) if other.lower() == name.lower()]
        if len(places) != 1:
            problem = "more than one column" if places else "no column"
            raise UsageError(f"there is {problem} `{name}`; the columns are {', '.join(names)}")
        return places[0]

    def _check_records(self, field: types.StructField) -> None:
        if not isinstance(field.dataType, types.StringType | types.BinaryType):
            raise UsageError(
                f"the column `{field.name}` is {field.dataType.simpleString()}, and records are "
                "strings or bytes; convert it, as `to_json` does"
            )
        step, stamp = self.step, field.metadata.get(_STAMP)
        if stamp and not isinstance(step.version, InRecord | Column):
            said = self.migrator.plan_batch(step.domain, step.version, [], to=step.to)[0].version
            if stamp != f"{step.domain}={said}":
                raise RefusedError(
                    f"the column `{field.name}` was migrated to `{stamp}`, and is now said to be "
                    f"`{step.domain}={said}`, which could migrate it twice; give the version that "
                    f"it is in, or remove `{_STAMP}` from its metadata"
                )

    def _check_versions(self, field: types.StructField) -> None:
        target = self.step.target
        bits = {"tinyint": 7, "smallint": 15, "int": 31, "bigint": 63, "float": 24, "double": 53}
        kind = field.dataType.simpleString()
        fits = isinstance(target, int) and kind in bits and target < 1 << bits[kind]
        if not fits and not isinstance(field.dataType, types.StringType):
            raise UsageError(
                f"the column `{field.name}` is {kind}, which cannot hold the version {target}; "
                "cast it to string or bigint"
            )

    def map_rows(self, work: Callable[[_Batches], _Batches]) -> DataFrame:
        """`work` gives back every column, of which the key's was only ours."""
        count, step = len(self.fields), self.step
        fields = [
            types.StructField(f"c{n}", field.dataType, field.nullable, dict(field.metadata))
            for n, field in enumerate(self.fields)
        ]
        fields[step.records].metadata[_STAMP] = f"{step.domain}={step.target}"

        def without_keys(batches: _Batches) -> _Batches:
            return (batch.select(range(count)) for batch in work(batches))

        mapped = self.frame.mapInArrow(without_keys, types.StructType(fields))
        return mapped.toDF(*(field.name for field in self.fields))

    def _narrowed(self) -> tuple[DataFrame, _Step]:
        """Only the columns that the step reads."""
        step = self.step
        read = [n for n in (step.records, step.keys, step.versions) if n is not None]
        keys, versions = (None if n is None else read.index(n) for n in (step.keys, step.versions))
        narrowed = replace(step, records=0, keys=keys, versions=versions)
        return self.frame.select(*(f"c{n}" for n in read)), narrowed

    @contextlib.contextmanager
    def _tallied(
        self, each: Callable[[pa.RecordBatch], tuple[_Tally, Any]]
    ) -> Iterator[tuple[Callable[[_Batches], _Batches], Any]]:
        """A function for `mapInArrow`, and the accumulator of its tallies.

        Spark adds one attempt of each task to an accumulator, as long as the task is in the job's
        last stage. So nothing may shuffle after the function. Our own errors come back this way
        too, with their class and data, and are not retried.
        """
        total = self.frame.sparkSession.sparkContext.accumulator(_Tally(), _Tallies())

        def work(batches: _Batches) -> _Batches:
            try:
                for batch in batches:
                    tally, results = each(batch)
                    total.add(tally)
                    yield from results
            except Error as error:
                total.add(_Tally(error=error))
                # A worker that leaves its input unread is not used again.
                for _ in batches:
                    pass

        yield work, total
        if total.value.error:
            raise total.value.error

    def plan(self) -> list[VersionPlan]:
        frame, step = self._narrowed()
        if not isinstance(step.version, InRecord | Column):
            (group,) = self.migrator.plan_batch(step.domain, step.version, [], to=step.to)
            return [replace(group, records=None)]

        def survey(batch: pa.RecordBatch) -> tuple[_Tally, Any]:
            return _Tally(versions=(*step.plan(batch),)), []

        with self._tallied(survey) as (work, total):
            frame.mapInArrow(work, "unused int").write.format("noop").mode("append").save()
        return sorted(total.value.versions, key=lambda group: (group.domain, _order(group.version)))

    def write(self, place: Place, partitions: list[str]) -> Counts:
        step, folders = self.step, {name: self.find(name) for name in partitions}

        def rewrite(batch: pa.RecordBatch) -> tuple[_Tally, Any]:
            result = step.run(batch)
            rows = step.rows(batch, result)
            for name, column in folders.items():
                _refuse_empty_folder_names(name, rows[column])
            return _Tally(result.counts), [rows]

        with self._tallied(rewrite) as (work, total):
            place.write(self.map_rows(work), partitions)
        counts: Counts = total.value.counts
        return counts

    def write_notes(self, place: Place, counts: Counts) -> dict[str, Any] | None:
        """Lists every failure and loss, and returns one of the failures.

        Steps are pure, so a second pass meets the same. That leaves a run without any to write
        just its data, and lets Spark's own commit keep retried tasks out of the list.
        """
        frame, step = self._narrowed()

        def note(batch: pa.RecordBatch) -> tuple[_Tally, Any]:
            result = step.run(batch)
            return _Tally(result.counts), step.notes(batch, result)

        fields = [types.StructField(name, types.StringType()) for name in _NOTES]
        fields.append(types.StructField("record", frame.schema[0].dataType))
        with self._tallied(note) as (work, total):
            frame.mapInArrow(work, types.StructType(fields)).write.parquet(str(place))
        if total.value.counts != counts:
            raise Error(
                f"the records gave {counts} and then {total.value.counts}, so nothing was "
                "published; write a source that changes to Parquet first, and raise "
                "`record_seconds` if a step is close to it"
            )
        if not counts.failed:
            return None
        failures = frame.sparkSession.read.parquet(place.literal()).where("kind != 'loss'")
        (first,) = failures.selectExpr("key", "step", "message as cause").take(1)
        return first.asDict()  # type: ignore[no-any-return, unused-ignore]


def _order(version: Version) -> list[tuple[int, str]]:
    """Numbers by their value, without parsing what lies between them."""
    return [(len(part), part) for part in str(version).split(".")]
