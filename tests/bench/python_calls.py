"""Python's side of the part `python`: a round for each line of input, so that the two alternate."""

import json
import sys
from pathlib import Path
from time import perf_counter

import pyarrow as pa

import upcaster

migrator = upcaster.Migrator(sys.argv[1])
lines = Path("old.txt").read_text().splitlines()
records, singles = pa.array(lines), lines[: int(sys.argv[2])]

for _ in sys.stdin:
    result = None
    start = perf_counter()
    result = migrator.upcast_batch("player", 1, records, to=2)
    middle = perf_counter()
    for record in singles:
        last = migrator.upcast("player", 1, record, to=2)
    print(json.dumps([middle - start, perf_counter() - middle]), flush=True)

assert last == result.records[len(singles) - 1].as_py()
Path("new.txt").write_text("".join(result.records.to_pylist()))
