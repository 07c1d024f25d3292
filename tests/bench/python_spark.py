"""The part `spark`. Prints the seconds of each round: upcaster's first, and then the two UDFs'."""

import json
import os
import shutil
import sys
from time import perf_counter

from pyspark.sql import SparkSession, functions

import upcaster
import upcaster.spark

ROUNDS = 3


def health_to_ratio(text):
    player = json.loads(text)
    player["health"] /= 100
    player.setdefault("shield", 0)
    return ENCODER.encode(player)


ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
spark.sparkContext.setLogLevel("ERROR")
spark.read.text("old.txt").select(
    functions.monotonically_increasing_id().alias("id"), functions.col("value").alias("doc")
).write.parquet("old")

old = spark.read.parquet("old")
migrator = upcaster.Migrator(sys.argv[1])
step = {"column": "doc", "domain": "player", "version": 1, "to": 2}
ours = upcaster.spark.upcast(migrator, old, **step)
pickled, arrow = (
    old.withColumn("doc", functions.udf(health_to_ratio, useArrow=choice)("doc"))
    for choice in (False, True)
)


def discard(frame):
    return lambda: frame.write.format("noop").mode("append").save()


jobs = {
    "read, upcast": discard(ours),
    "read, UDF": discard(pickled),
    "read, UDF over Arrow": discard(arrow),
    "read, mapInArrow that does nothing": discard(old.mapInArrow(lambda rows: rows, old.schema)),
    "migrate to Parquet": lambda: upcaster.spark.migrate(migrator, "old", "new", **step),
    "UDF over Arrow to Parquet": lambda: arrow.write.parquet("new"),
}


def digest(frame):
    """Of the values, since Python writes the number 1 as `1.0`."""
    shape = (
        "id long, name string, email string, guild string, health double, level int, "
        "items array<string>, position struct<x: int, y: int, zone: string>, shield int"
    )
    row = functions.xxhash64("id", functions.from_json("doc", shape))
    return frame.select(functions.bit_xor(row), functions.count("*")).first()


# This also warms the JVM and the workers.
assert digest(ours) == digest(pickled) == digest(arrow) != digest(old), "the results differ"

times = {name: [] for name in jobs}
for _ in range(ROUNDS):
    for name, job in jobs.items():
        shutil.rmtree("new", ignore_errors=True)
        start = perf_counter()
        job()
        times[name].append(perf_counter() - start)
spark.stop()
print(json.dumps(list(times.items())))
