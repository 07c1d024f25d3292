"""Parquet data sets, on any file system that Spark can reach."""

import os
from typing import Any
from urllib.parse import unquote, urlsplit

from pyspark.sql import DataFrame, SparkSession, types

from ._errors import RefusedError, StorageError, UsageError
from ._settings import StrPath

_TABLE_LOGS = ["_delta_log", ".hoodie"]
_TIMESTAMPS = "spark.sql.parquet.outputTimestampType"


class Place:
    """A path, as Hadoop has it."""

    def __init__(self, session: SparkSession, path: StrPath) -> None:
        self.session = session
        java: Any = session._jvm
        if not os.fspath(path):
            raise UsageError("the path is empty")
        given = java.org.apache.hadoop.fs.Path(os.fspath(path))
        self._files = given.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        self._path: Any = self._files.makeQualified(given)

    def __str__(self) -> str:
        return str(self._path.toString())

    def __truediv__(self, name: str) -> "Place":
        return Place(self.session, f"{self}/{name}")

    def sibling(self, name: str) -> "Place":
        return Place(self.session, self._path.getParent().toString()) / name

    def is_within(self, other: "Place") -> bool:
        return self._real().startswith(f"{other._real()}/")

    def _real(self) -> str:
        """Hadoop leaves the symbolic links of a local path in it."""
        uri = self._path.toUri()
        return os.path.realpath(str(uri.getPath())) if uri.getScheme() == "file" else str(self)

    def exists(self) -> bool:
        return bool(self._files.exists(self._path))

    def delete(self) -> None:
        self._files.delete(self._path, True)

    def refuse_if_taken(self) -> None:
        if self.exists():
            raise RefusedError(f"{self} exists already; name a new place, or remove it first")

    def publish_as(self, destination: "Place") -> None:
        """Hadoop moves a folder into one that exists, so a race is undone afterwards."""
        destination.refuse_if_taken()
        if not self._files.rename(self._path, destination._path):
            raise StorageError(f"cannot rename {self} to {destination}; check the permissions")
        if (inside := destination / self._path.getName()).exists():
            inside.delete()
            destination.refuse_if_taken()

    def reader(self) -> Any:
        """One that passes over no file, whatever the session's settings."""
        return self.session.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)

    def write(self, frame: DataFrame, partitions: list[str]) -> None:
        """Spark's default for timestamps is INT96, which other readers wrap after the year 2262."""
        timestamps = self.session.conf.get(_TIMESTAMPS, None) or "TIMESTAMP_MICROS"
        frame.write.option(_TIMESTAMPS, timestamps).partitionBy(*partitions).parquet(str(self))

    def literal(self) -> str:
        """Spark reads a path as a pattern."""
        return "".join(f"\\{c}" if c in "\\*?[]{}" else c for c in str(self))

    def count_rows(self) -> int:
        # With a schema, a folder that has no files reads as empty.
        return int(self.reader().schema(types.StructType()).parquet(self.literal()).count())


def read_parquet(place: Place) -> tuple[DataFrame, list[str]]:
    """With the columns of all its files. Also gives the names of its partition columns.

    Those are read as text, or the folder `zip=01234` would be written again as `zip=1234`.
    """
    if not place.exists():
        raise UsageError(f"{place} does not exist; name a Parquet data set, or give a DataFrame")
    if any((place / log).exists() for log in _TABLE_LOGS):
        raise UsageError(
            f"{place} is a table whose log says which files count; read it, and give the DataFrame"
        )
    frame = place.reader().option("mergeSchema", True).parquet(place.literal())
    files = frame.inputFiles()
    deep = place.reader().option("recursiveFileLookup", True).schema(frame.schema)
    if left_out := set(deep.parquet(place.literal()).inputFiles()).difference(files):
        raise RefusedError(
            f"{min(left_out)} is in a folder that is no partition, so the copy would lack it; "
            "move it, or read the files that you mean and give the DataFrame"
        )
    # Files come as URIs, and Spark has also escaped the names of folders.
    first = unquote(urlsplit(min(files, default="")).path)
    folders = first.removeprefix(place._path.toUri().getPath()).split("/")[:-1]
    partitions = [unquote(folder.split("=")[0]) for folder in folders if "=" in folder]
    fields = [
        types.StructField(field.name, types.StringType()) if field.name in partitions else field
        for field in frame.schema
    ]
    return place.reader().schema(types.StructType(fields)).parquet(place.literal()), partitions
